//! A bound on the first keys of a sort with a limit, which becomes a filter on the scan beneath it.
//!
//! The first rows of any part of a table reach at least as far as those of the whole. So a small sample
//! gives a bound, by which statistics may rule out most row groups. For a wide table, a pass over the
//! keys alone then finds the exact bound, so that the other columns are decoded for few rows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::ScalarValue;
use datafusion_expr::Operator::{And, Gt, GtEq, Lt, LtEq, Or};
use fatwood_core::internal::Site;
use fatwood_execution::{
    plan::{Operator, Select, SortKey},
    row_width,
};
use fatwood_formats::{Comparison, Predicate, Value};
use fatwood_functions::{
    error::Translate,
    expr::{Expr, Literal, Operation},
};

use super::{Compiler, Fragment, Kind, Node, Rule, Size};
use crate::{
    Result,
    planner::node::{FileScan, columns_label, filtered},
};

/// From the start of a split, this share of the table's rows is sampled, and no fewer than one batch.
const SAMPLED_SHARE: f64 = 0.01;
const MIN_SAMPLED_ROWS: usize = 8192;

/// A scan with fewer splits is not sampled.
const MIN_SAMPLED_SPLITS: usize = 3;

/// A pass over the key pays only if all columns are so many times as wide as those that it reads.
const MIN_WIDENING: usize = 3;

/// A later key helps only where the first has ties, so the pass reads it only if all columns stay so many
/// times as wide.
const MIN_WIDENING_WITH_LATER_KEYS: usize = 10;

/// A bound covers at most so many of a sort's keys.
const MAX_KEYS: usize = 4;

/// A bound pays only if the table has so many rows for each that is wanted.
const MIN_ROWS_PER_RESULT: f64 = 20.0;

/// Some projections over a scan, perhaps with a filter between them.
struct Chain<'a> {
    /// The projections, from the top down.
    projections: Vec<&'a Node>,
    filter: Option<(&'a Node, &'a Select)>,
    scan: &'a Node,
    files: &'a FileScan,
    /// The sort's first keys, over the columns of the scan. There is at least one.
    keys: Vec<SortKey>,
}

/// The first keys of the last row that may be wanted, up to its first null. It is empty if that row is unknown.
type Bound = Vec<ScalarValue>;

impl Compiler<'_> {
    /// `input` without most of the rows that are not among its first `limit` by `order`. It is unchanged
    /// unless it is a long scan of a format that has statistics.
    pub(super) fn with_bound_on_scan(
        &mut self,
        mut input: Node,
        order: &[SortKey],
        limit: usize,
    ) -> Result<Node> {
        for find_bound in [Self::sampled_bound, Self::exact_bound] {
            let Some(chain) = Chain::of(&input, order) else {
                break;
            };
            let has_statistics = !chain.files.input.description().bounds.is_empty();
            let is_long = chain.files.rows >= MIN_ROWS_PER_RESULT * limit as f64;
            if !(self.is_enabled(Rule::RuntimeFilters) && has_statistics && is_long) {
                break;
            }
            let bound = find_bound(self, &chain, limit)?;
            if bound.is_empty() {
                continue;
            }

            let ends = chain.keys.iter().zip(&bound).map(|(key, value)| {
                let name = key.value.text(&chain.scan.schema);
                format!("{name} only as far as {}", Literal(value.clone()).text())
            });
            let decision = format!("the scan keeps {}", Vec::from_iter(ends).join(", then "));
            self.record_decision(Rule::RuntimeFilters, decision);
            input = chain.bounded_by(&bound);
        }
        Ok(input)
    }

    /// How far the first `limit` rows reach among those at the start of the first split and of the last.
    /// In a table that is stored in the order of the key, or against it, few other rows are within that.
    fn sampled_bound(&mut self, chain: &Chain, limit: usize) -> Result<Bound> {
        let sampled_rows = MIN_SAMPLED_ROWS.max((SAMPLED_SHARE * chain.files.rows) as usize);
        if chain.keys[0].value.as_column().is_none() || limit > sampled_rows {
            return Ok(Bound::new());
        }
        let mut keys = chain.keys_alone(1)?;
        keys.files.scan.limit = Some(sampled_rows);
        let all = self.compile(&keys.scan())?;
        if all.partitions < MIN_SAMPLED_SPLITS {
            return Ok(Bound::new());
        }

        // The limit comes before the filter, so that a rare filter does not read a whole split.
        let mut starts = all.then_keeping_columns(Operator::Limit {
            skip: 0,
            fetch: Some(sampled_rows),
        });
        for (step, schema) in keys.steps {
            starts = starts.then(step, schema);
        }
        let size = Size::of_rows(sampled_rows as f64, &keys.schema);
        let rows = self.rdd(&starts);
        let mut ends = Vec::new();
        for split in [0, starts.partitions - 1] {
            let start = rows.only(Site::here(starts.name()), split..split + 1);
            ends.push(Fragment::feed(
                "a split's start",
                start,
                &keys.schema,
                size,
            )?);
        }
        let sample = self.concatenate(&ends, &keys.schema)?;
        let first_keys = sample.then_keeping_columns(Operator::Sort {
            keys: keys.order,
            limit: Some(limit),
        });
        self.last_keys(&first_keys, limit)
    }

    /// How far the first `limit` rows reach, if the scan is wide enough for a pass over its keys to pay.
    fn exact_bound(&mut self, chain: &Chain, limit: usize) -> Result<Bound> {
        let width = row_width(&chain.scan.schema);
        let mut keys = chain.keys_alone(1)?;
        if width < MIN_WIDENING * row_width(&keys.scanned) {
            return Ok(Bound::new());
        }
        for count in 2..=chain.keys.len() {
            let more_keys = chain.keys_alone(count)?;
            if width >= MIN_WIDENING_WITH_LATER_KEYS * row_width(&more_keys.scanned) {
                keys = more_keys;
            }
        }

        let mut all = keys.scan();
        for (step, schema) in keys.steps {
            all = Kind::Operator(step).over(vec![all], schema);
        }
        let first_keys = self.first_rows(&all, &keys.order, limit)?;
        self.last_keys(&first_keys, limit)
    }

    /// Runs `first_keys`, and gives their last row as far as its first null, unless they are fewer than `limit`.
    fn last_keys(&mut self, first_keys: &Fragment, limit: usize) -> Result<Bound> {
        let mut count = 0;
        let mut bound = Bound::new();
        for batch in self.fetch("the keys of the first rows", first_keys)? {
            let batch = batch?;
            count += batch.num_rows();
            if count == limit && batch.num_rows() > 0 {
                for column in batch.columns() {
                    let key = ScalarValue::try_from_array(column, column.len() - 1).planned()?;
                    if key.is_null() {
                        break;
                    }
                    bound.push(key);
                }
            }
        }
        Ok(bound)
    }
}

/// A scan of no other columns than a chain's filter and some of its keys need.
struct KeysAlone {
    files: FileScan,
    scanned: SchemaRef,
    /// The steps that give the keys of each scanned row that passes the filter, each with its output.
    steps: Vec<(Operator, SchemaRef)>,
    /// A column for each key.
    schema: SchemaRef,
    /// The chain's order, over those columns.
    order: Vec<SortKey>,
}

impl KeysAlone {
    fn scan(&self) -> Node {
        Kind::Scan(Box::new(self.files.clone())).over(Vec::new(), self.scanned.clone())
    }
}

impl<'a> Chain<'a> {
    /// The chain that ends in `top`, if its rows are the same in each pass and the first key of `order` can be
    /// tested on any row.
    fn of(top: &'a Node, order: &[SortKey]) -> Option<Self> {
        let mut keys = order[..order.len().min(MAX_KEYS)].to_vec();
        let mut projections = Vec::new();
        let mut filter = None;
        let mut node = top;
        while let Some(select) = node.as_select() {
            let mut exprs = select.filter.iter().chain(&select.values);
            if filter.is_some() || exprs.any(Expr::is_volatile) {
                return None;
            }
            keys = keys.iter().map_while(|key| beneath(select, key)).collect();
            if select.filter.is_some() {
                filter = Some((node, select));
            } else {
                projections.push(node);
            }
            node = &node.inputs[0];
        }

        let Kind::Scan(files) = &node.kind else {
            return None;
        };
        let is_testable = |key: &SortKey| {
            key.value.is_harmless() && !key.value.data_type(&node.schema).is_nested()
        };
        let keys = Vec::from_iter(keys.into_iter().take_while(is_testable));
        let gives_all_rows = files.scan.limit.is_none() && files.runtime_filters.is_empty();
        (!keys.is_empty() && gives_all_rows).then_some(Self {
            projections,
            filter,
            scan: node,
            files,
            keys,
        })
    }

    fn condition(&self) -> Option<&Expr> {
        self.filter.and_then(|(_, select)| select.filter.as_ref())
    }

    /// A scan of the first `count` keys.
    fn keys_alone(&self, count: usize) -> Result<KeysAlone> {
        let keys = &self.keys[..count];
        let mut used = Vec::from_iter(keys.iter().flat_map(|key| key.value.columns()));
        used.extend(self.condition().into_iter().flat_map(Expr::columns));
        used.sort_unstable();
        used.dedup();
        let moved =
            |expr: &Expr| expr.renumbered(|column| used.partition_point(|&other| other < column));

        let schema = Arc::new(self.scan.schema.project(&used).planned()?);
        let mut files = self.files.clone();
        files.label = columns_label(&format!("Scan: {:?}", files.input), &schema);
        files.ranges = picked(&files.ranges, &used);
        files.scan.usage = picked(&files.scan.usage, &used);
        files.scan.columns = files.scan.columns.map(|columns| picked(&columns, &used));

        let mut fields = Vec::new();
        let mut order = Vec::new();
        for (position, key) in keys.iter().enumerate() {
            fields.push(Field::new(
                "key",
                key.value.data_type(&self.scan.schema),
                true,
            ));
            order.push(SortKey {
                value: Expr::Column(position),
                ..key.clone()
            });
        }
        let key_schema = Arc::new(Schema::new(fields));
        let mut steps = Vec::new();
        if let Some(condition) = self.condition() {
            let filter = Select {
                filter: Some(moved(condition)),
                values: (0..used.len()).map(Expr::Column).collect(),
            };
            steps.push((Operator::Select(filter), schema.clone()));
        }
        let values = keys.iter().map(|key| moved(&key.value)).collect();
        steps.push((Operator::projection(values), key_schema.clone()));
        Ok(KeysAlone {
            files,
            scanned: schema,
            steps,
            schema: key_schema,
            order,
        })
    }

    /// The chain with a filter that drops the rows whose keys come after `bound`, which is not empty.
    fn bounded_by(&self, bound: &[ScalarValue]) -> Node {
        let mut files = self.files.clone();
        if let Some(within) = self.predicate(&bound[0]) {
            let predicates = files.scan.predicate.take().into_iter().chain([within]);
            files.scan.predicate = Some(Predicate::And(predicates.collect()));
        }
        let scan = Kind::Scan(Box::new(files)).over(Vec::new(), self.scan.schema.clone());

        let is_within = is_within(&self.keys, bound);
        let mut rows = match self.filter {
            None => filtered(scan, is_within),
            Some((node, select)) => {
                let conditions = self
                    .condition()
                    .into_iter()
                    .flat_map(Expr::conjuncts)
                    .cloned();
                let filter = Expr::all([is_within].into_iter().chain(conditions));
                Kind::Operator(Operator::Select(Select {
                    filter,
                    ..select.clone()
                }))
                .over(vec![scan], node.schema.clone())
            }
        };
        for projection in self.projections.iter().rev() {
            rows = projection.with_inputs(vec![rows]);
        }
        rows
    }

    /// The bound in the form by which a format can prune, if the first key is a bare column.
    fn predicate(&self, bound: &ScalarValue) -> Option<Predicate> {
        let key = &self.keys[0];
        let stored = self.files.scan.columns.as_ref()?[key.value.as_column()?];
        let name = self.files.input.description().schema.field(stored).name();
        let comparison = if key.is_descending {
            Comparison::GreaterOrEqual
        } else {
            Comparison::LessOrEqual
        };
        let within = Predicate::Compare(
            name.clone(),
            comparison,
            Value::from_array(&bound.to_array().ok()?, 0)?,
        );
        Some(if key.nulls_first {
            Predicate::Or(vec![within, Predicate::IsNull(name.clone())])
        } else {
            within
        })
    }
}

/// A `key` over the output of `select`, as a key over its input.
fn beneath(select: &Select, key: &SortKey) -> Option<SortKey> {
    // A key that is put together from computed columns could grow with each projection.
    let is_passed_on = |&column: &usize| select.values[column].as_column().is_some();
    if key.value.as_column().is_none() && !key.value.columns().iter().all(is_passed_on) {
        return None;
    }
    let value = key.value.with_leaves(&|leaf| {
        leaf.as_column()
            .map_or(leaf, |column| &select.values[column])
            .clone()
    });
    Some(SortKey {
        value,
        ..key.clone()
    })
}

/// The condition that a row's `keys` do not come after `bound`, which is not empty.
fn is_within(keys: &[SortKey], bound: &[ScalarValue]) -> Expr {
    let key = &keys[0];
    let compared = |operator| {
        let end = Expr::literal(bound[0].clone());
        let comparison = Expr::condition(key.value.clone(), operator, end);
        if !key.nulls_first {
            return comparison;
        }
        let is_null = Expr::apply(
            Operation::IsNull,
            vec![key.value.clone()],
            DataType::Boolean,
        );
        Expr::condition(comparison, Or, is_null)
    };
    let is_not_after = compared(if key.is_descending { GtEq } else { LtEq });
    if bound.len() == 1 {
        return is_not_after;
    }
    let is_before = compared(if key.is_descending { Gt } else { Lt });
    let wins_any_tie = Expr::condition(is_before, Or, is_within(&keys[1..], &bound[1..]));
    Expr::condition(is_not_after, And, wins_any_tie)
}

/// Those of `all` that are at `positions`. It is empty if `all` is.
fn picked<T: Clone>(all: &[T], positions: &[usize]) -> Vec<T> {
    positions
        .iter()
        .filter_map(|&position| all.get(position))
        .cloned()
        .collect()
}
