//! Answers statements for the Python programs beside this file: a line of JSON in, and a line of
//! JSON out.
//!
//! Each value is spelled as `CAST(… AS STRING)` spells it, except that bytes are a list of numbers.

use std::{
    any::Any,
    collections::BTreeMap,
    io,
    panic::{self, AssertUnwindSafe},
};

use arrow_array::{Array, cast::AsArray};
use arrow_schema::DataType as ArrowType;
use fatwood_core::internal::Fault;
use fatwood_sql::{Error, prelude::*};
use serde::Deserialize;
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// One line of the input.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Request {
    /// Ends the session, and starts one on this machine.
    Open(Machine),
    /// Changes settings of the open session.
    Set(BTreeMap<String, String>),
    /// Runs a statement in the open session.
    Sql(String),
}

/// The resources with which a session runs.
#[derive(Deserialize)]
struct Machine {
    threads: usize,
    memory: Option<u64>,
    split_size: Option<u64>,
    shuffle_to_disk: bool,
    /// Whether the first attempts at some tasks fail.
    has_faults: bool,
}

fn main() -> io::Result<()> {
    // The answer has the message, and the engine catches a task's panic by itself.
    panic::set_hook(Box::new(|_| {}));
    let mut session = None;
    for line in io::stdin().lines() {
        let request = serde_json::from_str(&line?)?;
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| answer(&mut session, request)));
        let answer = match outcome {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => json!({"failure": kind_of(&error), "message": error.to_string()}),
            Err(payload) => json!({"failure": "crash", "message": panic_message(&*payload)}),
        };
        println!("{answer}");
    }
    Ok(())
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    if let Some(message) = payload.downcast_ref::<String>() {
        message
    } else if let Some(message) = payload.downcast_ref::<&str>() {
        message
    } else {
        "a panic"
    }
}

/// Carries out a request. The answer to any but a statement is an empty table.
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
    if machine.has_faults {
        builder = builder.attempts(2).faults(|task| {
            let is_chosen = (task.stage + task.partition as u64).is_multiple_of(3);
            let fault = [Fault::AtStart, Fault::AtEnd][task.stage as usize % 2];
            (is_chosen && task.attempt == 0).then_some(fault)
        });
    }
    if let Some(bytes) = machine.memory {
        builder = builder.memory(bytes);
    }
    if let Some(bytes) = machine.split_size {
        builder = builder.split_size(bytes);
    }
    Ok(Session::new(builder.build()?))
}

/// The kind of failure that the Python programs are told of.
fn kind_of(error: &Error) -> &'static str {
    match error {
        Error::Task { cause, .. } | Error::Step { cause, .. } => kind_of(cause),
        Error::Panic(_) => "crash",
        Error::Syntax(_) | Error::Plan(_) => "refused",
        _ => "failed",
    }
}

/// Runs a DataFrame, and answers with the types of its columns and with its rows.
fn rows_of(frame: &DataFrame) -> Result<Value> {
    let schema = frame.schema()?;
    let types: Vec<Value> = schema
        .fields()
        .iter()
        .map(|field| describe(field.data_type()))
        .collect();
    if types.is_empty() {
        return Ok(json!({"types": [], "rows": []}));
    }

    // Columns may share a name, so each is renamed for its position before it is cast.
    let names: Vec<String> = (0..types.len())
        .map(|position| format!("c{position}"))
        .collect();
    let text_columns =
        names
            .iter()
            .zip(schema.fields())
            .map(|(name, field)| match field.data_type() {
                // A cast would drop the quotes of a text, and make a null of the variant's own.
                DataType::Variant => fatwood_sql::functions::call("to_json", [col(name)]),
                other => col(name).cast(as_text(other)),
            });

    let mut rows = Vec::new();
    for batch in frame.to_df(&names)?.select(text_columns)?.batches()? {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let cells = batch.columns().iter().map(|column| to_json(column, row));
            rows.push(Value::from_iter(cells));
        }
    }
    Ok(json!({"types": types, "rows": rows}))
}

/// A type as a list of three: its name, the types inside it, and the names of a struct's fields.
fn describe(data_type: &DataType) -> Value {
    match data_type {
        DataType::Array(items) => json!(["array", [describe(items)], []]),
        DataType::Map(keys, values) => json!(["map", [describe(keys), describe(values)], []]),
        DataType::Struct(schema) => {
            let fields = schema.fields();
            let types = Value::from_iter(fields.iter().map(|field| describe(field.data_type())));
            let names = Value::from_iter(fields.iter().map(|field| field.name()));
            json!(["struct", types, names])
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

/// One value of a column, as JSON. An array is a list of its items, a struct a list of its fields,
/// and a map a list of pairs.
fn to_json(column: &dyn Array, row: usize) -> Value {
    if column.is_null(row) {
        return Value::Null;
    }
    match column.data_type() {
        ArrowType::List(_) => to_json_list(&column.as_list::<i32>().value(row)),
        ArrowType::Map(..) => to_json_list(&column.as_map().value(row)),
        ArrowType::Struct(_) => {
            let fields = column.as_struct().columns();
            fields.iter().map(|field| to_json(field, row)).collect()
        }
        ArrowType::Binary => column.as_binary::<i32>().value(row).into(),
        _ => column.as_string_view().value(row).into(),
    }
}

fn to_json_list(items: &dyn Array) -> Value {
    (0..items.len()).map(|row| to_json(items, row)).collect()
}
