//! Filling and dropping nulls. A NaN counts as a null.

use arrow::datatypes::DataType;
use fatwood_functions::{library::CallContext, semantics::Typed, types::sql_name};

use super::{Analyzer, Attribute, Relation};
use crate::{Error, Result, parser::ast, plan::Missing};

impl Analyzer {
    /// Puts `value` in place of the nulls of the columns `names`, or else of every column of the
    /// value's kind.
    pub(super) fn fill_nulls(
        &mut self,
        rows: Relation,
        names: &[String],
        value: &ast::Expr,
    ) -> Result<Relation> {
        let value = self.constant(value)?;
        let chosen = columns_named_or_all(&rows, names)?;
        let is_same_kind = |data_type: &DataType| {
            *data_type == value.data_type
                || (data_type.is_numeric() && value.data_type.is_numeric())
        };
        let setting = self.call_context();
        self.replace(rows, |column| {
            let is_chosen = chosen
                .iter()
                .any(|chosen| chosen.column == column.column && chosen.folded == column.folded);
            if !is_chosen || (names.is_empty() && !is_same_kind(&column.data_type)) {
                return Ok(column.value());
            }
            let filler = fill_value(&value, column)?;
            Typed::case([(is_missing(&setting, column)?, filler)], column.value())
        })
    }

    /// Leaves out the rows with nulls in the columns `names`, or else in all columns.
    pub(super) fn drop_nulls(
        &self,
        rows: Relation,
        names: &[String],
        how: Missing,
    ) -> Result<Relation> {
        let mut present = columns_named_or_all(&rows, names)?
            .iter()
            .map(|column| is_missing(&self.call_context(), column)?.negated_if(true))
            .collect::<Result<Vec<_>>>()?;

        // The tests are joined in pairs, so that a wide table gives a shallow condition.
        let join_pair = |pair: &[Typed]| match (pair, how) {
            ([left, right], Missing::Any) => left.clone().and(right.clone()),
            ([left, right], Missing::All) => left.clone().or(right.clone()),
            _ => Ok(pair[0].clone()),
        };
        while present.len() > 1 {
            present = present.chunks(2).map(join_pair).collect::<Result<_>>()?;
        }
        match present.pop() {
            Some(condition) => rows.filter(condition),
            None => Ok(rows),
        }
    }
}

/// `value` as a constant of the type of `column`.
fn fill_value(value: &Typed, column: &Attribute) -> Result<Typed> {
    match value.clone().cast(&column.data_type) {
        Ok(cast) if cast.expr.as_literal().is_some() => Ok(cast),
        _ => Err(Error::Plan(format!(
            "the value does not fit {}, which is a {}",
            column.name,
            sql_name(&column.data_type)
        ))),
    }
}

/// The columns called `names`, or all columns if there are no names.
fn columns_named_or_all(rows: &Relation, names: &[String]) -> Result<Vec<Attribute>> {
    if names.is_empty() {
        Ok(rows.shown().cloned().collect())
    } else {
        names.iter().map(|name| rows.find(name).cloned()).collect()
    }
}

/// The condition that `column` is null or NaN.
fn is_missing(setting: &CallContext, column: &Attribute) -> Result<Typed> {
    let is_null = column.value().null_test(true);
    if column.data_type.is_floating() {
        is_null.or(setting.call("isnan", [column.value()])?)
    } else {
        Ok(is_null)
    }
}
