//! All-or-nothing output. Each attempt at a task stages parts of its own, and the driver commits
//! those that count.
//!
//! A local file or a new local folder is staged [beside] its place, and takes its name in one step.
//! Any other folder is written from [inside], by a [plan] of the files to add and to remove. One
//! object in a store is whole by itself.

mod beside;
mod destination;
mod inside;
mod listing;
mod part;
mod partitions;
mod plan;
mod retire;
mod table_files;

use std::{
    collections::HashSet,
    io::{self, Write},
    sync::{Arc, Mutex, Weak},
};

use arrow_schema::DataType;
use beside::Beside;
pub use beside::sweep_beside;
pub use destination::{Destination, Mode, OutputOptions};
use inside::Inside;
pub use part::{Part, PartSink, PartWriter};
pub use retire::{Baseline, foreign_files_in, remove_folder};

use crate::{
    Error, Input, Result, Source,
    any_format::AnyOutput,
    panics::lock,
    paths::{self, file_name, is_remote, join},
    storage::{
        self, Entry, Move, STAGING, is_link,
        names::{EMPTY, JOB_ID_LENGTH, is_partition, random_id},
    },
};

/// The message for an output that is there already, and may not be changed.
const EXISTS: &str = "the output already exists; overwrite it, or append to a folder (on the \
                      command line, --overwrite or --append)";

/// An output that nobody can see yet. Dropping it removes all that was written.
pub struct StagedOutput {
    destination: Destination,
    /// How the output will be committed. This stays locked during the commit, and is `None` once
    /// the commit or [`abandon_outputs`] has taken it.
    protocol: Arc<Mutex<Option<Protocol>>>,
    writer: PartWriter,
    warnings: Vec<String>,
}

/// The protocols of this process's staged outputs, for [`abandon_outputs`].
static STAGED: Mutex<Vec<Weak<Mutex<Option<Protocol>>>>> = Mutex::new(Vec::new());

/// Removes all that this process has staged, for a process that must exit without unwinding. A
/// commit that has begun is allowed to finish.
pub fn abandon_outputs() {
    let staged = lock(&STAGED);
    for protocol in staged.iter().filter_map(Weak::upgrade) {
        *lock(&protocol) = None;
    }
}

/// How an output is staged and committed.
enum Protocol {
    /// A local file, or a new local folder.
    Beside(Beside),
    /// A folder that exists, or any folder in a store.
    Inside(Box<Inside>),
    /// One object. An upload is all or nothing by itself.
    Upload(Relay),
}

/// The hidden folder in which a task leaves the content of one object. It is removed on drop.
struct Relay {
    folder: String,
}

impl StagedOutput {
    /// Stages an output for `destination`, whose parts get `extension`. `format` is `None` for
    /// bytes that the caller makes itself.
    pub fn create(
        destination: Destination,
        extension: &str,
        format: Option<&AnyOutput>,
    ) -> Result<Self> {
        let path = destination.path.clone();
        Self::stage(destination, extension, format).map_err(|error| error.in_file(path))
    }

    fn stage(
        destination: Destination,
        extension: &str,
        format: Option<&AnyOutput>,
    ) -> Result<Self> {
        let Destination {
            path,
            mode,
            partition_by,
            options,
            ..
        } = &destination;
        destination.check_options(format)?;
        if !destination.is_folder() && (*mode == Mode::Append || !partition_by.is_empty()) {
            return Err(Error::refused(
                "only a folder can be appended to or partitioned; end the path with /",
            ));
        }
        let codec = destination.codec(format)?;
        let job = random_id(JOB_ID_LENGTH);
        let extension = match codec {
            Some(codec) => format!("{extension}.{}", codec.extension()),
            None => extension.to_owned(),
        };

        let mut warnings = Vec::new();
        if destination.is_folder() {
            warnings = inside::recover_enclosing(&inside::real_path(path)?)?;
        }
        sweep_beside(path);
        let exists = check_place(&destination)?;

        let (protocol, folder) = if destination.is_folder() && (exists || is_remote(path)) {
            let mut inside = Inside::start(&destination, &extension)?;
            warnings.append(&mut inside.warnings);
            let folder = inside.staging();
            (Protocol::Inside(Box::new(inside)), folder)
        } else if is_remote(path) {
            let folder = join(paths::parent(path), &format!("{STAGING}{job}"));
            (
                Protocol::Upload(Relay {
                    folder: folder.clone(),
                }),
                folder,
            )
        } else {
            let beside = Beside::start(path)?;
            let folder = beside.staging()?;
            (Protocol::Beside(beside), folder)
        };

        let writer = PartWriter {
            target: path.clone(),
            folder,
            job,
            extension,
            codec,
            options: options.clone(),
            is_staged: true,
        };
        let protocol = Arc::new(Mutex::new(Some(protocol)));
        let mut staged = lock(&STAGED);
        staged.retain(|earlier| earlier.strong_count() > 0);
        staged.push(Arc::downgrade(&protocol));
        Ok(Self {
            destination,
            protocol,
            writer,
            warnings,
        })
    }

    /// Whether the output is a folder, which takes many parts.
    pub fn is_folder(&self) -> bool {
        self.destination.is_folder()
    }

    /// What the user must be told about the folder, such as the files that its migration has moved
    /// aside.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What tasks write their parts with.
    pub fn writer(&self) -> &PartWriter {
        &self.writer
    }

    /// Says that the output's rows are computed from `input`. If that is this very folder, as it
    /// was listed a moment before, the commit replaces no file that has come since.
    pub fn derives_from(&self, input: &Input) {
        let is_destination = |path: &str| {
            let path = inside::real_path(path).unwrap_or_default();
            let destination = inside::real_path(&self.destination.path).unwrap_or_default();
            path.trim_end_matches('/') == destination.trim_end_matches('/')
        };
        if let Some(Protocol::Inside(inside)) = &mut *lock(&self.protocol)
            && input.is_listed_whole()
            && is_destination(input.path())
        {
            let read: HashSet<&str> = input
                .files()
                .iter()
                .map(|file| paths::beneath(input.path(), &file.path))
                .collect();
            inside.known.retain(|name| read.contains(&**name));
        }
    }

    /// Starts the content of a single file, for the driver itself to write. Finishing it may be the
    /// commit already.
    pub fn only_part(&self) -> Result<PartSink> {
        match *lock(&self.protocol) {
            Some(Protocol::Upload(_)) => self
                .writer
                .open_object(self.destination.mode == Mode::Overwrite),
            _ => self.writer.open(0, ""),
        }
    }

    /// Starts the part that holds no rows, which keeps the schema of a folder that has no other.
    pub fn empty_part(&self) -> Result<PartSink> {
        self.writer.open_named(EMPTY, "")
    }

    /// Publishes `parts`, which lie in no partitions. A file has exactly one, and a folder at least
    /// one.
    pub fn commit(self, parts: Vec<Part>) -> Result<()> {
        self.commit_if(&parts, &[], &|| Ok(()))
    }

    /// Publishes `parts`, whose partition columns have these types. `may_commit` can stop that at
    /// the last moment.
    pub fn commit_if(
        self,
        parts: &[Part],
        types: &[DataType],
        may_commit: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let Self {
            destination,
            protocol,
            writer,
            ..
        } = self;
        let commit = Commit {
            destination: &destination,
            writer: &writer,
            parts,
            partition_types: types,
            may_commit,
        };
        // The lock is held until the commit has ended.
        let mut protocol = lock(&protocol);
        let outcome = match protocol.take() {
            Some(protocol) => commit.run(protocol),
            None => Err(Error::refused("the output has been abandoned")),
        };
        outcome.map_err(|error| error.in_file(&destination.path))
    }
}

/// The parts of a [`StagedOutput`] that are to be published, and where.
struct Commit<'a> {
    destination: &'a Destination,
    writer: &'a PartWriter,
    parts: &'a [Part],
    partition_types: &'a [DataType],
    may_commit: &'a dyn Fn() -> Result<()>,
}

impl Commit<'_> {
    fn run(&self, protocol: Protocol) -> Result<()> {
        let Self {
            destination, parts, ..
        } = *self;
        let replaces = destination.mode == Mode::Overwrite;
        match protocol {
            Protocol::Inside(inside) => self.through_journal(*inside),
            Protocol::Beside(beside) if destination.is_folder() => self.new_folder(&beside),
            Protocol::Beside(beside) => {
                if beside.commit_file(&parts[0], replaces)? {
                    Ok(())
                } else {
                    Err(Error::refused(EXISTS))
                }
            }
            // The driver has written the object itself.
            Protocol::Upload(_) if parts[0].staged.is_empty() => Ok(()),
            Protocol::Upload(relay) => relay.upload(&parts[0], &destination.path, replaces),
        }
    }

    fn through_journal(&self, inside: Inside) -> Result<()> {
        inside.commit(
            self.destination,
            &self.writer.extension,
            self.parts,
            self.partition_types,
            self.may_commit,
        )
    }

    /// Publishes a local folder that did not exist when the job began: by one rename if that is
    /// possible, and otherwise through the folder's journal.
    fn new_folder(&self, beside: &Beside) -> Result<()> {
        let Self {
            destination,
            writer,
            parts,
            may_commit,
            ..
        } = *self;
        may_commit()?;
        let is_enclosed = inside::is_enclosed(&inside::real_path(&destination.path)?);
        if !is_enclosed && beside.commit_folder(parts)? {
            return Ok(());
        }

        // Another job has made the folder in the meantime, or may be about to.
        check_place(destination)?;
        let mut inside = Inside::start(destination, &writer.extension)?;
        inside.known.clear();
        let staging = inside.staging();
        let into_journal = |part: &Part| Move {
            from: join(&writer.folder, &part.staged),
            to: join(&staging, &part.staged),
        };
        let moves: Vec<Move> = parts.iter().map(into_journal).collect();
        storage::for_path(&staging)?.rename(&moves)?;
        self.through_journal(inside)
    }
}

/// Fails if what is at the destination is of the wrong kind, or is a file that must stay. Returns
/// whether anything is there.
fn check_place(destination: &Destination) -> Result<bool> {
    let path = &destination.path;
    let bare = path
        .strip_suffix('/')
        .filter(|bare| !bare.is_empty())
        .unwrap_or(path);
    let overwrites = destination.mode == Mode::Overwrite;
    let entry = storage::for_path(path)?.entry(bare)?;
    match &entry {
        Some(Entry::Folder) if !destination.is_folder() => {
            return Err(Error::refused(
                "this is a folder; end the path with / to write parts into it",
            ));
        }
        Some(Entry::File(_)) if destination.is_folder() => {
            return Err(Error::refused("this is a file, not a folder"));
        }
        Some(Entry::File(_)) if !overwrites => return Err(Error::refused(EXISTS)),
        _ => {}
    }
    if overwrites && is_partition(file_name(bare)) && is_link(bare) {
        return Err(Error::refused(
            "this partition is a link, and nothing is deleted through a link",
        ));
    }
    Ok(entry.is_some())
}

impl Relay {
    /// Writes `part` to `target`. A store's own copy has a limit on size, so this reads the part
    /// and writes it again.
    fn upload(&self, part: &Part, target: &str, replaces: bool) -> Result<()> {
        let staged_path = join(&self.folder, &part.staged);
        let Some(staged) = storage::for_path(target)?.file(&staged_path)? else {
            return Err(Error::refused("the part that was written for it is gone"));
        };
        let mut sink = part::create_object(target, replaces)?;
        io::copy(&mut Source::new(staged).stored(0, u64::MAX)?, &mut sink)?;
        sink.flush()?;
        Ok(sink.finish()?)
    }

    /// Deletes the folder and all that is in it.
    fn remove(&self) -> Result<()> {
        let storage = storage::for_path(&self.folder)?;
        let files = storage.all_files(&self.folder)?;
        storage.delete(&self.folder, files)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // What stays behind is hidden.
        let _ = self.remove();
    }
}
