//! A map task's one data file: LZ4 blocks end to end, each found by its [`Extent`] and checked by its CRC-32.
//!
//! No file stays open between reads, so a shuffle's width is not bounded by the limit on open files.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Write},
    os::unix::fs::FileExt,
};

use tempfile::TempPath;

use crate::{Error, Result, scratch::Scratch};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    offset: u64,
    length: u32,
    checksum: u32,
}

/// Deleted on drop.
#[derive(Debug)]
pub(crate) struct BlockFile(TempPath);

pub(crate) struct BlockFileWriter {
    file: BufWriter<File>,
    path: TempPath,
    length: u64,
}

impl BlockFileWriter {
    pub fn create(scratch: &Scratch) -> Result<Self> {
        let (file, path) = scratch.new_file()?.into_parts();
        Ok(Self { file: BufWriter::with_capacity(128 << 10, file), path, length: 0 })
    }

    pub fn append(&mut self, block: &[u8], scratch: &Scratch) -> Result<Extent> {
        if block.len() > i32::MAX as usize {
            return Err(Error::Encoding("it is larger than 2 GiB".into()));
        }
        let compressed = lz4_flex::compress_prepend_size(block);
        self.file.write_all(&compressed).map_err(|cause| scratch.error(cause))?;
        let extent =
            Extent { offset: self.length, length: compressed.len() as u32, checksum: crc32fast::hash(&compressed) };
        self.length += compressed.len() as u64;
        Ok(extent)
    }

    pub fn finish(mut self, scratch: &Scratch) -> Result<BlockFile> {
        self.file.flush().map_err(|cause| scratch.error(cause))?;
        Ok(BlockFile(self.path))
    }
}

impl Extent {
    pub fn length(&self) -> u64 {
        self.length.into()
    }
}

impl BlockFile {
    pub fn read(&self, extent: Extent) -> Result<Vec<u8>> {
        let lost =
            |cause: &dyn ToString| Error::LostBlock { file: self.0.display().to_string(), cause: cause.to_string() };
        let mut compressed = vec![0; extent.length as usize];
        File::open(&self.0)
            .and_then(|file| file.read_exact_at(&mut compressed, extent.offset))
            .map_err(|cause| lost(&cause))?;
        if crc32fast::hash(&compressed) != extent.checksum {
            return Err(lost(&"its checksum is wrong"));
        }
        lz4_flex::decompress_size_prepended(&compressed).map_err(|cause| lost(&cause))
    }
}

/// Writes a block into a stream that has no index: its length, its checksum, and its compressed bytes.
pub fn write_frame(sink: &mut dyn Write, block: &[u8]) -> io::Result<()> {
    let compressed = lz4_flex::compress_prepend_size(block);
    let length = u32::try_from(block.len().max(compressed.len())).map(|_| compressed.len() as u32);
    sink.write_all(&length.map_err(|_| io::Error::other("a block of records is larger than 4 GiB"))?.to_le_bytes())?;
    sink.write_all(&crc32fast::hash(&compressed).to_le_bytes())?;
    sink.write_all(&compressed)
}

/// Reads what [`write_frame`] wrote.
pub fn read_frame(stream: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = [[0; 4]; 2];
    stream.read_exact(head.as_flattened_mut())?;
    let ([length, checksum], mut compressed) = (head.map(u32::from_le_bytes), Vec::new());
    if stream.take(length.into()).read_to_end(&mut compressed)? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    if crc32fast::hash(&compressed) != checksum {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "a checksum is wrong"));
    }
    lz4_flex::decompress_size_prepended(&compressed)
        .map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause.to_string()))
}
