//! From the unresolved plan to a logical plan: names are looked up, and types settled.
//! [`plan`] is the way in.
//!
//! Each column of a plan has a name that no other has, so DataFusion never sees two alike, or one
//! in another case. What the user calls it is in its [`Attribute`].

mod aggregate;
mod as_of;
mod calls;
mod closures;
mod columns;
mod earlier_columns;
mod expr;
mod followed_by;
mod from;
mod generators;
mod group;
mod having;
mod hints;
mod input_order;
mod inputs;
mod insert;
mod items;
mod join;
mod literal;
mod named_arguments;
mod names;
mod nulls;
mod origins;
mod pipes;
mod pivot;
mod plan;
mod projection;
mod query;
mod records;
mod relation;
mod rewrite;
mod select;
mod sets;
mod spark_names;
mod sql_functions;
mod struct_updates;
mod subquery;
mod table_functions;
mod tables;
mod time_windows;
mod ungrouped;
mod wildcards;
mod windows;
mod with;
mod written_calls;

use std::{collections::HashMap, sync::Arc};

pub(crate) use calls::unknown_function;
use datafusion_common::Column;
use datafusion_expr::Expr;
use fatwood_functions::{
    library::{CallContext, Clock, Seeds},
    semantics::Typed,
};
pub(crate) use from::one_row;
use indexmap::IndexMap;
pub(crate) use inputs::Inputs;
pub(crate) use insert::cast_to_column;
use items::item_name;
use names::Scope;
use relation::Attribute;
pub(crate) use relation::Relation;
use select::Selection;
pub use spark_names::spark_name;
use sqlparser::tokenizer::Span;
pub use struct_updates::UPDATE_FIELDS;
pub(crate) use written_calls::WrittenCall;

use crate::{Error, Result, environment::Environment, logical::Strategy};

/// How deep views, `WITH` tables and parameters may be defined in terms of each other.
const MAX_DEPTH: usize = 200;
/// How often one query may use views, `WITH` tables and parameters in all.
const MAX_EXPANSIONS: usize = 20_000;

/// Turns unresolved plans and their syntax trees into logical plans. Each file of this module adds
/// the methods for one part of the language.
#[derive(Clone)]
pub(crate) struct Analyzer {
    pub environment: Arc<Environment>,
    pub inputs: Inputs,
    clock: Arc<Clock>,
    seeds: Arc<Seeds>,
    /// What is known of each column beside its type. A column that only passes another on has the
    /// same entry as its source.
    provenance: HashMap<Column, origins::Provenance>,
    /// Whether the select list in hand calls an aggregate. A function such as `typeof` leaves no
    /// trace of the call.
    has_met_aggregate: bool,
    /// The aggregates that the subqueries of the `HAVING` in hand use, each with its column.
    outer_aggregates: IndexMap<Expr, Column>,
    /// How often each name has been given out.
    name_counts: HashMap<String, usize>,
    lexical: Lexical,
    /// The columns of the queries around the plan in hand, if that is a DataFrame in a subquery.
    enclosing: Vec<Vec<Attribute>>,
    /// Whether the next select list is to leave the columns that it does not select in the plan.
    keeps_unselected: bool,
    /// How many calls of [`Self::expand_definition`] are under way, as for a view within a view.
    depth: usize,
    /// How many definitions have been planned. Each use of a view or a `WITH` table counts.
    expansions: usize,
    /// The calls that are being looked for, once a query has failed in one.
    call_search: Option<written_calls::CallSearch>,
}

/// What surrounds a piece of a query. A view sees none of it.
#[derive(Clone, Default)]
struct Lexical {
    /// The columns of the enclosing queries, the nearest last.
    outer: Vec<Vec<Attribute>>,
    /// The `WITH` tables that can be named, the nearest last.
    common_tables: Vec<Arc<with::CommonTable>>,
    /// The parameters of the enclosing lambdas, by their names in lower case.
    lambdas: Vec<(String, Typed)>,
    /// The arguments of the function in SQL whose body this is.
    arguments: Option<Arc<sql_functions::Arguments>>,
    /// The call of `window` or `session_window` in the nearest `SELECT` that has one, and its column.
    time_window: Option<Arc<(String, Typed)>>,
    /// How tables are to be joined, by their names in lower case.
    hints: Vec<(String, Strategy)>,
    /// A pivot's condition on every aggregate.
    only_where: Option<Expr>,
    /// How many queries enclose the nearest `HAVING`, inside its condition.
    having_depth: Option<usize>,
    /// The rows that come through the pipe, inside a step after `|>`.
    piped: Option<Arc<Relation>>,
    /// What relative paths start from, if not the working folder.
    folder: Option<String>,
}

impl Analyzer {
    pub fn new(environment: &Arc<Environment>, inputs: Inputs) -> Self {
        Self {
            environment: environment.clone(),
            inputs,
            clock: Arc::new(Clock::start()),
            seeds: Arc::new(Seeds::new(fastrand::u64(..))),
            provenance: HashMap::new(),
            has_met_aggregate: false,
            outer_aggregates: IndexMap::new(),
            name_counts: HashMap::new(),
            lexical: Lexical::default(),
            enclosing: Vec::new(),
            keeps_unselected: false,
            depth: 0,
            expansions: 0,
            call_search: None,
        }
    }

    /// What built-in functions depend on beside their arguments: the time zone, the clock, the
    /// random seeds and the database.
    fn call_context(&self) -> CallContext {
        CallContext {
            zone: self.environment.settings.zone.clone(),
            clock: self.clock.clone(),
            seeds: self.seeds.clone(),
            database: self.environment.database.clone(),
        }
    }

    /// A copy of this analyzer for a subquery, whose steps may use the columns of `outer`.
    pub fn inside(&self, outer: &Relation) -> Self {
        let mut inner = self.clone();
        inner.enclosing.push(outer.columns.clone());
        inner
    }

    /// Whether anything that has been resolved holds the current time, as `now()` does.
    pub fn has_read_clock(&self) -> bool {
        self.clock.is_read()
    }

    /// A column whose name resembles `name`, and differs from that of every other column.
    fn fresh(&mut self, name: &str) -> Column {
        let prefix: String = name.to_lowercase().chars().take(40).collect();
        let stem = prefix.replace(['.', '#', '\0'], "_");
        let uses = self.name_counts.entry(stem.clone()).or_insert(0);
        *uses += 1;

        if *uses == 1 && !stem.starts_with("__") && !stem.is_empty() {
            Column::new_unqualified(stem)
        } else {
            Column::new_unqualified(format!("{stem}#{uses}"))
        }
    }

    /// Runs `plan`, which resolves the definition of `name`. Fails if definitions are nested too
    /// deeply, or have been used too often.
    fn expand_definition<R>(
        &mut self,
        name: &str,
        plan: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        if self.depth >= MAX_DEPTH {
            return Err(Error::Plan(format!(
                "{name} is defined in terms of itself, or through over {MAX_DEPTH} others"
            )));
        }
        if self.expansions >= MAX_EXPANSIONS {
            return Err(Error::Plan(format!(
                "the query uses views and WITH tables over {MAX_EXPANSIONS} times; \
                 write AS MATERIALIZED for those that it repeats"
            )));
        }
        self.expansions += 1;
        self.depth += 1;
        let planned = plan(self);
        self.depth -= 1;
        planned
    }

    /// Runs `work` in the lexical surroundings as `change` leaves them, and then restores them.
    fn within<R>(
        &mut self,
        change: impl FnOnce(&mut Lexical),
        work: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let before = self.lexical.clone();
        change(&mut self.lexical);
        let outcome = work(self);
        self.lexical = before;
        outcome
    }
}

fn unsupported<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(Error::Plan(format!("not supported: {what}")))
}

/// Adds the line and column of `span` to an error that has none, before its advice.
fn placed(error: Error, span: Span) -> Error {
    match error {
        Error::Plan(message) if span.start.line > 0 && !message.contains(" at line ") => {
            let (cause, advice) = message.split_at(message.find("; ").unwrap_or(message.len()));
            Error::Plan(format!(
                "{cause} at line {}, column {}{advice}",
                span.start.line, span.start.column
            ))
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use crate::{Session, api::answer};

    #[test]
    fn no_clause_is_ignored() {
        const DAYS: &str = "(VALUES (DATE '2020-01-01')) t(d)";
        for (sql, part) in [
            (
                "SELECT count(*) OVER (w PARTITION BY id) FROM range(2) WINDOW w AS (ORDER BY id)",
                "no PARTITION BY",
            ),
            ("SELECT explode(DISTINCT array(1, 1))", "no DISTINCT"),
            (
                "SELECT explode(array(1)) FILTER (WHERE false)",
                "no DISTINCT",
            ),
            ("SELECT explode(array(1)) OVER ()", "no DISTINCT"),
            (
                "SELECT * FROM range(1) LATERAL VIEW explode(DISTINCT array(1, 1)) t AS n",
                "no DISTINCT",
            ),
            (
                "SELECT * FROM explode(array(1)) WITH ORDINALITY",
                "not supported",
            ),
            (
                "SELECT * FROM explode(array(1, 2)) TABLESAMPLE (1 ROWS)",
                "not supported",
            ),
            ("SELECT SAFE_CAST('1' AS INT)", "not supported"),
            (
                "SELECT * FROM range(0, 3, 1, -1)",
                "the number of partitions",
            ),
            (
                "SELECT count(*) OVER (ORDER BY id RANGE NULL PRECEDING) FROM range(2)",
                "must not be null",
            ),
            (
                &*format!("SELECT count(*) OVER (ORDER BY d RANGE NULL PRECEDING) FROM {DAYS}"),
                "must not be null",
            ),
            (
                &*format!(
                    "SELECT count(*) OVER (ORDER BY d RANGE 4294967296 PRECEDING) FROM {DAYS}"
                ),
                "too large",
            ),
        ] {
            assert!(answer(sql).contains(part), "{sql}: {}", answer(sql));
        }
    }

    #[test]
    fn the_largest_limit_keeps_all_rows() {
        assert_eq!(
            answer(&format!(
                "SELECT * FROM range(2) WHERE id > 0 LIMIT {}",
                i64::MAX
            )),
            "[1]"
        );
    }

    #[test]
    fn a_function_of_the_program_hides_a_generator() {
        let session = Session::local().unwrap();
        session
            .register_function("stack", |height: i64| height + 1)
            .unwrap();
        assert_eq!(session.answer("SELECT stack(1)"), "[2]");
    }

    /// Spark refuses these. The expected rows are DuckDB's.
    #[test]
    fn a_subquery_may_use_the_outer_rows_only_through_a_subquery_of_its_own() {
        let scalar = "SELECT a.id, (SELECT min(b.id) FROM range(4) b \
            WHERE b.id > (SELECT max(c.id) FROM range(4) c WHERE c.id < a.id)) \
            FROM range(4) a ORDER BY 1";
        let expected = "VALUES (0, NULL), (1, 1), (2, 2), (3, 3)";
        assert_eq!(answer(scalar), answer(expected));

        let not_in = "SELECT a.id FROM range(4) a WHERE a.id + 1 NOT IN (SELECT b.id FROM range(4) b \
            WHERE EXISTS (SELECT 1 FROM range(4) c WHERE c.id = b.id AND a.id > 1)) ORDER BY 1";
        assert_eq!(answer(not_in), answer("VALUES (0), (1), (3)"));
    }
}
