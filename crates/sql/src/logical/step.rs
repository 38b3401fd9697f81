//! The steps of a plan that DataFusion has none for. It carries them through, and the planner
//! makes them.

use std::{fmt, sync::Arc};

use arrow::array::RecordBatch;
use datafusion_common::DFSchemaRef;
use datafusion_expr::{Expr, Extension, LogicalPlan, SortExpr};
use fatwood_core::Rdd;

use super::{Strategy, step_node::StepNode};
use crate::{Error, Result};

const MAX_PARTITIONS: usize = 100_000;

/// A dataset's closures, as a function from the RDD of its input rows to that of its output.
pub(crate) type Pipeline<T> = Arc<dyn Fn(&Rdd<RecordBatch>) -> Rdd<T> + Send + Sync>;

/// An operator of ours with one input.
#[derive(Clone)]
pub(crate) enum Step {
    /// Asks the next join above to use this strategy.
    Hint(Strategy),
    /// Says that the order of the input matters, although no step above says so.
    Ordered,
    /// Does nothing, but keeps the optimiser from merging the projections on both sides of it.
    Boundary,
    /// Shuffles the rows by the hash of some columns, or else evenly. Without a number of
    /// partitions, their size decides it.
    Repartition(Option<usize>, Vec<Expr>),
    /// Sorts each partition by itself.
    SortPartitions(Vec<SortExpr>),
    /// Merges partitions down to this number, without a shuffle.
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

    /// Returns `partitions` if it is a valid number of partitions.
    pub fn check(partitions: usize) -> Result<usize> {
        if !(1..=MAX_PARTITIONS).contains(&partitions) {
            return Err(Error::Plan(format!(
                "the number of partitions must be from 1 to {MAX_PARTITIONS}"
            )));
        }
        Ok(partitions)
    }

    /// A plan that applies this step to `input`.
    pub fn over(self, input: Arc<LogicalPlan>) -> LogicalPlan {
        LogicalPlan::Extension(Extension {
            node: Arc::new(StepNode { step: self, input }),
        })
    }

    /// The step at the top of `plan`, if there is one.
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else {
            return None;
        };
        extension
            .node
            .as_any()
            .downcast_ref::<StepNode>()
            .map(|node| &node.step)
    }

    pub(super) fn is_typed(&self) -> bool {
        matches!(self, Self::Typed(..))
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hint(strategy) => write!(f, "Hint: {strategy}"),
            Self::Ordered => f.write_str("In order"),
            Self::Boundary => f.write_str("Boundary"),
            Self::Repartition(count, keys) => {
                write!(
                    f,
                    "Repartition: {}",
                    count.map_or("by size".into(), |count| count.to_string())
                )?;
                keys.iter().try_for_each(|key| write!(f, ", {key}"))
            }
            Self::SortPartitions(keys) => {
                f.write_str("Sort partitions")?;
                keys.iter().try_for_each(|key| write!(f, ", {key}"))
            }
            Self::Coalesce(count) => write!(f, "Coalesce: {count}"),
            Self::Typed(_, schema) => write!(f, "Typed: {}", schema.field_names().join(", ")),
        }
    }
}
