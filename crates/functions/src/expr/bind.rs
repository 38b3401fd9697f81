//! Binding an expression to the kernels that evaluate it.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::{DataType, Field, Schema},
};
use datafusion_common::{Result, ScalarValue, config::ConfigOptions, internal_err};
use datafusion_expr::Operator;
use datafusion_physical_expr::{
    PhysicalExpr, ScalarFunctionExpr,
    expressions::{self as kernels, lit},
};

use super::{
    Application, Case, Expr, Function, Literal, Operation, choice, like,
    logical::{Logical, Operand},
    repeats::Factored,
    traced::traced,
};
use crate::{
    semantics::{Kernel, short_decimal_cast, unchecked_decimals},
    stack::with_room,
};

/// An expression that is ready to be evaluated.
pub type BoundExpr = Arc<dyn PhysicalExpr>;

/// DataFusion's `AND` and `OR` take time by the square of a chain's length, so they get only short ones.
const MAX_NESTED_CONDITIONS: usize = 16;

/// DataFusion hands its settings to each function. None of those that we call reads them.
static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);

/// The values of each of `exprs` for the rows of `batch`.
pub fn evaluate<'a>(
    exprs: impl IntoIterator<Item = &'a BoundExpr>,
    batch: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    exprs
        .into_iter()
        .map(|expr| expr.evaluate(batch)?.into_array(batch.num_rows()))
        .collect()
}

impl Expr {
    /// Binds the expression for one attempt at `partition`, whose rows have the columns of `schema`.
    /// Each attempt needs its own, since random functions count the rows that they have seen.
    ///
    /// If it fails on a row, its error is a [`BadValue`](super::BadValue).
    pub fn bind(&self, schema: &Schema, partition: usize) -> Result<BoundExpr> {
        let bound = self.bind_untraced(schema, partition)?;
        Ok(traced(bound, self, schema, partition))
    }

    /// As [`bind`](Self::bind), without the search for the row at fault.
    pub(super) fn bind_untraced(&self, schema: &Schema, partition: usize) -> Result<BoundExpr> {
        Binding {
            schema,
            partition,
            finds_repeats: true,
        }
        .bind(self)
    }

    /// Binds an expression that is not volatile, so that it is computed even for rows that repeat others.
    pub(super) fn bind_for_each_row(&self, schema: &Schema) -> Result<BoundExpr> {
        Binding {
            schema,
            partition: 0,
            finds_repeats: false,
        }
        .bind(self)
    }
}

struct Binding<'a> {
    schema: &'a Schema,
    partition: usize,
    /// Whether a costly function of one column is computed once for all [repeats](super::repeats) of a value.
    finds_repeats: bool,
}

impl Binding<'_> {
    fn bind(&self, expr: &Expr) -> Result<BoundExpr> {
        match expr {
            Expr::Column(position) => {
                let name = self.schema.field(*position).name();
                Ok(Arc::new(kernels::Column::new(name, *position)))
            }
            Expr::Literal(Literal(value)) => Ok(lit(value.clone())),
            Expr::Subquery(..) => internal_err!("a subquery is used before it has run"),
            Expr::Apply(_)
                if self.finds_repeats
                    && let Some(factored) = Factored::of(expr, self.schema) =>
            {
                self.kernel(factored.kernel(self.schema)?, &[factored.input])
            }
            Expr::Apply(application) => with_room(|| self.application(application)),
        }
    }

    fn bind_all(&self, exprs: &[Expr]) -> Result<Vec<BoundExpr>> {
        exprs.iter().map(|expr| self.bind(expr)).collect()
    }

    fn application(&self, application: &Application) -> Result<BoundExpr> {
        let Application {
            operation,
            operands,
            result,
        } = application;
        let schema = self.schema;
        let operand = |position: usize| self.bind(&operands[position]);
        let type_of = |position: usize| operands[position].data_type(schema);

        match *operation {
            Operation::Binary(operator @ (Operator::And | Operator::Or)) => {
                self.logical(operator, operands)
            }
            Operation::Binary(operator)
                if let Some(kernel) =
                    unchecked_decimals(operator, &type_of(0), &type_of(1), result) =>
            {
                self.kernel(kernel, operands)
            }
            Operation::Binary(operator) => {
                kernels::binary(operand(0)?, operator, operand(1)?, schema)
            }
            Operation::Not => kernels::not(operand(0)?),
            Operation::Negative => kernels::negative(operand(0)?, schema),
            Operation::IsNull => kernels::is_null(operand(0)?),
            Operation::IsNotNull => kernels::is_not_null(operand(0)?),
            Operation::Cast { .. }
                if let Some(kernel) = short_decimal_cast(&type_of(0), result) =>
            {
                self.kernel(kernel, operands)
            }
            Operation::Cast { is_try: false } => kernels::cast(operand(0)?, schema, result.clone()),
            Operation::Cast { is_try: true } => {
                kernels::try_cast(operand(0)?, schema, result.clone())
            }
            Operation::Case { has_subject: false } if choice::suits(operands, result, schema) => {
                self.kernel(choice::kernel(result), operands)
            }
            Operation::Case { has_subject } => self.case(Case::of(operands, has_subject)),
            Operation::InList { is_negated } => {
                let list = self.bind_all(&operands[1..])?;
                kernels::in_list(operand(0)?, list, &is_negated, schema)
            }
            Operation::Like {
                is_negated,
                ignores_case: false,
            } if let Some(ScalarValue::Utf8View(Some(pattern))) = operands[1].as_literal()
                && let Some(kernel) = like::kernel(pattern, is_negated) =>
            {
                self.kernel(kernel, &operands[..1])
            }
            Operation::Like {
                is_negated,
                ignores_case,
            } => kernels::like(is_negated, ignores_case, operand(0)?, operand(1)?, schema),
            Operation::Call(ref function) => self.call(function, operands, result.clone()),
        }
    }

    fn kernel(&self, kernel: Kernel, arguments: &[Expr]) -> Result<BoundExpr> {
        let result = kernel.result();
        self.call(&kernel.into(), arguments, result)
    }

    fn call(&self, function: &Function, arguments: &[Expr], result: DataType) -> Result<BoundExpr> {
        Ok(Arc::new(ScalarFunctionExpr::new(
            function.name(),
            function.for_partition(self.partition),
            self.bind_all(arguments)?,
            Arc::new(Field::new("", result, true)),
            OPTIONS.clone(),
        )))
    }

    fn case(&self, case: Case) -> Result<BoundExpr> {
        let mut branches = Vec::new();
        for [when, then] in case.branches {
            branches.push((self.bind(when)?, self.bind(then)?));
        }
        let subject = case.subject.map(|value| self.bind(value)).transpose()?;
        let otherwise = case.otherwise.map(|value| self.bind(value)).transpose()?;
        kernels::case(subject, branches, otherwise)
    }

    /// The `AND` or the `OR` of two `sides`.
    fn logical(&self, operator: Operator, sides: &[Expr]) -> Result<BoundExpr> {
        let chain: Vec<&Expr> = sides
            .iter()
            .flat_map(|side| side.chained_by(operator))
            .collect();
        if chain.len() <= MAX_NESTED_CONDITIONS
            && chain[1..].iter().all(|later| later.is_harmless())
        {
            return kernels::binary(
                self.bind(&sides[0])?,
                operator,
                self.bind(&sides[1])?,
                self.schema,
            );
        }

        let used = BTreeSet::from_iter(sides.iter().flat_map(Expr::columns));
        let used = Vec::from_iter(used);
        let place_in = |all: &[usize], column| all.partition_point(|&other| other < column);
        let mut operands = Vec::new();
        for condition in chain {
            let own = condition.columns();
            let schema = Arc::new(self.schema.project(&own)?);
            let binding = Binding {
                schema: &schema,
                ..*self
            };
            operands.push(Operand {
                condition: binding.bind(&condition.renumbered(|column| place_in(&own, column)))?,
                columns: own.iter().map(|&column| place_in(&used, column)).collect(),
                is_harmless: condition.is_harmless(),
                schema,
            });
        }
        Ok(Arc::new(Logical {
            decisive: operator == Operator::Or,
            columns: self.bind_all(&Vec::from_iter(used.into_iter().map(Expr::Column)))?,
            operands,
        }))
    }
}
