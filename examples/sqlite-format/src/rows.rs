//! Queries the rows of one range of a table, and turns them into Arrow batches.

use std::sync::Arc;

use fatwood_formats::{
    Error, ReadRequest, Result,
    arrow_array::{
        ArrayRef, BinaryArray, Float64Array, Int64Array, NullArray, RecordBatch,
        RecordBatchOptions, StringViewArray,
    },
    arrow_schema::{DataType, Field, SchemaRef},
};
use rusqlite::types::Value;

use crate::{
    classify_error,
    filter::Filter,
    key_to_row_id,
    table::{MAX_EXACT_INTEGER, NO_LIMIT, Table},
};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 8 << 20;

/// Reads the rows that `request` asks for, and gives each batch to `send`. Stops early if `send`
/// returns false.
pub fn read(
    table: &Table,
    request: &ReadRequest,
    send: impl Fn(RecordBatch) -> bool,
) -> Result<()> {
    check_for_new_columns(table, &request.full_schema)?;

    let query = Query::new(table, request);
    let mut statement = table
        .connection
        .prepare(&query.sql)
        .map_err(classify_error)?;
    let mut rows = statement
        .query(rusqlite::params_from_iter(query.parameters))
        .map_err(classify_error)?;

    let mut has_more_rows = true;
    while has_more_rows {
        let mut columns = vec![Vec::new(); request.schema.fields().len()];
        let mut row_count = 0;
        let mut byte_count = 0;
        while row_count < BATCH_ROWS && byte_count < BATCH_BYTES {
            let Some(row) = rows.next().map_err(classify_error)? else {
                has_more_rows = false;
                break;
            };
            for (position, values) in columns.iter_mut().enumerate() {
                let value = row.get_ref(position).map_err(classify_error)?;
                byte_count += value.as_bytes().map_or(0, <[u8]>::len);
                values.push(row.get(position).map_err(Error::malformed)?);
            }
            row_count += 1;
        }

        let batch = to_batch(&request.schema, columns, row_count)?;
        if !send(batch) {
            break;
        }
    }
    Ok(())
}

/// Reports a schema conflict if the table has a column that `schema` lacks.
fn check_for_new_columns(table: &Table, schema: &SchemaRef) -> Result<()> {
    for column in &table.columns {
        let name = &column.name;
        let is_known = schema
            .fields()
            .iter()
            .any(|field| field.name().eq_ignore_ascii_case(name));
        if !is_known {
            return Err(Error::schema_conflict(format!(
                "it has the new column {name}"
            )));
        }
    }
    Ok(())
}

/// A `SELECT` statement, with the value of each `?` in it.
struct Query {
    sql: String,
    parameters: Vec<Value>,
}

impl Query {
    /// The query for a request's columns, predicate, range and limit.
    fn new(table: &Table, request: &ReadRequest) -> Self {
        let mut filter = Filter {
            table,
            schema: &request.full_schema,
            parameters: Vec::new(),
        };
        let clause = match &request.predicate {
            Some(predicate) => filter.clause(predicate),
            None => "true".into(),
        };
        let columns = select_list(table, &request.schema);
        let mut sql = format!("SELECT {columns} FROM {} WHERE {clause}", table.from);
        let mut parameters = filter.parameters;

        if let Some(row_id) = &table.row_id {
            let first = key_to_row_id(request.range.start);
            // A range excludes its end, but one that ends at `u64::MAX` must include that last key.
            let last = if request.range.end == u64::MAX {
                i64::MAX
            } else {
                key_to_row_id(request.range.end - 1)
            };
            sql += &format!(" AND {row_id} BETWEEN ? AND ? ORDER BY {row_id}");
            parameters.extend([Value::Integer(first), Value::Integer(last)]);
        }

        let limit = request.limit.and_then(|limit| i64::try_from(limit).ok());
        sql += " LIMIT ?";
        parameters.push(Value::Integer(limit.unwrap_or(NO_LIMIT)));

        Self { sql, parameters }
    }
}

/// What to `SELECT` for the fields of `schema`. A column that this table lacks is `NULL`.
fn select_list(table: &Table, schema: &SchemaRef) -> String {
    // A query that only counts rows must still select something.
    if schema.fields().is_empty() {
        return "1".into();
    }
    let mut expressions = Vec::new();
    for field in schema.fields() {
        expressions.push(match table.column(field.name()) {
            Some(column) => column.sql(),
            None => "NULL".into(),
        });
    }
    expressions.join(", ")
}

fn to_batch(schema: &SchemaRef, columns: Vec<Vec<Value>>, row_count: usize) -> Result<RecordBatch> {
    let mut arrays = Vec::new();
    for (field, values) in schema.fields().iter().zip(columns) {
        arrays.push(to_array(field, values)?);
    }
    // A batch without columns cannot count its own rows.
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    let batch = RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?;
    Ok(batch)
}

/// One column's values as an array of the field's type.
fn to_array(field: &Field, values: Vec<Value>) -> Result<ArrayRef> {
    Ok(match field.data_type() {
        DataType::Null => {
            // Any value but a null is a conflict.
            let nulls: Vec<Option<()>> = convert_all(field, values, |_| None)?;
            Arc::new(NullArray::new(nulls.len()))
        }
        DataType::Int64 => Arc::new(convert_all::<_, Int64Array>(field, values, to_integer)?),
        DataType::Float64 => Arc::new(convert_all::<_, Float64Array>(field, values, to_real)?),
        DataType::Binary => Arc::new(convert_all::<_, BinaryArray>(field, values, to_bytes)?),
        _ => Arc::new(convert_all::<_, StringViewArray>(field, values, to_text)?),
    })
}

/// Converts each value that is not null. If `convert` returns `None`, the value does not fit the
/// field's type, which is a schema conflict.
fn convert_all<T, A: FromIterator<Option<T>>>(
    field: &Field,
    values: Vec<Value>,
    convert: fn(Value) -> Option<T>,
) -> Result<A> {
    let convert_one = |value| {
        if value == Value::Null {
            return Ok(None);
        }
        match convert(value) {
            Some(converted) => Ok(Some(converted)),
            None => Err(Error::schema_conflict(format!(
                "column {} has a value of another type than its first ones",
                field.name()
            ))),
        }
    };
    values.into_iter().map(convert_one).collect()
}

fn to_integer(value: Value) -> Option<i64> {
    match value {
        Value::Integer(number) => Some(number),
        _ => None,
    }
}

fn to_real(value: Value) -> Option<f64> {
    match value {
        Value::Real(number) => Some(number),
        Value::Integer(number) if number.unsigned_abs() <= MAX_EXACT_INTEGER => Some(number as f64),
        _ => None,
    }
}

fn to_bytes(value: Value) -> Option<Vec<u8>> {
    match value {
        Value::Blob(bytes) => Some(bytes),
        other => to_text(other).map(String::into_bytes),
    }
}

fn to_text(value: Value) -> Option<String> {
    match value {
        Value::Text(text) => Some(text),
        Value::Integer(number) => Some(number.to_string()),
        Value::Real(number) => Some(format!("{number:?}")),
        _ => None,
    }
}
