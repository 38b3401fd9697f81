//! The settings that a user hands to a format.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// An option that a format understands.
#[derive(Clone, Copy, Debug)]
pub struct OptionSpec {
    name: &'static str,
    help: &'static str,
}

impl OptionSpec {
    /// An option with a lower-case name and one line of help.
    pub const fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help }
    }

    /// The key that users type.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it does, and its default.
    pub fn help(&self) -> &'static str {
        self.help
    }
}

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

    /// The option's value as a `T`, or `None` if it was not given.
    pub fn get<T: FromStr<Err: Display>>(&self, option: &OptionSpec) -> Result<Option<T>> {
        let parse = |text: &String| {
            text.parse().map_err(|cause| Error::refused(format!("option {}={text} is invalid: {cause}", option.name)))
        };
        self.0.get(option.name).map(parse).transpose()
    }

    /// Which of two or more words the option is, ignoring case.
    pub(crate) fn choice(&self, option: &OptionSpec, words: &[&'static str]) -> Result<Option<&'static str>> {
        let find = |given: &String| {
            let invalid =
                || Error::refused(format!("option {}={given} is invalid: give {}", option.name, words.join(" or ")));
            words.iter().copied().find(|word| word.eq_ignore_ascii_case(given.trim())).ok_or_else(invalid)
        };
        self.0.get(option.name).map(find).transpose()
    }

    /// These, and those of `defaults` that these lack.
    pub(crate) fn or(&self, defaults: &Self) -> Self {
        Self(defaults.0.clone().into_iter().chain(self.0.clone()).collect())
    }

    pub(crate) fn without(mut self, key: &str) -> Self {
        self.0.remove(key);
        self
    }

    #[doc(hidden)]
    pub fn pairs(self) -> impl Iterator<Item = (String, String)> {
        self.0.into_iter()
    }

    /// The keys that were given.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}
