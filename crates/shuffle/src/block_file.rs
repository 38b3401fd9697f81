//! A map task's one data file: LZ4 blocks end to end, each found by its [`Extent`] and checked by
//! its CRC-32.
//!
//! No file stays open between reads, so a shuffle's width is not bounded by the limit on open
//! files.

use std::{
    cell::Cell,
    fs::File,
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
};

use tempfile::TempPath;

use crate::{Error, Result, packed::Packed, scratch::Scratch};

thread_local! {
    static BYTES_WRITTEN: Cell<u64> = const { Cell::new(0) };
}

/// The bytes that this thread has ever written to block files: its own blocks, and those that it
/// has spilled to make room.
pub fn disk_bytes_of_thread() -> u64 {
    BYTES_WRITTEN.get()
}

/// Where one block lies in its file, and the checksum of those bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    offset: u64,
    length: u32,
    checksum: u32,
}

/// A finished file of blocks. It is deleted on drop.
#[derive(Debug)]
pub(crate) struct BlockFile(TempPath);

/// Writes blocks to a new file in the scratch folder.
pub(crate) struct BlockFileWriter {
    file: BufWriter<File>,
    path: TempPath,
    length: u64,
    is_compressed: bool,
}

impl Extent {
    /// The block as `file` stores it, not yet checked.
    fn read(self, file: &File) -> io::Result<Packed> {
        let mut bytes = vec![0; self.length as usize];
        file.read_exact_at(&mut bytes, self.offset)?;
        Ok(Packed {
            bytes,
            checksum: self.checksum,
            is_compressed: true,
        })
    }
}

impl BlockFileWriter {
    pub fn create(scratch: &Scratch) -> Result<Self> {
        let (file, path) = scratch.new_file()?.into_parts();
        Ok(Self {
            file: BufWriter::with_capacity(128 << 10, file),
            path,
            length: 0,
            is_compressed: true,
        })
    }

    /// A writer whose blocks are stored as they are. Only the writer itself can read those back.
    pub fn uncompressed(self) -> Self {
        Self {
            is_compressed: false,
            ..self
        }
    }

    /// Adds a block to the end of the file.
    pub fn append(&mut self, block: &[u8], scratch: &Scratch) -> Result<Extent> {
        let Packed {
            bytes, checksum, ..
        } = Packed::new(block.into(), self.is_compressed)?;
        self.file
            .write_all(&bytes)
            .map_err(|cause| scratch.error(cause))?;
        let extent = Extent {
            offset: self.length,
            length: bytes.len() as u32,
            checksum,
        };
        self.length += bytes.len() as u64;
        BYTES_WRITTEN.set(BYTES_WRITTEN.get() + bytes.len() as u64);
        Ok(extent)
    }

    /// Reads back a block that has been appended.
    pub fn read(&mut self, extent: Extent, scratch: &Scratch) -> Result<Vec<u8>> {
        let mut read = || {
            self.file.flush()?;
            let packed = Packed {
                is_compressed: self.is_compressed,
                ..extent.read(self.file.get_ref())?
            };
            packed.unpack()
        };
        read().map_err(|cause| scratch.error(cause))
    }

    pub fn finish(mut self, scratch: &Scratch) -> Result<BlockFile> {
        self.file.flush().map_err(|cause| scratch.error(cause))?;
        Ok(BlockFile(self.path))
    }
}

impl BlockFile {
    /// The block as it is stored, not yet checked.
    pub fn read(&self, extent: Extent) -> Result<Packed> {
        File::open(&self.0)
            .and_then(|file| extent.read(&file))
            .map_err(|cause| self.lost(cause))
    }

    /// The error for a block of this file that cannot be read, or is damaged.
    pub fn lost(&self, cause: io::Error) -> Error {
        Error::LostBlock {
            file: self.0.display().to_string(),
            cause: cause.to_string(),
        }
    }
}
