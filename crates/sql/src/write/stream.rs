//! Writing rows to a stream, from which none can be taken back.

use std::io::Write;

use super::{Writer, copy};
use crate::{
    Error, Result,
    run::{self, conflict, logical_size},
};

/// How much of a stream is held back, so that a schema can still be corrected and an early error prints no rows.
const HELD_ROWS: usize = 100_000;
const HELD_BYTES: usize = 32 << 20;

impl Writer {
    /// Streams the rows to `sink`, in order.
    pub fn stream_to(self, sink: &mut (dyn Write + Send)) -> Result<()> {
        let format = self.rows.session.context().formats().output(self.format.as_deref().unwrap_or("csv"))?;
        self.destination.check_options(Some(&*format))?;
        if !self.destination.partition_by.is_empty() {
            return Err(Error::Plan("only a folder can be partitioned".into()));
        }
        let (schema, held, rest) = self.rows.run(&[], |compiled| {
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
        let mut writer = format.writer(schema, &self.destination.options, sink)?;
        let copied = copy(held.into_iter().map(Ok).chain(rest), &mut *writer);
        copied.map_err(|error| conflict(&error).map_or_else(|| error.clone().into(), |cause| self.too_late(cause)))?;
        writer.finish()?;
        Ok(sink.flush().map_err(fatwood_formats::Error::from)?)
    }

    fn too_late(&self, cause: &fatwood_formats::Error) -> Error {
        let input = cause.path().and_then(|file| self.rows.plan.input_of(file));
        let schema = input.and_then(|(name, input)| {
            let table = if self.rows.session.tables.contains_key(name) { format!("{name}=") } else { String::new() };
            let columns = input.infer_from_all().ok()?.schema_text().replace('\'', r"'\''");
            Some(format!("Run it again with --schema '{table}{columns}'\nor write"))
        });
        Error::Plan(format!(
            "{cause}\nRows have gone out already, so the output is incomplete.\n\
             {} to a file with -o, which corrects the types by itself.",
            schema.as_deref().unwrap_or("Write")
        ))
    }
}
