//! Decoding JSON records into Arrow batches, a column at a time, for the wanted keys only.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashSet},
    iter,
    sync::Arc,
};

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, ListArray,
    MapArray, NullArray, StringViewArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use indexmap::IndexSet;

use super::{
    infer::{KEY, WRAPPED, unwrapping},
    members::{self, for_each_member},
    records::{Block, Record, Records, is_one_per_line},
    variants,
};
use crate::{
    Batches, Error, ReadRequest, Result,
    cells::{self, Column, Notation, Texts, numbers},
    lines::TextFile,
    schema::{convert, sql_name, variant},
};

/// Reads the batches of one byte range of `file`.
pub(super) fn read(file: TextFile, request: &ReadRequest) -> Result<Batches> {
    let mut records = Records::new(&file, request.range.clone(), is_one_per_line(&file)?)?;
    let schema = request.schema.clone();
    let is_given = request.is_schema_given;
    let unwanted = unwanted_keys(request);
    // A query that picks some columns knows what the file is like.
    let picks_columns =
        !schema.fields().is_empty() && (!unwanted.is_empty() || schema.fields().len() == 1);
    if let Some(path) = request.full_schema.metadata().get(WRAPPED)
        && !picks_columns
        && !is_given
    {
        file.source().warn(unwrapping(path));
    }

    let mut next_batch = move || {
        let Some(mut block) = records.next_block()? else {
            return Ok(None);
        };
        if file.skips(&Error::malformed("")) {
            // The part of a record before its fault must not be taken for a conflict.
            reject_invalid(&file, &mut block)?;
        }
        let slots: Vec<Slot> = block
            .iter()
            .enumerate()
            .map(|(record, &Record { text, .. })| Some(Value { record, text }))
            .collect();
        let mut decoder = Decoder {
            file: &file,
            block: &block,
            is_given,
            rejected: BTreeSet::new(),
        };
        let arrays = decoder.columns(schema.fields(), &slots, &unwanted)?;
        cells::batch_without(&schema, arrays, slots.len(), &decoder.rejected).map(Some)
    };
    Ok(Box::new(iter::from_fn(move || next_batch().transpose())))
}

/// The keys of the table's columns that `request` does not ask for.
fn unwanted_keys(request: &ReadRequest) -> HashSet<String> {
    let wanted = request.schema.fields();
    let all = request.full_schema.fields();
    if wanted.len() == all.len() {
        return HashSet::new();
    }
    all.iter()
        .filter(|field| !wanted.iter().any(|wanted| wanted.name() == field.name()))
        .map(|field| key_of(field).to_owned())
        .collect()
}

/// Rejects the records that are not valid JSON objects, and removes them from `block`.
fn reject_invalid(file: &TextFile, block: &mut Block) -> Result<()> {
    let mut kept = 0;
    for index in 0..block.len() {
        let record = block[index];
        match members::validate(record.text) {
            Ok(()) => {
                block[kept] = record;
                kept += 1;
            }
            Err(error) => file.reject(error, record.offset, record.text.as_bytes())?,
        }
    }
    block.truncate(kept);
    Ok(())
}

/// A JSON value that has not been parsed yet.
#[derive(Clone, Copy)]
struct Value<'a> {
    /// The index in the block of the record that holds the value.
    record: usize,
    text: &'a str,
}

/// One row of a column. `None` is a null or a missing key.
type Slot<'a> = Option<Value<'a>>;

/// Turns the values of one block into arrays.
struct Decoder<'a> {
    file: &'a TextFile,
    block: &'a Block<'a>,
    /// Whether the types are the user's, and not inferred.
    is_given: bool,
    /// The records that are to be left out of the batch.
    rejected: BTreeSet<usize>,
}

/// A key that an object had, and the column that it belongs to.
struct CachedKey {
    key: String,
    column: Option<usize>,
}

impl Decoder<'_> {
    /// Leaves `record` out of the batch, or fails if the user has not allowed that.
    fn reject(&mut self, record: usize, error: Error) -> Result<()> {
        self.rejected.insert(record);
        let Record { offset, text } = self.block[record];
        self.file.reject(error, offset, text.as_bytes())
    }

    /// The value of `outcome`, or `None` if it is an error for which `record` is rejected.
    #[inline]
    fn or_reject<T>(&mut self, record: usize, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) => {
                self.reject(record, error)?;
                Ok(None)
            }
        }
    }

    /// Decodes the members of `objects` into an array for each of `fields`. The `unwanted` keys are
    /// known, but not asked for.
    fn columns(
        &mut self,
        fields: &Fields,
        objects: &[Slot],
        unwanted: &HashSet<String>,
    ) -> Result<Vec<ArrayRef>> {
        let keys: IndexSet<&str> = fields.iter().map(|field| key_of(field)).collect();
        let mut slots: Vec<Vec<Slot>> = vec![vec![None; objects.len()]; fields.len()];
        let is_given = self.is_given;
        // The keys of the last object, in order. The next one usually has the same.
        let mut cache: Vec<CachedKey> = Vec::new();

        for (row, object) in objects.iter().enumerate() {
            let Some(Value { record, text }) = *object else {
                continue;
            };
            let mut position = 0;
            let outcome = for_each_member(text, |key, value| {
                if position == cache.len() {
                    cache.push(CachedKey {
                        key: String::new(),
                        column: keys.get_index_of(""),
                    });
                }
                let cached = &mut cache[position];
                if cached.key != key {
                    key.clone_into(&mut cached.key);
                    cached.column = column_of(key, &keys, unwanted);
                }
                position += 1;

                match cached.column {
                    Some(column) if slots[column][row].is_some() => {
                        let has_other_spelling = cache[..position]
                            .iter()
                            .any(|seen| seen.column == Some(column) && seen.key != keys[column]);
                        return Err(repeated_key(key, !is_given && has_other_spelling));
                    }
                    Some(column) => slots[column][row] = slot(record, value),
                    // A key that the sample lacked matters only to a query that takes every column.
                    None if unwanted.is_empty() && !is_given => {
                        return Err(Error::schema_conflict(format!("the key \"{key}\" is new")));
                    }
                    None => {}
                }
                Ok(())
            });
            self.or_reject(record, outcome)?;
        }

        fields
            .iter()
            .zip(&slots)
            .map(|(field, slots)| self.column(field, slots))
            .collect()
    }

    /// Decodes `slots` into an array of the type of `field`.
    fn column<'s>(&mut self, field: &Field, slots: &[Slot<'s>]) -> Result<ArrayRef> {
        Ok(match field.data_type() {
            DataType::Null => {
                // Any value at all is a misfit.
                let nulls: Vec<Option<()>> = self.parse(field, slots, |_| None)?;
                Arc::new(NullArray::new(nulls.len()))
            }
            DataType::Utf8View => {
                // pandas writes a missing string as `NaN`.
                let unless_nan = |slot: &Slot<'s>| slot.filter(|value| value.text != "NaN");
                let slots: Vec<Slot> = slots.iter().map(unless_nan).collect();
                Arc::new(StringViewArray::from_iter(self.texts(&slots)?))
            }
            DataType::List(item) => self.lists(field, item, slots)?,
            DataType::Struct(parts) if variant::is(field.data_type()) => {
                self.variants(parts, slots)?
            }
            DataType::Struct(fields) => {
                let objects = self.starting_with('{', field, slots)?;
                let children = self.columns(fields, &objects, &HashSet::new())?;
                Arc::new(StructArray::new(
                    fields.clone(),
                    children,
                    Some(nulls_of(&objects)),
                ))
            }
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                self.maps(field, entries, pair, slots)?
            }
            _ if self.is_given => self.given_scalars(field, slots)?,
            DataType::Boolean => {
                let parse = |text: &str| text.parse::<bool>().ok();
                let booleans: BooleanArray = self.parse(field, slots, parse)?;
                Arc::new(booleans)
            }
            DataType::Int64 => {
                let parse = |text: &str| numbers::integer(text.as_bytes());
                let integers: Int64Array = self.parse(field, slots, parse)?;
                Arc::new(integers)
            }
            DataType::Decimal128(_, scale) => {
                let parse = |text: &str| numbers::decimal(text.as_bytes(), *scale);
                let decimals: Decimal128Array = self.parse(field, slots, parse)?;
                Arc::new(decimals.with_data_type(field.data_type().clone()))
            }
            _ => {
                let parse = |text: &str| numbers::double(text.as_bytes());
                let doubles: Float64Array = self.parse(field, slots, parse)?;
                Arc::new(doubles)
            }
        })
    }

    /// Decodes values of any kind into variants, which have these two `parts`.
    fn variants(&mut self, parts: &Fields, slots: &[Slot]) -> Result<ArrayRef> {
        let mut encoded = Vec::with_capacity(slots.len());
        for slot in slots {
            encoded.push(match *slot {
                Some(Value { record, text }) => self.or_reject(record, variants::encode(text))?,
                None => None,
            });
        }
        let nulls = encoded.iter().map(Option::is_some).collect();
        let (metadata, values): (Vec<_>, Vec<_>) =
            encoded.into_iter().map(Option::unwrap_or_default).unzip();
        let columns = [metadata, values]
            .map(|part| Arc::new(BinaryArray::from_iter_values(part)) as ArrayRef);
        Ok(Arc::new(StructArray::new(
            parts.clone(),
            columns.into(),
            Some(nulls),
        )))
    }

    /// Decodes JSON arrays into lists of `item`.
    fn lists(&mut self, field: &Field, item: &FieldRef, slots: &[Slot]) -> Result<ArrayRef> {
        let lists = self.starting_with('[', field, slots)?;
        let mut items = Vec::new();
        let mut offsets = vec![0];
        for list in &lists {
            if let Some(Value { record, text }) = *list
                && let Some(texts) = self.or_reject(record, members::items(text))?
            {
                items.extend(texts.into_iter().map(|text| slot(record, text)));
            }
            offsets.push(items.len() as i32);
        }

        // An error about an item names the list's key.
        let named_item = Field::clone(item).with_name(field.name());
        let items = self.column(&named_item, &items)?;
        let offsets = OffsetBuffer::new(offsets.into());
        let nulls = Some(nulls_of(&lists));
        Ok(Arc::new(ListArray::new(
            item.clone(),
            offsets,
            items,
            nulls,
        )))
    }

    /// Decodes JSON objects into maps. `pair` has the key and the value of each of their `entries`.
    fn maps(
        &mut self,
        field: &Field,
        entries: &FieldRef,
        pair: &Fields,
        slots: &[Slot],
    ) -> Result<ArrayRef> {
        let maps = self.starting_with('{', field, slots)?;
        let mut keys = Vec::new();
        let mut values = Vec::new();
        let mut offsets = vec![0];
        for map in &maps {
            if let Some(Value { record, text }) = *map {
                let outcome = for_each_member(text, |key, value| {
                    keys.push(key.to_owned());
                    values.push(slot(record, value));
                    Ok(())
                });
                self.or_reject(record, outcome)?;
            }
            offsets.push(keys.len() as i32);
        }

        let keys: ArrayRef = Arc::new(StringViewArray::from_iter_values(keys));
        let keys = convert(&keys, pair[0].data_type())?;
        let values = self.column(&pair[1], &values)?;
        let pairs = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
        let offsets = OffsetBuffer::new(offsets.into());
        let nulls = Some(nulls_of(&maps));
        let array = MapArray::try_new(entries.clone(), offsets, pairs, nulls, false)?;
        Ok(Arc::new(array))
    }

    /// Decodes values into a type that the user has given, as the cells of a CSV file are.
    fn given_scalars(&mut self, field: &Field, slots: &[Slot]) -> Result<ArrayRef> {
        let notation = if field.data_type().is_temporal() {
            Notation::AmbiguousDate
        } else {
            Notation::Plain
        };
        let column = Column {
            field,
            position: 0,
            notation,
            is_given: true,
        };
        let texts = Texts(self.texts(slots)?);
        column.decode(&texts, &mut |row, _, error| {
            let record = slots[row].map_or(0, |value| value.record);
            self.reject(record, error)
        })
    }

    /// The content of each string in `slots`, and the JSON text of each other value.
    fn texts<'a>(&mut self, slots: &[Slot<'a>]) -> Result<Vec<Option<Cow<'a, str>>>> {
        let mut texts = Vec::with_capacity(slots.len());
        for slot in slots {
            texts.push(match *slot {
                Some(Value { record, text }) => self.or_reject(record, members::text(text))?,
                None => None,
            });
        }
        Ok(texts)
    }

    /// A copy of `slots` in which each value starts with `bracket`. Any other value is a misfit.
    fn starting_with<'a>(
        &mut self,
        bracket: char,
        field: &Field,
        slots: &[Slot<'a>],
    ) -> Result<Vec<Slot<'a>>> {
        let fits: Vec<Option<()>> =
            self.parse(field, slots, |text| text.starts_with(bracket).then_some(()))?;
        Ok(fits
            .into_iter()
            .zip(slots)
            .map(|(fits, slot)| fits.and(*slot))
            .collect())
    }

    /// Collects what `parse` makes of each value. A value for which it returns `None` is a misfit:
    /// an error, or else a null in a record that is rejected.
    fn parse<T, A: FromIterator<Option<T>>>(
        &mut self,
        field: &Field,
        slots: &[Slot],
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<A> {
        let mut values = Vec::with_capacity(slots.len());
        for slot in slots {
            let Some(Value { record, text }) = *slot else {
                values.push(None);
                continue;
            };
            let value = parse(text);
            if value.is_none() {
                self.reject(record, self.misfit(field, text))?;
            }
            values.push(value);
        }
        Ok(values.into_iter().collect())
    }

    /// The error for a value that does not have the type of `field`.
    fn misfit(&self, field: &Field, text: &str) -> Error {
        let start: String = text.chars().take(60).collect();
        let why = format!(
            "{start} at key \"{}\" is not a {}",
            field.name(),
            sql_name(field.data_type())
        );
        if self.is_given {
            Error::malformed(why)
        } else {
            Error::schema_conflict(why + " like the values before it")
        }
    }
}

/// The key that `field` has in the file.
fn key_of(field: &Field) -> &str {
    field.metadata().get(KEY).unwrap_or(field.name())
}

/// The index of `key` among `keys`. It may differ in case, unless it is an `unwanted` column's key.
fn column_of(key: &str, keys: &IndexSet<&str>, unwanted: &HashSet<String>) -> Option<usize> {
    if let Some(column) = keys.get_index_of(key) {
        return Some(column);
    }
    let column = keys
        .iter()
        .position(|known| known.eq_ignore_ascii_case(key))?;
    (!unwanted.contains(key)).then_some(column)
}

/// The error for an object with two values for one column. It is a schema conflict if inference
/// `can_separate` them into two columns.
fn repeated_key(key: &str, can_separate: bool) -> Error {
    if can_separate {
        Error::schema_conflict(format!(
            "the key \"{key}\" appears in two spellings in one object"
        ))
    } else {
        Error::malformed(format!("the key \"{key}\" appears twice in one object"))
    }
}

fn slot(record: usize, text: &str) -> Slot<'_> {
    (text != "null").then_some(Value { record, text })
}

fn nulls_of(slots: &[Slot]) -> NullBuffer {
    slots.iter().map(Option::is_some).collect()
}
