//! `+ - * / DIV %` on numbers. Overflow and a zero divisor are errors.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, Decimal128Array},
    compute::{
        binary,
        kernels::{cmp::eq, numeric},
    },
    datatypes::{
        DataType::{self, *},
        Decimal128Type, Float64Type, Int64Type, i256,
    },
    error::ArrowError,
};
use datafusion_common::{Result as Computed, ScalarValue, exec_err};
use datafusion_expr::{Expr, Operator, binary_expr};
use serde::{Deserialize, Serialize};

use super::{Call, Kernel, Typed, common_type, decimal};
use crate::{
    Error, Result,
    types::{IntervalRange, STRING, Zone, sql_name, stored},
};

/// A binary arithmetic operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `DIV`, which drops the fraction of the quotient.
    IntegerDivide,
    Remainder,
}
use Arithmetic::*;

const BY_ZERO: &str = "division by zero; try_divide gives a null instead";

impl Arithmetic {
    const ALL: [Self; 6] = [Add, Subtract, Multiply, Divide, IntegerDivide, Remainder];

    /// The operator whose kernels have this name. The name of a `try_` kernel matches none.
    pub fn named(kernel: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|operation| operation.kernel_name() == kernel)
    }

    fn kernel_name(self) -> &'static str {
        match self {
            Add => "add",
            Subtract => "subtract",
            Multiply => "multiply",
            Divide => "divide",
            IntegerDivide => "div",
            Remainder => "mod",
        }
    }

    /// The operator as SQL spells it.
    pub fn symbol(self) -> &'static str {
        match self {
            Add => "+",
            Subtract => "-",
            Multiply => "*",
            Divide => "/",
            IntegerDivide => "DIV",
            Remainder => "%",
        }
    }

    /// Applies the operator, so that a row that fails is an error.
    pub fn apply(self, left: Typed, right: Typed, zone: &Zone) -> Result<Typed> {
        self.plan(left, right, zone, false)
    }

    /// Applies the operator, so that a row that fails gives a null.
    pub fn try_apply(self, left: Typed, right: Typed, zone: &Zone) -> Result<Typed> {
        self.plan(left, right, zone, true)
    }

    /// Builds the operator's expression. With `is_try`, a row that fails gives a null.
    pub(super) fn plan(
        self,
        left: Typed,
        right: Typed,
        zone: &Zone,
        is_try: bool,
    ) -> Result<Typed> {
        let prefix = if is_try { "try_" } else { "" };
        let name = format!("{prefix}{}", self.kernel_name());
        let left_type = left.data_type.clone();
        let right_type = right.data_type.clone();
        let mismatch = || {
            Error::Plan(format!(
                "{} {} {} is not defined",
                sql_name(&left_type),
                self.symbol(),
                sql_name(&right_type)
            ))
        };

        if stored(&left_type).is_temporal() || stored(&right_type).is_temporal() {
            return self
                .on_times(&name, left, right, zone)?
                .ok_or_else(mismatch);
        }

        let shared = match common_type(&left_type, &right_type).map_err(|_| mismatch())? {
            Null if self == IntegerDivide => Int64,
            Null | STRING => Float64,
            shared if shared.is_numeric() => shared,
            _ => return Err(mismatch()),
        };
        if shared.is_decimal() {
            let left = as_decimal(left, &shared)?;
            let right = as_decimal(right, &shared)?;
            return Ok(self.on_decimals(&name, left, right));
        }

        let shared = match self {
            Divide => Float64,
            IntegerDivide if shared.is_integer() => Int64,
            _ => shared,
        };
        let cast = if is_try { Typed::try_cast } else { Typed::cast };
        let left = cast(left, &shared)?;
        let right = cast(right, &shared)?;
        if let Some(operator) = self.operator()
            && shared.is_floating()
        {
            let expr = binary_expr(left.with_any_nan(), operator, right.with_any_nan());
            return Ok(Typed::new(expr, shared).with_one_nan());
        }

        let result = Kernel::with(&name, shared, self, compute_numbers).call([left, right]);
        if self == IntegerDivide {
            result.cast(&Int64)
        } else {
            Ok(result)
        }
    }

    /// The result for two integers. `None` on overflow, or for a zero divisor.
    #[inline]
    fn checked(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Add => a.checked_add(b),
            Subtract => a.checked_sub(b),
            Multiply => a.checked_mul(b),
            Divide | IntegerDivide => a.checked_div(b),
            Remainder => (b != 0).then(|| a.wrapping_rem(b)),
        }
    }

    /// DataFusion's operator for `+`, `-` or `*`. It suits only operands that cannot overflow.
    fn operator(self) -> Option<Operator> {
        match self {
            Add => Some(Operator::Plus),
            Subtract => Some(Operator::Minus),
            Multiply => Some(Operator::Multiply),
            Divide | IntegerDivide | Remainder => None,
        }
    }

    /// Applies the operator to two decimals. The type of the result follows Spark's formulas, from
    /// the operands' precisions `p1` and `p2` and their scales `s1` and `s2`.
    fn on_decimals(self, name: &str, left: Typed, right: Typed) -> Typed {
        let (p1, s1) = decimal::shape(&left.data_type).expect("it is a decimal");
        let (p2, s2) = decimal::shape(&right.data_type).expect("it is a decimal");
        let (whole, scale) = match self {
            Add | Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
            Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
            Divide => (p1 - s1 + s2, 6.max(s1 + p2 + 1)),
            Remainder | IntegerDivide => ((p1 - s1).min(p2 - s2), s1.max(s2)),
        };
        let result = if self == IntegerDivide {
            Int64
        } else {
            decimal::adjusted(whole + scale, scale)
        };
        match self.operator() {
            Some(operator) if whole + scale <= decimal::MAX_DIGITS => {
                Typed::new(binary_expr(left.expr, operator, right.expr), result)
            }
            _ => self.exactly(name, left, right, result),
        }
    }

    /// Applies the operator to two decimals, and rounds to a `result` type that the caller chooses.
    pub fn exactly(self, name: &str, left: Typed, right: Typed, result: DataType) -> Typed {
        Kernel::with(name, result, self, compute_decimals).call([left, right])
    }
}

/// Casts an exact operand to the decimal type that holds it, and any other operand to `shared`.
fn as_decimal(operand: Typed, shared: &DataType) -> Result<Typed> {
    let operand = operand.narrowest_decimal()?;
    match decimal::shape(&operand.data_type) {
        Some((precision, scale)) => operand.cast(&decimal::bounded(precision, scale)),
        None => operand.cast(shared),
    }
}

/// The kernel for two integers or two floats of the same type.
fn compute_numbers(operation: &Arithmetic, call: &Call) -> Computed<ArrayRef> {
    // Arrow's kernels stop at the first row that fails, which would be slow where many do.
    match call.result {
        Int64 if call.is_try => return call.each(|(a, b): (i64, i64)| operation.checked(a, b)),
        Int32 if call.is_try => {
            return call.each(|(a, b): (i32, i32)| {
                i32::try_from(operation.checked(a.into(), b.into())?).ok()
            });
        }
        // Floats come here only to be divided.
        Float64 if call.is_try => {
            return call.each(|(a, b): (f64, f64)| {
                (b != 0.0).then(|| {
                    if *operation == Remainder {
                        a % b
                    } else {
                        a / b
                    }
                })
            });
        }
        _ => {}
    }

    let kernel = match operation {
        Add => numeric::add,
        Subtract => numeric::sub,
        Multiply => numeric::mul,
        Divide | IntegerDivide => numeric::div,
        Remainder => numeric::rem,
    };
    let outcome = kernel(&*call.datum(0), &*call.datum(1));

    // Arrow reports a zero divisor only for integers.
    if call.result.is_floating() && may_hold_zero(&call.arguments[1]) {
        for zero in [0.0, -0.0] {
            let divisors = call.array(1)?;
            let zero = ScalarValue::from(zero).cast_to(&call.result)?.to_scalar()?;
            let zeros = eq(&divisors, &zero)?;
            let has_result = |row| outcome.as_ref().is_ok_and(|values| values.is_valid(row));
            let fails = |(row, is_zero)| is_zero == Some(true) && has_result(row);
            if zeros.true_count() > 0 && zeros.iter().enumerate().any(fails) {
                return exec_err!("{BY_ZERO}");
            }
        }
    }

    match outcome {
        Err(ArrowError::DivideByZero) => exec_err!("{BY_ZERO}"),
        Err(ArrowError::ArithmeticOverflow(what)) => {
            exec_err!(
                "overflow: {} does not fit {}",
                what.trim_start_matches("Overflow happened on: "),
                sql_name(&call.result)
            )
        }
        outcome => Ok(outcome?),
    }
}

/// False if `floats` are doubles, of which none is zero.
fn may_hold_zero(floats: &ArrayRef) -> bool {
    floats
        .as_primitive_opt::<Float64Type>()
        .is_none_or(|doubles| doubles.values().contains(&0.0))
}

/// The kernel for two decimals, each of any scale.
fn compute_decimals(operation: &Arithmetic, call: &Call) -> Computed<ArrayRef> {
    let left_scale = decimal::scale(call.type_of(0));
    let right_scale = decimal::scale(call.type_of(1));
    let result_scale = decimal::scale(&call.result);
    let common_scale = left_scale.max(right_scale);
    let overflow = || {
        format!(
            "overflow: a result of {} does not fit {}",
            operation.symbol(),
            sql_name(&call.result)
        )
    };
    let aligned = |a: i128, b: i128| {
        let a = decimal::rescale(i256::from_i128(a), left_scale, common_scale);
        let b = decimal::rescale(i256::from_i128(b), right_scale, common_scale);
        a.zip(b)
    };

    if *operation == IntegerDivide {
        return call.each(|(a, b): (i128, i128)| match b {
            0 => Err(BY_ZERO.to_owned()),
            _ => aligned(a, b)
                .and_then(|(a, b)| i64::try_from(a.checked_div(b)?.to_i128()?).ok())
                .ok_or_else(overflow),
        });
    }

    let precision = decimal::shape(&call.result).map_or(0, |(precision, _)| precision);
    let limit = 10_u128.pow(precision as u32);
    let keeps_scale = if *operation == Multiply {
        result_scale == left_scale + right_scale
    } else {
        result_scale == left_scale && left_scale == right_scale
    };
    // Most products are of two small values, and need no rounding.
    if *operation == Multiply
        && keeps_scale
        && limit == 10_u128.pow(38)
        && let Some(products) = small_products(call)?
    {
        return Ok(products);
    }

    // These factors give a quotient the scale of the result. At least one of them is 1.
    let dividend_factor = decimal::power(result_scale + right_scale - left_scale);
    let divisor_factor = decimal::power(left_scale - right_scale - result_scale);
    let in_256_bits = |a: i128, b: i128| {
        let (digits, scale) = match operation {
            Add => {
                let (a, b) = aligned(a, b)?;
                (a.checked_add(b)?, common_scale)
            }
            Subtract => {
                let (a, b) = aligned(a, b)?;
                (a.checked_sub(b)?, common_scale)
            }
            Multiply => {
                let product = i256::from_i128(a).checked_mul(i256::from_i128(b))?;
                (product, left_scale + right_scale)
            }
            Divide => {
                let dividend = i256::from_i128(a).checked_mul(dividend_factor?)?;
                let divisor = i256::from_i128(b).checked_mul(divisor_factor?)?;
                (decimal::quotient(dividend, divisor)?, result_scale)
            }
            Remainder | IntegerDivide => {
                let (a, b) = aligned(a, b)?;
                (a.checked_rem(b)?, common_scale)
            }
        };
        decimal::fit(digits, scale, &call.result)
    };
    let narrow_factors = dividend_factor
        .and_then(i256::to_i128)
        .zip(divisor_factor.and_then(i256::to_i128));
    let narrow_quotient = |a: i128, b: i128| {
        let (dividend_factor, divisor_factor) = narrow_factors?;
        decimal::narrow_quotient(
            a.checked_mul(dividend_factor)?,
            b.checked_mul(divisor_factor)?,
        )
    };
    call.each(|(a, b): (i128, i128)| {
        let in_128_bits = match operation {
            Divide | Remainder if b == 0 => return Err(BY_ZERO.to_owned()),
            Add if keeps_scale => a.checked_add(b),
            Subtract if keeps_scale => a.checked_sub(b),
            Multiply => a
                .checked_mul(b)
                .and_then(|product| decimal::fit(product, left_scale + right_scale, &call.result)),
            Divide => narrow_quotient(a, b),
            _ => None,
        };
        in_128_bits
            .filter(|digits| digits.unsigned_abs() < limit)
            .or_else(|| in_256_bits(a, b))
            .ok_or_else(overflow)
    })
}

/// The kernel for DataFusion's `operator` on decimals of the types `left` and `right`, if its `result`
/// has room for every value. DataFusion's own checks each step for an overflow.
pub fn unchecked_decimals(
    operator: Operator,
    left: &DataType,
    right: &DataType,
    result: &DataType,
) -> Option<Kernel> {
    let (Decimal128(..), Decimal128(..), Decimal128(precision, _)) = (left, right, result) else {
        return None;
    };
    let (p1, s1) = decimal::shape(left)?;
    let (p2, s2) = decimal::shape(right)?;
    let digits = match operator {
        Operator::Plus | Operator::Minus => (p1 - s1).max(p2 - s2) + 1 + s1.max(s2),
        Operator::Multiply => p1 + p2,
        _ => return None,
    };
    if digits > i32::from(*precision) {
        return None;
    }
    let name = operator.to_string();
    if operator == Operator::Multiply {
        return Some(Kernel::new(&name, result.clone(), |call| {
            call.each(|(a, b): (i128, i128)| a.wrapping_mul(b))
        }));
    }
    let sign = if operator == Operator::Minus { -1 } else { 1 };
    let unit = |scale: i32| decimal::POWERS[(s1.max(s2) - scale) as usize];
    let factors = [unit(s1), sign * unit(s2)];
    Some(Kernel::with(
        &name,
        result.clone(),
        factors,
        |&[left, right], call| {
            call.each(|(a, b): (i128, i128)| {
                a.wrapping_mul(left).wrapping_add(b.wrapping_mul(right))
            })
        },
    ))
}

/// Multiplies two columns of decimals without checks, or gives `None` if a value needs over 64
/// bits. The product of two numbers of 64 bits has at most 38 digits.
fn small_products(call: &Call) -> Computed<Option<ArrayRef>> {
    let left = call.array(0)?;
    let right = call.array(1)?;
    let left = left.as_primitive::<Decimal128Type>();
    let right = right.as_primitive::<Decimal128Type>();
    if !fits_64_bits(left) || !fits_64_bits(right) {
        return Ok(None);
    }
    let products: Decimal128Array = binary(left, right, |a, b| {
        i128::from(a as i64) * i128::from(b as i64)
    })?;
    Ok(Some(Arc::new(products.with_data_type(call.result.clone()))))
}

fn fits_64_bits(decimals: &Decimal128Array) -> bool {
    decimals.values().iter().fold(true, |are_small, &digits| {
        are_small & (digits as i64 as i128 == digits)
    })
}

/// Makes `(n + 1) + 2` into `n + 3`, and the same for `-` and `*`.
///
/// The second step must go on in the direction of the first, so that the result overflows exactly
/// if either step did.
pub(super) fn merge_constants(kernel: &str, operands: &mut [Expr]) -> Option<Expr> {
    let outer = Arithmetic::named(kernel).filter(|operation| operation.operator().is_some())?;
    let outer_constant = ConstantOperand::find(outer, operands)?;
    let Expr::ScalarFunction(call) = &mut operands[outer_constant.other_position] else {
        return None;
    };

    let inner = Arithmetic::named(call.name())?;
    if inner.operator().is_none() || (inner == Multiply) != (outer == Multiply) {
        return None;
    }
    let inner_constant = ConstantOperand::find(inner, &call.args)?;

    let first = inner_constant.value;
    let second = outer_constant.value;
    let merged = match inner {
        Multiply if first > 0 && second > 0 => first * second,
        Add if first.signum() * second.signum() >= 0 => first + second,
        Subtract if first.signum() * second.signum() >= 0 => -(first + second),
        _ => return None,
    };
    let merged = ScalarValue::from(i64::try_from(merged).ok()?);
    let merged = merged.cast_to(&outer_constant.data_type).ok()?;
    let variable = std::mem::take(&mut call.args[inner_constant.other_position]);
    Some(call.func.call(vec![variable, Expr::Literal(merged, None)]))
}

/// The integer literal in `n + 1`, `1 + n`, `n - 1`, `n * 2` or `2 * n`.
struct ConstantOperand {
    /// The literal's value, negated if it is subtracted.
    value: i128,
    data_type: DataType,
    /// The position of the other operand, `n`.
    other_position: usize,
}

impl ConstantOperand {
    fn find(operation: Arithmetic, operands: &[Expr]) -> Option<Self> {
        let is_on_left = operands[1].as_literal().is_none() && operation != Subtract;
        let position = if is_on_left { 0 } else { 1 };
        let literal = operands[position].as_literal()?;
        let data_type = literal.data_type();
        if !data_type.is_integer() {
            return None;
        }

        let array = literal.cast_to(&Int64).ok()?.to_array().ok()?;
        let value = i128::from(array.as_primitive::<Int64Type>().iter().next()??);
        Some(Self {
            value: if operation == Subtract { -value } else { value },
            data_type,
            other_position: 1 - position,
        })
    }
}

impl Typed {
    /// The unary minus of a number or an interval. Text and an untyped null count as doubles.
    pub fn negative(self, zone: &Zone) -> Result<Self> {
        let number = if matches!(self.data_type, Null | STRING) {
            self.cast(&Float64)?
        } else {
            self
        };
        match &number.data_type {
            integers if integers.is_integer() => {
                Subtract.apply(Self::literal(0).cast(integers)?, number, zone)
            }
            span if IntervalRange::of(span).is_some() => {
                Ok(number.clone().count()?.negative(zone)?.counted(span, false))
            }
            Float32 | Float64 | Decimal128(..) | Interval(_) => {
                Ok(Self::new(-number.clone().with_any_nan(), number.data_type).with_one_nan())
            }
            other => Err(Error::Plan(format!(
                "a {} has no negative",
                sql_name(other)
            ))),
        }
    }
}
