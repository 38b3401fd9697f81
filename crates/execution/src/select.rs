//! A filter or a projection, as the vectorised kernels run it.

use arrow::{
    array::{AsArray, RecordBatch},
    compute::FilterBuilder,
    datatypes::{Schema, SchemaRef},
};
use datafusion_common::Result;
use fatwood_functions::expr::{BoundExpr, Expr, evaluate};

use crate::{
    batches::batch,
    plan::{Plan, Select},
};

/// A [`Select`] with the schemas on both sides of it, bound for one task.
pub(crate) struct Step {
    pub select: Select,
    #[cfg_attr(not(feature = "codegen"), expect(dead_code))]
    pub input: SchemaRef,
    pub output: SchemaRef,
    filter: Option<BoundExpr>,
    values: Vec<BoundExpr>,
}

/// Binds each of `exprs` for one attempt at `partition`.
pub(crate) fn bind_all<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    schema: &Schema,
    partition: usize,
) -> Result<Vec<BoundExpr>> {
    exprs
        .into_iter()
        .map(|expr| expr.bind(schema, partition))
        .collect()
}

impl Step {
    pub fn new(
        select: Select,
        input: SchemaRef,
        output: SchemaRef,
        partition: usize,
    ) -> Result<Self> {
        Ok(Self {
            filter: bind_all(&select.filter, &input, partition)?.pop(),
            values: bind_all(&select.values, &input, partition)?,
            select,
            input,
            output,
        })
    }

    /// The steps of the [chain](Plan::chain) that ends in `plan`.
    pub fn chain(plan: &Plan, partition: usize) -> Result<Vec<Self>> {
        let mut steps = Vec::new();
        for (select, node) in plan.chain() {
            let input = node.inputs[0].schema.clone();
            steps.push(Self::new(
                select.clone(),
                input,
                node.schema.clone(),
                partition,
            )?);
        }
        Ok(steps)
    }

    /// Runs `steps` on `rows` with the vectorised kernels.
    pub fn interpret(steps: &[Self], rows: RecordBatch) -> Result<RecordBatch> {
        steps.iter().try_fold(rows, |rows, step| step.apply(&rows))
    }

    fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut count = rows.num_rows();
        if count == 0 {
            return Ok(RecordBatch::new_empty(self.output.clone()));
        }

        let mut columns = evaluate(&self.values, rows)?;
        if let Some(passes) = evaluate(&self.filter, rows)?.pop()
            && passes.as_boolean().true_count() < count
        {
            let mut builder = FilterBuilder::new(passes.as_boolean());
            if columns.len() > 1 {
                builder = builder.optimize();
            }
            let predicate = builder.build();
            columns = columns
                .iter()
                .map(|column| predicate.filter(column))
                .collect::<Result<_, _>>()?;
            count = predicate.count();
        }
        batch(&self.output, columns, count)
    }
}
