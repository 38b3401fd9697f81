//! A table source as an input format, whose files are the parts of a snapshot.

use std::{ops::Range, sync::Arc};

use super::{AnyInput, Reads, SentInput};
use crate::{
    Batches, Cuts, DescribeRequest, Description, Error, Options, ReadRequest, Result, Source,
    format::{About, configured},
    linked::Function,
    table_source::{Snapshot, TableSource, Transaction},
};

struct Table<S>(S);

impl AnyInput {
    /// Wraps a table source, whose fields are its defaults.
    pub(crate) fn of_table<S: TableSource>(source: S) -> Self {
        let in_lower_case = |all: &[&str]| all.iter().map(|text| text.to_lowercase()).collect();
        let about = About {
            schemes: in_lower_case(S::SCHEMES),
            suffixes: in_lower_case(S::SUFFIXES),
            projects: S::PROJECTS,
            is_table: true,
            ..About::new(S::NAME, &[], &source)
        };
        Self::of(about, Arc::new(Table(source)))
    }

    /// Calls [`TableSource::begin`].
    pub fn begin(&self, location: &str) -> Result<Box<dyn Transaction>> {
        self.call_guarded(|code| code.begin(location))
            .map_err(|error| error.in_file(crate::paths::shown(location)))
    }
}

impl<S: TableSource> Reads for Table<S> {
    fn with(&self, options: &Options) -> Result<Arc<dyn Reads>> {
        Ok(Arc::new(Self(configured(&self.0, options)?)))
    }

    fn sent(&self) -> Result<SentInput> {
        let make: fn(&String) -> _ = |fields| {
            serde_json::from_str::<S>(fields)
                .map(AnyInput::of_table)
                .map_err(Error::refused)
        };
        let fields = serde_json::to_string(&self.0).map_err(Error::refused)?;
        Ok(SentInput::Linked(Function(make), fields))
    }

    fn open(&self, location: &str) -> Result<Arc<dyn Snapshot>> {
        self.0.open(location)
    }

    fn begin(&self, location: &str) -> Result<Box<dyn Transaction>> {
        self.0.begin(location)
    }

    fn describe(&self, _: &DescribeRequest) -> Result<Description> {
        let name = S::NAME;
        Err(Error::refused(format!("{name} reads tables, and no files")))
    }

    fn read(&self, part: &Source, request: &ReadRequest) -> Result<Batches> {
        self.0.read(part, request)
    }

    fn list(&self, _: &Source) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    fn cuts(&self, part: &Source) -> Result<Cuts> {
        self.0.cuts(part)
    }

    fn hosts(&self, _: &Source, _: Range<u64>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn measure(&self, _: &str) -> Result<u64> {
        Ok(1)
    }

    fn recognises(&self, _: &str, _: &[u8]) -> Result<bool> {
        Ok(false)
    }
}
