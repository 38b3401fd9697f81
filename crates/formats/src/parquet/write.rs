//! Writing Parquet with Snappy, in row groups that are cheap to hold.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::{
    arrow::{ArrowWriter, arrow_writer::ArrowWriterOptions},
    basic::Compression,
    errors::ParquetError,
    file::properties::WriterProperties,
};

use crate::{BatchWriter, Error, Result};

/// A row group stays in memory until it is complete.
const ROW_GROUP_BYTES: usize = 32 << 20;

pub(super) struct ParquetWriter<'a>(ArrowWriter<&'a mut (dyn Write + Send)>);

impl<'a> ParquetWriter<'a> {
    pub fn new(schema: SchemaRef, sink: &'a mut (dyn Write + Send)) -> Result<Self> {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        // Arrow's own schema would hand our in-memory string layout to every reader.
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        ArrowWriter::try_new_with_options(sink, schema, options).map(Self).map_err(unwritable)
    }
}

impl BatchWriter for ParquetWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.0.write(batch).map_err(unwritable)?;
        if self.0.memory_size() > ROW_GROUP_BYTES {
            self.0.flush().map_err(unwritable)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.0.close().map(drop).map_err(unwritable)
    }
}

fn unwritable(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) if cause.is::<std::io::Error>() => {
            super::from_parquet(ParquetError::External(cause))
        }
        other => Error::refused(format!("cannot write this as Parquet: {other}")),
    }
}
