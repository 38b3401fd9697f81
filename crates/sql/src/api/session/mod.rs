//! Where queries start: settings, tables, views and functions.

mod alter;
mod cached;
mod commands;
mod copy;
mod databases;
mod declared;
mod functions;
mod insert;
mod reader;
mod show;
mod spark_client;
mod spark_listings;
mod summary;
mod tables;
mod transactions;
mod views;

use std::{collections::BTreeSet, fmt, mem, sync::Arc};

pub(crate) use commands::Run;
pub use commands::Statement;
use fatwood_core::{Context, Record};
use fatwood_formats::{Depth, Files, Input};
use fatwood_functions::library::UserFunction;
use parking_lot::Mutex;
pub use reader::Reader;
use serde::{Serialize, de::DeserializeOwned};
pub use show::is_like;
pub use spark_client::GlobalViews;
pub use spark_listings::{ColumnFacts, TableFacts};
pub(crate) use transactions::TableOptions;

use crate::{
    Aggregator, Column, DataFrame, Error, Result,
    environment::{Environment, Settings, Unresolved, is_needless},
    parser::{self, Variable},
    plan::{FileSource, Operation},
};

/// An empty list of parameters, with types that the compiler can infer.
const NO_PARAMETERS: [(&str, i32); 0] = [];

/// Makes DataFrames and runs SQL on a [`Context`]. Cloning it is cheap, and clones share their
/// views and settings.
///
/// ```
/// let session = fatwood_sql::Session::local()?;
/// session.range(10).create_or_replace_temp_view("digits")?;
/// let large = session.sql_params("SELECT * FROM digits WHERE id > :least", [("least", 6)])?;
/// assert_eq!(large.count()?, 3);
/// # Ok::<(), fatwood_sql::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "SparkSession")]
pub struct Session {
    context: Context,
    /// The current state. A change copies it if a DataFrame or a statement still holds it.
    environment: Arc<Mutex<Arc<Environment>>>,
}

impl Session {
    /// A session on [`Context::local`]: on all cores, unless `FATWOOD_MASTER` names a cluster.
    pub fn local() -> Result<Self> {
        Ok(Self::new(Context::local()?))
    }

    /// A session that runs its queries on `context`.
    pub fn new(context: Context) -> Self {
        let environment = Arc::new(Environment::new(context.clone()));
        Self {
            environment: Arc::new(Mutex::new(environment)),
            context,
        }
    }

    /// The context that runs this session's queries.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Changes a setting, for the steps and queries that are written afterwards.
    ///
    /// | Setting | Values |
    /// |---|---|
    /// | `time_zone` | `UTC`, or one such as `Europe/Oslo` |
    /// | `double_quotes` | `names`, or `text` as in Spark |
    /// | `unaliased_columns` | `written`, or `spark` for the names that Spark gives them, such as `(a + 1)` |
    /// | `partitions` | `auto`, or the number of reduce tasks after each shuffle |
    /// | `partition_overwrite_mode` | `static`, or `dynamic`, with which an overwrite replaces only the partitions that get rows |
    /// | `merge_schema` | `off`, or `on`, with which a Delta table takes the new columns of rows that are matched by name |
    /// | `vacuum_retention_check` | `on`, or `off`, with which `VACUUM` may keep files for less time than the table asks |
    /// | `recursion_rows` | `100000000`, the most rows that a recursive query may give, or `-1` for no limit |
    /// | `join_strategy` | `auto`, or `broadcast`, `shuffle_hash` or `merge` for every join that allows it |
    /// | `codegen` | `on`, `off`, or `always`, which compiles expressions even where that is slower |
    /// | An adaptive rule of `docs/sql.md` | `on` or `off` |
    /// | `warehouse` | The folder or URL in which tables and views are kept. There is none by default |
    ///
    /// A setting that only tunes Spark, such as `spark.executor.memory`, is accepted with a warning.
    pub fn set(&self, key: &str, value: impl fmt::Display) -> Result<()> {
        let value = value.to_string();
        if is_needless(key, &value)? {
            if !self.change(|environment| mem::replace(&mut environment.has_ignored_setting, true))
            {
                let notice = "the settings that only tune Spark or its JVM have no effect here";
                self.context.warn(notice.into());
            }
            return Ok(());
        }
        self.change(|environment| environment.settings.set(key, &value))
    }

    /// Gives the variable `${name}` a value, for the statements that are written afterwards.
    ///
    /// Inside a string the value stays text. Elsewhere it becomes SQL, so take a value that you do
    /// not trust as a [parameter](Self::sql_params).
    ///
    /// ```
    /// let session = fatwood_sql::Session::local()?;
    /// session.define("wood", "devil's oak")?;
    /// assert_eq!(session.sql("SELECT '${wood}'")?.collect()?[0].get::<String>(0)?, "devil's oak");
    /// # Ok::<(), fatwood_sql::Error>(())
    /// ```
    pub fn define(&self, name: &str, value: impl fmt::Display) -> Result<()> {
        let variable = Variable {
            value: value.to_string(),
            is_sql: false,
        };
        self.set_variable(parser::variables::without_prefix(name), variable)
    }

    /// Defines a variable. Spark keeps variables among its settings, so a name that starts with
    /// `spark.` changes that setting too.
    fn set_variable(&self, name: &str, variable: Variable) -> Result<()> {
        if name.to_lowercase().starts_with("spark.") {
            self.set(name, &variable.value)?;
        }
        self.change(|environment| environment.variables.insert(name.to_owned(), variable));
        Ok(())
    }

    /// Runs one statement. A query is only planned: its files are listed and sampled, and no task
    /// runs.
    pub fn sql(&self, text: &str) -> Result<DataFrame> {
        self.sql_params(text, NO_PARAMETERS)
    }

    /// Runs one statement as [`sql`](Self::sql) does, with a value for each `:name` in its text. No
    /// value ever becomes SQL text.
    pub fn sql_params(
        &self,
        text: &str,
        parameters: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Column>)>,
    ) -> Result<DataFrame> {
        only_statement(self.script(text)?)?.run_params(parameters)
    }

    /// Parses statements that semicolons separate, with their [variables](Self::define) replaced.
    /// It runs none of them.
    pub fn script(&self, text: &str) -> Result<Vec<Statement>> {
        let Environment {
            settings,
            variables,
            is_shell,
            ..
        } = &*self.environment();
        let is_variable = |key: &str, is_used| Settings::is_variable(key, is_used, *is_shell);

        // A script from a file may start with a byte order mark.
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let text = parser::variables::substitute(text, settings.quotes, variables, &is_variable)?;
        let commands = parser::script(&text, settings.quotes)?;
        let mut sources = parser::statements(&text, settings.quotes);
        // The parser takes a `/*` in the value of a `SET` for a comment, which may hide statements.
        if sources.len() != commands.len() {
            sources.clear();
        }
        let mut sources = sources.into_iter();
        Ok(commands
            .into_iter()
            .map(|command| Statement::new(self, command, sources.next(), settings.quotes))
            .collect())
    }

    /// A [`Reader`], with which to say which files to read, and how.
    pub fn read(&self) -> Reader {
        Reader::new(self.clone())
    }

    /// The rows of the table or view called `name`, which may be `database.name`.
    #[track_caller]
    pub fn table(&self, name: &str) -> Result<DataFrame> {
        let environment = self.environment().refreshed()?;
        let table = Operation::Table(name.to_owned());
        DataFrame::start(self, Unresolved::source(&environment, table))
    }

    /// The numbers from 0 up to but not including `end`, in a column named `id`.
    pub fn range(&self, end: i64) -> DataFrame {
        self.range_by(0, end, 1).expect("its step is not zero")
    }

    /// The numbers from `start` up to but not including `end`, `step` apart, in a column named
    /// `id`.
    pub fn range_by(&self, start: i64, end: i64, step: i64) -> Result<DataFrame> {
        self.range_in(start, end, step, None)
    }

    /// Makes files a temporary view. They are listed by each query that uses it, and not before.
    pub fn register_files(&self, name: &str, files: impl Into<Files>) {
        let source = FileSource {
            table: Some(name.to_lowercase()),
            ..FileSource::from(files.into())
        };
        self.set_view(name, Unresolved::view(Operation::Read(source)));
    }

    /// Removes a temporary view, and says whether there was one.
    #[doc(alias = "dropTempView")]
    pub fn drop_temp_view(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let was_there = self.change(|environment| {
            let view = environment.views.remove(&name);
            if view.is_some() {
                environment.cached.remove(&name);
            }
            view.is_some()
        });
        if was_there {
            self.recache();
        }
        was_there
    }

    /// Lets SQL and [`call`](crate::functions::call) use `function`. It hides a built-in one of
    /// that name.
    ///
    /// The function's argument is any serde type, or a tuple of several. A null gives a null,
    /// unless that argument is an `Option`.
    ///
    /// The function must give the same result for the same arguments: it may run more or less often
    /// than the query suggests. A panic in it is an error that names the line of this call.
    ///
    /// ```
    /// # let session = fatwood_sql::Session::local()?;
    /// let shout = |(text, times): (String, usize)| text + &"!".repeat(times);
    /// session.register_function("shout", shout)?;
    /// let rows = session.sql("SELECT shout('oak', 2)")?.collect()?;
    /// assert_eq!(rows[0].get::<String>(0)?, "oak!!");
    /// # Ok::<(), fatwood_sql::Error>(())
    /// ```
    #[doc(alias = "udf")]
    #[track_caller]
    pub fn register_function<A: DeserializeOwned, R: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        function: impl Fn(A) -> R + Send + Sync + 'static,
    ) -> Result<()> {
        self.register_function_with(name, (), move |(), argument| function(argument))
    }

    /// Like [`register_function`](Self::register_function), but `function` also receives a
    /// reference to `state`.
    #[track_caller]
    pub fn register_function_with<
        S: Record,
        A: DeserializeOwned,
        R: Serialize + DeserializeOwned,
    >(
        &self,
        name: &str,
        state: S,
        function: impl Fn(&S, A) -> R + Send + Sync + 'static,
    ) -> Result<()> {
        self.register_try_function_with(name, state, move |state, argument| {
            Ok::<_, std::convert::Infallible>(function(state, argument))
        })
    }

    /// Like [`register_function`](Self::register_function), for a function that can fail. An error
    /// from `function` ends the query.
    #[track_caller]
    pub fn register_try_function<
        A: DeserializeOwned,
        R: Serialize + DeserializeOwned,
        E: std::fmt::Display,
    >(
        &self,
        name: &str,
        function: impl Fn(A) -> Result<R, E> + Send + Sync + 'static,
    ) -> Result<()> {
        self.register_try_function_with(name, (), move |(), argument| function(argument))
    }

    /// Like [`register_try_function`](Self::register_try_function), but `function` also receives a
    /// reference to `state`.
    #[track_caller]
    pub fn register_try_function_with<
        S: Record,
        A: DeserializeOwned,
        R: Serialize + DeserializeOwned,
        E: std::fmt::Display,
    >(
        &self,
        name: &str,
        state: S,
        function: impl Fn(&S, A) -> Result<R, E> + Send + Sync + 'static,
    ) -> Result<()> {
        let function = UserFunction::scalar(name, state, function)?;
        self.set_function(name, function);
        Ok(())
    }

    /// Lets SQL and [`call`](crate::functions::call) use an aggregate function that is written in
    /// Rust. `empty` is the state of a group with no rows.
    ///
    /// ```
    /// use fatwood_sql::prelude::*;
    ///
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Product(i64);
    ///
    /// impl Aggregator for Product {
    ///     type Input = i64;
    ///     type Output = i64;
    ///
    ///     fn add(&mut self, factor: i64) {
    ///         self.0 *= factor;
    ///     }
    ///
    ///     fn merge(&mut self, other: Self) {
    ///         self.0 *= other.0;
    ///     }
    ///
    ///     fn finish(&self) -> i64 {
    ///         self.0
    ///     }
    /// }
    ///
    /// let session = Session::local()?;
    /// session.register_aggregate("product", Product(1))?;
    /// let rows = session.sql("SELECT product(id) FROM range(1, 5)")?.collect()?;
    /// assert_eq!(rows[0].get::<i64>(0)?, 24);
    /// # Ok::<(), fatwood_sql::Error>(())
    /// ```
    #[doc(alias = "udaf")]
    #[track_caller]
    pub fn register_aggregate(&self, name: &str, empty: impl Aggregator) -> Result<()> {
        let function = UserFunction::aggregate(name, empty)?;
        self.set_function(name, function);
        Ok(())
    }

    /// Marks this as the command line's session. Every input is offered the format and options of
    /// `defaults`, and every statement and step the `parameters`. A query fails if none of its
    /// inputs knows an option.
    #[doc(hidden)]
    pub fn set_defaults(&self, defaults: Files, parameters: &[(String, String)]) -> Result<()> {
        self.change(|environment| {
            environment.defaults = defaults;
            environment.is_command_line = true;
            for (name, value) in parameters {
                let value = Column::from(value.as_str()).expr(environment.settings.quotes)?;
                environment.parameters.insert(name.to_lowercase(), value);
            }
            Ok(())
        })
    }

    /// Marks this as the shell's session, where `SET` may define a variable that only a later line
    /// uses.
    #[doc(hidden)]
    pub fn enter_shell(&self) {
        self.change(|environment| environment.is_shell = true);
    }

    /// Loads files as one of the several inputs that [the defaults](Self::set_defaults) may be
    /// meant for, so it does not check that this input knows every default option.
    #[doc(hidden)]
    pub fn load_one(&self, files: Files) -> Result<DataFrame> {
        let environment = self.environment();
        let source = Unresolved::source(&environment, Operation::Read(files.into()));
        DataFrame::unchecked(self, &environment, source)
    }

    /// The names of the session's tables and views, in lower case.
    #[doc(hidden)]
    pub fn table_names(&self) -> Result<Vec<String>> {
        let environment = self.environment().refreshed()?;
        Ok(environment.table_names().cloned().collect())
    }

    /// The names of the built-in functions and of the session's own, in order.
    #[doc(hidden)]
    pub fn function_names(&self) -> BTreeSet<String> {
        let environment = self.environment();
        environment.function_names().map(str::to_owned).collect()
    }

    /// Opens a path as a query would.
    #[doc(hidden)]
    pub fn input(&self, path: &str) -> Result<Input> {
        let environment = self.environment();
        let input = environment.open(&Files::new(path), true, Depth::Sample)?;
        environment.defaults.check_options([&input])?;
        Ok(input)
    }

    /// A snapshot of the session's state, which later changes do not alter.
    pub(crate) fn environment(&self) -> Arc<Environment> {
        self.environment.lock().clone()
    }

    /// Creates or replaces a temporary view.
    pub(crate) fn set_view(&self, name: &str, view: Unresolved) {
        let was_replaced = self.change(|environment| environment.set_view(name, view));
        if was_replaced {
            self.recache();
        }
    }

    fn set_function(&self, name: &str, function: UserFunction) {
        self.change(|environment| environment.functions.insert(name.to_lowercase(), function));
    }

    /// Changes the session's state, under its lock.
    fn change<R>(&self, change: impl FnOnce(&mut Environment) -> R) -> R {
        change(Arc::make_mut(&mut self.environment.lock()))
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session on {:?}", self.context)
    }
}

/// The statement of a text that must hold exactly one.
fn only_statement<T>(statements: Vec<T>) -> Result<T> {
    match <[T; 1]>::try_from(statements) {
        Ok([statement]) => Ok(statement),
        Err(statements) => Err(Error::Plan(format!(
            "expected one statement, and found {}",
            statements.len()
        ))),
    }
}

#[cfg(test)]
impl Session {
    /// The rows of a script's last statement, or the message of its first error.
    pub(crate) fn answer(&self, script: &str) -> String {
        let last_rows = || -> Result<Vec<crate::Row>> {
            let mut rows = Vec::new();
            for statement in &self.script(script)? {
                let frame = statement.run()?;
                rows = if statement.has_rows() {
                    frame.collect()?
                } else {
                    Vec::new()
                };
            }
            Ok(rows)
        };
        match last_rows() {
            Ok(rows) => rows.iter().map(ToString::to_string).collect(),
            Err(error) => error.to_string(),
        }
    }
}

/// What [`Session::answer`] gives for `script` in a new session.
#[cfg(test)]
pub(crate) fn answer(script: &str) -> String {
    Session::local().unwrap().answer(script)
}
