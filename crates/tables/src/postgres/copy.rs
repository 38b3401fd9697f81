//! The batches of a `COPY … TO STDOUT (FORMAT binary)`.
//!
//! The server sends one message for each row: a count of values, and the values. A header precedes the
//! first, and a count of -1 follows the last.

use std::pin::Pin;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use fatwood_formats::{Error, ErrorKind, Result};
use futures::StreamExt;
use tokio_postgres::CopyOutStream;

use super::{
    builder::{Builder, take},
    connection::{Connection, failure},
    types::Column,
};

pub(super) const BATCH_ROWS: usize = 8192;
/// A batch ends early once its rows have taken so many bytes to send.
const BATCH_BYTES: usize = 8 << 20;

/// The format's signature, no flags, and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

/// An iterator over the rows of a query.
pub(super) struct Rows {
    decoder: Decoder,
    /// The connection, until the rows have ended or failed.
    connection: Option<Connection>,
}

struct Decoder {
    messages: Pin<Box<CopyOutStream>>,
    columns: Vec<Column>,
    schema: SchemaRef,
    has_started: bool,
    has_ended: bool,
}

impl Rows {
    /// Starts `query`, which gives `columns`, whose fields are those of `schema`.
    pub fn start(
        connection: Connection,
        query: &str,
        columns: Vec<Column>,
        schema: SchemaRef,
    ) -> Result<Self> {
        let statement = format!("COPY ({query}) TO STDOUT (FORMAT binary)");
        let messages = connection
            .wait(connection.client().copy_out(&statement))
            .map_err(failure)?;
        Ok(Self {
            decoder: Decoder {
                messages: Box::pin(messages),
                columns,
                schema,
                has_started: false,
                has_ended: false,
            },
            connection: Some(connection),
        })
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let connection = self.connection.take()?;
        let batch = match connection.wait(self.decoder.next_batch()) {
            Ok(batch) => batch,
            Err(error) => return Some(Err(error)),
        };
        if self.decoder.has_ended {
            connection.close();
        } else {
            self.connection = Some(connection);
        }
        (batch.num_rows() > 0).then_some(Ok(batch))
    }
}

impl Decoder {
    async fn next_batch(&mut self) -> Result<RecordBatch> {
        let mut builders: Vec<Builder> = self
            .columns
            .iter()
            .map(|column| Builder::new(column.scalar, column.dimensions, BATCH_ROWS))
            .collect();
        let mut rows = 0;
        let mut bytes = 0;
        while rows < BATCH_ROWS && bytes < BATCH_BYTES && !self.has_ended {
            let Some(message) = self.messages.next().await else {
                let why = "the server has stopped sending before the last row";
                return Err(Error::new(ErrorKind::Transient, why));
            };
            let message = message.map_err(failure)?;
            self.decode(&message, &mut builders)?;
            rows += 1;
            bytes += message.len();
        }
        let arrays = builders.into_iter().map(Builder::finish).collect();
        Ok(RecordBatch::try_new(self.schema.clone(), arrays)?)
    }

    /// Adds the row in `message` to `builders`, or notes that there are no more.
    fn decode(&mut self, mut message: &[u8], builders: &mut [Builder]) -> Result<()> {
        let garbled = || Error::malformed("the server's rows are not in COPY's binary format");
        if !self.has_started {
            message = message.strip_prefix(HEADER).ok_or_else(garbled)?;
            self.has_started = true;
        }

        let count = i16::from_be_bytes(take(&mut message).map_err(|_| garbled())?);
        if count == -1 {
            self.has_ended = true;
            return Ok(());
        }
        if usize::try_from(count) != Ok(builders.len()) {
            return Err(garbled());
        }
        for (builder, column) in builders.iter_mut().zip(&self.columns) {
            builder
                .take_value(&mut message)
                .map_err(|why| why.in_column(&column.name))?;
        }
        if !message.is_empty() {
            return Err(garbled());
        }
        Ok(())
    }
}
