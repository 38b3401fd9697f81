//! A stage as bytes: a flat table of its steps, parents first, and the work that ends it.
//!
//! A step's state names its parents by number, so neither packing nor unpacking recurses through
//! the lineage. What is large or may change stays on the driver as an [`Attachment`]. Serde passes
//! no context, so thread-locals carry it.

use std::{
    any::Any,
    cell::RefCell,
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use fatwood_formats::internal::Library;
use fatwood_shuffle::{Codec, internal::encode_value};

use super::{About, Executors, Lease, Sealed};
use crate::{
    Result,
    execution::{Task, Work},
    lineage::{Deep, Header, Shuffle, Site, caught},
};

thread_local! {
    static PACKER: RefCell<Option<Packer>> = const { RefCell::new(None) };
    static UNPACKED: RefCell<HashMap<u64, Part>> = RefCell::default();
}

/// A stage that is ready to be sent. Executors keep their copies until it is dropped.
pub(crate) struct Package {
    pub id: u64,
    pub bytes: Vec<u8>,
    pub attachments: Deep<Vec<Attachment>>,
    _lease: Lease,
}

/// What a stage's tasks may ask the driver about.
pub(crate) enum Attachment {
    Shuffle(Arc<Shuffle>),
    Cache(Arc<Header>),
    Values(Arc<dyn Values>),
}

/// Data of the program's.
pub(crate) trait Values: Send + Sync {
    fn encode(&self, run: Range<usize>, codec: Codec) -> Result<Vec<u8>>;
}

/// An unpacked step.
pub(crate) type Part = Arc<dyn Any + Send + Sync>;

/// A step, whatever its record type.
pub(crate) trait Portable {
    fn header(&self) -> &Header;

    fn seal(&self, codec: Codec) -> Result<Sealed<Part>>;
}

impl Values for &'static Library {
    fn encode(&self, _: Range<usize>, _: Codec) -> Result<Vec<u8>> {
        Ok(self.content()?)
    }
}

/// The hash and the attachment of each plugin that the stage uses.
type Plugins = Vec<(u64, usize)>;
type Table = (BTreeMap<u64, Sealed<Part>>, Sealed<Arc<dyn Work>>);

/// The package that this thread is making.
pub(crate) struct Packer {
    pub executors: Arc<dyn Executors>,
    pub codec: Codec,
    seen: HashSet<u64>,
    unsealed: Vec<Arc<dyn Portable>>,
    attachments: Vec<Attachment>,
}

impl Packer {
    /// Adds a step to the table, and gives its number.
    pub fn include(&mut self, step: Arc<dyn Portable>) -> u64 {
        let id = step.header().id;
        if self.seen.insert(id) {
            self.unsealed.push(step);
        }
        id
    }

    /// Gives the position by which tasks ask about it.
    pub fn attach(&mut self, attachment: Attachment) -> usize {
        self.attachments.push(attachment);
        self.attachments.len() - 1
    }
}

/// For the `Serialize` of a type that only a stage's state can hold.
pub(crate) fn with_packer<R>(use_it: impl FnOnce(&mut Packer) -> R) -> R {
    PACKER.with_borrow_mut(|packer| {
        use_it(
            packer
                .as_mut()
                .expect("this type is encoded only as a part of a stage"),
        )
    })
}

pub(crate) fn is_packing() -> bool {
    PACKER.with_borrow(Option::is_some)
}

/// An earlier step of the package that this thread is opening.
pub(crate) fn unpacked(id: u64) -> Option<Part> {
    UNPACKED.with_borrow(|steps| steps.get(&id).cloned())
}

/// A number for a package or a broadcast.
pub(crate) fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Package {
    /// Fails, with the step's source line, if some part of the stage cannot leave this process.
    pub fn new(work: &dyn Work, executors: &Arc<dyn Executors>, codec: Codec) -> Result<Arc<Self>> {
        let (seen, unsealed, attachments) = Default::default();
        PACKER.set(Some(Packer {
            executors: executors.clone(),
            codec,
            seen,
            unsealed,
            attachments,
        }));
        let table = seal_all(work, codec);
        let libraries = Library::take_addressed();
        let attach =
            |library| with_packer(|packer| packer.attach(Attachment::Values(Arc::new(library))));
        let plugins: Result<Plugins> = libraries
            .into_iter()
            .map(|library| Ok((library.hash()?, attach(library))))
            .collect();
        let attachments = Deep::new(
            PACKER
                .take()
                .map(|packer| packer.attachments)
                .unwrap_or_default(),
        );
        let id = new_id();
        let bytes = encode_value(&(plugins?, table?), Codec::Compact)?;
        Ok(Arc::new(Self {
            id,
            bytes,
            attachments,
            _lease: Lease::everywhere(executors, id),
        }))
    }

    /// Asks the driver for the package of `task`, and for the plugins that this process lacks.
    pub fn fetch(task: &Task) -> Result<Arc<dyn Work>> {
        let (plugins, (steps, work)): (Plugins, Table) = task.away().learn(About::Package)?;
        for (hash, attachment) in plugins {
            Library::receive::<crate::Error>(hash, || {
                Ok((
                    task.away().ask(About::Values(attachment, 0..1))?,
                    task.resources().scratch.path()?.to_owned(),
                ))
            })?;
        }
        let open = |(id, step): (u64, Sealed<Part>)| {
            step.open()
                .map(|step| drop(UNPACKED.with_borrow_mut(|steps| steps.insert(id, step))))
        };
        let work = steps
            .into_iter()
            .try_for_each(open)
            .and_then(|()| work.open());
        UNPACKED.take();
        work
    }
}

fn seal_all(work: &dyn Work, codec: Codec) -> Result<Table> {
    let mut steps = BTreeMap::new();
    let work = refused_at(work.site(), || work.seal(codec))?;
    while let Some(step) = with_packer(|packer| packer.unsealed.pop()) {
        steps.insert(
            step.header().id,
            refused_at(&step.header().site, || step.seal(codec))?,
        );
    }
    Ok((steps, work))
}

/// The user's `Serialize` may panic, too.
fn refused_at<T>(site: &Site, seal: impl FnOnce() -> Result<T>) -> Result<T> {
    caught(seal).map_err(|error| site.refusal(error))
}
