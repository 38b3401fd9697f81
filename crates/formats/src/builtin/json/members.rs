//! One level of a JSON value. What lies below stays text until somebody wants it.

use std::{borrow::Cow, collections::HashMap};

use serde_json::{error::Category, value::RawValue};

use super::{relaxed, walk::Walk};
use crate::{Error, Result, cells::lanes::widest};

/// Calls `each` with the key and the value's text of every member of an object.
pub(super) fn for_each_member<'a>(
    object: &'a str,
    each: impl FnMut(&str, &'a str) -> Result<()>,
) -> Result<()> {
    if let Some(outcome) = widest(Walk { object, each }) {
        return outcome;
    }
    // The object is invalid. It is parsed again only to find the words for what is wrong.
    match serde_json::from_str::<HashMap<String, &RawValue>>(object) {
        Ok(_) => Err(Error::malformed("invalid JSON")),
        Err(error) => Err(malformed(error)),
    }
}

/// Fails unless `object` is a valid JSON object.
pub(super) fn validate(object: &str) -> Result<()> {
    for_each_member(object, |_, _| Ok(()))
}

/// The text of each item of an array.
pub(super) fn items(array: &str) -> Result<Vec<&str>> {
    let error = match serde_json::from_str::<Vec<&RawValue>>(array) {
        Ok(items) => return Ok(items.into_iter().map(RawValue::get).collect()),
        Err(error) => error,
    };
    let masked = relaxed::masked(array.as_bytes()).ok_or_else(|| malformed(error))?;
    let items: Vec<&RawValue> = serde_json::from_slice(&masked).map_err(malformed)?;
    let unmasked = |item: &RawValue| same_place(item.get(), &masked, array);
    Ok(items.into_iter().map(unmasked).collect())
}

/// The part of `original` that lies where `part` does in its `masked` copy.
pub(super) fn same_place<'a>(part: &str, masked: &[u8], original: &'a str) -> &'a str {
    let start = part.as_ptr().addr() - masked.as_ptr().addr();
    &original[start..start + part.len()]
}

/// A string's content, or any other value's JSON.
pub(super) fn text(value: &str) -> Result<Cow<'_, str>> {
    let Some(content) = value
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    else {
        return Ok(value.into());
    };
    if !content.contains('\\') {
        return Ok(content.into());
    }
    let unescaped: String = serde_json::from_str(value)
        .or_else(|_| serde_json::from_str(&relaxed::without_lone_surrogates(value)))
        .map_err(malformed)?;
    Ok(unescaped.into())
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
