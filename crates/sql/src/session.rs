//! Named tables and settings, shared by a series of queries.

use std::{collections::BTreeMap, num::NonZero, sync::Arc};

use fatwood_core::Context;
use fatwood_formats::{Depth, Files, Input};

use crate::{DataFrame, Error, Result, plan};

/// Runs SQL on a [`Context`]. Cloning it is cheap.
#[derive(Clone)]
pub struct Session {
    context: Context,
    pub(crate) tables: Arc<BTreeMap<String, Files>>,
    pub(crate) defaults: Files,
    pub(crate) partitions: Option<NonZero<usize>>,
}

impl Session {
    /// A session on all cores.
    pub fn local() -> Result<Self> {
        Ok(Self::new(Context::local()?))
    }

    /// A session that runs its queries on `context`.
    pub fn new(context: Context) -> Self {
        let (tables, defaults) = Default::default();
        Self { context, tables, defaults, partitions: None }
    }

    /// The context that runs its queries.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Gives a table a name, which ignores case. Its files are listed by each query that uses it.
    #[must_use]
    pub fn with_table(mut self, name: &str, files: impl Into<Files>) -> Self {
        Arc::make_mut(&mut self.tables).insert(name.to_lowercase(), files.into());
        self
    }

    /// Reads every input that names no format of its own in this one, whatever its extension.
    #[must_use]
    pub fn with_input_format(mut self, name: &str) -> Self {
        self.defaults = self.defaults.format(name);
        self
    }

    /// Offers an option to every input. A query fails if none of its inputs knows it.
    #[must_use]
    pub fn with_option(mut self, key: &str, value: &str) -> Self {
        self.defaults = self.defaults.option(key, value);
        self
    }

    /// Fixes the number of reduce tasks after each shuffle. By default it follows the size of the data.
    #[must_use]
    pub fn with_partitions(mut self, partitions: NonZero<usize>) -> Self {
        self.partitions = Some(partitions);
        self
    }

    /// Plans one query. It lists the files and samples their schemas, and runs nothing.
    pub fn sql(&self, text: &str) -> Result<DataFrame> {
        match <[DataFrame; 1]>::try_from(self.script(text)?) {
            Ok([only]) => Ok(only),
            Err(all) => Err(Error::Plan(format!("expected one statement, and found {}", all.len()))),
        }
    }

    /// Plans each of some queries that semicolons separate.
    pub fn script(&self, text: &str) -> Result<Vec<DataFrame>> {
        plan::with_deep_stack(|| plan::parse(text)?.into_iter().map(|query| DataFrame::new(self, query)).collect())
    }

    /// Opens a path as a query would.
    pub fn input(&self, path: &str) -> Result<Input> {
        let input = self.open(&Files::new(path), Depth::Sample)?;
        self.defaults.check_options([&input])?;
        Ok(input)
    }

    pub(crate) fn open(&self, files: &Files, depth: Depth) -> Result<Input> {
        Ok(self.context.spooled(files)?.open_with_defaults(self.context.formats(), &self.defaults, depth)?)
    }
}
