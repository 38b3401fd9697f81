//! `+ - * / DIV %` on numbers. Overflow and a zero divisor are errors.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray},
        compute::kernels::numeric,
        datatypes::{
            DataType::{self, *},
            Int64Type, i256,
        },
    },
    common::{Result as Computed, ScalarValue, exec_err},
    logical_expr::{Expr, Operator, binary_expr},
};
use serde::{Deserialize, Serialize};

use super::{Call, Kernel, Typed, common_type, decimal};
use crate::{
    Error, Result,
    types::{
        IntervalRange,
        canonical::{STRING, Zone, sql_name, stored},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    WholeDivide,
    Remainder,
}
use Arithmetic::*;

const BY_ZERO: &str = "division by zero; try_divide gives a null instead";

impl Arithmetic {
    /// The name of its kernels, and its symbol.
    const NAMES: [(Self, &str, &str); 6] = [
        (Add, "add", "+"),
        (Subtract, "subtract", "-"),
        (Multiply, "multiply", "*"),
        (Divide, "divide", "/"),
        (WholeDivide, "div", "DIV"),
        (Remainder, "mod", "%"),
    ];

    pub fn named(kernel: &str) -> Option<Self> {
        Self::NAMES
            .iter()
            .find(|(_, name, _)| *name == kernel)
            .map(|found| found.0)
    }

    pub fn symbol(self) -> &'static str {
        Self::NAMES[self as usize].2
    }

    pub fn apply(self, left: Typed, right: Typed, zone: &Zone) -> Result<Typed> {
        self.plan(left, right, zone, "")
    }

    /// A failure gives a null.
    pub fn tried(self, left: Typed, right: Typed, zone: &Zone) -> Result<Typed> {
        self.plan(left, right, zone, "try_")
    }

    fn plan(self, left: Typed, right: Typed, zone: &Zone, prefix: &str) -> Result<Typed> {
        let name = format!("{prefix}{}", Self::NAMES[self as usize].1);
        let types = [left.data_type.clone(), right.data_type.clone()];
        let mismatch = || {
            Error::Plan(format!(
                "{} {} {} is not defined",
                sql_name(&types[0]),
                self.symbol(),
                sql_name(&types[1])
            ))
        };
        if types.iter().any(|operand| stored(operand).is_temporal()) {
            return self
                .on_times(&name, left, right, zone)?
                .ok_or_else(mismatch);
        }
        let shared = match common_type(&types[0], &types[1]).map_err(|_| mismatch())? {
            Null if self == WholeDivide => Int64,
            Null | STRING => Float64,
            shared if shared.is_numeric() => shared,
            _ => return Err(mismatch()),
        };
        if shared.is_decimal() {
            let exact = |operand: Typed| {
                let operand = operand.tight()?;
                let own = decimal::shape(&operand.data_type)
                    .map_or(shared.clone(), |(digits, scale)| {
                        decimal::bounded(digits, scale)
                    });
                operand.cast(&own)
            };
            return Ok(self.on_decimals(&name, exact(left)?, exact(right)?));
        }
        let shared = match self {
            Divide => Float64,
            WholeDivide if shared.is_integer() => Int64,
            _ => shared,
        };
        let cast = if prefix.is_empty() {
            Typed::cast
        } else {
            Typed::try_cast
        };
        let left = cast(left, &shared)?;
        let right = cast(right, &shared)?;
        Ok(match self.operator() {
            Some(operator) if shared.is_floating() => Typed::new(
                binary_expr(left.with_any_nan(), operator, right.with_any_nan()),
                shared,
            )
            .with_one_nan(),
            _ if self == WholeDivide => Kernel::with(&name, shared, self, on_numbers)
                .call([left, right])
                .cast(&Int64)?,
            _ => Kernel::with(&name, shared, self, on_numbers).call([left, right]),
        })
    }

    /// DataFusion's, for operands that cannot overflow.
    fn operator(self) -> Option<Operator> {
        [Operator::Plus, Operator::Minus, Operator::Multiply]
            .get(self as usize)
            .copied()
    }

    fn on_decimals(self, name: &str, left: Typed, right: Typed) -> Typed {
        let [(p1, s1), (p2, s2)] =
            [&left, &right].map(|side| decimal::shape(&side.data_type).expect("it is a decimal"));
        let (whole, scale) = match self {
            Add | Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
            Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
            Divide => (p1 - s1 + s2, 6.max(s1 + p2 + 1)),
            Remainder | WholeDivide => ((p1 - s1).min(p2 - s2), s1.max(s2)),
        };
        let result = if self == WholeDivide {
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

    /// For two decimals, with a `result` that the caller chooses.
    pub fn exactly(self, name: &str, left: Typed, right: Typed, result: DataType) -> Typed {
        Kernel::with(name, result, self, on_decimals).call([left, right])
    }
}

fn on_numbers(operation: &Arithmetic, call: &Call) -> Computed<ArrayRef> {
    use datafusion::arrow::{compute::kernels::cmp::eq, error::ArrowError};
    let kernel = match operation {
        Add => numeric::add,
        Subtract => numeric::sub,
        Multiply => numeric::mul,
        Divide | WholeDivide => numeric::div,
        Remainder => numeric::rem,
    };
    let outcome = kernel(&*call.datum(0), &*call.datum(1));
    if call.result.is_floating() {
        for zero in [0.0, -0.0] {
            let zeros = eq(
                &call.array(1)?,
                &ScalarValue::from(zero).cast_to(&call.result)?.to_scalar()?,
            )?;
            if zeros.true_count() > 0
                && zeros.iter().zip(0..).any(|(is_zero, row)| {
                    is_zero == Some(true)
                        && outcome.as_ref().is_ok_and(|values| values.is_valid(row))
                })
            {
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

fn on_decimals(operation: &Arithmetic, call: &Call) -> Computed<ArrayRef> {
    let [s1, s2, scale] = [call.type_of(0), call.type_of(1), &call.result].map(decimal::scale);
    let shared = s1.max(s2);
    let overflow = || {
        format!(
            "overflow: a result of {} does not fit {}",
            operation.symbol(),
            sql_name(&call.result)
        )
    };
    let aligned = |a: i128, b: i128| {
        decimal::rescale(i256::from_i128(a), s1, shared).zip(decimal::rescale(
            i256::from_i128(b),
            s2,
            shared,
        ))
    };
    if *operation == WholeDivide {
        return call.each(|(a, b): (i128, i128)| match b {
            0 => Err(BY_ZERO.to_owned()),
            _ => aligned(a, b)
                .and_then(|(a, b)| i64::try_from(a.checked_div(b)?.to_i128()?).ok())
                .ok_or_else(overflow),
        });
    }
    let limit = 10_u128.pow(decimal::shape(&call.result).map_or(0, |shape| shape.0) as u32);
    let up = decimal::power(scale + s2 - s1);
    let down = decimal::power(s1 - s2 - scale);
    let keeps_scale = scale == if *operation == Multiply { s1 + s2 } else { s1 }
        && (*operation == Multiply || s1 == s2);
    let slowly = |a: i128, b: i128| {
        let (digits, own_scale) = match operation {
            Add => (aligned(a, b).and_then(|(a, b)| a.checked_add(b))?, shared),
            Subtract => (aligned(a, b).and_then(|(a, b)| a.checked_sub(b))?, shared),
            Multiply => (i256::from_i128(a).checked_mul(i256::from_i128(b))?, s1 + s2),
            Divide => (
                decimal::quotient(
                    i256::from_i128(a).checked_mul(up?)?,
                    i256::from_i128(b).checked_mul(down?)?,
                )?,
                scale,
            ),
            Remainder | WholeDivide => (aligned(a, b).and_then(|(a, b)| a.checked_rem(b))?, shared),
        };
        decimal::fit(digits, own_scale, &call.result)
    };
    // Most products are of two small values, and need no rounding.
    if *operation == Multiply
        && keeps_scale
        && limit == 10_u128.pow(38)
        && let Some(products) = small_products(call)?
    {
        return Ok(products);
    }
    call.each(|(a, b): (i128, i128)| {
        let quickly = match operation {
            Divide | Remainder if b == 0 => return Err(BY_ZERO.to_owned()),
            Add if keeps_scale => a.checked_add(b),
            Subtract if keeps_scale => a.checked_sub(b),
            _ => None,
        };
        quickly
            .filter(|digits| digits.unsigned_abs() < limit)
            .or_else(|| slowly(a, b))
            .ok_or_else(overflow)
    })
}

/// The product of two numbers of 64 bits has at most 38 digits.
fn small_products(call: &Call) -> Computed<Option<ArrayRef>> {
    use datafusion::arrow::{array::Decimal128Array, compute::binary, datatypes::Decimal128Type};
    let left = call.array(0)?;
    let right = call.array(1)?;
    let sides = [&left, &right].map(|side| side.as_primitive::<Decimal128Type>());
    if !sides.iter().all(|side| {
        side.values().iter().fold(true, |are_small, &digits| {
            are_small & (digits as i64 as i128 == digits)
        })
    }) {
        return Ok(None);
    }
    let products: Decimal128Array = binary(sides[0], sides[1], |a, b| {
        i128::from(a as i64) * i128::from(b as i64)
    })?;
    Ok(Some(Arc::new(products.with_data_type(call.result.clone()))))
}

/// Makes `(n + 1) + 2` into `n + 3`, and the same for `-` and `*`.
///
/// The second step must go on in the direction of the first, so that the result overflows exactly
/// if either step did.
pub(super) fn merge_constants(kernel: &str, operands: &mut [Expr]) -> Option<Expr> {
    let outer = Arithmetic::named(kernel).filter(|operation| operation.operator().is_some())?;
    let split = |operation: Arithmetic, operands: &[Expr]| {
        let position = [1, 0]
            .into_iter()
            .take(if operation == Subtract { 1 } else { 2 })
            .find(|&side| operands[side].as_literal().is_some())?;
        let constant = operands[position]
            .as_literal()
            .filter(|constant| constant.data_type().is_integer())?;
        let value = constant
            .cast_to(&Int64)
            .ok()?
            .to_array()
            .ok()?
            .as_primitive::<Int64Type>()
            .iter()
            .next()??;
        Some((
            1 - position,
            if operation == Subtract {
                -i128::from(value)
            } else {
                value.into()
            },
            constant.data_type(),
        ))
    };
    let (position, second, integers) = split(outer, operands)?;
    let Expr::ScalarFunction(call) = &mut operands[position] else {
        return None;
    };
    let inner = Arithmetic::named(call.name()).filter(|inner| {
        inner.operator().is_some() && (*inner == Multiply) == (outer == Multiply)
    })?;
    let (position, first, _) = split(inner, &call.args)?;
    let merged = match inner {
        Multiply if first > 0 && second > 0 => first * second,
        Add if first.signum() * second.signum() >= 0 => first + second,
        Subtract if first.signum() * second.signum() >= 0 => -(first + second),
        _ => return None,
    };
    let constant = ScalarValue::from(i64::try_from(merged).ok()?)
        .cast_to(&integers)
        .ok()?;
    Some(call.func.call(vec![
        std::mem::take(&mut call.args[position]),
        Expr::Literal(constant, None),
    ]))
}

impl Typed {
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
