//! The local file system.

use std::{
    fs::{self, File, Metadata},
    io::{self, BufWriter, Read, Write},
    ops::Range,
    os::unix::fs::{FileExt, FileTypeExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use bytes::Bytes;
use tempfile::NamedTempFile;

use super::{Entry, FileInfo, Object, Pending, Pipe, Storage};
use crate::{Error, Result, codec::Sink};

/// How the name of anything unfinished starts.
pub(crate) const STAGING: &str = ".fatwood-";

pub(super) struct Local;

impl Storage for Local {
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        let refuse = |why| Err(Error::refused(why).in_file(path));
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => Ok(Some(Entry::Folder)),
            Ok(found) if found.is_file() => {
                let (path, size, version) = (path.to_owned(), found.len(), version(&found));
                Ok(Some(Entry::File(FileInfo { path, size, version, copy: None, is_file: true })))
            }
            Ok(_) => refuse("not a regular file"),
            Err(error) if !is_missing(&error) => Err(Error::from(error).in_file(path)),
            Err(_) if Path::new(path).is_symlink() => refuse("the link's target does not exist"),
            Err(_) => Ok(None),
        }
    }

    fn children(&self, folder: &str) -> Result<Vec<(String, Option<Entry>)>> {
        let names = || -> Result<_> {
            let entries = match fs::read_dir(if folder.is_empty() { "." } else { folder }) {
                Err(error) if is_missing(&error) => return Ok(Vec::new()),
                entries => entries?,
            };
            let not_text = |name| Error::refused(format!("the name {name:?} is not UTF-8; rename that file"));
            entries.map(|entry| Ok((entry?.file_name().into_string().map_err(not_text)?, None))).collect()
        };
        names().map_err(|error| error.in_file(folder))
    }

    fn open(&self, file: &FileInfo) -> Result<Arc<dyn Object>> {
        let opened = File::open(file.location()).map_err(|error| unseen("the file", error))?;
        Ok(Arc::new(Opened { file: opened, size: file.size, version: file.version.clone() }))
    }

    fn create(&self, path: &str) -> Result<Box<dyn Sink>> {
        let create = || -> io::Result<_> {
            let target = std::path::absolute(path)?;
            let folder = target.parent().unwrap_or(&target);
            fs::create_dir_all(folder)?;
            let mut builder = tempfile::Builder::new();
            let file = builder.prefix(STAGING).permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
            Ok(Unnamed { file: BufWriter::with_capacity(256 << 10, file), target })
        };
        // Another job's `delete` removes a folder that it finds empty, also between those two steps.
        let was_removed =
            |error: &io::Error| matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists);
        let made = (0..8).map(|_| create()).find(|made| !made.as_ref().is_err_and(was_removed));
        Ok(Box::new(made.unwrap_or_else(create)?))
    }

    fn replace(&self, path: &str, content: Vec<u8>, expected: Option<&FileInfo>) -> Result<bool> {
        let mut sink = self.create(path)?;
        sink.write_all(&content)?;
        let folder = File::open(std::path::absolute(path)?.with_file_name("."))?;
        // Some network file systems cannot lock a folder. There, two commits in the same instant may miss each other.
        let _ = folder.lock();
        let found = fs::metadata(path).ok().map(|found| version(&found));
        let is_expected = found.as_ref() == expected.map(|file| &file.version);
        if is_expected {
            sink.finish()?;
            folder.sync_all()?;
        }
        Ok(is_expected)
    }

    fn delete(&self, folder: &str, paths: Vec<String>) -> Result<()> {
        for path in &paths {
            match fs::remove_file(path) {
                Err(error) if !is_missing(&error) => return Err(Error::from(error).in_file(path)),
                _ => {}
            }
            let inside = Path::new(path).ancestors().skip(1).take_while(|above| *above != Path::new(folder));
            let _ = inside.into_iter().try_for_each(fs::remove_dir);
        }
        Ok(())
    }

    fn pipe(&self, path: &str) -> Result<Option<Pipe>> {
        let is_pipe = |found: Metadata| found.file_type().is_fifo() || found.file_type().is_char_device();
        let (is_stdin, path) = (matches!(path, "-" | "/dev/stdin"), path.to_owned());
        Ok((is_stdin || fs::metadata(&path).is_ok_and(is_pipe)).then(|| -> Pipe {
            Box::new(move |copy| {
                let mut pipe: Box<dyn Read> =
                    if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
                Ok(io::copy(&mut pipe, copy).map(drop)?)
            })
        }))
    }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

pub(crate) fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// An error in reaching `what` the driver has seen or made. On a cluster, the likely cause is another machine's disk.
pub(crate) fn unseen(what: &str, error: io::Error) -> Error {
    if error.kind() != io::ErrorKind::NotFound {
        return error.into();
    }
    let host = host();
    Error::refused(format!(
        "{what} is gone, or cannot be seen on {host}; every machine of a cluster must share a local path"
    ))
}

/// A manifest stores it, so its spelling is kept for good.
fn version(file: &Metadata) -> String {
    format!("{}-{}-{}.{}", file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

struct Opened {
    file: File,
    size: u64,
    version: String,
}

impl Opened {
    /// It checks afterwards, so that bytes of two versions are never mixed.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let (read, now) = (self.file.read_exact_at(buffer, offset), self.file.metadata()?);
        if version(&now) != self.version && !self.has_grown(&now) {
            let why =
                "the file changed while it was being read, or is not the same on every machine; run the job again";
            return Err(Error::refused(why).into());
        }
        read
    }

    /// A log that has only grown is still good up to its listed size.
    ///
    /// A new file often gets the inode of a deleted one. Its time of birth, where that is kept, tells them apart.
    fn has_grown(&self, now: &Metadata) -> bool {
        let modified = self.version.strip_prefix(&format!("{}-", now.ino())).and_then(|rest| {
            let (seconds, nanoseconds) = rest.split_once('-')?.1.split_once('.')?;
            Some(UNIX_EPOCH + Duration::new(seconds.parse().ok()?, nanoseconds.parse().ok()?))
        });
        now.len() > self.size && modified.is_some_and(|modified| !now.created().is_ok_and(|born| born > modified))
    }
}

impl Object for Opened {
    fn request(self: Arc<Self>, range: Range<u64>) -> Pending<Bytes> {
        Box::new(move || {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            self.read_at(&mut bytes, range.start)?;
            Ok(bytes.into())
        })
    }

    fn stream(self: Arc<Self>, range: Range<u64>, _: u64) -> Box<dyn Read + Send> {
        Box::new(Rest(self, range))
    }
}

struct Rest(Arc<Opened>, Range<u64>);

impl Read for Rest {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, range) = self;
        let length = range.end.saturating_sub(range.start).min(buffer.len() as u64) as usize;
        if length > 0 {
            file.read_at(&mut buffer[..length], range.start)?;
            range.start += length as u64;
        }
        Ok(length)
    }
}

/// A hidden file that takes its name when it is finished.
struct Unnamed {
    file: BufWriter<NamedTempFile>,
    target: PathBuf,
}

impl Write for Unnamed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Unnamed {
    fn finish(self: Box<Self>) -> io::Result<()> {
        let file = self.file.into_inner()?;
        file.as_file().sync_all()?;
        Ok(file.persist(&self.target).map(drop)?)
    }
}
