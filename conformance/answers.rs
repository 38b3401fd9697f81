//! Answers statements for the Python programs beside this file: a line of JSON in, and a line of
//! JSON out.
//!
//! Each value is spelled as `CAST(… AS STRING)` spells it, except that bytes are a list of numbers.

use std::{
    collections::BTreeMap,
    io,
    panic::{self, AssertUnwindSafe},
};

use arrow_array::{Array, cast::AsArray};
use arrow_schema::DataType as ArrowType;
use fatwood_sql::{Error, prelude::*};
use serde::Deserialize;
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Request {
    /// Ends the session, and starts one on this machine.
    Open(Machine),
    Set(BTreeMap<String, String>),
    Sql(String),
}

#[derive(Deserialize)]
struct Machine {
    threads: usize,
    memory: Option<u64>,
    split_size: Option<u64>,
    shuffle_to_disk: bool,
}

fn main() -> io::Result<()> {
    // The answer has the message, and the engine catches a task's panic by itself.
    panic::set_hook(Box::new(|_| {}));
    let mut session = None;
    for line in io::stdin().lines() {
        let request = serde_json::from_str(&line?)?;
        let answer = match panic::catch_unwind(AssertUnwindSafe(|| answer(&mut session, request))) {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => json!({"failure": kind_of(&error), "message": error.to_string()}),
            Err(cause) => {
                let message = cause
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(cause.downcast_ref().copied());
                json!({"failure": "crash", "message": message.unwrap_or("a panic")})
            }
        };
        println!("{answer}");
    }
    Ok(())
}

fn answer(session: &mut Option<Session>, request: Request) -> Result<Value> {
    match (request, &*session) {
        (Request::Open(machine), _) => *session = Some(open(&machine)?),
        (Request::Set(settings), Some(session)) => {
            for (key, value) in settings {
                session.set(&key, value)?;
            }
        }
        (Request::Sql(sql), Some(session)) => return rows_of(&session.sql(&sql)?),
        (_, None) => return Err(Error::Invalid("no session is open".into())),
    }
    Ok(json!({"types": [], "rows": []}))
}

fn open(machine: &Machine) -> Result<Session> {
    let mut builder = Context::builder()
        .threads(machine.threads)
        .shuffle_to_disk(machine.shuffle_to_disk)
        .attempts(1);
    if let Some(bytes) = machine.memory {
        builder = builder.memory(bytes);
    }
    if let Some(bytes) = machine.split_size {
        builder = builder.split_size(bytes);
    }
    Ok(Session::new(builder.build()?))
}

fn kind_of(error: &Error) -> &'static str {
    match error {
        Error::Task { cause, .. } | Error::Step { cause, .. } => kind_of(cause),
        Error::Panic(_) => "crash",
        Error::Syntax(_) | Error::Plan(_) => "refused",
        _ => "failed",
    }
}

fn rows_of(frame: &DataFrame) -> Result<Value> {
    let schema = frame.schema()?;
    let types: Vec<Value> = schema
        .fields()
        .iter()
        .map(|field| describe(field.data_type()))
        .collect();
    let mut rows = Vec::new();
    if !types.is_empty() {
        let names: Vec<String> = (0..types.len())
            .map(|position| format!("c{position}"))
            .collect();
        let columns = names
            .iter()
            .zip(schema.fields())
            .map(|(name, field)| col(name).cast(as_text(field.data_type())));
        for batch in frame.to_df(&names)?.select(columns)?.batches()? {
            let batch = batch?;
            for row in 0..batch.num_rows() {
                rows.push(Value::from_iter(
                    batch.columns().iter().map(|column| value(column, row)),
                ));
            }
        }
    }
    Ok(json!({"types": types, "rows": rows}))
}

/// A type's name, its parts, and the names of a struct's fields.
fn describe(data_type: &DataType) -> Value {
    match data_type {
        DataType::Array(items) => json!(["array", [describe(items)], []]),
        DataType::Map(keys, values) => json!(["map", [describe(keys), describe(values)], []]),
        DataType::Struct(schema) => {
            let parts = Value::from_iter(
                schema
                    .fields()
                    .iter()
                    .map(|field| describe(field.data_type())),
            );
            json!([
                "struct",
                parts,
                Value::from_iter(schema.fields().iter().map(|field| field.name()))
            ])
        }
        // `typeof` spells it so, as Spark does.
        DataType::Time => json!(["time(6)", [], []]),
        plain => json!([plain.to_string().to_lowercase(), [], []]),
    }
}

/// The type of the same shape that holds text in the place of each plain value.
fn as_text(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Array(items) => DataType::array(as_text(items)),
        DataType::Map(keys, values) => DataType::map(as_text(keys), as_text(values)),
        DataType::Struct(schema) => {
            let mut fields = Schema::new();
            for (position, field) in schema.fields().iter().enumerate() {
                fields = fields.with(format!("c{position}"), as_text(field.data_type()));
            }
            DataType::Struct(fields)
        }
        DataType::Binary => DataType::Binary,
        _ => DataType::String,
    }
}

/// An array is a list of its items, a struct a list of its fields, and a map a list of pairs.
fn value(column: &dyn Array, row: usize) -> Value {
    let all = |items: &dyn Array| Value::from_iter((0..items.len()).map(|item| value(items, item)));
    match column.data_type() {
        _ if column.is_null(row) => Value::Null,
        ArrowType::List(_) => all(&column.as_list::<i32>().value(row)),
        ArrowType::Map(..) => all(&column.as_map().value(row)),
        ArrowType::Struct(_) => column
            .as_struct()
            .columns()
            .iter()
            .map(|field| value(field, row))
            .collect(),
        ArrowType::Binary => column.as_binary::<i32>().value(row).into(),
        _ => column.as_string_view().value(row).into(),
    }
}
