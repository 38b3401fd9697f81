//! A task notices that it is cancelled when it reads a batch. A join of every pair can work for
//! hours between two.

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

/// With a condition on each such join that is always true, and fails once `task` is cancelled.
pub(super) fn cancellable(
    plan: Arc<dyn ExecutionPlan>,
    task: &Task,
) -> Result<Arc<dyn ExecutionPlan>> {
    let checked = plan.transform_up(|node| {
        Ok(
            match node
                .downcast_ref::<NestedLoopJoinExec>()
                .map(|join| (join, join.filter()))
            {
                Some((join, Some(own))) => {
                    let both = Arc::new(BinaryExpr::new(
                        is_wanted(task),
                        Operator::And,
                        own.expression().clone(),
                    ));
                    let filter = Some(JoinFilter::new(
                        both,
                        own.column_indices().to_vec(),
                        own.schema().clone(),
                    ));
                    let left = join.left().clone();
                    let right = join.right().clone();
                    let projection = join.projection().as_deref().map(<[usize]>::to_vec);
                    Transformed::yes(Arc::new(NestedLoopJoinExec::try_new(
                        left,
                        right,
                        filter,
                        join.join_type(),
                        projection,
                    )?) as _)
                }
                found if found.is_some() || node.is::<CrossJoinExec>() => {
                    Transformed::yes(Arc::new(FilterExec::try_new(is_wanted(task), node)?) as _)
                }
                _ => Transformed::no(node),
            },
        )
    });
    Ok(checked?.data)
}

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
