//! The expressions that can be compiled, in a form with few cases.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::{DataType, Schema},
    common::ScalarValue,
    logical_expr::Operator,
    physical_expr::{
        PhysicalExpr, ScalarFunctionExpr,
        expressions::{
            BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, Literal,
            NegativeExpr, NotExpr,
        },
    },
};

use crate::{
    operators::{Step, integers, is_integer},
    run::unguarded,
    semantics::{Arithmetic, Kernel},
};

type Expr = Arc<dyn PhysicalExpr>;

/// Past these, compiling would take longer than it saves, and a list is faster as a set.
const MOST_TERMS: usize = 1000;
const DEEPEST: usize = 100;
const LONGEST_LIST: usize = 16;

/// How a value is held in a register.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Of 64 bits. A date is its days, and a decimal its digits.
    Integer,
    Double,
    Boolean,
}

#[derive(Clone)]
pub(super) enum Term {
    /// Of the step's input.
    Column(usize),
    /// Its bits, unless it is null.
    Constant(Kind, Option<i64>),
    Arithmetic(Arithmetic, Box<[Term; 2]>),
    /// A comparison, `AND` or `OR`.
    Binary(Operator, Box<[Term; 2]>),
    /// An `AND` or `OR`, after the value that decides it, whose right side counts only where the
    /// left one does not.
    Guarded(bool, Box<[Term; 2]>),
    Not(Box<Term>),
    IsNull(Box<Term>),
    /// The second if the first is true, and else the third.
    If(Box<[Term; 3]>),
    ToDouble(Box<Term>),
    NegativeDouble(Box<Term>),
    /// An integer that must lie between these, both included.
    Within(i64, i64, Box<Term>),
}

pub(super) struct Lowered {
    pub filter: Option<Term>,
    /// A bare column may be of any type.
    pub values: Vec<Term>,
    operations: usize,
}

impl Kind {
    pub fn of(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Float64 => Some(Self::Double),
            DataType::Boolean => Some(Self::Boolean),
            DataType::Decimal128(_, 0..) => Some(Self::Integer),
            _ => is_integer(data_type).then_some(Self::Integer),
        }
    }
}

impl Lowered {
    pub fn of(step: &Step) -> Option<Self> {
        let mut lowering = Lowering {
            schema: &step.input,
            terms: 0,
            operations: 0,
            depth: 0,
        };
        let filter = match &step.filter {
            Some(filter) => Some(lowering.term(filter)?),
            None => None,
        };
        let value = |value: &Expr| match value.downcast_ref::<Column>() {
            Some(column) => Some(Term::Column(column.index())),
            // A column that is only widened must not be taken for one that passes as it is.
            None => lowering.term(value).map(|term| match term {
                Term::Column(_) => Term::Within(i64::MIN, i64::MAX, term.into()),
                computed => computed,
            }),
        };
        let values = step.values.iter().map(value).collect::<Option<_>>()?;
        Some(Self {
            filter,
            values,
            operations: lowering.operations,
        })
    }

    pub fn operations(&self) -> usize {
        self.operations
    }
}

struct Lowering<'a> {
    schema: &'a Schema,
    terms: usize,
    operations: usize,
    depth: usize,
}

impl Lowering<'_> {
    fn term(&mut self, expr: &Expr) -> Option<Term> {
        (self.terms, self.depth) = (self.terms + 1, self.depth + 1);
        self.operations += usize::from(!expr.children().is_empty());
        let term = (self.terms <= MOST_TERMS && self.depth <= DEEPEST)
            .then(|| self.lower(expr))
            .flatten();
        self.depth -= 1;
        term
    }

    fn lower(&mut self, expr: &Expr) -> Option<Term> {
        let result = self.type_of(expr)?;
        let kind = Kind::of(&result)?;
        Some(if let Some(column) = expr.downcast_ref::<Column>() {
            Term::Column(column.index())
        } else if let Some(literal) = expr.downcast_ref::<Literal>() {
            Term::Constant(
                kind,
                if literal.value().is_null() {
                    None
                } else {
                    Some(bits(literal.value())?)
                },
            )
        } else if let Some(both) = expr.downcast_ref::<BinaryExpr>() {
            use Operator::*;
            match both.op() {
                Plus => self.arithmetic(Arithmetic::Add, both.left(), both.right(), &result)?,
                Minus => {
                    self.arithmetic(Arithmetic::Subtract, both.left(), both.right(), &result)?
                }
                Multiply => {
                    self.arithmetic(Arithmetic::Multiply, both.left(), both.right(), &result)?
                }
                Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or => {
                    self.binary(*both.op(), both.left(), both.right())?
                }
                _ => return None,
            }
        } else if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
            if call.name() == crate::semantics::ONE_NAN {
                return self.term(&call.args()[0]);
            }
            let [left, right] = call.args() else {
                return None;
            };
            self.arithmetic(
                call.fun().inner().downcast_ref::<Kernel>()?.arithmetic()?,
                left,
                right,
                &result,
            )?
        } else if let Some(case) = expr.downcast_ref::<CaseExpr>() {
            self.case(case, &result)?
        } else if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            self.cast(cast.expr(), &result)?
        } else if let Some(list) = expr
            .downcast_ref::<InListExpr>()
            .filter(|list| list.len() <= LONGEST_LIST)
        {
            let equal = list
                .list()
                .iter()
                .map(|item| self.binary(Operator::Eq, list.expr(), item));
            let any = equal
                .reduce(|any, next| Some(Term::Binary(Operator::Or, Box::new([any?, next?]))))??;
            if list.negated() {
                Term::Not(any.into())
            } else {
                any
            }
        } else if let Some(negative) = expr
            .downcast_ref::<NegativeExpr>()
            .filter(|_| kind == Kind::Double)
        {
            Term::NegativeDouble(self.term(negative.arg())?.into())
        } else if let Some(not) = expr.downcast_ref::<NotExpr>() {
            Term::Not(self.term(not.arg())?.into())
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            Term::IsNull(self.term(test.arg())?.into())
        } else {
            Term::Not(
                Term::IsNull(
                    self.term(expr.downcast_ref::<IsNotNullExpr>()?.arg())?
                        .into(),
                )
                .into(),
            )
        })
    }

    fn type_of(&self, expr: &Expr) -> Option<DataType> {
        expr.data_type(self.schema).ok()
    }

    fn binary(&mut self, operator: Operator, left: &Expr, right: &Expr) -> Option<Term> {
        (self.type_of(left)? == self.type_of(right)?).then_some(())?;
        Some(Term::Binary(
            operator,
            Box::new([self.term(left)?, self.term(right)?]),
        ))
    }

    fn arithmetic(
        &mut self,
        operation: Arithmetic,
        left: &Expr,
        right: &Expr,
        result: &DataType,
    ) -> Option<Term> {
        use Arithmetic::*;
        let terms = [self.term(left)?, self.term(right)?];
        let types = [self.type_of(left)?, self.type_of(right)?];
        let terms = match (&types, result) {
            (
                [
                    DataType::Decimal128(_, first),
                    DataType::Decimal128(_, second),
                ],
                DataType::Decimal128(_, scale),
            ) => {
                let [left, right] = terms;
                match operation {
                    Multiply if first + second == *scale => [left, right],
                    Add | Subtract => {
                        [scaled(left, scale - first)?, scaled(right, scale - second)?]
                    }
                    _ => return None,
                }
            }
            _ if types.iter().any(|own| own != result) => return None,
            (_, DataType::Float64) if !matches!(operation, WholeDivide | Remainder) => terms,
            _ if result.is_signed_integer() => terms,
            _ => return None,
        };
        Some(fitted(Term::Arithmetic(operation, terms.into()), result))
    }

    fn case(&mut self, case: &CaseExpr, result: &DataType) -> Option<Term> {
        if let Some((decisive, left, right)) = unguarded(case) {
            return Some(Term::Guarded(
                decisive,
                Box::new([self.term(left)?, self.term(right)?]),
            ));
        }
        let mut value = |expr: &Expr| {
            self.term(expr)
                .filter(|_| self.type_of(expr).as_ref() == Some(result))
        };
        let otherwise = case
            .else_expr()
            .map_or(Some(Term::Constant(Kind::of(result)?, None)), &mut value)?;
        let values = case
            .when_then_expr()
            .iter()
            .map(|(_, then)| value(then))
            .collect::<Option<Vec<_>>>()?;
        (self.depth + values.len() <= DEEPEST).then_some(())?;
        case.when_then_expr().iter().zip(values).try_rfold(
            otherwise,
            |otherwise, ((when, _), then)| {
                let test = match case.expr() {
                    // The kernel tells the two zeros apart, unlike `=`.
                    Some(subject) if self.type_of(subject)? == DataType::Float64 => return None,
                    Some(subject) => self.binary(Operator::Eq, subject, when)?,
                    None => self.term(when)?,
                };
                Some(Term::If(Box::new([test, then, otherwise])))
            },
        )
    }

    fn cast(&mut self, value: &Expr, result: &DataType) -> Option<Term> {
        let scale = |data_type: &DataType| match data_type {
            DataType::Decimal128(_, scale) => Some(*scale),
            _ => data_type.is_signed_integer().then_some(0),
        };
        let term = self.term(value)?;
        let own = self.type_of(value)?;
        match result {
            DataType::Float64 if own.is_signed_integer() => Some(Term::ToDouble(term.into())),
            _ => Some(fitted(scaled(term, scale(result)? - scale(&own)?)?, result)),
        }
    }
}

/// With so many more digits after the point.
fn scaled(term: Term, digits: i8) -> Option<Term> {
    let factor = Term::Constant(
        Kind::Integer,
        Some(10_i64.checked_pow(digits.try_into().ok()?)?),
    );
    Some(if digits == 0 {
        term
    } else {
        Term::Arithmetic(Arithmetic::Multiply, Box::new([term, factor]))
    })
}

fn fitted(term: Term, data_type: &DataType) -> Term {
    let (least, most) = match data_type {
        DataType::Int8 => (i8::MIN.into(), i8::MAX.into()),
        DataType::Int16 => (i16::MIN.into(), i16::MAX.into()),
        DataType::Int32 => (i32::MIN.into(), i32::MAX.into()),
        DataType::Decimal128(digits @ ..=18, _) => (
            1 - 10_i64.pow(u32::from(*digits)),
            10_i64.pow(u32::from(*digits)) - 1,
        ),
        _ => return term,
    };
    Term::Within(least, most, term.into())
}

fn bits(value: &ScalarValue) -> Option<i64> {
    match value {
        ScalarValue::Float64(double) => double.map(|double| double.to_bits() as i64),
        ScalarValue::Boolean(boolean) => boolean.map(i64::from),
        ScalarValue::Decimal128(digits, ..) => (*digits)?.try_into().ok(),
        integer => Some(integers(&integer.to_array().ok()?, |values| values[0])),
    }
}
