//! The expressions that can be compiled, in a form with few cases.

use arrow::datatypes::{DataType, Schema};
use datafusion_common::ScalarValue;
use datafusion_expr::Operator;
use fatwood_functions::{
    expr::{Case, Expr, Function, Literal, Operation},
    semantics::{Arithmetic, ONE_NAN},
};

use crate::{
    keys::{integers, is_integer},
    select::Step,
};

/// With more terms than this in a step, compiling would take longer than it saves.
const MAX_TERMS: usize = 1000;
/// With terms nested deeper than this, compiling would take longer than it saves.
const MAX_DEPTH: usize = 100;
/// A longer list of `IN` is faster as a set.
const MAX_LIST_LENGTH: usize = 16;

/// How a value is held in a register.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// An integer of 64 bits. A date is its days, and a decimal its digits.
    Integer,
    Double,
    Boolean,
}

/// An expression that can be compiled.
#[derive(Clone)]
pub(super) enum Term {
    /// A column of the step's input.
    Column(usize),
    /// The bits of a literal, or `None` for a null.
    Constant(Kind, Option<i64>),
    Arithmetic(Arithmetic, Box<[Term; 2]>),
    /// A comparison, `AND` or `OR`.
    Binary(Operator, Box<[Term; 2]>),
    /// An `AND` or an `OR` whose right side counts only where the left one does not decide it.
    Guarded {
        is_or: bool,
        operands: Box<[Term; 2]>,
    },
    Not(Box<Term>),
    IsNull(Box<Term>),
    /// A condition, the value where it is true, and the value elsewhere.
    If(Box<[Term; 3]>),
    ToDouble(Box<Term>),
    NegativeDouble(Box<Term>),
    /// An integer that must lie from `min` to `max`, both included.
    Within {
        min: i64,
        max: i64,
        operand: Box<Term>,
    },
}

/// A step whose expressions have all become terms.
pub(super) struct Lowered {
    pub filter: Option<Term>,
    /// The columns of the output. A bare column may be of any type.
    pub values: Vec<Term>,
    operations: usize,
}

impl Kind {
    /// The kind of a type's values, or `None` if the code cannot compute with them.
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
    /// Lowers a step, or gives `None` if any of it cannot be compiled.
    pub fn of(step: &Step) -> Option<Self> {
        let mut lowering = Lowering {
            schema: &step.input,
            terms: 0,
            operations: 0,
            depth: 0,
        };
        let filter = match &step.select.filter {
            Some(filter) => Some(lowering.term(filter)?),
            None => None,
        };
        let mut values = Vec::new();
        for value in &step.select.values {
            values.push(lowering.output(value)?);
        }
        Some(Self {
            filter,
            values,
            operations: lowering.operations,
        })
    }

    /// How many of the step's expressions, at any depth, have operands.
    pub fn operations(&self) -> usize {
        self.operations
    }
}

/// Turns the expressions of one step into terms, and counts them. Each method gives `None` for what
/// cannot be compiled.
struct Lowering<'a> {
    schema: &'a Schema,
    terms: usize,
    operations: usize,
    depth: usize,
}

impl Lowering<'_> {
    /// Lowers the expression for a column of the step's output.
    fn output(&mut self, expr: &Expr) -> Option<Term> {
        if let Some(column) = expr.as_column() {
            return Some(Term::Column(column));
        }
        Some(match self.term(expr)? {
            // A column that is only widened must not be taken for one that passes as it is.
            column @ Term::Column(_) => Term::Within {
                min: i64::MIN,
                max: i64::MAX,
                operand: column.into(),
            },
            computed => computed,
        })
    }

    /// Lowers an expression, within the limits on size and depth.
    fn term(&mut self, expr: &Expr) -> Option<Term> {
        self.terms += 1;
        if expr.as_application().is_some() {
            self.operations += 1;
        }

        self.depth += 1;
        let is_within_limits = self.terms <= MAX_TERMS && self.depth <= MAX_DEPTH;
        let term = if is_within_limits {
            self.lower(expr)
        } else {
            None
        };
        self.depth -= 1;
        term
    }

    fn lower(&mut self, expr: &Expr) -> Option<Term> {
        let result = self.type_of(expr);
        let kind = Kind::of(&result)?;
        let (operation, operands) = match expr {
            Expr::Column(position) => return Some(Term::Column(*position)),
            Expr::Literal(Literal(value)) if value.is_null() => {
                return Some(Term::Constant(kind, None));
            }
            Expr::Literal(Literal(value)) => return Some(Term::Constant(kind, Some(bits(value)?))),
            _ => expr.as_application()?,
        };

        match (operation, operands) {
            (Operation::Binary(operator), [left, right]) => {
                self.operator(left, *operator, right, &result)
            }
            (Operation::Call(function), _) => self.call(function, operands, &result),
            (Operation::Case { has_subject }, _) => {
                self.case(Case::of(operands, *has_subject), &result)
            }
            (Operation::Cast { is_try: false }, [value]) => self.cast(value, &result),
            (Operation::InList { is_negated }, [value, list @ ..]) => {
                let is_any = self.in_list(value, list)?;
                Some(if *is_negated {
                    Term::Not(is_any.into())
                } else {
                    is_any
                })
            }
            (Operation::Negative, [value]) if kind == Kind::Double => {
                Some(Term::NegativeDouble(self.term(value)?.into()))
            }
            (Operation::Not, [value]) => Some(Term::Not(self.term(value)?.into())),
            (Operation::IsNull, [value]) => Some(Term::IsNull(self.term(value)?.into())),
            (Operation::IsNotNull, [value]) => {
                let is_null = Term::IsNull(self.term(value)?.into());
                Some(Term::Not(is_null.into()))
            }
            _ => None,
        }
    }

    fn operator(
        &mut self,
        left: &Expr,
        operator: Operator,
        right: &Expr,
        result: &DataType,
    ) -> Option<Term> {
        use Operator::*;
        match operator {
            Plus => self.arithmetic(Arithmetic::Add, left, right, result),
            Minus => self.arithmetic(Arithmetic::Subtract, left, right, result),
            Multiply => self.arithmetic(Arithmetic::Multiply, left, right, result),
            And | Or if !right.is_harmless() => Some(Term::Guarded {
                is_or: operator == Or,
                operands: Box::new([self.term(left)?, self.term(right)?]),
            }),
            Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or => self.binary(operator, left, right),
            _ => None,
        }
    }

    /// Lowers a call of an arithmetic kernel, or of the kernel that only replaces NaNs.
    fn call(&mut self, function: &Function, arguments: &[Expr], result: &DataType) -> Option<Term> {
        match arguments {
            [value] if function.name() == ONE_NAN => self.term(value),
            [left, right] => {
                self.arithmetic(function.as_kernel()?.arithmetic()?, left, right, result)
            }
            _ => None,
        }
    }

    /// Lowers `x IN (a, b)` as `x = a OR x = b`.
    fn in_list(&mut self, value: &Expr, list: &[Expr]) -> Option<Term> {
        if list.len() > MAX_LIST_LENGTH {
            return None;
        }
        let (first, rest) = list.split_first()?;
        let mut is_any = self.binary(Operator::Eq, value, first)?;
        for item in rest {
            let is_equal = self.binary(Operator::Eq, value, item)?;
            is_any = Term::Binary(Operator::Or, Box::new([is_any, is_equal]));
        }
        Some(is_any)
    }

    fn type_of(&self, expr: &Expr) -> DataType {
        expr.data_type(self.schema)
    }

    /// Lowers a comparison, an `AND` or an `OR`, whose sides must have the same type.
    fn binary(&mut self, operator: Operator, left: &Expr, right: &Expr) -> Option<Term> {
        if self.type_of(left) != self.type_of(right) {
            return None;
        }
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
        let left_term = self.term(left)?;
        let right_term = self.term(right)?;
        let left_type = self.type_of(left);
        let right_type = self.type_of(right);

        let operands = if let DataType::Decimal128(_, left_scale) = left_type
            && let DataType::Decimal128(_, right_scale) = right_type
            && let DataType::Decimal128(_, scale) = *result
        {
            match operation {
                Multiply if left_scale + right_scale == scale => [left_term, right_term],
                Add | Subtract => [
                    scaled(left_term, scale - left_scale)?,
                    scaled(right_term, scale - right_scale)?,
                ],
                _ => return None,
            }
        } else {
            let is_supported = match result {
                DataType::Float64 => !matches!(operation, IntegerDivide | Remainder),
                _ => result.is_signed_integer(),
            };
            if !is_supported || left_type != *result || right_type != *result {
                return None;
            }
            [left_term, right_term]
        };
        Some(fitted(Term::Arithmetic(operation, operands.into()), result))
    }

    fn case(&mut self, case: Case, result: &DataType) -> Option<Term> {
        let mut chain = match case.otherwise {
            Some(otherwise) => self.term_of_type(otherwise, result)?,
            None => Term::Constant(Kind::of(result)?, None),
        };
        let mut values = Vec::new();
        for [_, then] in case.branches {
            values.push(self.term_of_type(then, result)?);
        }
        if self.depth + values.len() > MAX_DEPTH {
            return None;
        }

        // The branches become a chain of `If`s, which is built from the last one up.
        for ([when, _], then) in case.branches.iter().zip(values).rev() {
            let test = match case.subject {
                // The kernel tells the two zeros apart, unlike `=`.
                Some(subject) if self.type_of(subject) == DataType::Float64 => return None,
                Some(subject) => self.binary(Operator::Eq, subject, when)?,
                None => self.term(when)?,
            };
            chain = Term::If(Box::new([test, then, chain]));
        }
        Some(chain)
    }

    /// Lowers an expression that must have the `wanted` type.
    fn term_of_type(&mut self, expr: &Expr, wanted: &DataType) -> Option<Term> {
        let term = self.term(expr)?;
        (self.type_of(expr) == *wanted).then_some(term)
    }

    fn cast(&mut self, value: &Expr, result: &DataType) -> Option<Term> {
        let scale = |data_type: &DataType| match data_type {
            DataType::Decimal128(_, scale) => Some(*scale),
            _ => data_type.is_signed_integer().then_some(0),
        };
        let term = self.term(value)?;
        let from = self.type_of(value);
        if *result == DataType::Float64 && from.is_signed_integer() {
            return Some(Term::ToDouble(term.into()));
        }
        let added_digits = scale(result)? - scale(&from)?;
        Some(fitted(scaled(term, added_digits)?, result))
    }
}

/// Gives an exact number so many more `digits` after the point. `None` if that is negative, or if
/// the factor needs over 64 bits.
fn scaled(term: Term, digits: i8) -> Option<Term> {
    if digits == 0 {
        return Some(term);
    }
    let factor = 10_i64.checked_pow(digits.try_into().ok()?)?;
    let factor = Term::Constant(Kind::Integer, Some(factor));
    Some(Term::Arithmetic(
        Arithmetic::Multiply,
        Box::new([term, factor]),
    ))
}

/// Adds a check that `term` fits `data_type`, if that holds less than a register does.
fn fitted(term: Term, data_type: &DataType) -> Term {
    let (min, max) = match data_type {
        DataType::Int8 => (i8::MIN.into(), i8::MAX.into()),
        DataType::Int16 => (i16::MIN.into(), i16::MAX.into()),
        DataType::Int32 => (i32::MIN.into(), i32::MAX.into()),
        DataType::Decimal128(precision @ ..=18, _) => {
            let max = 10_i64.pow(u32::from(*precision)) - 1;
            (-max, max)
        }
        _ => return term,
    };
    Term::Within {
        min,
        max,
        operand: term.into(),
    }
}

/// A literal as a register holds it. `None` for a decimal that needs over 64 bits.
fn bits(value: &ScalarValue) -> Option<i64> {
    match value {
        ScalarValue::Float64(double) => double.map(|double| double.to_bits() as i64),
        ScalarValue::Boolean(boolean) => boolean.map(i64::from),
        ScalarValue::Decimal128(digits, ..) => (*digits)?.try_into().ok(),
        integer => Some(integers(&integer.to_array().ok()?, |values| values[0])),
    }
}
