//! Files that state their own schema, as one table: columns are matched by name, and types are
//! widened.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use indexmap::IndexMap;

use super::{Unit, convert, declared, sql_name, unique_names, widen};
use crate::{Error, ReadRequest, Result, Source};

/// The names of a file's columns in the table.
pub fn column_names(stored: &Schema) -> Vec<String> {
    unique_names(stored.fields().iter().map(|field| field.name().clone()))
}

/// The type that a stored one has in the table. Dictionaries and the layouts of strings are no part
/// of a type.
pub fn table_type(stored: &DataType) -> DataType {
    match stored {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Dictionary(_, values) => table_type(values),
        other => other.clone(),
    }
}

/// One schema for `files`, given that of each.
pub fn merge<'a>(
    files: &[Source],
    schemas: impl IntoIterator<Item = &'a SchemaRef>,
) -> Result<SchemaRef> {
    let mut columns = IndexMap::<String, Field>::new();
    let mut previous = None;
    for (file, schema) in files.iter().zip(schemas) {
        // A repeat of the previous file's schema adds nothing.
        if previous == Some(schema) {
            continue;
        }
        previous = Some(schema);

        for (field, name) in schema.fields().iter().zip(column_names(schema)) {
            let column = columns
                .entry(name.to_lowercase())
                .or_insert_with(|| Field::new(&name, DataType::Null, true));
            *column = widened_column(column, field, &name)
                .map_err(|error| error.in_file(&file.info().path))?;
        }
    }
    let columns: Vec<Field> = columns.into_values().collect();
    Ok(Arc::new(Schema::new(columns)))
}

/// The table's `column`, widened to hold a file's `field` too. An error calls it `name`.
fn widened_column(column: &Field, field: &Field, name: &str) -> Result<Field> {
    let Some(widened) = widen(column.data_type(), &table_type(field.data_type())) else {
        let here = sql_name(field.data_type());
        let before = sql_name(column.data_type());
        return Err(Error::refused(format!(
            "column {name} is {here} here and {before} in the files before"
        )));
    };

    // An interval keeps its range of fields only if all files agree on that.
    let marked = declared::with_markers_of(&declared::type_of(field), &widened);
    let is_agreed = column.data_type().is_null() || declared::type_of(column) == marked;
    let retyped = declared::retyped(column, if is_agreed { &marked } else { &widened });

    // So does a unit.
    let unit = match (Unit::of(column), Unit::of(field)) {
        (_, here) if column.data_type().is_null() => here,
        (Some(before), Some(here)) if before.symbol() == here.symbol() => Some(before),
        _ => None,
    };
    Ok(Unit::mark(retyped, unit))
}

/// Whether a file's `field` has the unit of the table's `column`, if that has one.
fn has_unit_of(field: &Field, column: &Field) -> bool {
    let symbol = |field| Unit::of(field).map(Unit::symbol);
    symbol(column).is_none() || symbol(column) == symbol(field)
}

/// How one file's batches become those that are asked for.
#[derive(Debug)]
pub struct Arrangement {
    /// The positions of the file's columns that are needed, in its order.
    needed: Vec<usize>,
    /// For each column that is asked for, its position among the needed ones, if the file has it.
    positions: Vec<Option<usize>>,
    schema: SchemaRef,
}

impl Arrangement {
    /// Matches the columns that a file has `stored` with those of the request.
    ///
    /// A file that was not described may not fit the table. That is a schema conflict.
    pub fn new(stored: &Schema, request: &ReadRequest) -> Result<Self> {
        let names: HashMap<String, usize> = column_names(stored)
            .iter()
            .map(|name| name.to_lowercase())
            .zip(0..)
            .collect();
        let position = |field: &Arc<Field>| names.get(&field.name().to_lowercase()).copied();
        let fits = |field: &&Arc<Field>| {
            let Some(here) = position(field).map(|at| stored.field(at)) else {
                return false;
            };
            let widened = widen(field.data_type(), &table_type(here.data_type()));
            widened.is_some_and(|widened| widened.equals_datatype(field.data_type()))
                && has_unit_of(here, field)
        };
        if !request.is_schema_given
            && request.full_schema.fields().iter().filter(fits).count() < names.len()
        {
            return Err(Error::schema_conflict(
                "its columns differ from those of the files that were sampled",
            ));
        }

        let wanted: Vec<Option<usize>> = request.schema.fields().iter().map(position).collect();
        let mut needed: Vec<usize> = wanted.iter().flatten().copied().collect();
        needed.sort_unstable();
        needed.dedup();
        let positions = wanted
            .iter()
            .map(|column| needed.binary_search(&(*column)?).ok())
            .collect();
        Ok(Self {
            needed,
            positions,
            schema: request.schema.clone(),
        })
    }

    /// The file's columns that are needed, in its order.
    pub fn needed(&self) -> &[usize] {
        &self.needed
    }

    /// Where a column that is asked for stands among the [needed](Self::needed) ones, if the file
    /// has it.
    pub fn position(&self, asked: usize) -> Option<usize> {
        self.positions[asked]
    }

    /// Turns a batch of the [needed](Self::needed) columns into one of those that are asked for. A
    /// column that the file lacks is null.
    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = Vec::with_capacity(self.positions.len());
        for (field, position) in self.schema.fields().iter().zip(&self.positions) {
            let unreadable = |error: Error| {
                Error::refused(format!(
                    "column {} cannot be read as {}: {error}",
                    field.name(),
                    sql_name(field.data_type())
                ))
            };
            columns.push(match *position {
                Some(position) => {
                    convert(batch.column(position), field.data_type()).map_err(unreadable)?
                }
                None => new_null_array(field.data_type(), batch.num_rows()),
            });
        }

        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns,
            &options,
        )?)
    }
}
