//! Run-time filters: the keys of a join's finished side, carried down the other side's plan to its
//! scans.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, new_empty_array},
        compute::{concat, filter, is_not_null},
    },
    common::{JoinSide, JoinType, NullEquality},
    physical_expr_common::physical_expr::is_volatile,
    physical_plan::{
        ChildrenPropertiesMode, ReplaceChildrenOptions, aggregates::AggregateExec,
        joins::HashJoinExec, projection::ProjectionExec,
    },
};

use super::{
    Compiler, Expr, Node, Rule,
    columns::{anonymous, as_column},
    estimate::Values,
    side::Side,
};
use crate::{
    Result,
    error::Translate,
    operators::{Step, output_columns},
    plan::{self, ConcatExec, ScanExec, StepExec},
    run::{KeySet, Sieve},
};

/// The driver makes the set, on one thread.
const MOST_KEYS: f64 = 8e6;
const MOST_PASSED: f64 = 0.75;

/// A sieve on its way down.
#[derive(Clone)]
struct Sinking {
    sieve: Sieve,
    keys: Values,
    /// Those of the side that the keys come from.
    rows: f64,
}

impl Compiler {
    /// Whether the values of `key` in `source` seem likely to spare some scan beneath `column` of
    /// `target` many rows.
    pub(super) fn is_worth_sieving(
        &mut self,
        source: &Node,
        key: &Expr,
        target: &Node,
        column: usize,
    ) -> bool {
        let estimate = self.estimates.of(source);
        let data_type = target.schema().field(column).data_type().clone();
        if !self.may(Rule::RuntimeFilters)
            || !KeySet::supports(&data_type)
            || estimate.rows > MOST_KEYS
            || is_volatile(key)
        {
            return false;
        }
        let sieve = Sieve {
            column,
            keys: Arc::new(KeySet::new(&new_empty_array(&data_type))),
            is_strict: false,
        };
        self.sunk(
            target,
            Sinking {
                sieve,
                keys: estimate.values_of(key),
                rows: estimate.rows,
            },
        )
        .is_some()
    }

    /// `target`, with scans that may drop the rows whose `column` is no value of `key` in `source`,
    /// which has run.
    pub(super) fn sieved(
        &mut self,
        source: &Side,
        key: &Expr,
        target: &Node,
        column: usize,
    ) -> Result<Node> {
        // Keys that another attempt might not repeat would drop rows that then have a partner.
        let Some(ran) = source.ran.as_ref().filter(|ran| ran.is_repeatable()) else {
            return Ok(target.clone());
        };
        if !self.is_worth_sieving(&source.origin, key, target, column) {
            return Ok(target.clone());
        }
        let known = (ran.stage(), anonymous(key, |column| column));
        let keys = match self.key_sets.get(&known) {
            Some(keys) => keys.clone(),
            None => Arc::new(KeySet::new(&self.keys_of(source, key)?)),
        };
        self.key_sets.insert(known, keys.clone());
        let mut estimate = (*self.estimates.of(&source.origin)).clone();
        let mut values = estimate.values_of(key);
        if let Some(count) = keys.exact_count().filter(|_| self.explanation.is_none()) {
            values.distinct = count as f64;
            as_column(key)
                .into_iter()
                .for_each(|column| estimate.columns[column] = values);
        }
        let sinking = Sinking {
            sieve: Sieve {
                column,
                keys,
                is_strict: false,
            },
            keys: values,
            rows: estimate.rows,
        };
        self.estimates.note(&source.origin, estimate);
        let Some(sieved) = self.sunk(target, sinking) else {
            return Ok(target.clone());
        };
        let name = target.schema().field(column).name().clone();
        let decision = format!(
            "scans keep {name} only among the {:.0} keys of stage {}",
            values.distinct,
            ran.stage()
        );
        self.decided(Rule::RuntimeFilters, decision);
        Ok(sieved)
    }

    fn keys_of(&mut self, source: &Side, key: &Expr) -> Result<ArrayRef> {
        let plan = ProjectionExec::try_new(
            [(key.clone(), "key".to_owned())],
            source.fragment.plan.clone(),
        )
        .planned()?;
        let keys = source.fragment.clone().with_plan(Arc::new(plan));
        let mut parts = vec![new_empty_array(keys.plan.schema().field(0).data_type())];
        for batch in self.fetch("keys for a run-time filter", &keys)? {
            let part = batch?.column(0).clone();
            parts.push(if part.null_count() > 0 {
                filter(&part, &is_not_null(&part).planned()?).planned()?
            } else {
                part
            });
        }
        concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref))).planned()
    }

    /// `None` if it reaches no scan that it would help.
    fn sunk(&mut self, node: &Node, sinking: Sinking) -> Option<Node> {
        if let Some(scan) = node.downcast_ref::<ScanExec>() {
            let own = self.estimates.of(node).columns[sinking.sieve.column];
            let Sinking { sieve, keys, rows } = sinking;
            // A side that is not much smaller, and has lost no keys to a filter, probably has them
            // all.
            let domain = if rows * 16.0 < own.table_rows {
                own.domain
            } else {
                own.domain.min(keys.domain)
            };
            let helps = own.table_rows >= 2.0 * rows
                && keys.distinct < MOST_PASSED * domain
                && scan.scan.limit.is_none();
            let mut sieved = helps.then(|| scan.clone())?;
            sieved.sieves.push((sieve, keys));
            return Some(Arc::new(sieved));
        }
        let mut children: Vec<Node> = node.children().into_iter().cloned().collect();
        let mut reached = 0;
        for (child, column) in
            sources(node, sinking.sieve.column).filter(|_| node.fetch().is_none())?
        {
            let mut sinking = sinking.clone();
            (sinking.sieve.column, sinking.sieve.is_strict) = (
                column,
                sinking.sieve.is_strict || node.is::<AggregateExec>(),
            );
            if let Some(sieved) = self.sunk(&children[child], sinking) {
                children[child] = sieved;
                reached += 1;
            }
        }
        // The rows of one group may come from any part of a union.
        let needed = if sinking.sieve.is_strict && node.is::<ConcatExec>() {
            children.len()
        } else {
            1
        };
        let keep = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep);
        (reached >= needed).then(|| node.clone().replace_children(children, keep).ok())?
    }
}

/// The children and their columns in which dropping a value drops only rows that have this value in
/// `column` of `node`.
fn sources(node: &Node, column: usize) -> Option<Vec<(usize, usize)>> {
    if let Some(step) = Step::of(node) {
        // Random numbers and row numbers depend on the rows before.
        (!step.values.iter().chain(&step.filter).any(is_volatile)).then_some(())?;
        Some(vec![(0, as_column(&step.values[column])?)])
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let arguments = aggregate
            .aggr_expr()
            .iter()
            .flat_map(|function| function.expressions());
        let mut all = arguments
            .chain(aggregate.group_expr().input_exprs())
            .chain(aggregate.filter_expr().iter().flatten().cloned());
        (!aggregate.group_expr().has_grouping_set() && !all.any(|expr| is_volatile(&expr)))
            .then_some(())?;
        Some(vec![(
            0,
            as_column(&aggregate.group_expr().expr().get(column)?.0)?,
        )])
    } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        let origin = output_columns(join).swap_remove(column);
        let side = [JoinSide::Left, JoinSide::Right]
            .iter()
            .position(|side| *side == origin.side)?;
        let kind = if side == 0 {
            *join.join_type()
        } else {
            join.join_type().swap()
        };
        (!matches!(kind, JoinType::Right | JoinType::Full)).then_some(())?;
        let is_exact = matches!(kind, JoinType::Inner | JoinType::LeftSemi)
            && join.null_equality() == NullEquality::NullEqualsNothing;
        let partners = join
            .on()
            .iter()
            .map(|(left, right)| [as_column(left), as_column(right)]);
        let partners = partners.filter(|pair| is_exact && pair[side] == Some(origin.index));
        Some(
            partners
                .filter_map(|pair| Some((1 - side, pair[1 - side]?)))
                .chain([(side, origin.index)])
                .collect(),
        )
    } else if node.is::<ConcatExec>()
        || node
            .downcast_ref::<StepExec>()
            .is_some_and(|own| matches!(own.step, plan::Step::Hint(_) | plan::Step::Opaque))
    {
        let is_alike = |child: &Node| {
            child.schema().field(column).data_type() == node.schema().field(column).data_type()
        };
        Some(
            (0..)
                .zip(node.children())
                .filter(|(_, child)| is_alike(child))
                .map(|(child, _)| (child, column))
                .collect(),
        )
    } else {
        None
    }
}
