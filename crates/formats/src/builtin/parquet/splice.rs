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

/// A Parquet file that is being put together from the row groups of others.
pub struct ParquetSplice<W: Write + Send> {
    writer: FileWriter<W>,
}

impl<W: Write + Send> ParquetSplice<W> {
    /// Starts a file with the schema and the metadata of the file `model`, but none of its rows.
    pub fn new(model: Bytes, sink: W) -> Result<Self> {
        let footer = footer(&model).map_err(unwritable)?;
        let metadata = footer.file_metadata();
        let properties = WriterProperties::builder()
            .set_key_value_metadata(metadata.key_value_metadata().cloned());
        let schema = metadata.schema_descr().root_schema_ptr();
        let writer =
            FileWriter::new(sink, schema, Arc::new(properties.build())).map_err(unwritable)?;
        Ok(Self { writer })
    }

    /// Appends the rows of a whole file, and returns their number.
    pub fn append(&mut self, file: &Bytes) -> Result<u64> {
        self.copy(file).map_err(unwritable)
    }

    /// Writes the footer.
    pub fn finish(self) -> Result<()> {
        self.writer.finish().map_err(unwritable)
    }

    fn copy(&mut self, file: &Bytes) -> Result<u64, ParquetError> {
        let footer = footer(file)?;
        let page_index = footer.page_index();
        for (group, metadata) in footer.row_groups().iter().enumerate() {
            let mut copy = self.writer.inner.next_row_group()?;
            for (leaf, chunk) in metadata.columns().iter().enumerate() {
                let encoded = ColumnCloseResult {
                    bytes_written: chunk.compressed_size() as u64,
                    rows_written: metadata.num_rows() as u64,
                    metadata: chunk.clone(),
                    bloom_filter: None,
                    column_index: page_index
                        .and_then(|pages| pages.column_index(group, leaf))
                        .cloned(),
                    offset_index: page_index
                        .and_then(|pages| pages.offset_index(group, leaf))
                        .cloned(),
                };
                copy.append_column(file, encoded)?;
            }
            copy.close()?;
        }
        Ok(footer.file_metadata().num_rows() as u64)
    }
}

fn footer(file: &Bytes) -> Result<ParquetMetaData, ParquetError> {
    ParquetMetaDataReader::new()
        .with_page_index_policy(PageIndexPolicy::Optional)
        .parse_and_finish(file)
}
