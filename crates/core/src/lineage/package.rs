//! Packing a stage for executors.
//!
//! Encoding a step's state names its parents, which are then encoded in their turn. What is large
//! or may change stays on the driver as an [`Attachment`]. Serde passes no context, so a
//! thread-local carries the [`Packer`].

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    ops::Range,
    sync::Arc,
};

use fatwood_formats::internal::Library;
use fatwood_shuffle::{Codec, internal::encode_value};
use parking_lot::Mutex;

use super::Shuffle;
use crate::{
    Result,
    executor::Work,
    protocol::{
        AnyStep, Executors, Lease, PackageContents, PluginReference, Sealed, new_shared_id,
    },
    scheduler::ExecutorId,
    stack::Deep,
    step::{Site, StepInfo, caught},
};

/// A package of up to this size goes with an order, which spares the executor a question.
const MAX_UNASKED_BYTES: usize = 64 << 10;

thread_local! {
    static PACKER: RefCell<Option<Packer>> = const { RefCell::new(None) };
}

/// A stage that is ready to be sent. Executors keep their copies until this is dropped.
pub(crate) struct Package {
    pub id: u64,
    /// The encoded [`PackageContents`].
    pub bytes: Vec<u8>,
    pub attachments: Deep<Vec<Attachment>>,
    /// The executors that have been sent the bytes unasked.
    sent_to: Mutex<HashSet<ExecutorId>>,
    _lease: Lease,
}

/// Something that stays on the driver, and that a stage's tasks may ask about.
pub(crate) enum Attachment {
    /// A shuffle, whose tasks ask where its map outputs are.
    Shuffle(Arc<Shuffle>),
    /// A persisted step, whose tasks ask where a partition is cached.
    Cache(Arc<StepInfo>),
    /// Data, of which tasks ask for a part.
    Values(Arc<dyn Values>),
}

/// Data of the program's: a list, a broadcast or a plugin.
pub(crate) trait Values: Send + Sync {
    /// Encodes a `range` of a list. Anything else is encoded whole.
    fn encode(&self, range: Range<usize>, codec: Codec) -> Result<Vec<u8>>;
}

impl Values for &'static Library {
    fn encode(&self, _: Range<usize>, _: Codec) -> Result<Vec<u8>> {
        Ok(self.content()?)
    }
}

/// A step that can be packed, whatever its record type.
pub(crate) trait PortableStep {
    fn info(&self) -> &StepInfo;

    fn seal(&self, codec: Codec) -> Result<Sealed<AnyStep>>;
}

/// The package that this thread is making.
pub(crate) struct Packer {
    /// The executors that the package is for.
    pub executors: Arc<dyn Executors>,
    pub codec: Codec,
    /// The ids of all the steps that have been named.
    included: HashSet<u64>,
    /// The steps that have been named, and not yet encoded.
    unsealed: Vec<Arc<dyn PortableStep>>,
    attachments: Vec<Attachment>,
}

impl Package {
    /// Packs the stage that ends in `work`. It fails, with the step's source line, if some part of
    /// the stage cannot leave this process.
    pub fn new(work: &dyn Work, executors: &Arc<dyn Executors>, codec: Codec) -> Result<Arc<Self>> {
        PACKER.set(Some(Packer {
            executors: executors.clone(),
            codec,
            included: HashSet::new(),
            unsealed: Vec::new(),
            attachments: Vec::new(),
        }));
        // Both of these are taken from the thread even if the stage is refused.
        let contents = seal_stage(work, codec);
        let libraries = Library::take_referenced();
        let mut packer = PACKER.take().expect("it has just been set");

        let plugins = packer.attach_plugins(libraries);
        let attachments = Deep::new(packer.attachments);
        let contents = PackageContents {
            plugins: plugins?,
            ..contents?
        };

        let id = new_shared_id();
        Ok(Arc::new(Self {
            id,
            bytes: encode_value(&contents, Codec::Compact)?,
            attachments,
            sent_to: Mutex::default(),
            _lease: Lease::everywhere(executors, id),
        }))
    }

    /// The bytes to send with an order to `executor`, if any. Only its first order gets them.
    pub fn bytes_for(&self, executor: ExecutorId) -> Option<Vec<u8>> {
        let is_due = self.bytes.len() <= MAX_UNASKED_BYTES && self.sent_to.lock().insert(executor);
        is_due.then(|| self.bytes.clone())
    }
}

impl Packer {
    /// Adds a step to the package, and gives its id.
    pub fn include(&mut self, step: Arc<dyn PortableStep>) -> u64 {
        let id = step.info().id;
        if self.included.insert(id) {
            self.unsealed.push(step);
        }
        id
    }

    /// Adds an attachment, and gives the position by which tasks ask about it.
    pub fn attach(&mut self, attachment: Attachment) -> usize {
        self.attachments.push(attachment);
        self.attachments.len() - 1
    }

    fn attach_plugins(&mut self, libraries: Vec<&'static Library>) -> Result<Vec<PluginReference>> {
        let mut plugins = Vec::new();
        for library in libraries {
            plugins.push(PluginReference {
                hash: library.hash()?,
                attachment: self.attach(Attachment::Values(Arc::new(library))),
            });
        }
        Ok(plugins)
    }
}

/// Lends this thread's packer to the `Serialize` of a type that only a stage's state can hold.
pub(crate) fn with_packer<R>(borrow: impl FnOnce(&mut Packer) -> R) -> R {
    PACKER.with_borrow_mut(|packer| {
        let packer = packer.as_mut();
        borrow(packer.expect("this type is encoded only as a part of a stage"))
    })
}

/// Whether what this thread is encoding is a part of a stage.
pub(crate) fn is_packing() -> bool {
    PACKER.with_borrow(Option::is_some)
}

/// Encodes `work` and every step that it reads from. The plugins are left out.
fn seal_stage(work: &dyn Work, codec: Codec) -> Result<PackageContents<Arc<dyn Work>>> {
    let work = seal_at(work.site(), || work.seal(codec))?;
    let mut steps = BTreeMap::new();
    while let Some(step) = with_packer(|packer| packer.unsealed.pop()) {
        let info = step.info();
        steps.insert(info.id, seal_at(&info.site, || step.seal(codec))?);
    }
    Ok(PackageContents {
        plugins: Vec::new(),
        steps,
        work,
    })
}

/// Runs `seal`, and blames a failure on `site`. The user's `Serialize` may panic, too.
fn seal_at<T>(site: &Site, seal: impl FnOnce() -> Result<T>) -> Result<T> {
    caught(seal).map_err(|error| site.refusal(error))
}
