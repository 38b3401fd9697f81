//! `SELECT`: its items, and the clauses that may refer to them.

use datafusion::{
    common::tree_node::TreeNode,
    logical_expr::{Expr, SortExpr},
    sql::sqlparser::ast::Spanned,
};

use super::{
    Attribute, Relation, Resolver, Scope,
    calls::{arguments, function_name, sorted},
    group::{has_aggregate, refuse_aggregates, replace},
    placed,
    relation::Reach,
    unsupported,
};
use crate::{
    Error, Result,
    error::suggest,
    library::{self, Kind},
    plan::{Step, Strategy},
    semantics::Typed,
    syntax::ast::{self, Expr as Sql, SelectItem},
};

/// All that follows `WHERE`.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    pub items: &'a [SelectItem],
    pub group: Option<&'a ast::GroupByExpr>,
    pub having: Option<&'a Sql>,
    pub qualify: Option<&'a Sql>,
    pub windows: &'a [ast::NamedWindowDefinition],
    pub is_distinct: bool,
    pub order: &'a [ast::OrderByExpr],
}

impl<'a> Selection<'a> {
    pub fn of(items: &'a [SelectItem]) -> Self {
        Self { items, group: None, having: None, qualify: None, windows: &[], is_distinct: false, order: &[] }
    }
}

/// The items so far. A generator's columns stand as placeholders until its rows are made.
#[derive(Default)]
struct Items {
    names: Vec<String>,
    /// Under their names in lower case.
    values: Vec<(String, Typed)>,
    /// Its array, whether it keeps a row with none, and the position of its first column.
    generators: Vec<(Typed, bool, usize)>,
}

impl Items {
    fn push(&mut self, (name, value): (String, Typed)) {
        self.values.push((name.to_lowercase(), value));
        self.names.push(name);
    }
}

impl Resolver {
    pub(super) fn select(&mut self, select: &ast::Select, order: &[ast::OrderByExpr]) -> Result<Relation> {
        if select.top.is_some()
            || select.into.is_some()
            || select.prewhere.is_some()
            || !select.connect_by.is_empty()
            || matches!(select.distinct, Some(ast::Distinct::On(_)))
        {
            return unsupported("TOP, INTO, PREWHERE, CONNECT BY or DISTINCT ON");
        }
        let hints = super::hints::parse(&select.optimizer_hints);
        let joins: Vec<(String, Strategy)> = hints.iter().flat_map(super::hints::Hint::tables).collect();
        let mut rows = self.within(|lexical| lexical.hints.extend(joins), |this| this.from(&select.from))?;
        for view in &select.lateral_views {
            let Sql::Function(call) = &view.lateral_view else { return unsupported(&view.lateral_view) };
            let alias = (
                view.lateral_view_name.to_string(),
                view.lateral_col_alias.iter().map(|name| name.value.clone()).collect(),
            );
            rows = self.lateral(rows, &function_name(call), &arguments(call)?, view.outer, alias)?;
        }
        if let Some(condition) = &select.selection {
            rows = self.filter(rows, condition)?;
        }
        // An order of all the rows is an order of each partition too.
        let clustered: Vec<ast::OrderByExpr> = select
            .cluster_by
            .iter()
            .map(|key| ast::OrderByExpr { expr: key.clone(), options: Default::default(), with_fill: None })
            .collect();
        let order = [order, &select.sort_by, &clustered].into_iter().find(|keys| !keys.is_empty()).unwrap_or_default();
        let selection = Selection {
            group: Some(&select.group_by).filter(|group| !matches!(group, ast::GroupByExpr::Expressions(keys, more) if keys.is_empty() && more.is_empty())),
            having: select.having.as_ref(),
            qualify: select.qualify.as_ref(),
            windows: &select.named_window,
            is_distinct: select.distinct == Some(ast::Distinct::Distinct),
            order,
            items: &select.projection,
        };
        rows = self.selection(rows, selection)?;
        if !select.distribute_by.is_empty() && order.is_empty() {
            rows = self.repartition(rows, None, &select.distribute_by)?;
        }
        hints.iter().try_fold(rows, |rows, hint| self.hinted(rows, hint))
    }

    pub fn filter(&mut self, rows: Relation, condition: &Sql) -> Result<Relation> {
        let value = self.expr(condition, &Scope::of(&rows.columns))?;
        refuse_aggregates(value, "WHERE")
            .and_then(|value| rows.filter(value))
            .map_err(|error| placed(error, condition.span()))
    }

    pub fn sorted(&mut self, rows: Relation, order: &[ast::OrderByExpr]) -> Result<Relation> {
        self.selection(rows, Selection { order, ..Selection::of(&[SelectItem::Wildcard(Default::default())]) })
    }

    pub fn repartition(&mut self, mut rows: Relation, count: Option<usize>, keys: &[Sql]) -> Result<Relation> {
        let keys = Typed::comparable_each(self.exprs(keys, &Scope::of(&rows.columns))?)?;
        let keys = self.compute(&mut rows, keys.into_iter().map(|key| ("key".into(), key)).collect())?;
        Ok(rows.under(Step::repartition(count, keys.iter().map(|key| key.value().expr).collect())?))
    }

    pub fn selection(&mut self, mut rows: Relation, selection: Selection) -> Result<Relation> {
        let columns = rows.columns.clone();
        let scope = Scope { windows: selection.windows, ..Scope::of(&columns) };
        // `grouping_id()` needs the keys, which may in turn name items.
        let keys = selection.group.and_then(|group| self.plain_keys(group, &scope)).unwrap_or_default();
        let Items { names, mut values, mut generators } =
            self.items(selection.items, &Scope { keys: &keys, ..scope })?;
        let scope = Scope { items: &values, keys: &keys, ..scope };
        let grouping = selection.group.map(|group| self.grouping(group, &scope)).transpose()?;
        let mut condition = |condition: Option<&Sql>| {
            condition.map(|condition| self.after_grouping(condition, &scope, grouping.as_ref(), false)).transpose()
        };
        let (mut having, mut qualify) = (condition(selection.having)?, condition(selection.qualify)?);
        let mut order = self.order(selection.order, &scope, grouping.as_ref())?;

        macro_rules! pending {
            () => {{
                let typed = values
                    .iter_mut()
                    .map(|(_, value)| value)
                    .chain(generators.iter_mut().map(|(rows, ..)| rows))
                    .chain(&mut having)
                    .chain(&mut qualify);
                typed
                    .map(|value| &mut value.expr)
                    .chain(order.iter_mut().map(|key| &mut key.expr))
                    .collect::<Vec<&mut Expr>>()
            }};
        }
        if grouping.is_some() || selection.having.is_some() || pending!().iter().any(|expr| has_aggregate(expr)) {
            rows = self.aggregate(rows, grouping.unwrap_or_default(), pending!())?;
        }
        rows = having.take().into_iter().try_fold(rows, Relation::filter)?;
        self.windows(&mut rows, pending!())?;
        rows = qualify.into_iter().try_fold(rows, Relation::filter)?;
        for (structs, is_outer, first) in generators {
            let made = self.generate(&mut rows, structs, is_outer)?;
            let made: Vec<(Expr, Expr)> = values[first..]
                .iter()
                .zip(made)
                .map(|((_, placeholder), column)| (placeholder.expr.clone(), column.value().expr))
                .collect();
            values
                .iter_mut()
                .map(|(_, value)| &mut value.expr)
                .chain(order.iter_mut().map(|key| &mut key.expr))
                .try_for_each(|expr| replace(expr, &made))?;
        }
        self.deliver(
            rows,
            names.into_iter().zip(values.into_iter().map(|(_, value)| value)).collect(),
            selection.is_distinct,
            order,
        )
    }

    /// Computes the items, and then removes repeats and sorts.
    fn deliver(
        &mut self,
        mut rows: Relation,
        items: Vec<(String, Typed)>,
        is_distinct: bool,
        mut order: Vec<SortExpr>,
    ) -> Result<Relation> {
        let computed: Vec<Expr> =
            items.iter().filter(|_| !order.is_empty()).map(|(_, value)| value.expr.clone()).collect();
        let mut shown = self.compute(&mut rows, items)?;
        let tables: std::collections::HashMap<_, _> =
            rows.columns.iter().map(|known| ((&known.column, &known.folded), &known.qualifiers)).collect();
        shown.iter_mut().for_each(|item| {
            item.qualifiers = tables.get(&(&item.column, &item.folded)).map_or(Vec::new(), |tables| tables.to_vec())
        });
        let computed: Vec<(Expr, Expr)> =
            computed.into_iter().zip(shown.iter().map(|item| item.value().expr)).collect();
        order.iter_mut().try_for_each(|key| replace(&mut key.expr, &computed))?;
        if !is_distinct {
            return rows.sort(order).keep(shown);
        }
        let is_foreign =
            |expr: &Expr| Ok(matches!(expr, Expr::Column(column) if shown.iter().all(|item| item.column != *column)));
        if order.iter().any(|key| key.expr.exists(is_foreign).unwrap_or(true)) {
            return Err(Error::Plan(
                "unknown column in ORDER BY; with DISTINCT it may use only what is selected".into(),
            ));
        }
        Ok(rows.keep(shown)?.distinct()?.sort(order))
    }

    fn order(
        &mut self,
        keys: &[ast::OrderByExpr],
        scope: &Scope,
        grouping: Option<&super::group::Grouping>,
    ) -> Result<Vec<SortExpr>> {
        if let [ast::OrderByExpr { expr: Sql::Identifier(all), options, .. }] = keys
            && all.value.eq_ignore_ascii_case("all")
            && self.name(std::slice::from_ref(all), scope).is_err()
        {
            return scope.items.iter().map(|(_, value)| sorted(value.clone(), options)).collect();
        }
        let mut key = |key: &ast::OrderByExpr| {
            let value =
                ordinal(&key.expr, scope)?.map_or_else(|| self.after_grouping(&key.expr, scope, grouping, true), Ok)?;
            sorted(value, &key.options)
        };
        keys.iter().map(&mut key).collect()
    }

    fn items(&mut self, list: &[SelectItem], scope: &Scope) -> Result<Items> {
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
            let scope = Scope { items: &items.values, ..*scope };
            match expr {
                Sql::Function(call) if library::kind(&function_name(call)) == Some(Kind::Generator) => {
                    let name = function_name(call);
                    let rows = self
                        .setting()
                        .call(&name, self.exprs(&arguments(call)?, &scope)?)
                        .map_err(|error| placed(error, expr.span()))?;
                    let fields = Typed::new(
                        Expr::default(),
                        crate::types::canonical::items(&rows.data_type).cloned().expect("it gives an array"),
                    )
                    .fields()?;
                    if !aliases.is_empty() && aliases.len() != fields.len() {
                        return Err(Error::Plan(format!(
                            "{name} gives {} columns here; name them with AS (a, b)",
                            fields.len()
                        )));
                    }
                    items.generators.push((rows, name.ends_with("_outer"), items.names.len()));
                    for (position, (own, field)) in fields.into_iter().enumerate() {
                        let placeholder = datafusion::logical_expr::expr::Placeholder::new_with_field(
                            self.fresh("placeholder").name,
                            Some(datafusion::arrow::datatypes::Field::new("", field.data_type.clone(), true).into()),
                        );
                        items.push((
                            aliases.get(position).map_or(own, |alias| alias.value.clone()),
                            Typed::new(Expr::Placeholder(placeholder), field.data_type),
                        ));
                    }
                }
                _ if aliases.len() > 1 => {
                    return Err(Error::Plan(format!("{expr} is one column, and has {} names", aliases.len())));
                }
                _ => {
                    let value = self.expr(expr, &scope)?;
                    items.push((aliases.first().map_or_else(|| item_name(expr), |alias| alias.value.clone()), value));
                }
            }
        }
        Ok(items)
    }

    fn expand(&mut self, item: &SelectItem, scope: &Scope) -> Result<Vec<(String, Typed)>> {
        let (table, options) = match item {
            SelectItem::Wildcard(options) => (Vec::new(), options),
            SelectItem::QualifiedWildcard(ast::SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                (name.0.iter().filter_map(|part| part.as_ident().cloned()).collect(), options)
            }
            other => return unsupported(other),
        };
        let excluded = match &options.opt_exclude {
            Some(ast::ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ast::ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excepted = options
            .opt_except
            .iter()
            .flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements));
        let mut columns = self.wildcard(&table, scope)?;
        for name in excluded.iter().filter_map(|name| name.0.last()?.as_ident()).chain(excepted) {
            if columns.extract_if(.., |(known, _)| known.to_lowercase() == name.value.to_lowercase()).count() == 0 {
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
    pub(super) fn wildcard(&mut self, table: &[ast::Ident], scope: &Scope) -> Result<Vec<(String, Typed)>> {
        let is_included = |column: &&Attribute| match table.last() {
            None => column.reach == Reach::Shown,
            Some(table) => column.reach != Reach::ByName && column.qualifiers.contains(&table.value.to_lowercase()),
        };
        let columns: Vec<_> =
            scope.columns.iter().filter(is_included).map(|column| (column.name.clone(), column.value())).collect();
        match (columns.is_empty(), table.is_empty()) {
            (true, true) => Err(Error::Plan("there is no table for * to stand for".into())),
            (true, false) => self.name(table, scope)?.fields(),
            _ => Ok(columns),
        }
    }
}

/// The item that a bare number stands for.
pub(super) fn ordinal(expr: &Sql, scope: &Scope) -> Result<Option<Typed>> {
    let Sql::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, false), span }) = expr else {
        return Ok(None);
    };
    let Ok(number) = digits.parse::<usize>() else { return Ok(None) };
    let missing = || {
        placed(
            Error::Plan(format!("there is no item {number} among the {} of the select list", scope.items.len())),
            *span,
        )
    };
    Ok(Some(scope.items.get(number.wrapping_sub(1)).ok_or_else(missing)?.1.clone()))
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
        _ => crate::column::untagged(expr).to_string().replace(" // ", " DIV "),
    }
}
