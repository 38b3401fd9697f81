//! The type of a JSON value, for `schema_of_json`.

use std::collections::BTreeMap;

use arrow::datatypes::DataType::{self, *};

use super::value::{Json, is_integer};
use crate::{
    semantics::decimal,
    types::{STRING, array_of, struct_of},
};

/// The options that steer the inference.
pub(super) struct Inference {
    /// Whether a number with a fraction is a decimal, and not a double.
    pub prefers_decimals: bool,
    /// Whether numbers and booleans are text.
    pub has_only_text: bool,
}

impl Inference {
    /// The type that Spark infers for `value`. A struct's fields are in the order of their names.
    pub fn type_of(&self, value: &Json) -> DataType {
        self.shared_type(&[value])
            .unwrap_or(Struct(Default::default()))
    }

    /// The type that holds all `values`, which is text if they have no other. `None` for objects without any
    /// field, which Spark leaves out.
    fn shared_type(&self, values: &[&Json]) -> Option<DataType> {
        let values: Vec<&Json> = values
            .iter()
            .copied()
            .filter(|value| !matches!(value, Json::Null))
            .collect();
        if values.is_empty() {
            return Some(STRING);
        }

        if let Some(arrays) = each_as(&values, |value| value.items()) {
            let items: Vec<&Json> = arrays.into_iter().flatten().collect();
            return self.shared_type(&items).map(array_of);
        }
        if let Some(objects) = each_as(&values, |value| value.fields()) {
            let mut by_name: BTreeMap<&str, Vec<&Json>> = BTreeMap::new();
            for (name, value) in objects.into_iter().flatten() {
                by_name.entry(name).or_default().push(value);
            }
            let typed = |(name, values): (&str, Vec<&Json>)| {
                Some((name.to_owned(), self.shared_type(&values)?))
            };
            let fields: Vec<_> = by_name.into_iter().filter_map(typed).collect();
            return (!fields.is_empty()).then(|| struct_of(fields));
        }
        let numbers = each_as(&values, |value| match value {
            Json::Number(digits) => Some(*digits),
            _ => None,
        });
        Some(match numbers {
            _ if self.has_only_text => STRING,
            Some(numbers)
                if self.prefers_decimals
                    && let Some(exact) = decimal_of(&numbers) =>
            {
                exact
            }
            Some(numbers) => type_of_numbers(&numbers),
            None if values.iter().all(|value| matches!(value, Json::Boolean(_))) => Boolean,
            None => STRING,
        })
    }
}

/// What `part` gives for each of `values`, if it gives something for all.
fn each_as<'a, 'b, T>(
    values: &[&'a Json<'b>],
    part: impl Fn(&'a Json<'b>) -> Option<T>,
) -> Option<Vec<T>> {
    values.iter().copied().map(part).collect()
}

fn type_of_numbers(numbers: &[&str]) -> DataType {
    if numbers.iter().all(|number| number.parse::<i64>().is_ok()) {
        return Int64;
    }
    let digits = numbers
        .iter()
        .map(|number| number.trim_start_matches('-').len());
    match digits.max() {
        Some(most @ ..=38) if numbers.iter().all(|number| is_integer(number)) => {
            Decimal128(most as u8, 0)
        }
        _ => Float64,
    }
}

/// The decimal that holds all `numbers`, if one of them has a fraction and 38 digits do.
fn decimal_of(numbers: &[&str]) -> Option<DataType> {
    let (mut whole, mut scale) = (0, 0);
    for number in numbers {
        let (digits, own_scale) = decimal::parse(number)?;
        let length = digits.wrapping_abs().to_string().len() as i32;
        // Spark takes a whole number for a `BIGINT` first.
        whole = whole.max(if is_integer(number) {
            length.max(20)
        } else {
            length - own_scale
        });
        scale = scale.max(own_scale);
    }
    (scale > 0 && whole + scale <= decimal::MAX_DIGITS)
        .then(|| Decimal128((whole + scale) as u8, scale as i8))
}
