//! The steps of a DataFrame that add, rename, move or drop a few columns, and keep the others.

use super::{Analyzer, Relation, Scope, Selection, item_name};
use crate::{
    Error, Result,
    parser::ast::{Expr, Ident, SelectItem},
};

impl Analyzer {
    /// Adds `value` as the last column, or puts it in place of each column called `name`.
    pub(super) fn with_column(
        &mut self,
        rows: Relation,
        name: &str,
        value: &Expr,
    ) -> Result<Relation> {
        let items = [
            SelectItem::Wildcard(Default::default()),
            SelectItem::ExprWithAlias {
                expr: value.clone(),
                alias: Ident::new(name),
            },
        ];
        let mut rows = self.selection(rows, Selection::of(&items))?;
        let new = rows.columns.pop().expect("it has just been added");
        if rows.columns.iter().any(|column| column.is_named(name)) {
            for column in &mut rows.columns {
                if column.is_named(name) {
                    *column = new.clone();
                }
            }
        } else {
            rows.columns.push(new);
        }
        Ok(rows)
    }

    /// Leaves out `columns`, each of which must exist.
    pub(super) fn drop_columns(
        &mut self,
        mut rows: Relation,
        columns: &[Expr],
    ) -> Result<Relation> {
        for written in columns {
            let name = item_name(written);
            // A bare name drops every column that has it.
            let is_bare = matches!(written, Expr::Identifier(_))
                && rows.shown().any(|column| column.is_named(&name));
            let value = if is_bare {
                None
            } else {
                Some(self.expr(written, &Scope::of(&rows.columns))?)
            };

            let count_before = rows.columns.len();
            rows.columns.retain(|column| {
                let is_dropped = column.is_named(&name)
                    && value.as_ref().is_none_or(|value| *value == column.value());
                !is_dropped
            });
            if rows.columns.len() == count_before {
                return Err(Error::Plan(format!("{name} is not a column of its own")));
            }
        }
        Ok(rows)
    }
}

/// Gives the column `old` the name `new`.
pub(super) fn rename(mut rows: Relation, old: &str, new: &str) -> Result<Relation> {
    let target = rows.find(old)?.clone();
    for column in &mut rows.columns {
        if column.column == target.column && column.is_named(old) {
            *column = column.renamed(new);
        }
    }
    Ok(rows)
}

/// Moves the columns `names` after the others.
pub(super) fn move_last(mut rows: Relation, names: &[String]) -> Result<Relation> {
    let last = names
        .iter()
        .map(|name| rows.find(name).cloned())
        .collect::<Result<Vec<_>>>()?;
    rows.columns
        .retain(|column| !names.iter().any(|name| column.is_named(name)));
    rows.columns.extend(last);
    Ok(rows)
}
