//! A step in a logical plan.

use std::{
    cmp::Ordering,
    collections::HashSet,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use datafusion_common::{DFSchemaRef, Result};
use datafusion_expr::{Expr, LogicalPlan, UserDefinedLogicalNodeCore};

use super::Step;

/// A [`Step`] over its input, as an extension node.
#[derive(Debug)]
pub(super) struct StepNode {
    pub step: Step,
    pub input: Arc<LogicalPlan>,
}

impl StepNode {
    /// What nodes are compared and hashed by. The step's text is enough, since the columns of a
    /// typed step have names that no other's have.
    fn identity(&self) -> (String, &LogicalPlan) {
        (format!("{:?}", self.step), &self.input)
    }
}

impl PartialEq for StepNode {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for StepNode {}

impl PartialOrd for StepNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for StepNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl UserDefinedLogicalNodeCore for StepNode {
    fn name(&self) -> &str {
        "Step"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        if let Step::Typed(_, schema) = &self.step {
            schema
        } else {
            self.input.schema()
        }
    }

    fn expressions(&self) -> Vec<Expr> {
        match &self.step {
            Step::Repartition(_, keys) => keys.clone(),
            Step::SortPartitions(keys) => keys.iter().map(|key| key.expr.clone()).collect(),
            _ => Vec::new(),
        }
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        if !self.step.is_typed() {
            return HashSet::new();
        }
        self.schema()
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect()
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        let needed = if self.step.is_typed() {
            (0..self.input.schema().fields().len()).collect()
        } else {
            wanted.to_vec()
        };
        Some(vec![needed])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.step)
    }

    fn with_exprs_and_inputs(&self, keys: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let step = match &self.step {
            Step::Repartition(count, _) => Step::Repartition(*count, keys),
            Step::SortPartitions(order) => {
                let keys = order.iter().zip(keys).map(|(old, key)| old.with_expr(key));
                Step::SortPartitions(keys.collect())
            }
            other => other.clone(),
        };
        Ok(Self {
            step,
            input: Arc::new(inputs.remove(0)),
        })
    }
}
