//! `DataFrame.stat`, `describe` and `summary`.

use fatwood_sql::{
    Column, DataFrame, DataType,
    functions::{call, col, count, count_distinct, expr, lit, when},
    internal::in_backticks,
};

use super::{
    Translator,
    columns::{Existing, each_column},
};
use crate::{
    error::{Result, invalid},
    protocol::{
        Encoded,
        relations::{Describe, FrequentItems, Quantiles, TwoColumns},
    },
};

const DESCRIPTION: [&str; 5] = ["count", "mean", "stddev", "min", "max"];
const SUMMARY: [&str; 8] = ["count", "mean", "stddev", "min", "25%", "50%", "75%", "max"];

impl Translator<'_> {
    pub fn describe(&mut self, describe: Describe) -> Result<DataFrame> {
        self.summary(
            &describe.input,
            &describe.cols,
            &DESCRIPTION.map(String::from),
        )
    }

    /// A row of text for each of `statistics`, with a column for each of `names` that has numbers or text.
    /// An empty list stands for the usual statistics, or for all columns.
    pub fn summary(
        &mut self,
        input: &Encoded,
        names: &[String],
        statistics: &[String],
    ) -> Result<DataFrame> {
        let mut input = self.relation(input)?;
        if !names.is_empty() {
            input = input.select(names)?;
        }
        let mut columns = each_column(&input)?;
        columns.retain(|column| {
            column.data_type == DataType::String || column.data_type.to_arrow().is_numeric()
        });
        let usual = SUMMARY.map(String::from);
        let statistics = if statistics.is_empty() {
            &usual
        } else {
            statistics
        };

        // One aggregation gives a struct for each statistic, and `inline` makes each a row.
        let mut structs = Vec::new();
        for name in statistics {
            let mut fields = vec![lit(name)];
            for column in &columns {
                fields.push(statistic(&name.to_lowercase(), column)?.cast("STRING"));
            }
            structs.push(call("struct", fields));
        }
        let names = ["summary"]
            .into_iter()
            .chain(columns.iter().map(|column| &*column.name));
        input
            .select([call("inline", [call("array", structs)])])?
            .to_df(names)
    }

    /// How often each value of one column meets each value of another.
    pub fn crosstab(&mut self, columns: TwoColumns) -> Result<DataFrame> {
        let input = self.relation(&columns.input)?;
        let as_text = |name: &str| call("coalesce", [col(name).cast("STRING"), lit("null")]);
        let title = format!("{}_{}", columns.col1, columns.col2);
        let counts = input
            .group_by([as_text(&columns.col1).alias(&title)])
            .pivot(as_text(&columns.col2))?
            .count()?;
        counts.fill_nulls(0)?.sort([col(&in_backticks(&title))])
    }

    pub fn covariance(&mut self, columns: TwoColumns) -> Result<DataFrame> {
        self.of_pair("covar_samp", columns, 0.0)
    }

    pub fn correlation(&mut self, columns: TwoColumns) -> Result<DataFrame> {
        self.of_pair("corr", columns, f64::NAN)
    }

    /// An aggregate of two columns, or `otherwise` if there is none. As in Spark, a null counts as 0.
    fn of_pair(
        &mut self,
        function: &str,
        columns: TwoColumns,
        otherwise: f64,
    ) -> Result<DataFrame> {
        let input = self.relation(&columns.input)?;
        let values = [&columns.col1, &columns.col2]
            .map(|name| call("coalesce", [col(name).cast("DOUBLE"), lit(0.0)]));
        input.select([call("coalesce", [call(function, values), lit(otherwise)]).alias(function)])
    }

    /// One row with an array of quantiles for each column. Nulls and NaNs are left out.
    pub fn quantiles(&mut self, quantiles: Quantiles) -> Result<DataFrame> {
        let input = self.relation(&quantiles.input)?;
        let shares = call(
            "array",
            quantiles.probabilities.iter().map(|share| lit(*share)),
        );
        let accuracy = (1.0 / quantiles.relative_error).ceil().min(i32::MAX.into()) as i32;
        let of_column = |name: &String| {
            let value = col(name).cast("DOUBLE");
            let number = when(!call("isnan", [value.clone()]), value).into();
            let found = call("percentile_approx", [number, shares.clone(), lit(accuracy)]);
            call("coalesce", [found, expr("CAST(array() AS ARRAY<DOUBLE>)")])
        };
        input.select([call("array", quantiles.cols.iter().map(of_column)).alias("approx_quantile")])
    }

    /// One row with the values that make up at least a share of each column. They are counted exactly.
    pub fn frequent_items(&mut self, items: FrequentItems) -> Result<DataFrame> {
        let input = self.relation(&items.input)?;
        let support = items.support.unwrap_or(0.01);
        let mut all: Option<DataFrame> = None;
        for name in &items.cols {
            let frequent = input
                .group_by([col(name).alias("value")])
                .agg([count("*").alias("rows")])?
                .cross_join(&input.agg([count("*").alias("total")])?)?
                .filter(col("rows").ge(col("total") * support))?
                .agg([
                    expr("collect_list(struct(value)).value").alias(&format!("{name}_freqItems"))
                ])?;
            all = Some(match all {
                Some(others) => others.cross_join(&frequent)?,
                None => frequent,
            });
        }
        all.ok_or_else(|| invalid("freqItems needs a column"))
    }
}

/// The aggregate for the statistic `name` of one column.
fn statistic(name: &str, column: &Existing) -> Result<Column> {
    let number = match column.data_type {
        DataType::String => column.value().try_cast("DOUBLE"),
        _ => column.value(),
    };
    Ok(match name {
        "count" | "min" | "max" | "approx_count_distinct" => call(name, [column.value()]),
        "count_distinct" => count_distinct(column.value()),
        "mean" | "stddev" => call(name, [number]),
        _ => match name.strip_suffix('%').map(str::parse::<f64>) {
            Some(Ok(percent @ 0.0..=100.0)) => {
                call("percentile_approx", [number, lit(percent / 100.0)])
            }
            _ => {
                return Err(invalid(format!(
                    "{name} is no statistic; they are {}",
                    SUMMARY.join(", ")
                )));
            }
        },
    })
}
