//! `SUMMARIZE`: a row of figures for each column of a query, from one pass over its rows.

use arrow::datatypes::Field;
use fatwood_functions::types::{declared, sql_name};

use crate::{
    Column, DataFrame, Result,
    functions::{call, expr, lit},
};

pub(super) fn summarize(rows: &DataFrame) -> Result<DataFrame> {
    let schema = rows.arrow_schema()?;
    // Plain names can stand in SQL without quotes.
    let names: Vec<String> = (0..schema.fields().len())
        .map(|at| format!("c{at}"))
        .collect();
    let structs = schema
        .fields()
        .iter()
        .zip(&names)
        .map(|(field, name)| figures(field, name));
    rows.to_df(&names)?
        .select([call("inline", [call("array", structs)])])
}

/// A struct of the figures of `field`, which goes by the name `column`.
fn figures(field: &Field, column: &str) -> Column {
    let is_number = field.data_type().is_numeric();
    let has_order = !field.data_type().is_nested();
    let as_text = |applies: bool, figure: String| {
        let figure = if applies { expr(&figure) } else { expr("NULL") };
        figure.cast("STRING")
    };
    let quartile = |fraction| {
        as_text(
            is_number,
            format!("percentile_approx({column}, {fraction})"),
        )
    };
    let null_percentage = format!("try_divide(100 * (count(*) - count({column})), count(*))");
    let figures = [
        lit(field.name().as_str()).alias("column_name"),
        lit(sql_name(&declared::type_of(field))).alias("column_type"),
        as_text(has_order, format!("min({column})")).alias("min"),
        as_text(has_order, format!("max({column})")).alias("max"),
        expr(&format!("approx_count_distinct(string({column}))")).alias("approx_unique"),
        as_text(is_number, format!("avg(double({column}))")).alias("avg"),
        as_text(is_number, format!("stddev({column})")).alias("std"),
        quartile(0.25).alias("q25"),
        quartile(0.5).alias("q50"),
        quartile(0.75).alias("q75"),
        expr("count(*)").alias("count"),
        expr(&null_percentage)
            .cast("DECIMAL(9,2)")
            .alias("null_percentage"),
    ];
    call("struct", figures)
}
