//! Cancellation checks inside joins that compare every pair of rows.
//!
//! A task notices that it is cancelled when it reads a batch, and such a join can work for hours
//! between two batches.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::{DataType, Field},
    common::{
        DataFusionError, Result,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{ColumnarValue, Operator, Volatility, create_udf},
    physical_expr::{PhysicalExpr, ScalarFunctionExpr, expressions::BinaryExpr},
    physical_plan::{
        ExecutionPlan,
        filter::FilterExec,
        joins::{CrossJoinExec, NestedLoopJoinExec, utils::JoinFilter},
    },
};
use fatwood_core::internal::Task;

use crate::plan::STATE;

/// Gives each cross join and nested-loop join in `plan` a condition that is always true, and fails
/// once `task` is cancelled.
pub(super) fn cancellable(
    plan: Arc<dyn ExecutionPlan>,
    task: &Task,
) -> Result<Arc<dyn ExecutionPlan>> {
    Ok(plan.transform_up(|node| with_check(node, task))?.data)
}

/// Puts the check into the filter of such a join, or above a join that has no filter.
fn with_check(
    node: Arc<dyn ExecutionPlan>,
    task: &Task,
) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>()
        && let Some(filter) = join.filter()
    {
        let condition =
            BinaryExpr::new(is_wanted(task), Operator::And, filter.expression().clone());
        let filter = JoinFilter::new(
            Arc::new(condition),
            filter.column_indices().to_vec(),
            filter.schema().clone(),
        );
        let projection = join.projection().as_deref().map(<[usize]>::to_vec);
        let checked = NestedLoopJoinExec::try_new(
            join.left().clone(),
            join.right().clone(),
            Some(filter),
            join.join_type(),
            projection,
        )?;
        return Ok(Transformed::yes(Arc::new(checked)));
    }
    if node.is::<NestedLoopJoinExec>() || node.is::<CrossJoinExec>() {
        let checked = FilterExec::try_new(is_wanted(task), node)?;
        return Ok(Transformed::yes(Arc::new(checked)));
    }
    Ok(Transformed::no(node))
}

/// An expression that is true, or fails if `task` has been cancelled.
fn is_wanted(task: &Task) -> Arc<dyn PhysicalExpr> {
    let task = task.clone();
    let check = move |_: &[ColumnarValue]| match task.check_cancelled() {
        Ok(()) => Ok(ColumnarValue::Scalar(true.into())),
        Err(error) => Err(DataFusionError::External(Box::new(error))),
    };
    let function = Arc::new(create_udf(
        "is_wanted",
        Vec::new(),
        DataType::Boolean,
        Volatility::Volatile,
        Arc::new(check),
    ));
    let result = Arc::new(Field::new("", DataType::Boolean, false));
    Arc::new(ScalarFunctionExpr::new(
        "is_wanted",
        function,
        Vec::new(),
        result,
        STATE.config_options().clone(),
    ))
}
