//! The settings that a user hands to a format, as text, and those that every input has.

use std::{collections::BTreeMap, fmt::Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Keys and values as the user typed them. Keys ignore case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    /// Adds or replaces one option.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Display) -> Self {
        self.0.insert(key.to_lowercase(), value.to_string());
        self
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// These options, and those of `defaults` that they lack.
    pub(crate) fn or(&self, defaults: &Self) -> Self {
        let mut merged = defaults.0.clone();
        merged.extend(self.0.clone());
        Self(merged)
    }

    pub(crate) fn without(mut self, key: &str) -> Self {
        self.0.remove(key);
        self
    }

    /// Each key and its value.
    pub fn pairs(self) -> impl Iterator<Item = (String, String)> {
        self.0.into_iter()
    }

    /// The keys that were given.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

/// The options that every input has.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct InputOptions {
    /// The columns, such as id BIGINT, name STRING. Without it, they are inferred
    pub(crate) schema: Option<String>,
    /// Adds a column of this name, with each row's file
    pub(crate) file_column: Option<String>,
    /// Refuse a zip archive whose files have over 256 MiB, and over so many times its size. Without it: 200
    pub(crate) max_expansion: Option<u64>,
}
