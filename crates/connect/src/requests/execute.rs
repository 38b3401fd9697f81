//! Running a plan, and sending its rows.

use arrow::array::RecordBatch;
use fatwood_execution::logical_size;
use fatwood_sql::DataFrame;

use super::commands::run_command;
use crate::{
    data::{batches::encode, literals::of_value, types::wire_struct},
    error::Result,
    plan::Translator,
    protocol::{
        required,
        service::{ArrowBatch, ExecutePlanResponse, Observed, Plan, PlanKind, ResponseKind},
    },
    session::Client,
};

/// About how many bytes of rows go into one response. Clients of other languages take at most 4 MiB.
const RESPONSE_BYTES: usize = 2 << 20;

/// Takes a response for the client. It blocks while the client is far behind, and fails once it has gone.
pub type Respond<'a> = &'a dyn Fn(ExecutePlanResponse) -> Result<()>;

pub fn execute(client: &Client, plan: Option<Box<Plan>>, respond: Respond) -> Result<()> {
    let mut translator = Translator::new(client);
    match required(plan.and_then(|plan| plan.kind), "a plan")? {
        PlanKind::Root(relation) => {
            let rows = translator.relation(&relation)?;
            respond(ExecutePlanResponse {
                schema: Some(Box::new(wire_struct(translator.fields_of(&rows)?))),
                ..Default::default()
            })?;
            send_rows(&rows, respond)?;
        }
        PlanKind::Command(command) => {
            if let Some(kind) = run_command(&mut translator, command)? {
                respond(response_of(kind))?;
            }
        }
    }

    // Each set of metrics is a query of its own.
    for observation in translator.observations {
        let observed = observe(observation.name, &observation.metrics)?;
        respond(ExecutePlanResponse {
            observed_metrics: vec![observed],
            ..Default::default()
        })?;
    }
    Ok(())
}

fn response_of(kind: ResponseKind) -> ExecutePlanResponse {
    ExecutePlanResponse {
        kind: Some(kind),
        ..Default::default()
    }
}

/// Sends the rows as they are computed. A client needs one batch even if there are none.
fn send_rows(rows: &DataFrame, respond: Respond) -> Result<()> {
    let names = rows.columns()?;
    let send = |batch: &RecordBatch, start: usize| {
        respond(response_of(ResponseKind::ArrowBatch(ArrowBatch {
            row_count: batch.num_rows() as i64,
            data: encode(batch, &names)?,
            start_offset: Some(start as i64),
        })))
    };

    let batches = rows.batches()?;
    let schema = batches.schema();
    let mut sent_rows = 0;
    for batch in batches {
        let batch = batch?;
        let parts = logical_size(&batch).div_ceil(RESPONSE_BYTES).max(1);
        let length = batch.num_rows().div_ceil(parts).max(1);
        for start in (0..batch.num_rows()).step_by(length) {
            let part = batch.slice(start, length.min(batch.num_rows() - start));
            send(&part, sent_rows)?;
            sent_rows += part.num_rows();
        }
    }
    if sent_rows == 0 {
        send(&RecordBatch::new_empty(schema), 0)?;
    }
    Ok(())
}

fn observe(name: String, metrics: &DataFrame) -> Result<Observed> {
    let schema = metrics.schema()?;
    let mut values = Vec::new();
    for batch in metrics.batches()? {
        let batch = batch?;
        for (column, field) in batch.columns().iter().zip(schema.fields()) {
            values
                .extend((0..batch.num_rows()).map(|row| of_value(column, row, field.data_type())));
        }
    }
    Ok(Observed {
        name,
        values: values.into_iter().collect::<Result<_>>()?,
        keys: metrics.columns()?,
        plan_id: 0,
    })
}
