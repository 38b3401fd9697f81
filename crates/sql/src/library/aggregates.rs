//! Aggregate and window functions. Some are expressions over several of DataFusion's.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, new_null_array},
        datatypes::{
            DataType::{self, *},
            Float64Type,
        },
    },
    functions_aggregate::*,
    functions_window::{cume_dist, lead_lag, nth_value as nth, ntile, rank, row_number},
    logical_expr::{
        AggregateUDF, Expr, Operator, SortExpr, WindowFrame, WindowFunctionDefinition, WindowUDF,
        expr::{AggregateFunction, NullTreatment, WindowFunction, WindowFunctionParams},
    },
};

use super::{
    Entry, Invocation,
    arrays::item_type,
    int,
    lambdas::each_item,
    pool::{Pool, picked_from},
};
use crate::{
    Result,
    semantics::{
        Arithmetic, Framed, Kernel, Picking, Typed, checked_sum, decimal, nested_extreme, unify,
    },
    types::canonical::{STRING, array_of},
};

/// What stands beside the arguments of a call.
#[derive(Clone, Default)]
pub(crate) struct Over {
    pub is_distinct: bool,
    pub ignores_nulls: bool,
    pub filter: Option<Expr>,
    pub order: Vec<SortExpr>,
    /// Its partition, its order and its frame.
    pub window: Option<(Vec<Expr>, Vec<SortExpr>, WindowFrame)>,
}

pub(super) const ALL: &[Entry] = &[
    ("count", "any, any...", |f| match f.arguments.len() {
        1 => Ok(f.aggregate(count::count_udaf(), [f.at(0)], Int64)),
        _ => {
            let all = Typed::structure(
                f.arguments
                    .iter()
                    .zip(0..)
                    .map(|(value, position)| (format!("c{position}"), value.clone()))
                    .collect(),
            );
            Ok(f.arguments
                .iter()
                .fold(f.clone(), Invocation::where_known)
                .aggregate(count::count_udaf(), [all], Int64))
        }
    }),
    ("count_if", "boolean", |f| {
        f.clone().only_where(f.at(0)).again("count", [int(1)])
    }),
    ("approx_count_distinct", "any, double?", |f| {
        let values = f.at(0).normalised().cast(if f.type_of(0).is_integer() {
            &Int64
        } else {
            &STRING
        })?;
        Ok(as_int(
            f.aggregate(approx_distinct::approx_distinct_udaf(), [values], UInt64),
            Int64,
        ))
    }),
    ("sum", "number", |f| {
        let (values, result) = match f.type_of(0) {
            own @ Decimal128(digits, scale) => {
                (own, decimal::bounded(i32::from(digits) + 10, scale.into()))
            }
            own if own.is_integer() => (Int64, Int64),
            _ => (Float64, Float64),
        };
        Ok(f.aggregate(checked_sum(), [f.at(0).cast(&values)?], result)
            .with_one_nan())
    }),
    ("avg mean", "number", |f| match f.type_of(0) {
        Decimal128(digits, scale) => {
            let total = f.again("sum", [f.at(0)])?;
            let count = f.again("count", [f.at(0)])?.cast(&Decimal128(20, 0))?;
            Ok(Arithmetic::Divide.exactly(
                "divide",
                total,
                count,
                decimal::bounded(i32::from(digits) + 4, i32::from(scale) + 4),
            ))
        }
        _ => Ok(f
            .aggregate(average::avg_udaf(), [f.at(0).cast(&Float64)?], Float64)
            .with_one_nan()),
    }),
    ("min max", "any", |f| {
        let values = Typed::comparable(vec![f.at(0)])?.remove(0);
        let function = match (&*f.name, values.data_type.is_nested()) {
            (name, true) => nested_extreme(name == "max"),
            ("max", _) => min_max::max_udaf(),
            _ => min_max::min_udaf(),
        };
        let extreme = f.aggregate(function, [values.clone()], values.data_type);
        if f.type_of(0) == Null {
            return Ok(Kernel::new("no_value", Null, |call| {
                Ok(new_null_array(&Null, call.rows))
            })
            .call([extreme]));
        }
        Ok(extreme)
    }),
    ("min_by max_by", "any, any", |f| {
        let pair = Typed::structure(vec![("key".into(), f.at(1)), ("value".into(), f.at(0))]);
        f.clone()
            .where_known(&f.at(1))
            .again(&f.name[..3], [pair])?
            .field("value")
    }),
    (
        "first first_value any_value last last_value",
        "any, boolean?",
        |mut f| {
            f.over.ignores_nulls |= f
                .arguments
                .get(1)
                .is_some_and(|ignores| *ignores == Typed::literal(true));
            Ok(
                match (f.name.starts_with("last"), f.over.window.is_some()) {
                    (false, true) => f.picking(nth::first_value_udwf(), [f.at(0)], f.type_of(0)),
                    (true, true) => f.picking(nth::last_value_udwf(), [f.at(0)], f.type_of(0)),
                    (false, false) => {
                        f.aggregate(first_last::first_value_udaf(), [f.at(0)], f.type_of(0))
                    }
                    (true, false) => {
                        f.aggregate(first_last::last_value_udaf(), [f.at(0)], f.type_of(0))
                    }
                },
            )
        },
    ),
    ("bool_and every", "boolean", |f| f.again("min", [f.at(0)])),
    ("bool_or any some", "boolean", |f| f.again("max", [f.at(0)])),
    ("bit_and", "integer", |f| {
        Ok(f.aggregate(bit_and_or_xor::bit_and_udaf(), [f.at(0)], f.type_of(0)))
    }),
    ("bit_or", "integer", |f| {
        Ok(f.aggregate(bit_and_or_xor::bit_or_udaf(), [f.at(0)], f.type_of(0)))
    }),
    ("bit_xor", "integer", |f| {
        Ok(f.aggregate(bit_and_or_xor::bit_xor_udaf(), [f.at(0)], f.type_of(0)))
    }),
    ("stddev stddev_samp std", "double", |f| {
        Ok(f.aggregate(stddev::stddev_udaf(), [f.at(0)], Float64)
            .with_one_nan())
    }),
    ("stddev_pop", "double", |f| {
        Ok(f.aggregate(stddev::stddev_pop_udaf(), [f.at(0)], Float64)
            .with_one_nan())
    }),
    ("variance var_samp", "double", |f| {
        Ok(f.aggregate(variance::var_samp_udaf(), [f.at(0)], Float64)
            .with_one_nan())
    }),
    ("var_pop", "double", |f| {
        Ok(f.aggregate(variance::var_pop_udaf(), [f.at(0)], Float64)
            .with_one_nan())
    }),
    ("corr", "double, double", |f| {
        Ok(
            f.aggregate(correlation::corr_udaf(), f.arguments.clone(), Float64)
                .with_one_nan(),
        )
    }),
    ("covar_samp", "double, double", |f| {
        Ok(
            f.aggregate(covariance::covar_samp_udaf(), f.arguments.clone(), Float64)
                .with_one_nan(),
        )
    }),
    ("covar_pop", "double, double", |f| {
        Ok(
            f.aggregate(covariance::covar_pop_udaf(), f.arguments.clone(), Float64)
                .with_one_nan(),
        )
    }),
    ("collect_list array_agg", "any", |mut f| {
        f.over.ignores_nulls = true;
        Typed::coalesce(vec![
            f.aggregate(
                array_agg::array_agg_udaf(),
                [f.at(0)],
                array_of(f.type_of(0)),
            ),
            f.call("array", [])?,
        ])
    }),
    ("collect_set", "any", |mut f| {
        f.over.is_distinct = f.over.window.is_none();
        f.call("array_distinct", [f.again("collect_list", [f.at(0)])?])
    }),
    (
        "listagg string_agg",
        "string or binary, string or binary?",
        listed,
    ),
    ("median", "double", |f| {
        f.again("percentile", [f.at(0), Typed::literal(0.5)])
    }),
    ("percentile", "double, any", |f| {
        quantiles(&f, |f| {
            f.kernel(Float64, |call| {
                call.each(|(sorted, share): (ArrayRef, f64)| {
                    let values = sorted.as_primitive::<Float64Type>().values();
                    let place = checked(share)? * (sorted.len().max(1) - 1) as f64;
                    let between = |(low, high): (&f64, &f64)| {
                        if low == high {
                            *low
                        } else {
                            (place.ceil() - place) * low + (place - place.floor()) * high
                        }
                    };
                    Ok::<_, &str>(
                        values
                            .get(place.floor() as usize)
                            .zip(values.get(place.ceil() as usize))
                            .map(between),
                    )
                })
            })
        })
    }),
    (
        "percentile_approx approx_percentile",
        "any, any, int?",
        |mut f| {
            if matches!(f.type_of(0), Null | STRING) {
                f.arguments[0] = f.at(0).cast(&Float64)?;
            }
            quantiles(&f, |f| {
                let index = f.clone().kernel(Int64, |call| {
                    call.each(|(sorted, share): (ArrayRef, f64)| {
                        checked(share)
                            .map(|share| ((share * sorted.len() as f64).ceil() as i64 - 1).max(0))
                    })
                })?;
                f.call("get", [f.at(0), index])
            })
        },
    ),
    ("mode", "any", |f| {
        let sorted = f.call("sort_array", [f.again("collect_list", [f.at(0)])?])?;
        let kernel = Kernel::new("mode", item_type(&sorted), |call| {
            let (pool, keys) = Pool::keyed(call, 1)?;
            let lists = call.array(0)?;
            let commonest = |row| {
                let items: Vec<usize> = pool.items(0, row)?.collect();
                items
                    .chunk_by(|a, b| keys.row(*a) == keys.row(*b))
                    .rev()
                    .max_by_key(|run| run.len())
                    .map(|run| run[0])
            };
            picked_from(
                lists.as_list::<i32>().values(),
                (0..call.rows).map(commonest),
            )
        });
        Ok(kernel.call([sorted]))
    }),
];

pub(super) const WINDOWS: &[Entry] = &[
    ("row_number", "", |f| {
        Ok(as_int(
            f.window(row_number::row_number_udwf(), [], UInt64),
            Int32,
        ))
    }),
    ("rank", "", |f| {
        Ok(as_int(f.window(rank::rank_udwf(), [], UInt64), Int32))
    }),
    ("dense_rank", "", |f| {
        Ok(as_int(f.window(rank::dense_rank_udwf(), [], UInt64), Int32))
    }),
    ("percent_rank", "", |f| {
        Ok(f.window(rank::percent_rank_udwf(), [], Float64))
    }),
    ("cume_dist", "", |f| {
        Ok(f.window(cume_dist::cume_dist_udwf(), [], Float64))
    }),
    ("ntile", "int", |f| {
        Ok(as_int(
            f.window(ntile::ntile_udwf(), [f.positive_literal(0)?], UInt64),
            Int32,
        ))
    }),
    ("nth_value", "any, int", |f| {
        Ok(f.picking(
            nth::nth_value_udwf(),
            [f.at(0), f.positive_literal(1)?],
            f.type_of(0),
        ))
    }),
    ("lag lead", "any, int?, any?", |f| {
        let f = f.or(1, [int(1), Typed::null()]);
        let function = if f.name == "lag" {
            lead_lag::lag_udwf()
        } else {
            lead_lag::lead_udwf()
        };
        let offset = int(f.literal_integer(1)?);
        let (values, result) = unify(vec![f.at(0), f.at(2)])?;
        if values[1].expr.as_literal().is_some() {
            return Ok(f.picking(
                function,
                [values[0].clone(), offset, values[1].clone()],
                result,
            ));
        }
        let counts = if f.over.ignores_nulls {
            Typed::case(
                [(f.at(0).null_test(false), Typed::literal(true))],
                Typed::null(),
            )?
        } else {
            Typed::literal(true)
        };
        let exists = f.picking(function.clone(), [counts, offset.clone()], Boolean);
        Typed::case(
            [(
                exists,
                f.picking(function, [values[0].clone(), offset], result),
            )],
            values[1].clone(),
        )
    }),
];

fn as_int(unsigned: Typed, to: DataType) -> Typed {
    Typed::new(
        datafusion::logical_expr::cast(unsigned.expr, to.clone()),
        to,
    )
}

fn checked(share: f64) -> Result<f64, &'static str> {
    Some(share)
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("a percentile must be from 0 to 1")
}

/// They are exact. `one` is given a group's sorted values and one share.
fn quantiles(f: &Invocation, one: fn(Invocation) -> Result<Typed>) -> Result<Typed> {
    let sorted = f.call("sort_array", [f.again("collect_list", [f.at(0)])?])?;
    if !f.type_of(1).is_nested() {
        return one(f.clone().with([sorted, f.at(1).cast(&Float64)?]));
    }
    let shares = f.at(1).cast(&array_of(Float64))?;
    let repeated = f.call(
        "array_repeat",
        [sorted.clone(), f.call("size", [shares.clone()])?],
    )?;
    let all = each_item(f.call("arrays_zip", [repeated, shares])?, |pair| {
        one(f
            .clone()
            .with(pair.fields()?.into_iter().map(|(_, value)| value)))
    })?;
    Typed::case(
        [(
            f.call("size", [sorted])?.compare(Operator::Gt, int(0))?,
            all,
        )],
        Typed::null(),
    )
}

/// The values one after another, with a separator between them.
fn listed(f: Invocation) -> Result<Typed> {
    let f = f.or(1, [Typed::null()]);
    if f.type_of(0) == Binary {
        let digits = [
            f.call("hex", [f.at(0)])?,
            f.call("hex", [f.at(1).cast(&Binary)?])?,
        ];
        return f.call("unhex", [f.again("listagg", digits)?]);
    }
    let all = f.again("collect_list", [f.at(0)])?;
    let separator = Typed::coalesce(vec![f.at(1).cast(&STRING)?, Typed::text("")])?;
    let has_any = f
        .call("size", [all.clone()])?
        .compare(Operator::Gt, int(0))?;
    Typed::case(
        [(has_any, f.call("array_join", [all, separator])?)],
        Typed::null(),
    )
}

impl Invocation {
    /// Another aggregate, over the same rows.
    fn again(&self, name: &str, arguments: impl IntoIterator<Item = Typed>) -> Result<Typed> {
        self.setting
            .call_over(name, arguments.into_iter().collect(), self.over.clone())
    }

    fn positive_literal(&self, position: usize) -> Result<Typed> {
        match self.literal_integer(position)? {
            count @ 1.. => Ok(int(count)),
            _ => self.refuse("counts from 1"),
        }
    }

    fn only_where(mut self, condition: Typed) -> Self {
        self.over.filter = self
            .over
            .filter
            .into_iter()
            .chain([condition.expr])
            .reduce(Expr::and);
        self
    }

    fn where_known(self, value: &Typed) -> Self {
        self.only_where(value.clone().null_test(false))
    }

    fn aggregate(
        &self,
        function: Arc<AggregateUDF>,
        arguments: impl IntoIterator<Item = Typed>,
        result: DataType,
    ) -> Typed {
        let compared = |value: Typed| {
            if self.over.is_distinct {
                value.normalised()
            } else {
                value
            }
        };
        self.over
            .apply(function.into(), arguments.into_iter().map(compared), result)
    }

    fn window(
        &self,
        function: Arc<WindowUDF>,
        arguments: impl IntoIterator<Item = Typed>,
        result: DataType,
    ) -> Typed {
        self.over.apply(function.into(), arguments, result)
    }

    fn picking(
        &self,
        function: Arc<WindowUDF>,
        arguments: impl IntoIterator<Item = Typed>,
        result: DataType,
    ) -> Typed {
        self.window(
            Picking::wrap(function, self.over.ignores_nulls),
            arguments,
            result,
        )
    }
}

impl Over {
    pub(super) fn apply(
        &self,
        function: WindowFunctionDefinition,
        arguments: impl IntoIterator<Item = Typed>,
        result: DataType,
    ) -> Typed {
        let Self {
            is_distinct: distinct,
            ignores_nulls,
            filter,
            order,
            window,
        } = self.clone();
        let mut args: Vec<Expr> = arguments
            .into_iter()
            .map(|argument| argument.expr)
            .collect();
        let filter = filter.map(Box::new);
        let null_treatment = ignores_nulls.then_some(NullTreatment::IgnoreNulls);
        let expr = match (function, window) {
            (fun, Some((partition_by, order_by, window_frame))) => {
                let fun = match fun {
                    WindowFunctionDefinition::AggregateUDF(own) => {
                        args.push(filter.map_or(Typed::literal(true).expr, |filter| *filter));
                        Framed::wrap(own).into()
                    }
                    other => other,
                };
                let params = WindowFunctionParams {
                    args,
                    partition_by,
                    order_by,
                    window_frame,
                    filter: None,
                    null_treatment,
                    distinct,
                };
                Expr::from(WindowFunction { fun, params })
            }
            (WindowFunctionDefinition::AggregateUDF(function), None) => Expr::AggregateFunction(
                AggregateFunction::new_udf(function, args, distinct, filter, order, null_treatment),
            ),
            _ => unreachable!("a window function is refused without OVER"),
        };
        Typed::new(expr, result)
    }
}
