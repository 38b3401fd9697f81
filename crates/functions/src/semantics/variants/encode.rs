//! Making variants of SQL's values.

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::{DataType::*, *},
};
use datafusion_common::Result as Computed;
use fatwood_formats::internal::variants::{decimal_variant, integer_variant};
use parquet_variant::{ObjectFieldBuilder, Variant, VariantBuilderExt};

use super::{Encoded, at};
use crate::{semantics::Call, types::variant};

/// The only argument of `call` as variants. Its type is one that they [can hold](super::can_hold).
pub fn encode_all(call: &Call) -> Computed<ArrayRef> {
    let values = call.array(0)?;
    let nulls = values.logical_nulls();
    call.rows(|row| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        let encoded = Encoded::build(|builder| append(builder, &values, row))?;
        if values.data_type().is_nested() {
            encoded.checked().map(Some)
        } else {
            Ok(Some(encoded))
        }
    })
}

/// Adds the value in a row to `builder`. SQL's null becomes the variant's own.
fn append(
    builder: &mut impl VariantBuilderExt,
    values: &dyn Array,
    row: usize,
) -> Result<(), String> {
    match values.data_type() {
        Null => builder.append_value(Variant::Null),
        _ if values.is_null(row) => builder.append_value(Variant::Null),
        List(_) => {
            let items = values.as_list::<i32>().value(row);
            let mut list = builder.new_list();
            for item in 0..items.len() {
                append(&mut list, &items, item)?;
            }
            list.finish();
        }
        Struct(fields) if !variant::is(values.data_type()) => {
            let columns = fields.iter().zip(values.as_struct().columns());
            let members = columns.map(|(field, column)| (field.name().as_str(), column, row));
            append_object(builder, members)?;
        }
        Map(..) => {
            let entries = values.as_map().value(row);
            let keys = entries.column(0).as_string_view();
            let member = |entry| (keys.value(entry), entries.column(1), entry);
            append_object(builder, (0..entries.len()).map(member))?;
        }
        _ => builder.append_value(
            scalar(values, row)
                .ok_or("overflow: a variant holds no date beyond the year 262,142")?,
        ),
    }
    Ok(())
}

/// Adds an object. Each of its `members` is a name, and the column and the row that have its value.
fn append_object<'a>(
    builder: &mut impl VariantBuilderExt,
    members: impl Iterator<Item = (&'a str, &'a ArrayRef, usize)>,
) -> Result<(), String> {
    let mut members = Vec::from_iter(members);
    members.sort_by_key(|(name, ..)| *name);
    if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(format!("an object has the key '{}' twice", pair[0].0));
    }
    let mut object = builder.new_object();
    for (name, column, row) in members {
        append(&mut ObjectFieldBuilder::new(name, &mut object), column, row)?;
    }
    object.finish();
    Ok(())
}

/// The value in a row, which is neither nested nor null. `None` if it is out of range.
fn scalar(values: &dyn Array, row: usize) -> Option<Variant<'_, '_>> {
    Some(match values.data_type() {
        Boolean => values.as_boolean().value(row).into(),
        Int8 => values.as_primitive::<Int8Type>().value(row).into(),
        Int16 => integer_variant(values.as_primitive::<Int16Type>().value(row).into()),
        Int32 => integer_variant(values.as_primitive::<Int32Type>().value(row).into()),
        Int64 => integer_variant(values.as_primitive::<Int64Type>().value(row)),
        Float32 => values.as_primitive::<Float32Type>().value(row).into(),
        Float64 => values.as_primitive::<Float64Type>().value(row).into(),
        Decimal128(_, scale) => {
            let digits = values.as_primitive::<Decimal128Type>().value(row);
            decimal_variant(digits, *scale as u8)?
        }
        Utf8View => values.as_string_view().value(row).into(),
        Binary => values.as_binary::<i32>().value(row).into(),
        Date32 => Variant::Date(values.as_primitive::<Date32Type>().value_as_date(row)?),
        Time64(_) => {
            let times = values.as_primitive::<Time64NanosecondType>();
            Variant::Time(times.value_as_time(row)?)
        }
        Timestamp(TimeUnit::Nanosecond, zone) => {
            let instants = values.as_primitive::<TimestampNanosecondType>();
            let at = instants.value_as_datetime(row)?;
            match zone {
                Some(_) => Variant::TimestampNanos(at.and_utc()),
                None => Variant::TimestampNtzNanos(at),
            }
        }
        Timestamp(_, zone) => {
            let instants = values.as_primitive::<TimestampMicrosecondType>();
            let at = instants.value_as_datetime(row)?;
            match zone {
                Some(_) => Variant::TimestampMicros(at.and_utc()),
                None => Variant::TimestampNtzMicros(at),
            }
        }
        _ => at(values.as_struct(), row)?,
    })
}
