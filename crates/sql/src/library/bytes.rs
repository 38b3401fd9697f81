//! Encodings and hashes.

use base64::{
    Engine, alphabet,
    engine::{
        GeneralPurpose,
        general_purpose::{NO_PAD, STANDARD},
    },
};
use datafusion::arrow::datatypes::DataType::*;
use datafusion_spark::function::hash;

use super::Entry;
use crate::{semantics::Typed, types::canonical::STRING};

pub(super) const ALL: &[Entry] = &[
    ("hex", "any", |f| match f.type_of(0).is_numeric() {
        true => f
            .clone()
            .with([f.at(0).cast(&Int64)?])
            .kernel(STRING, |call| {
                call.each(|number: i64| format!("{number:X}"))
            }),
        false => f
            .clone()
            .with([f.at(0).cast(&Binary)?])
            .kernel(STRING, |call| {
                call.each(|bytes: &[u8]| hex::encode_upper(bytes))
            }),
    }),
    ("unhex", "string", |f| {
        f.kernel(Binary, |call| {
            call.each(|digits: &str| {
                hex::decode(format!("{}{digits}", "0".repeat(digits.len() % 2))).ok()
            })
        })
    }),
    ("base64", "binary", |f| {
        f.kernel(STRING, |call| {
            call.each(|bytes: &[u8]| {
                bytes
                    .chunks(57)
                    .map(|line| STANDARD.encode(line))
                    .collect::<Vec<_>>()
                    .join("\r\n")
            })
        })
    }),
    ("unbase64", "string", |f| {
        f.kernel(Binary, |call| {
            let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
            let decoder = GeneralPurpose::new(
                &alphabet::STANDARD,
                NO_PAD.with_decode_allow_trailing_bits(true),
            );
            call.each(|text: &str| {
                decoder.decode(text.bytes().filter(is_digit).collect::<Vec<_>>())
            })
        })
    }),
    ("encode decode", "any, string", |f| {
        match &*f.literal_text(1)?.to_uppercase() {
            "UTF-8" => {
                f.at(0)
                    .cast(&STRING)?
                    .cast(if f.name == "encode" { &Binary } else { &STRING })
            }
            _ => f.refuse("knows only UTF-8"),
        }
    }),
    ("md5", "binary", |f| {
        f.native(datafusion::functions::crypto::md5(), STRING)
    }),
    ("sha1 sha", "binary", |f| f.native(hash::sha1(), STRING)),
    ("sha2", "binary, int", |f| {
        Typed::native(hash::sha2(), [f.at(0), f.at(1).cast(&Int32)?], STRING)
    }),
    ("crc32", "binary", |f| f.native(hash::crc32(), Int64)),
    ("xxhash64", "any, any...", |f| {
        f.kernel(Int64, super::xxhash::xxhash64)
    }),
];
