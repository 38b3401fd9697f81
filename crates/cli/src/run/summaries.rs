//! The verbs that sum rows up.

use fatwood_sql::{
    Column, DataFrame, DataType, Window,
    functions::{abs, call, col, count, expr, floor, lit, max, min, repeat, sum, when},
};

use super::{
    Rows,
    columns::is_numeric,
    lists::{self, named},
    rows::MARK,
    verbs::Histogram,
};

/// Aggregates whose results depend on the order of their rows.
const ORDERED: [&str; 8] = [
    "array_agg",
    "collect_list",
    "first",
    "first_value",
    "last",
    "last_value",
    "listagg",
    "string_agg",
];
const LONGEST_BAR: i32 = 40;

pub fn count_by(rows: &DataFrame, keys: &[String]) -> Rows {
    let keys = lists::columns(keys, &rows.columns()?);
    let counted = rows.group_by(keys.clone()).agg([count("*").alias(MARK)])?;
    sorted_by_keys(&counted, [col(MARK).desc()], keys.len())?.rename(MARK, "count")
}

pub fn group_by(rows: &DataFrame, keys: &str, aggregates: &[String]) -> Rows {
    let keys = lists::columns(&[keys], &rows.columns()?);
    let summed = ready_for(rows, aggregates)?
        .group_by(keys.clone())
        .agg(lists::columns(aggregates, &[]))?;
    sorted_by_keys(&summed, [], keys.len())
}

pub fn pivot(rows: &DataFrame, keys: &str, column: &str, aggregates: &[String]) -> Rows {
    let known = rows.columns()?;
    let keys = lists::columns(&[keys], &known);
    let groups = ready_for(rows, aggregates)?
        .group_by(keys.clone())
        .pivot(lists::column(column, &known))?;
    sorted_by_keys(
        &groups.agg(lists::columns(aggregates, &[]))?,
        [],
        keys.len(),
    )
}

fn ready_for(rows: &DataFrame, aggregates: &[String]) -> Rows {
    if lists::mentions(aggregates, &ORDERED) {
        rows.in_order()
    } else {
        Ok(rows.clone())
    }
}

/// By `first`, and then by its first `keys` columns.
fn sorted_by_keys(rows: &DataFrame, first: impl IntoIterator<Item = Column>, keys: usize) -> Rows {
    let rows = super::with_unique_names(rows.clone())?;
    rows.sort(
        first
            .into_iter()
            .chain(rows.columns()?[..keys].iter().map(|name| named(name))),
    )
}

pub fn histogram(rows: &DataFrame, Histogram { column, bins }: &Histogram) -> Rows {
    let value = lists::column(column, &rows.columns()?);
    let numbers = rows
        .select([value.clone().alias("x")])?
        .select_for(|schema| {
            let data_type = schema.fields()[0].data_type();
            let number = if is_numeric(data_type) {
                col("x")
            } else {
                lit(None::<f64>)
            }
            .cast("DOUBLE");
            let is_whole = matches!(
                data_type,
                DataType::Byte | DataType::Short | DataType::Integer | DataType::Long
            );
            let finite = Column::from(when(abs(number.clone()).le(f64::MAX), number));
            Ok((
                Vec::new(),
                vec![finite.alias("x"), lit(is_whole).alias("is_whole")],
            ))
        })?;
    let range = numbers
        .select([min("x"), max("x"), max("is_whole")])?
        .collect()?
        .remove(0);
    let (Some(least), Some(most)) = (range.get::<Option<f64>>(0)?, range.get::<Option<f64>>(1)?)
    else {
        return sorted_by_keys(&rows.group_by([value]).count()?, [], 1);
    };
    let is_whole: bool = range.get(2)?;
    // Narrower than this, neighbouring ranges would have the same bounds as doubles.
    let narrowest = (least.abs().max(most.abs()) * 1e-12).max(if is_whole || least == most {
        1.0
    } else {
        1e-300
    });
    let (times, per) =
        round_width((most / f64::from(*bins) - least / f64::from(*bins)).max(narrowest));
    // 0.3 / 0.1 is just under 3.
    let bin_of = |x: Column| floor(x / times * per + 1e-9);
    let all = rows.session().range(1).select([call(
        "explode",
        [call("sequence", [least, most].map(|end| bin_of(lit(end))))],
    )])?;
    let counted = numbers.group_by([bin_of(col("x")).alias("bin")]).count()?;
    let counted = counted
        .union(&all.select([col("*"), lit(0_i64)])?)?
        .group_by(["bin"])
        .agg([sum("count").alias("count")])?;
    let bound = |bin: Column| {
        let bound = bin.cast("DOUBLE") * times / per;
        if is_whole && least.abs().max(most.abs()) < 1e15 {
            bound.cast("BIGINT")
        } else {
            bound
        }
    };
    counted.sort([col("bin").nulls_last()])?.select([
        bound(col("bin")).alias("from"),
        bound(col("bin") + 1).alias("to"),
        col("count"),
    ])
}

/// The least of 1, 2 or 5 times a power of ten that is at least `rough`, as a fraction of two whole
/// numbers.
fn round_width(rough: f64) -> (f64, f64) {
    let exponent = rough.log10().floor() as i32;
    let times = 10_f64.powi(exponent.max(0));
    let per = 10_f64.powi(-exponent.min(0));
    let digit = [1.0, 2.0, 5.0]
        .into_iter()
        .find(|digit| digit * times / per >= rough * (1.0 - 1e-9));
    (digit.unwrap_or(10.0) * times, per)
}

/// A count that is not zero gets at least a sliver.
pub fn with_bars(counts: &DataFrame) -> Rows {
    let eighths = call(
        "ceil",
        [col("count") * (8 * LONGEST_BAR) / max("count").over(&Window::new())],
    );
    let measured = super::rows::marked(&counts.in_order()?, eighths)?;
    let end = expr("array('', '▏', '▎', '▍', '▌', '▋', '▊', '▉')").get(col(MARK) % 8);
    measured
        .with_column(
            "bar",
            call("concat", [repeat(lit("█"), floor(col(MARK) / 8)), end]),
        )?
        .drop([MARK])
}
