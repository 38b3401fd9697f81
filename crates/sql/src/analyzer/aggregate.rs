//! The step that groups rows. Each aggregate is computed beneath the expressions that use it, which
//! then refer to its column.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::DataType::{Boolean, Int64};
use datafusion_common::Column;
use datafusion_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, cast, lit};
use fatwood_functions::{
    error::Translate,
    semantics::{Kernel, Typed},
    types::stored,
};
use indexmap::{IndexMap, IndexSet};

use super::{
    Analyzer, Attribute, Relation,
    group::{GROUPING, Grouping, has_aggregate},
    rewrite::rewrite,
};
use crate::{Error, Result};

impl Analyzer {
    /// Groups `rows`, and computes each aggregate that `users` call. The `users` are rewritten to
    /// read the columns of the keys and the aggregates. Only the keys can be named in the result.
    pub(super) fn aggregate(
        &mut self,
        mut rows: Relation,
        grouping: Grouping,
        users: Vec<&mut Expr>,
    ) -> Result<Relation> {
        let mut aggregation = self.start_aggregation(&mut rows, grouping)?;
        for user in users {
            aggregation.rewrite_user(user, self)?;
        }
        let groups = aggregation.group_exprs();

        let count_all = self
            .call_context()
            .call("count", [Typed::literal(1_i64)])?
            .expr;
        if groups.is_empty() && aggregation.calls.is_empty() {
            aggregation
                .calls
                .insert(count_all.clone(), self.fresh("count"));
        }
        // Unlike DataFusion, Spark gives no grand total of no rows. So the rows of each group are
        // counted, and an empty group is filtered out.
        let mut group_size = None;
        if aggregation.has_sets() {
            let entry = aggregation.calls.entry(count_all);
            group_size = Some(entry.or_insert_with(|| self.fresh("count")).clone());
        }

        let (mut calls, columns): (Vec<Expr>, Vec<Column>) = aggregation.calls.into_iter().unzip();
        self.keep_input_order(&mut rows, &mut calls)?;
        let aggregates = calls
            .into_iter()
            .zip(columns)
            .map(|(call, column)| call.alias(column.name))
            .collect();
        let plan = Aggregate::try_new(rows.plan, groups, aggregates).planned()?;

        let used = aggregation.key_order.sorted_by(Ord::cmp);
        let mut keys = Vec::from_iter(used.map(|position| aggregation.keys[position].clone()));
        let last_to_first = rows.columns.iter().rev();
        let sources: HashMap<&Column, &Attribute> =
            last_to_first.map(|known| (&known.column, known)).collect();
        for key in &mut keys {
            if let Some(source) = sources.get(&key.column) {
                key.qualifiers = source.qualifiers.clone();
            }
        }
        let grouped = Relation {
            plan: Arc::new(LogicalPlan::Aggregate(plan)),
            columns: keys,
        };
        match group_size {
            Some(size) => grouped.filter(Typed::new(Expr::from(size).gt(lit(0_i64)), Boolean)),
            None => Ok(grouped),
        }
    }

    /// Has the plan of `rows` compute the keys of `grouping`.
    fn start_aggregation(
        &mut self,
        rows: &mut Relation,
        grouping: Grouping,
    ) -> Result<Aggregation> {
        let input_names: HashMap<Column, String> = rows
            .columns
            .iter()
            .map(|column| (column.column.clone(), column.name.clone()))
            .collect();

        let mut values = Vec::new();
        for key in &grouping.keys {
            let name = key
                .expr
                .try_as_col()
                .and_then(|column| input_names.get(column));
            let name = name.map_or("key", String::as_str);
            let mut value = key.clone();
            // A rollup blanks its keys, which aggregates must still see whole. So each key gets a
            // column of its own, which the alias forces.
            if grouping.sets.is_some() {
                value.expr = value.expr.alias("key");
            }
            values.push((name.to_owned(), value));
        }
        let keys = self.compute(rows, values)?;

        let key_order = match &grouping.sets {
            Some(sets) => sets.iter().flatten().copied().collect(),
            None => (0..keys.len()).collect(),
        };
        Ok(Aggregation {
            calls: grouping.for_subqueries.clone(),
            grouping,
            keys,
            key_order,
            input_names,
        })
    }
}

/// An aggregate step that is being planned.
struct Aggregation {
    grouping: Grouping,
    /// The column of each key of `grouping`.
    keys: Vec<Attribute>,
    /// The positions of the keys, in the order in which the grouping sets first use them. The id
    /// of a set has a bit for each key, and the last key has the lowest. A key that is in no set is left out.
    key_order: IndexSet<usize>,
    /// What the user calls each column of the input.
    input_names: HashMap<Column, String>,
    /// Each aggregate call that has been met, with the column that will hold its result.
    calls: IndexMap<Expr, Column>,
}

impl Aggregation {
    fn has_sets(&self) -> bool {
        self.grouping.sets.is_some()
    }

    /// An expression that reads the key at `position`. One that is in no grouping set is always null.
    fn key_expr(&self, position: usize) -> Expr {
        let key = self.keys[position].value();
        if self.key_order.contains(&position) {
            key.expr
        } else {
            cast(Typed::null().expr, stored(&key.data_type))
        }
    }

    /// Rewrites `user` to read the output of the step, and notes the aggregates that it calls.
    fn rewrite_user(&mut self, user: &mut Expr, analyzer: &mut Analyzer) -> Result<()> {
        // A literal is a key only as a whole item, which a rollup then blanks.
        if self.has_sets()
            && let Some(position) = self.grouping.position(user)
        {
            *user = self.key_expr(position);
            return Ok(());
        }
        rewrite(user, |expr| self.replacement(expr, analyzer))
    }

    /// What takes the place of `expr` above the step, or `None` if only its parts may change.
    fn replacement(&mut self, expr: &Expr, analyzer: &mut Analyzer) -> Result<Option<Expr>> {
        if matches!(expr, Expr::Literal(..)) {
            return Ok(None);
        }
        if let Some(position) = self.grouping.position(expr) {
            return Ok(Some(self.key_expr(position)));
        }
        match expr {
            Expr::AggregateFunction(call) => {
                if call.params.args.iter().any(has_aggregate) {
                    return Err(Error::Plan(
                        "an aggregate cannot use another; use a subquery".into(),
                    ));
                }
                let entry = self.calls.entry(expr.clone());
                let column = entry.or_insert_with(|| analyzer.fresh(call.func.name()));
                Ok(Some(column.clone().into()))
            }
            Expr::ScalarFunction(call) if call.name() == GROUPING => {
                let bits: Option<Vec<Bit>> = call.args.iter().map(|key| self.bit_of(key)).collect();
                match bits {
                    Some(bits) if !bits.is_empty() => Ok(Some(grouping_bits(bits))),
                    _ => Err(Error::Plan(
                        "grouping takes keys of a ROLLUP, a CUBE or GROUPING SETS".into(),
                    )),
                }
            }
            Expr::Column(column) => Err(Error::Plan(format!(
                "the column '{}' is neither grouped nor aggregated; \
                 add it to GROUP BY, or use any_value",
                self.input_names.get(column).unwrap_or(&column.name)
            ))),
            _ => Ok(None),
        }
    }

    /// Which bit of a grouping set's id stands for `key`. `None` if it is no key, or there are no
    /// grouping sets.
    fn bit_of(&self, key: &Expr) -> Option<Bit> {
        if !self.has_sets() {
            return None;
        }
        let position = self.grouping.position(key)?;
        let index = self.key_order.get_index_of(&position);
        Some(index.map(|index| self.key_order.len() - 1 - index))
    }

    /// What DataFusion is to group by.
    fn group_exprs(&self) -> Vec<Expr> {
        let Some(sets) = &self.grouping.sets else {
            return self
                .key_order
                .iter()
                .map(|&position| self.key_expr(position))
                .collect();
        };
        let mut exprs = Vec::new();
        for set in sets {
            let distinct: IndexSet<usize> = set.iter().copied().collect();
            let keys = distinct.into_iter().map(|position| self.key_expr(position));
            exprs.push(keys.collect());
        }
        vec![Expr::GroupingSet(GroupingSet::GroupingSets(exprs))]
    }
}

/// The bit of a grouping set's id that says whether a key is rolled up. `None` for a key that always is.
type Bit = Option<usize>;

/// Picks `bits` from the number that DataFusion gives each grouping set.
fn grouping_bits(bits: Vec<Bit>) -> Expr {
    let column = Column::new_unqualified(Aggregate::INTERNAL_GROUPING_ID);
    let set_id = Typed::new(cast(Expr::Column(column), Int64), Int64);
    let kernel = Kernel::with(&format!("bits{bits:?}"), Int64, bits, |bits, call| {
        call.each(|set: i64| {
            bits.iter().fold(0, |picked, bit| {
                (picked << 1) | bit.map_or(1, |bit| (set >> bit) & 1)
            })
        })
    });
    kernel.call([set_id]).expr
}
