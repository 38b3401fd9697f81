//! Variants as JSON text, and JSON as variants.

use arrow_array::StructArray;
use parquet_variant::{
    MAX_NESTING_DEPTH, ObjectFieldBuilder, Variant, VariantBuilder, VariantBuilderExt,
    VariantDecimal4, VariantDecimal8, VariantDecimal16,
};
use parquet_variant_json::VariantToJson;

use super::{
    members::{self, for_each_member},
    write::non_finite_name,
};
use crate::{Error, Result, schema::variant};

/// Appends the variant in a row to `json`.
pub fn write_variant(variants: &StructArray, row: usize, json: &mut Vec<u8>) {
    let value =
        variant::parts(variants, row).map(|(metadata, value)| Variant::new(metadata, value));
    write(&value.unwrap_or(Variant::Null), json);
}

/// The library would write a NaN without quotes, at any depth, and that is no JSON.
fn write(value: &Variant, json: &mut Vec<u8>) {
    match value {
        Variant::List(items) => {
            json.push(b'[');
            for (position, item) in items.iter().enumerate() {
                if position > 0 {
                    json.push(b',');
                }
                write(&item, json);
            }
            json.push(b']');
        }
        Variant::Object(fields) => {
            json.push(b'{');
            for (position, (name, field)) in fields.iter().enumerate() {
                if position > 0 {
                    json.push(b',');
                }
                write(&name.into(), json);
                json.push(b':');
                write(&field, json);
            }
            json.push(b'}');
        }
        Variant::Float(number) if let Some(name) = non_finite_name((*number).into()) => {
            write(&name.into(), json);
        }
        Variant::Double(number) if let Some(name) = non_finite_name(*number) => {
            write(&name.into(), json);
        }
        plain => plain.to_json(json).expect("a vector takes all bytes"),
    }
}

/// The metadata and the value of the variant that a JSON value spells.
pub(super) fn encode(json: &str) -> Result<(Vec<u8>, Vec<u8>)> {
    let mut builder = VariantBuilder::new();
    append(&mut builder, json, 0)?;
    Ok(builder.finish())
}

/// Adds a JSON value, which lies in `depth` arrays and objects, to `builder`.
fn append(builder: &mut impl VariantBuilderExt, json: &str, depth: usize) -> Result<()> {
    if json.starts_with(['[', '{']) && depth >= MAX_NESTING_DEPTH {
        return Err(Error::malformed(too_deep()));
    }
    match json {
        "null" => builder.append_value(Variant::Null),
        "true" | "false" => builder.append_value(json == "true"),
        _ if json.starts_with('"') => builder.append_value(&*members::text(json)?),
        _ if json.starts_with('[') => {
            let mut list = builder.new_list();
            for item in members::items(json)? {
                append(&mut list, item, depth + 1)?;
            }
            list.finish();
        }
        _ if json.starts_with('{') => {
            let mut object = builder.new_object();
            let mut keys = std::collections::HashSet::new();
            for_each_member(json, |key, value| {
                if !keys.insert(key.to_owned()) {
                    return Err(Error::malformed(format!(
                        "the key \"{key}\" appears twice in one object"
                    )));
                }
                append(
                    &mut ObjectFieldBuilder::new(key, &mut object),
                    value,
                    depth + 1,
                )
            })?;
            object.finish();
        }
        _ => {
            let invalid = || Error::malformed(format!("{json:.60} is no JSON value"));
            builder.append_value(number_variant(json).ok_or_else(invalid)?);
        }
    }
    Ok(())
}

/// The error for a value that no reader of variants would take.
pub fn too_deep() -> String {
    format!("a variant nests at most {MAX_NESTING_DEPTH} arrays and objects")
}

/// A number as JSON writes it. It is exact unless it has an exponent, or over 38 digits.
pub fn number_variant(written: &str) -> Option<Variant<'static, 'static>> {
    if let Ok(whole) = written.parse() {
        return Some(integer_variant(whole));
    }
    let (whole, fraction) = written.split_once('.').unwrap_or((written, ""));
    let exact = || {
        decimal_variant(
            [whole, fraction].concat().parse().ok()?,
            fraction.len().try_into().ok()?,
        )
    };
    exact().or_else(|| {
        written
            .replace("INF", "inf")
            .parse()
            .ok()
            .map(Variant::Double)
    })
}

/// A whole number, in the fewest bytes.
pub fn integer_variant(value: i64) -> Variant<'static, 'static> {
    i8::try_from(value)
        .map(Variant::Int8)
        .or_else(|_| i16::try_from(value).map(Variant::Int16))
        .or_else(|_| i32::try_from(value).map(Variant::Int32))
        .unwrap_or(Variant::Int64(value))
}

/// A decimal, in the fewest bytes. `None` if it has over 38 digits.
pub fn decimal_variant(digits: i128, scale: u8) -> Option<Variant<'static, 'static>> {
    let short = || VariantDecimal4::try_new(digits.try_into().ok()?, scale).ok();
    let medium = || VariantDecimal8::try_new(digits.try_into().ok()?, scale).ok();
    let long = || VariantDecimal16::try_new(digits, scale).ok();
    short()
        .map(Variant::from)
        .or_else(|| medium().map(Variant::from))
        .or_else(|| long().map(Variant::from))
}
