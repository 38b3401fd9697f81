//! A lazy table: how it starts, grows by a step, and runs.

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
use datafusion::arrow::datatypes::SchemaRef;
pub use grouped::Grouped;
pub(crate) use grouped::grouped_by;
pub use joins::Join;
pub use nulls::Missing;

use crate::{
    Error, Result, Schema, Session,
    compile::{self, Compiled},
    plan::Plan,
    resolve::{Inputs, Node, Origin, Relation, Resolver},
    run::conflict,
    syntax::with_deep_stack,
};

/// For rows whose number nothing tells.
pub(crate) const GUESSED_ROWS: f64 = 1e6;

/// Rows with named, typed columns: a plan, of which nothing runs until an action asks for its rows.
///
/// It never changes, and cloning it is cheap. Each step checks its names and types at once, and
/// gives a new DataFrame.
///
/// ```
/// use fatwood_sql::prelude::*;
///
/// let session = Session::local()?;
/// let trips = session.create_data_frame([("Oslo", 4), ("Lima", 9), ("Oslo", 7)], "city STRING, km INT")?;
/// let cities = trips.filter(col("km").lt(8))?.group_by(["city"]).count()?.collect()?;
/// assert_eq!(cities[0].to_string(), "[Oslo,2]");
/// # Ok::<(), fatwood_sql::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing runs until the rows are asked for"]
pub struct DataFrame {
    pub(crate) session: Session,
    node: Node,
    /// Only [`Dataset::into_df`](crate::Dataset::into_df) leaves an error here, for the next step
    /// to give.
    resolved: Result<Arc<Resolved>>,
}

struct Resolved {
    rows: Relation,
    /// As it was when it had made them, so that the next step need not start over.
    resolver: Resolver,
}

/// Dropping a plan recurses as deep as it is.
impl Drop for Resolved {
    fn drop(&mut self) {
        let nothing = crate::resolve::one_row().expect("it has no input").plan;
        with_deep_stack(|| self.rows.plan = nothing);
    }
}

impl DataFrame {
    pub(crate) fn start(session: &Session, node: Node) -> Result<Self> {
        Self::unchecked(session, node)?.check_options()
    }

    pub(crate) fn unchecked(session: &Session, node: Node) -> Result<Self> {
        Self::resolve(
            session,
            node,
            Resolver::new(&session.environment(), Inputs::default()),
            None,
        )
    }

    /// Fails if the session offers its inputs an option that none knows.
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

    /// Only the last step of `node`, if `input` is what the one before gave.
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
            // It may name a column, or need a type, that only the rest of the data shows.
            Err(Error::Plan(why)) => {
                let inputs = resolver
                    .inputs
                    .corrected(|input| input.description().may_lack_columns)
                    .ok_or(Error::Plan(why))??;
                Self::resolve(
                    session,
                    node,
                    Resolver::new(&resolver.environment, inputs),
                    None,
                )
            }
            Err(other) => Err(other),
        }
    }

    /// One more step. An error names it, and the line that wrote it.
    #[track_caller]
    pub(crate) fn then(
        &self,
        name: &str,
        step: impl Fn(&mut Resolver, Relation) -> Result<Relation> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_with(name, None, step)
    }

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

    pub(crate) fn failed(session: &Session, error: Error) -> Self {
        let again = error.clone();
        Self {
            session: session.clone(),
            node: Node::source(None, move |_| Err(again.clone())),
            resolved: Err(error),
        }
    }

    fn resolved(&self) -> Result<&Resolved> {
        self.resolved.as_deref().map_err(Clone::clone)
    }

    pub(crate) fn node(&self) -> Node {
        self.node.clone()
    }

    /// The session that it belongs to.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Its columns. Once a program has asked, they never change: a record that contradicts an
    /// inferred type is then an error.
    pub fn schema(&self) -> Result<Schema> {
        self.resolved()?.resolver.inputs.promise();
        Ok(Schema::from_arrow(self.arrow_schema()?.fields()))
    }

    /// The names of its columns.
    pub fn columns(&self) -> Result<Vec<String>> {
        Ok(self.resolved()?.rows.names())
    }

    pub(crate) fn arrow_schema(&self) -> Result<SchemaRef> {
        Ok(self.resolved()?.rows.schema())
    }

    pub(crate) fn inputs(&self) -> Result<&Inputs> {
        Ok(&self.resolved()?.resolver.inputs)
    }

    /// The same, with types that rest on all the data. It is for uses that cannot start over.
    pub(crate) fn settled(&self) -> Result<Self> {
        self.corrected(|_| true).unwrap_or_else(|| Ok(self.clone()))
    }

    fn corrected(
        &self,
        is_doubted: impl Fn(&fatwood_formats::Input) -> bool,
    ) -> Option<Result<Self>> {
        let resolver = &self.resolved.as_ref().ok()?.resolver;
        let inputs = resolver.inputs.corrected(is_doubted)?;
        Some(inputs.and_then(|inputs| {
            Self::resolve(
                &self.session,
                self.node(),
                Resolver::new(&resolver.environment, inputs),
                None,
            )
        }))
    }

    fn origin_of(&self, name: &str) -> Option<Origin> {
        let Resolved { rows, resolver } = self.resolved().ok()?;
        match rows
            .columns
            .iter()
            .filter(|column| column.is_named(name))
            .min_by_key(|column| column.reach)
        {
            Some(column) => resolver.origin(column),
            // Only the rest of the data may show the column.
            None => self
                .corrected(|input| input.description().may_lack_columns)?
                .ok()?
                .origin_of(name),
        }
    }

    fn plan(&self) -> Result<Plan> {
        let Resolved { rows, resolver } = self.resolved()?;
        if resolver.has_read_clock() {
            // `current_timestamp` is the time of the action, and not that of the step.
            let mut resolver = Resolver::new(&resolver.environment, resolver.inputs.clone());
            let rows = resolver.node(&self.node)?;
            return Plan::new(&resolver.finish(rows)?);
        }
        Plan::new(&resolver.clone().finish(rows.clone())?)
    }

    /// Its plans, parsed, optimised and physical, and its stages and joins as far as estimates can
    /// tell. It runs no task.
    pub fn explain(&self) -> Result<String> {
        with_deep_stack(|| compile::explain(&self.session.environment(), &self.plan()?))
    }

    /// Compiles it and gives it to `consume`. If a record contradicts a sampled schema, it starts
    /// over with one that is inferred from all of that input.
    ///
    /// Rows that agree on the columns `together` are in neighbouring partitions, and mostly in one.
    pub(crate) fn run<R>(
        &self,
        together: &[String],
        consume: impl Fn(Compiled) -> Result<R>,
    ) -> Result<R> {
        self.until_types_fit(&|rows| {
            let compiled = with_deep_stack(|| {
                compile::compile(&rows.session.environment(), &rows.plan()?, together)
            });
            consume(compiled?)
        })
    }

    /// Runs it, and tells what each stage and operator did, and what was decided between them.
    pub(crate) fn analyze(&self) -> Result<String> {
        self.until_types_fit(&|rows| {
            with_deep_stack(|| compile::analyze(&rows.session.environment(), &rows.plan()?))
        })
    }

    fn until_types_fit<R>(&self, run: &dyn Fn(&Self) -> Result<R>) -> Result<R> {
        match run(self) {
            Err(error) => {
                let file = conflict(&error).and_then(|conflict| conflict.path());
                let corrected = file.and_then(|file| self.corrected(|input| input.may_hold(file)));
                corrected.ok_or(error)??.until_types_fit(run)
            }
            outcome => outcome,
        }
    }
}

/// Its columns. It runs nothing.
impl fmt::Debug for DataFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.arrow_schema() {
            Ok(schema) => write!(f, "DataFrame[{}]", Schema::from_arrow(schema.fields())),
            Err(error) => write!(f, "DataFrame({error})"),
        }
    }
}
