//! Decoding cells into Arrow arrays.

use std::{collections::BTreeSet, sync::Arc};

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, PrimitiveArray, RecordBatch, RecordBatchOptions,
    StringViewArray, builder::NullBufferBuilder, new_null_array, types::*,
};
use arrow_schema::{DataType, Field, SchemaRef, TimeUnit};

use super::{AmountReader, Cells, Notation, calendar, given, notation, numbers};
use crate::{
    Error, Result,
    schema::{Unit, sql_name},
};

/// One column to decode: where its cells are, and how to read them.
pub(crate) struct Column<'a> {
    pub field: &'a Field,
    /// The column's position in each record.
    pub position: usize,
    pub notation: Notation,
    /// Whether the type is the user's, and not inferred.
    pub is_given: bool,
}

/// Where one file has a column of the table, and how it spells the values.
#[derive(Clone, Copy)]
pub(crate) struct FileColumn {
    /// The column's position in each record.
    pub position: usize,
    pub notation: Notation,
}

/// A callback for a cell that does not fit its column's type. It gets the record, the column's
/// position and the error. If it returns `Ok`, the value is null and decoding goes on.
pub(crate) type OnMisfit<'a> = dyn FnMut(usize, usize, Error) -> Result<()> + 'a;

/// Decodes `cells` into a batch.
///
/// `columns` has an entry for each field of `schema`: `None` if the records lack it, so that it is
/// null. A record for which `reject` returns `Ok` is left out.
pub(crate) fn batch(
    cells: &impl Cells,
    schema: &SchemaRef,
    columns: &[Option<FileColumn>],
    is_given: bool,
    reject: &mut OnMisfit,
) -> Result<RecordBatch> {
    let mut rejected = BTreeSet::new();
    let mut on_misfit = |record, position, error| {
        reject(record, position, error)?;
        rejected.insert(record);
        Ok(())
    };

    let mut arrays = Vec::with_capacity(columns.len());
    for (field, column) in schema.fields().iter().zip(columns) {
        let array = match *column {
            Some(FileColumn { position, notation }) => {
                let column = Column {
                    field,
                    position,
                    notation,
                    is_given,
                };
                column.decode(cells, &mut on_misfit)?
            }
            None => new_null_array(field.data_type(), cells.len()),
        };
        arrays.push(array);
    }
    batch_without(schema, arrays, cells.len(), &rejected)
}

/// The positions in the file of the `columns` that hold dates or times.
pub(crate) fn temporal_positions(schema: &SchemaRef, columns: &[Option<FileColumn>]) -> Vec<usize> {
    schema
        .fields()
        .iter()
        .zip(columns)
        .filter(|(field, _)| field.data_type().is_temporal())
        .filter_map(|(_, column)| column.map(|column| column.position))
        .collect()
}

/// Makes a batch of `arrays`, which have `rows` rows, and leaves out the `rejected` rows.
pub(crate) fn batch_without(
    schema: &SchemaRef,
    arrays: Vec<ArrayRef>,
    rows: usize,
    rejected: &BTreeSet<usize>,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?;
    if rejected.is_empty() {
        return Ok(batch);
    }
    let is_kept: BooleanArray = (0..rows)
        .map(|row| Some(!rejected.contains(&row)))
        .collect();
    Ok(arrow_select::filter::filter_record_batch(&batch, &is_kept)?)
}

impl Column<'_> {
    /// Decodes this column of `cells` into an array of the field's type.
    pub fn decode<C: Cells>(&self, cells: &C, on_misfit: &mut OnMisfit) -> Result<ArrayRef> {
        let notation = self.notation;
        let order = self.notation.date_order();
        let is_given = self.is_given;
        let is_settled = !matches!(notation, Notation::AmbiguousDate | Notation::AmbiguousYear);
        let is_unambiguous = |text: &[u8]| is_settled || notation.ambiguity(text).is_none();
        let mut reader = Reader {
            column: self,
            cells,
            on_misfit,
        };

        match *self.field.data_type() {
            DataType::Int64 if is_given => reader.numbers::<Int64Type>(|text| {
                numbers::integer(text).or_else(|| given::integer(text))
            }),
            DataType::Int64 => reader.numbers::<Int64Type>(numbers::integer),
            DataType::Float64 if is_given => reader.numbers::<Float64Type>(given::float),
            DataType::Float64 => reader.numbers::<Float64Type>(numbers::double),
            DataType::Decimal128(38, scale) if !is_given => {
                reader.numbers::<Decimal128Type>(|text| numbers::decimal(text, scale))
            }
            DataType::Decimal128(digits, scale) => {
                reader.numbers::<Decimal128Type>(|text| given::decimal(text, digits, scale))
            }
            DataType::Int8 => reader.numbers::<Int8Type>(given::integer),
            DataType::Int16 => reader.numbers::<Int16Type>(given::integer),
            DataType::Int32 => reader.numbers::<Int32Type>(given::integer),
            DataType::UInt8 => reader.numbers::<UInt8Type>(given::integer),
            DataType::UInt16 => reader.numbers::<UInt16Type>(given::integer),
            DataType::UInt32 => reader.numbers::<UInt32Type>(given::integer),
            DataType::UInt64 => reader.numbers::<UInt64Type>(given::integer),
            DataType::Float32 => reader.numbers::<Float32Type>(given::float),
            DataType::Date32 => reader.primitives::<Date32Type>(|text| {
                let days = calendar::days(text, order)?;
                is_unambiguous(text).then_some(days)
            }),
            DataType::Timestamp(TimeUnit::Microsecond, ref zone) => {
                reader.primitives::<TimestampMicrosecondType>(|text| {
                    let moment = calendar::moment(text, order)?;
                    // A given zone is UTC where the text has none.
                    let fits = moment.has_offset == zone.is_some() || (is_given && zone.is_some());
                    (fits && is_unambiguous(text)).then(|| moment.at.and_utc().timestamp_micros())
                })
            }
            DataType::Time64(TimeUnit::Nanosecond) => {
                reader.primitives::<Time64NanosecondType>(given::nanoseconds)
            }
            DataType::Boolean => reader.others::<_, BooleanArray>(if is_given {
                given::boolean
            } else {
                notation::boolean_or_yes_no
            }),
            DataType::Binary => reader.others::<_, BinaryArray>(|text| hex::decode(text).ok()),
            DataType::Utf8View => reader.strings(),
            ref other => Err(Error::refused(format!(
                "column {}: text cannot be read as {}",
                self.field.name(),
                sql_name(other)
            ))),
        }
    }
}

/// Builds the array of one column, with a method for each family of types.
struct Reader<'a, 'b, C> {
    column: &'a Column<'a>,
    cells: &'a C,
    on_misfit: &'a mut OnMisfit<'b>,
}

impl<C: Cells> Reader<'_, '_, C> {
    /// Builds an array of numbers. `parse` gets each in the plain notation.
    fn numbers<T: ArrowPrimitiveType>(
        &mut self,
        parse: impl Fn(&[u8]) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let Column {
            field,
            notation,
            is_given,
            ..
        } = *self.column;
        let mut amounts = AmountReader::new(Unit::of(field), notation, is_given);
        if AmountReader::is_needed(field) {
            return self.primitives::<T>(|text| parse(amounts.plain(text)?));
        }

        let mut buffer = Vec::new();
        self.primitives::<T>(|text| {
            match notation.plain_number(text, &mut buffer).and_then(&parse) {
                // Where the type is inferred, an amount is a misfit, and inference then judges it.
                None if is_given => parse(amounts.plain(text)?),
                number => number,
            }
        })
    }

    /// Builds an array of values of a fixed width. `parse` tries each cell's raw bytes first, and
    /// its text only if that fails.
    fn primitives<T: ArrowPrimitiveType>(
        &mut self,
        mut parse: impl FnMut(&[u8]) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let cells = self.cells;
        let position = self.column.position;
        let mut values = vec![T::Native::default(); cells.len()];
        let mut nulls = NullBufferBuilder::new(values.len());
        for (record, slot) in values.iter_mut().enumerate() {
            let value = match parse(cells.raw(record, position)) {
                Some(value) => Some(value),
                None => self.value(record, &mut parse)?,
            };
            *slot = value.unwrap_or_default();
            nulls.append(value.is_some());
        }
        let array = PrimitiveArray::<T>::new(values.into(), nulls.finish());
        Ok(Arc::new(
            array.with_data_type(self.column.field.data_type().clone()),
        ))
    }

    /// Builds an array of a type that has no fast path.
    fn others<T, A: FromIterator<Option<T>> + arrow_array::Array + 'static>(
        &mut self,
        mut parse: fn(&[u8]) -> Option<T>,
    ) -> Result<ArrayRef> {
        let values = (0..self.cells.len())
            .map(|record| self.value(record, &mut parse))
            .collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(A::from_iter(values)))
    }

    /// Parses a cell that may be quoted, padded or null.
    #[inline(never)]
    fn value<T>(
        &mut self,
        record: usize,
        parse: &mut dyn FnMut(&[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        let cell = self.cells.cell(record, self.column.position);
        let text = cell.text.trim_ascii();
        let value = parse(text);
        if cell.text.is_empty() {
            let is_null = !cell.is_quoted || self.cells.is_all_empty(record);
            return Ok(if is_null { None } else { value });
        }
        if value.is_none() && !notation::is_null(text) {
            self.report_misfit(record)?;
        }
        Ok(value)
    }

    fn strings(&mut self) -> Result<ArrayRef> {
        assert!(self.column.position < self.cells.width());

        let mut views = vec![0; self.cells.len()];
        let mut bytes = Vec::new();
        let mut nulls = NullBufferBuilder::new(views.len());
        for (record, view) in views.iter_mut().enumerate() {
            let cell = self.cells.cell(record, self.column.position);
            if cell.text.is_empty() && (!cell.is_quoted || self.cells.is_all_empty(record)) {
                nulls.append_null();
            } else if self.column.notation == Notation::Unseen {
                self.report_misfit(record)?;
                nulls.append_null();
            } else {
                *view = view_of(&cell.text, &mut bytes);
                nulls.append_non_null();
            }
        }

        if i32::try_from(bytes.len()).is_err() {
            return Err(Error::refused(format!(
                "column {} has over 2 GiB in one block",
                self.column.field.name()
            )));
        }

        let buffers = Vec::from_iter((!bytes.is_empty()).then(|| bytes.into()));
        // SAFETY: each view is empty, or holds one whole cell whose record and column are in
        // bounds, and `Cells` promises that such a cell is valid UTF-8. A long cell lies in the one
        // buffer, whose length has just been checked, so no offset or length was truncated.
        Ok(Arc::new(unsafe {
            StringViewArray::new_unchecked(views.into(), buffers.into(), nulls.finish())
        }))
    }

    /// Tells the callback why the cell of `record` does not fit the column.
    #[cold]
    fn report_misfit(&mut self, record: usize) -> Result<()> {
        let Column {
            field,
            position,
            notation,
            is_given,
        } = *self.column;
        let cell = self.cells.cell(record, position);
        let text: String = String::from_utf8_lossy(&cell.text)
            .chars()
            .take(60)
            .collect();
        let subject = format!("'{text}' in column {}", field.name());
        let type_name = sql_name(field.data_type());
        let error = match notation.ambiguity(cell.text.trim_ascii()) {
            Some(ambiguity) => Error::schema_conflict(format!("{subject} {ambiguity}")),
            None if is_given => Error::malformed(format!("{subject} is not a {type_name}")),
            None if notation == Notation::Unseen => Error::schema_conflict(format!(
                "{subject} is the first value of a column that was empty so far"
            )),
            None => Error::schema_conflict(format!(
                "{subject} is not a {type_name} like the values before it"
            )),
        };
        (self.on_misfit)(record, position, error)
    }
}

/// Makes Arrow's view of `text`. A text of over 12 bytes is appended to `bytes`, which must become
/// the array's first buffer. A shorter one lies in the view, and is read in pieces that overlap,
/// which spares a call to copy it.
#[inline]
fn view_of(text: &[u8], bytes: &mut Vec<u8>) -> u128 {
    let word_at = |at: usize| {
        u128::from(u32::from_le_bytes([
            text[at],
            text[at + 1],
            text[at + 2],
            text[at + 3],
        ]))
    };
    let content = match text.len() {
        ..4 => text
            .iter()
            .rfold(0, |sum, &byte| sum << 8 | u128::from(byte)),
        length @ 4..=12 => {
            let middle = 4.min(length - 4);
            let last = length - 4;
            word_at(0) | word_at(middle) << (8 * middle) | word_at(last) << (8 * last)
        }
        _ => {
            let offset = bytes.len() as u32;
            bytes.extend_from_slice(text);
            word_at(0) | u128::from(offset) << 64
        }
    };
    content << 32 | u128::from(text.len() as u32)
}
