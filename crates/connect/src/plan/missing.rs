//! `DataFrame.na`: filling, dropping and replacing values.

use fatwood_sql::{
    Column, DataFrame, DataType,
    functions::{call, col, lit, when},
};

use super::{Translator, columns::each_column, expressions::column};
use crate::{
    data::{
        literals,
        names::{are_alike, parts},
    },
    error::{Result, unsupported},
    protocol::{
        relations::{DropNa, FillNa, Replace},
        types::{Literal, LiteralKind},
    },
};

impl Translator<'_> {
    /// Puts one value in the place of the nulls of the columns of its kind, or each of several values in
    /// the place of those of its own column.
    pub fn fill_missing(&mut self, fill: FillNa) -> Result<DataFrame> {
        let input = self.relation(&fill.input)?;
        let named = positions_of(&input, &fill.cols)?;
        let mut items = Vec::new();
        for (position, existing) in each_column(&input)?.into_iter().enumerate() {
            let value = match &fill.values[..] {
                [only] => {
                    (is_among(position, &named) && fits(only, &existing.data_type)).then_some(only)
                }
                several => {
                    let mut pairs = named.iter().zip(several);
                    pairs
                        .find(|(positions, _)| positions.contains(&position))
                        .map(|(_, value)| value)
                }
            };
            items.push(match value {
                Some(value) => {
                    let value = column(literals::syntax(Some(value))?).cast(&existing.data_type);
                    let is_present = is_present(existing.value(), &existing.data_type);
                    when(is_present, existing.value())
                        .otherwise(value)
                        .alias(&existing.name)
                }
                None => existing.value(),
            });
        }
        input.select(items)
    }

    /// Keeps the rows that have a value in enough of the columns.
    pub fn drop_missing(&mut self, drop: DropNa) -> Result<DataFrame> {
        let input = self.relation(&drop.input)?;
        let mut tests = Vec::new();
        if drop.cols.is_empty() {
            tests.extend(
                each_column(&input)?
                    .iter()
                    .map(|column| is_present(column.value(), &column.data_type)),
            );
        }
        for name in &drop.cols {
            for field in input.select([col(name)])?.schema()?.fields() {
                tests.push(is_present(col(name), field.data_type()));
            }
        }
        let needed = drop.min_non_nulls.unwrap_or(tests.len() as i32);

        // The sum is taken in pairs, so that a wide table gives a shallow expression.
        let mut counts = Vec::from_iter(tests.into_iter().map(|test| test.cast("INT")));
        while counts.len() > 1 {
            let sum = |pair: &[Column]| pair.iter().cloned().reduce(|one, other| one + other);
            counts = counts.chunks(2).filter_map(sum).collect();
        }
        input.filter(counts.pop().unwrap_or(lit(0)).ge(needed))
    }

    pub fn replace(&mut self, replace: Replace) -> Result<DataFrame> {
        let input = self.relation(&replace.input)?;
        let named = positions_of(&input, &replace.cols)?;
        let mut items = Vec::new();
        for (position, existing) in each_column(&input)?.into_iter().enumerate() {
            let mut cases = None;
            for replacement in &replace.replacements {
                let old = replacement.old_value.as_deref();
                if is_among(position, &named)
                    && old.is_some_and(|old| fits(old, &existing.data_type))
                {
                    let is_old = existing.value().eq(column(literals::syntax(old)?));
                    let new = column(literals::syntax(replacement.new_value.as_deref())?)
                        .cast(&existing.data_type);
                    cases = Some(
                        cases
                            .unwrap_or(when(lit(false), existing.value()))
                            .when(is_old, new),
                    );
                }
            }
            items.push(match cases {
                Some(cases) => cases.otherwise(existing.value()).alias(&existing.name),
                None => existing.value(),
            });
        }
        input.select(items)
    }
}

/// For each of `names`, the positions of the columns of `rows` that it stands for.
fn positions_of(rows: &DataFrame, names: &[String]) -> Result<Vec<Vec<usize>>> {
    let chosen = rows.select(names)?;
    let (columns, origins) = (rows.columns()?, rows.origins()?);
    let mut all = Vec::new();
    for (name, origin) in names.iter().zip(chosen.origins()?) {
        let parts = parts(name);
        let mut positions = Vec::from_iter(0..columns.len());
        positions.retain(|&position| {
            parts
                .last()
                .is_some_and(|own| are_alike(own, &columns[position]))
        });
        if parts.len() > 1 {
            positions.retain(|&position| origins[position] == origin);
            if positions.len() != 1 {
                return unsupported(format!(
                    "filling or replacing values in {name}; give that column a name of its own first"
                ));
            }
        }
        all.push(positions);
    }
    Ok(all)
}

/// Whether the column at `position` is among the `named`, where none stands for all.
fn is_among(position: usize, named: &[Vec<usize>]) -> bool {
    named.is_empty() || named.iter().flatten().any(|&own| own == position)
}

/// Whether a literal and a column are both numbers, both text or both booleans.
fn fits(value: &Literal, data_type: &DataType) -> bool {
    match value.kind {
        Some(LiteralKind::String(_)) => *data_type == DataType::String,
        Some(LiteralKind::Boolean(_)) => *data_type == DataType::Boolean,
        _ => data_type.to_arrow().is_numeric(),
    }
}

/// The condition that `value` is neither null nor NaN.
fn is_present(value: Column, data_type: &DataType) -> Column {
    match data_type {
        DataType::Float | DataType::Double => value.clone().is_not_null() & !call("isnan", [value]),
        _ => value.is_not_null(),
    }
}
