//! The verb `histogram`, and the bars that it gets on a terminal.

use fatwood_sql::{
    Column, DataFrame, DataType, Window,
    functions::{abs, call, col, expr, floor, lit, max, min, repeat, sum, when},
};

use super::{Rows, SCRATCH, columns::is_numeric, lists, summaries::sorted_by_keys, with_scratch};
use crate::arguments::verbs::Histogram;

/// The width of the longest bar, in characters.
const MAX_BAR_WIDTH: i32 = 40;

/// Counts the rows in equal ranges of a value. If it is never a finite number, each different value
/// gets a row.
pub fn histogram(rows: &DataFrame, arguments: &Histogram) -> Rows {
    let value = lists::column(&arguments.column, &rows.columns()?);
    let numbers = finite_numbers(rows, value.clone())?;
    let range = numbers
        .select([min("x"), max("x"), max("is_whole")])?
        .collect()?
        .remove(0);
    let least = range.get::<Option<f64>>(0)?;
    let greatest = range.get::<Option<f64>>(1)?;
    let (Some(least), Some(greatest)) = (least, greatest) else {
        return sorted_by_keys(&rows.group_by([value]).count()?, [], 1);
    };
    let is_whole: bool = range.get(2)?;

    let magnitude = least.abs().max(greatest.abs());
    let unit = if is_whole || least == greatest {
        1.0
    } else {
        1e-300
    };
    // Narrower than this, neighbouring ranges would have the same bounds as doubles.
    let min_width = (magnitude * 1e-12).max(unit);
    let bins = f64::from(arguments.bins);
    let width = BinWidth::at_least((greatest / bins - least / bins).max(min_width));

    // Each bin from the first to the last gets a count of zero, so that the empty ones are listed.
    let end_bins = [width.bin_of(lit(least)), width.bin_of(lit(greatest))];
    let each_bin = call("explode", [call("sequence", end_bins)]);
    let all_bins = rows.session().range(1).select([each_bin])?;
    let counts = numbers
        .group_by([width.bin_of(col("x")).alias("bin")])
        .count()?;
    let zeros = all_bins.select([col("*"), lit(0_i64)])?;
    let counts = counts
        .union(&zeros)?
        .group_by(["bin"])
        .agg([sum("count").alias("count")])?;

    let bound = |bin: Column| {
        let start = width.start_of(bin);
        if is_whole && magnitude < 1e15 {
            start.cast("BIGINT")
        } else {
            start
        }
    };
    counts.sort([col("bin").nulls_last()])?.select([
        bound(col("bin")).alias("from"),
        bound(col("bin") + 1).alias("to"),
        col("count"),
    ])
}

/// Two columns: `x` is `value` as a double, or null if that is no finite number, and `is_whole`
/// says whether `value` has an integer type.
fn finite_numbers(rows: &DataFrame, value: Column) -> Rows {
    rows.select([value.alias("x")])?.select_by_schema(|schema| {
        let data_type = schema.fields()[0].data_type();
        let number = if is_numeric(data_type) {
            col("x")
        } else {
            lit(None::<f64>)
        };
        let double = number.cast("DOUBLE");
        let finite = Column::from(when(abs(double.clone()).le(f64::MAX), double));
        let is_whole = matches!(
            data_type,
            DataType::Byte | DataType::Short | DataType::Integer | DataType::Long
        );
        let columns = vec![finite.alias("x"), lit(is_whole).alias("is_whole")];
        Ok(columns)
    })
}

/// The width of a bin, as a fraction of two whole numbers.
struct BinWidth {
    numerator: f64,
    denominator: f64,
}

impl BinWidth {
    /// The least of 1, 2 or 5 times a power of ten that is at least `rough`.
    fn at_least(rough: f64) -> Self {
        let exponent = rough.log10().floor() as i32;
        let power = 10_f64.powi(exponent.max(0));
        let denominator = 10_f64.powi(-exponent.min(0));
        let digit = [1.0, 2.0, 5.0]
            .into_iter()
            .find(|digit| digit * power / denominator >= rough * (1.0 - 1e-9))
            .unwrap_or(10.0);
        Self {
            numerator: digit * power,
            denominator,
        }
    }

    /// The number of the bin that holds `value`.
    fn bin_of(&self, value: Column) -> Column {
        // A little is added, since 0.3 / 0.1 is just under 3.
        floor(value / self.numerator * self.denominator + 1e-9)
    }

    /// The least value in the bin with this number.
    fn start_of(&self, bin: Column) -> Column {
        bin.cast("DOUBLE") * self.numerator / self.denominator
    }
}

/// Adds the column `bar`, which draws each count in eighths of a character. A count that is not
/// zero gets at least a sliver.
pub fn with_bars(counts: &DataFrame) -> Rows {
    let greatest = max("count").over(&Window::new());
    let eighths = call("ceil", [col("count") * (8 * MAX_BAR_WIDTH) / greatest]);
    let measured = with_scratch(&counts.in_order()?, eighths)?;

    let full_blocks = repeat(lit("█"), floor(col(SCRATCH) / 8));
    let last_block = expr("array('', '▏', '▎', '▍', '▌', '▋', '▊', '▉')").get(col(SCRATCH) % 8);
    measured
        .with_column("bar", call("concat", [full_blocks, last_block]))?
        .drop([SCRATCH])
}
