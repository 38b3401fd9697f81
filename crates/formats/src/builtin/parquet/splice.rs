//! One Parquet file from the row groups of many, which are copied and not encoded again.

use std::{io::Write, sync::Arc};

use bytes::Bytes;
use parquet::{
    column::writer::ColumnCloseResult,
    errors::ParquetError,
    file::{
        metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader},
        properties::WriterProperties,
    },
};

use super::{file_writer::FileWriter, write::unwritable};
use crate::Result;

/// A file that is being put together.
pub struct ParquetSplice<W: Write + Send>(FileWriter<W>);

impl<W: Write + Send> ParquetSplice<W> {
    /// It gets the schema and the metadata of `model`, but none of its rows.
    pub fn new(model: Bytes, sink: W) -> Result<Self> {
        let footer = footer(&model).map_err(unwritable)?;
        let about = footer.file_metadata();
        let properties =
            WriterProperties::builder().set_key_value_metadata(about.key_value_metadata().cloned());
        let writer = FileWriter::new(
            sink,
            about.schema_descr().root_schema_ptr(),
            Arc::new(properties.build()),
        );
        writer.map(Self).map_err(unwritable)
    }

    /// Appends the rows of a whole file.
    pub fn append(&mut self, file: &Bytes) -> Result<()> {
        self.copy(file).map_err(unwritable)
    }

    /// Writes the footer.
    pub fn finish(self) -> Result<()> {
        self.0.finish().map_err(unwritable)
    }

    fn copy(&mut self, file: &Bytes) -> Result<(), ParquetError> {
        let footer = footer(file)?;
        for (group, about) in footer.row_groups().iter().enumerate() {
            let mut copy = self.0.inner.next_row_group()?;
            for (leaf, chunk) in about.columns().iter().enumerate() {
                let encoded = ColumnCloseResult {
                    bytes_written: chunk.compressed_size() as u64,
                    rows_written: about.num_rows() as u64,
                    metadata: chunk.clone(),
                    bloom_filter: None,
                    column_index: footer
                        .page_index()
                        .and_then(|pages| pages.column_index(group, leaf))
                        .cloned(),
                    offset_index: footer
                        .page_index()
                        .and_then(|pages| pages.offset_index(group, leaf))
                        .cloned(),
                };
                copy.append_column(file, encoded)?;
            }
            copy.close()?;
        }
        Ok(())
    }
}

fn footer(file: &Bytes) -> Result<ParquetMetaData, ParquetError> {
    ParquetMetaDataReader::new()
        .with_page_index_policy(PageIndexPolicy::Optional)
        .parse_and_finish(file)
}
