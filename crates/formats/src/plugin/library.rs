//! Loading a plugin, and finding it again in another process by the hash of its content.

use std::{
    cell::RefCell,
    fs::{self, File},
    hash::{DefaultHasher, Hasher},
    io::Read,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use serde::{Deserialize, Serialize};

use super::{
    ABI_VERSION, Object,
    loaded::Loaded,
    messages::{Formats, ToPlugin},
};
use crate::{
    Error, Options, Result,
    format::{About, AnyInput, AnyOutput},
    panics::lock,
};

/// None is ever unloaded, since a batch that it made may live on anywhere.
static LOADED: Mutex<Vec<&'static Library>> = Mutex::new(Vec::new());

thread_local! {
    /// Serde passes no context.
    static ADDRESSED: RefCell<Vec<&'static Library>> = RefCell::default();
}

/// A plugin in this process.
pub struct Library {
    path: PathBuf,
    /// Its entry point's address, and the file as it was loaded, which a new build does not
    /// overwrite but replaces.
    origin: Option<(usize, File)>,
    hash: OnceLock<u64>,
    object: Object,
    formats: Formats,
}

/// A library's hash, and the name of one of its formats.
#[derive(Serialize, Deserialize)]
pub(crate) struct Address(u64, String);

impl Library {
    pub(crate) fn load(path: &Path) -> Result<&'static Self> {
        let no_plugin = |why: &dyn std::fmt::Display| {
            Error::refused(format!("this is not a fatwood plugin ({why})"))
        };
        // With a bare name, the system would look elsewhere.
        let whole = fs::canonicalize(path)
            .map_err(|cause| Error::refused(format!("cannot open the plugin: {cause}")))?;
        let file = File::open(&whole)?;
        check_whole(&file).map_err(|why| no_plugin(&why))?;
        // SAFETY: the user has asked for this code to run, and answers for it.
        let library = unsafe { libloading::Library::new(&whole) };
        let library = library
            .map_err(|error| no_plugin(&std::error::Error::source(&error).unwrap_or(&error)))?;
        let library = std::mem::ManuallyDrop::new(library);
        let lacks =
            |_| no_plugin(&"it exports no format; its crate needs fatwood_formats::export_plugin!");
        // SAFETY: this function has this type in every version of the interface.
        let version = unsafe { library.get::<extern "C" fn() -> u32>(c"fatwood_plugin_version") }
            .map_err(lacks)?();
        if version == 0 {
            return Err(no_plugin(&"its interface has no version"));
        } else if version > ABI_VERSION {
            return Err(Error::refused(format!(
                "the plugin has version {version} of the interface, and this fatwood has version {ABI_VERSION}; upgrade fatwood"
            )));
        }
        // SAFETY: it has this type in this version, and the library stays loaded.
        let entry = *unsafe { library.get::<extern "C" fn() -> Object>(c"fatwood_plugin") }
            .map_err(lacks)?;
        let known = Self::find(|known| {
            known
                .origin
                .as_ref()
                .is_some_and(|(address, _)| *address == entry as usize)
        });
        known.map_or_else(
            || Self::keep(path, Some((entry as usize, file)), entry()),
            Ok,
        )
    }

    pub(crate) fn keep(
        path: &Path,
        origin: Option<(usize, File)>,
        object: Object,
    ) -> Result<&'static Self> {
        let formats = object.ask(&ToPlugin::Formats {})?;
        let library = Box::leak(Box::new(Self {
            path: path.to_owned(),
            origin,
            hash: OnceLock::new(),
            object,
            formats,
        }));
        lock(&LOADED).push(library);
        Ok(library)
    }

    fn find(is_it: impl Fn(&Self) -> bool) -> Option<&'static Self> {
        lock(&LOADED).iter().copied().find(|library| is_it(library))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn object(&self) -> &Object {
        &self.object
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.formats
            .inputs
            .iter()
            .chain(&self.formats.outputs)
            .any(|about| about.name == name)
    }

    pub(crate) fn inputs(&'static self) -> impl Iterator<Item = AnyInput> {
        self.formats
            .inputs
            .iter()
            .map(|about| AnyInput::of(about.clone(), self.format(about)))
    }

    pub(crate) fn outputs(&'static self) -> impl Iterator<Item = AnyOutput> {
        self.formats
            .outputs
            .iter()
            .map(|about| AnyOutput::of(about.clone(), self.format(about)))
    }

    fn format(&'static self, about: &About) -> Arc<Loaded> {
        Arc::new(Loaded {
            library: self,
            name: about.name.clone(),
            options: Options::default(),
        })
    }

    pub(super) fn address(&'static self, name: &str) -> Result<Address> {
        ADDRESSED.with_borrow_mut(|all| {
            all.extend((!all.iter().any(|known| std::ptr::eq(*known, self))).then_some(self))
        });
        Ok(Address(self.hash()?, name.to_owned()))
    }

    /// The libraries of the formats that this thread has encoded since the last call. Whoever
    /// decodes those needs them.
    pub fn take_addressed() -> Vec<&'static Self> {
        ADDRESSED.take()
    }

    /// It only tells a job's few plugins apart, between processes of one build that trust each
    /// other.
    pub fn hash(&self) -> Result<u64> {
        if let Some(hash) = self.hash.get() {
            return Ok(*hash);
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(&self.content()?);
        Ok(*self.hash.get_or_init(|| hasher.finish()))
    }

    /// The bytes of its file.
    pub fn content(&self) -> Result<Vec<u8>> {
        let (_, file) = self
            .origin
            .as_ref()
            .ok_or_else(|| Error::refused("the plugin has no file"))?;
        let mut bytes = vec![0; file.metadata()?.len() as usize];
        file.read_exact_at(&mut bytes, 0)?;
        Ok(bytes)
    }

    /// Unless this process has that library: gets its `content`, and loads it by way of a file in a
    /// folder.
    pub fn receive<E: From<Error>>(
        hash: u64,
        content: impl FnOnce() -> Result<(Vec<u8>, PathBuf), E>,
    ) -> Result<(), E> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = lock(&ONE_AT_A_TIME);
        if Self::find(|known| known.hash.get() == Some(&hash)).is_none() {
            let (bytes, folder) = content()?;
            let path = folder.join(format!("plugin-{hash:016x}.so"));
            let loaded = fs::write(&path, bytes)
                .map_err(Error::from)
                .and_then(|()| Self::load(&path));
            let _ = fs::remove_file(&path);
            loaded
                .map_err(|error| error.in_file(path.to_string_lossy()))?
                .hash
                .get_or_init(|| hash);
        }
        Ok(())
    }
}

/// The system's loader maps a library that is cut short, and the process then dies of it.
fn check_whole(mut file: &File) -> Result<(), String> {
    let mut magic = [0; 4];
    file.read_exact(&mut magic)
        .map_err(|_| "it is no shared library")?;
    match &magic {
        b"\x7fELF" => object::File::parse(&object::ReadCache::new(file))
            .map(drop)
            .map_err(|_| "it is truncated".into()),
        _ if cfg!(target_os = "linux") => Err("it is no shared library".into()),
        _ => Ok(()),
    }
}

impl Address {
    fn library(&self) -> Result<&'static Library> {
        Library::find(|known| known.hash.get() == Some(&self.0)).ok_or_else(|| self.missing())
    }

    fn missing(&self) -> Error {
        Error::refused(format!(
            "the plugin {} has not reached this process",
            self.1
        ))
    }

    pub fn input(&self) -> Result<AnyInput> {
        self.library()?
            .inputs()
            .find(|format| format.about().name == self.1)
            .ok_or_else(|| self.missing())
    }

    pub fn output(&self) -> Result<AnyOutput> {
        self.library()?
            .outputs()
            .find(|format| format.about().name == self.1)
            .ok_or_else(|| self.missing())
    }
}
