//! What a stage computes, apart from the names of its columns. Two stages of one shape give the
//! same blocks.

use arrow::datatypes::DataType;
use fatwood_execution::{exchange::Route, plan::Operator};
use fatwood_functions::expr::Expr;

use super::Fragment;

/// A stage's plan and route, in a form that can be compared and hashed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    /// The plan's operators, each before its inputs. A feed has its identity for a label.
    operators: Vec<Operator>,
    /// The types of each feed's columns.
    feed_types: Vec<Vec<DataType>>,
    hash_keys: Vec<Expr>,
    reducers: usize,
}

impl Shape {
    /// The shape of a stage. `None` if it has a part that is not known to give the same each time.
    pub fn of(fragment: &Fragment, route: &Route) -> Option<Self> {
        let hash_keys = match route {
            Route::Gather => Vec::new(),
            Route::Hash(keys, _) if !keys.iter().any(Expr::is_volatile) => keys.clone(),
            _ => return None,
        };

        let mut feeds = fragment.feeds.iter();
        let mut operators = Vec::new();
        let mut feed_types = Vec::new();
        for node in fragment.plan.nodes() {
            let mut operator = node.operator.clone();
            if operator.is_volatile() {
                return None;
            }
            if let Operator::Feed { label, .. } = &mut operator {
                *label = feeds.next()?.identity.clone()?;
                let fields = node.schema.fields().iter();
                feed_types.push(fields.map(|field| field.data_type().clone()).collect());
            }
            operators.push(operator);
        }
        Some(Self {
            operators,
            feed_types,
            hash_keys,
            reducers: route.reducers(),
        })
    }
}
