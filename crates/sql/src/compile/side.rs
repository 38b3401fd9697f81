//! One input of a join, which may have run already.

use datafusion::physical_plan::{
    aggregates::AggregateExec, filter::FilterExec, projection::ProjectionExec,
};

use super::{Compiler, Fragment, Node, Size, exchange::Exchange, strategy::fits_everywhere};
use crate::{
    Result,
    plan::{Step, StepExec, Strategy},
    run::{Route, row_width},
};

/// What a row costs a table beyond its own bytes.
const ROW_OVERHEAD: f64 = 16.0;

pub(super) struct Side {
    pub origin: Node,
    /// Once it has run, this reads what it gave.
    pub fragment: Fragment,
    pub ran: Option<Exchange>,
    /// The size that was expected before it ran.
    pub expected: Size,
}

impl Compiler {
    pub(super) fn open(&mut self, origin: &Node) -> Result<Side> {
        let fragment = self.compile(origin)?;
        Ok(self.side(origin, fragment))
    }

    pub(super) fn side(&mut self, origin: &Node, fragment: Fragment) -> Side {
        let rows = self.estimates.of(origin).rows.min(fragment.at_most.rows);
        let expected = Size {
            rows,
            bytes: fragment.at_most.bytes * rows / fragment.at_most.rows.max(1.0),
        };
        Side {
            origin: origin.clone(),
            fragment,
            ran: None,
            expected,
        }
    }

    /// Runs it, unless it has run.
    pub(super) fn run_side(&mut self, side: &mut Side, route: Route) -> Result<()> {
        if side.ran.is_none() {
            let ran = self.exchange(&side.fragment, &side.origin, route)?;
            side.fragment = Fragment {
                hint: side.fragment.hint,
                ..ran.by_map()?
            };
            side.ran = Some(ran);
        }
        Ok(())
    }

    /// Opens a side, and runs it at once if it seems small, if its keys are wanted, or if nothing
    /// tells its size.
    pub(super) fn lead(&mut self, origin: &Node, are_keys_wanted: bool) -> Result<Side> {
        let mut side = self.open(origin)?;
        if are_keys_wanted
            || is_having(origin)
            || fits_everywhere(side.expected, self.task_memory())
        {
            self.run_side(&mut side, Route::Gather)?;
        }
        Ok(side)
    }

    /// How much a table of its rows would weigh, by its estimate.
    pub(super) fn weight(&mut self, node: &Node) -> f64 {
        self.estimates.of(node).rows * (ROW_OVERHEAD + row_width(&node.schema()) as f64)
    }

    pub(super) fn is_empty(&self, side: &Side) -> bool {
        self.explanation.is_none()
            && side
                .ran
                .as_ref()
                .is_some_and(|ran| ran.size().rows == 0.0 && ran.is_repeatable())
    }
}

impl Side {
    /// Real, if it has run.
    pub fn size(&self) -> Size {
        self.ran.as_ref().map_or(self.expected, Exchange::size)
    }

    pub fn weight(&self) -> f64 {
        self.size().bytes + self.size().rows * ROW_OVERHEAD
    }
}

/// Whether it filters groups, which may leave any share of them.
fn is_having(node: &Node) -> bool {
    crate::operators::Step::chain(node).is_some_and(|(steps, input)| {
        input.is::<AggregateExec>() && steps.iter().any(|step| step.filter.is_some())
    })
}

/// The hint that a join will find on this input.
pub(super) fn hint_of(mut node: &Node) -> Option<Strategy> {
    loop {
        match node.downcast_ref::<StepExec>().map(|own| &own.step) {
            Some(Step::Hint(strategy)) => return Some(*strategy),
            Some(Step::Repartition(..) | Step::Ordered | Step::Opaque) => {}
            None if node.is::<FilterExec>() || node.is::<ProjectionExec>() => {}
            _ => return None,
        }
        node = node.children()[0];
    }
}
