//! From records to Arrow arrays, a column at a time, for the wanted keys only.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashSet},
    iter,
    sync::Arc,
};

use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, ListArray, MapArray,
    NullArray, StringViewArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields};
use indexmap::IndexSet;

use super::{
    infer::KEY,
    members::{self, for_each_member},
    records::{Block, Records, is_one_per_line},
};
use crate::{
    Batches, Error, ReadRequest, Result,
    cells::{self, Cell, Cells, Column, Notation, numbers},
    lines::TextFile,
    schema::{convert, sql_name},
};

/// The text of a value, after the number of its record. `None` is a null or a missing key.
type Slot<'a> = Option<(usize, &'a str)>;

pub(super) fn read(file: TextFile, request: &ReadRequest) -> Result<Batches> {
    let mut records = Records::new(&file, request.range.clone(), is_one_per_line(&file)?)?;
    let schema = request.schema.clone();
    let is_given = request.is_schema_given;
    let is_unwanted = |field: &&Arc<Field>| {
        !schema
            .fields()
            .iter()
            .any(|wanted| wanted.name() == field.name())
    };
    let unwanted: HashSet<String> =
        match schema.fields().len() == request.full_schema.fields().len() {
            true => HashSet::new(),
            false => request
                .full_schema
                .fields()
                .iter()
                .filter(is_unwanted)
                .map(|field| key(field).to_owned())
                .collect(),
        };
    let mut next_batch = move || {
        let Some(mut block) = records.next_block()? else {
            return Ok(None);
        };
        let mut decoder = Decoder {
            file: &file,
            block: &block,
            is_given,
            rejected: BTreeSet::new(),
        };
        if file.skips(&Error::malformed("")) {
            // The part of a record before its fault must not be taken for a conflict.
            (0..block.len()).try_for_each(|record| {
                decoder
                    .or_reject(
                        record,
                        for_each_member(decoder.block[record].1, |_, _| Ok(())),
                    )
                    .map(drop)
            })?;
            let rejected = decoder.rejected;
            let mut numbers = 0..;
            block.retain(|_| {
                numbers
                    .next()
                    .is_some_and(|record| !rejected.contains(&record))
            });
            decoder = Decoder {
                file: &file,
                block: &block,
                is_given,
                rejected: BTreeSet::new(),
            };
        }
        let slots: Vec<Slot> = block
            .iter()
            .map(|(_, record)| *record)
            .enumerate()
            .map(Some)
            .collect();
        let arrays = decoder.columns(schema.fields(), &slots, &unwanted)?;
        cells::without(&schema, arrays, slots.len(), &decoder.rejected).map(Some)
    };
    Ok(Box::new(iter::from_fn(move || next_batch().transpose())))
}

struct Decoder<'a> {
    file: &'a TextFile,
    block: &'a Block<'a>,
    is_given: bool,
    rejected: BTreeSet<usize>,
}

impl Decoder<'_> {
    /// `None` if the record is skipped for this fault.
    #[inline]
    fn or_reject<T>(&mut self, record: usize, outcome: Result<T>) -> Result<Option<T>> {
        outcome.map(Some).or_else(|error| {
            self.rejected.insert(record);
            self.file
                .reject(error, self.block[record].0, self.block[record].1.as_bytes())
                .map(|()| None)
        })
    }

    fn columns(
        &mut self,
        fields: &Fields,
        objects: &[Slot],
        unwanted: &HashSet<String>,
    ) -> Result<Vec<ArrayRef>> {
        let keys: IndexSet<&str> = fields.iter().map(|field| key(field)).collect();
        let mut slots: Vec<Vec<Slot>> = vec![vec![None; objects.len()]; fields.len()];
        let is_given = self.is_given;
        let in_any_case = |key: &str| {
            keys.iter()
                .position(|known| known.eq_ignore_ascii_case(key))
                .filter(|_| !unwanted.contains(key))
        };
        // Each key of the last object, with its column. The next one usually has the same.
        let mut last: Vec<(String, Option<usize>)> = Vec::new();
        for (row, object) in objects.iter().enumerate() {
            let Some((record, object)) = *object else {
                continue;
            };
            let mut position = 0;
            let place = |key: &str, value| {
                if position == last.len() {
                    last.push((String::new(), keys.get_index_of("")));
                }
                let (known, column) = &mut last[position];
                if known != key {
                    key.clone_into(known);
                    *column = keys.get_index_of(key).or_else(|| in_any_case(key));
                }
                position += 1;
                match *column {
                    Some(column) if slots[column][row].is_some() => {
                        let is_respelled = |(key, at): &(String, Option<usize>)| {
                            *at == Some(column) && key != keys[column]
                        };
                        return Err(
                            match !is_given && last[..position].iter().any(is_respelled) {
                                true => Error::schema_conflict(format!(
                                    "the key \"{key}\" appears in two spellings in one object"
                                )),
                                false => Error::malformed(format!(
                                    "the key \"{key}\" appears twice in one object"
                                )),
                            },
                        );
                    }
                    Some(column) => slots[column][row] = slot(record, value),
                    // A key that the sample lacked matters only to a query that takes every column.
                    None if unwanted.is_empty() && !is_given => {
                        return Err(Error::schema_conflict(format!("the key \"{key}\" is new")));
                    }
                    None => {}
                }
                Ok(())
            };
            self.or_reject(record, for_each_member(object, place))?;
        }
        fields
            .iter()
            .zip(&slots)
            .map(|(field, slots)| self.column(field, slots))
            .collect()
    }

    fn column(&mut self, field: &Field, slots: &[Slot]) -> Result<ArrayRef> {
        let nulls =
            |slots: &[Slot]| Some(slots.iter().map(Option::is_some).collect::<NullBuffer>());
        Ok(match field.data_type() {
            DataType::Null => Arc::new(NullArray::new(
                self.parse::<(), Vec<_>>(field, slots, |_| None)?.len(),
            )),
            DataType::Utf8View => Arc::new(StringViewArray::from_iter(self.texts(slots)?)),
            DataType::List(item) => {
                let lists = self.opening(field, slots, '[')?;
                let mut items = Vec::new();
                let mut ends = vec![0];
                for list in &lists {
                    if let Some((record, list)) = *list {
                        items.extend(
                            self.or_reject(record, members::items(list))?
                                .into_iter()
                                .flatten()
                                .map(|value| slot(record, value)),
                        );
                    }
                    ends.push(items.len() as i32);
                }
                let items = self.column(&item.as_ref().clone().with_name(field.name()), &items)?;
                Arc::new(ListArray::new(
                    item.clone(),
                    OffsetBuffer::new(ends.into()),
                    items,
                    nulls(&lists),
                ))
            }
            DataType::Struct(fields) => {
                let objects = self.opening(field, slots, '{')?;
                Arc::new(StructArray::new(
                    fields.clone(),
                    self.columns(fields, &objects, &HashSet::new())?,
                    nulls(&objects),
                ))
            }
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                let maps = self.opening(field, slots, '{')?;
                let mut keys = Vec::new();
                let mut values = Vec::new();
                let mut ends = vec![0];
                for map in &maps {
                    if let Some((record, map)) = *map {
                        let entry = |key: &str, value| {
                            keys.push(key.to_owned());
                            values.push(slot(record, value));
                            Ok(())
                        };
                        self.or_reject(record, for_each_member(map, entry))?;
                    }
                    ends.push(keys.len() as i32);
                }
                let keys = convert(
                    &(Arc::new(StringViewArray::from_iter_values(keys)) as ArrayRef),
                    pair[0].data_type(),
                )?;
                let pairs = StructArray::try_new(
                    pair.clone(),
                    vec![keys, self.column(&pair[1], &values)?],
                    None,
                )?;
                Arc::new(MapArray::try_new(
                    entries.clone(),
                    OffsetBuffer::new(ends.into()),
                    pairs,
                    nulls(&maps),
                    false,
                )?)
            }
            data_type if self.is_given => {
                let notation = if data_type.is_temporal() {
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
                let mut unfit = |row: usize, _, error| {
                    self.or_reject::<()>(slots[row].map_or(0, |slot| slot.0), Err(error))
                        .map(drop)
                };
                column.decode(&texts, &mut unfit)?
            }
            DataType::Boolean => {
                Arc::new(
                    self.parse::<bool, BooleanArray>(field, slots, |value| value.parse().ok())?,
                )
            }
            DataType::Int64 => Arc::new(self.parse::<_, Int64Array>(field, slots, |value| {
                numbers::integer(value.as_bytes())
            })?),
            DataType::Decimal128(_, scale) => {
                let digits: Decimal128Array = self.parse(field, slots, |value| {
                    numbers::decimal(value.as_bytes(), *scale)
                })?;
                Arc::new(digits.with_data_type(field.data_type().clone()))
            }
            _ => Arc::new(self.parse::<_, Float64Array>(field, slots, |value| {
                numbers::double(value.as_bytes())
            })?),
        })
    }

    fn texts<'a>(&mut self, slots: &[Slot<'a>]) -> Result<Vec<Option<Cow<'a, str>>>> {
        slots
            .iter()
            .map(|slot| {
                slot.map_or(Ok(None), |(record, value)| {
                    self.or_reject(record, members::text(value))
                })
            })
            .collect()
    }

    /// The slots, which must all start with `opening`.
    fn opening<'a>(
        &mut self,
        field: &Field,
        slots: &[Slot<'a>],
        opening: char,
    ) -> Result<Vec<Slot<'a>>> {
        let fits: Vec<Option<()>> = self.parse(field, slots, |value| {
            value.starts_with(opening).then_some(())
        })?;
        Ok(fits
            .into_iter()
            .zip(slots)
            .map(|(fits, slot)| fits.and(*slot))
            .collect())
    }

    fn parse<T, A: FromIterator<Option<T>>>(
        &mut self,
        field: &Field,
        slots: &[Slot],
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<A> {
        let is_given = self.is_given;
        let misfit = |value: &str| {
            let start: String = value.chars().take(60).collect();
            let why = format!(
                "{start} at key \"{}\" is not a {}",
                field.name(),
                sql_name(field.data_type())
            );
            if is_given {
                Error::malformed(why)
            } else {
                Error::schema_conflict(why + " like the values before it")
            }
        };
        let value = |slot: &Slot| {
            slot.map_or(Ok(None), |(record, value)| {
                self.or_reject(record, parse(value).ok_or_else(|| misfit(value)))
            })
        };
        Ok(slots
            .iter()
            .map(value)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .collect())
    }
}

fn key(field: &Field) -> &str {
    field.metadata().get(KEY).unwrap_or(field.name())
}

fn slot(record: usize, value: &str) -> Slot<'_> {
    (value != "null").then_some((record, value))
}

/// Numbers, and the contents of strings, to be read as a given type.
struct Texts<'a>(Vec<Option<Cow<'a, str>>>);

// SAFETY: each cell is empty, or a whole `str`.
unsafe impl Cells for Texts<'_> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn width(&self) -> usize {
        1
    }

    fn cell(&self, row: usize, _: usize) -> Cell<'_> {
        Cell {
            text: self.0[row].as_deref().unwrap_or_default().as_bytes().into(),
            is_quoted: self.0[row].is_some(),
        }
    }
}
