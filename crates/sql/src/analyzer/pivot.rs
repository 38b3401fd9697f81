//! Turning values into columns, and columns into rows.

use std::collections::HashSet;

use arrow::datatypes::DataType::{Boolean, Null};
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
            // As in Spark, the value takes the column's type, so 1 does not match the text '01'.
            let constant = match by.data_type {
                Null => constant,
                _ => constant.cast(&by.data_type)?,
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

    /// Makes a row for each of `columns`, with its name under `label` and its value under the one of
    /// `value_names`. With several of those, each of `columns` lists as many. Without `kept`, all other
    /// columns are kept.
    pub(super) fn unpivot(
        &mut self,
        mut rows: Relation,
        kept: Option<&[ExprWithAlias]>,
        columns: &[ExprWithAlias],
        label: &str,
        value_names: &[String],
        keeps_nulls: bool,
    ) -> Result<Relation> {
        if columns.is_empty() {
            return Err(Error::Plan("there is no column to unpivot".into()));
        }
        let mut new_rows = Vec::new();
        for column in columns {
            let parts = parts_of(&column.expr);
            if parts.len() != value_names.len() {
                return Err(Error::Plan(format!(
                    "{} must have a value for each of {}",
                    column.expr,
                    value_names.join(", ")
                )));
            }
            let name = match &column.alias {
                Some(alias) => alias.value.clone(),
                None => Vec::from_iter(parts.iter().map(item_name)).join("_"),
            };
            new_rows.push(vec![(label.to_owned(), Typed::text(name))]);
        }
        for (position, name) in value_names.iter().enumerate() {
            let exprs = columns
                .iter()
                .map(|column| &parts_of(&column.expr)[position]);
            let (values, _) = unify(self.exprs(exprs, &Scope::of(&rows.columns))?)?;
            for (fields, value) in new_rows.iter_mut().zip(values) {
                fields.push((name.clone(), value));
            }
        }
        let used = new_rows.iter().flatten().map(|(_, value)| value);
        let mut outputs = self.named_or_rest(&rows, kept, used)?;

        let structs = new_rows.into_iter().map(Typed::structure);
        let structs = self.call_context().call("array", structs)?;
        let generated = self.generate(&mut rows, structs, false)?;
        if !keeps_nulls {
            let has_value = generated[1..]
                .iter()
                .map(|column| column.value().expr.is_not_null());
            let has_any = has_value.reduce(Expr::or).expect("there is a value");
            rows = rows.filter(Typed::new(has_any, Boolean))?;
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

/// The items of `(a, b)`, or else `expr` alone.
pub(super) fn parts_of(expr: &Sql) -> &[Sql] {
    match expr {
        Sql::Tuple(several) => several,
        Sql::Nested(one) => std::slice::from_ref(one),
        one => std::slice::from_ref(one),
    }
}
