//! The DataFrame, a lazy table: how it starts, grows by a step, and runs.

mod actions;
mod cache;
mod grouped;
mod joins;
mod nulls;
mod records;
mod show;
mod steps;

use std::{fmt, panic::Location, sync::Arc};

pub use actions::Batches;
use arrow::datatypes::SchemaRef;
pub use grouped::Grouped;
pub(crate) use grouped::grouped_by;
pub use joins::Join;
pub use nulls::Missing;

use crate::{
    Error, Result, Schema, Session,
    planner::{Compiled, Plan},
    resolve::{Inputs, Node, Origin, Relation, Resolver},
    tasks::conflict,
};
use fatwood_functions::stack::with_deep_stack;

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
    /// The unresolved steps, which are resolved again when an inferred schema is corrected.
    node: Node,
    /// The resolved steps. Only [`Dataset::into_df`](crate::Dataset::into_df) leaves an error here,
    /// for the next step to give.
    resolved: Result<Arc<Resolved>>,
}

/// A DataFrame's steps, with their names and types resolved.
struct Resolved {
    rows: Relation,
    /// The resolver as it was after making `rows`, so that the next step need not start over.
    resolver: Resolver,
}

/// Drops the plan on a deep stack, since dropping recurses as deep as the plan is.
impl Drop for Resolved {
    fn drop(&mut self) {
        let empty_plan = crate::resolve::one_row().expect("it has no input").plan;
        with_deep_stack(|| self.rows.plan = empty_plan);
    }
}

impl DataFrame {
    /// Resolves `node` as a new DataFrame, and [checks the default options](Self::check_options).
    pub(crate) fn start(session: &Session, node: Node) -> Result<Self> {
        Self::unchecked(session, node)?.check_options()
    }

    /// Resolves `node` as a new DataFrame, without checking the session's default options.
    pub(crate) fn unchecked(session: &Session, node: Node) -> Result<Self> {
        let resolver = Resolver::new(&session.environment(), Inputs::default());
        Self::resolve(session, node, resolver, None)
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

    /// Resolves `node`. If `input` holds what the step before gave, only the last step is resolved.
    fn resolve(
        session: &Session,
        node: Node,
        mut resolver: Resolver,
        input: Option<Relation>,
    ) -> Result<Self> {
        let rows = with_deep_stack(|| {
            if input.is_some() {
                resolver.step(&node, input)
            } else {
                resolver.node(&node)
            }
        });
        match rows {
            Ok(rows) => Ok(Self {
                session: session.clone(),
                node,
                resolved: Ok(Arc::new(Resolved { rows, resolver })),
            }),
            // The step may name a column, or need a type, that only the rest of the data shows.
            Err(Error::Plan(why)) => {
                let corrected = resolver
                    .inputs
                    .corrected(|input| input.description().may_lack_columns);
                let Some(inputs) = corrected else {
                    return Err(Error::Plan(why));
                };
                let resolver = Resolver::new(&resolver.environment, inputs?);
                Self::resolve(session, node, resolver, None)
            }
            Err(other) => Err(other),
        }
    }

    /// Adds a step. An error in it is given the step's `name`, and the line that wrote it.
    #[track_caller]
    pub(crate) fn then(
        &self,
        name: &str,
        step: impl Fn(&mut Resolver, Relation) -> Result<Relation> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_with(name, None, step)
    }

    /// Adds a step as [`then`](Self::then) does. The step may also read `other`, whose opened
    /// inputs it reuses.
    #[track_caller]
    fn then_with(
        &self,
        name: &str,
        other: Option<&Self>,
        step: impl Fn(&mut Resolver, Relation) -> Result<Relation> + Send + Sync + 'static,
    ) -> Result<Self> {
        let caller = Location::caller();
        let Resolved { rows, resolver } = self.resolved()?;
        let mut resolver = resolver.clone();
        if let Some(other) = other {
            resolver.inputs.adopt(other.inputs()?);
        }

        let next = self
            .node
            .then(&self.session.environment(), step)
            .and_then(|node| Self::resolve(&self.session, node, resolver, Some(rows.clone())));
        // An insertion is a step that the engine adds, and the command line has no Rust to name.
        next.map_err(|error| match error {
            Error::Plan(why) | Error::Syntax(why)
                if name != "insert" && !self.session.environment().is_command_line =>
            {
                Error::Plan(format!(
                    "{name} at {}:{}: {why}",
                    caller.file(),
                    caller.line()
                ))
            }
            other => other,
        })
    }

    /// A DataFrame whose every use gives `error`.
    pub(crate) fn failed(session: &Session, error: Error) -> Self {
        let node_error = error.clone();
        Self {
            session: session.clone(),
            node: Node::source(None, move |_| Err(node_error.clone())),
            resolved: Err(error),
        }
    }

    fn resolved(&self) -> Result<&Resolved> {
        self.resolved.as_deref().map_err(Clone::clone)
    }

    pub(crate) fn node(&self) -> Node {
        self.node.clone()
    }

    /// The session that this DataFrame belongs to.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The names and types of the columns. Once a program has asked for them, they never change: a
    /// record that contradicts an inferred type is then an error.
    pub fn schema(&self) -> Result<Schema> {
        self.resolved()?.resolver.inputs.promise();
        Ok(Schema::from_arrow(self.arrow_schema()?.fields()))
    }

    /// The names of the columns.
    pub fn columns(&self) -> Result<Vec<String>> {
        Ok(self.resolved()?.rows.names())
    }

    /// The columns as Arrow's schema. Unlike [`schema`](Self::schema), it leaves inferred types
    /// free to change.
    pub(crate) fn arrow_schema(&self) -> Result<SchemaRef> {
        Ok(self.resolved()?.rows.schema())
    }

    pub(crate) fn inputs(&self) -> Result<&Inputs> {
        Ok(&self.resolved()?.resolver.inputs)
    }

    /// This DataFrame with its types inferred from all the data, for uses that cannot start over.
    pub(crate) fn settled(&self) -> Result<Self> {
        self.corrected(|_| true).unwrap_or_else(|| Ok(self.clone()))
    }

    /// This DataFrame resolved again, with the schema of each doubted input inferred from all its
    /// data. `None` if there is no such input whose schema may still change.
    fn corrected(
        &self,
        is_doubted: impl Fn(&fatwood_formats::Input) -> bool,
    ) -> Option<Result<Self>> {
        let resolver = &self.resolved.as_ref().ok()?.resolver;
        let inputs = resolver.inputs.corrected(is_doubted)?;
        Some(inputs.and_then(|inputs| {
            let resolver = Resolver::new(&resolver.environment, inputs);
            Self::resolve(&self.session, self.node(), resolver, None)
        }))
    }

    /// The origin of the column `name`, by which [`col`](Self::col) tells it from others of that
    /// name.
    fn origin_of(&self, name: &str) -> Option<Origin> {
        let Resolved { rows, resolver } = self.resolved().ok()?;
        let nearest = rows
            .columns
            .iter()
            .filter(|column| column.is_named(name))
            .min_by_key(|column| column.visibility);
        match nearest {
            Some(column) => resolver.origin(column),
            // Only the rest of the data may show the column.
            None => {
                let corrected = self.corrected(|input| input.description().may_lack_columns)?;
                corrected.ok()?.origin_of(name)
            }
        }
    }

    /// Plans the DataFrame for one action.
    fn plan(&self) -> Result<Plan> {
        let Resolved { rows, resolver } = self.resolved()?;
        if resolver.has_read_clock() {
            // `current_timestamp` is the time of the action, and not that of the step.
            let mut resolver = Resolver::new(&resolver.environment, resolver.inputs.clone());
            let rows = resolver.node(&self.node)?;
            let rows = resolver.finish(rows)?;
            return Plan::new(rows.plan.clone(), rows.schema());
        }
        let rows = resolver.clone().finish(rows.clone())?;
        Plan::new(rows.plan.clone(), rows.schema())
    }

    /// Describes the parsed, optimised and physical plans, and the stages and joins as far as
    /// estimates can tell. It runs no task.
    pub fn explain(&self) -> Result<String> {
        with_deep_stack(|| self.session.environment().planner().explain(&self.plan()?))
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
                    .compile(&rows.plan()?, together)
            });
            consume(compiled?)
        })
    }

    /// Runs the DataFrame, and tells what each stage and operator did, and what was decided between
    /// them.
    pub(crate) fn analyze(&self) -> Result<String> {
        self.until_types_fit(&|rows| {
            with_deep_stack(|| rows.session.environment().planner().analyze(&rows.plan()?))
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
            None => Err(error),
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
