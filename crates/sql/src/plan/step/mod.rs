//! The steps of a plan that DataFusion has none for. It carries them through, and the compiler
//! makes them.

mod logical;
mod physical;

use std::{fmt, sync::Arc};

use datafusion::{
    arrow::array::RecordBatch,
    common::DFSchemaRef,
    logical_expr::{Expr, Extension, LogicalPlan},
};
use fatwood_core::Rdd;
use logical::StepNode;
pub(super) use physical::PlanSteps;
pub(crate) use physical::StepExec;

use super::Strategy;
use crate::{Error, Result};

const MAX_PARTITIONS: usize = 100_000;

pub(crate) type Pipeline<T> = Arc<dyn Fn(&Rdd<RecordBatch>) -> Rdd<T> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Step {
    /// For the next join above.
    Hint(Strategy),
    /// The order of its input matters, although no step above says so.
    Ordered,
    /// Hides what DataFusion has inferred of its input: its order, and which columns are constant
    /// or equal.
    Opaque,
    /// By the hash of some columns, or else evenly.
    Repartition(Option<usize>, Vec<Expr>),
    Coalesce(usize),
    /// A dataset's closures, with the schema of what they give.
    Typed(Pipeline<RecordBatch>, DFSchemaRef),
}

impl Step {
    pub fn repartition(count: Option<usize>, keys: Vec<Expr>) -> Result<Self> {
        Ok(Self::Repartition(count.map(Self::check).transpose()?, keys))
    }

    pub fn coalesce(count: usize) -> Result<Self> {
        Self::check(count).map(Self::Coalesce)
    }

    pub fn check(partitions: usize) -> Result<usize> {
        let invalid = || {
            Error::Plan(format!(
                "the number of partitions must be from 1 to {MAX_PARTITIONS}"
            ))
        };
        Some(partitions)
            .filter(|count| (1..=MAX_PARTITIONS).contains(count))
            .ok_or_else(invalid)
    }

    pub fn over(self, input: Arc<LogicalPlan>) -> LogicalPlan {
        LogicalPlan::Extension(Extension {
            node: Arc::new(StepNode { step: self, input }),
        })
    }

    pub(super) fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else {
            return None;
        };
        extension
            .node
            .as_any()
            .downcast_ref::<StepNode>()
            .map(|node| &node.step)
    }

    fn is_typed(&self) -> bool {
        matches!(self, Self::Typed(..))
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hint(strategy) => write!(f, "Hint: {strategy}"),
            Self::Ordered => f.write_str("In order"),
            Self::Opaque => f.write_str("In any order"),
            Self::Repartition(count, keys) => {
                write!(
                    f,
                    "Repartition: {}",
                    count.map_or("by size".into(), |count| count.to_string())
                )?;
                keys.iter().try_for_each(|key| write!(f, ", {key}"))
            }
            Self::Coalesce(count) => write!(f, "Coalesce: {count}"),
            Self::Typed(_, schema) => write!(f, "Typed: {}", schema.field_names().join(", ")),
        }
    }
}
