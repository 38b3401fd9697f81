//! The members of a zip archive, each as a file.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use zip::{CompressionMethod, ZipArchive, result::ZipError};

use crate::{
    Error, FileInfo, Result, Source,
    codec::{Codec, ReadAhead},
    panics::lock,
    paths,
    storage::{Content, Member, Method, Object, Pending},
};

/// A range that ends beyond this is read from a copy of the member, and not by inflating up to it.
const MAX_INFLATED_TO_FETCH: u64 = 256 << 10;
/// The length of a member's header, before its name and its extra fields.
const HEADER_BYTES: u64 = 30;

/// The files in `archive`, in the order of its directory.
pub(super) fn members(archive: &Source) -> Result<Vec<FileInfo>> {
    let bytes = Seekable {
        file: archive.clone(),
        position: 0,
    };
    let directory =
        ZipArchive::new(BufReader::with_capacity(256 << 10, bytes)).map_err(from_zip)?;
    if directory.has_duplicate_names() {
        return Err(Error::refused(
            "the archive holds two files of one name; unpack it, and keep the right one",
        ));
    }

    let info = archive.info();
    let mut members = Vec::new();
    for index in 0..directory.len() {
        let entry = directory.by_index_data(index).map_err(from_zip)?;
        if entry.is_dir() || entry.is_symlink() {
            continue;
        }
        // Some programs on Windows write backslashes.
        let name = entry.name().map_err(from_zip)?.replace('\\', "/");
        let name = name.trim_start_matches("./").trim_start_matches('/');
        let member = Member {
            archive: info.clone(),
            header_offset: entry.header_start(),
            compressed_size: entry.compressed_size(),
            method: method_of(entry.compression()),
            crc: entry.crc32(),
            is_encrypted: entry.encrypted(),
        };
        let path = paths::join(&info.path, name);
        members.push(FileInfo {
            content: Content::Member(Box::new(member)),
            ..FileInfo::new(path, entry.size(), info.version.clone())
        });
    }
    Ok(members)
}

fn method_of(method: CompressionMethod) -> Method {
    match method {
        CompressionMethod::STORE => Method::Stored,
        CompressionMethod::DEFLATE => Method::Deflate,
        CompressionMethod::DEFLATE64 => Method::Deflate64,
        CompressionMethod::BZIP2 => Method::Codec(Codec::Bzip2),
        CompressionMethod::ZSTD => Method::Codec(Codec::Zstd),
        CompressionMethod::XZ => Method::Codec(Codec::Xz),
        _ => Method::Unsupported,
    }
}

fn from_zip(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => error.into(),
        other => Error::malformed(format!(
            "the file is truncated, corrupt or not a zip archive ({other})"
        )),
    }
}

/// A file's stored bytes, for a library that seeks.
struct Seekable {
    file: Source,
    position: u64,
}

impl Read for Seekable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.file.info().size;
        let start = self.position.min(size);
        let bytes = self
            .file
            .fetch(start..size.min(start + buffer.len() as u64))()?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Seek for Seekable {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.file.info().size.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// An open member of an archive.
pub(super) struct OpenMember {
    archive: Source,
    member: Member,
    size: u64,
    /// A temporary file without a name, which holds the content once a reader has needed to seek.
    copy: Mutex<Option<Arc<File>>>,
}

impl OpenMember {
    pub fn new(archive: Source, member: Member, size: u64) -> Self {
        Self {
            archive,
            member,
            size,
            copy: Mutex::default(),
        }
    }

    /// The content from `offset` on.
    fn content(&self, offset: u64) -> Result<Box<dyn Read + Send>> {
        let member = &self.member;
        if member.is_encrypted {
            return Err(Error::refused("it is encrypted; unpack the archive first"));
        }
        let header_end = member.header_offset.saturating_add(HEADER_BYTES);
        let header = self.archive.read_range(member.header_offset..header_end)?;
        // The header ends in the lengths of the name and of the extra fields.
        let length_at = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
        let start = header_end + length_at(26) + length_at(28);
        let end = start.saturating_add(member.compressed_size);
        let stored = self
            .archive
            .stored(start, end)?
            .take(member.compressed_size);

        let buffered = |stored| BufReader::with_capacity(64 << 10, stored);
        let inflated: Box<dyn Read + Send> = match member.method {
            Method::Stored => Box::new(stored),
            Method::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(buffered(stored))),
            Method::Deflate64 => {
                Box::new(deflate64::Deflate64Decoder::with_buffer(buffered(stored)))
            }
            Method::Codec(codec) => codec.decoder(stored)?,
            Method::Unsupported => {
                return Err(Error::refused(
                    "its method of compression is not supported; unpack the archive first",
                ));
            }
        };
        let mut content = ReadAhead::new(Box::new(Verified {
            inflated,
            left: self.size,
            expected_crc: member.crc,
            crc: crc32fast::Hasher::new(),
        }));
        io::copy(&mut content.by_ref().take(offset), &mut io::sink())?;
        Ok(Box::new(content))
    }

    fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        if range.end <= MAX_INFLATED_TO_FETCH {
            self.content(range.start)?.read_exact(&mut bytes)?;
        } else {
            self.copy()?.read_exact_at(&mut bytes, range.start)?;
        }
        Ok(bytes.into())
    }

    fn copy(&self) -> Result<Arc<File>> {
        let mut copy = lock(&self.copy);
        if let Some(file) = &*copy {
            return Ok(file.clone());
        }
        let mut file = tempfile::tempfile()?;
        io::copy(
            &mut BufReader::with_capacity(1 << 20, self.content(0)?),
            &mut file,
        )?;
        Ok(copy.insert(Arc::new(file)).clone())
    }
}

impl Object for OpenMember {
    fn request(self: Arc<Self>, range: Range<u64>) -> Pending<Bytes> {
        Box::new(move || self.read_range(range))
    }

    fn stream(self: Arc<Self>, range: Range<u64>, _: u64) -> Box<dyn Read + Send> {
        if range.is_empty() {
            return Box::new(io::empty());
        }
        match self.content(range.start) {
            Ok(content) => Box::new(content.take(range.end - range.start)),
            Err(error) => Box::new(Failing(error)),
        }
    }
}

/// A reader that has only an error to give.
struct Failing(Error);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(self.0.clone().into())
    }
}

/// A member's content, which must have the size and the checksum that the directory states. So the
/// directory bounds how far an archive expands.
struct Verified {
    inflated: Box<dyn Read + Send>,
    left: u64,
    expected_crc: u32,
    crc: crc32fast::Hasher,
}

impl Read for Verified {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.left.min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let length = self.inflated.read(&mut buffer[..wanted])?;
        self.crc.update(&buffer[..length]);
        self.left -= length as u64;
        if length == 0 || (self.left == 0 && self.crc.clone().finalize() != self.expected_crc) {
            let why = "the archive is corrupt: this file's size or checksum is wrong";
            return Err(Error::malformed(why).into());
        }
        Ok(length)
    }
}
