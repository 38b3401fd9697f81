//! `/` gives a fraction, `DIV` a whole number, and a zero divisor is an error.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, Decimal128Array, Float64Array},
        compute::try_binary,
        datatypes::{DataType, Decimal128Type, DecimalType, Float64Type, i256},
        error::ArrowError,
    },
    common::{DFSchema, Result, ScalarValue, exec_err},
    logical_expr::{
        ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
    },
    sql::sqlparser::ast::BinaryOperator,
};

pub(super) const DIVIDE: &str = "checked_divide";
const MAX_DIGITS: i32 = 38;
const FEWEST_FRACTION_DIGITS: i32 = 6;

#[derive(Debug)]
pub(super) struct PlanDivision;

impl ExprPlanner for PlanDivision {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let is_whole = matches!(raw.op, BinaryOperator::DuckIntegerDivide | BinaryOperator::MyIntegerDivide);
        if !is_whole && raw.op != BinaryOperator::Divide {
            return Ok(PlannerResult::Original(raw));
        }
        let types = match (raw.left.get_type(schema), raw.right.get_type(schema)) {
            (Ok(left), Ok(right))
                if [&left, &right].iter().all(|side| side.is_numeric() || side.is_null() || side.is_string()) =>
            {
                [left, right]
            }
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let RawBinaryExpr { left, right, .. } = raw;
        let divide = |left, right| Divide::function().call(vec![left, right]);
        let exact = as_decimal(&left, &types[0]).zip(as_decimal(&right, &types[1]));
        Ok(PlannerResult::Planned(match exact {
            _ if is_whole && types.iter().all(DataType::is_integer) => {
                cast(left, DataType::Int64) / cast(right, DataType::Int64)
            }
            // DataFusion's decimal division truncates, so the whole part is never rounded up.
            Some(_) if is_whole => cast(left / right, DataType::Int64),
            None if is_whole => {
                cast(divide(cast(left, DataType::Float64), cast(right, DataType::Float64)), DataType::Int64)
            }
            Some((dividend, divisor)) if types.iter().any(DataType::is_decimal) => {
                divide(cast(left, dividend), cast(right, divisor))
            }
            _ => divide(cast(left, DataType::Float64), cast(right, DataType::Float64)),
        }))
    }
}

/// The decimal type that holds an exact operand. A literal takes only the digits that it has.
fn as_decimal(operand: &Expr, data_type: &DataType) -> Option<DataType> {
    let (precision, scale) = match (operand.as_literal(), data_type) {
        (Some(ScalarValue::Int64(Some(value))), _) => (value.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1, 0),
        (_, DataType::Decimal128(precision, scale)) if *scale < 0 => {
            (precision.saturating_add(scale.unsigned_abs()).min(38), 0)
        }
        (
            _,
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale),
        ) => (*precision, *scale),
        (_, integer) if integer.is_integer() => (if integer.primitive_width() == Some(8) { 20 } else { 10 }, 0),
        _ => return None,
    };
    Some(DataType::Decimal128(precision, scale))
}

pub(super) fn functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    std::iter::once(Arc::new(Divide::function()))
}

/// Divides two doubles, or two decimals.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Divide(Signature);

impl Divide {
    fn function() -> ScalarUDF {
        Self(Signature::any(2, Volatility::Immutable)).into()
    }
}

impl ScalarUDFImpl for Divide {
    fn name(&self) -> &str {
        DIVIDE
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    /// Spark's rule. A result that needs over 38 digits gives up fraction digits, down to six.
    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        let [DataType::Decimal128(p1, s1), DataType::Decimal128(p2, s2)] = *operands else {
            return Ok(DataType::Float64);
        };
        let whole = i32::from(p1) - i32::from(s1) + i32::from(s2);
        let scale = (i32::from(s1) + i32::from(p2) + 1).min(MAX_DIGITS - whole).max(FEWEST_FRACTION_DIGITS);
        Ok(DataType::Decimal128((whole + scale).min(MAX_DIGITS) as u8, scale as i8))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operands = ColumnarValue::values_to_arrays(&call.args)?;
        let (left, right) = (&operands[0], &operands[1]);
        let quotients: ArrayRef = match (left.data_type(), right.data_type(), call.return_type()) {
            (DataType::Float64, DataType::Float64, _) => {
                let divide = |a: f64, b: f64| if b == 0.0 { Err(ArrowError::DivideByZero) } else { Ok(a / b) };
                let quotients: Float64Array =
                    try_binary(left.as_primitive::<Float64Type>(), right.as_primitive::<Float64Type>(), divide)?;
                Arc::new(quotients)
            }
            (DataType::Decimal128(_, s1), DataType::Decimal128(_, s2), &DataType::Decimal128(precision, scale)) => {
                let shift = i32::from(scale) + i32::from(*s2) - i32::from(*s1);
                let power = |exponent: i32| i256::from(10).wrapping_pow(exponent.max(0) as u32);
                let (up, down) = (power(shift), power(-shift));
                let divide = |a: i128, b: i128| {
                    let quotient =
                        rounded_quotient(i256::from_i128(a).checked_mul(up), i256::from_i128(b).wrapping_mul(down))?;
                    quotient.filter(|digits| Decimal128Type::is_valid_decimal_precision(*digits, precision)).ok_or_else(
                        || {
                            ArrowError::ArithmeticOverflow(format!(
                                "a quotient does not fit DECIMAL({precision},{scale})"
                            ))
                        },
                    )
                };
                let quotients: Decimal128Array =
                    try_binary(left.as_primitive::<Decimal128Type>(), right.as_primitive::<Decimal128Type>(), divide)?;
                Arc::new(quotients.with_precision_and_scale(precision, scale)?)
            }
            (left, right, _) => return exec_err!("cannot divide {left} by {right}"),
        };
        Ok(match call.args.iter().all(|operand| matches!(operand, ColumnarValue::Scalar(_))) {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&quotients, 0)?),
            false => ColumnarValue::Array(quotients),
        })
    }
}

/// Halves round away from zero. `None` is an overflow.
fn rounded_quotient(dividend: Option<i256>, divisor: i256) -> Result<Option<i128>, ArrowError> {
    if divisor == i256::ZERO {
        return Err(ArrowError::DivideByZero);
    }
    let half = divisor.wrapping_abs() >> 1_u8;
    let nudged =
        dividend.and_then(
            |dividend| if dividend.is_negative() { dividend.checked_sub(half) } else { dividend.checked_add(half) },
        );
    Ok(nudged.and_then(|dividend| dividend.checked_div(divisor)?.to_i128()))
}
