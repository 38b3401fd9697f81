//! What the Spark Connect server needs of a session, beside its public methods.

use std::{collections::BTreeMap, sync::Arc};

use fatwood_functions::{library::ForeignFunction, stack::with_deep_stack};
use parking_lot::Mutex;

use super::Run;
use crate::{
    DataFrame, Result, Session,
    environment::{Settings, TableFunction, Unresolved},
    parser::{GLOBAL_VIEWS, Merge, ast},
    plan::Operation,
};

/// Whether the temporary `view`, whose name is in lower case, is a global one.
pub(super) fn is_global(view: &str) -> bool {
    view.split_once('.')
        .is_some_and(|(database, _)| database == GLOBAL_VIEWS)
}

/// A session's global temporary views, which the other sessions of its application are given.
#[derive(Clone, Default)]
pub struct GlobalViews(BTreeMap<String, Unresolved>);

impl PartialEq for GlobalViews {
    fn eq(&self, other: &Self) -> bool {
        let mut pairs = self.0.values().zip(other.0.values());
        self.0.keys().eq(other.0.keys()) && pairs.all(|(one, other)| one.plan == other.plan)
    }
}

#[doc(hidden)]
impl Session {
    /// Marks this as a Spark client's session, and gives it Spark's habits but for the time zone.
    pub fn serve_spark_client(&self) -> Result<()> {
        self.change(|environment| {
            environment.is_spark_client = true;
            // A client is told of such settings in the answer to its own request.
            environment.has_ignored_setting = true;
        });
        self.set("double_quotes", "text")?;
        self.set("unaliased_columns", "spark")
    }

    /// What [`set_draw_seed`](Self::set_draw_seed) has set.
    pub fn draw_seed(&self) -> Option<u64> {
        self.environment().draw_seed
    }

    /// Gives the seed for calls such as `rand()` in later steps, so that a plan that is built twice draws
    /// the same values.
    pub fn set_draw_seed(&self, seed: Option<u64>) {
        if seed != self.draw_seed() {
            self.change(|environment| environment.draw_seed = seed);
        }
    }

    /// A session that starts as this one is now. A change to either leaves the other alone.
    pub fn fork(&self) -> Self {
        Self {
            context: self.context.clone(),
            environment: Arc::new(Mutex::new(self.environment())),
        }
    }

    /// The value of the setting `key`, which may be Spark's name for it. `None` if it is no setting.
    pub fn setting(&self, key: &str) -> Option<String> {
        let name = Settings::find(key).ok()?;
        self.environment().settings.written.get(name).cloned()
    }

    /// The database of the names that have none.
    pub fn current_database(&self) -> String {
        self.environment().database.clone()
    }

    /// Whether there is a temporary view of this name.
    pub fn has_temporary_view(&self, name: &str) -> bool {
        self.environment().views.contains_key(&name.to_lowercase())
    }

    /// The global temporary views.
    pub fn global_views(&self) -> GlobalViews {
        let mut views = self.environment().views.clone();
        views.retain(|name, _| is_global(name));
        GlobalViews(views)
    }

    /// Puts `views` in the place of the global temporary views.
    pub fn set_global_views(&self, views: &GlobalViews) {
        self.change(|environment| {
            environment.views.retain(|name, _| !is_global(name));
            environment.views.extend(views.0.clone());
        });
    }

    /// Has each cached table read its files again.
    pub fn refresh_cached_tables(&self) {
        self.recache();
    }

    /// Lets queries call `function` by this name.
    pub fn set_foreign_function(&self, name: &str, function: ForeignFunction) {
        self.change(|environment| {
            environment
                .foreign_functions
                .insert(name.to_lowercase(), function)
        });
    }

    /// Lets `FROM` call `function` by this name.
    pub fn set_table_function(&self, name: &str, function: TableFunction) {
        self.change(|environment| {
            environment
                .table_functions
                .insert(name.to_lowercase(), function)
        });
    }

    /// A range of numbers in this many partitions, or without that in as many as its size calls for.
    pub fn range_in(
        &self,
        start: i64,
        end: i64,
        step: i64,
        partitions: Option<usize>,
    ) -> Result<DataFrame> {
        let range = Operation::Range {
            start,
            end,
            step,
            partitions,
        };
        DataFrame::start(self, Unresolved::source(&self.environment(), range))
    }

    /// Plans a query that is already a syntax tree.
    pub fn query(&self, query: &ast::Query) -> Result<DataFrame> {
        Run::new(self)?.query(query)
    }

    /// Runs a `MERGE` that is already a syntax tree.
    pub fn merge(&self, merge: &Merge) -> Result<()> {
        with_deep_stack(|| Run::new(self)?.merge(merge))
    }
}
