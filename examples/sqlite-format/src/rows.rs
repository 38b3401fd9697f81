//! One range's rows, as batches.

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
    failure,
    filter::Filter,
    row_id,
    table::{EXACT, Table, quoted},
};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 8 << 20;

/// It stops when `send` says false.
pub fn read(
    table: &Table,
    request: &ReadRequest,
    send: impl Fn(RecordBatch) -> bool,
) -> Result<()> {
    let is_known = |name: &str| {
        request
            .full_schema
            .fields()
            .iter()
            .any(|field| field.name().eq_ignore_ascii_case(name))
    };
    if let Some(column) = table.columns.iter().find(|column| !is_known(&column.name)) {
        return Err(Error::schema_conflict(format!(
            "it has the new column {}",
            column.name
        )));
    }
    let (sql, parameters) = query(table, request);
    let mut statement = table.connection.prepare(&sql).map_err(failure)?;
    let mut rows = statement
        .query(rusqlite::params_from_iter(parameters))
        .map_err(failure)?;
    let mut is_done = false;
    while !is_done {
        let mut columns = vec![Vec::new(); request.schema.fields().len()];
        let mut count = 0;
        let mut bytes = 0;
        while count < BATCH_ROWS && bytes < BATCH_BYTES {
            let Some(row) = rows.next().map_err(failure)? else {
                is_done = true;
                break;
            };
            for (position, values) in columns.iter_mut().enumerate() {
                bytes += row
                    .get_ref(position)
                    .map_err(failure)?
                    .as_bytes()
                    .map_or(0, <[u8]>::len);
                values.push(row.get(position).map_err(Error::malformed)?);
            }
            count += 1;
        }
        is_done |= !send(batch(&request.schema, columns, count)?);
    }
    Ok(())
}

fn query(table: &Table, request: &ReadRequest) -> (String, Vec<Value>) {
    let column = |field: &Arc<Field>| {
        table
            .column(field.name())
            .map_or("NULL".into(), |own| format!("t.{}", quoted(&own.name)))
    };
    let columns: Vec<String> = request.schema.fields().iter().map(column).collect();
    let mut filter = Filter {
        table,
        schema: &request.full_schema,
        parameters: Vec::new(),
    };
    let clause = request
        .predicate
        .as_ref()
        .map_or("true".into(), |predicate| filter.clause(predicate));
    let mut sql = format!(
        "SELECT {} FROM {} WHERE {clause}",
        if columns.is_empty() {
            "1".into()
        } else {
            columns.join(", ")
        },
        table.from
    );
    if let Some(id) = &table.row_id {
        let last = if request.range.end == u64::MAX {
            i64::MAX
        } else {
            row_id(request.range.end - 1)
        };
        sql += &format!(" AND {id} BETWEEN ? AND ? ORDER BY {id}");
        filter
            .parameters
            .extend([row_id(request.range.start), last].map(Value::Integer));
    }
    filter.parameters.push(Value::Integer(
        request
            .limit
            .and_then(|limit| limit.try_into().ok())
            .unwrap_or(-1),
    ));
    (sql + " LIMIT ?", filter.parameters)
}

fn batch(schema: &SchemaRef, columns: Vec<Vec<Value>>, rows: usize) -> Result<RecordBatch> {
    let arrays = schema
        .fields()
        .iter()
        .zip(columns)
        .map(|(field, values)| array(field, values));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        arrays.collect::<Result<_>>()?,
        &options,
    )?)
}

fn array(field: &Field, values: Vec<Value>) -> Result<ArrayRef> {
    fn fitted<T, A: FromIterator<Option<T>>>(
        field: &Field,
        values: Vec<Value>,
        fit: fn(Value) -> Option<T>,
    ) -> Result<A> {
        let conflict = || {
            Error::schema_conflict(format!(
                "column {} has a value of another type than its first ones",
                field.name()
            ))
        };
        values
            .into_iter()
            .map(|value| {
                (value != Value::Null)
                    .then(|| fit(value).ok_or_else(conflict))
                    .transpose()
            })
            .collect()
    }
    fn text(value: Value) -> Option<String> {
        match value {
            Value::Text(text) => Some(text),
            Value::Integer(number) => Some(number.to_string()),
            Value::Real(number) => Some(format!("{number:?}")),
            _ => None,
        }
    }
    let integer = |value| {
        if let Value::Integer(number) = value {
            Some(number)
        } else {
            None
        }
    };
    let real = |value| match value {
        Value::Real(number) => Some(number),
        Value::Integer(number) => (number.unsigned_abs() <= EXACT).then_some(number as f64),
        _ => None,
    };
    let bytes = |value| {
        if let Value::Blob(bytes) = value {
            Some(bytes)
        } else {
            text(value).map(String::into_bytes)
        }
    };
    Ok(match field.data_type() {
        DataType::Null => Arc::new(NullArray::new(
            fitted::<(), Vec<_>>(field, values, |_| None)?.len(),
        )),
        DataType::Int64 => Arc::new(fitted::<_, Int64Array>(field, values, integer)?),
        DataType::Float64 => Arc::new(fitted::<_, Float64Array>(field, values, real)?),
        DataType::Binary => Arc::new(fitted::<_, BinaryArray>(field, values, bytes)?),
        _ => Arc::new(fitted::<_, StringViewArray>(field, values, text)?),
    })
}
