//! A scan, with the parts of the filter above it that a format may apply while it reads.

use std::{collections::BTreeMap, sync::Arc};

use datafusion::physical_expr::{conjunction, split_conjunction};
use fatwood_formats::Predicate;

use super::{
    Compiler, Expr, Fragment,
    columns::{columns_of, renumbered},
};
use crate::{
    Result,
    error::Translate,
    plan::ScanExec,
    run::{Detached, Reading, is_harmless},
};

impl Compiler {
    pub(super) fn scan(&mut self, node: &ScanExec, filter: Option<&Expr>) -> Result<Fragment> {
        let mut scan = node.scan.clone();
        let mut input = node.input.clone();
        let schema = node.properties.eq_properties.schema();
        let mut by_columns: BTreeMap<Vec<usize>, Vec<Expr>> = BTreeMap::new();
        for part in filter
            .into_iter()
            .flat_map(split_conjunction)
            .filter(|part| is_harmless(part))
        {
            by_columns
                .entry(columns_of(part))
                .or_default()
                .push(part.clone());
        }
        let mut conditions = Vec::new();
        for (columns, parts) in by_columns
            .into_iter()
            .filter(|(columns, _)| !columns.is_empty())
        {
            let own = Arc::new(schema.project(&columns).planned()?);
            let condition = renumbered(&conjunction(parts), &own, |column| {
                columns.partition_point(|&own| own < column)
            });
            conditions.push((columns, Detached::new(&condition, own).planned()?));
        }

        let mut label = node.label.clone();
        let sieves: Vec<_> = node.sieves.iter().map(|(sieve, _)| sieve.clone()).collect();
        for sieve in &sieves {
            label += &format!(", sieve={}", schema.field(sieve.column).name());
            let stored = scan
                .columns
                .as_ref()
                .map_or(sieve.column, |columns| columns[sieve.column]);
            let predicate = sieve
                .keys
                .predicate(node.input.description().schema.field(stored).name());
            // It could drop some of the rows of a key that passes a Bloom filter by chance.
            if let Some(predicate) =
                predicate.filter(|_| !sieve.is_strict || sieve.keys.exact_count().is_some())
                && self.explanation.is_none()
            {
                input = input.narrowed(Some(&predicate))?;
                scan.predicate = Some(Predicate::And(
                    scan.predicate
                        .take()
                        .into_iter()
                        .chain([predicate])
                        .collect(),
                ));
            }
        }
        let sieved = Vec::from_iter(
            sieves
                .iter()
                .map(|sieve| (sieve.column, Arc::as_ptr(&sieve.keys), sieve.is_strict)),
        );
        let identity = format!(
            "{:p} {:?} {sieved:?} {:?}",
            Arc::as_ptr(node.input.reading()),
            node.scan,
            filter.is_some()
        );
        let reading = Reading {
            scan,
            schema: schema.clone(),
            conditions,
            sieves,
        };
        let rows = self.context.scan(&input, reading, Reading::read);
        Ok(Fragment::feed(
            &label,
            rows,
            node.properties.clone(),
            node.statistics.clone(),
        )?
        .known_as(identity))
    }
}
