//! The items of a select list: their values, their names, and what a `*` stands for.

use datafusion::{
    arrow::datatypes::Field,
    logical_expr::{Expr, expr::Placeholder},
    sql::sqlparser::ast::Spanned,
};

use super::{
    Attribute, Resolver, Scope, calls::function_name, generators::generator_arguments, placed,
    relation::Reach, unsupported,
};
use crate::{
    Error, Result,
    error::suggest,
    semantics::Typed,
    syntax::ast::{self, Expr as Sql, SelectItem},
    types::canonical,
};

/// The items so far. A generator's columns stand as placeholders until its rows are made.
#[derive(Default)]
pub(super) struct Items {
    pub names: Vec<String>,
    /// Under their names in lower case.
    pub values: Vec<(String, Typed)>,
    /// Its array, whether it keeps a row with none, and the position of its first column.
    pub generators: Vec<(Typed, bool, usize)>,
}

impl Items {
    fn push(&mut self, (name, value): (String, Typed)) {
        self.values.push((name.to_lowercase(), value));
        self.names.push(name);
    }
}

impl Resolver {
    pub(super) fn items(&mut self, list: &[SelectItem], scope: &Scope) -> Result<Items> {
        let mut items = Items::default();
        for item in list {
            let (expr, aliases) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, &[][..]),
                SelectItem::ExprWithAlias { expr, alias } => (expr, std::slice::from_ref(alias)),
                SelectItem::ExprWithAliases { expr, aliases } => (expr, &aliases[..]),
                _ => {
                    self.expand(item, scope)
                        .map_err(|error| placed(error, item.span()))?
                        .into_iter()
                        .for_each(|column| items.push(column));
                    continue;
                }
            };
            let scope = Scope {
                items: &items.values,
                ..*scope
            };
            if let Some(call) = self.generator_call(expr) {
                let name = function_name(call);
                let arguments = self.exprs(&generator_arguments(call)?, &scope)?;
                let rows = self
                    .setting()
                    .call(&name, arguments)
                    .map_err(|error| placed(error, expr.span()))?;
                self.push_generator(&mut items, &name, rows, aliases)?;
            } else if aliases.len() > 1 {
                return Err(Error::Plan(format!(
                    "{expr} is one column, and has {} names",
                    aliases.len()
                )));
            } else {
                let value = self.expr(expr, &scope)?;
                items.push((
                    aliases
                        .first()
                        .map_or_else(|| item_name(expr), |alias| alias.value.clone()),
                    value,
                ));
            }
        }
        Ok(items)
    }

    fn push_generator(
        &mut self,
        items: &mut Items,
        name: &str,
        rows: Typed,
        aliases: &[ast::Ident],
    ) -> Result<()> {
        let row = canonical::items(&rows.data_type)
            .cloned()
            .expect("a generator gives an array");
        let fields = Typed::new(Expr::default(), row).fields()?;
        if !aliases.is_empty() && aliases.len() != fields.len() {
            return Err(Error::Plan(format!(
                "{name} gives {} columns here; name them with AS (a, b)",
                fields.len()
            )));
        }
        items
            .generators
            .push((rows, name.ends_with("_outer"), items.names.len()));
        for (position, (own, Typed { data_type, .. })) in fields.into_iter().enumerate() {
            let field = Field::new("", canonical::stored(&data_type), true);
            let placeholder =
                Placeholder::new_with_field(self.fresh("placeholder").name, Some(field.into()));
            let name = aliases
                .get(position)
                .map_or(own, |alias| alias.value.clone());
            items.push((name, Typed::new(Expr::Placeholder(placeholder), data_type)));
        }
        Ok(())
    }

    fn expand(&mut self, item: &SelectItem, scope: &Scope) -> Result<Vec<(String, Typed)>> {
        let (table, options) = match item {
            SelectItem::Wildcard(options) => (Vec::new(), options),
            SelectItem::QualifiedWildcard(
                ast::SelectItemQualifiedWildcardKind::ObjectName(name),
                options,
            ) => (
                name.0
                    .iter()
                    .filter_map(|part| part.as_ident().cloned())
                    .collect(),
                options,
            ),
            other => return unsupported(other),
        };
        let excluded = match &options.opt_exclude {
            Some(ast::ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ast::ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excepted = options.opt_except.iter().flat_map(|except| {
            [&except.first_element]
                .into_iter()
                .chain(&except.additional_elements)
        });
        let mut columns = self.wildcard(&table, scope)?;
        for name in excluded
            .iter()
            .filter_map(|name| name.0.last()?.as_ident())
            .chain(excepted)
        {
            if columns
                .extract_if(.., |(known, _)| {
                    known.to_lowercase() == name.value.to_lowercase()
                })
                .count()
                == 0
            {
                return Err(Error::Plan(format!(
                    "unknown column '{}'{}",
                    name.value,
                    suggest(&name.value, columns.iter().map(|(known, _)| &**known))
                )));
            }
        }
        Ok(columns)
    }

    /// The columns of all tables, of one, or the fields of a struct.
    pub(super) fn wildcard(
        &mut self,
        table: &[ast::Ident],
        scope: &Scope,
    ) -> Result<Vec<(String, Typed)>> {
        let is_included = |column: &&Attribute| match table.last() {
            None => column.reach == Reach::Shown,
            Some(table) => {
                column.reach != Reach::ByName
                    && column.qualifiers.contains(&table.value.to_lowercase())
            }
        };
        let columns: Vec<_> = scope
            .columns
            .iter()
            .filter(is_included)
            .map(|column| (column.name.clone(), column.value()))
            .collect();
        match (columns.is_empty(), table.is_empty()) {
            (true, true) => Err(Error::Plan(
                "there is no column for * to stand for: the query names no table, or its files are empty".into(),
            )),
            (true, false) => self.name(table, scope)?.fields(),
            _ => Ok(columns),
        }
    }
}

/// The item that a bare number stands for.
pub(super) fn ordinal(expr: &Sql, scope: &Scope) -> Result<Option<Typed>> {
    let Sql::Value(ast::ValueWithSpan {
        value: ast::Value::Number(digits, false),
        span,
    }) = expr
    else {
        return Ok(None);
    };
    let Ok(number) = digits.parse::<usize>() else {
        return Ok(None);
    };
    let missing = || {
        placed(
            Error::Plan(format!(
                "there is no item {number} among the {} of the select list",
                scope.items.len()
            )),
            *span,
        )
    };
    Ok(Some(
        scope
            .items
            .get(number.wrapping_sub(1))
            .ok_or_else(missing)?
            .1
            .clone(),
    ))
}

/// A column or a field keeps its name, and anything else is called as it is written.
pub(crate) fn item_name(expr: &Sql) -> String {
    match expr {
        Sql::Identifier(name) => name.value.clone(),
        Sql::CompoundIdentifier(parts) => parts[parts.len() - 1].value.clone(),
        Sql::CompoundFieldAccess { access_chain, .. }
            if let Some(ast::AccessExpr::Dot(field)) = access_chain.last() =>
        {
            item_name(field)
        }
        Sql::Cast { expr: inner, .. } | Sql::Nested(inner)
            if matches!(**inner, Sql::Identifier(_) | Sql::CompoundIdentifier(_)) =>
        {
            item_name(inner)
        }
        _ => crate::column::untagged(expr)
            .to_string()
            .replace(" // ", " DIV "),
    }
}
