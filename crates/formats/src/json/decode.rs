//! From records to Arrow arrays, a column at a time, for the wanted keys only.

use std::{iter, sync::Arc};

use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, ListArray, NullArray, RecordBatch,
    RecordBatchOptions, StringViewArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields};
use indexmap::IndexSet;

use super::{
    infer::KEY,
    members::{self, for_each_member},
    records::Records,
};
use crate::{Batches, Error, ReadRequest, Result, lines::TextFile, numbers, schema::sql_name};

/// The text of a value, with the offset of its record. `None` is a null or a missing key.
type Slot<'a> = Option<(u64, &'a str)>;

/// An error, with the offset of its record.
type Decoded<T> = Result<T, (Error, u64)>;

pub(super) fn read(file: TextFile, request: &ReadRequest) -> Result<Batches> {
    let mut records = Records::new(&file, request.range.clone())?;
    let schema = request.schema.clone();
    // A key that the sample lacked matters only to a query that takes every column.
    let wants_every_key = schema.fields().len() == request.full_schema.fields().len();
    let mut next_batch = move || {
        let Some(block) = records.next_block()? else { return Ok(None) };
        let slots: Vec<Slot> = block.into_iter().map(Some).collect();
        let arrays =
            columns(schema.fields(), &slots, wants_every_key).map_err(|(error, offset)| file.locate(error, offset))?;
        let options = RecordBatchOptions::new().with_row_count(Some(slots.len()));
        Ok(Some(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?))
    };
    Ok(Box::new(iter::from_fn(move || next_batch().transpose())))
}

fn columns(fields: &Fields, objects: &[Slot], wants_every_key: bool) -> Decoded<Vec<ArrayRef>> {
    let keys: IndexSet<&str> =
        fields.iter().map(|field| field.metadata().get(KEY).unwrap_or(field.name()).as_str()).collect();
    let mut slots: Vec<Vec<Slot>> = vec![vec![None; objects.len()]; fields.len()];
    for (row, object) in objects.iter().enumerate() {
        let Some((offset, object)) = *object else { continue };
        let mut expected = 0;
        let place = |key: &str, value| {
            let is_expected = keys.get_index(expected) == Some(&key);
            match if is_expected { Some(expected) } else { keys.get_index_of(key) } {
                Some(column) if slots[column][row].is_some() => {
                    return Err(Error::malformed(format!("the key \"{key}\" appears twice in one object")));
                }
                Some(column) => (slots[column][row], expected) = (slot(offset, value), column + 1),
                None if wants_every_key => return Err(Error::conflict(format!("the key \"{key}\" is new"))),
                None => {}
            }
            Ok(())
        };
        for_each_member(object, place).map_err(|error| (error, offset))?;
    }
    fields.iter().zip(&slots).map(|(field, slots)| column(field, slots)).collect()
}

fn slot(offset: u64, value: &str) -> Slot<'_> {
    (value != "null").then_some((offset, value))
}

fn column(field: &Field, slots: &[Slot]) -> Decoded<ArrayRef> {
    let nulls = || Some(slots.iter().map(Option::is_some).collect::<NullBuffer>());
    let check = |opening: char| parse::<_, Vec<_>>(field, slots, |value| value.starts_with(opening).then_some(()));
    Ok(match field.data_type() {
        DataType::Null => Arc::new(NullArray::new(parse::<(), Vec<_>>(field, slots, |_| None)?.len())),
        DataType::Boolean => Arc::new(parse::<bool, BooleanArray>(field, slots, |value| value.parse().ok())?),
        DataType::Int64 => Arc::new(parse::<_, Int64Array>(field, slots, |value| numbers::integer(value.as_bytes()))?),
        DataType::Float64 => {
            Arc::new(parse::<_, Float64Array>(field, slots, |value| numbers::double(value.as_bytes()))?)
        }
        DataType::Decimal128(_, scale) => {
            let digits: Decimal128Array = parse(field, slots, |value| numbers::decimal(value.as_bytes(), *scale))?;
            Arc::new(digits.with_data_type(field.data_type().clone()))
        }
        DataType::List(item) => {
            check('[')?;
            let (mut items, mut ends) = (Vec::new(), vec![0]);
            for list in slots {
                if let Some((offset, list)) = *list {
                    items.extend(
                        members::items(list).map_err(|error| (error, offset))?.map(|value| slot(offset, value)),
                    );
                }
                ends.push(items.len() as i32);
            }
            let items = column(&item.as_ref().clone().with_name(field.name()), &items)?;
            Arc::new(ListArray::new(item.clone(), OffsetBuffer::new(ends.into()), items, nulls()))
        }
        DataType::Struct(fields) => {
            check('{')?;
            Arc::new(StructArray::new(fields.clone(), columns(fields, slots, true)?, nulls()))
        }
        _ => {
            let text = |(offset, value)| members::text(value).map_err(|error| (error, offset));
            Arc::new(slots.iter().map(|slot| slot.map(text).transpose()).collect::<Decoded<StringViewArray>>()?)
        }
    })
}

fn parse<T, A: FromIterator<Option<T>>>(
    field: &Field,
    slots: &[Slot],
    parse: impl Fn(&str) -> Option<T>,
) -> Decoded<A> {
    let conflict = |value: &str| {
        let (start, expected): (String, _) = (value.chars().take(60).collect(), sql_name(field.data_type()));
        Error::conflict(format!("{start} at key \"{}\" is not a {expected} like the values before it", field.name()))
    };
    let value = |(offset, value): (u64, &str)| parse(value).ok_or_else(|| (conflict(value), offset));
    Ok(slots.iter().map(|slot| slot.map(value).transpose()).collect::<Decoded<Vec<_>>>()?.into_iter().collect())
}
