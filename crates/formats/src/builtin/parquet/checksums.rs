//! Page checksums, which the `parquet` crate verifies and does not write.
//!
//! Its writer hands each page to a store, as a header and then a body. Ours keeps them, and puts
//! the body's CRC-32 into the header before the column is copied to the file.

use std::{
    collections::{HashMap, VecDeque},
    io::{self, Read},
    sync::{Arc, Mutex, PoisonError},
};

use bytes::{Buf, Bytes};
use parquet::{
    column::{
        page_store::{PageKey, PageStore, PageStoreArgs, PageStoreFactory},
        writer::ColumnCloseResult,
    },
    errors::{ParquetError, Result},
    file::reader::{ChunkReader, Length},
};

/// In Thrift's compact protocol, a field starts with a byte: the step from the last field's id, and
/// its type.
const NEXT_FIELD_IS_I32: u8 = 0x15;
const STEP_OF_ONE: u8 = 0x10;
const DICTIONARY_PAGE: u32 = 2;

/// The pages of one leaf, each as two pieces: its header and then its body.
type Pieces = Arc<Mutex<Vec<Bytes>>>;

/// Makes the page stores, and keeps the pieces of each leaf of the row group in progress.
#[derive(Debug, Default)]
pub(super) struct PageCatcher(Mutex<HashMap<usize, Pieces>>);

/// The store to which the encoder of one leaf hands its pages.
struct Store {
    pieces: Pieces,
    bytes: usize,
}

/// The bytes of one column chunk, which starts at offset 0.
#[derive(Clone)]
pub(super) struct Chunk(VecDeque<Bytes>);

impl PageStoreFactory for PageCatcher {
    fn create(&self, leaf: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>> {
        let pieces = Pieces::default();
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(leaf.column_index(), pieces.clone());
        Ok(Box::new(Store { pieces, bytes: 0 }))
    }
}

impl PageStore for Store {
    fn put(&mut self, piece: Bytes) -> Result<PageKey> {
        let mut pieces = self.pieces.lock().unwrap_or_else(PoisonError::into_inner);
        self.bytes += piece.len();
        pieces.push(piece);
        Ok(PageKey::new(pieces.len() as u64))
    }

    fn take(&mut self, _: PageKey) -> Result<Bytes> {
        Err(unexpected())
    }

    fn memory_size(&self) -> usize {
        self.bytes
    }
}

impl PageCatcher {
    /// The pages of a leaf that has been closed, each with its checksum, and what the footer is to
    /// say of them.
    pub fn take_with_checksums(
        &self,
        leaf: usize,
        closed: &ColumnCloseResult,
    ) -> Result<(Chunk, ColumnCloseResult)> {
        let pieces = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(&leaf)
            .ok_or_else(unexpected)?;
        let pieces = std::mem::take(&mut *pieces.lock().unwrap_or_else(PoisonError::into_inner));

        let mut chunk = VecDeque::new();
        let mut dictionary_bytes = 0;
        let mut page_bytes = Vec::new();
        for page in pieces.chunks(2) {
            let [header, body] = page else {
                return Err(unexpected());
            };
            let (kind, header) = with_checksum(header, body).ok_or_else(unexpected)?;
            let bytes = header.len() + body.len();
            // The dictionary is encoded last, and stored first.
            if kind == DICTIONARY_PAGE {
                dictionary_bytes = bytes as i64;
                chunk.push_front(body.clone());
                chunk.push_front(header);
            } else {
                page_bytes.push(bytes as i32);
                chunk.extend([header, body.clone()]);
            }
        }
        let chunk = Chunk(chunk);

        let metadata = with_new_sizes(closed, chunk.len(), dictionary_bytes, page_bytes)?;
        Ok((chunk, metadata))
    }
}

/// What the footer is to say of a chunk whose pages have grown by their checksums.
///
/// `page_bytes` has the new size of each data page.
fn with_new_sizes(
    closed: &ColumnCloseResult,
    chunk_bytes: u64,
    dictionary_bytes: i64,
    page_bytes: Vec<i32>,
) -> Result<ColumnCloseResult> {
    let mut resized = closed.clone();
    let growth = chunk_bytes as i64 - closed.metadata.compressed_size();
    resized.bytes_written = chunk_bytes;
    resized.metadata = resized
        .metadata
        .into_builder()
        .set_total_compressed_size(chunk_bytes as i64)
        .set_total_uncompressed_size(closed.metadata.uncompressed_size() + growth)
        .set_dictionary_page_offset((dictionary_bytes > 0).then_some(0))
        .set_data_page_offset(dictionary_bytes)
        .build()?;

    if let Some(index) = &mut resized.offset_index {
        let mut offset = dictionary_bytes;
        for (location, bytes) in index.page_locations.iter_mut().zip(page_bytes) {
            location.offset = offset;
            location.compressed_page_size = bytes;
            offset += i64::from(bytes);
        }
    }
    Ok(resized)
}

/// A page's kind, and its header with a checksum. `None` if that does not start as every header
/// must.
///
/// Fields 1 to 3 are the kind and the two sizes, the checksum is field 4, and some later field
/// describes the page.
fn with_checksum(header: &[u8], body: &[u8]) -> Option<(u32, Bytes)> {
    let mut rest = header;
    let kind = read_number_field(&mut rest)?;
    let _uncompressed_size = read_number_field(&mut rest)?;
    let compressed_size = read_number_field(&mut rest)?;
    if compressed_size as usize != body.len() {
        return None;
    }
    let (next_field, tail) = rest
        .split_first()
        .filter(|(byte, _)| **byte >= 2 * STEP_OF_ONE)?;

    let mut extended = header[..header.len() - rest.len()].to_vec();
    extended.push(NEXT_FIELD_IS_I32);
    let checksum = crc32fast::hash(body) as i32;
    let mut zigzag = ((checksum << 1) ^ (checksum >> 31)) as u32;
    while zigzag >= 0x80 {
        extended.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    extended.push(zigzag as u8);

    // The checksum is field 4, so the step to the next field is one less than it was from field 3.
    extended.push(next_field - STEP_OF_ONE);
    extended.extend_from_slice(tail);
    Some((kind, extended.into()))
}

/// Reads a field that follows the last one directly, and holds a number that is not negative.
fn read_number_field(bytes: &mut &[u8]) -> Option<u32> {
    let digits = bytes.strip_prefix(&[NEXT_FIELD_IS_I32])?;
    let length = 1 + digits.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    let zigzag = digits[..length]
        .iter()
        .rfold(0, |number: u32, byte| number << 7 | u32::from(byte & 0x7f));
    *bytes = &digits[length..];
    Some(zigzag >> 1)
}

fn unexpected() -> ParquetError {
    ParquetError::General("a page is not laid out as its checksum needs".into())
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.0.iter().map(|piece| piece.len() as u64).sum()
    }
}

/// A chunk is only ever copied, from its start.
impl ChunkReader for Chunk {
    type T = Self;

    fn get_read(&self, start: u64) -> Result<Self> {
        if start == 0 {
            Ok(self.clone())
        } else {
            Err(unexpected())
        }
    }

    fn get_bytes(&self, _: u64, _: usize) -> Result<Bytes> {
        Err(unexpected())
    }
}

impl Read for Chunk {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.0.front().is_some_and(Bytes::is_empty) {
            self.0.pop_front();
        }
        match self.0.front_mut() {
            Some(piece) => piece.reader().read(buffer),
            None => Ok(0),
        }
    }
}
