//! Python functions in DataFrames, whose rows pass to and from a worker as Arrow batches.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, RecordBatch, new_empty_array},
    datatypes::{DataType, SchemaRef},
};
use fatwood_core::{
    Rdd,
    internal::{Chunks, Recipe, Site, task_of_thread},
};
use fatwood_functions::{
    library::ForeignFunction,
    types::{declared, of},
};
use fatwood_sql::{
    Schema,
    internal::{TableCall, TableFunction},
};
use serde_bytes::ByteBuf;

use super::{Call, LENGTH_BYTES, Program, Request};
use crate::{
    data::batches::{decode, decode_as, encode_as, with_layout},
    error::{Error, Result},
};

/// The function that gives a value of the type `result` for each row, or for each group.
pub fn scalar_function(
    name: &str,
    program: Program,
    request: Request,
    is_aggregate: bool,
    result: &fatwood_sql::DataType,
) -> ForeignFunction {
    let column = Schema::new().with("", result.clone()).to_arrow();
    let result = of(
        &declared::type_of(column.field(0)),
        &request.zone.as_str().into(),
    );
    let state = (program, request, declared::stored(&result));
    ForeignFunction::new(name, is_aggregate, result, state, evaluate)
}

/// Has a worker compute the values for one batch of `arguments`.
fn evaluate(
    (program, request, result): &(Program, Request, DataType),
    arguments: &RecordBatch,
) -> Result<ArrayRef> {
    if arguments.num_rows() == 0 {
        return Ok(new_empty_array(result));
    }
    let task = task_of_thread().ok_or_else(|| {
        Error::Plan("a Python function cannot stand where a constant is needed".into())
    })?;
    let schema = arguments.schema();
    let request = Request {
        partition: task.partition(),
        keywords: schema
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect(),
        ..request.clone()
    };

    let mut call = Call::start(program, &request, &encode_as(arguments, &schema)?, &task)?;
    let mut values = None;
    while let Some(frame) = call.next_frame(|| Ok(Vec::new()))? {
        values = decode(&frame[LENGTH_BYTES..])?.1.pop();
    }
    match values.as_ref().map(RecordBatch::columns) {
        Some([values]) if values.len() == arguments.num_rows() => with_layout(values, result),
        _ => Err(Error::Invalid(
            "a Python function did not give one value for each row".into(),
        )),
    }
}

/// The table function that makes the columns of `schema`.
pub fn table_function(
    name: &str,
    program: Program,
    request: Request,
    schema: &Schema,
) -> TableFunction {
    let name = name.to_owned();
    let apply = move |rows: &Rdd<RecordBatch>, call: TableCall| {
        let request = Request {
            passed: call.passed,
            keys: call.keys,
            keywords: call.keywords,
            ..request.clone()
        };
        map_batches(
            &name,
            rows,
            program.clone(),
            request,
            &call.input,
            &call.output,
        )
    };
    TableFunction {
        schema: Arc::new(schema.to_arrow()),
        apply: Arc::new(apply),
    }
}

/// Passes each partition of `rows`, which have the columns of `input`, through a worker.
pub fn map_batches(
    name: &str,
    rows: &Rdd<RecordBatch>,
    program: Program,
    request: Request,
    input: &SchemaRef,
    output: &SchemaRef,
) -> Rdd<RecordBatch> {
    let recipe = Recipe::new(
        rows.context(),
        Site::at(name, "a Python function"),
        vec![rows.dependency()],
    );
    let state = (
        rows.upstream(),
        Arc::new(program),
        request,
        input.clone(),
        output.clone(),
    );
    recipe.positional().build(
        state,
        |(parent, program, request, input, output), partition, task| {
            let mut batches = parent
                .compute(partition, task)?
                .flat_map(|chunk| match chunk {
                    Ok(batches) => Vec::from_iter(batches.into_iter().map(Ok)),
                    Err(error) => vec![Err(error)],
                });
            let request = Request {
                partition,
                ..request
            };
            let columns = encode_as(&RecordBatch::new_empty(output.clone()), &output)?;
            let mut call = Call::start(&program, &request, &columns, task)?;

            Ok(Chunks::from_fn(task, move || {
                let next_batch = || {
                    let is_empty = |batch: &Result<RecordBatch>| {
                        batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0)
                    };
                    match batches.find(|batch| !is_empty(batch)) {
                        Some(batch) => Ok(vec![ByteBuf::from(encode_as(&batch?, &input)?)]),
                        None => Ok(Vec::new()),
                    }
                };
                let frame = call.next_frame(next_batch)?;
                frame
                    .map(|frame| decode_as(&frame[LENGTH_BYTES..], &output))
                    .transpose()
            }))
        },
    )
}
