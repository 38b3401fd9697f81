//! The physical plan: what each task of a stage computes, as plain data.
//!
//! A plan has no exchange in it. Its leaves are *feeds*, through which the task gets the rows of a
//! scan or a shuffle. Columns are known by their positions, and their names serve only for printing.

mod aggregate;
mod describe;
mod join;
mod window;

use std::sync::Arc;

pub use aggregate::{Aggregate, AggregateCall, GroupingSet, Level, Mode};
use arrow::{compute::SortOptions, datatypes::SchemaRef};
use fatwood_functions::{expr::Expr, stack};
pub use join::{Join, JoinKind, Source};
use serde::{Deserialize, Serialize};
pub use window::{Bound, Frame, GroupLimit, Pick, Ranking, Window, WindowCall};

/// An operator with all that feeds it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub operator: Operator,
    #[serde(with = "stack::children")]
    pub inputs: Vec<Arc<Plan>>,
    /// The columns of the output. Each may hold nulls.
    pub schema: SchemaRef,
}

/// One step of a plan. Two equal operators give the same rows from the same inputs, unless they are
/// [volatile](Self::is_volatile).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    /// A leaf. A task is given the rows of each feed, in the order in which the feeds stand in the
    /// plan.
    Feed {
        label: String,
        /// Whether every task gets the same rows.
        is_broadcast: bool,
    },
    Select(Select),
    Aggregate(Aggregate),
    Join(Join),
    /// Sorts the rows, and keeps the first `limit` if there is one. Rows that tie keep their order.
    Sort {
        keys: Vec<SortKey>,
        limit: Option<usize>,
    },
    Window(Window),
    GroupLimit(GroupLimit),
    /// Leaves out the first `skip` rows, and keeps `fetch` of the others.
    Limit {
        skip: usize,
        fetch: Option<usize>,
    },
    /// Repeats each row for each item of the array in `column`, with the item in the array's place.
    Explode {
        column: usize,
        /// Whether a row with no items is kept, with a null.
        is_outer: bool,
    },
}

/// One filter or one projection. With a filter, the values are bare columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Select {
    pub filter: Option<Expr>,
    pub values: Vec<Expr>,
}

/// One key of an order.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortKey {
    pub value: Expr,
    pub is_descending: bool,
    pub nulls_first: bool,
}

impl Plan {
    pub fn new(operator: Operator, inputs: Vec<Arc<Self>>, schema: SchemaRef) -> Arc<Self> {
        Arc::new(Self {
            operator,
            inputs,
            schema,
        })
    }

    /// The plan's nodes. Each comes before its inputs, and those come from left to right.
    pub fn nodes(&self) -> impl Iterator<Item = &Self> {
        let mut waiting = vec![self];
        std::iter::from_fn(move || {
            let node = waiting.pop()?;
            waiting.extend(node.inputs.iter().rev().map(Arc::as_ref));
            Some(node)
        })
    }

    /// The filters and projections that end in this node, in the order in which they run.
    pub fn chain(&self) -> Vec<(&Select, &Self)> {
        let mut chain = Vec::new();
        let mut node = self;
        while let Operator::Select(select) = &node.operator {
            chain.push((select, node));
            node = &node.inputs[0];
        }
        chain.reverse();
        chain
    }
}

impl Operator {
    pub fn projection(values: Vec<Expr>) -> Self {
        Self::Select(Select {
            filter: None,
            values,
        })
    }

    /// Every expression that the operator evaluates.
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Feed { .. } | Self::Limit { .. } | Self::Explode { .. } => Vec::new(),
            Self::Select(select) => select.filter.iter_mut().chain(&mut select.values).collect(),
            Self::Aggregate(aggregate) => aggregate.exprs_mut(),
            Self::Join(join) => join.exprs_mut(),
            Self::Sort { keys, .. } => keys.iter_mut().map(|key| &mut key.value).collect(),
            Self::Window(window) => window.exprs_mut(),
            Self::GroupLimit(group_limit) => group_limit
                .groups
                .iter_mut()
                .chain([&mut group_limit.first_key.value])
                .collect(),
        }
    }

    /// Whether the operator calls a function such as `rand()`.
    pub fn is_volatile(&self) -> bool {
        let mut copy = self.clone();
        copy.exprs_mut().iter().any(|expr| expr.is_volatile())
    }
}

impl SortKey {
    /// The order that `ORDER BY value` gives.
    pub fn ascending(value: Expr) -> Self {
        Self {
            value,
            is_descending: false,
            nulls_first: true,
        }
    }

    pub(crate) fn options(&self) -> SortOptions {
        SortOptions::new(self.is_descending, self.nulls_first)
    }
}
