//! The scans of tables. A format may apply parts of the filter above its scan while it reads.

use std::{collections::BTreeMap, sync::Arc};

use arrow::{array::RecordBatch, datatypes::Schema};
use fatwood_core::internal::{Chunks, Determinism, Recipe, Site};
use fatwood_formats::Predicate;
use fatwood_functions::{
    error::Translate,
    expr::{Expr, StandaloneExpr},
};

use super::{Compiler, Fragment, Size};
use crate::{
    Result,
    logical::ComputedTable,
    planner::node::{FileScan, Node, columns_label},
    tasks::{Reading, ScanCondition, batches},
};

impl Compiler<'_> {
    /// Compiles a scan with its runtime filters. `filter` is the condition of the filter directly
    /// above it, if there is one.
    pub(super) fn scan(
        &mut self,
        node: &Node,
        files: &FileScan,
        filter: Option<&Expr>,
    ) -> Result<Fragment> {
        let mut scan = files.scan.clone();
        let mut input = files.input.clone();
        let schema = &node.schema;
        let conditions = scan_conditions(filter, schema)?;

        let mut label = files.label.clone();
        let runtime_filters: Vec<_> = files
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
            let stored_name = files.input.description().schema.field(stored).name();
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
            Arc::as_ptr(files.input.reading()),
            files.scan,
            filter.is_some()
        );
        let reading = Reading {
            scan,
            schema: schema.clone(),
            conditions,
            runtime_filters,
        };
        let rows = self.settings.context.scan(&input, reading, Reading::read);
        let mut feed = Fragment::feed(&label, rows, schema, Size::of_rows(files.rows, schema))?;
        if input.snapshot().is_some_and(|table| !table.is_repeatable()) {
            feed = feed.limit_determinism(Determinism::Indeterminate);
        }
        Ok(feed.with_identity(identity))
    }

    /// Compiles a scan of these `columns` of `table`, which is `node`.
    pub(super) fn computed(
        &mut self,
        node: &Node,
        table: &ComputedTable,
        columns: &[usize],
    ) -> Result<Fragment> {
        let context = &self.settings.context;
        let all = table.rows.rows(context, self.explanation.is_some())?;
        let recipe = Recipe::new(context, Site::here(&*table.label), vec![all.dependency()]);
        let rows = recipe.build(
            (all.upstream(), columns.to_vec()),
            |(all, columns), partition, task| {
                let project = move |batch: Result<RecordBatch>| {
                    Ok(vec![batch?.project(&columns).computed()?])
                };
                Ok(Chunks::new(
                    task,
                    batches(all.compute(partition, task)?).map(project),
                ))
            },
        );

        let label = columns_label(&table.label, &node.schema);
        let size = Size::of_rows(table.rows.count(), &node.schema);
        Fragment::feed(&label, rows, &node.schema, size)
    }
}

/// The parts of `filter` that cannot fail, as one condition for each set of columns that they use.
fn scan_conditions(filter: Option<&Expr>, schema: &Schema) -> Result<Vec<ScanCondition>> {
    let mut by_columns: BTreeMap<Vec<usize>, Vec<Expr>> = BTreeMap::new();
    for part in filter.into_iter().flat_map(Expr::conjuncts) {
        if part.is_harmless() {
            by_columns
                .entry(part.columns())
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
        let condition = Expr::all(parts)
            .expect("there is a part")
            .renumbered(position);
        conditions.push(ScanCondition {
            columns,
            expr: StandaloneExpr::new(condition, projected).planned()?,
        });
    }
    Ok(conditions)
}
