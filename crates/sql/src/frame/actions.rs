//! Running a DataFrame for its rows.

use std::sync::Arc;

use datafusion::arrow::{array::RecordBatch, datatypes::SchemaRef};
use fatwood_core::Rdd;

use crate::{
    DataFrame, Error, Result, Row, Writer,
    compile::Compiled,
    functions::count,
    run::{self, conflict, logical_size},
};

/// How much of a stream is held back, so that a schema can still be corrected and an early error
/// gives no rows.
const HELD_ROWS: usize = 100_000;
const HELD_BYTES: usize = 32 << 20;

/// A DataFrame's rows as Arrow batches, in order. Tasks stay a little ahead of the reader, and
/// dropping it cancels them.
pub struct Batches {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    rows: DataFrame,
}

impl DataFrame {
    /// All its rows, in order.
    pub fn collect(&self) -> Result<Vec<Row>> {
        let batches: Vec<RecordBatch> =
            self.run(&[], |compiled| run::results(&compiled.rows)?.collect())?;
        Ok(batches.into_iter().flat_map(Row::all).collect())
    }

    /// Its first rows. It reads no more partitions than that takes.
    #[doc(alias = "head")]
    pub fn take(&self, rows: usize) -> Result<Vec<Row>> {
        self.limit(rows)?.collect()
    }

    /// Its first row, if it has one.
    pub fn first(&self) -> Result<Option<Row>> {
        Ok(self.take(1)?.pop())
    }

    /// The number of its rows.
    pub fn count(&self) -> Result<u64> {
        self.select([count("*")])?.collect()?[0].get(0)
    }

    /// Streams its rows as Arrow batches.
    #[doc(alias = "toLocalIterator", alias = "toArrow")]
    pub fn batches(&self) -> Result<Batches> {
        self.stream(|compiled| Ok(compiled.rows.clone()), RecordBatch::num_rows)
    }

    /// Streams what `pieces` makes of its rows. `rows_in` tells how many each of those stands for.
    pub(crate) fn stream(
        &self,
        pieces: impl Fn(&Compiled) -> Result<Rdd<RecordBatch>>,
        rows_in: impl Fn(&RecordBatch) -> usize,
    ) -> Result<Batches> {
        self.run(&[], |compiled| {
            let mut rest = run::results(&pieces(&compiled)?)?;
            let mut held = Vec::new();
            let mut rows = 0;
            let mut bytes = 0;
            while rows < HELD_ROWS
                && bytes < HELD_BYTES
                && let Some(batch) = rest.next().transpose()?
            {
                (rows, bytes) = (rows + rows_in(&batch), bytes + logical_size(&batch));
                held.push(batch);
            }
            Ok(Batches {
                schema: compiled.schema,
                batches: Box::new(held.into_iter().map(Ok).chain(rest)),
                rows: self.clone(),
            })
        })
    }

    /// Its rows as an RDD, whose steps join its last stage. Any earlier stages run now, and types
    /// are inferred from all the data.
    #[track_caller]
    pub fn rdd(&self) -> Rdd<Row> {
        self.batch_rdd().flat_map(Row::all)
    }

    /// An error comes back from the RDD's actions.
    #[track_caller]
    pub(crate) fn batch_rdd(&self) -> Rdd<RecordBatch> {
        let compiled = self
            .settled()
            .and_then(|rows| rows.run(&[], |compiled| Ok(compiled.rows)));
        compiled.unwrap_or_else(|error| self.session.context().failed(error))
    }

    /// Starts to say where and how its rows are written.
    pub fn write(&self) -> Writer {
        Writer::new(self.clone())
    }
}

impl std::fmt::Debug for Batches {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batches")
            .field("schema", &self.schema)
            .finish_non_exhaustive()
    }
}

impl Batches {
    /// That of every batch.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn too_late(&self, cause: &fatwood_formats::Error) -> Error {
        let schema = cause
            .path()
            .and_then(|file| self.rows.inputs().ok()?.true_schema(file));
        if !self.rows.session.environment().is_command_line {
            let schema = schema
                .map(|schema| format!(" Give the input the schema {schema}."))
                .unwrap_or_default();
            return Error::Plan(format!(
                "{cause}\nRows have gone out already, so the output is incomplete.{schema}"
            ));
        }
        let advice = schema.map(|schema| {
            format!(
                "Run it again with --schema '{}'\nor write",
                schema.replace('\'', r"'\''")
            )
        });
        Error::Plan(format!(
            "{cause}\nRows have gone out already, so the output is incomplete.\n{} to a file with -o, which corrects the types by itself.",
            advice.as_deref().unwrap_or("Write")
        ))
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let error = match self.batches.next()? {
            Ok(batch) => return Some(Ok(batch)),
            Err(error) => error,
        };
        self.batches = Box::new(std::iter::empty());
        Some(Err(
            conflict(&error).map_or_else(|| error.clone(), |cause| self.too_late(cause))
        ))
    }
}
