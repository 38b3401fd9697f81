//! Functions of numbers.

use datafusion::{
    arrow::datatypes::{DataType::*, i256},
    logical_expr::{Operator, binary_expr},
};
use serde::{Deserialize, Serialize};

use super::{Entry, Invocation, int, with_one_value};
use crate::{
    Result,
    semantics::{Arithmetic, Kernel, Typed, decimal, unify},
    types::canonical::STRING,
};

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
    of_double!("asin", f64::asin),
    of_double!("acos", f64::acos),
    of_double!("atan", f64::atan),
    of_double!("sinh", f64::sinh),
    of_double!("cosh", f64::cosh),
    of_double!("tanh", f64::tanh),
    of_double!("degrees", f64::to_degrees),
    of_double!("radians", f64::to_radians),
    of_double!("rint", f64::round_ties_even),
    of_double!("sign signum", |x| if x == 0.0 { x } else { x.signum() }),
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
        1 => f.call("ln", [f.at(0)]),
        _ => f.kernel(Float64, |call| {
            call.each(|(base, x): (f64, f64)| Some(positive(x)?.ln() / positive(base)?.ln()))
        }),
    }),
    ("abs", "number", |f| {
        f.clone()
            .native(datafusion::functions::math::abs(), f.type_of(0))
    }),
    ("negative", "any", |f| f.at(0).negative(&f.setting.zone)),
    ("positive", "number", |f| Ok(f.at(0))),
    ("mod", "any, any", |f| {
        Arithmetic::Remainder.apply(f.at(0), f.at(1), &f.setting.zone)
    }),
    ("pmod", "any, any", |f| {
        let rest = f.call("mod", [f.at(0), f.at(1)])?;
        with_one_value([rest, f.at(1)], |[rest, divisor]| {
            let is_negative = rest.clone().compare(Operator::Lt, Typed::literal(0))?;
            let wraps = is_negative.and(
                divisor
                    .clone()
                    .cast(&Float64)?
                    .compare(Operator::Gt, Typed::literal(0))?,
            )?;
            let raised = Arithmetic::Add.apply(rest.clone(), divisor.clone(), &f.setting.zone)?;
            Typed::case(
                [(
                    wraps,
                    f.call("mod", [raised, divisor])?.cast(&rest.data_type)?,
                )],
                rest,
            )
        })
    }),
    (
        "try_add try_subtract try_multiply try_divide try_mod",
        "any, any",
        |f| {
            Arithmetic::named(&f.name["try_".len()..])
                .expect("it is one")
                .tried(f.at(0), f.at(1), &f.setting.zone)
        },
    ),
    ("round", "number, int?", |f| {
        round(f.or(1, [int(0)]), Rounding::HalfUp)
    }),
    ("bround", "number, int?", |f| {
        round(f.or(1, [int(0)]), Rounding::HalfEven)
    }),
    ("ceil ceiling", "number, int?", |f| {
        to_whole(f, Rounding::Up)
    }),
    ("floor", "number, int?", |f| to_whole(f, Rounding::Down)),
    ("factorial", "int", |f| {
        f.kernel(Int64, |call| {
            call.each(|n: i64| (0..=20).contains(&n).then(|| (1..=n).product::<i64>()))
        })
    }),
    ("width_bucket", "double, double, double, int", |f| {
        f.kernel(Int64, |call| {
            call.each(|(x, from, to, count): (f64, f64, f64, i64)| {
                let bucket = (count as f64 * (x - from) / (to - from))
                    .floor()
                    .clamp(-1.0, count.max(0) as f64);
                let has_buckets = (1..i64::MAX).contains(&count)
                    && from != to
                    && from.is_finite()
                    && to.is_finite();
                (has_buckets && !bucket.is_nan()).then(|| (bucket as i64).saturating_add(1))
            })
        })
    }),
    ("#and #or #xor", "integer, integer", |f| {
        let (sides, result) = unify(f.arguments)?;
        let operator = [("and", Operator::BitwiseAnd), ("xor", Operator::BitwiseXor)]
            .into_iter()
            .find(|(end, _)| f.name.ends_with(end));
        Ok(Typed::new(
            binary_expr(
                sides[0].expr.clone(),
                operator.map_or(Operator::BitwiseOr, |found| found.1),
                sides[1].expr.clone(),
            ),
            result,
        ))
    }),
    ("shiftleft", "integer, int", |f| match f.type_of(0) {
        Int64 => f.kernel(Int64, |call| {
            call.each(|(x, by): (i64, i64)| x.wrapping_shl(by as u32))
        }),
        _ => as_int(f)?.kernel(Int32, |call| {
            call.each(|(x, by): (i32, i64)| x.wrapping_shl(by as u32))
        }),
    }),
    ("shiftright", "integer, int", |f| match f.type_of(0) {
        Int64 => f.kernel(Int64, |call| {
            call.each(|(x, by): (i64, i64)| x.wrapping_shr(by as u32))
        }),
        _ => as_int(f)?.kernel(Int32, |call| {
            call.each(|(x, by): (i32, i64)| x.wrapping_shr(by as u32))
        }),
    }),
    ("bit_count", "int", |f| {
        f.kernel(Int32, |call| call.each(|x: i64| x.count_ones() as i32))
    }),
    ("bin", "int", |f| {
        f.kernel(STRING, |call| call.each(|x: i64| format!("{x:b}")))
    }),
    ("conv", "string, int, int", |f| {
        f.kernel(STRING, |call| {
            call.each(|(digits, from, to): (&str, i64, i64)| change_base(digits.trim(), from, to))
        })
    }),
    ("format_number", "number, any", |f| {
        if !f.type_of(1).is_integer() && !f.type_of(1).is_null() {
            return f.refuse("takes a number of places, and no pattern");
        }
        let places = f.at(1).cast(&Int32)?;
        match decimal::shape(&f.type_of(0)) {
            Some((digits, scale)) => {
                let arguments = [f.at(0).cast(&decimal::bounded(digits, scale))?, places];
                f.with(arguments).kernel(STRING, |call| {
                    let scale = decimal::scale(call.type_of(0));
                    call.each(|(digits, places): (i128, i32)| {
                        grouped(&exact_digits(digits, scale, places), places)
                    })
                })
            }
            None => f
                .clone()
                .with([f.at(0).cast(&Float64)?, places])
                .kernel(STRING, |call| {
                    call.each(|(value, places): (f64, i32)| {
                        grouped(&double_digits(value, places), places)
                    })
                }),
        }
    }),
];

fn positive(x: f64) -> Option<f64> {
    (x > 0.0 || x.is_nan()).then_some(x)
}

fn as_int(f: Invocation) -> Result<Invocation> {
    let arguments = [f.at(0).cast(&Int32)?, f.at(1)];
    Ok(f.with(arguments))
}

/// As in Java, where 1 to a power that is not finite is NaN.
fn power(base: f64, exponent: f64) -> f64 {
    if base.abs() == 1.0 && !exponent.is_finite() {
        f64::NAN
    } else {
        base.powf(exponent)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Rounding {
    HalfUp,
    HalfEven,
    Up,
    Down,
}

impl Rounding {
    /// The digits of a number that has `scale`, when it keeps only `places`.
    fn apply(self, digits: i256, scale: i32, places: i32) -> Option<i256> {
        let Some(unit) = (scale > places)
            .then(|| decimal::power((scale - places).min(76)))
            .flatten()
        else {
            return decimal::rescale(digits, scale, places);
        };
        let kept = digits / unit;
        let rest = (digits % unit).wrapping_abs();
        let goes_outward = match self {
            Self::HalfUp => rest + rest >= unit,
            Self::HalfEven => {
                rest + rest > unit || (rest + rest == unit && kept % i256::from(2) != i256::ZERO)
            }
            Self::Up | Self::Down => {
                rest != i256::ZERO && digits.is_negative() == (self == Self::Down)
            }
        };
        Some(if goes_outward {
            kept + digits.signum()
        } else {
            kept
        })
    }

    /// A double is rounded as its shortest digits are.
    fn of_double(self, value: f64, places: i32) -> f64 {
        let unit = 10_f64.powi(places);
        let scaled = value * 10_f64.powi(places);
        if (0..=15).contains(&places)
            && scaled.abs() < 1e9
            && (scaled.abs().fract() - 0.5).abs() > 1e-6
        {
            return scaled.round() / unit + 0.0;
        }
        let digits = decimal::parse(&format!("{value:e}")).filter(|(_, scale)| *scale > places);
        let rounded = digits.and_then(|(digits, scale)| {
            format!("{}e{}", self.apply(digits, scale, places)?, -places)
                .parse()
                .ok()
        });
        rounded.unwrap_or(value)
    }
}

fn round(f: Invocation, rounding: Rounding) -> Result<Typed> {
    let f = f.clone().with([f.at(0), f.folded(1)?]);
    let (own, Some(places)) = (f.type_of(0), f.at(1).as_integer()) else {
        return if f.at(1).expr.as_literal().is_some() {
            Typed::null().cast(&f.type_of(0))
        } else {
            Err(f.needs_literal(1))
        };
    };
    let state = (rounding, places.clamp(-400, 400) as i32);
    let Some((digits, scale)) = decimal::shape(&own) else {
        let number = f.at(0).cast(&Float64)?;
        let kernel = Kernel::with(&f.name, Float64, state, |(rounding, places), call| {
            call.each(|value: f64| rounding.of_double(value, *places))
        });
        return kernel.call([number, f.at(1)]).cast(&own);
    };
    let kept = state.1.clamp(0, scale);
    let result = decimal::bounded((digits - scale + 1 + kept).max(1 - state.1), kept);
    let kernel = Kernel::with(&f.name, result, state, |(rounding, places), call| {
        let scale = decimal::scale(call.type_of(0));
        let places = (*places).min(scale);
        let overflow = "overflow: a rounded number does not fit its type";
        call.each(|digits: i128| {
            rounding
                .apply(i256::from_i128(digits), scale, places)
                .and_then(|digits| decimal::fit(digits, places, &call.result))
                .ok_or(overflow)
        })
    });
    let rounded = kernel.call([f.at(0).cast(&decimal::bounded(digits, scale))?, f.at(1)]);
    if own.is_integer() {
        rounded.cast(&own)
    } else {
        Ok(rounded)
    }
}

fn to_whole(f: Invocation, rounding: Rounding) -> Result<Typed> {
    match (f.type_of(0), f.arguments.len()) {
        (Decimal128(_, 0), 1) => Ok(f.at(0)),
        (Decimal128(..), _) => round(f.or(1, [int(0)]), rounding),
        (own, 2) => {
            let exact = match (decimal::shape(&own), own) {
                (Some((digits, scale)), _) => decimal::bounded(digits, scale),
                (None, Float32) => Decimal128(14, 7),
                (None, _) => Decimal128(30, 15),
            };
            let arguments = [f.at(0).cast(&exact)?, f.at(1)];
            round(f.with(arguments), rounding)
        }
        (own, _) if own.is_integer() => f.at(0).cast(&Int64),
        _ => {
            let kernel = Kernel::with(&f.name, Int64, rounding, |rounding, call| {
                call.each(|value: f64| {
                    let whole = if *rounding == Rounding::Up {
                        value.ceil()
                    } else {
                        value.floor()
                    };
                    (whole.is_nan() || (i64::MIN as f64..=i64::MAX as f64).contains(&whole))
                        .then_some(whole as i64)
                        .ok_or_else(|| format!("overflow: {value} does not fit BIGINT"))
                })
            });
            Ok(kernel.call([f.at(0).cast(&Float64)?]))
        }
    }
}

/// A decimal with at most so many `places`. Halves round to even.
fn exact_digits(digits: i128, scale: i32, places: i32) -> String {
    let kept = places.clamp(0, scale);
    let rounded = Rounding::HalfEven
        .apply(i256::from_i128(digits), scale, kept)
        .unwrap_or_default();
    let text = format!(
        "{:0>width$}",
        rounded.wrapping_abs().to_string(),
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
fn grouped(number: &str, places: i32) -> Option<String> {
    // Java prints no more.
    const MOST_PLACES: usize = 340;
    let places = usize::try_from(places).ok()?.min(MOST_PLACES);
    let (sign, unsigned) = number.split_at(usize::from(number.starts_with('-')));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    Some(match whole {
        "NaN" => whole.to_owned(),
        "inf" => format!("{sign}∞"),
        _ if places == 0 => format!("{sign}{}", with_commas(whole)),
        _ => format!("{sign}{}.{fraction:0<places$}", with_commas(whole)),
    })
}

pub(super) fn with_commas(digits: &str) -> String {
    digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect::<Vec<_>>()
        .join(",")
}

/// The number ends at its first character that is no digit. It has 64 bits, and a sign only if `to`
/// is negative.
fn change_base(text: &str, from: i64, to: i64) -> Result<Option<String>, &'static str> {
    if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&to.unsigned_abs()) {
        return Ok(None);
    }
    let mut digits = text
        .strip_prefix('-')
        .unwrap_or(text)
        .chars()
        .map_while(|digit| digit.to_digit(from as u32));
    let value = digits.try_fold(0_u64, |value, digit| {
        value.checked_mul(from as u64)?.checked_add(digit.into())
    });
    let value = value
        .map(|value| {
            if text.starts_with('-') {
                value.wrapping_neg()
            } else {
                value
            }
        })
        .ok_or("overflow in conv")?;
    let is_negative = to < 0 && (value as i64) < 0;
    let base = to.unsigned_abs();
    let rests = std::iter::successors(
        Some(if is_negative {
            value.wrapping_neg()
        } else {
            value
        }),
        |rest| Some(rest / base).filter(|&rest| rest > 0),
    );
    let digits = rests
        .filter_map(|rest| char::from_digit((rest % base) as u32, base as u32))
        .chain(is_negative.then_some('-'));
    Ok(Some(
        digits
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .collect::<String>()
            .to_uppercase(),
    ))
}
