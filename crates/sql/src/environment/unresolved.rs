//! A plan together with its side table.

use std::sync::Arc;

use super::{Environment, SideTable};
use crate::{
    Result,
    plan::{Operation, Plan, Step},
};

/// All that the analyzer needs of a DataFrame or a temporary view. It is kept after analysis, since
/// inference may widen a schema, and a table may be used twice.
#[derive(Clone)]
pub(crate) struct Unresolved {
    pub plan: Plan,
    pub side_table: SideTable,
}

impl Unresolved {
    /// A source that is written in `environment`, and that refers to no slot.
    pub fn source(environment: &Arc<Environment>, operation: Operation) -> Self {
        Self::source_with(environment, operation, SideTable::default())
    }

    /// A source that is written in `environment`, and whose slots are in `side_table`.
    pub fn source_with(
        environment: &Arc<Environment>,
        operation: Operation,
        mut side_table: SideTable,
    ) -> Self {
        let plan = Plan::source(new_step(environment, operation, &mut side_table));
        Self { plan, side_table }
    }

    /// A source that has no environment of its own, and sees that of each query that uses it.
    pub fn view(operation: Operation) -> Self {
        let step = Step {
            operation,
            environment: None,
            seed: fastrand::u64(..),
        };
        Self {
            plan: Plan::source(step),
            side_table: SideTable::default(),
        }
    }

    /// Adds a step that is written in `environment`. Its slots must be in the side table already.
    pub fn push(&mut self, environment: &Arc<Environment>, operation: Operation) -> Result<()> {
        let step = new_step(environment, operation, &mut self.side_table);
        self.plan = self.plan.then(step)?;
        Ok(())
    }
}

/// A step with a seed of its own, whose `environment` is kept in `side_table`.
fn new_step(
    environment: &Arc<Environment>,
    operation: Operation,
    side_table: &mut SideTable,
) -> Step {
    Step {
        operation,
        environment: Some(side_table.slot_of(environment)),
        seed: fastrand::u64(..),
    }
}
