//! The first rows of a wide table, in two passes. The first reads only the sort's first key, and finds how
//! far the first rows reach. That bound is a filter in the second, so the other columns are decoded for
//! few rows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::ScalarValue;
use datafusion_expr::Operator::{GtEq, LtEq, Or};
use fatwood_execution::{
    plan::{Operator, Select, SortKey},
    row_width,
};
use fatwood_formats::{Comparison, Predicate, Value};
use fatwood_functions::{
    error::Translate,
    expr::{Expr, Literal, Operation},
};

use super::{Compiler, Kind, Node, Rule};
use crate::{
    Result,
    planner::node::{FileScan, columns_label, filtered},
};

/// A second pass pays only if all columns are so many times as wide as those of the first.
const MIN_WIDENING: usize = 3;

/// A second pass pays only if the table has so many rows for each that is wanted.
const MIN_ROWS_PER_RESULT: f64 = 20.0;

/// Some projections over a scan, perhaps with a filter between them.
struct Chain<'a> {
    /// The projections, from the top down.
    projections: Vec<&'a Node>,
    filter: Option<(&'a Node, &'a Select)>,
    scan: &'a Node,
    files: &'a FileScan,
    /// The sort's first key, over the columns of the scan.
    key: SortKey,
}

impl Compiler<'_> {
    /// `input` without most of the rows that are not among its first `limit` by `key`. `None` unless it is a
    /// wide scan of a format that stores its columns apart.
    pub(super) fn with_bound_on_scan(
        &mut self,
        input: &Node,
        key: &SortKey,
        limit: usize,
    ) -> Result<Option<Node>> {
        let Some(chain) = Chain::of(input, key) else {
            return Ok(None);
        };
        let narrow = chain.keys_alone()?;
        let has_statistics = !chain.files.input.description().bounds.is_empty();
        let is_wide = row_width(&chain.scan.schema)
            >= MIN_WIDENING * row_width(&scan_beneath(&narrow).schema);
        let is_long = chain.files.rows >= MIN_ROWS_PER_RESULT * limit as f64;
        if !(self.is_enabled(Rule::RuntimeFilters) && has_statistics && is_wide && is_long) {
            return Ok(None);
        }

        let keys = vec![SortKey {
            value: Expr::Column(0),
            ..key.clone()
        }];
        let first_keys = Kind::Operator(Operator::Sort {
            keys,
            limit: Some(limit),
        })
        .keeping_columns_of(narrow);
        let fragment = self.compile(&first_keys)?;
        let mut bound = ScalarValue::Null;
        for batch in self.fetch("the keys of the first rows", &fragment)? {
            let batch = batch?;
            if let Some(last) = batch.num_rows().checked_sub(1) {
                bound = ScalarValue::try_from_array(batch.column(0), last).planned()?;
            }
        }
        if bound.is_null() {
            return Ok(None);
        }

        let name = chain.key.value.text(&chain.scan.schema);
        let decision = format!(
            "the scan keeps {name} only as far as {}",
            Literal(bound.clone()).text()
        );
        self.record_decision(Rule::RuntimeFilters, decision);
        Ok(Some(chain.bounded_by(bound)))
    }
}

fn scan_beneath(mut node: &Node) -> &Node {
    while let Some(input) = node.inputs.first() {
        node = input;
    }
    node
}

impl<'a> Chain<'a> {
    /// The chain that ends in `top`, if its rows are the same in each pass and its key can be tested on any row.
    fn of(top: &'a Node, key: &SortKey) -> Option<Self> {
        let mut key = key.clone();
        let mut projections = Vec::new();
        let mut filter = None;
        let mut node = top;
        while let Some(select) = node.as_select() {
            let mut exprs = select.filter.iter().chain(&select.values);
            if filter.is_some() || exprs.any(Expr::is_volatile) {
                return None;
            }
            // A key that is put together from computed columns could grow with each projection.
            let is_passed_on = |&column: &usize| select.values[column].as_column().is_some();
            if key.value.as_column().is_none() && !key.value.columns().iter().all(is_passed_on) {
                return None;
            }
            key.value = key.value.with_leaves(&|leaf| {
                leaf.as_column()
                    .map_or(leaf, |column| &select.values[column])
                    .clone()
            });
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
        let is_testable = key.value.is_harmless() && !key.value.data_type(&node.schema).is_nested();
        let gives_all_rows = files.scan.limit.is_none() && files.runtime_filters.is_empty();
        (is_testable && gives_all_rows).then_some(Self {
            projections,
            filter,
            scan: node,
            files,
            key,
        })
    }

    fn condition(&self) -> Option<&Expr> {
        self.filter.and_then(|(_, select)| select.filter.as_ref())
    }

    /// The key of each row that passes the filter, from a scan of no other columns than those two need.
    fn keys_alone(&self) -> Result<Node> {
        let mut used = self.key.value.columns();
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
        let mut rows = Kind::Scan(Box::new(files)).over(Vec::new(), schema);
        if let Some(condition) = self.condition() {
            rows = filtered(rows, moved(condition));
        }

        let key = Field::new("key", self.key.value.data_type(&self.scan.schema), true);
        let projection = Operator::projection(vec![moved(&self.key.value)]);
        Ok(Kind::Operator(projection).over(vec![rows], Arc::new(Schema::new(vec![key]))))
    }

    /// The chain with a filter that drops the rows whose key comes after `bound`.
    fn bounded_by(&self, bound: ScalarValue) -> Node {
        let SortKey {
            value,
            is_descending,
            nulls_first,
        } = &self.key;
        let mut files = self.files.clone();
        if let Some(within) = self.predicate(&bound) {
            let predicates = files.scan.predicate.take().into_iter().chain([within]);
            files.scan.predicate = Some(Predicate::And(predicates.collect()));
        }
        let scan = Kind::Scan(Box::new(files)).over(Vec::new(), self.scan.schema.clone());

        let mut is_within = Expr::condition(
            value.clone(),
            if *is_descending { GtEq } else { LtEq },
            Expr::literal(bound),
        );
        if *nulls_first {
            let is_null = Expr::apply(Operation::IsNull, vec![value.clone()], DataType::Boolean);
            is_within = Expr::condition(is_within, Or, is_null);
        }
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

    /// The bound in the form by which a format can prune, if the key is a bare column.
    fn predicate(&self, bound: &ScalarValue) -> Option<Predicate> {
        let stored = self.files.scan.columns.as_ref()?[self.key.value.as_column()?];
        let name = self.files.input.description().schema.field(stored).name();
        let comparison = if self.key.is_descending {
            Comparison::GreaterOrEqual
        } else {
            Comparison::LessOrEqual
        };
        let within = Predicate::Compare(
            name.clone(),
            comparison,
            Value::from_array(&bound.to_array().ok()?, 0)?,
        );
        Some(if self.key.nulls_first {
            Predicate::Or(vec![within, Predicate::IsNull(name.clone())])
        } else {
            within
        })
    }
}

/// Those of `all` that are at `positions`. It is empty if `all` is.
fn picked<T: Clone>(all: &[T], positions: &[usize]) -> Vec<T> {
    positions
        .iter()
        .filter_map(|&position| all.get(position))
        .cloned()
        .collect()
}
