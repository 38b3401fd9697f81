//! The DataFrame, a lazy table: how it starts, grows by a step, and runs.

mod actions;
mod analyzed;
mod bad_values;
mod cache;
mod closures;
mod grouped;
mod guided;
mod joins;
mod map_batches;
mod nulls;
mod records;
mod show;
mod spark_client;
mod steps;

use std::{fmt, panic::Location, sync::Arc};

pub use actions::Batches;
use analyzed::{Analyzed, may_lack_columns};
use arrow::datatypes::SchemaRef;
use fatwood_formats::table::Read;
use fatwood_functions::stack::with_deep_stack;
pub use grouped::Grouped;
pub use spark_client::Recorded;

use crate::{
    Error, Result, Schema, Session,
    analyzer::Inputs,
    environment::{Environment, SideTable, Unresolved},
    parser::Quotes,
    plan::{Operation, Origin},
    planner::{Compiled, Plan},
    tasks::conflict,
};

/// The number of rows that planning assumes when nothing tells the real number.
pub(crate) const GUESSED_ROWS: f64 = 1e6;

/// Rows with named, typed columns: a plan, of which nothing runs until an action asks for its rows.
///
/// A DataFrame never changes, and cloning it is cheap. Each step checks its names and types at
/// once, and gives a new DataFrame.
///
/// ```
/// use fatwood_sql::prelude::*;
///
/// let session = Session::local()?;
/// let rows = [("Oslo", 4), ("Lima", 9), ("Oslo", 7)];
/// let trips = session.create_data_frame(rows, "city STRING, km INT")?;
/// let cities = trips.filter(col("km").lt(8))?.group_by(["city"]).count()?.collect()?;
/// assert_eq!(cities[0].to_string(), "[Oslo,2]");
/// # Ok::<(), fatwood_sql::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing runs until the rows are asked for"]
pub struct DataFrame {
    pub(crate) session: Session,
    /// Only [`Dataset::into_df`](crate::Dataset::into_df) leaves an error here, for the next step
    /// to give.
    analyzed: Result<Arc<Analyzed>>,
}

impl DataFrame {
    fn of(session: &Session, analyzed: Analyzed) -> Self {
        Self {
            session: session.clone(),
            analyzed: Ok(Arc::new(analyzed)),
        }
    }

    /// Analyses `source` as a new DataFrame, and [checks the default options](Self::check_options).
    pub(crate) fn start(session: &Session, source: Unresolved) -> Result<Self> {
        Self::unchecked(session, &session.environment(), source)?.check_options()
    }

    /// Analyses `source` as a new DataFrame, without checking the session's default options. A
    /// source that has no environment of its own sees `environment`.
    pub(crate) fn unchecked(
        session: &Session,
        environment: &Arc<Environment>,
        source: Unresolved,
    ) -> Result<Self> {
        let analyzed = Analyzed::new(source, environment, Inputs::default())?;
        Ok(Self::of(session, analyzed))
    }

    /// Fails if the session offers the DataFrame's inputs an option that none of them knows.
    #[doc(hidden)]
    pub fn check_options(self) -> Result<Self> {
        let inputs = self.inputs()?;
        if inputs.with_defaults().next().is_some() {
            self.session
                .environment()
                .defaults
                .check_options(inputs.with_defaults())?;
        }
        Ok(self)
    }

    /// Adds a step. An error in it is given the step's `name`, and the line that wrote it.
    #[track_caller]
    pub(crate) fn then(&self, name: &str, operation: Operation) -> Result<Self> {
        self.then_build(name, |_, _| Ok(operation))
    }

    /// Adds a step as [`then`](Self::then) does, for an operation that has columns to parse or
    /// values to put in the side table. `build` is called at once.
    #[track_caller]
    fn then_build(
        &self,
        name: &str,
        build: impl FnOnce(Quotes, &mut SideTable) -> Result<Operation>,
    ) -> Result<Self> {
        let next = self.analyzed()?.next_step(&self.session, None, build);
        self.blaming(name, next)
    }

    /// Adds a step that the program did not write, so that an error in it names no step or line.
    pub(crate) fn then_unnamed(
        &self,
        build: impl FnOnce(Quotes, &mut SideTable) -> Result<Operation>,
    ) -> Result<Self> {
        self.analyzed()?.next_step(&self.session, None, build)
    }

    /// Puts a step's `name` and the line that wrote it before an error in that step. The command
    /// line has no Rust to name.
    #[track_caller]
    fn blaming(&self, name: &str, next: Result<Self>) -> Result<Self> {
        match next {
            Err(Error::Plan(why) | Error::Syntax(why))
                if !self.session.environment().is_command_line
                    && !self.session.environment().is_spark_client =>
            {
                let caller = Location::caller();
                Err(Error::Plan(format!(
                    "{name} at {}:{}: {why}",
                    caller.file(),
                    caller.line()
                )))
            }
            other => other,
        }
    }

    /// A DataFrame whose every use gives `error`.
    pub(crate) fn failed(session: &Session, error: Error) -> Self {
        Self {
            session: session.clone(),
            analyzed: Err(error),
        }
    }

    fn analyzed(&self) -> Result<&Analyzed> {
        self.analyzed.as_deref().map_err(Clone::clone)
    }

    /// The plan as it was written, with its side table.
    pub(crate) fn unresolved(&self) -> Result<&Unresolved> {
        Ok(&self.analyzed()?.unresolved)
    }

    /// The session that this DataFrame belongs to.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The names and types of the columns. Once a program has asked for them, they never change: a
    /// record that contradicts an inferred type is then an error.
    pub fn schema(&self) -> Result<Schema> {
        self.analyzed()?.analyzer.inputs.promise();
        Ok(Schema::from_arrow(self.arrow_schema()?.fields()))
    }

    /// The names of the columns.
    pub fn columns(&self) -> Result<Vec<String>> {
        Ok(self.analyzed()?.rows.names())
    }

    /// The columns as Arrow's schema. Unlike [`schema`](Self::schema), it leaves inferred types
    /// free to change.
    pub(crate) fn arrow_schema(&self) -> Result<SchemaRef> {
        let Analyzed { rows, analyzer, .. } = self.analyzed()?;
        Ok(analyzer.with_units(rows.clone()).schema())
    }

    pub(crate) fn inputs(&self) -> Result<&Inputs> {
        Ok(&self.analyzed()?.analyzer.inputs)
    }

    /// This DataFrame with its types inferred from all the data, for uses that cannot start over.
    #[doc(hidden)]
    pub fn settled(&self) -> Result<Self> {
        self.corrected(|_| true).unwrap_or_else(|| Ok(self.clone()))
    }

    /// This DataFrame analysed again, with the schema of each doubted input inferred from all its
    /// data. `None` if there is no such input whose schema may still change.
    fn corrected(
        &self,
        is_doubted: impl Fn(&fatwood_formats::Input) -> bool,
    ) -> Option<Result<Self>> {
        let corrected = self.analyzed().ok()?.corrected(is_doubted)?;
        Some(corrected.map(|analyzed| Self::of(&self.session, analyzed)))
    }

    /// The origin of the column `name`, by which [`col`](Self::col) tells it from others of that
    /// name.
    fn origin_of(&self, name: &str) -> Option<Origin> {
        let Analyzed { rows, analyzer, .. } = self.analyzed().ok()?;
        let nearest = rows
            .columns
            .iter()
            .filter(|column| column.is_named(name))
            .min_by_key(|column| column.visibility);
        match nearest {
            Some(column) => analyzer.origin(column),
            // Only the rest of the data may show the column.
            None => {
                let corrected = self.corrected(may_lack_columns)?;
                corrected.ok()?.origin_of(name)
            }
        }
    }

    /// The limit of a plan that takes the rows of one input one by one, and ends with that limit. Once
    /// it has so many rows, the rest of the input cannot change them.
    #[doc(hidden)]
    pub fn streaming_limit(&self) -> Result<Option<usize>> {
        Ok(self.analyzed()?.rows.streaming_limit())
    }

    /// Whether the rows depend on a function such as `rand`, also in a view or a subquery.
    pub(crate) fn has_draws(&self) -> Result<bool> {
        let plan = &self.analyzed()?.rows.plan;
        with_deep_stack(|| crate::optimizer::has_draws(plan))
    }

    /// The optimised plan of the DataFrame, for one action.
    fn optimized(&self) -> Result<Plan> {
        let rows = self.analyzed()?.for_action()?;
        Plan::new(rows.plan.clone(), rows.schema())
    }

    /// What each scan reads of the latest version of a table, which is named as a
    /// [`Version`](fatwood_formats::table::Version) names it.
    pub(crate) fn reads_of(&self, table: &str) -> Result<Vec<Read>> {
        let version = |input: &fatwood_formats::Input| {
            let version = input.snapshot()?.latest_version()?;
            (version.table == table).then_some(version.number)
        };
        if !self.inputs()?.all().any(|input| version(input).is_some()) {
            return Ok(Vec::new());
        }
        let mut reads = Vec::new();
        for (input, predicate) in with_deep_stack(|| self.optimized()?.scans())? {
            if let Some(version) = version(&input) {
                let mut read = Read::default();
                read.predicate = predicate;
                read.version = Some(version);
                reads.push(read);
            }
        }
        Ok(reads)
    }

    /// Describes the parsed, optimised and physical plans, and the stages and joins as far as
    /// estimates can tell. It runs no task.
    pub fn explain(&self) -> Result<String> {
        with_deep_stack(|| {
            self.session
                .environment()
                .planner()
                .explain(&self.optimized()?)
        })
    }

    /// Compiles the DataFrame and gives the result to `consume`. If a record contradicts a sampled
    /// schema, it starts over with a schema that is inferred from all of that input.
    ///
    /// Rows that agree on the columns `together` are in neighbouring partitions, and mostly in one.
    pub(crate) fn run<R>(
        &self,
        together: &[String],
        consume: impl Fn(Compiled) -> Result<R>,
    ) -> Result<R> {
        self.until_types_fit(&|rows| {
            let compiled = with_deep_stack(|| {
                rows.session
                    .environment()
                    .planner()
                    .compile(&rows.optimized()?, together)
            });
            consume(compiled?)
        })
    }

    /// Runs the DataFrame, and tells what each stage and operator did, and what was decided between
    /// them.
    pub(crate) fn explain_analyze(&self) -> Result<String> {
        self.until_types_fit(&|rows| {
            with_deep_stack(|| {
                rows.session
                    .environment()
                    .planner()
                    .analyze(&rows.optimized()?)
            })
        })
    }

    /// Calls `run`, and calls it again on a corrected DataFrame whenever a record contradicts a
    /// sampled schema.
    fn until_types_fit<R>(&self, run: &dyn Fn(&Self) -> Result<R>) -> Result<R> {
        let error = match run(self) {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };
        let file = conflict(&error).and_then(|conflict| conflict.path());
        match file.and_then(|file| self.corrected(|input| input.may_hold(file))) {
            Some(corrected) => corrected?.until_types_fit(run),
            None => Err(self.with_origin(error)),
        }
    }
}

/// Shows the DataFrame's columns, and runs nothing.
impl fmt::Debug for DataFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.arrow_schema() {
            Ok(schema) => write!(f, "DataFrame[{}]", Schema::from_arrow(schema.fields())),
            Err(error) => write!(f, "DataFrame({error})"),
        }
    }
}
