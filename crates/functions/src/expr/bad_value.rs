//! What a task tells the driver of a row on which an expression has failed. From it the driver finds
//! the expression in the query's text, and the row in its file.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use arrow::{array::Array, datatypes::Schema};
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::Expr as Logical;
use fatwood_core::internal::Detailed;
use serde::{Deserialize, Serialize};

use super::{Expr, Literal, Operation};
use crate::{Error, semantics::render};

/// How many characters of a value a message shows.
const SHOWN_CHARACTERS: usize = 60;

/// The failure of one call on one row.
#[derive(Serialize, Deserialize)]
pub struct BadValue {
    /// The message of the function that failed.
    pub cause: String,
    /// The name of that function, if it is known.
    pub function: Option<String>,
    /// What each argument of the call is computed from.
    pub arguments: Vec<Vec<Ingredient>>,
    /// The values of the row.
    pub cells: Vec<Cell>,
    /// The partition that has the row.
    pub partition: usize,
}

/// One value of a row.
#[derive(Serialize, Deserialize)]
pub struct Cell {
    /// The column's name in the plan.
    pub column: String,
    /// Whether the call that failed uses the column.
    pub is_used: bool,
    /// The value for a message, which may be cut short.
    pub shown: String,
    /// The hash of the value's whole text.
    hash: u64,
}

/// A leaf or a call within an expression. Unlike its shape, these mostly survive the optimizer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ingredient {
    Column(String),
    Literal(String),
    Function(String),
}

impl BadValue {
    /// The failure that `error` carries, if it is of this kind.
    pub fn of(error: &Error) -> Option<Self> {
        let Error::Operator(cause) = error else {
            return None;
        };
        serde_json::from_str(&cause.downcast_ref::<Detailed>()?.details).ok()
    }

    /// An error whose message is the cause, and which carries the rest.
    pub(super) fn into_error(self) -> Error {
        let details = serde_json::to_string(&self).expect("it is plain data");
        Error::Operator(Arc::new(Detailed {
            message: self.cause,
            details,
        }))
    }
}

impl Cell {
    /// The cell with the first of `values`.
    pub(super) fn new(column: &str, values: &dyn Array, is_used: bool) -> Self {
        let text = render(values, 0);
        let shown = match &text {
            None => "NULL".to_owned(),
            Some(text) => {
                let mut start: String = text.chars().take(SHOWN_CHARACTERS).collect();
                if start.len() < text.len() {
                    start.push('…');
                }
                if values.data_type().is_string() {
                    start = format!("'{}'", start.replace('\n', "\\n"));
                }
                start
            }
        };
        Self {
            column: column.to_owned(),
            is_used,
            shown,
            hash: hash_of(&text),
        }
    }

    /// Whether `values` has this cell's value at `row`.
    pub fn is_at(&self, values: &dyn Array, row: usize) -> bool {
        hash_of(&render(values, row)) == self.hash
    }
}

fn hash_of(text: &Option<String>) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(text)
}

impl Ingredient {
    /// The ingredients of an expression over the columns of `schema`.
    pub fn of(expr: &Expr, schema: &Schema) -> Vec<Self> {
        let ingredient = |part: &Expr| match part {
            Expr::Column(position) => Some(Self::Column(schema.field(*position).name().clone())),
            Expr::Literal(Literal(value)) => Some(Self::Literal(value.to_string())),
            _ => match part.as_application()? {
                (Operation::Call(function), _) => Some(Self::Function(function.name().into())),
                _ => None,
            },
        };
        expr.parts().filter_map(ingredient).collect()
    }

    /// The ingredients of an expression of a logical plan.
    pub fn of_logical(expr: &Logical) -> Vec<Self> {
        let mut found = Vec::new();
        let walk = expr.apply(|part| {
            found.extend(match part {
                Logical::Column(column) | Logical::OuterReferenceColumn(_, column) => {
                    Some(Self::Column(column.name.clone()))
                }
                Logical::Literal(value, _) => Some(Self::Literal(value.to_string())),
                Logical::ScalarFunction(call) => Some(Self::Function(call.name().into())),
                Logical::AggregateFunction(call) => Some(Self::Function(call.func.name().into())),
                _ => None,
            });
            Ok(TreeNodeRecursion::Continue)
        });
        walk.expect("no step of the walk fails");
        found
    }
}
