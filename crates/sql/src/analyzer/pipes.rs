//! The steps after `|>`, each of which takes the rows of the one before.

use super::{
    Analyzer, Relation, Scope, Selection,
    calls::{arguments, function_name},
    items::ordinal,
    unsupported,
};
use crate::{
    Error, Result,
    parser::{
        PIPED_FROM, PIPED_QUERY,
        ast::{
            self, AssignmentTarget, Expr as Sql, ExprWithAliasAndOrderBy, PipeOperator, SelectItem,
            SetExpr,
        },
    },
    plan::Aggregation,
};

impl Analyzer {
    pub(super) fn pipe(&mut self, mut rows: Relation, step: &PipeOperator) -> Result<Relation> {
        match step {
            PipeOperator::Where { expr } => self.filter(rows, expr),
            PipeOperator::Extend { exprs } => {
                let all = SelectItem::Wildcard(Default::default());
                self.selection(rows, Selection::of(&[&[all], &exprs[..]].concat()))
            }
            PipeOperator::Set { assignments } => {
                for ast::Assignment { target, value } in assignments {
                    let AssignmentTarget::ColumnName(ast::ObjectName(parts)) = target else {
                        return unsupported(target);
                    };
                    let [ast::ObjectNamePart::Identifier(name)] = &parts[..] else {
                        return unsupported(target);
                    };
                    rows.find(&name.value)?;
                    rows = self.with_column(rows, &name.value, value)?;
                }
                Ok(rows)
            }
            PipeOperator::Drop { columns } => {
                let names: Vec<Sql> = columns.iter().cloned().map(Sql::Identifier).collect();
                self.drop_columns(rows, &names)
            }
            PipeOperator::As { alias } => rows.alias(&alias.value, &[]),
            PipeOperator::OrderBy { exprs } => self.sorted(rows, exprs),
            PipeOperator::Limit { expr, offset } => {
                let skip = offset
                    .as_ref()
                    .map(|offset| self.count(offset))
                    .transpose()?;
                rows.limit(skip.unwrap_or(0), Some(self.count(expr)?))
            }
            PipeOperator::TableSample { sample } => self.table_sample(rows, sample),
            PipeOperator::Aggregate {
                full_table_exprs,
                group_by_expr,
            } => self.piped_aggregate(rows, group_by_expr, full_table_exprs),
            PipeOperator::Call {
                function,
                alias: None,
            } if [PIPED_FROM, PIPED_QUERY].contains(&&*function_name(function)) => self.within(
                |lexical| lexical.piped = Some(rows.into()),
                |this| this.step_as_query(function),
            ),
            other => unsupported(format!("|> {other}")),
        }
    }

    /// `|> AGGREGATE aggregates GROUP BY keys`, whose columns are the keys and then the aggregates.
    fn piped_aggregate(
        &mut self,
        rows: Relation,
        keys: &[ExprWithAliasAndOrderBy],
        aggregates: &[ExprWithAliasAndOrderBy],
    ) -> Result<Relation> {
        let mut items = Vec::new();
        let mut key_exprs = Vec::new();
        for (
            position,
            ExprWithAliasAndOrderBy {
                expr: item,
                order_by,
            },
        ) in keys.iter().chain(aggregates).enumerate()
        {
            if *order_by != Default::default() {
                return unsupported("ASC or DESC in |> AGGREGATE; add |> ORDER BY");
            }
            let mut expr = item.expr.clone();
            if position < keys.len() {
                expr = by_position(expr, &rows)?;
                key_exprs.push(expr.clone());
            }
            items.push(match item.alias.clone() {
                Some(alias) => SelectItem::ExprWithAlias { expr, alias },
                None => SelectItem::UnnamedExpr(expr),
            });
        }
        let aggregation = Aggregation {
            keys: key_exprs,
            items,
            sets: None,
        };
        let grouped = self.aggregation(rows, &aggregation)?;
        if !aggregates.is_empty() && !self.has_met_aggregate {
            return Err(Error::Plan(
                "|> AGGREGATE takes aggregates; |> SELECT takes other values".into(),
            ));
        }
        Ok(grouped)
    }

    /// Resolves a step that the parser has made a query in a `call`.
    fn step_as_query(&mut self, call: &ast::Function) -> Result<Relation> {
        let arguments = arguments(call)?;
        let [Sql::Subquery(query)] = &arguments[..] else {
            return unsupported(call);
        };
        if function_name(call) == PIPED_QUERY {
            return self.query(query);
        }
        match &*query.body {
            SetExpr::Select(select)
                if let [tables] = &select.from[..]
                    && query.to_string() == format!("SELECT * FROM {tables}") =>
            {
                self.from(&select.from)
            }
            _ => Err(Error::Plan(
                "a join, PIVOT or UNPIVOT is a step of its own; write |> before the next clause"
                    .into(),
            )),
        }
    }
}

/// The name of the column of `rows` that a bare number counts to. Any other key stays as it is.
fn by_position(key: Sql, rows: &Relation) -> Result<Sql> {
    let items: Vec<_> = rows.shown().map(|column| column.named_value()).collect();
    let scope = Scope {
        items: &items,
        ..Scope::default()
    };
    let Some(value) = ordinal(&key, &scope)? else {
        return Ok(key);
    };
    let found = items.iter().find(|(_, known)| *known == value);
    Ok(found.map_or(key, |(name, _)| Sql::Identifier(name.as_str().into())))
}
