//! Named tables and settings, shared by a series of queries.

use std::{collections::BTreeMap, num::NonZero, sync::Arc};

use datafusion::execution::SessionState;
use fatwood_core::Context;
use fatwood_formats::{Input, Options};

use crate::{DataFrame, Error, Result, plan};

/// Runs SQL on a [`Context`]. Cloning it is cheap.
#[derive(Clone)]
pub struct Session {
    context: Context,
    pub(crate) state: Arc<SessionState>,
    pub(crate) tables: Arc<BTreeMap<String, Table>>,
    pub(crate) defaults: Table,
    pub(crate) partitions: Option<NonZero<usize>>,
}

/// Files, and how to read them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Table {
    path: String,
    format: Option<String>,
    options: Vec<(String, String)>,
}

impl Session {
    /// A session on all cores.
    pub fn local() -> Result<Self> {
        Ok(Self::new(Context::local()?))
    }

    /// A session that runs its queries on `context`.
    pub fn new(context: Context) -> Self {
        let (tables, defaults) = Default::default();
        Self { context, state: Arc::new(plan::new_state()), tables, defaults, partitions: None }
    }

    /// The context that runs its queries.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Gives a table a name, which ignores case. Its files are listed by each query that uses it.
    #[must_use]
    pub fn with_table(mut self, name: &str, table: Table) -> Self {
        Arc::make_mut(&mut self.tables).insert(name.to_lowercase(), table);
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
        let input = self.open(&Table::new(path))?;
        self.defaults.check_options([&input])?;
        Ok(input)
    }

    pub(crate) fn open(&self, table: &Table) -> Result<Input> {
        let given = self.defaults.options.iter().chain(&table.options);
        let options = given.fold(Options::default(), |options, (key, value)| options.with(key, value));
        let format = table.format.as_deref().or(self.defaults.format.as_deref());
        let input = Input::open(self.context.formats(), &table.path, format, options)?;
        table.check_options([&input])?;
        Ok(input)
    }
}

impl Table {
    /// A file, a folder or a glob.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Names its format, in place of its extension.
    pub fn format(mut self, name: &str) -> Self {
        self.format = Some(name.to_owned());
        self
    }

    /// Sets one of its format's options.
    pub fn option(mut self, key: &str, value: &str) -> Self {
        self.options.push((key.to_lowercase(), value.to_owned()));
        self
    }

    pub(crate) fn check_options<'a>(&self, inputs: impl IntoIterator<Item = &'a Input>) -> Result<()> {
        let mut known: Vec<&str> =
            inputs.into_iter().flat_map(|input| input.format().options()).map(|option| option.name()).collect();
        known.sort_unstable();
        known.dedup();
        match self.options.iter().find(|(key, _)| !known.contains(&key.as_str())) {
            None => Ok(()),
            Some((key, _)) if known.is_empty() => {
                Err(Error::Plan(format!("no input knows the option '{key}', or any other")))
            }
            Some((key, _)) => {
                Err(Error::Plan(format!("no input knows the option '{key}'; the options are {}", known.join(", "))))
            }
        }
    }
}
