//! The pages of one column chunk, in order. The `parquet` crate finds them, and decompresses all but those
//! in Snappy.

use std::sync::Arc;

use parquet::{
    basic::Compression,
    column::page::{Page, PageMetadata, PageReader},
    file::{metadata::ColumnChunkMetaData, serialized_reader::SerializedPageReader},
};

use super::{footer::Stored, snappy};

/// A cursor before one page of a chunk. Each method gives `None` if that is missing or invalid.
pub(super) struct PageStream {
    reader: SerializedPageReader<Stored>,
    /// Whether the reader hands over pages that are still compressed with Snappy.
    is_snappy: bool,
}

impl PageStream {
    pub fn new(file: &Arc<Stored>, chunk: &ColumnChunkMetaData, rows: usize) -> Option<Self> {
        let open = |chunk| SerializedPageReader::new(file.clone(), chunk, rows, None).ok();
        let is_snappy = chunk.compression() == Compression::SNAPPY;
        let reader = if is_snappy {
            let builder = chunk.clone().into_builder();
            let as_stored = builder.set_compression(Compression::UNCOMPRESSED);
            open(&as_stored.build().ok()?)?
        } else {
            open(chunk)?
        };
        Some(Self { reader, is_snappy })
    }

    pub fn peek(&mut self) -> Option<PageMetadata> {
        self.reader.peek_next_page().ok()?
    }

    pub fn skip(&mut self) -> Option<()> {
        self.reader.skip_next_page().ok()
    }

    /// Reads the page, decompresses it, and moves past it.
    pub fn read(&mut self) -> Option<Page> {
        let mut page = self.reader.get_next_page().ok()??;
        if !self.is_snappy {
            return Some(page);
        }
        let (stored, level_bytes) = match &mut page {
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
            Page::DataPageV2 {
                is_compressed: false,
                ..
            } => return Some(page),
            // In the second version, the levels are never compressed.
            Page::DataPageV2 {
                buf,
                def_levels_byte_len,
                rep_levels_byte_len,
                ..
            } => (buf, def_levels_byte_len.checked_add(*rep_levels_byte_len)?),
        };
        let (levels, block) = stored.split_at_checked(level_bytes as usize)?;
        // A page of nulls may have no block at all.
        if !block.is_empty() {
            let mut bytes = levels.to_vec();
            snappy::append(block, &mut bytes)?;
            *stored = bytes.into();
        }
        Some(page)
    }
}
