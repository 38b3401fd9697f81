//! Filling and dropping nulls. A NaN counts as one.

use datafusion::arrow::datatypes::DataType;

use super::steps::texts;
use crate::{
    Column, DataFrame, Error, Result,
    resolve::{Attribute, Relation},
    semantics::Typed,
    types::canonical::sql_name,
};

/// Which rows [`DataFrame::drop_nulls`] leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Missing {
    /// Those with a null in any of the columns.
    #[default]
    Any,
    /// Those with one in all.
    All,
}

impl DataFrame {
    /// Puts `value` for each null in every column of its kind: numbers, text or booleans.
    #[doc(alias = "fillna", alias = "fill")]
    #[track_caller]
    pub fn fill_nulls(&self, value: impl Into<Column>) -> Result<Self> {
        self.fill_nulls_in([""; 0], value)
    }

    /// The same in these columns, whose types must take `value`.
    #[track_caller]
    pub fn fill_nulls_in(
        &self,
        columns: impl IntoIterator<Item: AsRef<str>>,
        value: impl Into<Column>,
    ) -> Result<Self> {
        let names = texts(columns);
        let value = value.into();
        self.then("fill_nulls", move |resolver, rows| {
            let value = resolver.constant(&value.expr(&resolver.environment.clone())?)?;
            let chosen = choose(&rows, &names)?;
            let is_alike = |own: &DataType| {
                *own == value.data_type || (own.is_numeric() && value.data_type.is_numeric())
            };
            let values = resolver.setting();
            resolver.replace(rows, |column| {
                if !chosen
                    .iter()
                    .any(|chosen| chosen.column == column.column && chosen.folded == column.folded)
                    || (names.is_empty() && !is_alike(&column.data_type))
                {
                    return Ok(column.value());
                }
                let fitted = value
                    .clone()
                    .cast(&column.data_type)
                    .ok()
                    .filter(|fitted| fitted.expr.as_literal().is_some());
                let fitted = fitted.ok_or_else(|| {
                    Error::Plan(format!(
                        "the value does not fit {}, which is a {}",
                        column.name,
                        sql_name(&column.data_type)
                    ))
                })?;
                Typed::case([(is_missing(&values, column)?, fitted)], column.value())
            })
        })
    }

    /// Leaves out the rows with nulls.
    #[doc(alias = "dropna")]
    #[track_caller]
    pub fn drop_nulls(&self, how: Missing) -> Result<Self> {
        self.drop_nulls_in([""; 0], how)
    }

    /// The same, looking only at these columns.
    #[track_caller]
    pub fn drop_nulls_in(
        &self,
        columns: impl IntoIterator<Item: AsRef<str>>,
        how: Missing,
    ) -> Result<Self> {
        let names = texts(columns);
        self.then("drop_nulls", move |resolver, rows| {
            let mut present = choose(&rows, &names)?
                .iter()
                .map(|column| is_missing(&resolver.setting(), column)?.negated_if(true))
                .collect::<Result<Vec<_>>>()?;
            // In pairs, so that a wide table gives a shallow condition.
            while present.len() > 1 {
                let both = |pair: &[Typed]| {
                    pair[1..].iter().try_fold(pair[0].clone(), |a, b| {
                        if how == Missing::Any {
                            a.and(b.clone())
                        } else {
                            a.or(b.clone())
                        }
                    })
                };
                present = present.chunks(2).map(both).collect::<Result<_>>()?;
            }
            present.into_iter().try_fold(rows, Relation::filter)
        })
    }
}

/// With no names, all.
fn choose(rows: &Relation, names: &[String]) -> Result<Vec<Attribute>> {
    if names.is_empty() {
        Ok(rows.shown().cloned().collect())
    } else {
        names.iter().map(|name| rows.find(name).cloned()).collect()
    }
}

fn is_missing(setting: &crate::library::Setting, column: &Attribute) -> Result<Typed> {
    let is_null = column.value().null_test(true);
    if column.data_type.is_floating() {
        is_null.or(setting.call("isnan", [column.value()])?)
    } else {
        Ok(is_null)
    }
}
