//! Expressions as a physical plan holds them: plain data, which can be compared, printed and sent.
//!
//! The planner [lowers](Lowering) each of DataFusion's logical expressions to an [`Expr`]. A task
//! then [binds](Expr::bind) its own copy to the kernels that evaluate it.

mod bad_value;
mod bind;
mod choice;
mod display;
mod function;
mod like;
mod literal;
mod logical;
mod lower;
mod operators;
mod repeats;
mod standalone;
mod traced;

use std::{collections::BTreeSet, sync::Arc};

use arrow::datatypes::{DataType, Schema};
pub use bad_value::{BadValue, Cell, Ingredient};
pub use bind::{BoundExpr, evaluate};
use datafusion_common::ScalarValue;
use datafusion_expr::Operator;
pub use function::Function;
pub use literal::Literal;
pub use lower::Lowering;
use serde::{Deserialize, Serialize};
pub use standalone::{StandaloneExpr, constant_value, fold_constant};

use crate::{
    semantics::Kernel,
    stack::{self, with_room},
};

/// A value that is computed for each row of an operator's input. Cloning it is cheap.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expr {
    /// The input's column at this position.
    Column(usize),
    Literal(Literal),
    /// The value of the query's subquery with this number. The planner runs the subquery, and puts
    /// a literal in this place before any task sees it.
    Subquery(usize, DataType),
    Apply(Arc<Application>),
}

/// An operation with its operands.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Application {
    pub operation: Operation,
    #[serde(with = "stack::children")]
    pub operands: Vec<Expr>,
    pub result: DataType,
}

/// What an [`Application`] does with its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operation {
    /// An operator between two operands. `AND` and `OR` leave their right side alone wherever the
    /// left one decides.
    Binary(#[serde(with = "operators")] Operator),
    Not,
    Negative,
    IsNull,
    IsNotNull,
    /// Arrow's cast to the result's type. With `is_try`, a value that does not fit becomes a null.
    Cast {
        is_try: bool,
    },
    /// `CASE`, whose operands are laid out as [`Case`] says.
    Case {
        has_subject: bool,
    },
    /// Whether the first operand is among the others.
    InList {
        is_negated: bool,
    },
    /// Whether the first operand matches the pattern that is the second.
    Like {
        is_negated: bool,
        ignores_case: bool,
    },
    Call(Function),
}

/// The operands of a `CASE`, in the order in which they stand.
pub struct Case<'a> {
    /// The value that each branch is compared with. Without one, the branches have conditions.
    pub subject: Option<&'a Expr>,
    /// The `WHEN` and the `THEN` of each branch.
    pub branches: &'a [[Expr; 2]],
    pub otherwise: Option<&'a Expr>,
}

impl<'a> Case<'a> {
    pub fn of(operands: &'a [Expr], has_subject: bool) -> Self {
        let (subject, rest) = operands.split_at(usize::from(has_subject));
        let (branches, otherwise) = rest.as_chunks();
        Self {
            subject: subject.first(),
            branches,
            otherwise: otherwise.first(),
        }
    }
}

impl Expr {
    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        Self::Literal(Literal(value.into()))
    }

    pub fn apply(operation: Operation, operands: Vec<Self>, result: DataType) -> Self {
        Self::Apply(Arc::new(Application {
            operation,
            operands,
            result,
        }))
    }

    /// A call of a kernel, whose `arguments` have the types that it takes.
    pub fn call(kernel: Kernel, arguments: Vec<Self>) -> Self {
        let result = kernel.result();
        Self::apply(Operation::Call(kernel.into()), arguments, result)
    }

    /// A comparison, an `AND` or an `OR`.
    pub fn condition(left: Self, operator: Operator, right: Self) -> Self {
        Self::apply(
            Operation::Binary(operator),
            vec![left, right],
            DataType::Boolean,
        )
    }

    /// The `AND` of all `conditions`, or `None` if there are none.
    pub fn all(conditions: impl IntoIterator<Item = Self>) -> Option<Self> {
        conditions
            .into_iter()
            .reduce(|left, right| Self::condition(left, Operator::And, right))
    }

    /// The conditions that the `AND`s at the top of this one join, in order.
    pub fn conjuncts(&self) -> Vec<&Self> {
        self.chained_by(Operator::And)
    }

    /// The operands that the uses of `operator` at the top of this expression join, in order.
    fn chained_by(&self, operator: Operator) -> Vec<&Self> {
        let mut operands = Vec::new();
        let mut waiting = vec![self];
        while let Some(part) = waiting.pop() {
            match part.as_binary() {
                Some((left, own, right)) if own == operator => waiting.extend([right, left]),
                _ => operands.push(part),
            }
        }
        operands
    }

    /// The expression's type, where its input has the columns of `schema`.
    pub fn data_type(&self, schema: &Schema) -> DataType {
        match self {
            Self::Column(position) => schema.field(*position).data_type().clone(),
            Self::Literal(Literal(value)) => value.data_type(),
            Self::Subquery(_, data_type) => data_type.clone(),
            Self::Apply(application) => application.result.clone(),
        }
    }

    /// The position of the column, if the expression is a bare column.
    pub fn as_column(&self) -> Option<usize> {
        match self {
            Self::Column(position) => Some(*position),
            _ => None,
        }
    }

    pub fn as_literal(&self) -> Option<&ScalarValue> {
        match self {
            Self::Literal(Literal(value)) => Some(value),
            _ => None,
        }
    }

    /// The operation and its operands, unless the expression is a leaf.
    pub fn as_application(&self) -> Option<(&Operation, &[Self])> {
        match self {
            Self::Apply(application) => Some((&application.operation, &application.operands)),
            _ => None,
        }
    }

    pub fn as_binary(&self) -> Option<(&Self, Operator, &Self)> {
        match self.as_application()? {
            (Operation::Binary(operator), [left, right]) => Some((left, *operator, right)),
            _ => None,
        }
    }

    /// The expression itself, and its operands at every depth.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut waiting = vec![self];
        std::iter::from_fn(move || {
            let part = waiting.pop()?;
            if let Some((_, operands)) = part.as_application() {
                waiting.extend(operands);
            }
            Some(part)
        })
    }

    /// The positions of the columns that the expression uses, in order and each once.
    pub fn columns(&self) -> Vec<usize> {
        let columns: BTreeSet<usize> = self.parts().filter_map(Self::as_column).collect();
        columns.into_iter().collect()
    }

    /// Whether the expression may give another value for the same row, as `rand()` does.
    pub fn is_volatile(&self) -> bool {
        self.functions().any(Function::is_volatile)
    }

    /// Whether the expression may be evaluated on rows that it was not meant for.
    pub fn is_harmless(&self) -> bool {
        self.functions().all(Function::takes_any_value)
    }

    /// Whether the expression calls an expanding function, such as `repeat`.
    pub fn may_expand(&self) -> bool {
        self.functions().any(Function::may_expand)
    }

    /// Whether evaluating the expression once more is cheap, gives the same, and goes unnoticed by the
    /// program.
    pub fn may_be_repeated(&self) -> bool {
        let is_registered =
            |function: &Function| function.as_kernel().is_some_and(Kernel::is_registered);
        !self.is_volatile() && !self.may_expand() && !self.functions().any(is_registered)
    }

    fn functions(&self) -> impl Iterator<Item = &Function> {
        self.parts()
            .filter_map(|part| match part.as_application()? {
                (Operation::Call(function), _) => Some(function),
                _ => None,
            })
    }

    /// The expression over other columns. `position` maps a column's old position to its new one.
    pub fn renumbered(&self, position: impl Fn(usize) -> usize) -> Self {
        self.with_leaves(&|leaf| match leaf {
            Self::Column(old) => Self::Column(position(*old)),
            other => other.clone(),
        })
    }

    /// The expression with what `replacement` gives in the place of each column, literal and
    /// subquery.
    pub fn with_leaves(&self, replacement: &dyn Fn(&Self) -> Self) -> Self {
        let Self::Apply(application) = self else {
            return replacement(self);
        };
        let operands = application
            .operands
            .iter()
            .map(|operand| with_room(|| operand.with_leaves(replacement)));
        Self::apply(
            application.operation.clone(),
            operands.collect(),
            application.result.clone(),
        )
    }
}
