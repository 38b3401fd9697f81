//! The steps that choose, order and spread rows.

use std::collections::VecDeque;

use fatwood_sql::{
    Column, DataFrame,
    functions::{call, lit, when},
    internal::ast::{Expr, Ident, Value},
};

use super::{
    Translator,
    columns::{Existing, each_column},
    expressions::{column, kind_of, sort_column, unnamed},
};
use crate::{
    data::literals,
    error::{Result, invalid},
    protocol::{
        expressions::ExpressionKind,
        relations::{Filter, Hint, Limit, Repartition, RepartitionBy, Sample, SampleBy, Sort},
    },
};

/// The most copies that a sample with replacement makes of one row on average.
const MAX_MEAN_COPIES: f64 = 100.0;

/// A number of rows or of partitions.
pub fn count(number: i32) -> Result<usize> {
    usize::try_from(number)
        .map_err(|_| invalid(format!("a count must not be negative, as {number} is")))
}

impl Translator<'_> {
    pub fn filter(&mut self, filter: Filter) -> Result<DataFrame> {
        let input = self.relation(&filter.input)?;
        input.filter(column(self.expression(&filter.condition, &input)?))
    }

    pub fn sort(&mut self, sort: Sort) -> Result<DataFrame> {
        let input = self.relation(&sort.input)?;
        let keys = sort
            .order
            .iter()
            .map(|key| self.sort_key(key, &input).map(sort_column));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        match sort.is_global {
            Some(false) => input.sort_partitions(&keys),
            _ => input.sort(keys),
        }
    }

    /// The last rows. All the rows are computed, and only the last batches are held.
    pub fn tail(&mut self, tail: Limit) -> Result<DataFrame> {
        let input = self.relation(&tail.input)?;
        let wanted = count(tail.limit)?;
        let batches = input.batches()?;
        let schema = batches.schema();
        let mut last = VecDeque::new();
        let mut rows = 0;
        for batch in batches {
            let batch = batch?;
            rows += batch.num_rows();
            last.push_back(batch.with_schema(schema.clone()).map_err(invalid)?);
            while let Some(first) = last.pop_front_if(|first| rows - first.num_rows() >= wanted) {
                rows -= first.num_rows();
            }
        }
        let held = self.session.create_data_frame_from_batches(last, schema)?;
        held.offset(rows.saturating_sub(wanted))?
            .to_df(input.columns()?)
    }

    /// Keeps the rows whose random draws lie between two bounds. With the same seed, bounds that do not
    /// overlap split the rows.
    pub fn sample(&mut self, sample: Sample) -> Result<DataFrame> {
        let input = self.relation(&sample.input)?;
        let fraction = sample.upper_bound - sample.lower_bound;
        if sample.with_replacement == Some(true) {
            return with_replacement(&input, fraction, draw(sample.seed));
        }
        // The bounds of a split are sums, which may be a little off.
        if !(0.0..=1.0 + 1e-6).contains(&fraction) {
            return Err(invalid(format!(
                "the fraction must be from 0 to 1, and not {fraction}"
            )));
        }
        input.filter(draw(sample.seed).between(sample.lower_bound, sample.upper_bound.next_down()))
    }

    pub fn sample_by(&mut self, sample: SampleBy) -> Result<DataFrame> {
        let input = self.relation(&sample.input)?;
        let stratum = column(unnamed(self.expression(&sample.col, &input)?));
        let mut share = when(lit(false), 0.0);
        for fraction in sample.fractions {
            let value = column(literals::syntax(fraction.stratum.as_deref())?);
            share = share.when(stratum.clone().eq_null_safe(value), fraction.fraction);
        }
        input.filter(draw(sample.seed).lt(share.otherwise(0.0)))
    }

    pub fn repartition(&mut self, repartition: Repartition) -> Result<DataFrame> {
        let input = self.relation(&repartition.input)?;
        let partitions = count(repartition.num_partitions)?;
        match repartition.shuffle {
            Some(true) => input.repartition(partitions),
            _ => input.coalesce(partitions),
        }
    }

    /// Shuffles the rows by the hash of some keys, or by their ranges if they are sort keys.
    pub fn repartition_by(&mut self, repartition: RepartitionBy) -> Result<DataFrame> {
        let input = self.relation(&repartition.input)?;
        let partitions = repartition.num_partitions.map(count).transpose()?;
        let partitions = partitions.unwrap_or_else(|| self.usual_partitions());
        let mut order = Vec::new();
        for key in &repartition.partition_exprs {
            if let ExpressionKind::SortOrder(key) = kind_of(key)? {
                order.push(sort_column(self.sort_key(&key, &input)?));
            }
        }
        if !order.is_empty() {
            return input.sort(order)?.in_order()?.coalesce(partitions);
        }
        let keys = self.expressions(&repartition.partition_exprs, &input)?;
        input.repartition_by(partitions, keys.into_iter().map(column))
    }

    /// The number of partitions after a shuffle whose size is not known.
    pub fn usual_partitions(&self) -> usize {
        2 * self.session.context().default_parallelism()
    }

    /// Applies a hint. As in Spark, one that is not known is ignored.
    pub fn hint(&mut self, hint: Hint) -> Result<DataFrame> {
        let input = self.relation(&hint.input)?;
        let mut partitions = None;
        let mut keys = Vec::new();
        for parameter in self.expressions(&hint.parameters, &input)? {
            match parameter {
                Expr::Value(value) => match value.value {
                    Value::Number(digits, _) => partitions = digits.parse().ok(),
                    Value::SingleQuotedString(name) => {
                        keys.push(column(Expr::Identifier(Ident::new(name))))
                    }
                    _ => {}
                },
                key => keys.push(column(key)),
            }
        }
        match (&*hint.name.to_lowercase(), partitions) {
            ("coalesce", Some(partitions)) => input.coalesce(partitions),
            ("repartition" | "rebalance", _) => {
                input.repartition_by(partitions.unwrap_or_else(|| self.usual_partitions()), keys)
            }
            (strategy, _) => Ok(input.hint(strategy).unwrap_or(input)),
        }
    }
}

/// A random number from 0 to 1 for each row.
fn draw(seed: Option<i64>) -> Column {
    call("rand", seed.map(lit))
}

/// Repeats each row a number of times that has Poisson's distribution with this `mean`.
fn with_replacement(input: &DataFrame, mean: f64, draw: Column) -> Result<DataFrame> {
    if !(0.0..=MAX_MEAN_COPIES).contains(&mean) {
        return Err(invalid(format!(
            "the fraction must be from 0 to {MAX_MEAN_COPIES}, and not {mean}"
        )));
    }
    let columns = Vec::from_iter(each_column(input)?.iter().map(Existing::value));
    let drawn = input.select(columns.iter().cloned().chain([draw.alias("draw")]))?;
    let draw = each_column(&drawn)?
        .pop()
        .expect("it has just been added")
        .value();

    let mut copies = when(lit(false), 0);
    let mut chance = (-mean).exp();
    let mut so_far = 0.0;
    let mut number = 0;
    while so_far < 1.0 - 1e-12 {
        so_far += chance;
        copies = copies.when(draw.clone().lt(so_far), number);
        number += 1;
        chance *= mean / f64::from(number);
    }
    let repeats = call(
        "explode",
        [call("array_repeat", [lit(0), copies.otherwise(number)])],
    );
    drawn
        .select(columns.iter().cloned().chain([repeats]))?
        .select(columns)
}
