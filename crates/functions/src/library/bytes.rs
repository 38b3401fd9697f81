//! Functions that encode, decode and hash bytes.

use arrow::datatypes::DataType::*;
use base64::{
    Engine, alphabet,
    engine::{
        GeneralPurpose,
        general_purpose::{NO_PAD, STANDARD},
    },
};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::{Entry, Invocation};
use crate::{Result, semantics::Typed, types::STRING};

pub(super) const ALL: &[Entry] = &[
    ("hex", "any", to_hex),
    ("unhex", "string", |f| {
        f.kernel(Binary, |call| call.each(from_hex))
    }),
    ("base64", "binary", |f| {
        f.kernel(STRING, |call| call.each(to_base64))
    }),
    ("unbase64", "string", unbase64),
    ("encode decode", "any, string", encode_or_decode),
    ("md5", "binary", |f| {
        f.kernel(STRING, |call| call.each(digest::<Md5>))
    }),
    ("sha1 sha", "binary", |f| {
        f.kernel(STRING, |call| call.each(digest::<Sha1>))
    }),
    ("sha2", "binary, int", |f| {
        let arguments = [f.arg(0), f.arg(1).cast(&Int32)?];
        f.with_arguments(arguments)
            .kernel(STRING, |call| call.each(sha2_digest))
    }),
    ("crc32", "binary", |f| {
        f.kernel(Int64, |call| {
            call.each(|bytes: &[u8]| i64::from(crc32fast::hash(bytes)))
        })
    }),
    ("xxhash64", "any, any...", |f| {
        f.kernel(Int64, super::xxhash::xxhash64)
    }),
];

/// The digest of `bytes`, in hexadecimal digits.
fn digest<D: Digest>(bytes: &[u8]) -> String {
    hex::encode(D::digest(bytes))
}

/// `sha2`: the digest of so many bits, where 0 stands for 256. `None` if SHA-2 has no such length.
fn sha2_digest((bytes, bits): (&[u8], i32)) -> Option<String> {
    match bits {
        224 => Some(digest::<Sha224>(bytes)),
        0 | 256 => Some(digest::<Sha256>(bytes)),
        384 => Some(digest::<Sha384>(bytes)),
        512 => Some(digest::<Sha512>(bytes)),
        _ => None,
    }
}

/// `hex`: the hexadecimal digits of a number as a `BIGINT`, or of the bytes of any other value.
fn to_hex(f: Invocation) -> Result<Typed> {
    if f.type_of(0).is_numeric() {
        let number = f.arg(0).cast(&Int64)?;
        f.with_arguments([number]).kernel(STRING, |call| {
            call.each(|number: i64| format!("{number:X}"))
        })
    } else {
        let bytes = f.arg(0).cast(&Binary)?;
        f.with_arguments([bytes]).kernel(STRING, |call| {
            call.each(|bytes: &[u8]| hex::encode_upper(bytes))
        })
    }
}

/// The bytes that hexadecimal digits spell. An odd number of digits gets a leading zero.
fn from_hex(digits: &str) -> Option<Vec<u8>> {
    let padding = "0".repeat(digits.len() % 2);
    hex::decode(format!("{padding}{digits}")).ok()
}

/// Base64 in lines of 76 characters, as MIME has it.
fn to_base64(bytes: &[u8]) -> String {
    const BYTES_PER_LINE: usize = 57;
    let lines = bytes
        .chunks(BYTES_PER_LINE)
        .map(|line| STANDARD.encode(line));
    lines.collect::<Vec<_>>().join("\r\n")
}

/// `unbase64`, which skips padding and whatever else is no digit of Base64.
fn unbase64(f: Invocation) -> Result<Typed> {
    f.kernel(Binary, |call| {
        let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
        let decoder = GeneralPurpose::new(
            &alphabet::STANDARD,
            NO_PAD.with_decode_allow_trailing_bits(true),
        );
        call.each(|text: &str| decoder.decode(text.bytes().filter(is_digit).collect::<Vec<_>>()))
    })
}

/// `encode` and `decode`, which are casts, since the only character set is UTF-8.
fn encode_or_decode(f: Invocation) -> Result<Typed> {
    if f.literal_text(1)?.to_uppercase() != "UTF-8" {
        return f.refuse("knows only UTF-8");
    }
    let result = if f.name == "encode" { Binary } else { STRING };
    f.arg(0).cast(&STRING)?.cast(&result)
}
