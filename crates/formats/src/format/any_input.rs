//! An input format of any type, linked or loaded, with its options set. Whatever it returns is
//! checked here.

use std::{collections::HashSet, iter, ops::Range, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{
    About, Batches, Cuts, DescribeRequest, Description, InputFormat, ReadRequest, configured,
    options_of,
};
use crate::{
    Error, Options, Result, Source, input::InputOptions, linked::Function, plugin::Address, schema,
};

/// Cloning it is cheap, and it can be sent to another process of this program.
#[derive(Clone)]
pub struct AnyInput {
    about: Arc<About>,
    code: Arc<dyn Reads>,
    is_built_in: bool,
}

/// [`InputFormat`], as an object.
pub(crate) trait Reads: Send + Sync {
    fn with(&self, options: &Options) -> Result<Arc<dyn Reads>>;
    fn sent(&self) -> Result<SentInput>;
    fn describe(&self, request: &DescribeRequest) -> Result<Description>;
    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches>;
    fn cuts(&self, file: &Source) -> Result<Cuts>;
    fn hosts(&self, file: &Source, range: Range<u64>) -> Result<Vec<String>>;
    fn measure(&self, url: &str) -> Result<u64>;
    fn recognises(&self, name: &str, head: &[u8]) -> Result<bool>;
}

#[derive(Serialize, Deserialize)]
pub(crate) enum SentInput {
    /// What makes it again from its fields, and those as JSON.
    Linked(Function<fn(&String) -> Result<AnyInput>>, String),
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
    /// The fields of `format` are its defaults.
    pub fn new<F: InputFormat>(format: F) -> Self {
        let schemes = F::SCHEMES
            .iter()
            .map(|scheme| scheme.to_lowercase())
            .collect();
        let about = About::new(F::NAME, F::EXTENSIONS, &format);
        Self::of(
            About {
                schemes,
                projects: F::PROJECTS,
                takes_schema: F::TAKES_SCHEMA,
                ..about
            },
            Arc::new(format),
        )
    }

    pub(crate) fn of(about: About, code: Arc<dyn Reads>) -> Self {
        Self {
            about: Arc::new(about),
            code,
            is_built_in: false,
        }
    }

    /// Its errors then do not name it as a plugin.
    pub fn built_in(self) -> Self {
        Self {
            is_built_in: true,
            ..self
        }
    }

    /// Its name, extensions and options.
    pub fn about(&self) -> &About {
        &self.about
    }

    /// The same, with those of `options` that it knows. Its fields pass through serde, here as they
    /// would elsewhere.
    pub(crate) fn with(&self, options: &Options) -> Result<Self> {
        if let Some(taken) = options_of(&InputOptions::default())
            .iter()
            .find(|taken| self.about.has_option(&taken.name))
        {
            let format = &self.about.name;
            let option = &taken.name;
            return Err(Error::refused(format!(
                "the format {format} must rename its option {option}, which every input has"
            )));
        }
        Ok(Self {
            code: self.run(|code| code.with(&self.about.own(options)))?,
            ..self.clone()
        })
    }

    /// With no check and no guard.
    pub(crate) fn code(&self) -> &Arc<dyn Reads> {
        &self.code
    }

    pub(crate) fn run<T>(&self, call: impl FnOnce(&dyn Reads) -> Result<T>) -> Result<T> {
        self.about.run(self.is_built_in, "", || call(&*self.code))
    }

    pub(crate) fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        self.run(|code| {
            let description = code.describe(request)?;
            let mut names = HashSet::new();
            match description
                .schema
                .fields()
                .iter()
                .find(|field| !names.insert(field.name().to_lowercase()))
            {
                Some(field) => Err(Error::refused(format!(
                    "the format describes two columns named {}, in any case",
                    field.name()
                ))),
                None => Ok(description),
            }
        })
    }

    pub(crate) fn cuts(&self, file: &Source) -> Result<Cuts> {
        self.run(|code| match code.cuts(file)? {
            Cuts::At(offsets) if !offsets.is_sorted() => {
                Err(Error::refused("its cuts are not in ascending order"))
            }
            cuts => Ok(cuts),
        })
    }

    /// `place` names the range in errors.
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
        (
            self.code.sent().map_err(ser::Error::custom)?,
            self.is_built_in,
        )
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AnyInput {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (sent, is_built_in) = Deserialize::deserialize(deserializer)?;
        let made = match sent {
            SentInput::Linked(Function(make), fields) => make(&fields),
            SentInput::Loaded(address, options) => {
                address.input().and_then(|format| format.with(&options))
            }
        };
        Ok(Self {
            is_built_in,
            ..made.map_err(de::Error::custom)?
        })
    }
}
