//! Turning values into columns, and columns into rows.

use std::collections::HashSet;

use arrow::datatypes::DataType::Boolean;
use datafusion_expr::{Expr, Operator};
use fatwood_functions::{
    library::CallClauses,
    semantics::{Typed, unify},
    types::STRING,
};

use super::{
    Analyzer, Attribute, Relation, Scope,
    group::{Grouping, has_aggregate},
    item_name,
};
use crate::{
    Error, Result,
    parser::ast::{Expr as Sql, ExprWithAlias},
};

impl Analyzer {
    /// Makes a column for each of `values` and each aggregate, from the rows in which `by` has that
    /// value. Without `keys`, rows are grouped by all the columns that the pivot does not use.
    pub(super) fn pivot(
        &mut self,
        rows: Relation,
        keys: Option<&[ExprWithAlias]>,
        by: &[Sql],
        values: &[ExprWithAlias],
        aggregates: &[ExprWithAlias],
    ) -> Result<Relation> {
        let scope = Scope::of(&rows.columns);
        let setting = self.call_context();
        let by = if let [only] = by {
            self.expr(only, &scope)?
        } else {
            self.structure(by.iter(), &scope)?
        };

        let mut items = Vec::new();
        for value in values {
            let constant = self.constant(&value.expr)?;
            let label = match &value.alias {
                Some(alias) => alias.value.clone(),
                None => {
                    let text = constant.clone().cast(&STRING)?;
                    text.as_text().unwrap_or("null").to_owned()
                }
            };
            let has_value = by
                .clone()
                .compare(Operator::IsNotDistinctFrom, constant)?
                .expr;
            let over = CallClauses {
                filter: Some(has_value.clone()),
                ..CallClauses::default()
            };
            let count = setting.call_over("count", vec![Typed::literal(1_i64)], over)?;
            let results = self.aggregates_where(aggregates, &has_value, &scope)?;

            // In Spark a count of no rows is null, unless some aggregate gives neither numbers nor
            // booleans.
            let blanks_empty = results
                .iter()
                .all(|result| result.data_type.is_numeric() || result.data_type == Boolean);
            let has_rows = count.compare(Operator::Gt, Typed::literal(0))?;
            for (aggregate, result) in aggregates.iter().zip(results) {
                let name = if aggregates.len() == 1 {
                    label.clone()
                } else {
                    format!("{label}_{}", alias_or_name(aggregate))
                };
                let result = if blanks_empty {
                    Typed::case([(has_rows.clone(), result)], Typed::null())?
                } else {
                    result
                };
                items.push((name, result));
            }
        }

        let used = items.iter().map(|(_, value)| value).chain([&by]);
        let keys = self.named_or_rest(&rows, keys, used)?;
        let grouping = Grouping::by(keys.iter().map(|(_, key)| key.clone()).collect());
        let mut items = [keys, items].concat();
        let users = items.iter_mut().map(|(_, value)| &mut value.expr).collect();
        let grouped = self.aggregate(rows, grouping, users)?;
        self.project(grouped, items)
    }

    /// Resolves a pivot's `aggregates` so that they see only the rows that meet `condition`.
    fn aggregates_where(
        &mut self,
        aggregates: &[ExprWithAlias],
        condition: &Expr,
        scope: &Scope,
    ) -> Result<Vec<Typed>> {
        let mut results = Vec::new();
        for aggregate in aggregates {
            let result = self.within(
                |lexical| lexical.only_where = Some(condition.clone()),
                |this| this.expr(&aggregate.expr, scope),
            )?;
            if !has_aggregate(&result.expr) {
                return Err(Error::Plan(format!(
                    "a pivot needs aggregates, and {} is none",
                    aggregate.expr
                )));
            }
            results.push(result);
        }
        Ok(results)
    }

    /// Makes a row for each of `columns`, with its name and its value under the two `names`.
    /// Without `kept`, all other columns are kept.
    pub(super) fn unpivot(
        &mut self,
        mut rows: Relation,
        kept: Option<&[ExprWithAlias]>,
        columns: &[ExprWithAlias],
        names: [&str; 2],
        keeps_nulls: bool,
    ) -> Result<Relation> {
        let exprs = columns.iter().map(|column| &column.expr);
        let (values, _) = unify(self.exprs(exprs, &Scope::of(&rows.columns))?)?;
        if values.is_empty() {
            return Err(Error::Plan("there is no column to unpivot".into()));
        }
        let mut outputs = self.named_or_rest(&rows, kept, values.iter())?;

        let [name_field, value_field] = names;
        let mut pairs = Vec::new();
        for (column, value) in columns.iter().zip(values) {
            pairs.push(Typed::structure(vec![
                (name_field.to_owned(), Typed::text(alias_or_name(column))),
                (value_field.to_owned(), value),
            ]));
        }
        let pairs = self.call_context().call("array", pairs)?;
        let generated = self.generate(&mut rows, pairs, false)?;
        if !keeps_nulls {
            let value_column = &generated[1];
            rows = rows.filter(value_column.value().null_test(false))?;
        }

        outputs.extend(generated.iter().map(Attribute::named_value));
        self.project(rows, outputs)
    }

    /// The values of `named`, or without it each shown column that none of `used` reads.
    fn named_or_rest<'a>(
        &mut self,
        rows: &Relation,
        named: Option<&[ExprWithAlias]>,
        used: impl Iterator<Item = &'a Typed>,
    ) -> Result<Vec<(String, Typed)>> {
        let Some(named) = named else {
            let used: HashSet<_> = used.flat_map(|value| value.expr.column_refs()).collect();
            return Ok(rows
                .shown()
                .filter(|column| !used.contains(&column.column))
                .map(Attribute::named_value)
                .collect());
        };
        let scope = Scope::of(&rows.columns);
        let mut values = Vec::new();
        for item in named {
            values.push((alias_or_name(item), self.expr(&item.expr, &scope)?));
        }
        Ok(values)
    }
}

/// The alias of `item`, or else the name that it would have in a select list.
fn alias_or_name(item: &ExprWithAlias) -> String {
    item.alias
        .as_ref()
        .map_or_else(|| item_name(&item.expr), |alias| alias.value.clone())
}
