//! The options of a reader or a writer, whose names Spark takes in any case.

use std::collections::BTreeMap;

use crate::error::{Result, invalid, unsupported};

/// The options that have not been dealt with yet, by their names in lower case.
#[derive(Clone, Default)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    pub fn new(options: BTreeMap<String, String>) -> Self {
        Self(
            options
                .into_iter()
                .map(|(key, value)| (key.to_lowercase(), value))
                .collect(),
        )
    }

    /// Takes out an option that has any of these `names`.
    pub fn take(&mut self, names: &[&str]) -> Option<String> {
        let values = Vec::from_iter(
            names
                .iter()
                .filter_map(|name| self.0.remove(&name.to_lowercase())),
        );
        values.into_iter().next()
    }

    /// Takes out those of these options that are set, and gives each with its name.
    pub fn take_each(&mut self, names: &[&'static str]) -> Vec<(&'static str, String)> {
        let take = |&name: &&'static str| Some((name, self.take(&[name])?));
        names.iter().filter_map(take).collect()
    }

    /// Takes out an option that is true or false, and by default false.
    pub fn take_flag(&mut self, name: &str) -> Result<bool> {
        match self
            .take(&[name])
            .map(|value| value.trim().to_lowercase())
            .as_deref()
        {
            None | Some("false") => Ok(false),
            Some("true") => Ok(true),
            Some(other) => Err(invalid(format!(
                "the option {name} must be true or false, and not {other}"
            ))),
        }
    }

    /// Takes out an option of which only the value `usual` is supported.
    pub fn expect(&mut self, name: &str, usual: &str) -> Result<()> {
        match self.take(&[name]) {
            Some(value) if !value.eq_ignore_ascii_case(usual) => {
                unsupported(format!("the option {name}={value}"))
            }
            _ => Ok(()),
        }
    }

    /// Takes out the options that start with any of `starts`, and that change no row.
    pub fn ignore(&mut self, starts: &[&str]) {
        self.0.retain(|key, _| {
            !starts
                .iter()
                .any(|start| key.starts_with(&start.to_lowercase()))
        });
    }

    /// Gives Spark's option `names` to the engine as the option `own`, which is otherwise `default`.
    pub fn rename(&mut self, names: &[&str], own: &str, default: Option<&str>) {
        if let Some(value) = self.take(names) {
            self.0.insert(own.to_owned(), value);
        }
        if let Some(default) = default {
            self.0
                .entry(own.to_owned())
                .or_insert_with(|| default.to_owned());
        }
    }

    /// Gives Spark's `lineSep` to the format `text`, which takes a backslash for the start of an escape.
    pub fn rename_line_separator(&mut self) {
        if let Some(separator) = self.take(&["lineSep"]) {
            self.0
                .insert("record_delimiter".into(), separator.replace('\\', "\\\\"));
        }
    }

    /// The options that are left. The format refuses any that it does not know.
    pub fn rest(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }
}
