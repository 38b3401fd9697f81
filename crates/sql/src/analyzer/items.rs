//! The items of a select list: their values and their names.

use arrow::datatypes::Field;
use datafusion_expr::{Expr, expr::Placeholder};
use fatwood_functions::{semantics::Typed, types};
use sqlparser::ast::Spanned;

use super::{
    Analyzer, Scope, calls::function_name, generators::generator_arguments, placed,
    spark_names::spark_name, time_windows::is_time_window,
};
use crate::{
    Error, Result,
    parser::ast::{self, Expr as Sql, SelectItem},
};

/// The resolved items of a select list. A generator's columns stand as placeholders until its rows
/// are made.
#[derive(Default)]
pub(super) struct Items {
    /// The name of each item, as it is spelled.
    pub names: Vec<String>,
    /// The value of each item, under its name in lower case.
    pub values: Vec<(String, Typed)>,
    pub generators: Vec<PendingGenerator>,
}

/// A generator in the select list, whose rows the plan does not make yet.
pub(super) struct PendingGenerator {
    /// An array with a struct for each row to make.
    pub structs: Typed,
    /// Whether a row for which the generator makes nothing is kept.
    pub is_outer: bool,
    /// The position of the generator's first column among the items.
    pub first_item: usize,
}

impl Items {
    fn push(&mut self, name: String, value: Typed) {
        self.values.push((name.to_lowercase(), value));
        self.names.push(name);
    }
}

impl Analyzer {
    /// Resolves a select list. Each item may name the ones before it.
    pub(super) fn items(&mut self, list: &[SelectItem], scope: &Scope) -> Result<Items> {
        let mut items = Items::default();
        for item in list {
            let (expr, aliases) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, &[][..]),
                SelectItem::ExprWithAlias { expr, alias } => (expr, std::slice::from_ref(alias)),
                SelectItem::ExprWithAliases { expr, aliases } => (expr, &aliases[..]),
                _ => {
                    let columns = self
                        .expand(item, scope)
                        .map_err(|error| placed(error, item.span()))?;
                    for (name, value) in columns {
                        items.push(name, value);
                    }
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
                let structs = self
                    .call_context()
                    .call(&name, arguments)
                    .map_err(|error| placed(error, expr.span()))?;
                self.push_generator(&mut items, &name, structs, aliases)?;
            } else if aliases.len() > 1 {
                return Err(Error::Plan(format!(
                    "{expr} is one column, and has {} names",
                    aliases.len()
                )));
            } else {
                let value = self.expr(expr, &scope)?;
                let name = match aliases.first() {
                    Some(alias) => alias.value.clone(),
                    None if self.environment.settings.has_spark_names => spark_name(expr),
                    None => item_name(expr),
                };
                items.push(name, value);
            }
        }
        Ok(items)
    }

    /// Adds the generator `name` to `items`, with a placeholder for each of its columns.
    fn push_generator(
        &mut self,
        items: &mut Items,
        name: &str,
        structs: Typed,
        aliases: &[ast::Ident],
    ) -> Result<()> {
        let row = types::items(&structs.data_type)
            .cloned()
            .expect("a generator gives an array");
        let fields = Typed::new(Expr::default(), row).fields()?;
        if !aliases.is_empty() && aliases.len() != fields.len() {
            return Err(Error::Plan(format!(
                "{name} gives {} columns here; name them with AS (a, b)",
                fields.len()
            )));
        }

        items.generators.push(PendingGenerator {
            structs,
            is_outer: name.ends_with("_outer"),
            first_item: items.names.len(),
        });
        for (position, (field_name, Typed { data_type, .. })) in fields.into_iter().enumerate() {
            let field = Field::new("", types::stored(&data_type), true);
            let placeholder =
                Placeholder::new_with_field(self.fresh("placeholder").name, Some(field.into()));
            let name = aliases
                .get(position)
                .map_or(field_name, |alias| alias.value.clone());
            items.push(name, Typed::new(Expr::Placeholder(placeholder), data_type));
        }
        Ok(())
    }
}

/// The item that a bare number stands for, as in `ORDER BY 1`. `None` if `expr` is anything else.
pub(super) fn ordinal(expr: &Sql, scope: &Scope) -> Result<Option<Typed>> {
    if let Sql::UnaryOp {
        op: ast::UnaryOperator::Minus,
        expr: number,
    } = expr
        && matches!(&**number, Sql::Value(value) if value.to_string().parse::<usize>().is_ok())
    {
        let message = format!("there is no item {expr}; DESC after a key reverses its order");
        return Err(placed(Error::Plan(message), expr.span()));
    }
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
    let count = scope.items.len();
    if !(1..=count).contains(&number) {
        let message = format!("there is no item {number} among the {count} of the select list");
        return Err(placed(Error::Plan(message), *span));
    }
    let (_, value) = &scope.items[number - 1];
    Ok(Some(value.clone()))
}

/// The name of an item that has no alias. A column or a field keeps its name, and anything else is
/// called as it is written.
pub(crate) fn item_name(expr: &Sql) -> String {
    match expr {
        Sql::Identifier(name) => name.value.clone(),
        Sql::CompoundIdentifier(parts) => parts[parts.len() - 1].value.clone(),
        Sql::CompoundFieldAccess { access_chain, .. }
            if let Some(ast::AccessExpr::Dot(field)) = access_chain.last() =>
        {
            item_name(field)
        }
        Sql::JsonAccess { path, .. }
            if let Some(ast::JsonPathElem::Dot { key, .. }) = path.path.last() =>
        {
            key.clone()
        }
        Sql::Cast { expr: inner, .. } if matches!(**inner, Sql::JsonAccess { .. }) => {
            item_name(inner)
        }
        Sql::Cast { expr: inner, .. } | Sql::Nested(inner)
            if matches!(**inner, Sql::Identifier(_) | Sql::CompoundIdentifier(_)) =>
        {
            item_name(inner)
        }
        Sql::Function(call) if is_time_window(&function_name(call)) => function_name(call),
        _ => crate::plan::untagged(expr)
            .to_string()
            .replace(" // ", " DIV "),
    }
}
