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

use super::{
    ABI_VERSION, Object,
    loaded::Loaded,
    messages::{Formats, ToPlugin},
};
use crate::{
    Error, Options, Registry, Result,
    any_format::{Address, AnyInput, AnyOutput, FormatLibrary, make_addressable},
    format::About,
    panics::lock,
};

/// The plugins of this process. None is ever unloaded, since a batch that it made may live on
/// anywhere.
static LOADED: Mutex<Vec<&'static Library>> = Mutex::new(Vec::new());

thread_local! {
    /// The libraries whose formats this thread has encoded. They are noted here, since serde passes
    /// no context.
    static REFERENCED: RefCell<Vec<&'static Library>> = RefCell::default();
}

/// A plugin in this process.
pub struct Library {
    path: PathBuf,
    /// Where the plugin was loaded from. `None` for one that the conformance kit has made.
    origin: Option<Origin>,
    hash: OnceLock<u64>,
    object: Object,
    formats: Formats,
}

/// The shared library behind a plugin.
pub(crate) struct Origin {
    /// The address of its entry point, which tells whether it has been loaded before.
    entry_address: usize,
    /// The file as it was loaded, which a new build does not overwrite but replaces.
    file: File,
}

impl Library {
    /// Loads the shared library at `path`, or finds it if it has been loaded before.
    pub(crate) fn load(path: &Path) -> Result<&'static Self> {
        let no_plugin = |why: &dyn std::fmt::Display| {
            Error::refused(format!("this is not a fatwood plugin ({why})"))
        };
        // With a bare name, the system would look elsewhere.
        let full_path = fs::canonicalize(path)
            .map_err(|cause| Error::refused(format!("cannot open the plugin: {cause}")))?;
        let file = File::open(&full_path)?;
        check_whole(&file).map_err(|why| no_plugin(&why))?;

        // SAFETY: the user has asked for this code to run, and answers for it.
        let library = unsafe { libloading::Library::new(&full_path) };
        let library = library
            .map_err(|error| no_plugin(&std::error::Error::source(&error).unwrap_or(&error)))?;
        let library = std::mem::ManuallyDrop::new(library);

        let no_export =
            |_| no_plugin(&"it exports no format; its crate needs fatwood_formats::export_plugin!");
        // SAFETY: this function has this type in every version of the interface.
        let version = unsafe { library.get::<extern "C" fn() -> u32>(c"fatwood_plugin_version") };
        let version = version.map_err(no_export)?();
        if version == 0 {
            return Err(no_plugin(&"its interface has no version"));
        }
        if version > ABI_VERSION {
            return Err(Error::refused(format!(
                "the plugin has version {version} of the interface, and this fatwood has version \
                 {ABI_VERSION}; upgrade fatwood"
            )));
        }

        // SAFETY: the entry point has this type in this version, and the library stays loaded.
        let entry = unsafe { library.get::<extern "C" fn() -> Object>(c"fatwood_plugin") };
        let entry = *entry.map_err(no_export)?;
        let entry_address = entry as usize;
        let known = Self::find(|known| {
            known
                .origin
                .as_ref()
                .is_some_and(|origin| origin.entry_address == entry_address)
        });
        if let Some(known) = known {
            return Ok(known);
        }
        let origin = Origin {
            entry_address,
            file,
        };
        Self::keep(path, Some(origin), entry())
    }

    /// Asks a plugin's root object for its formats, and keeps it for the life of the process.
    pub(crate) fn keep(
        path: &Path,
        origin: Option<Origin>,
        object: Object,
    ) -> Result<&'static Self> {
        let formats = object.ask(&ToPlugin::Formats {})?;
        let library: &'static Self = Box::leak(Box::new(Self {
            path: path.to_owned(),
            origin,
            hash: OnceLock::new(),
            object,
            formats,
        }));
        make_addressable(library);
        lock(&LOADED).push(library);
        Ok(library)
    }

    fn find(is_wanted: impl Fn(&Self) -> bool) -> Option<&'static Self> {
        lock(&LOADED)
            .iter()
            .copied()
            .find(|library| is_wanted(library))
    }

    pub(super) fn object(&self) -> &Object {
        &self.object
    }

    /// One of the plugin's formats, with no options set.
    fn format(&'static self, about: &About) -> Arc<Loaded> {
        Arc::new(Loaded {
            library: self,
            name: about.name.clone(),
            options: Options::default(),
        })
    }

    /// How another process finds one of the plugin's formats. The library is noted for
    /// [`take_referenced`](Self::take_referenced).
    pub(super) fn address(&'static self, name: &str) -> Result<Address> {
        REFERENCED.with_borrow_mut(|addressed| {
            if !addressed.iter().any(|known| std::ptr::eq(*known, self)) {
                addressed.push(self);
            }
        });
        Ok(Address::new(self.hash()?, name))
    }

    /// The libraries of the formats that this thread has encoded since the last call. Whoever
    /// decodes those needs them.
    pub fn take_referenced() -> Vec<&'static Self> {
        REFERENCED.take()
    }

    /// The hash of the library's file. It only tells a job's few plugins apart, between processes
    /// of one build that trust each other.
    pub fn hash(&self) -> Result<u64> {
        if let Some(hash) = self.hash.get() {
            return Ok(*hash);
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(&self.content()?);
        Ok(*self.hash.get_or_init(|| hasher.finish()))
    }

    /// The bytes of the library's file.
    pub fn content(&self) -> Result<Vec<u8>> {
        let Origin { file, .. } = self
            .origin
            .as_ref()
            .ok_or_else(|| Error::refused("the plugin has no file"))?;
        let mut bytes = vec![0; file.metadata()?.len() as usize];
        file.read_exact_at(&mut bytes, 0)?;
        Ok(bytes)
    }

    /// Loads the library that has this hash, unless this process has it. `content` gives its bytes,
    /// and a folder for the temporary file from which they are loaded.
    pub fn receive<E: From<Error>>(
        hash: u64,
        content: impl FnOnce() -> Result<(Vec<u8>, PathBuf), E>,
    ) -> Result<(), E> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = lock(&ONE_AT_A_TIME);
        if Self::find(|known| known.hash.get() == Some(&hash)).is_some() {
            return Ok(());
        }

        let (bytes, folder) = content()?;
        let path = folder.join(format!("plugin-{hash:016x}.so"));
        let loaded = fs::write(&path, bytes)
            .map_err(Error::from)
            .and_then(|()| Self::load(&path));
        let _ = fs::remove_file(&path);

        let library = loaded.map_err(|error| error.in_file(path.to_string_lossy()))?;
        library.hash.get_or_init(|| hash);
        Ok(())
    }
}

impl FormatLibrary for Library {
    fn path(&self) -> &Path {
        &self.path
    }

    fn known_hash(&self) -> Option<u64> {
        self.hash.get().copied()
    }

    fn has(&self, name: &str) -> bool {
        self.formats
            .inputs
            .iter()
            .chain(&self.formats.outputs)
            .any(|about| about.name == name)
    }

    fn inputs(&'static self) -> Vec<AnyInput> {
        self.formats
            .inputs
            .iter()
            .map(|about| AnyInput::of(about.clone(), self.format(about)))
            .collect()
    }

    fn outputs(&'static self) -> Vec<AnyOutput> {
        self.formats
            .outputs
            .iter()
            .map(|about| AnyOutput::of(about.clone(), self.format(about)))
            .collect()
    }
}

impl Registry {
    /// Adds the formats of a library that was made with [`export_plugin!`](crate::export_plugin).
    ///
    /// Its code runs with all the rights of this process, in which it stays. A cluster's executors
    /// are sent a copy. It may claim no name, extension or scheme that is taken. Loading the same
    /// file again does nothing.
    pub fn load_plugin(&mut self, library: impl AsRef<Path>) -> Result<&mut Self> {
        let path = library.as_ref();
        Library::load(path)
            .and_then(|library| self.adopt(library))
            .map_err(|error| error.in_file(path.to_string_lossy()))?;
        Ok(self)
    }
}

/// Checks that a file is a whole shared library. The system's loader maps one that is cut short,
/// and the process then dies of it.
fn check_whole(mut file: &File) -> Result<(), String> {
    let mut magic = [0; 4];
    file.read_exact(&mut magic)
        .map_err(|_| "it is no shared library")?;
    if &magic == b"\x7fELF" {
        if object::File::parse(&object::ReadCache::new(file)).is_err() {
            return Err("it is truncated".into());
        }
    } else if cfg!(target_os = "linux") {
        return Err("it is no shared library".into());
    }
    Ok(())
}
