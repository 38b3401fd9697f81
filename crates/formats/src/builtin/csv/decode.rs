//! From records to Arrow arrays, for the wanted columns only.

use std::{collections::HashMap, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::{Field, SchemaRef};

use super::{Csv, CsvOptions, boundary::DEFAULT_REACH, infer::REACH, layout::Layout, records::Records};
use crate::{
    Error, ReadRequest, Result, Source,
    cells::{self, Notation},
    lines::TextFile,
};

pub(super) struct Decoder {
    records: Records,
    schema: SchemaRef,
    is_given: bool,
    /// For each wanted column, its position in this file and its notation.
    columns: Vec<Option<(usize, Notation)>>,
}

pub(super) fn open_records(
    format: Csv,
    options: &CsvOptions,
    source: &Source,
    request: &ReadRequest,
) -> Result<(Records, Arc<Layout>)> {
    let file = TextFile::open(source, &options.text)?;
    let layout = Layout::of(format, &file, options, request.is_schema_given.then_some(&request.full_schema))?;
    let reach = request.full_schema.metadata().get(REACH).and_then(|reach| reach.parse().ok());
    Ok((Records::new(file, layout.clone(), request.range.clone(), reach.unwrap_or(DEFAULT_REACH))?, layout))
}

impl Decoder {
    pub fn new(format: Csv, options: &CsvOptions, source: &Source, request: &ReadRequest) -> Result<Self> {
        let (records, layout) = open_records(format, options, source, request)?;
        let full = &request.full_schema;
        let positions: HashMap<String, usize> = layout.names.iter().map(|name| name.to_lowercase()).zip(0..).collect();
        let position = |field: &Field| positions.get(&field.name().to_lowercase()).copied();
        let (known, is_given) =
            (full.fields().iter().filter_map(|field| position(field)).count(), request.is_schema_given);
        if is_given && known == 0 && !positions.is_empty() {
            return Err(Error::refused(format!(
                "the schema names none of its columns, which are {}",
                layout.names.join(", ")
            )));
        }
        if !is_given && known < positions.len() {
            return Err(Error::conflict(format!("its columns ({}) include new ones", layout.names.join(", "))));
        }
        let column = |field: &Arc<Field>| Some((position(field)?, Notation::of(full, field.name())));
        let columns = request.schema.fields().iter().map(column).collect();
        Ok(Self { records, schema: request.schema.clone(), is_given: request.is_schema_given, columns })
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Some(block) = self.records.next_block()? else { return Ok(None) };
        let mut reject = |record, column, error| block.reject(error, record, column);
        cells::batch(&block, &self.schema, &self.columns, self.is_given, &mut reject).map(Some)
    }
}

impl Iterator for Decoder {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
