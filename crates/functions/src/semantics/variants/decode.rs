//! Casting variants to SQL's types. A plain value is cast as a column of its own type would be.

use std::sync::Arc;

use arrow::{
    array::*,
    buffer::NullBuffer,
    compute::interleave,
    datatypes::{
        DataType::{self, *},
        Fields, TimeUnit,
    },
};
use chrono::Timelike;
use datafusion_common::{Result as Computed, exec_err};
use indexmap::IndexMap;
use parquet_variant::Variant;

use super::{Encoded, at, write_json, zone_of};
use crate::{
    semantics::{Call, cast::is_allowed, convert, list, retyped, structs},
    types::{NTZ, STRING, TIME, UTC, Zone, array_of, map_parts, sql_name, timestamp, variant},
};

/// A variant or a part of one for each row, with `None` for SQL's null.
type Values<'a> = [Option<Variant<'a, 'a>>];

/// Casts a column of variants. A value that does not fit is an error, or a null if `is_try`.
pub fn cast_all(variants: &ArrayRef, to: &DataType, is_try: bool) -> Computed<ArrayRef> {
    let values = (0..variants.len()).map(|row| at(variants.as_struct(), row));
    cast(&Vec::from_iter(values), variants.data_type(), to, is_try)
}

/// Casts `values`, which are parts of a column of the type `from`.
pub fn cast(values: &Values, from: &DataType, to: &DataType, is_try: bool) -> Computed<ArrayRef> {
    Caster { from, is_try }.column(values, to)
}

struct Caster<'a> {
    /// The type of the variants, which names their zone.
    from: &'a DataType,
    is_try: bool,
}

impl Caster<'_> {
    fn column(&self, values: &Values, to: &DataType) -> Computed<ArrayRef> {
        let converted = match to {
            _ if variant::is(to) => {
                let call = Call::unary(new_null_array(&Null, values.len()), to.clone());
                return call.rows(|row| values[row].clone().map(Encoded::of));
            }
            List(item) => self.lists(values, item.data_type(), to)?,
            Struct(fields) => self.structs(values, fields, to)?,
            Map(..) => self.maps(values, to)?,
            _ => self.scalars(values, to)?,
        };
        if self.is_try {
            return Ok(converted);
        }

        let nulls = converted.logical_nulls();
        for (row, value) in values.iter().enumerate() {
            if let Some(value) = value
                && !matches!(value, Variant::Null)
                && nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
            {
                return exec_err!(
                    "the variant {:.60} cannot be cast to {}; TRY_CAST and try_variant_get give a \
                     null instead",
                    self.json(value),
                    sql_name(to)
                );
            }
        }
        Ok(converted)
    }

    fn json(&self, value: &Variant) -> String {
        let mut json = String::new();
        write_json(&mut json, value, &zone_of(self.from));
        json
    }

    fn lists(&self, values: &Values, item_type: &DataType, to: &DataType) -> Computed<ArrayRef> {
        let mut items = Vec::new();
        let mut lengths = Vec::new();
        for value in values {
            if let Some(Variant::List(own)) = value {
                items.extend(own.iter().map(Some));
                lengths.push(Some(own.len()));
            } else {
                lengths.push(None);
            }
        }
        let items = self.column(&items, item_type)?;
        Ok(Arc::new(list(to, items, lengths.into_iter())))
    }

    /// Objects as structs. A field that an object lacks is null.
    fn structs(&self, values: &Values, fields: &Fields, to: &DataType) -> Computed<ArrayRef> {
        let mut children = Vec::new();
        for field in fields {
            let members = values
                .iter()
                .map(|value| value.as_ref()?.get_object_field(field.name()));
            children.push(self.column(&Vec::from_iter(members), field.data_type())?);
        }
        let is_object = |value: &Option<Variant>| matches!(value, Some(Variant::Object(_)));
        let nulls = NullBuffer::from_iter(values.iter().map(is_object));
        Ok(structs(to, children, Some(nulls), values.len())?)
    }

    fn maps(&self, values: &Values, to: &DataType) -> Computed<ArrayRef> {
        let (Map(entries, _), Some((_, value_type))) = (to, map_parts(to)) else {
            unreachable!("the type is that of a map")
        };
        let mut names = Vec::new();
        let mut members = Vec::new();
        let mut lengths = Vec::new();
        for value in values {
            if let Some(Variant::Object(fields)) = value {
                for (name, member) in fields.iter() {
                    names.push(name);
                    members.push(Some(member));
                }
                lengths.push(Some(fields.len()));
            } else {
                lengths.push(None);
            }
        }
        let names: ArrayRef = Arc::new(StringViewArray::from(names));
        let sides = vec![names.clone(), self.column(&members, value_type)?];
        let pairs = structs(entries.data_type(), sides, None, names.len())?;
        let (_, offsets, _, nulls) =
            list(&array_of(STRING), names, lengths.into_iter()).into_parts();
        let pairs = pairs.as_struct().clone();
        Ok(Arc::new(MapArray::try_new(
            entries.clone(),
            offsets,
            pairs,
            nulls,
            false,
        )?))
    }

    /// Casts the values of each type together, and puts them back in order. What does not fit is null.
    fn scalars(&self, values: &Values, to: &DataType) -> Computed<ArrayRef> {
        let zone = Zone::from(variant::zone(self.from).unwrap_or(UTC));
        let mut groups = IndexMap::<DataType, Vec<&Variant>>::new();
        // The first column is the one null that stands for whatever is in no group.
        let mut places = vec![(0, 0); values.len()];
        for (place, value) in places.iter_mut().zip(values) {
            let own_type = match value {
                None | Some(Variant::Null) => continue,
                Some(Variant::List(_) | Variant::Object(_)) if *to == STRING => STRING,
                Some(value) if let Some(own_type) = scalar_type(value, &zone) => own_type,
                Some(_) => continue,
            };
            // Decimals of any length are cast together.
            let own_type = match own_type {
                Decimal128(_, scale) => Decimal128(38, scale),
                other => other,
            };
            let entry = groups.entry(own_type);
            let column = entry.index() + 1;
            let group = entry.or_default();
            *place = (column, group.len());
            group.extend(value);
        }

        let mut columns = vec![new_null_array(to, 1)];
        for (own_type, group) in &groups {
            columns.push(if is_allowed(own_type, to) {
                convert(&self.typed(group, own_type), to, true)?
            } else {
                new_null_array(to, group.len())
            });
        }
        let columns: Vec<&dyn Array> = columns.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&columns, &places)?)
    }

    /// `values`, which all have the [`scalar_type`] `own_type`, as a column of it.
    fn typed(&self, values: &[&Variant], own_type: &DataType) -> ArrayRef {
        let each = || values.iter().copied();
        let numbers: ArrayRef = match own_type {
            Boolean => return Arc::new(BooleanArray::from_iter(each().map(Variant::as_boolean))),
            Float32 => return Arc::new(Float32Array::from_iter(each().map(Variant::as_f32))),
            Float64 => return Arc::new(Float64Array::from_iter(each().map(Variant::as_f64))),
            Binary => return Arc::new(BinaryArray::from_iter(each().map(Variant::as_u8_slice))),
            Int64 => return Arc::new(Int64Array::from_iter(each().map(Variant::as_int64))),
            Date32 => {
                let days = each().map(|day| Some(day.as_naive_date()?.to_epoch_days()));
                return Arc::new(Date32Array::from_iter(days));
            }
            Decimal128(..) => {
                let digits = each().map(|number| Some(digits_and_scale(number)?.0));
                return Arc::new(
                    Decimal128Array::from_iter(digits).with_data_type(own_type.clone()),
                );
            }
            &STRING => {
                let mut texts = StringViewBuilder::with_capacity(values.len());
                for value in each() {
                    match value {
                        Variant::Uuid(id) => texts.append_value(id.to_string()),
                        _ if let Some(text) = value.as_string() => texts.append_value(text),
                        nested => texts.append_value(self.json(nested)),
                    }
                }
                return Arc::new(texts.finish());
            }
            _ => Arc::new(Int64Array::from_iter(each().map(ticks))),
        };
        retyped(&numbers, own_type).expect("times are stored as such numbers")
    }
}

/// The number that a column stores for a time or a timestamp.
fn ticks(value: &Variant) -> Option<i64> {
    match value {
        Variant::TimestampMicros(at) => Some(at.timestamp_micros()),
        Variant::TimestampNtzMicros(at) => Some(at.and_utc().timestamp_micros()),
        Variant::TimestampNanos(at) => at.timestamp_nanos_opt(),
        Variant::TimestampNtzNanos(at) => at.and_utc().timestamp_nanos_opt(),
        Variant::Time(time) => {
            let seconds = i64::from(time.num_seconds_from_midnight());
            Some(seconds * 1_000_000_000 + i64::from(time.nanosecond()))
        }
        _ => None,
    }
}

/// The SQL type of a plain value. `None` for an array or an object.
pub fn scalar_type(value: &Variant, zone: &Zone) -> Option<DataType> {
    Some(match value {
        Variant::Null => Null,
        Variant::BooleanTrue | Variant::BooleanFalse => Boolean,
        Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => Int64,
        Variant::Decimal4(_) | Variant::Decimal8(_) | Variant::Decimal16(_) => {
            let (digits, scale) = digits_and_scale(value)?;
            let length = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
            Decimal128(length.max(scale), scale as i8)
        }
        Variant::Float(_) => Float32,
        Variant::Double(_) => Float64,
        Variant::String(_) | Variant::ShortString(_) | Variant::Uuid(_) => STRING,
        Variant::Binary(_) => Binary,
        Variant::Date(_) => Date32,
        Variant::Time(_) => TIME,
        Variant::TimestampMicros(_) => timestamp(zone),
        Variant::TimestampNtzMicros(_) => NTZ,
        Variant::TimestampNanos(_) => Timestamp(TimeUnit::Nanosecond, Some(zone.clone())),
        Variant::TimestampNtzNanos(_) => Timestamp(TimeUnit::Nanosecond, None),
        Variant::List(_) | Variant::Object(_) => return None,
    })
}

/// The digits of an exact number without the zeros that end its fraction, and how many follow the point.
pub(super) fn digits_and_scale(value: &Variant) -> Option<(i128, u8)> {
    let (mut digits, mut scale) = match *value {
        Variant::Int8(number) => (number.into(), 0),
        Variant::Int16(number) => (number.into(), 0),
        Variant::Int32(number) => (number.into(), 0),
        Variant::Int64(number) => (number.into(), 0),
        Variant::Decimal4(number) => (number.integer().into(), number.scale()),
        Variant::Decimal8(number) => (number.integer().into(), number.scale()),
        Variant::Decimal16(number) => (number.integer(), number.scale()),
        _ => return None,
    };
    while scale > 0 && digits % 10 == 0 {
        digits /= 10;
        scale -= 1;
    }
    Some((digits, scale))
}
