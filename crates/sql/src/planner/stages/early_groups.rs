//! Eager aggregation: groups one side of a join before the join, where many of its rows share their keys.
//!
//! In `SELECT name, sum(amount) FROM sales JOIN shops USING (shop) GROUP BY name`, the sales are first
//! added up for each shop. The join then carries one state for each shop, and the aggregate above it merges
//! those. A state that meets several partners is merged once for each, just as its rows would have been.

use std::{collections::BTreeSet, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema};
use fatwood_execution::plan::{Aggregate, AggregateCall, Join, JoinKind, Mode, Operator, Source};
use fatwood_functions::{
    error::Translate,
    expr::{Expr, Operation},
};

use super::{
    Compiler, Kind, Node, Rule,
    graph::{Graph, picked},
    join::{LEFT, RIGHT},
    side::hint_of,
};
use crate::Result;

/// Grouping first pays only if a group has so many rows.
const MIN_ROWS_PER_GROUP: f64 = 6.0;

/// So many groups fit the processor's cache, and so cost less for each row than the join would.
const CACHED_GROUPS: f64 = 32_768.0;

/// The most digits of a decimal of which ten billion rows can be added up without an overflow.
const SAFELY_SUMMED_DIGITS: u8 = 28;

/// An aggregate directly over a join whose right side has all the values that it aggregates.
struct OverJoin {
    aggregate: Aggregate,
    join: Join,
    left: Node,
    right: Node,
}

impl Compiler<'_> {
    /// `node`, which runs `aggregate`, as two aggregates with a join between them. `None` if it is not over a
    /// join, or that would not pay.
    pub(super) fn with_groups_beneath_join(
        &mut self,
        node: &Node,
        aggregate: &Aggregate,
    ) -> Result<Option<Node>> {
        if !self.is_enabled(Rule::OrderJoins) {
            return Ok(None);
        }
        for side in [LEFT, RIGHT] {
            if let Some(over_join) = OverJoin::of(&node.inputs[0], aggregate, side)
                && self.pays_to_group_first(&over_join)
            {
                let decision = "one side of a join is grouped before it".to_owned();
                self.record_decision(Rule::OrderJoins, decision);
                return over_join.in_two_levels(node).map(Some);
            }
        }
        Ok(None)
    }

    fn pays_to_group_first(&mut self, over_join: &OverJoin) -> bool {
        let left = self.estimates.of(&over_join.left);
        let right = self.estimates.of(&over_join.right);
        let distinct = |column: usize| right.columns[column].distinct;
        let groups: f64 = over_join.lower_keys().into_iter().map(distinct).product();

        let keeps_most_rows = left.pairs(&right, &over_join.join.keys) >= right.rows / 2.0;
        let has_large_groups = right.rows >= MIN_ROWS_PER_GROUP * groups.max(1.0);
        let is_cheap = groups <= CACHED_GROUPS || over_join.groups_by_join_key();
        keeps_most_rows && has_large_groups && is_cheap
    }
}

impl OverJoin {
    /// `aggregate` and the join that is its `input`, turned so that `side` is on the right. `None` if
    /// grouping that side first could change the result.
    fn of(mut input: &Node, aggregate: &Aggregate, side: usize) -> Option<Self> {
        let picked = picked(input);
        if picked.is_some() {
            input = &input.inputs[0];
        }
        let mut join = input.as_hash_join()?.clone();
        if let Some(picked) = picked {
            join.columns = picked.iter().map(|&column| join.columns[column]).collect();
        }
        if side == LEFT {
            join = join.swapped([input.inputs[LEFT].width(), input.inputs[RIGHT].width()]);
        }
        let over_join = Self {
            aggregate: aggregate.clone(),
            join,
            left: input.inputs[1 - side].clone(),
            right: input.inputs[side].clone(),
        };

        // An aggregate between joins would keep them from being reordered.
        let is_free =
            input.inputs.iter().all(|input| hint_of(input).is_none()) && Graph::of(input).is_none();
        let is_grouped = over_join.right.as_aggregate().is_some();
        (is_free && !is_grouped && over_join.can_group_first()).then_some(over_join)
    }

    fn can_group_first(&self) -> bool {
        use JoinKind::*;
        let Self {
            aggregate, join, ..
        } = self;
        let mut keys = aggregate.keys.iter().chain(join.keys.iter().flatten());
        // One group may have both zeros of a float, which a key's function can tell apart.
        let is_exact = |column: usize| {
            let data_type = self.right.schema.field(column).data_type();
            !data_type.is_floating() && !data_type.is_nested()
        };
        matches!(join.kind, Inner | Left | Right | Full)
            && join.filter.is_none()
            && aggregate.sets.is_empty()
            && !keys.any(Expr::is_volatile)
            && self
                .key_sources()
                .any(|source| matches!(source, Source::Left(_)))
            && self.lower_keys().into_iter().all(is_exact)
            && !self.lower_keys().is_empty()
            && aggregate.calls.iter().all(|call| self.can_move(call))
    }

    /// Whether `call` can be started beneath the join, where it also sees the rows that have no partner.
    fn can_move(&self, call: &AggregateCall) -> bool {
        let is_on_right = |&column: &usize| matches!(self.join.columns[column], Source::Right(_));
        let is_safe = |value: &Expr| {
            value.is_harmless() && !value.is_volatile() && value.columns().iter().all(is_on_right)
        };
        let may_overflow = matches!(
            call.input_types[..],
            [DataType::Decimal128(digits, _)] if digits > SAFELY_SUMMED_DIGITS
        );
        // The nulls beside a left row that has no partner must count for nothing.
        let skips_padding = !self.join.kind.tracks_left() || call.inputs().all(passes_nulls_on);
        call.can_be_split()
            && call.inputs().chain(&call.filter).all(is_safe)
            && !may_overflow
            && skips_padding
    }

    /// Where each column that the aggregate's keys use comes from.
    fn key_sources(&self) -> impl Iterator<Item = Source> {
        let columns = self.aggregate.keys.iter().flat_map(Expr::columns);
        columns.map(|column| self.join.columns[column])
    }

    /// Whether the aggregate groups by all keys of one side of the join. It then has no fewer groups than
    /// the lower one would.
    fn groups_by_join_key(&self) -> bool {
        let bare_keys = self.aggregate.keys.iter().filter_map(Expr::as_column);
        let sources: Vec<Source> = bare_keys.map(|column| self.join.columns[column]).collect();
        let has = |source: Option<Source>| source.is_some_and(|source| sources.contains(&source));
        self.join.key_pairs().all(|(left, right)| {
            has(left.as_column().map(Source::Left)) || has(right.as_column().map(Source::Right))
        })
    }

    /// The columns of the right side that the join's keys or the aggregate's use, in order.
    fn lower_keys(&self) -> Vec<usize> {
        let mut columns: BTreeSet<usize> = self.join.keys[RIGHT]
            .iter()
            .flat_map(Expr::columns)
            .collect();
        for source in self.key_sources() {
            if let Source::Right(column) = source {
                columns.insert(column);
            }
        }
        columns.into_iter().collect()
    }

    /// The right side's groups, with the state of each call after their keys.
    fn lower_aggregate(&self) -> Result<Node> {
        let on_right = |value: &Expr| {
            value.renumbered(|column| match self.join.columns[column] {
                Source::Right(column) => column,
                _ => unreachable!("a call uses only the right side"),
            })
        };
        let keys: Vec<Expr> = self.lower_keys().into_iter().map(Expr::Column).collect();
        let mut fields: Vec<Field> = keys
            .iter()
            .map(|key| key.field(&self.right.schema))
            .collect();
        let mut calls = Vec::new();
        for call in &self.aggregate.calls {
            let call = AggregateCall {
                arguments: call.arguments.iter().map(on_right).collect(),
                filter: call.filter.as_ref().map(on_right),
                ..call.lower_level()
            };
            fields.push(Field::new("state", call.result_type().planned()?, true));
            calls.push(call);
        }
        let lower = Operator::Aggregate(Aggregate {
            mode: Mode::Complete,
            keys,
            sets: Vec::new(),
            calls,
        });
        Ok(Kind::Operator(lower).over(vec![self.right.clone()], Arc::new(Schema::new(fields))))
    }

    /// The upper aggregate, over the join of the left side and the lower one. It stands in for `node`.
    fn in_two_levels(self, node: &Node) -> Result<Node> {
        let groups = self.lower_aggregate()?;
        let lower_keys = self.lower_keys();
        let among_keys = |column: usize| lower_keys.partition_point(|&key| key < column);

        // The new join gives the columns that the upper keys use, and then the states.
        let used: BTreeSet<usize> = self.aggregate.keys.iter().flat_map(Expr::columns).collect();
        let mut join = self.join.clone();
        join.columns.clear();
        for &column in &used {
            join.columns.push(match self.join.columns[column] {
                Source::Right(column) => Source::Right(among_keys(column)),
                other => other,
            });
        }
        join.columns
            .extend((lower_keys.len()..groups.width()).map(Source::Right));
        for key in &mut join.keys[RIGHT] {
            *key = key.renumbered(among_keys);
        }
        let mut fields = Vec::new();
        for source in &join.columns {
            let field = match *source {
                Source::Left(column) => self.left.schema.field(column),
                Source::Right(column) => groups.schema.field(column),
                Source::Mark => unreachable!("a join that gives pairs has no mark"),
            };
            fields.push(field.clone().with_nullable(true));
        }
        let joined = Kind::Operator(Operator::Join(join))
            .over(vec![self.left, groups], Arc::new(Schema::new(fields)));

        let mut upper = self.aggregate;
        for key in &mut upper.keys {
            *key = key.renumbered(|column| used.range(..column).count());
        }
        for (position, call) in upper.calls.iter_mut().enumerate() {
            *call = call.upper_level(used.len() + position);
        }
        Ok(Kind::Operator(Operator::Aggregate(upper)).over(vec![joined], node.schema.clone()))
    }
}

/// Whether `value` is a column, perhaps with casts, and so is null in a row of nulls.
fn passes_nulls_on(value: &Expr) -> bool {
    match value.as_application() {
        Some((Operation::Cast { .. }, [inner])) => passes_nulls_on(inner),
        _ => value.as_column().is_some(),
    }
}
