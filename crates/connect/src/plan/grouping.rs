//! The steps that group and reshape rows.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, StringViewArray},
    compute::concat_batches,
};
use fatwood_functions::{error::Translate, semantics::render};
use fatwood_sql::{
    Column, DataFrame,
    functions::{call, col},
    internal::{ast::Expr, spark_name},
};

use super::{
    Observation, Translator,
    columns::{Existing, each_column},
    expressions::{column, named, unnamed},
};
use crate::{
    data::{literals, names::are_alike},
    error::{Result, invalid},
    protocol::{
        Encoded,
        relations::{Aggregate, Observe, Transpose, Unpivot},
        required,
    },
};

/// The most rows that `transpose` turns into columns, which is Spark's limit too.
const MAX_TRANSPOSED_ROWS: usize = 500;

/// The column that computes `tree`, with Spark's name for it as its alias.
fn with_spark_name(tree: Expr) -> Column {
    let name = spark_name(&tree);
    column(named(unnamed(tree), name))
}

impl Translator<'_> {
    pub fn aggregate(&mut self, aggregate: Aggregate) -> Result<DataFrame> {
        const ROLLUP: i32 = 2;
        const CUBE: i32 = 3;
        const PIVOT: i32 = 4;
        const SETS: i32 = 5;
        let input = self.relation(&aggregate.input)?;
        if matches!(aggregate.group_type, ROLLUP | CUBE | SETS) {
            self.allow_nulls(&input)?;
        }
        let keys = self.expressions(&aggregate.grouping_expressions, &input)?;
        if aggregate.group_type == PIVOT {
            return self.pivot(&input, keys, aggregate);
        }

        let keys = keys.into_iter().map(column);
        let groups = match aggregate.group_type {
            ROLLUP => input.rollup(keys),
            CUBE => input.cube(keys),
            SETS => {
                let mut sets = Vec::new();
                for set in &aggregate.grouping_sets {
                    sets.push(
                        self.expressions(&set.grouping_set, &input)?
                            .into_iter()
                            .map(unnamed)
                            .collect(),
                    );
                }
                input.group_by(keys).in_sets(sets)
            }
            _ => input.group_by(keys),
        };
        let rows = groups.agg(self.items(&aggregate.aggregate_expressions, &input)?)?;
        if !matches!(aggregate.group_type, ROLLUP | CUBE | SETS) {
            self.declare_items(
                &rows,
                &[
                    aggregate.grouping_expressions,
                    aggregate.aggregate_expressions,
                ]
                .concat(),
            )?;
        }
        Ok(rows)
    }

    fn pivot(
        &mut self,
        input: &DataFrame,
        keys: Vec<Expr>,
        aggregate: Aggregate,
    ) -> Result<DataFrame> {
        let pivot = required(aggregate.pivot, "a column to pivot on")?;
        let by = column(unnamed(self.expression(&pivot.col, input)?));
        let groups = input.group_by(keys.into_iter().map(with_spark_name));
        let groups = if pivot.values.is_empty() {
            groups.pivot(by)?
        } else {
            let values = pivot
                .values
                .iter()
                .map(|value| literals::syntax(Some(value)).map(column));
            groups.pivot_on(by, values.collect::<Result<Vec<_>>>()?)
        };
        let aggregates = self.expressions(&aggregate.aggregate_expressions, input)?;
        groups.agg(aggregates.into_iter().map(with_spark_name))
    }

    pub fn unpivot(&mut self, unpivot: Unpivot) -> Result<DataFrame> {
        let input = self.relation(&unpivot.input)?;
        let kept = self.expressions(&unpivot.ids, &input)?;
        let values = match unpivot.values {
            Some(values) => self.expressions(&values.values, &input)?,
            None => {
                let is_kept = |name: &str| kept.iter().any(|id| are_alike(&spark_name(id), name));
                let others = each_column(&input)?
                    .into_iter()
                    .filter(|column| !is_kept(&column.name));
                others.map(|column| column.tree).collect()
            }
        };
        input.unpivot(
            kept.into_iter().map(with_spark_name),
            values.into_iter().map(with_spark_name),
            &unpivot.variable_column_name,
            &unpivot.value_column_name,
        )
    }

    /// Turns each row into a column that is named by its index, and each other column into a row.
    pub fn transpose(&mut self, transpose: Transpose) -> Result<DataFrame> {
        let input = self.relation(&transpose.input)?;
        let mut others = each_column(&input)?;
        let index = match self.expressions(&transpose.index_columns, &input)?.pop() {
            Some(index) => index,
            None => required(others.first(), "a column")?.tree.clone(),
        };
        others.retain(|column| !are_alike(&column.name, &spark_name(&index)));

        // An array gives the values the type that they have in common.
        let values = call("array", others.iter().map(Existing::value));
        let rows = input
            .select([column(index).alias("index"), values.alias("values")])?
            .filter(col("index").is_not_null())?
            .sort(["index"])?
            .limit(MAX_TRANSPOSED_ROWS + 1)?;
        let batches = rows.batches()?;
        let schema = batches.schema();
        let rows = concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?).planned()?;
        if rows.num_rows() > MAX_TRANSPOSED_ROWS {
            return Err(invalid(format!(
                "transpose takes at most {MAX_TRANSPOSED_ROWS} rows"
            )));
        }

        let keys = StringViewArray::from_iter_values(others.iter().map(|column| &column.name));
        let mut columns = vec![("key".to_owned(), Arc::new(keys) as ArrayRef)];
        for row in 0..rows.num_rows() {
            let name = render(rows.column(0), row).unwrap_or_default();
            columns.push((name, rows.column(1).as_list::<i32>().value(row)));
        }
        let names = Vec::from_iter(columns.iter().map(|(name, _)| name.clone()));
        let transposed = RecordBatch::try_from_iter(columns).planned()?;
        let schema = transposed.schema();
        self.session
            .create_data_frame_from_batches([transposed], schema)?
            .to_df(names)
    }

    /// The rows of a relation that is about to be written. Its metrics are computed first, since the
    /// write may change what they read.
    pub fn rows_to_write(&mut self, relation: &Encoded) -> Result<DataFrame> {
        let rows = self.relation(relation)?;
        for Observation { metrics, .. } in &mut self.observations {
            let names = metrics.columns()?;
            let batches = metrics.batches()?;
            let schema = batches.schema();
            let batches = batches.collect::<Result<Vec<_>>>()?;
            let computed = self
                .session
                .create_data_frame_from_batches(batches, schema)?;
            *metrics = computed.to_df(names)?;
        }
        Ok(rows)
    }

    pub fn observe(&mut self, observe: Observe) -> Result<DataFrame> {
        let input = self.relation(&observe.input)?;
        let metrics = input.agg(self.items(&observe.metrics, &input)?)?;
        self.observations.push(Observation {
            name: observe.name,
            metrics,
        });
        Ok(input)
    }
}
