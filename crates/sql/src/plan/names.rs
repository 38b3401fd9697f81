//! Names ignore case and keep their spelling: they are folded before planning, and restored in the output.

use std::{
    collections::{HashMap, HashSet},
    ops::ControlFlow,
};

use datafusion::{
    arrow::datatypes::Schema,
    common::DFSchema,
    sql::sqlparser::ast::{
        Expr, Ident, Query, Select, SelectItem, SetExpr, SetQuantifier, TableFactor, VisitMut, VisitorMut,
    },
};
use fatwood_formats::schema::unique_names;

/// How one query spells its names.
#[derive(Default)]
pub(crate) struct Spelling {
    /// What each item of the outermost select list is called. `None` stands for any number of columns.
    items: Vec<Option<String>>,
    /// The names that the query gives, by their folded form.
    aliases: HashMap<String, String>,
}

impl Spelling {
    /// Notes the spelling of `query`, and puts its names in lower case.
    pub fn fold(query: &mut Query) -> Self {
        let mut spelling = Self::default();
        if let Some(select) = outermost(query) {
            spelling.items = select.projection.iter().map(item_name).collect();
            separate_repeats(&mut select.projection);
        }
        let _ = query.visit(&mut spelling);
        spelling
    }

    /// The names of a result's columns, given the schemas of its `tables`.
    pub fn output_names(&self, result: &DFSchema, tables: &[(&str, &Schema)]) -> Vec<String> {
        let mut in_tables = HashMap::new();
        for (table, schema) in tables {
            for name in schema.fields().iter().map(|field| field.name()) {
                in_tables.insert((Some(*table), name.to_lowercase()), name);
                in_tables.entry((None, name.to_lowercase())).or_insert(name);
            }
        }
        let spelled = result.iter().map(|(table, field)| {
            let in_table = |table| in_tables.get(&(table, field.name().clone())).copied();
            let in_own_table = table.and_then(|table| in_table(Some(table.table())));
            in_own_table.or(self.aliases.get(field.name())).or(in_table(None)).unwrap_or(field.name()).clone()
        });
        let mut names: Vec<String> = spelled.collect();
        // Items before the first wildcard are counted from the start, and those after the last from the end.
        let known = |(name, item): (&mut String, &Option<String>)| item.as_ref().map(|item| name.clone_from(item));
        names.iter_mut().zip(&self.items).try_for_each(known);
        names.iter_mut().rev().zip(self.items.iter().rev()).try_for_each(known);
        unique_names(names)
    }

    fn note(&mut self, alias: &Ident) {
        self.aliases.entry(alias.value.to_lowercase()).or_insert_with(|| alias.value.clone());
    }
}

/// The select list that names the result's columns.
fn outermost(query: &mut Query) -> Option<&mut Select> {
    let mut body = query.pipe_operators.is_empty().then_some(&mut *query.body)?;
    loop {
        body = match body {
            SetExpr::Select(select) => return Some(select),
            SetExpr::Query(inner) => return outermost(inner),
            SetExpr::SetOperation {
                left,
                set_quantifier: SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None,
                ..
            } => left,
            _ => return None,
        };
    }
}

fn item_name(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::ExprWithAlias { alias: name, .. } | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
            Some(name.value.clone())
        }
        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => parts.last().map(|name| name.value.clone()),
        // Unnesting a struct gives a column for each field.
        SelectItem::UnnamedExpr(expr) => {
            Some(expr.to_string()).filter(|text| !text.to_lowercase().starts_with("unnest("))
        }
        _ => None,
    }
}

/// DataFusion refuses two columns of one name, which it also derives for `x` and `CAST(x AS INT)`.
fn separate_repeats(items: &mut [SelectItem]) {
    let has_wildcard = items.iter().any(|item| item_name(item).is_none());
    let mut seen = HashSet::new();
    for (position, item) in items.iter_mut().enumerate() {
        let (expr, is_repeat) = match &*item {
            SelectItem::UnnamedExpr(expr) if item_name(item).is_some() => {
                let is_cast = matches!(expr, Expr::Cast { .. });
                (expr, !seen.insert(expr.to_string().to_lowercase()) || has_wildcard || is_cast)
            }
            SelectItem::ExprWithAlias { expr, alias } => (expr, !seen.insert(alias.value.to_lowercase())),
            _ => continue,
        };
        if is_repeat {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::new(format!("_c{position}_")) };
        }
    }
}

impl VisitorMut for Spelling {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        tables.flat_map(|table| &table.alias.columns).for_each(|column| self.note(&column.name));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                self.note(alias);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } = table {
            alias.columns.iter().for_each(|column| self.note(&column.name));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_ident(&mut self, name: &mut Ident) -> ControlFlow<()> {
        if name.quote_style != Some('\'') {
            name.value = name.value.to_lowercase();
        }
        ControlFlow::Continue(())
    }
}
