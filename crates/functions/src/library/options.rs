//! The constant map of options that the functions of JSON and CSV may take as their last argument.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray};
use datafusion_common::ScalarValue;

use super::Invocation;
use crate::{
    Error, Result,
    error::suggest,
    semantics::Typed,
    types::{STRING, map_of},
};

/// The options of one call, by their names in lower case.
pub(super) struct Options(BTreeMap<String, String>);

impl Options {
    /// The options in the argument at `position`, if there is one. Each must be among the `known`, since
    /// one that was ignored could change the answer.
    pub fn of(f: &Invocation, position: usize, known: &[&str]) -> Result<Self> {
        let mut options = BTreeMap::new();
        if position < f.arguments.len() {
            let map = f.folded(position)?.cast(&map_of(STRING, STRING))?;
            let Some(ScalarValue::Map(map)) = map.expr.as_literal() else {
                return Err(f.needs_literal(position));
            };
            let entries = map.value(0);
            let [keys, values] = [0, 1].map(|side| entries.column(side).as_string_view());
            for entry in (0..entries.len()).filter(|&entry| values.is_valid(entry)) {
                let key = keys.value(entry);
                if !known.iter().any(|name| name.eq_ignore_ascii_case(key)) {
                    let suggestion = suggest(key, known.iter().copied());
                    return f.refuse(&format!("has no option '{key}'{suggestion}"));
                }
                options.insert(key.to_lowercase(), values.value(entry).to_owned());
            }
        }
        Ok(Self(options))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&name.to_lowercase()).map(String::as_str)
    }

    /// Fails if the option `name` has another value than the only one that is built.
    pub fn require(&self, name: &str, only: &str) -> Result<()> {
        match self.get(name) {
            Some(value) if !value.eq_ignore_ascii_case(only) => Err(Error::Plan(format!(
                "not supported: the option {name} as anything but {only}"
            ))),
            _ => Ok(()),
        }
    }

    /// The options as a kernel's argument, so that calls with different options are not taken for equal.
    pub fn as_argument(&self) -> Typed {
        Typed::text(format!("{:?}", self.0))
    }

    /// The value of an option that is true or false.
    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        let parsed = self.get(name).map(|value| value.to_lowercase().parse());
        let invalid = |_| Error::Plan(format!("the option {name} is true or false"));
        parsed.transpose().map_err(invalid)
    }

    /// The value of an option that is one ASCII character.
    pub fn byte(&self, name: &str) -> Result<Option<u8>> {
        match self.get(name).map(str::as_bytes) {
            None => Ok(None),
            Some(&[byte]) => Ok(Some(byte)),
            Some(br"\t") => Ok(Some(b'\t')),
            Some(_) => Err(Error::Plan(format!(
                "the option {name} takes one ASCII character"
            ))),
        }
    }
}
