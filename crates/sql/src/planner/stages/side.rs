//! One input of a join, which may have run already.

use fatwood_execution::{exchange::Route, plan::Operator, row_width};

use super::{
    Compiler, Fragment, Kind, Node, Size, branches::has_stages, exchange::Exchange,
    strategy::fits_everywhere,
};
use crate::{Result, logical::Strategy};

/// What a row costs a table beyond its own bytes.
const ROW_OVERHEAD: f64 = 16.0;

/// A compiled input of a join.
pub(super) struct Side {
    /// The node that the side was compiled from.
    pub origin: Node,
    /// The side's rows. Once the side has run, this reads what it gave.
    pub fragment: Fragment,
    /// The side's output, if it has run.
    pub exchange: Option<Exchange>,
    /// The size that was expected before the side ran.
    pub expected: Size,
}

impl Compiler<'_> {
    /// Compiles `origin` as a side, without running its last stage.
    pub(super) fn open_side(&mut self, origin: &Node) -> Result<Side> {
        let fragment = self.compile(origin)?;
        Ok(self.side(origin, fragment))
    }

    /// Compiles both sides of the join `node` at the same time. `open` is given the position of each.
    pub(super) fn open_both(
        &mut self,
        node: &Node,
        open: impl Fn(&mut Compiler, usize) -> Result<Side> + Sync,
    ) -> Result<[Side; 2]> {
        let runs_stages = |&side: &usize| has_stages(&node.inputs[side]);
        let mut sides = self.in_branches(vec![0, 1], runs_stages, open)?;
        Ok([sides.remove(0), sides.remove(0)])
    }

    /// Makes a side of `fragment`, which was compiled from `origin`, and estimates its size.
    pub(super) fn side(&mut self, origin: &Node, fragment: Fragment) -> Side {
        let rows = self.estimates.of(origin).rows.min(fragment.at_most.rows);
        let expected = Size {
            rows,
            bytes: fragment.at_most.bytes * rows / fragment.at_most.rows.max(1.0),
        };
        Side {
            origin: origin.clone(),
            fragment,
            exchange: None,
            expected,
        }
    }

    /// Runs `side`, unless it has run.
    pub(super) fn run_side(&mut self, side: &mut Side, route: Route) -> Result<()> {
        if side.exchange.is_none() {
            let exchange = self.exchange(&side.fragment, &side.origin, route)?;
            side.fragment = Fragment {
                hint: side.fragment.hint,
                ..exchange.by_map()?
            };
            side.exchange = Some(exchange);
        }
        Ok(())
    }

    /// Opens a side, and runs it at once if it seems small, if its keys are wanted, or if nothing
    /// tells its size.
    pub(super) fn open_first(&mut self, origin: &Node, are_keys_wanted: bool) -> Result<Side> {
        let mut side = self.open_side(origin)?;
        if are_keys_wanted || is_having(origin) || fits_everywhere(side.expected, self.capacity()) {
            self.run_side(&mut side, Route::Gather)?;
        }
        Ok(side)
    }

    /// How much a hash table of the rows of `node` would weigh, by its estimate.
    pub(super) fn weight(&mut self, node: &Node) -> f64 {
        self.estimates.of(node).rows * (ROW_OVERHEAD + row_width(&node.schema) as f64)
    }

    /// Whether `side` has run and given no rows, and is sure to give none on another attempt.
    pub(super) fn is_empty(&self, side: &Side) -> bool {
        self.explanation.is_none()
            && side
                .exchange
                .as_ref()
                .is_some_and(|exchange| exchange.size().rows == 0.0 && exchange.is_repeatable())
    }
}

impl Side {
    /// The real size if the side has run, and else the expected one.
    pub fn size(&self) -> Size {
        self.exchange.as_ref().map_or(self.expected, Exchange::size)
    }

    /// How much a hash table of the side's rows would weigh.
    pub fn weight(&self) -> f64 {
        self.size().bytes + self.size().rows * ROW_OVERHEAD
    }
}

/// Whether `node` filters groups, which may leave any share of them.
fn is_having(mut node: &Node) -> bool {
    let mut has_filter = false;
    while let Some(select) = node.as_select() {
        has_filter |= select.filter.is_some();
        node = &node.inputs[0];
    }
    has_filter && node.as_aggregate().is_some()
}

/// The hint that a join will find on this input.
pub(super) fn hint_of(mut node: &Node) -> Option<Strategy> {
    loop {
        match node.kind {
            Kind::Hint(strategy) => return Some(strategy),
            Kind::Repartition(..) | Kind::Operator(Operator::Select(_)) => node = &node.inputs[0],
            _ => return None,
        }
    }
}
