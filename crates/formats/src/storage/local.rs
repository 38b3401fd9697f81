//! The local file system.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    fs::{self, File, Metadata},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, BufWriter, Read, Write},
    ops::Range,
    os::unix::fs::{FileExt, FileTypeExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use rustix::fs::Access;
use rustix::{
    buffer::spare_capacity,
    io::{pread, retry_on_intr},
};
use tempfile::NamedTempFile;

use super::{
    Child, Content, Creation, Entry, FileInfo, Fingerprint, FolderIdentity, Move, Object, Pending,
    Pipe, Stamp, Storage, step,
};
use crate::{Error, Result, codec::FinishableSink};

/// How the name of anything unfinished starts.
pub(crate) const STAGING: &str = ".fatwood-";

/// The [`Storage`] of every path that is no URL.
pub(crate) struct Local;

impl Storage for Local {
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        let refuse = |why| Err(Error::refused(why).in_file(path));
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => Ok(Some(Entry::Folder)),
            Ok(metadata) if metadata.is_file() => {
                let file = FileInfo::new(path.to_owned(), metadata.len(), version(&metadata));
                Ok(Some(Entry::File(file)))
            }
            Ok(_) => refuse("not a regular file"),
            Err(error) if !is_missing(&error) => Err(Error::from(error).in_file(path)),
            Err(_) if Path::new(path).is_symlink() => refuse("the link's target does not exist"),
            Err(_) => Ok(None),
        }
    }

    fn children(&self, folder: &str) -> Result<Vec<Child>> {
        list_folder(folder).map_err(|error| error.in_file(folder))
    }

    fn folder_identity(&self, folder: &str) -> Option<FolderIdentity> {
        let metadata = fs::metadata(if folder.is_empty() { "." } else { folder }).ok()?;
        Some(FolderIdentity {
            device: metadata.dev(),
            inode: metadata.ino(),
        })
    }

    fn open(&self, file: &FileInfo) -> Result<Arc<dyn Object>> {
        let opened = match (File::open(file.location()), &file.content) {
            // A move keeps the version.
            (Err(error), Content::Staged(_)) if is_missing(&error) => File::open(&file.path),
            (Err(error), Content::InTable(_)) if is_missing(&error) => {
                return Err(super::gone_from_table());
            }
            (opened, _) => opened,
        };
        let opened = opened.map_err(|error| unseen("the file", error))?;
        let version = if file.is_in_table() {
            let metadata = opened.metadata()?;
            if metadata.len() != file.size {
                return Err(super::not_as_logged());
            }
            version(&metadata)
        } else {
            file.version.clone()
        };
        Ok(Arc::new(OpenFile {
            file: opened,
            size: file.size,
            version,
            fingerprint: file.fingerprint,
        }))
    }

    fn take_fingerprints(&self, files: &mut [FileInfo]) {
        // Opening each of very many files would double the cost of a listing, and the ones that
        // grow are the newest.
        const NEWEST: usize = 256;
        let mut files: Vec<&mut FileInfo> = files.iter_mut().collect();
        files.sort_by_cached_key(|file| Reverse(time_in(&file.version)));
        for file in files.into_iter().take(NEWEST) {
            if file.fingerprint.0.is_none() && !file.is_member() {
                let hash =
                    File::open(file.location()).and_then(|opened| hash_of_ends(&opened, file.size));
                file.fingerprint = Fingerprint(hash.ok());
            }
        }
    }

    fn create(&self, path: &str) -> Result<Box<dyn FinishableSink>> {
        let target = std::path::absolute(path)?;
        let file = BufWriter::with_capacity(256 << 10, temporary_file_for(&target)?);
        Ok(Box::new(StagedFile { file, target }))
    }

    fn create_new(&self, path: &str, content: Vec<u8>) -> Result<Creation> {
        let target = std::path::absolute(path)?;
        let file = step(path, || {
            let mut file = temporary_file_for(&target)?;
            file.write_all(&content)?;
            file.as_file().sync_all()?;
            Ok(file)
        })?;
        step(path, || match file.persist_noclobber(&target) {
            Ok(_) => {
                sync_folder(folder_of(&target))?;
                Ok(Creation::Created)
            }
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => {
                Ok(Creation::AlreadyThere)
            }
            Err(failure) => Err(failure.error.into()),
        })
    }

    fn heeds_conditions(&self, _: &str) -> Result<bool> {
        Ok(true)
    }

    fn touch(&self, path: &str, content: Vec<u8>) -> Result<()> {
        step(path, || {
            Ok(in_folder_of(Path::new(path), || fs::write(path, &content))?)
        })
    }

    fn stamp(&self, path: &str) -> Result<()> {
        // The old one may be a link, or have other names, so it is not written to.
        step(path, || Ok(unless_missing(fs::remove_file(path))?))?;
        step(path, || match File::create_new(path) {
            Ok(file) => {
                // The system's own times are too coarse to tell two writes apart. Not every file
                // system takes ours.
                let _ = file.set_modified(SystemTime::now());
                Ok(())
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            Err(error) if is_missing(&error) => Ok(()),
            Err(error) => Err(error.into()),
        })
    }

    fn stamp_of(&self, path: &str) -> Result<Option<Stamp>> {
        Ok(self.file(path)?.map(|file| Stamp { file, id: None }))
    }

    fn rename(&self, moves: &[Move]) -> Result<()> {
        for Move { from, to } in moves {
            let rename = || match fs::rename(from, to) {
                Err(error) if is_missing(&error) && !fs::exists(from)? => Ok(()),
                // A partition may lie on another disk.
                Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                    move_by_copy(from, to)
                }
                renamed => renamed,
            };
            step(to, || Ok(in_folder_of(Path::new(to), rename)?))?;
        }
        Ok(())
    }

    fn delete(&self, folder: &str, paths: Vec<String>) -> Result<()> {
        let folder = Path::new(folder);
        for path in &paths {
            let folders_between = Path::new(path)
                .ancestors()
                .skip(1)
                .take_while(|above| *above != folder);
            if folders_between.clone().any(Path::is_symlink) {
                continue;
            }
            step(path, || Ok(unless_missing(fs::remove_file(path))?))?;
            for above in folders_between {
                if unless_missing(fs::remove_dir(above)).is_err() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn sync(&self, folders: &BTreeSet<String>) -> Result<()> {
        for folder in folders {
            unless_missing(sync_folder(Path::new(folder)))
                .map_err(|error| Error::from(error).in_file(folder))?;
        }
        Ok(())
    }

    fn pipe(&self, path: &str) -> Result<Option<Pipe>> {
        let is_pipe = |metadata: Metadata| {
            metadata.file_type().is_fifo() || metadata.file_type().is_char_device()
        };
        let is_stdin = matches!(path, "-" | "/dev/stdin");
        if !is_stdin && !fs::metadata(path).is_ok_and(is_pipe) {
            return Ok(None);
        }

        let path = path.to_owned();
        Ok(Some(Box::new(move |copy| {
            let mut pipe: Box<dyn Read> = if is_stdin {
                Box::new(io::stdin())
            } else {
                Box::new(File::open(path)?)
            };
            io::copy(&mut pipe, copy)?;
            Ok(())
        })))
    }
}

/// The names in a local folder. The empty path is the working folder.
fn list_folder(folder: &str) -> Result<Vec<Child>> {
    let folder = if folder.is_empty() { "." } else { folder };
    let entries = match fs::read_dir(folder) {
        Err(error) if is_missing(&error) => return Ok(Vec::new()),
        entries => entries?,
    };
    let not_text =
        |name| Error::refused(format!("the name {name:?} is not UTF-8; rename that file"));
    let mut children = Vec::new();
    for entry in entries {
        let name = entry?.file_name().into_string().map_err(not_text)?;
        children.push(Child { name, entry: None });
    }
    Ok(children)
}

fn is_missing(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

/// Takes a missing file or folder for success.
fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if is_missing(&error) => Ok(()),
        other => other,
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Runs `create`, and makes the folders above `path` if it finds them missing.
fn in_folder_of<T>(path: &Path, mut create: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    // Another job's `delete` removes a folder that it finds empty, also between these two steps.
    const TRIES: usize = 16;
    for _ in 1..TRIES {
        match create() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            created => return created,
        }
        if let Err(error) = fs::create_dir_all(folder_of(path))
            && !matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists
            )
        {
            return Err(error);
        }
    }
    create()
}

/// Creates a hidden file beside `target`. Its name holds the start of the target's, so that a sweep
/// can tell whose it is, and has no format's extension.
fn temporary_file_for(target: &Path) -> io::Result<NamedTempFile> {
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    let prefix = format!("{STAGING}{}.", &name[..name.floor_char_boundary(64)]);
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(&prefix)
        .permissions(fs::Permissions::from_mode(0o666));
    in_folder_of(target, || builder.tempfile_in(folder_of(target)))
}

/// Moves a file to another disk. The source is removed only once the copy is durable.
fn move_by_copy(from: &str, to: &str) -> io::Result<()> {
    let copy = temporary_file_for(Path::new(to))?;
    fs::copy(from, copy.path())?;
    copy.as_file().sync_all()?;
    copy.persist(to)?;
    sync_folder(folder_of(Path::new(to)))?;
    unless_missing(fs::remove_file(from))
}

/// Fails unless this process can add files to the local `folder` and remove them, once it has made
/// the folder.
pub(crate) fn check_writable(folder: &str) -> Result<()> {
    const MAX_NAME_BYTES: usize = 255;
    if folder.split('/').any(|name| name.len() > MAX_NAME_BYTES) {
        let why = format!("a folder's name is longer than {MAX_NAME_BYTES} bytes");
        return Err(Error::refused(why).in_file(folder));
    }

    let nearest_existing = Path::new(folder)
        .ancestors()
        .find(|above| above.symlink_metadata().is_ok());
    match nearest_existing {
        Some(nearest) if nearest.is_dir() => {
            rustix::fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK)
                .map_err(|errno| Error::from(io::Error::from(errno)).in_file(folder))
        }
        _ => Err(Error::refused("a file stands where this folder must be").in_file(folder)),
    }
}

/// The name of this machine.
pub(crate) fn host() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// The error for a failure to reach `what`, which the driver has seen or made. If that is missing
/// on a cluster, the likely cause is that it lies on another machine's disk.
pub(crate) fn unseen(what: &str, error: io::Error) -> Error {
    if error.kind() != io::ErrorKind::NotFound {
        return error.into();
    }
    let host = host();
    Error::refused(format!(
        "{what} is gone, or cannot be seen on {host}; every machine of a cluster must share a \
         local path"
    ))
}

/// A local file's version: its inode, its size and the time of its last change. Commit records
/// store this, so its spelling is kept for good.
fn version(file: &Metadata) -> String {
    format!(
        "{}-{}-{}.{}",
        file.ino(),
        file.len(),
        file.mtime(),
        file.mtime_nsec()
    )
}

/// The time of the last change that a [`version`] names.
pub(crate) fn time_in(version: &str) -> Option<SystemTime> {
    let (seconds, nanoseconds) = version.splitn(3, '-').nth(2)?.split_once('.')?;
    Some(UNIX_EPOCH + Duration::new(seconds.parse().ok()?, nanoseconds.parse().ok()?))
}

/// A hash of the bytes at each end of a file's first `size` bytes.
fn hash_of_ends(file: &File, size: u64) -> io::Result<u64> {
    let length = size.min(4 << 10);
    let mut ends = [vec![0; length as usize], vec![0; length as usize]];
    file.read_exact_at(&mut ends[0], 0)?;
    file.read_exact_at(&mut ends[1], size - length)?;
    Ok(BuildHasherDefault::<DefaultHasher>::new().hash_one(ends))
}

/// An open local file, with its size, version and fingerprint as they were listed.
struct OpenFile {
    file: File,
    size: u64,
    version: String,
    fingerprint: Fingerprint,
}

impl OpenFile {
    /// Fills `buffer` from `offset`. The version is checked afterwards, so that bytes of two
    /// versions are never mixed.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let read = self.file.read_exact_at(buffer, offset);
        self.check_version()?;
        read
    }

    /// The bytes in `range`, as [`Self::read_at`] gives them. Their memory is not filled with zeros first.
    fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let length = (range.end - range.start) as usize;
        let mut bytes = Vec::with_capacity(length);
        let mut read = Ok(());
        while read.is_ok() && bytes.len() < length {
            let offset = range.start + bytes.len() as u64;
            read = match retry_on_intr(|| pread(&self.file, spare_capacity(&mut bytes), offset)) {
                Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(_) => Ok(()),
                Err(error) => Err(error.into()),
            };
        }
        self.check_version()?;
        read.map(|()| bytes)
    }

    fn check_version(&self) -> io::Result<()> {
        let current = self.file.metadata()?;
        if version(&current) != self.version && !self.has_grown(&current) {
            let why = "the file changed while it was being read, or is not the same on every \
                       machine; run the job again";
            return Err(Error::refused(why).into());
        }
        Ok(())
    }

    /// Whether the file has only grown, as a log does. It is then still good up to its listed size.
    ///
    /// A new file often gets the inode of a deleted one. Its time of birth, where that is kept,
    /// tells them apart.
    fn has_grown(&self, current: &Metadata) -> bool {
        let has_same_inode = self.version.starts_with(&format!("{}-", current.ino()));
        let is_born_after = |time| current.created().is_ok_and(|born| born > time);
        let is_same_file = has_same_inode
            && time_in(&self.version).is_some_and(|modified| !is_born_after(modified));
        let has_same_start = || {
            hash_of_ends(&self.file, self.size).is_ok_and(|hash| self.fingerprint.0 == Some(hash))
        };
        is_same_file && current.len() > self.size && has_same_start()
    }
}

impl Object for OpenFile {
    fn request(self: Arc<Self>, range: Range<u64>) -> Pending<Bytes> {
        Box::new(move || Ok(self.read_range(range)?.into()))
    }

    fn stream(self: Arc<Self>, range: Range<u64>, _: u64) -> Box<dyn Read + Send> {
        Box::new(RangeReader { file: self, range })
    }
}

/// Reads a range of a file in order.
struct RangeReader {
    file: Arc<OpenFile>,
    /// The bytes that are still to be read.
    range: Range<u64>,
}

impl Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { file, range } = self;
        let remaining = range.end.saturating_sub(range.start);
        let length = remaining.min(buffer.len() as u64) as usize;
        if length > 0 {
            file.read_at(&mut buffer[..length], range.start)?;
            range.start += length as u64;
        }
        Ok(length)
    }
}

/// A hidden file that takes its name when it is finished.
struct StagedFile {
    file: BufWriter<NamedTempFile>,
    target: PathBuf,
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FinishableSink for StagedFile {
    fn finish(self: Box<Self>) -> io::Result<()> {
        let file = self.file.into_inner()?;
        file.as_file().sync_all()?;
        let persist = || {
            file.persist(&self.target).map_err(io::Error::from)?;
            Ok(())
        };
        Ok(step(&self.target.to_string_lossy(), persist)?)
    }
}
