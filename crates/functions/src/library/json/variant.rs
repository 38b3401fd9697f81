//! JSON as variants.

use fatwood_formats::internal::variants::number_variant;
use parquet_variant::{MAX_NESTING_DEPTH, ObjectFieldBuilder, Variant, VariantBuilderExt};

use super::{parser::parse_strictly, value::Json};
use crate::semantics::variants::{Encoded, too_deep};

/// The variant that JSON text spells, for `parse_json`.
pub(in crate::library) fn parse_variant(text: &str) -> Result<Encoded, String> {
    match parse_strictly(text) {
        Some(value) => to_variant(&value),
        None => Err(format!(
            "'{text:.60}' is no JSON; try_parse_json gives a null instead"
        )),
    }
}

pub(super) fn to_variant(value: &Json) -> Result<Encoded, String> {
    Encoded::build(|builder| append(builder, value, 0))
}

/// Adds `value`, which lies in `depth` arrays and objects, to `builder`.
fn append(builder: &mut impl VariantBuilderExt, value: &Json, depth: usize) -> Result<(), String> {
    match value {
        Json::Null => builder.append_value(Variant::Null),
        Json::Boolean(flag) => builder.append_value(*flag),
        Json::Number(written) => {
            builder.append_value(number_variant(written).ok_or("a number is invalid")?)
        }
        Json::Text(text) => builder.append_value(&**text),
        _ if depth >= MAX_NESTING_DEPTH => return Err(too_deep()),
        Json::Array(items) => {
            let mut list = builder.new_list();
            for item in items {
                append(&mut list, item, depth + 1)?;
            }
            list.finish();
        }
        Json::Object(fields) => {
            let mut fields = Vec::from_iter(fields);
            fields.sort_unstable_by_key(|(name, _)| name);
            if let Some(pair) = fields.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                return Err(format!("an object has the key '{}' twice", pair[0].0));
            }
            let mut object = builder.new_object();
            for (name, field) in fields {
                append(
                    &mut ObjectFieldBuilder::new(name, &mut object),
                    field,
                    depth + 1,
                )?;
            }
            object.finish();
        }
    }
    Ok(())
}
