//! A planned query, and the ways to run it.

use std::{io::Write, sync::Arc};

use datafusion::arrow::array::RecordBatch;
use fatwood_core::internal::{Job, Purpose, Site};
use fatwood_formats::{
    BatchWriter, ErrorKind,
    internal::{Linked, StagedOutput},
};

use crate::{
    Error, Result, Session,
    compile::{self, Compiled},
    plan::{Plan, Query, with_deep_stack},
    run::{self, logical_size},
};

/// How much of a stream is held back, so that a schema can still be corrected and an early error prints no rows.
const HELD_ROWS: usize = 100_000;
const HELD_BYTES: usize = 32 << 20;

/// The rows of a query. Nothing runs until they are asked for, and each request runs the query again.
#[derive(Clone)]
#[must_use = "nothing runs until the rows are asked for"]
pub struct DataFrame {
    session: Session,
    plan: Arc<Plan>,
}

impl DataFrame {
    pub(crate) fn new(session: &Session, query: Query) -> Result<Self> {
        Ok(Self { session: session.clone(), plan: Arc::new(Plan::new(session, query)?) })
    }

    /// Whether the statement began with `EXPLAIN`. The other methods treat it as the query that follows.
    pub fn is_explain(&self) -> bool {
        self.plan.query().is_explain
    }

    /// The logical, optimised and physical plans, and the stages as far as estimates can tell. It runs no task.
    pub fn explain(&self) -> Result<String> {
        with_deep_stack(|| compile::explain(&self.session, &self.plan))
    }

    /// All the rows, in order. There is at least one batch, so that an empty result still has its schema.
    pub fn collect(&self) -> Result<Vec<RecordBatch>> {
        self.run(|compiled| {
            let mut batches = run::results(&compiled.rows)?.collect::<Result<Vec<_>, _>>()?;
            if batches.is_empty() {
                batches.push(RecordBatch::new_empty(compiled.schema));
            }
            Ok(batches)
        })
    }

    /// Streams the rows to `sink` in the named format, in order.
    pub fn write_to(&self, format: &str, sink: &mut (dyn Write + Send)) -> Result<()> {
        let format = self.session.context().formats().output(format)?;
        let (schema, held, rest) = self.run(|compiled| {
            let (mut batches, mut held) = (run::results(&compiled.rows)?, Vec::new());
            let (mut rows, mut bytes) = (0, 0);
            while rows < HELD_ROWS
                && bytes < HELD_BYTES
                && let Some(batch) = batches.next().transpose()?
            {
                (rows, bytes) = (rows + batch.num_rows(), bytes + logical_size(&batch));
                held.push(batch);
            }
            Ok((compiled.schema, held, batches))
        })?;
        let mut writer = format.writer(schema, sink)?;
        copy(held.into_iter().map(Ok).chain(rest), &mut *writer).map_err(|error| match conflict(&error) {
            Some(cause) => Error::Plan(format!(
                "{cause}\nRows have gone out already, so the output is incomplete. \
                 Write to a file with -o, which corrects the types by itself."
            )),
            None => error.into(),
        })?;
        writer.finish()?;
        Ok(sink.flush().map_err(fatwood_formats::Error::from)?)
    }

    /// Writes one file, or a folder of parts if `path` ends in `/`. Either appears whole or not at all.
    ///
    /// Without the name of a `format`, the extension chooses it, and a folder is Parquet.
    pub fn save(&self, path: &str, format: Option<&str>, overwrite: bool) -> Result<()> {
        let formats = self.session.context().formats();
        let format = match (format, formats.output_for(path.trim_end_matches('/'))?) {
            (Some(name), _) => formats.output(name)?,
            (None, Some(format)) => format,
            (None, None) if path.ends_with('/') => formats.output("parquet")?,
            (None, None) => {
                let why = "the extension names no format; choose one with --format, or end a folder's path with /";
                return Err(fatwood_formats::Error::refused(why).in_file(path).into());
            }
        };
        let output = StagedOutput::create(path, format.extensions().first().unwrap_or(&"data"), overwrite)?;
        let parts = self.run(|Compiled { rows, schema }| {
            let parts = output.writer().clone();
            if !output.is_folder() {
                return Ok(vec![parts.write_batches(&*format, schema, |writer| copy(run::results(&rows)?, writer))?]);
            }
            let state = (parts, Linked(format.clone()), schema);
            Job::run(
                &rows,
                Site::here("save"),
                Purpose::Results,
                state,
                |(parts, Linked(format), schema), chunks, _| {
                    parts.write_batches(&*format, schema, |writer| copy(run::batches(chunks), writer))
                },
            )
        })?;
        Ok(output.commit(parts)?)
    }

    /// Compiles the query and gives it to `consume`. If a record contradicts a sampled schema, it starts over with a
    /// schema inferred from all of that input.
    fn run<R>(&self, consume: impl Fn(Compiled) -> fatwood_core::Result<R>) -> Result<R> {
        with_deep_stack(|| {
            let mut plan = self.plan.clone();
            loop {
                let error = match compile::compile(&self.session, &plan).and_then(|compiled| Ok(consume(compiled)?)) {
                    Err(Error::Job(error)) => error,
                    outcome => return outcome,
                };
                let corrected = conflict(&error).and_then(|conflict| plan.corrected(&self.session, conflict.path()?));
                plan = Arc::new(corrected.ok_or(error)??);
            }
        })
    }
}

fn conflict(error: &fatwood_core::Error) -> Option<&fatwood_formats::Error> {
    match error {
        fatwood_core::Error::Format(error) if error.kind() == ErrorKind::SchemaConflict => Some(error),
        _ => None,
    }
}

fn copy(
    mut batches: impl Iterator<Item = fatwood_core::Result<RecordBatch>>,
    writer: &mut dyn BatchWriter,
) -> fatwood_core::Result<()> {
    batches.try_for_each(|batch| Ok(writer.write(&batch?)?))
}
