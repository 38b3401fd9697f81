//! Turning values into columns, and columns into rows.

use datafusion::{arrow::datatypes::DataType::Boolean, logical_expr::Operator};

use super::{Attribute, Relation, Resolver, Scope, group::has_aggregate, item_name};
use crate::{
    Error, Result,
    library::Over,
    semantics::{Typed, unify},
    syntax::ast::{Expr as Sql, ExprWithAlias},
    types::canonical::STRING,
};

impl Resolver {
    /// A column for each of `values` and each aggregate. Without `keys`, rows are grouped by all
    /// other columns.
    pub fn pivot(
        &mut self,
        rows: Relation,
        keys: Option<&[ExprWithAlias]>,
        by: &[Sql],
        values: &[ExprWithAlias],
        aggregates: &[ExprWithAlias],
    ) -> Result<Relation> {
        let scope = Scope::of(&rows.columns);
        let setting = self.setting();
        let by = if let [only] = by {
            self.expr(only, &scope)?
        } else {
            self.structure(by.iter(), &scope)?
        };
        let mut items = Vec::new();
        for value in values {
            let constant = self.constant(&value.expr)?;
            let label = value.alias.as_ref().map_or_else(
                || {
                    constant
                        .clone()
                        .cast(&STRING)
                        .map(|text| text.as_text().unwrap_or("null").to_owned())
                },
                |alias| Ok(alias.value.clone()),
            )?;
            let only_where = Some(
                by.clone()
                    .compare(Operator::IsNotDistinctFrom, constant)?
                    .expr,
            );
            let count = setting.call_over(
                "count",
                vec![Typed::literal(1_i64)],
                Over {
                    filter: only_where.clone(),
                    ..Over::default()
                },
            )?;
            let mut results = Vec::new();
            for aggregate in aggregates {
                let result = self.within(
                    |lexical| lexical.only_where = only_where.clone(),
                    |this| this.expr(&aggregate.expr, &scope),
                )?;
                if !has_aggregate(&result.expr) {
                    return Err(Error::Plan(format!(
                        "a pivot needs aggregates, and {} is none",
                        aggregate.expr
                    )));
                }
                results.push(result);
            }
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
                    format!("{label}_{}", name(aggregate))
                };
                let result = if blanks_empty {
                    Typed::case([(has_rows.clone(), result)], Typed::null())?
                } else {
                    result
                };
                items.push((name, result));
            }
        }
        let keys = self.named_or_rest(
            &rows,
            keys,
            items.iter().map(|(_, value)| value).chain([&by]),
        )?;
        let grouping =
            super::group::Grouping::by(keys.iter().map(|(_, key)| key.clone()).collect());
        let mut items = [keys, items].concat();
        let grouped = self.aggregate(
            rows,
            grouping,
            items.iter_mut().map(|(_, value)| &mut value.expr).collect(),
        )?;
        self.project(grouped, items)
    }

    /// A row for each of `columns`, with its name and its value under these two `names`. Without
    /// `kept`, all others are kept.
    pub fn unpivot(
        &mut self,
        mut rows: Relation,
        kept: Option<&[ExprWithAlias]>,
        columns: &[ExprWithAlias],
        names: [&str; 2],
        keeps_nulls: bool,
    ) -> Result<Relation> {
        let (values, _) = unify(self.exprs(
            columns.iter().map(|column| &column.expr),
            &Scope::of(&rows.columns),
        )?)?;
        if values.is_empty() {
            return Err(Error::Plan("there is no column to unpivot".into()));
        }
        let kept = self.named_or_rest(&rows, kept, values.iter())?;
        let pair = |(column, value): (&ExprWithAlias, Typed)| {
            Typed::structure(
                names
                    .map(str::to_owned)
                    .into_iter()
                    .zip([Typed::text(name(column)), value])
                    .collect(),
            )
        };
        let pairs = self
            .setting()
            .call("array", columns.iter().zip(values).map(pair))?;
        let made = self.generate(&mut rows, pairs, false)?;
        let rows = if keeps_nulls {
            rows
        } else {
            rows.filter(made[1].value().null_test(false))?
        };
        self.project(
            rows,
            kept.into_iter()
                .chain(
                    made.iter()
                        .map(|column| (column.name.clone(), column.value())),
                )
                .collect(),
        )
    }

    fn named_or_rest<'a>(
        &mut self,
        rows: &Relation,
        named: Option<&[ExprWithAlias]>,
        used: impl Iterator<Item = &'a Typed>,
    ) -> Result<Vec<(String, Typed)>> {
        let Some(named) = named else {
            let used: std::collections::HashSet<_> =
                used.flat_map(|value| value.expr.column_refs()).collect();
            return Ok(rows
                .shown()
                .filter(|column| !used.contains(&column.column))
                .map(|column: &Attribute| (column.name.clone(), column.value()))
                .collect());
        };
        named
            .iter()
            .map(|item| {
                Ok((
                    name(item),
                    self.expr(&item.expr, &Scope::of(&rows.columns))?,
                ))
            })
            .collect()
    }
}

fn name(item: &ExprWithAlias) -> String {
    item.alias
        .as_ref()
        .map_or_else(|| item_name(&item.expr), |alias| alias.value.clone())
}
