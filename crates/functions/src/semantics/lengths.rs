//! `CHAR(n)` and `VARCHAR(n)`. They are a table's rules for its text, and in a query both are
//! `STRING`.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringViewArray},
    datatypes::DataType::{self, *},
};
use datafusion_common::{Result as Computed, exec_err};

use super::{Call, Kernel, Typed, children, structs};
use crate::types::declared;

/// The length that `CHAR(n)` or `VARCHAR(n)` declares.
#[derive(Clone, Copy)]
pub struct TextLength {
    pub characters: usize,
    /// Whether shorter text is padded with spaces, as in `CHAR(n)`.
    pub is_fixed: bool,
}

impl TextLength {
    /// The length of a declared type, if it is `CHAR(n)` or `VARCHAR(n)`.
    pub fn of(declared: &DataType) -> Option<Self> {
        let (kind, length) = declared::name(declared)?
            .strip_suffix(')')?
            .split_once('(')?;
        Some(Self {
            characters: length.parse().ok()?,
            is_fixed: kind == "CHAR",
        })
    }

    /// Fills `text` up with spaces, if the length is fixed.
    fn padded(self, text: &str) -> String {
        let missing = if self.is_fixed {
            self.characters.saturating_sub(text.chars().count())
        } else {
            0
        };
        text.to_owned() + &" ".repeat(missing)
    }

    /// Pads `text`, or drops its spaces beyond the length. `None` if anything else lies there.
    fn fitted(self, text: &str) -> Option<String> {
        match text.char_indices().nth(self.characters) {
            None => Some(self.padded(text)),
            Some((end, _)) => text[end..]
                .bytes()
                .all(|byte| byte == b' ')
                .then(|| text[..end].to_owned()),
        }
    }
}

impl Typed {
    /// The value as a `column` of a declared type stores it. Text that is too long is an error.
    pub fn fitted_to(self, column: &str, declared: &DataType) -> Self {
        if !has_length(declared, |_| true) {
            return self;
        }
        let state = (column.to_owned(), declared.clone());
        let name = format!(
            "fit_{column}_to_{}",
            fatwood_formats::schema::sql_name(declared)
        );
        Kernel::with(&name, self.data_type.clone(), state, fit_texts).call([self])
    }

    /// The value as it is read from a column of a declared type. Another program may have written
    /// the files without the padding.
    pub fn padded_to(self, declared: &DataType) -> Self {
        if !has_length(declared, |length| length.is_fixed) {
            return self;
        }
        let name = format!("pad_to_{}", fatwood_formats::schema::sql_name(declared));
        Kernel::with(&name, self.data_type.clone(), declared.clone(), pad_texts).call([self])
    }
}

/// The kernel of [`Typed::fitted_to`].
fn fit_texts((column, declared): &(String, DataType), call: &Call) -> Computed<ArrayRef> {
    let fit = |length: TextLength, text: &str| {
        let Some(fitted) = length.fitted(text) else {
            let shown: String = text.chars().take(60).collect();
            return exec_err!(
                "column {column}: '{shown}' is longer than {} characters",
                length.characters
            );
        };
        Ok(fitted)
    };
    each_text(&call.array(0)?, declared, &fit)
}

/// The kernel of [`Typed::padded_to`].
fn pad_texts(declared: &DataType, call: &Call) -> Computed<ArrayRef> {
    let pad = |length: TextLength, text: &str| Ok(length.padded(text));
    each_text(&call.array(0)?, declared, &pad)
}

/// Whether a type holds, at any depth, text with a length that `is_wanted`.
fn has_length(declared: &DataType, is_wanted: fn(TextLength) -> bool) -> bool {
    match declared {
        List(inner) | Map(inner, _) => has_length(inner.data_type(), is_wanted),
        Struct(fields) => fields
            .iter()
            .any(|field| has_length(field.data_type(), is_wanted)),
        plain => TextLength::of(plain).is_some_and(is_wanted),
    }
}

/// `values` with what `change` makes of each text that has a length, at any depth.
fn each_text(
    values: &ArrayRef,
    declared: &DataType,
    change: &dyn Fn(TextLength, &str) -> Computed<String>,
) -> Computed<ArrayRef> {
    Ok(match declared {
        List(inner) => {
            let (field, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            let items = each_text(&items, inner.data_type(), change)?;
            Arc::new(ListArray::try_new(field, offsets, items, nulls)?)
        }
        Map(inner, _) => {
            let (field, offsets, entries, nulls, _) = values.as_map().clone().into_parts();
            let entries = each_text(&(Arc::new(entries) as ArrayRef), inner.data_type(), change)?;
            Arc::new(MapArray::try_new(
                field,
                offsets,
                entries.as_struct().clone(),
                nulls,
                false,
            )?)
        }
        Struct(fields) => {
            let changed = children(values)
                .zip(fields)
                .map(|(child, field)| each_text(&child?, field.data_type(), change));
            structs(
                values.data_type(),
                changed.collect::<Computed<_>>()?,
                values.nulls().cloned(),
                values.len(),
            )?
        }
        _ if let Some(length) = TextLength::of(declared) => {
            let texts = values
                .as_string_view()
                .iter()
                .map(|text| text.map(|text| change(length, text)).transpose());
            Arc::new(texts.collect::<Computed<StringViewArray>>()?)
        }
        _ => values.clone(),
    })
}
