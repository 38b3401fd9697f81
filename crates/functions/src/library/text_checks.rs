//! Functions that hide text, check it, or tell how alike two texts are.

use std::sync::LazyLock;

use arrow::datatypes::DataType::{Boolean, Float64, Int32};
use regex::Regex;

use super::{Entry, Invocation, int};
use crate::{
    Result,
    semantics::{Kernel, Typed},
    types::STRING,
};

/// A digit of any script. The standard library's `is_numeric` takes fractions and Roman numerals too.
static DIGIT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d").expect("the pattern is valid"));

pub(super) const ALL: &[Entry] = &[
    ("mask", "string, string?, string?, string?, string?", mask),
    ("luhn_check", "string", |f| {
        f.kernel(Boolean, |call| call.each(has_luhn_checksum))
    }),
    ("levenshtein", "string, string, int?", levenshtein),
    ("jaro_winkler_similarity", "string, string", |f| {
        f.kernel(Float64, |call| {
            call.each(|(a, b): (&str, &str)| strsim::jaro_winkler(a, b))
        })
    }),
];

/// `mask(text, upper, lower, digit, other)`: each character gives way to the one for its class, or stays
/// if that is null.
fn mask(f: Invocation) -> Result<Typed> {
    let defaults = ["X", "x", "n"].map(Typed::text);
    let f = f.with_defaults(1, defaults.into_iter().chain([Typed::null()]));
    let mut masks = [None; 4];
    for (mask, position) in masks.iter_mut().zip(1..) {
        if let Some(text) = f.literal_text_or_null(position)? {
            let Ok(character) = text.parse::<char>() else {
                return f.refuse("takes one character for each class");
            };
            *mask = Some(character);
        }
    }

    let kernel = Kernel::with(
        &f.name,
        STRING,
        masks,
        |&[upper, lower, digit, other], call| {
            let masked = |character: char| {
                let mask = match character {
                    _ if character.is_uppercase() => upper,
                    _ if character.is_lowercase() => lower,
                    '0'..='9' => digit,
                    _ if character.is_numeric() && DIGIT.is_match(&character.to_string()) => digit,
                    _ => other,
                };
                mask.unwrap_or(character)
            };
            let text_in = call.texts(0);
            call.text_rows(|row, result| {
                text_in(row).map(|text| result.extend(text.chars().map(masked)))
            })
        },
    );
    Ok(kernel.call(f.arguments))
}

/// Whether `text` is digits, of which the last checks the others as on a credit card.
fn has_luhn_checksum(text: &str) -> bool {
    let mut sum = 0;
    for (position, character) in text.chars().rev().enumerate() {
        let Some(digit) = character.to_digit(10) else {
            return false;
        };
        let weighted = u64::from(digit) << (position % 2);
        sum += weighted / 10 + weighted % 10;
    }
    !text.is_empty() && sum % 10 == 0
}

/// `levenshtein(a, b, threshold)`, which gives -1 for a distance above the threshold.
fn levenshtein(f: Invocation) -> Result<Typed> {
    f.with_defaults(2, [int(i64::MAX)]).kernel(Int32, |call| {
        call.each(|(a, b, threshold): (&str, &str, i64)| {
            let distance = strsim::levenshtein(a, b) as i32;
            if i64::from(distance) <= threshold {
                distance
            } else {
                -1
            }
        })
    })
}
