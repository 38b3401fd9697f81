//! Functions that encode, decode and hash bytes.

use arrow::datatypes::DataType::*;
use base64::{
    Engine, alphabet,
    engine::{
        DecodePaddingMode, GeneralPurpose,
        general_purpose::{NO_PAD, STANDARD},
    },
};
use data_encoding::{BASE32, BASE32_NOPAD};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::{Entry, Invocation, hashes};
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
    ("to_base32", "binary", |f| {
        f.kernel(STRING, |call| {
            call.each_text(|bytes: &[u8], text| BASE32.encode_append(bytes, text))
        })
    }),
    ("from_base32", "string", from_base32),
    ("to_binary try_to_binary", "string, string?", to_binary),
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
    ("hash", "any, any...", |f| {
        hashes::without_variants(f)?.kernel(Int32, hashes::murmur3)
    }),
    ("xxhash64", "any, any...", |f| {
        hashes::without_variants(f)?.kernel(Int64, hashes::xxhash64)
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

/// `from_base32`, which ends at padding, and skips whatever else is no digit of Base32 in either case.
fn from_base32(f: Invocation) -> Result<Typed> {
    f.kernel(Binary, |call| {
        let mut lenient = BASE32_NOPAD.specification();
        lenient.check_trailing_bits = false;
        let decoder = lenient.encoding().expect("it is Base32");
        call.each(|text: &str| {
            let mut digits: Vec<u8> = text
                .bytes()
                .take_while(|&byte| byte != b'=')
                .map(|byte| byte.to_ascii_uppercase())
                .filter(|byte| matches!(byte, b'A'..=b'Z' | b'2'..=b'7'))
                .collect();
            let whole_bytes = digits.len() * 5 / 8;
            digits.truncate((whole_bytes * 8).div_ceil(5));
            decoder.decode(&digits)
        })
    })
}

/// `to_binary(text, format)`. Unlike `unhex` and `unbase64`, it fails on text that is not of the format.
fn to_binary(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(1, [Typed::text("hex")]);
    let Some(format) = f.literal_text_or_null(1)? else {
        return Typed::null().cast(&Binary);
    };
    match &*format.to_lowercase() {
        "utf-8" | "utf8" => f.arg(0).cast(&Binary),
        "hex" => f.kernel(Binary, |call| {
            call.each(|text: &str| from_hex(text).ok_or_else(|| misfit(text, "hexadecimal")))
        }),
        "base64" => f.kernel(Binary, |call| {
            call.each(|text: &str| from_base64(text).ok_or_else(|| misfit(text, "Base64")))
        }),
        _ if f.is_try() => Typed::null().cast(&Binary),
        _ => f.refuse("knows the formats hex, base64 and utf-8"),
    }
}

fn misfit(text: &str, format: &str) -> String {
    format!("'{text:.60}' is not {format}; try_to_binary gives a null instead")
}

/// The bytes that Base64 spells, with or without its padding. White space may stand before the padding.
fn from_base64(text: &str) -> Option<Vec<u8>> {
    let (digits, padding) = text.split_at(text.find('=').unwrap_or(text.len()));
    let compact: String = digits.split_whitespace().chain([padding]).collect();
    let settings = NO_PAD
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let decoder = GeneralPurpose::new(&alphabet::STANDARD, settings);
    decoder.decode(compact).ok()
}
