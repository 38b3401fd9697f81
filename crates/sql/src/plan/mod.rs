//! The unresolved plan: what a query or a DataFrame asks for, before any name has been looked up.
//!
//! SQL statements, DataFrames and Datasets all build this one plan, and only the analyzer
//! interprets it. It is plain data, which can be cloned, compared and printed. What is not data,
//! such as a closure or a cached DataFrame, appears in it as a [`Slot`] of a
//! [side table](crate::environment::SideTable).
//!
//! A plan has no serialised form. Its expressions are syntax trees, and a tree that a program has
//! built does not always come back from its SQL text: it may hold names without quotes, and tags.

mod display;
mod operation;
mod tags;

use std::{fmt, iter, sync::Arc};

use fatwood_functions::stack::with_room;
pub(crate) use operation::{
    Aggregation, Constraint, FileSource, Operation, Origin, RecordType, RightInput, SetOperation,
    TableColumns, TemporaryView,
};
pub use operation::{Join, Missing};
pub use tags::{CORRELATED_VIEW, column_at, untagged};
pub(crate) use tags::{POSITION_TAG, tagged_column};

use crate::{Error, Result};

/// How many steps one DataFrame may have after its source.
const MAX_STEPS: usize = 2_000;

/// A source, and the steps that follow it. A plan shares its earlier steps with the plan that it
/// grew from, so cloning it and adding a step take constant time.
#[derive(Clone)]
pub(crate) struct Plan(Arc<Link>);

/// A plan's last step, and the plan that gives that step's input.
struct Link {
    step: Step,
    /// `None` for a source.
    input: Option<Plan>,
    /// How many steps come before this one.
    depth: usize,
}

/// One operation of a plan, with what makes it mean the same each time that it is analysed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    pub operation: Operation,
    /// The snapshot of the session in which the step was written. A view that is written in SQL has
    /// none, and sees the environment of the query that uses it.
    pub environment: Option<Slot>,
    /// The step's random values and the origins of its columns follow from this seed.
    pub seed: u64,
}

/// A position in one of the lists of the side table that travels beside a plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Slot(pub usize);

impl Plan {
    /// A plan of one step, which has no input.
    pub fn source(step: Step) -> Self {
        Self(Arc::new(Link {
            step,
            input: None,
            depth: 0,
        }))
    }

    /// A plan that applies `step` to the rows of this one.
    pub fn then(&self, step: Step) -> Result<Self> {
        if self.0.depth >= MAX_STEPS {
            return Err(Error::Plan(format!(
                "a DataFrame has over {MAX_STEPS} steps; add many columns in one select"
            )));
        }
        Ok(Self(Arc::new(Link {
            step,
            input: Some(self.clone()),
            depth: self.0.depth + 1,
        })))
    }

    pub fn last_step(&self) -> &Step {
        &self.0.step
    }

    /// The plan without its last step. `None` for a source.
    pub fn input(&self) -> Option<&Self> {
        self.0.input.as_ref()
    }

    /// This plan, then its input, and so on down to the source.
    pub fn ancestry(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |plan| plan.input())
    }

    /// The steps, from the last to the source.
    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.ancestry().map(Self::last_step)
    }
}

// Derived forms of the next three traits would recurse once for each step, and a long plan would
// overflow the stack.

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        self.steps().eq(other.steps())
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.steps()).finish()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        with_room(|| self.input = None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        DataFrame, Session,
        functions::{col, expr, sum},
    };

    fn pipeline(least: i64) -> DataFrame {
        let build = || {
            let session = Session::local()?;
            let others = session.sql("SELECT 1 AS id")?;
            session
                .range(10)
                .filter(col("id").gt(least))?
                .join(&others, ["id"], Join::Left)?
                .group_by([expr("id % 2 AS odd")])
                .agg([sum("id")])?
                .limit(3)
        };
        build().unwrap()
    }

    fn plan_of(rows: &DataFrame) -> Plan {
        rows.unresolved().unwrap().plan.clone()
    }

    /// A copy of `plan` in which every seed is zero.
    fn without_seeds(plan: &Plan) -> Plan {
        let mut step = plan.last_step().clone();
        step.seed = 0;
        if let Operation::Join { right, .. } = &mut step.operation {
            right.plan = without_seeds(&right.plan);
        }
        match plan.input() {
            Some(input) => without_seeds(input).then(step).unwrap(),
            None => Plan::source(step),
        }
    }

    #[test]
    fn equal_pipelines_give_equal_plans() {
        let plan = |least| without_seeds(&plan_of(&pipeline(least)));
        assert_eq!(plan(4), plan(4));
        assert_ne!(plan(4), plan(5));
    }

    #[test]
    fn a_plan_prints_a_line_for_each_step() {
        let text = plan_of(&pipeline(4)).to_string();
        let lines: Vec<&str> = text.lines().collect();
        assert_eq!(lines.len(), 6, "{text}");
        assert_eq!(lines[0], "Limit: 3");
        assert!(lines[1].starts_with("Aggregate: "), "{text}");
        assert_eq!(lines[2], "Left join: using id");
        assert_eq!(lines[3], "  Sql: SELECT 1 AS id");
        assert!(lines[4].starts_with("Filter: id > "), "{text}");
        assert_eq!(lines[5], "Range: from 0 to 10 by 1");
    }

    #[test]
    fn the_longest_plan_is_compared_printed_and_dropped_on_a_small_stack() {
        let work = || {
            let step = Step {
                operation: Operation::InOrder,
                environment: None,
                seed: 0,
            };
            let mut plan = Plan::source(step.clone());
            for _ in 0..MAX_STEPS {
                plan = plan.then(step.clone()).unwrap();
            }
            assert!(plan.then(step).is_err());
            assert_eq!(plan, plan.clone());
            assert_eq!(plan.to_string().lines().count(), MAX_STEPS + 1);
        };
        let thread = std::thread::Builder::new().stack_size(128 << 10);
        thread.spawn(work).unwrap().join().unwrap();
    }
}
