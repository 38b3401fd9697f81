//! Aggregate and window functions. Some are expressions over several of DataFusion's.

use std::sync::Arc;

use arrow::{
    array::new_null_array,
    datatypes::DataType::{self, *},
};
use datafusion_expr::{
    AggregateUDF, Expr, Operator, SortExpr, WindowFrame, WindowFunctionDefinition,
    expr::{self, AggregateFunction, NullTreatment, WindowFunctionParams},
};
use datafusion_functions_aggregate::*;

use super::{
    Entry, Invocation, WindowFunction, int,
    moments::{kurtosis, skewness},
    quantiles::{mode, percentile, percentile_approx, percentile_within_group},
    selections::{collect_union, extremes_by},
    sums::{mean, sum_values, try_sum},
    time_series::counter_diff,
};
use crate::{
    Result,
    semantics::{Kernel, Typed, nested_extreme, unify},
    types::{STRING, array_of},
};

/// The clauses that stand beside the arguments of a call: `DISTINCT`, `IGNORE NULLS`, `FILTER`,
/// `ORDER BY` and `OVER`.
#[derive(Clone, Default)]
pub struct CallClauses {
    pub is_distinct: bool,
    pub ignores_nulls: bool,
    /// Whether the call says `RESPECT NULLS`.
    pub respects_nulls: bool,
    pub filter: Option<Expr>,
    pub order: Vec<SortExpr>,
    /// The key of `WITHIN GROUP (ORDER BY key)`, and whether it ascends. It is set only for the
    /// functions whose values come from there.
    pub within_group: Option<(Typed, bool)>,
    /// The window's partition keys, order and frame, if the call has `OVER`.
    pub window: Option<(Vec<Expr>, Vec<SortExpr>, WindowFrame)>,
}

/// The aggregate functions.
pub(super) const ALL: &[Entry] = &[
    ("count", "any, any...", count_rows),
    ("count_if", "boolean", |f| {
        f.clone()
            .only_where(f.arg(0))
            .call_aggregate("count", [int(1)])
    }),
    (
        "approx_count_distinct",
        "any, double?",
        approx_count_distinct,
    ),
    ("sum", "number or interval", sum_values),
    ("try_sum", "number or interval", try_sum),
    ("avg mean try_avg", "number or timestamp or interval", mean),
    ("min max", "any", min_or_max),
    ("min_by max_by", "any, any, int?", min_by_or_max_by),
    (
        "first first_value any_value last last_value",
        "any, boolean?",
        first_or_last,
    ),
    ("bool_and every", "boolean", |f| {
        f.call_aggregate("min", [f.arg(0)])
    }),
    ("bool_or any some", "boolean", |f| {
        f.call_aggregate("max", [f.arg(0)])
    }),
    ("bit_and", "integer", |f| {
        Ok(f.aggregate(bit_and_or_xor::bit_and_udaf(), [f.arg(0)], f.type_of(0)))
    }),
    ("bit_or", "integer", |f| {
        Ok(f.aggregate(bit_and_or_xor::bit_or_udaf(), [f.arg(0)], f.type_of(0)))
    }),
    ("bit_xor", "integer", |f| {
        Ok(f.aggregate(bit_and_or_xor::bit_xor_udaf(), [f.arg(0)], f.type_of(0)))
    }),
    ("stddev stddev_samp std", "double", |f| {
        statistic(f, stddev::stddev_udaf())
    }),
    ("stddev_pop", "double", |f| {
        statistic(f, stddev::stddev_pop_udaf())
    }),
    ("variance var_samp", "double", |f| {
        statistic(f, variance::var_samp_udaf())
    }),
    ("var_pop", "double", |f| {
        statistic(f, variance::var_pop_udaf())
    }),
    ("corr", "double, double", |f| {
        statistic(f, correlation::corr_udaf())
    }),
    ("covar_samp", "double, double", |f| {
        statistic(f, covariance::covar_samp_udaf())
    }),
    ("covar_pop", "double, double", |f| {
        statistic(f, covariance::covar_pop_udaf())
    }),
    ("skewness", "double", |f| statistic(f, skewness())),
    ("kurtosis", "double", |f| statistic(f, kurtosis())),
    ("collect_list array_agg", "any", collect_list),
    ("collect_set", "any", collect_set),
    ("collect_union", "array", collect_union),
    (
        "listagg string_agg",
        "string or binary, string or binary?",
        listagg,
    ),
    ("median", "double or interval", |f| {
        f.call_aggregate("percentile", [f.arg(0), Typed::literal(0.5)])
    }),
    (
        "percentile",
        "double or interval, any, whole number?",
        percentile,
    ),
    (
        "percentile_cont percentile_disc",
        "double",
        percentile_within_group,
    ),
    (
        "percentile_approx approx_percentile",
        "any, any, int?",
        percentile_approx,
    ),
    ("mode", "any?, boolean?", mode),
];

/// The functions that need an `OVER` clause. As in Spark, the arguments of a rank change nothing.
pub(super) const WINDOWS: &[Entry] = &[
    ("row_number", "", |f| ranking(f, WindowFunction::RowNumber)),
    ("rank", "any...", |f| ranking(f, WindowFunction::Rank)),
    ("dense_rank", "any...", |f| {
        ranking(f, WindowFunction::DenseRank)
    }),
    ("percent_rank", "any...", |f| {
        Ok(f.window(WindowFunction::PercentRank, [], Float64))
    }),
    ("cume_dist", "", |f| {
        Ok(f.window(WindowFunction::CumeDist, [], Float64))
    }),
    ("ntile", "int", |f| {
        let buckets = f.positive_literal(0)?;
        let bucket = f.window(WindowFunction::Ntile, [buckets], UInt64);
        Ok(as_signed(bucket, Int32))
    }),
    ("nth_value", "any, int, boolean?", |mut f| {
        if f.arguments.len() > 2 && f.literal_boolean(2)? {
            f.over.ignores_nulls = true;
        }
        let arguments = [f.arg(0), f.positive_literal(1)?];
        Ok(f.window(WindowFunction::NthValue, arguments, f.type_of(0)))
    }),
    ("lag lead", "any, int?, any?", lag_or_lead),
    ("counter_diff", "number, timestamp?", counter_diff),
];

/// `count`: the number of rows in which no argument is null.
fn count_rows(f: Invocation) -> Result<Typed> {
    if f.arguments.len() == 1 {
        return Ok(f.aggregate(count::count_udaf(), [f.arg(0)], Int64));
    }
    let mut fields = Vec::new();
    let mut filtered = f.clone();
    for (position, value) in f.arguments.iter().enumerate() {
        fields.push((format!("c{position}"), value.clone()));
        filtered = filtered.where_not_null(value);
    }
    Ok(filtered.aggregate(count::count_udaf(), [Typed::structure(fields)], Int64))
}

/// `approx_count_distinct`, which counts integers as `BIGINT`s and all other values as text. It
/// ignores its second argument.
fn approx_count_distinct(f: Invocation) -> Result<Typed> {
    let counted_type = if f.type_of(0).is_integer() {
        Int64
    } else {
        STRING
    };
    let values = f.arg(0).normalised().cast(&counted_type)?;
    let estimate = f.aggregate(approx_distinct::approx_distinct_udaf(), [values], UInt64);
    Ok(as_signed(estimate, Int64))
}

/// `min` and `max`, of any type that has an order.
fn min_or_max(f: Invocation) -> Result<Typed> {
    if f.type_of(0) == Boolean {
        // DataFusion keeps an accumulator of its own for each group of booleans.
        return f
            .call_aggregate(&f.name, [f.arg(0).cast(&Int8)?])?
            .cast(&Boolean);
    }
    let is_max = f.name == "max";
    let values = Typed::comparable(vec![f.arg(0)])?.remove(0);
    let function = if values.data_type.is_nested() {
        nested_extreme(is_max)
    } else if is_max {
        min_max::max_udaf()
    } else {
        min_max::min_udaf()
    };
    let extreme = f.aggregate(function, [values.clone()], values.data_type);
    if f.type_of(0) == Null {
        let no_value = Kernel::new("no_value", Null, |call| {
            Ok(new_null_array(&Null, call.rows))
        });
        return Ok(no_value.call([extreme]));
    }
    Ok(extreme)
}

/// `min_by(value, key)` and `max_by`: the value of the extreme `(key, value)` pair, among the rows
/// whose key is not null.
fn min_by_or_max_by(f: Invocation) -> Result<Typed> {
    if f.arguments.len() == 3 {
        return extremes_by(f);
    }
    let extreme = nested_extreme(f.name == "max_by");
    let key = Typed::comparable(vec![f.arg(1)])?.remove(0);
    let pair = Typed::structure(vec![
        ("key".into(), key.clone()),
        ("value".into(), f.arg(0)),
    ]);
    f.where_not_null(&key)
        .aggregate(extreme, [pair.clone()], pair.data_type)
        .field("value")
}

/// `first(value, ignore_nulls)` and `last`, of a group or of a window's frame.
fn first_or_last(mut f: Invocation) -> Result<Typed> {
    if f.arguments.len() > 1 && f.literal_boolean(1)? {
        f.over.ignores_nulls = true;
    }
    let is_last = f.name.starts_with("last");
    if f.over.window.is_some() {
        let function = if is_last {
            WindowFunction::LastValue
        } else {
            WindowFunction::FirstValue
        };
        Ok(f.window(function, [f.arg(0)], f.type_of(0)))
    } else {
        let function = if is_last {
            first_last::last_value_udaf()
        } else {
            first_last::first_value_udaf()
        };
        Ok(f.aggregate(function, [f.arg(0)], f.type_of(0)))
    }
}

/// One of DataFusion's statistics, which takes doubles and gives a double.
fn statistic(f: Invocation, function: Arc<AggregateUDF>) -> Result<Typed> {
    Ok(f.aggregate(function, f.arguments.clone(), Float64)
        .with_one_nan())
}

/// `collect_list`: an array of the values, without nulls unless it says `RESPECT NULLS`. It is empty if there are none.
fn collect_list(mut f: Invocation) -> Result<Typed> {
    if f.over.respects_nulls && f.over.is_distinct {
        return collect_set(f);
    }
    f.over.ignores_nulls = !f.over.respects_nulls;
    let result = array_of(f.type_of(0));
    let collected = f.aggregate(array_agg::array_agg_udaf(), [f.arg(0)], result);
    Typed::coalesce(vec![collected, f.call("array", [])?])
}

/// `collect_set`: an array of the distinct values, without a null unless it says `RESPECT NULLS`.
fn collect_set(mut f: Invocation) -> Result<Typed> {
    if f.over.respects_nulls {
        let alone = f.call("array", [f.arg(0)])?;
        return collect_union(f.with_arguments([alone]));
    }
    f.over.is_distinct = f.over.window.is_none();
    f.call(
        "array_distinct",
        [f.call_aggregate("collect_list", [f.arg(0)])?],
    )
}

/// `listagg`: the values one after another, with a separator between them. Null if there are none.
fn listagg(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(1, [Typed::null()]);
    if f.type_of(0) == Binary {
        let digits = [
            f.call("hex", [f.arg(0)])?,
            f.call("hex", [f.arg(1).cast(&Binary)?])?,
        ];
        return f.call("unhex", [f.call_aggregate("listagg", digits)?]);
    }
    let values = f.call_aggregate("collect_list", [f.arg(0)])?;
    let separator = Typed::coalesce(vec![f.arg(1).cast(&STRING)?, Typed::text("")])?;
    let has_any = f
        .call("size", [values.clone()])?
        .compare(Operator::Gt, int(0))?;
    let joined = f.call("array_join", [values, separator])?;
    Typed::case([(has_any, joined)], Typed::null())
}

/// A window function that takes no arguments and numbers the rows with `INT`s.
fn ranking(f: Invocation, function: WindowFunction) -> Result<Typed> {
    Ok(as_signed(f.window(function, [], UInt64), Int32))
}

/// `lag(value, offset, default)` and `lead`. The default stands in where there is no such row, and is
/// cast to the value's type.
fn lag_or_lead(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(1, [int(1), Typed::null()]);
    let function = if f.name == "lag" {
        WindowFunction::Lag
    } else {
        WindowFunction::Lead
    };
    let offset = int(f.literal_integer(1)?);
    let (_, shared) = unify(vec![f.arg(0), f.arg(2)])?;
    let result = match f.type_of(0) {
        Null => shared,
        own => own,
    };
    let value = f.arg(0).cast(&result)?;
    let default = f.arg(2).cast(&result)?;
    if default.expr.as_literal().is_some() {
        return Ok(f.window(function, [value, offset, default], result));
    }

    // For any other default, a second call of the function tells whether the row exists. It shifts
    // a marker, which is true in each row that counts.
    let marker = if f.over.ignores_nulls {
        let is_not_null = f.arg(0).null_test(false);
        Typed::case([(is_not_null, Typed::literal(true))], Typed::null())?
    } else {
        Typed::literal(true)
    };
    let row_exists = f.window(function, [marker, offset.clone()], Boolean);
    let shifted = f.window(function, [value, offset], result);
    Typed::case([(row_exists, shifted)], default)
}

/// Casts one of DataFusion's unsigned counts to the signed type that Spark gives.
fn as_signed(unsigned: Typed, to: DataType) -> Typed {
    Typed::new(datafusion_expr::cast(unsigned.expr, to.clone()), to)
}

impl Invocation {
    /// Plans a call of another aggregate, over the same rows.
    pub(super) fn call_aggregate(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item = Typed>,
    ) -> Result<Typed> {
        let over = CallClauses {
            respects_nulls: false,
            ..self.over.clone()
        };
        self.setting
            .call_over(name, arguments.into_iter().collect(), over)
    }

    /// An argument that must be a constant integer of at least 1, as a literal.
    fn positive_literal(&self, position: usize) -> Result<Typed> {
        match self.literal_integer(position)? {
            count @ 1.. => Ok(int(count)),
            _ => self.refuse("counts from 1"),
        }
    }

    /// Adds `condition` to the call's `FILTER` clause.
    fn only_where(mut self, condition: Typed) -> Self {
        self.over.filter = Some(match self.over.filter {
            Some(filter) => filter.and(condition.expr),
            None => condition.expr,
        });
        self
    }

    /// Leaves out the rows in which `value` is null.
    pub(super) fn where_not_null(self, value: &Typed) -> Self {
        self.only_where(value.clone().null_test(false))
    }

    /// Calls an aggregate function with this call's clauses. For `DISTINCT`, arguments that are
    /// equal are given the same bits.
    pub(super) fn aggregate(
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

    /// Calls a window function with this call's clauses.
    fn window(
        &self,
        function: WindowFunction,
        arguments: impl IntoIterator<Item = Typed>,
        result: DataType,
    ) -> Typed {
        self.over
            .apply(function.definition().into(), arguments, result)
    }
}

impl CallClauses {
    /// The call of `function` with these clauses: a window expression if there is a window, and an
    /// aggregate otherwise.
    pub(super) fn apply(
        &self,
        function: WindowFunctionDefinition,
        arguments: impl IntoIterator<Item = Typed>,
        result: DataType,
    ) -> Typed {
        let Self {
            is_distinct: distinct,
            ignores_nulls,
            respects_nulls: _,
            filter,
            order,
            within_group: _,
            window,
        } = self.clone();
        let args: Vec<Expr> = arguments
            .into_iter()
            .map(|argument| argument.expr)
            .collect();
        let filter = filter.map(Box::new);
        let null_treatment = ignores_nulls.then_some(NullTreatment::IgnoreNulls);

        let expr = match (function, window) {
            (fun, Some((partition_by, order_by, window_frame))) => {
                let params = WindowFunctionParams {
                    args,
                    partition_by,
                    order_by,
                    window_frame,
                    filter,
                    null_treatment,
                    distinct,
                };
                Expr::from(expr::WindowFunction { fun, params })
            }
            (WindowFunctionDefinition::AggregateUDF(function), None) => Expr::AggregateFunction(
                AggregateFunction::new_udf(function, args, distinct, filter, order, null_treatment),
            ),
            _ => unreachable!("a window function is refused without OVER"),
        };
        Typed::new(expr, result)
    }
}
