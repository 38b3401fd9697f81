//! One level of a JSON value. What lies below stays text until somebody wants it.

use std::{borrow::Cow, collections::HashMap};

use serde_json::{error::Category, value::RawValue};

use super::walk::Walk;
use crate::{Error, Result, cells::lanes::widest};

/// Calls `each` with the key and the value's text of every member of an object.
pub(super) fn for_each_member<'a>(
    object: &'a str,
    each: impl FnMut(&str, &'a str) -> Result<()>,
) -> Result<()> {
    widest(Walk(object, each)).unwrap_or_else(|| {
        // Only to find the words for what is wrong.
        let parsed = serde_json::from_str::<HashMap<String, &RawValue>>(object);
        Err(parsed.map_or_else(malformed, |_| Error::malformed("invalid JSON")))
    })
}

pub(super) fn items(array: &str) -> Result<impl Iterator<Item = &str>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(array)
        .map_err(malformed)?
        .into_iter()
        .map(RawValue::get))
}

/// A string's content, or any other value's JSON.
pub(super) fn text(value: &str) -> Result<Cow<'_, str>> {
    match value
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(escaped) if escaped.contains('\\') => Ok(serde_json::from_str::<String>(value)
            .map_err(malformed)?
            .into()),
        plain => Ok(plain.unwrap_or(value).into()),
    }
}

/// The parser's message without its place, which counts from the record and not from the file.
pub(super) fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(&*message, |(cause, _)| cause);
    match error.classify() {
        Category::Eof => format!("the JSON record is truncated ({cause})"),
        Category::Data => format!("the record does not fit: {cause}"),
        Category::Io | Category::Syntax => format!("invalid JSON: {cause}"),
    }
}

fn malformed(error: serde_json::Error) -> Error {
    Error::malformed(cause(&error))
}
