//! From records to Arrow arrays, for the wanted columns only.

use std::{collections::HashMap, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::{Csv, CsvOptions, boundary::DEFAULT_REACH, infer, layout::Layout, records::Records};
use crate::{
    Error, ReadRequest, Result, Source,
    cells::{self, CellOptions, Notation},
    lines::TextFile,
};

pub(super) struct Decoder {
    records: Records,
    schema: SchemaRef,
    is_given: bool,
    /// For each wanted column, its position in this file and its notation.
    columns: Vec<Option<(usize, Notation)>>,
    options: CellOptions,
}

pub(super) struct Opened {
    pub records: Records,
    pub layout: Arc<Layout>,
    /// For each column of the full schema, its position in this file and its notation.
    pub columns: Vec<Option<(usize, Notation)>>,
}

impl Opened {
    pub fn new(
        format: Csv,
        options: &CsvOptions,
        source: &Source,
        request: &ReadRequest,
        has_fixed_types: bool,
    ) -> Result<Self> {
        let file = TextFile::open(source, &options.text)?;
        let full = &request.full_schema;
        let layout = Layout::of(
            format,
            &file,
            options,
            request.is_schema_given.then_some(full),
        )?;
        let columns = infer::columns_in(&file, &layout, options, full, has_fixed_types)?;
        let reach = full
            .metadata()
            .get(infer::REACH)
            .and_then(|reach| reach.parse().ok())
            .unwrap_or(DEFAULT_REACH);
        Ok(Self {
            records: Records::new(file, layout.clone(), request.range.clone(), reach)?,
            layout,
            columns,
        })
    }
}

impl Decoder {
    pub fn new(
        format: Csv,
        options: &CsvOptions,
        source: &Source,
        request: &ReadRequest,
    ) -> Result<Self> {
        let full = &request.full_schema;
        let is_given = request.is_schema_given;
        let Opened {
            records,
            layout,
            columns,
        } = Opened::new(format, options, source, request, is_given)?;
        let found: HashMap<&str, _> = full
            .fields()
            .iter()
            .map(|field| &**field.name())
            .zip(columns)
            .collect();
        let known = found.values().flatten().count();
        let header = || layout.names.join(", ");
        if known < layout.names.len() {
            if !is_given {
                return Err(Error::schema_conflict(format!(
                    "its columns ({}) include new ones",
                    header()
                )));
            }
            if known == 0 {
                return Err(Error::refused(format!(
                    "the schema names none of its columns, which are {}",
                    header()
                )));
            }
            // A column that other files have may go by another name here.
            let is_lacking = |name: &&str| {
                found[name].is_none() && full.metadata().contains_key(&Notation::key(name))
            };
            if let Some(name) = full
                .fields()
                .iter()
                .map(|field| &**field.name())
                .find(is_lacking)
            {
                source.warn(format_args!(
                    "it has no column {name}, so that is null; its columns are {}",
                    header()
                ));
            }
        }
        let columns = request
            .schema
            .fields()
            .iter()
            .map(|field| *found.get(&**field.name())?)
            .collect();
        Ok(Self {
            records,
            schema: request.schema.clone(),
            is_given,
            columns,
            options: options.cells.clone(),
        })
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Self {
            records,
            schema,
            is_given,
            columns,
            options,
        } = self;
        let Some(block) = records.next_block()? else {
            return Ok(None);
        };
        let mut reject = |record, column, error| block.reject(error, record, column);
        if options.respells() {
            let dates = cells::dates(schema, columns);
            let cells = options.respelled(&block, Some(&dates));
            return cells::batch(&cells, schema, columns, *is_given, &mut reject).map(Some);
        }
        cells::batch(&block, schema, columns, *is_given, &mut reject).map(Some)
    }
}

impl Iterator for Decoder {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
