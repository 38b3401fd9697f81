//! Running a DataFrame for its rows.

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use fatwood_core::Rdd;
use fatwood_execution::logical_size;

use crate::{
    DataFrame, Error, Result, Row, Writer,
    functions::count,
    planner::Compiled,
    tasks::{self, conflict},
};

/// How many rows of a stream are held back at its start, so that a schema can still be corrected
/// and an early error gives no rows.
const HELD_ROWS: usize = 100_000;

/// How many bytes of a stream are held back at its start, if that is less than [`HELD_ROWS`] rows.
const HELD_BYTES: usize = 32 << 20;

/// An iterator over a DataFrame's rows as Arrow batches, in order. Tasks stay a little ahead of the
/// reader, and dropping the iterator cancels them.
pub struct Batches {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    frame: DataFrame,
}

impl DataFrame {
    /// Runs the DataFrame, and gives all its rows, in order.
    pub fn collect(&self) -> Result<Vec<Row>> {
        let batches: Vec<RecordBatch> =
            self.run(&[], |compiled| tasks::results(&compiled.rows)?.collect())?;
        Ok(batches.into_iter().flat_map(Row::from_batch).collect())
    }

    /// The first `rows` rows. It reads no more partitions than they need.
    #[doc(alias = "head")]
    pub fn take(&self, rows: usize) -> Result<Vec<Row>> {
        self.limit(rows)?.collect()
    }

    /// The first row, if there is one.
    pub fn first(&self) -> Result<Option<Row>> {
        Ok(self.take(1)?.pop())
    }

    /// The number of rows.
    pub fn count(&self) -> Result<u64> {
        let rows = self.select([count("*")])?.collect()?;
        rows[0].get(0)
    }

    /// Streams the rows as Arrow batches.
    #[doc(alias = "toLocalIterator", alias = "toArrow")]
    pub fn batches(&self) -> Result<Batches> {
        self.stream(|compiled| Ok(compiled.rows.clone()), RecordBatch::num_rows)
    }

    /// Streams the batches that `pieces` makes of the rows. `rows_in` tells how many rows such a
    /// batch stands for.
    pub(crate) fn stream(
        &self,
        pieces: impl Fn(&Compiled) -> Result<Rdd<RecordBatch>>,
        rows_in: impl Fn(&RecordBatch) -> usize,
    ) -> Result<Batches> {
        self.run(&[], |compiled| {
            let mut rest = tasks::results(&pieces(&compiled)?)?;
            let mut held = Vec::new();
            let mut rows = 0;
            let mut bytes = 0;
            while rows < HELD_ROWS
                && bytes < HELD_BYTES
                && let Some(batch) = rest.next().transpose()?
            {
                rows += rows_in(&batch);
                bytes += logical_size(&batch);
                held.push(batch);
            }
            Ok(Batches {
                schema: compiled.schema,
                batches: Box::new(held.into_iter().map(Ok).chain(rest)),
                frame: self.clone(),
            })
        })
    }

    /// The rows as an RDD, whose steps join the DataFrame's last stage. This call runs any earlier
    /// stages, and infers types from all the data.
    #[track_caller]
    pub fn rdd(&self) -> Rdd<Row> {
        match self.batch_rdd() {
            Ok(batches) => batches.flat_map(Row::from_batch),
            Err(error) => self.session.context().failed(error),
        }
    }

    /// The rows as an RDD of batches, once the earlier stages have run.
    #[doc(hidden)]
    pub fn batch_rdd(&self) -> Result<Rdd<RecordBatch>> {
        self.settled()?.run(&[], |compiled| Ok(compiled.rows))
    }

    /// A [`Writer`], with which to say where and how the rows are written.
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
    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// The error for a record that contradicts the sampled schema after rows have gone out, when it
    /// is too late to start over.
    fn late_conflict(&self, cause: &fatwood_formats::Error) -> Error {
        let schema = cause
            .path()
            .and_then(|file| self.frame.inputs().ok()?.true_schema(file));
        let problem = format!("{cause}\nRows have gone out already, so the output is incomplete.");
        if !self.frame.session.environment().is_command_line {
            return Error::Plan(match schema {
                Some(schema) => format!("{problem} Give the input the schema {schema}."),
                None => problem,
            });
        }

        let advice = match schema {
            Some(schema) => {
                let quoted = schema.replace('\'', r"'\''");
                format!("Run it again with --schema '{quoted}'\nor write")
            }
            None => "Write".to_owned(),
        };
        Error::Plan(format!(
            "{problem}\n{advice} to a file with -o, which corrects the types by itself."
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
        // The stream ends at its first error.
        self.batches = Box::new(std::iter::empty());
        match conflict(&error) {
            Some(cause) => Some(Err(self.late_conflict(cause))),
            None => Some(Err(self.frame.with_origin(error))),
        }
    }
}
