//! Decoding CSV records into Arrow batches, for the wanted columns only.

use std::{collections::HashMap, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::{
    CsvOptions, Flavor, boundary::DEFAULT_REACH, dialect::Escaping, infer, layout::Layout,
    records::Records,
};
use crate::{
    Error, ReadRequest, Result, Source,
    cells::{self, CellOptions, FileColumn, Notation},
    lines::TextFile,
};

/// An iterator over the batches of one byte range.
pub(super) struct Decoder {
    records: Records,
    schema: SchemaRef,
    is_given: bool,
    /// For each wanted column, its position in this file and its notation.
    columns: Vec<Option<FileColumn>>,
    options: CellOptions,
}

/// A file that is ready to be read, as batches or as serde records.
pub(super) struct OpenedFile {
    pub records: Records,
    pub layout: Arc<Layout>,
    /// For each column of the full schema, its position in this file and its notation.
    pub columns: Vec<Option<FileColumn>>,
}

impl OpenedFile {
    /// Finds the file's layout and its columns. `has_fixed_types` says that no schema conflict can
    /// make inference run again.
    pub fn new(
        flavor: Flavor,
        options: &CsvOptions,
        source: &Source,
        request: &ReadRequest,
        has_fixed_types: bool,
    ) -> Result<Self> {
        let file = TextFile::open(source, &options.text)?;
        let full = &request.full_schema;
        let given = request.is_schema_given.then_some(&**full);
        let mut options = options.clone();
        if full.metadata().contains_key(infer::HAS_BACKSLASHES) {
            options.escape = Some(Escaping::Backslash);
        }
        let layout = Layout::of(flavor, &file, &options, given)?;
        let columns = infer::columns_in(&file, &layout, &options, full, has_fixed_types)?;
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
        flavor: Flavor,
        options: &CsvOptions,
        source: &Source,
        request: &ReadRequest,
    ) -> Result<Self> {
        let full = &request.full_schema;
        let is_given = request.is_schema_given;
        let OpenedFile {
            records,
            layout,
            columns,
        } = OpenedFile::new(flavor, options, source, request, is_given)?;
        let names = full.fields().iter().map(|field| &**field.name());
        let by_name: HashMap<&str, Option<FileColumn>> = names.zip(columns).collect();
        check_unknown_columns(source, request, &layout, &by_name)?;

        let wanted = request.schema.fields().iter();
        let columns = wanted.map(|field| *by_name.get(&**field.name())?).collect();
        Ok(Self {
            records,
            schema: request.schema.clone(),
            is_given,
            columns,
            options: options.table.cells.clone(),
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
            let dates = cells::temporal_positions(schema, columns);
            let cells = options.respelled(&block, Some(&dates));
            return cells::batch(&cells, schema, columns, *is_given, &mut reject).map(Some);
        }
        cells::batch(&block, schema, columns, *is_given, &mut reject).map(Some)
    }
}

/// Fails or warns if the file has columns that the table lacks. `by_name` says where the file has
/// each column of the table.
fn check_unknown_columns(
    source: &Source,
    request: &ReadRequest,
    layout: &Layout,
    by_name: &HashMap<&str, Option<FileColumn>>,
) -> Result<()> {
    let known = by_name.values().flatten().count();
    if known >= layout.names.len() {
        return Ok(());
    }

    let header = layout.names.join(", ");
    if !request.is_schema_given {
        let why = format!("its columns ({header}) include new ones");
        return Err(Error::schema_conflict(why));
    }
    if known == 0 {
        let why = format!("the schema names none of its columns, which are {header}");
        return Err(Error::refused(why));
    }

    // A column that other files have may go by another name here.
    let full = &request.full_schema;
    let is_lacking =
        |name: &&str| by_name[name].is_none() && full.metadata().contains_key(&Notation::key(name));
    let mut names = full.fields().iter().map(|field| &**field.name());
    if let Some(name) = names.find(is_lacking) {
        source.warn(format_args!(
            "it has no column {name}, so that is null; its columns are {header}"
        ));
    }
    Ok(())
}

impl Iterator for Decoder {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
