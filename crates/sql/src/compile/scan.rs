//! A scan, with the parts of the filter above it that a format may apply while it reads.

use std::{collections::BTreeMap, sync::Arc};

use datafusion::{
    arrow::datatypes::Schema,
    physical_expr::{conjunction, split_conjunction},
};
use fatwood_formats::Predicate;

use super::{
    Compiler, Expr, Fragment,
    columns::{columns_of, renumbered},
};
use crate::{
    Result,
    error::Translate,
    plan::ScanExec,
    run::{Reading, ScanCondition, StandaloneExpr, is_harmless},
};

impl Compiler {
    /// Compiles a scan with its runtime filters. `filter` is the condition of the filter directly
    /// above it, if there is one.
    pub(super) fn scan(&mut self, node: &ScanExec, filter: Option<&Expr>) -> Result<Fragment> {
        let mut scan = node.scan.clone();
        let mut input = node.input.clone();
        let schema = node.properties.eq_properties.schema();
        let conditions = scan_conditions(filter, schema)?;

        let mut label = node.label.clone();
        let runtime_filters: Vec<_> = node
            .runtime_filters
            .iter()
            .map(|planned| planned.filter.clone())
            .collect();
        for runtime_filter in &runtime_filters {
            let column = runtime_filter.column;
            label += &format!(", runtime_filter={}", schema.field(column).name());

            let stored = scan
                .columns
                .as_ref()
                .map_or(column, |columns| columns[column]);
            let stored_name = node.input.description().schema.field(stored).name();
            // A predicate could drop some of the rows of a key that passes a Bloom filter by
            // chance.
            let may_prune =
                !runtime_filter.is_strict || runtime_filter.keys.exact_count().is_some();
            if let Some(predicate) = runtime_filter.keys.predicate(stored_name)
                && may_prune
                && self.explanation.is_none()
            {
                input = input.narrowed(Some(&predicate))?;
                let mut predicates = Vec::from_iter(scan.predicate.take());
                predicates.push(predicate);
                scan.predicate = Some(Predicate::And(predicates));
            }
        }

        let filter_identities: Vec<_> = runtime_filters
            .iter()
            .map(|filter| (filter.column, Arc::as_ptr(&filter.keys), filter.is_strict))
            .collect();
        let identity = format!(
            "{:p} {:?} {filter_identities:?} {:?}",
            Arc::as_ptr(node.input.reading()),
            node.scan,
            filter.is_some()
        );
        let reading = Reading {
            scan,
            schema: schema.clone(),
            conditions,
            runtime_filters,
        };
        let rows = self.context.scan(&input, reading, Reading::read);
        let feed = Fragment::feed(
            &label,
            rows,
            node.properties.clone(),
            node.statistics.clone(),
        )?;
        Ok(feed.with_identity(identity))
    }
}

/// The parts of `filter` that cannot fail, as one condition for each set of columns that they use.
fn scan_conditions(filter: Option<&Expr>, schema: &Schema) -> Result<Vec<ScanCondition>> {
    let mut by_columns: BTreeMap<Vec<usize>, Vec<Expr>> = BTreeMap::new();
    for part in filter.into_iter().flat_map(split_conjunction) {
        if is_harmless(part) {
            by_columns
                .entry(columns_of(part))
                .or_default()
                .push(part.clone());
        }
    }

    let mut conditions = Vec::new();
    for (columns, parts) in by_columns {
        if columns.is_empty() {
            continue;
        }
        let projected = Arc::new(schema.project(&columns).planned()?);
        let position = |column| columns.partition_point(|&other| other < column);
        let condition = renumbered(&conjunction(parts), &projected, position);
        conditions.push(ScanCondition {
            columns,
            expr: StandaloneExpr::new(&condition, projected).planned()?,
        });
    }
    Ok(conditions)
}
