//! An input format of any type, linked or loaded, with its options set. Whatever it returns is
//! checked here.

use std::{
    collections::{HashMap, HashSet},
    iter,
    ops::Range,
    sync::Arc,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::Address;
use crate::{
    Error, FileInfo, Options, Result, Source,
    format::{
        About, Batches, Cuts, DescribeRequest, Description, InputFormat, InputOptions, ReadRequest,
        configured, options_of,
    },
    linked::Function,
    paths, schema,
    table_source::{Snapshot, Transaction},
};

/// An input format of any type, with its options set. Cloning it is cheap, and it can be sent to
/// another process of this program.
#[derive(Clone)]
pub struct AnyInput {
    about: Arc<About>,
    code: Arc<dyn Reads>,
    is_built_in: bool,
}

/// [`InputFormat`], as an object.
pub(crate) trait Reads: Send + Sync {
    /// A copy of the format with these options set.
    fn with(&self, options: &Options) -> Result<Arc<dyn Reads>>;
    /// The format as it travels to another process.
    fn sent(&self) -> Result<SentInput>;
    fn describe(&self, request: &DescribeRequest) -> Result<Description>;
    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches>;
    fn list(&self, source: &Source) -> Result<Option<Vec<String>>>;
    fn cuts(&self, file: &Source) -> Result<Cuts>;
    fn hosts(&self, file: &Source, range: Range<u64>) -> Result<Vec<String>>;
    fn measure(&self, url: &str) -> Result<u64>;
    fn recognises(&self, name: &str, head: &[u8]) -> Result<bool>;

    /// Only a table source opens a snapshot.
    fn open(&self, _location: &str) -> Result<Arc<dyn Snapshot>> {
        Err(Error::refused("this format has files, and no tables"))
    }

    /// Only a table source has transactions.
    fn begin(&self, _location: &str) -> Result<Box<dyn Transaction>> {
        Err(Error::refused("this format has files, and no tables"))
    }
}

/// An input format as it travels to another process.
#[derive(Serialize, Deserialize)]
pub(crate) enum SentInput {
    /// A function that makes the format again from its fields, and those fields as JSON.
    Linked(Function<fn(&String) -> Result<AnyInput>>, String),
    /// A plugin's format, with the options that have been set.
    Loaded(Address, Options),
}

impl<F: InputFormat> Reads for F {
    fn with(&self, options: &Options) -> Result<Arc<dyn Reads>> {
        Ok(Arc::new(configured(self, options)?))
    }

    fn sent(&self) -> Result<SentInput> {
        let make: fn(&String) -> _ = |fields| {
            serde_json::from_str::<F>(fields)
                .map(AnyInput::new)
                .map_err(Error::refused)
        };
        Ok(SentInput::Linked(
            Function(make),
            serde_json::to_string(self).map_err(Error::refused)?,
        ))
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        F::describe(self, request)
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        F::read(self, file, request)
    }

    fn list(&self, source: &Source) -> Result<Option<Vec<String>>> {
        F::list(self, source)
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        F::cuts(self, file)
    }

    fn hosts(&self, file: &Source, range: Range<u64>) -> Result<Vec<String>> {
        F::hosts(self, file, range)
    }

    fn measure(&self, url: &str) -> Result<u64> {
        F::measure(self, url)
    }

    fn recognises(&self, name: &str, head: &[u8]) -> Result<bool> {
        Ok(F::recognises(self, name, head))
    }
}

impl AnyInput {
    /// Wraps a linked format, whose fields are its defaults.
    pub fn new<F: InputFormat>(format: F) -> Self {
        let about = About {
            schemes: F::SCHEMES
                .iter()
                .map(|scheme| scheme.to_lowercase())
                .collect(),
            projects: F::PROJECTS,
            takes_schema: F::TAKES_SCHEMA,
            lists: F::LISTS,
            ..About::new(F::NAME, F::EXTENSIONS, &format)
        };
        Self::of(about, Arc::new(format))
    }

    pub(crate) fn of(about: About, code: Arc<dyn Reads>) -> Self {
        Self {
            about: Arc::new(about),
            code,
            is_built_in: false,
        }
    }

    /// Marks the format as built in, so that its errors do not name it as a plugin.
    pub fn built_in(self) -> Self {
        Self {
            is_built_in: true,
            ..self
        }
    }

    /// The format's name, extensions and options.
    pub fn about(&self) -> &About {
        &self.about
    }

    /// A copy of the format, with those of `options` that it knows. Its fields pass through serde,
    /// here as they would in another process.
    pub fn with(&self, options: &Options) -> Result<Self> {
        let common = options_of(&InputOptions::default());
        if let Some(taken) = common
            .iter()
            .find(|option| self.about.has_option(&option.name))
        {
            let format = &self.about.name;
            let option = &taken.name;
            return Err(Error::refused(format!(
                "the format {format} must rename its option {option}, which every input has"
            )));
        }
        Ok(Self {
            code: self.call_guarded(|code| code.with(&self.about.known_options(options)))?,
            ..self.clone()
        })
    }

    /// The format itself, with no check of what it returns and no guard against its panics.
    pub(crate) fn code(&self) -> &Arc<dyn Reads> {
        &self.code
    }

    /// Calls the format. A panic becomes an error, and a plugin's errors name it.
    pub(crate) fn call_guarded<T>(&self, call: impl FnOnce(&dyn Reads) -> Result<T>) -> Result<T> {
        self.about.run(self.is_built_in, "", || call(&*self.code))
    }

    /// Calls [`InputFormat::describe`], and checks that the columns' names differ.
    pub(crate) fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        self.call_guarded(|code| {
            let description = code.describe(request)?;
            let mut names = HashSet::new();
            for field in description.schema.fields() {
                if !names.insert(field.name().to_lowercase()) {
                    return Err(Error::refused(format!(
                        "the format describes two columns named {}, in any case",
                        field.name()
                    )));
                }
            }
            Ok(description)
        })
    }

    /// The inputs that [`InputFormat::list`] finds in `source`, each of which must be one of its files.
    pub(crate) fn list(&self, source: &Source) -> Result<Vec<FileInfo>> {
        self.call_guarded(|code| {
            let Some(names) = code.list(source)? else {
                return Ok(vec![source.info().clone()]);
            };
            let files = source.files()?;
            let mut by_path: HashMap<&str, &FileInfo> = files
                .iter()
                .map(|file| (&*file.info().path, file.info()))
                .collect();
            let take = |name: &String| {
                let file = by_path.remove(&*paths::join(&source.info().path, name));
                file.cloned().ok_or_else(|| {
                    Error::refused(format!("the file {name} is missing, or is listed twice"))
                })
            };
            names.iter().map(take).collect()
        })
    }

    /// Calls [`InputFormat::cuts`], and checks that the offsets ascend.
    pub(crate) fn cuts(&self, file: &Source) -> Result<Cuts> {
        self.call_guarded(|code| match code.cuts(file)? {
            Cuts::At(offsets) if !offsets.is_sorted() => {
                Err(Error::refused("its cuts are not in ascending order"))
            }
            cuts => Ok(cuts),
        })
    }

    /// Calls [`InputFormat::read`], and checks each batch's columns. `place` names the range in
    /// errors.
    pub(crate) fn read(
        &self,
        file: &Source,
        request: &ReadRequest,
        place: &str,
    ) -> Result<Batches> {
        let Self {
            about, is_built_in, ..
        } = self.clone();
        let wanted = request.schema.clone();
        let place = format!(", {place}");
        let mut batches = about.run(is_built_in, &place, || self.code.read(file, request))?;
        let mut next = move || {
            batches
                .next()
                .map(|batch| schema::checked(batch?, &wanted))
                .transpose()
        };
        Ok(Box::new(iter::from_fn(move || {
            about.run(is_built_in, &place, &mut next).transpose()
        })))
    }
}

impl Serialize for AnyInput {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sent = self.code.sent().map_err(ser::Error::custom)?;
        (sent, self.is_built_in).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AnyInput {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (sent, is_built_in) = Deserialize::deserialize(deserializer)?;
        let format = match sent {
            SentInput::Linked(Function(make), fields) => make(&fields),
            SentInput::Loaded(address, options) => {
                address.input().and_then(|format| format.with(&options))
            }
        };
        Ok(Self {
            is_built_in,
            ..format.map_err(de::Error::custom)?
        })
    }
}
