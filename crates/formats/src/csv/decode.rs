//! From records to Arrow arrays, for the wanted columns only.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, RecordBatch, RecordBatchOptions,
    builder::{NullBufferBuilder, StringViewBuilder},
    new_null_array,
    types::{Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType},
};
use arrow_schema::{DataType, Field, SchemaRef};

use super::{
    Csv,
    boundary::DEFAULT_REACH,
    calendar::{self, DateOrder},
    infer::REACH,
    layout::Layout,
    notation::{self, Notation},
    records::{Block, Records},
};
use crate::{Error, ReadRequest, Result, Source, lines::TextFile, numbers, schema::sql_name};

pub(super) struct Decoder {
    records: Records,
    schema: SchemaRef,
    /// For each wanted column, its position in this file and its notation.
    columns: Vec<Option<(usize, Notation)>>,
}

pub(super) fn open_records(format: Csv, source: &Source, request: &ReadRequest) -> Result<(Records, Arc<Layout>)> {
    let file = TextFile::open(source, &request.options)?;
    let layout = Layout::of(format, &file, &request.options)?;
    let reach = request.full_schema.metadata().get(REACH).and_then(|reach| reach.parse().ok());
    Ok((Records::new(file, layout.clone(), request.range.clone(), reach.unwrap_or(DEFAULT_REACH))?, layout))
}

impl Decoder {
    pub fn new(format: Csv, source: &Source, request: &ReadRequest) -> Result<Self> {
        let (records, layout) = open_records(format, source, request)?;
        let full = &request.full_schema;
        let positions: HashMap<String, usize> = layout.names.iter().map(|name| name.to_lowercase()).zip(0..).collect();
        let position = |field: &Field| positions.get(&field.name().to_lowercase()).copied();
        if full.fields().iter().filter_map(|field| position(field)).count() < positions.len() {
            return Err(Error::conflict(format!("its columns ({}) include new ones", layout.names.join(", "))));
        }
        let column = |field: &Arc<Field>| Some((position(field)?, Notation::of(full, field.name())));
        let columns = request.schema.fields().iter().map(column).collect();
        Ok(Self { records, schema: request.schema.clone(), columns })
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Some(block) = self.records.next_block()? else { return Ok(None) };
        let arrays = self.schema.fields().iter().zip(&self.columns).map(|(field, column)| match *column {
            Some((position, notation)) => Column { block: &block, field, position, notation }.decode(),
            None => Ok(new_null_array(field.data_type(), block.len())),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(block.len()));
        Ok(Some(RecordBatch::try_new_with_options(self.schema.clone(), arrays.collect::<Result<_>>()?, &options)?))
    }
}

impl Iterator for Decoder {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}

struct Column<'a> {
    block: &'a Block<'a>,
    field: &'a Field,
    position: usize,
    notation: Notation,
}

impl Column<'_> {
    fn decode(&self) -> Result<ArrayRef> {
        let (notation, order) = (self.notation, self.notation.date_order());
        let mut buffer = Vec::new();
        let is_clear = |text: &[u8]| {
            notation != Notation::AmbiguousDate
                || calendar::moment(text, DateOrder::DayFirst) == calendar::moment(text, DateOrder::MonthFirst)
        };
        match self.field.data_type() {
            DataType::Int64 => {
                self.primitives::<Int64Type>(|text| numbers::integer(notation.plain_number(text, &mut buffer)?))
            }
            DataType::Float64 => {
                self.primitives::<Float64Type>(|text| numbers::double(notation.plain_number(text, &mut buffer)?))
            }
            DataType::Decimal128(_, scale) => self.primitives::<Decimal128Type>(|text| {
                numbers::decimal(notation.plain_number(text, &mut buffer)?, *scale)
            }),
            DataType::Date32 => {
                self.primitives::<Date32Type>(|text| calendar::days(text, order).filter(|_| is_clear(text)))
            }
            DataType::Timestamp(_, zone) => self.primitives::<TimestampMicrosecondType>(|text| {
                let moment = calendar::moment(text, order)?;
                (moment.has_offset == zone.is_some() && is_clear(text)).then(|| moment.at.and_utc().timestamp_micros())
            }),
            DataType::Boolean => {
                let values = (0..self.block.len()).map(|record| self.value(record, &mut notation::boolean));
                Ok(Arc::new(values.collect::<Result<BooleanArray>>()?))
            }
            _ => self.strings(),
        }
    }

    fn primitives<T: ArrowPrimitiveType>(&self, mut parse: impl FnMut(&[u8]) -> Option<T::Native>) -> Result<ArrayRef> {
        let mut values = vec![T::Native::default(); self.block.len()];
        let mut nulls = NullBufferBuilder::new(values.len());
        for (record, slot) in values.iter_mut().enumerate() {
            let value = match parse(self.block.raw(record, self.position)) {
                Some(value) => Some(value),
                None => self.value(record, &mut parse)?,
            };
            *slot = value.unwrap_or_default();
            nulls.append(value.is_some());
        }
        let array = PrimitiveArray::<T>::new(values.into(), nulls.finish());
        Ok(Arc::new(array.with_data_type(self.field.data_type().clone())))
    }

    /// A value that may be quoted, padded or null.
    #[inline(never)]
    fn value<T>(&self, record: usize, parse: &mut dyn FnMut(&[u8]) -> Option<T>) -> Result<Option<T>> {
        let cell = self.block.cell(record, self.position);
        match parse(&cell.text) {
            None if !cell.text.is_empty() && (cell.is_quoted || !notation::is_null(&cell.text)) => {
                Err(self.conflict(record))
            }
            value => Ok(value),
        }
    }

    fn strings(&self) -> Result<ArrayRef> {
        let mut values = StringViewBuilder::with_capacity(self.block.len());
        for record in 0..self.block.len() {
            let cell = self.block.cell(record, self.position);
            if cell.text.is_empty() && (!cell.is_quoted || self.block.is_all_empty(record)) {
                values.append_null();
            } else if self.notation == Notation::Unseen {
                return Err(self.conflict(record));
            } else {
                // SAFETY: the block is valid UTF-8, and a cell is made by cutting it and removing ASCII bytes only.
                values.append_value(unsafe { std::str::from_utf8_unchecked(&cell.text) });
            }
        }
        Ok(Arc::new(values.finish()))
    }

    fn conflict(&self, record: usize) -> Error {
        let cell = self.block.cell(record, self.position);
        let text: String = String::from_utf8_lossy(&cell.text).chars().take(60).collect();
        let why = match (self.notation.doubt(), self.notation) {
            (Some(doubt), _) => doubt.into(),
            (_, Notation::Unseen) => "is the first value of a column that was empty so far".into(),
            _ => format!("is not a {} like the values before it", sql_name(self.field.data_type())),
        };
        let error = Error::conflict(format!("'{text}' in column {} {why}", self.field.name()));
        self.block.error_at(error, record, self.position)
    }
}
