//! One format calling another.

use std::fmt;

use crate::{
    Batches, Cuts, Depth, DescribeRequest, Description, Error, Options, ReadRequest, Registry,
    Result, Source, any_format::AnyInput,
};

/// A format with its options set, which another format can hand files to.
///
/// It is for a format that only wraps or finds the real data. Give it the [files](Source::files) in a
/// folder or an archive, or [bytes that you hold](Source::with_content). To `describe` them, clone the
/// request that you were given and replace its `files`.
#[derive(Clone)]
pub struct FormatReader(AnyInput);

impl Registry {
    /// The reader of the input format `name`, with its default options.
    pub fn reader(&self, name: &str) -> Result<FormatReader> {
        self.input(name).map(FormatReader)
    }
}

impl FormatReader {
    /// Sets one of the format's options.
    pub fn option(self, key: &str, value: impl fmt::Display) -> Result<Self> {
        let about = self.0.about();
        if !about.has_option(&key.to_lowercase()) {
            let name = &about.name;
            return Err(Error::refused(format!(
                "the format {name} has no option '{key}'"
            )));
        }
        self.0.with(&Options::default().with(key, value)).map(Self)
    }

    /// Calls [`InputFormat::describe`](crate::InputFormat::describe).
    pub fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        self.0.describe(request)
    }

    /// Calls [`InputFormat::cuts`](crate::InputFormat::cuts).
    pub fn cuts(&self, file: &Source) -> Result<Cuts> {
        self.0.cuts(file)
    }

    /// Calls [`InputFormat::read`](crate::InputFormat::read). Set `PROJECTS` and `TAKES_SCHEMA` in your
    /// format only if this one has them, as all the built-in ones but `text` do.
    pub fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        self.0.read(file, request, &file.info().path)
    }

    /// Reads all of `file`, with the columns that the format finds in it.
    pub fn read_all(&self, file: &Source) -> Result<Batches> {
        let description = self.describe(&DescribeRequest {
            files: vec![file.clone()],
            depth: Depth::Whole,
            given: None,
        })?;
        let request = ReadRequest {
            range: 0..u64::MAX,
            schema: description.schema.clone(),
            full_schema: description.schema,
            is_schema_given: false,
            predicate: None,
            filters: Vec::new(),
            usage: Vec::new(),
            limit: None,
        };
        self.read(file, &request)
    }
}

impl fmt::Debug for FormatReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the reader of {}", self.0.about().name)
    }
}
