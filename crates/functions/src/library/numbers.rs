//! Functions of numbers.

use std::fmt::Write;

use arrow::datatypes::DataType::*;
use datafusion_expr::Operator;
use serde::{Deserialize, Serialize};

use super::{Entry, Invocation, evaluate_once, int};
use crate::{
    Result,
    semantics::{Arithmetic, Kernel, Typed, decimal},
    types::STRING,
};

/// The [`Entry`] of a function of one double.
macro_rules! of_double {
    ($names:literal, $compute:expr) => {
        ($names, "double", |f| {
            f.kernel(Float64, |call| call.each::<f64, _>($compute))
        })
    };
}

pub(super) const ALL: &[Entry] = &[
    of_double!("sqrt", f64::sqrt),
    of_double!("cbrt", f64::cbrt),
    of_double!("exp", f64::exp),
    of_double!("expm1", f64::exp_m1),
    of_double!("ln", |x| positive(x).map(f64::ln)),
    of_double!("log10", |x| positive(x).map(f64::log10)),
    of_double!("log2", |x| positive(x).map(|x| x.ln() / 2_f64.ln())),
    of_double!("log1p", |x| positive(x + 1.0).map(|_| x.ln_1p())),
    of_double!("sin", f64::sin),
    of_double!("cos", f64::cos),
    of_double!("tan", f64::tan),
    of_double!("cot", |x| 1.0 / x.tan()),
    of_double!("sec", |x| 1.0 / x.cos()),
    of_double!("csc", |x| 1.0 / x.sin()),
    of_double!("asin", f64::asin),
    of_double!("acos", f64::acos),
    of_double!("atan", f64::atan),
    of_double!("sinh", f64::sinh),
    of_double!("cosh", f64::cosh),
    of_double!("tanh", f64::tanh),
    of_double!("asinh", f64::asinh),
    of_double!("acosh", f64::acosh),
    of_double!("atanh", f64::atanh),
    of_double!("degrees", f64::to_degrees),
    of_double!("radians", f64::to_radians),
    of_double!("rint", f64::round_ties_even),
    ("sign signum", "double or interval", |f| {
        with_lengths_of_intervals(f)?.kernel(Float64, |call| {
            call.each(|x: f64| if x == 0.0 { x } else { x.signum() })
        })
    }),
    ("pi", "", |_| Ok(Typed::literal(std::f64::consts::PI))),
    ("e", "", |_| Ok(Typed::literal(std::f64::consts::E))),
    ("pow power", "double, double", |f| {
        f.kernel(Float64, |call| call.each(|(x, y): (f64, f64)| power(x, y)))
    }),
    ("atan2", "double, double", |f| {
        f.kernel(Float64, |call| {
            call.each(|(y, x): (f64, f64)| (y + 0.0).atan2(x + 0.0))
        })
    }),
    ("hypot", "double, double", |f| {
        f.kernel(Float64, |call| call.each(|(x, y): (f64, f64)| x.hypot(y)))
    }),
    ("log", "double, double?", |f| match f.arguments.len() {
        1 => f.call("ln", [f.arg(0)]),
        _ => f.kernel(Float64, |call| {
            call.each(|(base, x): (f64, f64)| Some(positive(x)?.ln() / positive(base)?.ln()))
        }),
    }),
    ("abs", "number or interval", |f| {
        let result = f.type_of(0);
        if f.interval_range(0).is_some() {
            return Ok(f.call("abs", [f.arg(0).count()?])?.counted(&result, false));
        }
        f.native(datafusion_functions::math::abs(), result)
    }),
    ("negative", "any", |f| f.arg(0).negative(&f.setting.zone)),
    ("positive", "number or interval", |f| Ok(f.arg(0))),
    ("mod", "any, any", |f| {
        Arithmetic::Remainder.apply(f.arg(0), f.arg(1), &f.setting.zone)
    }),
    ("div", "any, any", |f| {
        Arithmetic::IntegerDivide.apply(f.arg(0), f.arg(1), &f.setting.zone)
    }),
    ("pmod", "any, any", pmod),
    (
        "try_add try_subtract try_multiply try_divide try_mod",
        "any, any",
        try_arithmetic,
    ),
    ("round", "number, int?", |f| {
        round(f.with_defaults(1, [int(0)]), Rounding::HalfUp)
    }),
    ("bround", "number, int?", |f| {
        round(f.with_defaults(1, [int(0)]), Rounding::HalfEven)
    }),
    ("ceil ceiling", "number, int?", |f| {
        ceil_or_floor(f, Rounding::Up)
    }),
    ("floor", "number, int?", |f| {
        ceil_or_floor(f, Rounding::Down)
    }),
    ("factorial", "int", |f| {
        f.kernel(Int64, |call| {
            call.each(|n: i64| (0..=20).contains(&n).then(|| (1..=n).product::<i64>()))
        })
    }),
    (
        "width_bucket",
        "double or interval, double or interval, double or interval, int",
        width_bucket,
    ),
    ("bin", "int", |f| {
        f.kernel(STRING, |call| {
            call.each_text(|x: i64, digits| write!(digits, "{x:b}"))
        })
    }),
    ("conv", "string, int, int", |f| {
        f.kernel(STRING, |call| {
            call.each(|(digits, from, to): (&str, i64, i64)| change_base(digits.trim(), from, to))
        })
    }),
    ("format_number", "number, any", format_number),
];

/// `pmod`: the remainder, which is not negative if the divisor is positive.
fn pmod(f: Invocation) -> Result<Typed> {
    let remainder = f.call("mod", [f.arg(0), f.arg(1)])?;
    evaluate_once([remainder, f.arg(1)], |[remainder, divisor]| {
        let is_negative = remainder.clone().compare(Operator::Lt, Typed::literal(0))?;
        let divisor_is_positive = divisor
            .clone()
            .cast(&Float64)?
            .compare(Operator::Gt, Typed::literal(0))?;
        let wraps = is_negative.and(divisor_is_positive)?;
        let raised = Arithmetic::Add.apply(remainder.clone(), divisor.clone(), &f.setting.zone)?;
        let wrapped = f
            .call("mod", [raised, divisor])?
            .cast(&remainder.data_type)?;
        Typed::case([(wraps, wrapped)], remainder)
    })
}

/// `try_add` and its kin, which give a null where the operator would fail.
fn try_arithmetic(f: Invocation) -> Result<Typed> {
    let operation = Arithmetic::named(&f.name["try_".len()..]).expect("it is one");
    operation.try_apply(f.arg(0), f.arg(1), &f.setting.zone)
}

/// `width_bucket(x, from, to, count)`: which of `count` equal buckets holds `x`, from 1. A value
/// before them all is in bucket 0, and one after them in bucket `count + 1`.
fn width_bucket(f: Invocation) -> Result<Typed> {
    let [x, from, to] = [0, 1, 2].map(|at| f.interval_range(at).map(|range| range.widest()));
    if x != from || x != to {
        return f.refuse("takes three numbers, or three intervals of one kind");
    }
    with_lengths_of_intervals(f)?.kernel(Int64, |call| {
        call.each(|(x, from, to, count): (f64, f64, f64, i64)| {
            let position = count as f64 * (x - from) / (to - from);
            let bucket = position.floor().clamp(-1.0, count.max(0) as f64);
            let has_buckets =
                (1..i64::MAX).contains(&count) && from != to && from.is_finite() && to.is_finite();
            (has_buckets && !bucket.is_nan()).then(|| (bucket as i64).saturating_add(1))
        })
    })
}

/// Replaces each argument that is an interval by its months or microseconds, as a double.
fn with_lengths_of_intervals(mut f: Invocation) -> Result<Invocation> {
    for position in 0..f.arguments.len() {
        if f.interval_range(position).is_some() {
            f.arguments[position] = f.arg(position).count()?.cast(&Float64)?;
        }
    }
    Ok(f)
}

/// `format_number(number, places)`: the number as text, with commas between its thousands.
fn format_number(f: Invocation) -> Result<Typed> {
    if f.type_of(1) == STRING {
        return super::decimal_format::format_by_pattern(f);
    }
    if !f.type_of(1).is_integer() && !f.type_of(1).is_null() {
        return f.refuse("takes a number of places or a pattern");
    }
    let places = f.arg(1).cast(&Int32)?;
    if let Some((precision, scale)) = decimal::shape(&f.type_of(0)) {
        let number = f.arg(0).cast(&decimal::bounded(precision, scale))?;
        f.with_arguments([number, places]).kernel(STRING, |call| {
            let scale = decimal::scale(call.type_of(0));
            call.each(|(digits, places): (i128, i32)| {
                with_commas_and_places(&exact_digits(digits, scale, places), places)
            })
        })
    } else {
        let number = f.arg(0).cast(&Float64)?;
        f.with_arguments([number, places]).kernel(STRING, |call| {
            call.each(|(value, places): (f64, i32)| {
                with_commas_and_places(&double_digits(value, places), places)
            })
        })
    }
}

/// `x`, unless it is zero or negative, for which a logarithm is null. A NaN passes.
fn positive(x: f64) -> Option<f64> {
    (x > 0.0 || x.is_nan()).then_some(x)
}

/// `base` to the power of `exponent`. As in Java, 1 or -1 to a power that is not finite is NaN.
fn power(base: f64, exponent: f64) -> f64 {
    if base.abs() == 1.0 && !exponent.is_finite() {
        f64::NAN
    } else {
        base.powf(exponent)
    }
}

/// Which way a number goes when it loses digits. `Up` and `Down` are towards the infinities.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Rounding {
    HalfUp,
    HalfEven,
    Up,
    Down,
}

impl Rounding {
    /// The digits of a number that has `scale`, when it keeps only `places`, which are no more.
    #[inline]
    fn apply(self, digits: i128, scale: i32, places: i32) -> i128 {
        // The value of the last place that is kept. One beyond the table is over twice any digits.
        let unit = decimal::POWERS
            .get((scale - places) as usize)
            .map_or(u128::MAX, |&unit| unit as u128);
        let (kept, rest) = decimal::divide(digits.unsigned_abs(), unit);
        let goes_outward = match self {
            Self::HalfUp => rest >= unit - rest,
            Self::HalfEven => rest > unit - rest || (rest == unit - rest && kept % 2 == 1),
            Self::Up | Self::Down => rest != 0 && (digits < 0) == (self == Self::Down),
        };
        digits.signum() * (kept + u128::from(goes_outward)) as i128
    }

    /// Rounds a double to the nearest, as its shortest decimal digits would be rounded.
    #[inline]
    fn of_double(self, value: f64, places: i32) -> f64 {
        match decimal::rounded_clear_of_ties(value, places) {
            Some(digits) => digits as f64 / decimal::POWERS[places as usize] as i64 as f64,
            None => self.of_shortest_digits(value, places).unwrap_or(value),
        }
    }

    /// Rounds a double by way of its decimal digits. `None` if it has no digits beyond `places`, or
    /// they cannot be rounded.
    fn of_shortest_digits(self, value: f64, places: i32) -> Option<f64> {
        let (digits, scale) = decimal::parse(&format!("{value:e}"))?;
        if scale <= places {
            return None;
        }
        let rounded = self.apply(digits.to_i128()?, scale, places);
        format!("{rounded}e{}", -places).parse().ok()
    }
}

/// Rounds the first argument to the number of places in the second, which must be a constant.
fn round(f: Invocation, rounding: Rounding) -> Result<Typed> {
    let number = f.arg(0);
    let input_type = f.type_of(0);
    let places_argument = f.folded(1)?;
    let places = match places_argument.as_integer() {
        Some(places) => places.clamp(-400, 400) as i32,
        None if places_argument.expr.as_literal().is_some() => {
            return Typed::null().cast(&input_type);
        }
        None => return Err(f.needs_literal(1)),
    };
    let state = (rounding, places);

    let Some((precision, scale)) = decimal::shape(&input_type) else {
        let number = number.cast(&Float64)?;
        let kernel = Kernel::with(&f.name, Float64, state, |(rounding, places), call| {
            call.each(|value: f64| rounding.of_double(value, *places))
        });
        return kernel.call([number, places_argument]).cast(&input_type);
    };

    // Integers are rounded as decimals too. The result has one more whole digit, for a carry.
    let result_scale = places.clamp(0, scale);
    let result_precision = (precision - scale + 1 + result_scale).max(1 - places);
    let result = decimal::bounded(result_precision, result_scale);
    let kernel = Kernel::with(&f.name, result, state, |(rounding, places), call| {
        let scale = decimal::scale(call.type_of(0));
        let places = (*places).min(scale);
        call.each(|digits: i128| {
            decimal::fit(rounding.apply(digits, scale, places), places, &call.result)
                .ok_or("overflow: a rounded number does not fit its type")
        })
    });
    let number = number.cast(&decimal::bounded(precision, scale))?;
    let rounded = kernel.call([number, places_argument]);
    if input_type.is_integer() {
        rounded.cast(&input_type)
    } else {
        Ok(rounded)
    }
}

/// `ceil` and `floor`. They give a decimal for a decimal or if places are given, and a `BIGINT`
/// otherwise.
fn ceil_or_floor(f: Invocation, rounding: Rounding) -> Result<Typed> {
    match (f.type_of(0), f.arguments.len()) {
        (Decimal128(_, 0), 1) => Ok(f.arg(0)),
        (Decimal128(..), _) => round(f.with_defaults(1, [int(0)]), rounding),
        (input_type, 2) => {
            let exact = match (decimal::shape(&input_type), input_type) {
                (Some((digits, scale)), _) => decimal::bounded(digits, scale),
                (None, Float32) => Decimal128(14, 7),
                (None, _) => Decimal128(30, 15),
            };
            let arguments = [f.arg(0).cast(&exact)?, f.arg(1)];
            round(f.with_arguments(arguments), rounding)
        }
        (input_type, _) if input_type.is_integer() => f.arg(0).cast(&Int64),
        _ => {
            let kernel = Kernel::with(&f.name, Int64, rounding, |rounding, call| {
                call.each(|value: f64| {
                    if !value.is_nan() && !(i64::MIN as f64..i64::MAX as f64).contains(&value) {
                        return Err(format!("overflow: {value} does not fit BIGINT"));
                    }
                    // A cast is one instruction, where `floor` and `ceil` are calls of the C library.
                    let truncated = value as i64;
                    Ok(if *rounding == Rounding::Up {
                        truncated + i64::from(value > truncated as f64)
                    } else {
                        truncated - i64::from(value < truncated as f64)
                    })
                })
            });
            Ok(kernel.call([f.arg(0).cast(&Float64)?]))
        }
    }
}

/// A decimal as text, with at most so many `places`. Halves round to even.
fn exact_digits(digits: i128, scale: i32, places: i32) -> String {
    let kept = places.clamp(0, scale);
    let rounded = Rounding::HalfEven.apply(digits, scale, kept);
    let text = format!(
        "{:0>width$}",
        rounded.unsigned_abs(),
        width = kept as usize + 1
    );
    let (whole, fraction) = text.split_at(text.len() - kept as usize);
    format!("{}{whole}.{fraction}", if digits < 0 { "-" } else { "" })
}

/// A double's shortest digits, or if those have too many `places`, its exact value rounded.
fn double_digits(value: f64, places: i32) -> String {
    let shortest = value.to_string();
    let places = places.max(0) as usize;
    match shortest.split_once('.') {
        Some((_, fraction)) if fraction.len() > places => format!("{value:.places$}"),
        _ => shortest,
    }
}

/// `number` with commas between its thousands, and zeros up to so many `places`.
fn with_commas_and_places(number: &str, places: i32) -> Option<String> {
    // Java prints no more.
    const MAX_PLACES: usize = 340;
    let places = usize::try_from(places).ok()?.min(MAX_PLACES);
    let (sign, unsigned) = number.split_at(usize::from(number.starts_with('-')));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    Some(match whole {
        "NaN" => whole.to_owned(),
        "inf" => format!("{sign}∞"),
        _ if places == 0 => format!("{sign}{}", with_commas(whole)),
        _ => format!("{sign}{}.{fraction:0<places$}", with_commas(whole)),
    })
}

/// The digits of a whole number, with commas between its thousands.
pub(super) fn with_commas(digits: &str) -> String {
    digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect::<Vec<_>>()
        .join(",")
}

/// `conv`: a number's digits in the base `from`, as digits in the base `to`. The number ends at its
/// first character that is no digit. It has 64 bits, and a sign only if `to` is negative.
fn change_base(text: &str, from: i64, to: i64) -> Result<Option<String>, &'static str> {
    let base = to.unsigned_abs();
    if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&base) {
        return Ok(None);
    }

    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let mut value = 0_u64;
    for digit in unsigned
        .chars()
        .map_while(|digit| digit.to_digit(from as u32))
    {
        value = value
            .checked_mul(from as u64)
            .and_then(|shifted| shifted.checked_add(digit.into()))
            .ok_or("overflow in conv")?;
    }
    if text.starts_with('-') {
        value = value.wrapping_neg();
    }

    let is_negative = to < 0 && (value as i64) < 0;
    let mut rest = if is_negative {
        value.wrapping_neg()
    } else {
        value
    };
    let mut reversed = Vec::new();
    loop {
        reversed.extend(char::from_digit((rest % base) as u32, base as u32));
        rest /= base;
        if rest == 0 {
            break;
        }
    }
    if is_negative {
        reversed.push('-');
    }
    let digits: String = reversed.into_iter().rev().collect();
    Ok(Some(digits.to_uppercase()))
}
