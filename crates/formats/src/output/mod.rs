//! All-or-nothing output. Each attempt at a task writes parts of its own, and the driver commits those that count.
//!
//! A local output is staged beside its place and [swapped](swap) in. Where that cannot be, on a store or in an append, the
//! parts go straight into the folder, [marked](marked) as pending.

mod destination;
mod marked;
mod part;
#[cfg(feature = "parquet")]
pub(crate) mod splice;
mod survey;
mod swap;

use std::{
    io::{self, Write},
    sync::{Arc, Mutex, Weak},
};

pub use destination::{Destination, Mode, OutputOptions};
use marked::Marked;
pub use part::{Part, PartSink, PartWriter};
use swap::Swap;

use crate::{
    Error, Result, Source,
    format::AnyOutput,
    panics::lock,
    storage::{self, Entry, STAGING},
};

/// It stands in place of a part's number.
const EMPTY: &str = "empty";

/// An output that nobody can see yet. Dropping it removes all that was written.
pub struct StagedOutput {
    destination: Destination,
    /// It stays locked during the commit, and is gone once that or [`abandon_outputs`] has taken it.
    protocol: Arc<Mutex<Option<Protocol>>>,
    writer: PartWriter,
}

static STAGED: Mutex<Vec<Weak<Mutex<Option<Protocol>>>>> = Mutex::new(Vec::new());

/// Removes all that this process has staged, for one that must exit without unwinding. It lets a commit finish.
pub fn abandon_outputs() {
    lock(&STAGED).iter().filter_map(Weak::upgrade).for_each(|protocol| *lock(&protocol) = None);
}

enum Protocol {
    Swap(Swap),
    Marked(Marked),
    /// One object. An upload is all or nothing by itself.
    Upload(Relay),
}

/// The hidden folder in which a task leaves the content of one object. It is removed on drop.
struct Relay(String);

impl StagedOutput {
    /// Parts get `extension`. `format` is `None` for bytes that the caller makes itself.
    pub fn create(destination: Destination, extension: &str, format: Option<&AnyOutput>) -> Result<Self> {
        let path = destination.path.clone();
        Self::stage(destination, extension, format).map_err(|error| error.in_file(path))
    }

    fn stage(destination: Destination, extension: &str, format: Option<&AnyOutput>) -> Result<Self> {
        let Destination { path, mode, partition_by, options, .. } = &destination;
        destination.check_options(format)?;
        if !destination.is_folder() && (*mode == Mode::Append || !partition_by.is_empty()) {
            return Err(Error::refused("only a folder can be appended to or partitioned; end the path with /"));
        }
        let (codec, job) = (destination.codec(format)?, part::random_name());
        let extension = codec.map_or(extension.to_owned(), |codec| format!("{extension}.{}", codec.extension()));
        let exists = survey::check(&destination, &extension, None)?;
        let may_swap = !(storage::is_remote(path) || (exists && destination.keeps_some()));
        let protocol = match may_swap.then(|| Swap::start(&destination, exists)).transpose()?.flatten() {
            Some(swap) => Protocol::Swap(swap),
            None if destination.is_folder() => Protocol::Marked(Marked::start(path, &job)?),
            None => Protocol::Upload(Relay(format!("{}{STAGING}{job}", path.trim_end_matches(|last| last != '/')))),
        };
        let folder = match &protocol {
            Protocol::Swap(swap) => swap.parts()?,
            Protocol::Marked(marked) => marked.folder.clone(),
            Protocol::Upload(Relay(folder)) => folder.clone(),
        };
        let writer = PartWriter { target: path.clone(), folder, job, extension, codec, options: options.clone() };
        let (protocol, mut staged) = (Arc::new(Mutex::new(Some(protocol))), lock(&STAGED));
        staged.retain(|earlier| earlier.strong_count() > 0);
        staged.push(Arc::downgrade(&protocol));
        Ok(Self { destination, protocol, writer })
    }

    /// Whether it takes many parts.
    pub fn is_folder(&self) -> bool {
        self.destination.is_folder()
    }

    /// What tasks write their parts with.
    pub fn writer(&self) -> &PartWriter {
        &self.writer
    }

    /// Starts the content of a single file, for the driver itself to write. Finishing it may be the commit already.
    pub fn only_part(&self) -> Result<PartSink> {
        match *lock(&self.protocol) {
            Some(Protocol::Upload(_)) => self.writer.open_at(&self.destination.path, Part(String::new())),
            _ => self.writer.open(0, ""),
        }
    }

    /// Starts the part that holds no rows, which keeps the schema of a folder that has no other.
    pub fn empty_part(&self) -> Result<PartSink> {
        self.writer.open_named(EMPTY, "")
    }

    /// Publishes `parts`. A file has exactly one, and a folder at least one.
    pub fn commit(self, parts: Vec<Part>) -> Result<()> {
        let Self { destination, protocol, writer } = self;
        let names: Vec<String> = parts.into_iter().map(|Part(name)| name).collect();
        let mut protocol = lock(&protocol);
        let committed = match protocol.take().ok_or_else(|| Error::refused("the output has been abandoned"))? {
            Protocol::Swap(swap) => swap.commit(&destination, &writer, names),
            Protocol::Marked(marked) => marked.commit(&destination, &writer.extension, names),
            Protocol::Upload(_) if names[0].is_empty() => Ok(()),
            Protocol::Upload(relay) => relay.upload(&names[0], &destination.path),
        };
        committed.map_err(|error| error.in_file(&destination.path))
    }
}

impl Relay {
    /// A store's own copy has a limit on size, so this reads the part and writes it again.
    fn upload(&self, name: &str, target: &str) -> Result<()> {
        let storage = storage::for_path(target)?;
        let Some(Entry::File(part)) = storage.entry(&storage::join(&self.0, name))? else {
            return Err(Error::refused("the part that was written for it is gone"));
        };
        let mut sink = storage.create(target)?;
        io::copy(&mut Source::new(part).stored(0, u64::MAX)?, &mut sink)?;
        Ok(sink.flush().and_then(|()| sink.finish())?)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // What stays behind is hidden.
        let _ = storage::for_path(&self.0).and_then(|storage| {
            let names = storage.children(&self.0)?;
            storage.delete(&self.0, names.iter().map(|(name, _)| storage::join(&self.0, name)).collect())
        });
    }
}
