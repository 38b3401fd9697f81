//! Recursive `WITH`, a round at a time.
//!
//! The driver holds the rows while they are few, which makes a round cheap. After that each round is a
//! stage, whose output can spill like any other.

use std::{collections::HashSet, sync::Arc};

use arrow::{
    array::{BooleanArray, RecordBatch},
    compute::filter_record_batch,
    row::{OwnedRow, RowConverter, SortField},
};
use fatwood_execution::{
    exchange::Route,
    logical_size,
    plan::{Aggregate, Join, JoinKind, Mode, Operator, Source},
    with_schema,
};
use fatwood_functions::{
    error::{Translate, failure},
    expr::Expr,
    semantics::normalised,
};
use fatwood_shuffle::internal::Reservation;

use super::{Compiler, Fragment, Kind, Node};
use crate::{Error, Result};

const MAX_ROUNDS: usize = 10_000;
/// The most bytes that the driver holds of one table, if that is within an eighth of its budget.
const MAX_HELD_BYTES: usize = 64 << 20;
/// What a row costs the set of those that have been seen, beyond its own bytes.
const SEEN_ROW_OVERHEAD: usize = 64;

/// A recursive table, and how far it has come.
struct Recursion<'a> {
    node: &'a Node,
    name: &'a str,
    is_distinct: bool,
    /// How many rounds have given rows.
    rounds: usize,
    rows: usize,
}

/// The rows of the first rounds, on the driver.
struct Held {
    batches: Vec<RecordBatch>,
    /// The same rows as bytes, if only distinct ones are wanted.
    seen: Option<(RowConverter, HashSet<OwnedRow>)>,
    reservation: Reservation,
    max_bytes: usize,
}

impl Compiler<'_> {
    /// Reads the latest round of the recursive table `name`, as `node`.
    pub(super) fn work_table(&self, node: &Node, name: &str) -> Result<Fragment> {
        match self.work_tables.get(name) {
            Some(round) => Ok(round.clone().renamed(&node.schema)),
            None => Err(Error::Plan(format!(
                "the recursive table {name} is used before its first rows"
            ))),
        }
    }

    /// Runs all the rounds of the recursive table `node`.
    pub(super) fn recursive(
        &mut self,
        node: &Node,
        name: &str,
        is_distinct: bool,
    ) -> Result<Fragment> {
        let mut recursion = Recursion {
            node,
            name,
            is_distinct,
            rounds: 0,
            rows: 0,
        };
        let title = recursion.title();
        let mut held = self.no_rows_held(&recursion)?;
        loop {
            let fragment = self.compile_round(&recursion)?;
            let batches = self.fetch(&format!("a round of {name}"), &fragment)?;
            let Some(new) = held.add(batches, node)? else {
                let so_far = self.rows_from_driver(&title, held.batches, &node.schema)?;
                return self.rounds_as_stages(recursion, so_far, fragment);
            };
            if new.is_empty() && (recursion.rounds > 0 || self.explanation.is_none()) {
                return self.rows_from_driver(&title, held.batches, &node.schema);
            }
            let round = self.rows_from_driver(&title, new, &node.schema)?;
            self.end_round(&mut recursion, round)?;
        }
    }

    fn no_rows_held(&self, recursion: &Recursion) -> Result<Held> {
        let mut seen = None;
        if recursion.is_distinct {
            let fields = recursion.node.schema.fields().iter();
            let fields = fields.map(|field| SortField::new(field.data_type().clone()));
            seen = Some((
                RowConverter::new(fields.collect()).planned()?,
                HashSet::new(),
            ));
        }
        let budget = &self.settings.context.resources().budget;
        Ok(Held {
            batches: Vec::new(),
            seen,
            reservation: budget.working(),
            max_bytes: MAX_HELD_BYTES.min(budget.limit() / 8),
        })
    }

    /// Runs the remaining rounds, of which `next` is the first, and gives their rows after those `so_far`.
    fn rounds_as_stages(
        &mut self,
        mut recursion: Recursion,
        so_far: Fragment,
        mut next: Fragment,
    ) -> Result<Fragment> {
        let node = recursion.node;
        let title = recursion.title();
        let mut parts = vec![so_far];
        loop {
            if recursion.is_distinct {
                let earlier = self.one_after_another(&title, &parts, &node.schema)?;
                next = self.unseen(node, next, earlier)?;
            }
            let output = self.exchange_reduced(&next, node, Route::Gather)?;
            if output.size().rows == 0.0 {
                return self.one_after_another(&title, &parts, &node.schema);
            }
            let round = output.by_map()?.renamed(&node.schema);
            parts.push(round.clone());
            self.end_round(&mut recursion, round)?;
            next = self.compile_round(&recursion)?;
        }
    }

    /// The distinct rows of `round` that are not among the `earlier` ones. Both have the columns of `node`.
    fn unseen(&mut self, node: &Node, round: Fragment, earlier: Fragment) -> Result<Fragment> {
        let schema = &node.schema;
        let round = self.one_after_another("a round", &[round], schema)?;
        let [round, earlier] = [("⟨round⟩", round), ("⟨earlier⟩", earlier)].map(|(name, rows)| {
            self.work_tables.insert(name.to_owned(), rows);
            Kind::WorkTable(name.to_owned()).over(Vec::new(), schema.clone())
        });

        let columns: Vec<Expr> = (0..node.width()).map(Expr::Column).collect();
        let distinct = Operator::Aggregate(Aggregate {
            mode: Mode::Complete,
            keys: columns.clone(),
            sets: Vec::new(),
            calls: Vec::new(),
        });
        let without_earlier = Operator::Join(Join {
            kind: JoinKind::LeftAnti,
            keys: [columns.clone(), columns],
            nulls_match: true,
            filter: None,
            columns: (0..node.width()).map(Source::Left).collect(),
        });
        let sides = vec![Kind::Operator(distinct).keeping_columns_of(round), earlier];
        self.compile(&Kind::Operator(without_earlier).over(sides, schema.clone()))
    }

    /// Compiles the next round, after forgetting all that rests on the one before.
    fn compile_round(&mut self, recursion: &Recursion) -> Result<Fragment> {
        let unaffected = self
            .subplans
            .iter()
            .filter(|subplan| {
                subplan
                    .work_tables
                    .iter()
                    .all(|used| used != recursion.name)
            })
            .map(|subplan| subplan.number);
        self.scalars = Arc::new(self.scalars.with_only(unaffected.clone()));
        self.materialized = Arc::new(self.materialized.with_only(unaffected));
        self.exchanges = Arc::default();
        self.compile_query(&recursion.node.inputs[usize::from(recursion.rounds > 0)])
    }

    /// Makes `round` the latest one, unless the table has gone on for too long.
    fn end_round(&mut self, recursion: &mut Recursion, round: Fragment) -> Result<()> {
        let name = recursion.name;
        let max_rows = self.settings.recursion_rows;
        recursion.rounds += 1;
        recursion.rows += round.at_most.rows as usize;
        if recursion.rounds > MAX_ROUNDS {
            return Err(failure(format!(
                "the recursive query {name} has not ended after {MAX_ROUNDS} rounds"
            )));
        }
        if recursion.rows > max_rows {
            return Err(failure(format!(
                "the recursive query {name} has given over {max_rows} rows; check that it ends, or raise the setting recursion_rows"
            )));
        }
        self.work_tables.insert(name.to_owned(), round);
        Ok(())
    }
}

impl Recursion<'_> {
    fn title(&self) -> String {
        format!("rows of {}", self.name)
    }
}

impl Held {
    /// Adds a round of the table `node`, and gives its new rows. If they are too many it adds none, and must
    /// not be given another round.
    fn add(
        &mut self,
        round: impl Iterator<Item = Result<RecordBatch>>,
        node: &Node,
    ) -> Result<Option<Vec<RecordBatch>>> {
        let mut new = Vec::new();
        for batch in round {
            let mut batch = with_schema(batch?, &node.schema)?;
            let mut seen_bytes = 0;
            if let Some((converter, seen)) = &mut self.seen {
                batch = unseen_rows(&batch, converter, seen)?;
                seen_bytes = logical_size(&batch) + SEEN_ROW_OVERHEAD * batch.num_rows();
            }
            self.reservation.grow(logical_size(&batch) + seen_bytes);
            if self.reservation.bytes() > self.max_bytes {
                self.seen = None;
                return Ok(None);
            }
            if batch.num_rows() > 0 {
                new.push(batch);
            }
        }
        self.batches.extend(new.iter().cloned());
        Ok(Some(new))
    }
}

/// The rows of `batch` that are not in `seen`, which then has them too.
fn unseen_rows(
    batch: &RecordBatch,
    converter: &RowConverter,
    seen: &mut HashSet<OwnedRow>,
) -> Result<RecordBatch> {
    let comparable = Vec::from_iter(batch.columns().iter().map(normalised));
    let rows = converter.convert_columns(&comparable).planned()?;
    let mut is_new = BooleanArray::builder(batch.num_rows());
    for row in rows.iter() {
        is_new.append_value(seen.insert(row.owned()));
    }
    filter_record_batch(batch, &is_new.finish()).planned()
}
