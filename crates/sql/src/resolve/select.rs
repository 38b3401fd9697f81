//! `SELECT`: its clauses, in the order in which they apply.

use datafusion::{
    common::tree_node::TreeNode,
    logical_expr::{Expr, SortExpr},
    sql::sqlparser::ast::Spanned,
};

use super::{
    Relation, Resolver, Scope,
    calls::{function_name, sorted},
    generators::generator_arguments,
    group::{Grouping, refuse_aggregates, replace},
    hints::{self, Hint},
    items::{Items, ordinal},
    placed, unsupported,
};
use crate::{
    Error, Result,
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
        Self {
            items,
            group: None,
            having: None,
            qualify: None,
            windows: &[],
            is_distinct: false,
            order: &[],
        }
    }
}

impl Resolver {
    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order: &[ast::OrderByExpr],
    ) -> Result<Relation> {
        if select.top.is_some()
            || select.into.is_some()
            || select.prewhere.is_some()
            || !select.connect_by.is_empty()
            || matches!(select.distinct, Some(ast::Distinct::On(_)))
        {
            return unsupported("TOP, INTO, PREWHERE, CONNECT BY or DISTINCT ON");
        }
        let hints = hints::parse(&select.optimizer_hints);
        let joins: Vec<(String, Strategy)> = hints.iter().flat_map(Hint::tables).collect();
        let mut rows = self.within(
            |lexical| lexical.hints.extend(joins),
            |this| this.from(&select.from),
        )?;
        for view in &select.lateral_views {
            let Sql::Function(call) = &view.lateral_view else {
                return unsupported(&view.lateral_view);
            };
            let alias = (
                view.lateral_view_name.to_string(),
                view.lateral_col_alias
                    .iter()
                    .map(|name| name.value.clone())
                    .collect(),
            );
            rows = self.lateral(
                rows,
                &function_name(call),
                &generator_arguments(call)?,
                view.outer,
                alias,
            )?;
        }
        if let Some(condition) = &select.selection {
            rows = self.filter(rows, condition)?;
        }
        // An order of all the rows is an order of each partition too.
        let clustered: Vec<ast::OrderByExpr> = select
            .cluster_by
            .iter()
            .map(|key| ast::OrderByExpr {
                expr: key.clone(),
                options: Default::default(),
                with_fill: None,
            })
            .collect();
        let order = [order, &select.sort_by, &clustered]
            .into_iter()
            .find(|keys| !keys.is_empty())
            .unwrap_or_default();
        let group = match &select.group_by {
            ast::GroupByExpr::Expressions(keys, more) if keys.is_empty() && more.is_empty() => None,
            group => Some(group),
        };
        let selection = Selection {
            group,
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
        hints
            .iter()
            .try_fold(rows, |rows, hint| self.hinted(rows, hint))
    }

    pub fn filter(&mut self, rows: Relation, condition: &Sql) -> Result<Relation> {
        let value = self.expr(condition, &Scope::of(&rows.columns))?;
        refuse_aggregates(value, "WHERE")
            .and_then(|value| rows.filter(value))
            .map_err(|error| placed(error, condition.span()))
    }

    pub fn sorted(&mut self, rows: Relation, order: &[ast::OrderByExpr]) -> Result<Relation> {
        self.selection(
            rows,
            Selection {
                order,
                ..Selection::of(&[SelectItem::Wildcard(Default::default())])
            },
        )
    }

    pub fn repartition(
        &mut self,
        mut rows: Relation,
        count: Option<usize>,
        keys: &[Sql],
    ) -> Result<Relation> {
        let keys = Typed::comparable_each(self.exprs(keys, &Scope::of(&rows.columns))?)?;
        let keys = self.compute(
            &mut rows,
            keys.into_iter().map(|key| ("key".into(), key)).collect(),
        )?;
        Ok(rows.under(Step::repartition(
            count,
            keys.iter().map(|key| key.value().expr).collect(),
        )?))
    }

    pub fn selection(&mut self, mut rows: Relation, selection: Selection) -> Result<Relation> {
        let columns = rows.columns.clone();
        self.has_met_aggregate = false;
        let scope = Scope {
            windows: selection.windows,
            ..Scope::of(&columns)
        };
        // `grouping_id()` and lambdas need the keys, which may in turn name items.
        let keys = selection
            .group
            .and_then(|group| self.plain_keys(group, &scope))
            .unwrap_or_default();
        let Items {
            names,
            mut values,
            mut generators,
        } = self.items(
            selection.items,
            &Scope {
                keys: &keys,
                ..scope
            },
        )?;
        let scope = Scope {
            items: &values,
            keys: &keys,
            ..scope
        };
        let grouping = selection
            .group
            .map(|group| self.grouping(group, &scope))
            .transpose()?;
        let mut condition = |condition: Option<&Sql>| {
            condition
                .map(|condition| self.after_grouping(condition, &scope, grouping.as_ref(), false))
                .transpose()
        };
        let mut having = condition(selection.having)?;
        let mut qualify = condition(selection.qualify)?;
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
        if grouping.is_some() || selection.having.is_some() || self.has_met_aggregate {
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
            names
                .into_iter()
                .zip(values.into_iter().map(|(_, value)| value))
                .collect(),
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
        let computed: Vec<Expr> = items
            .iter()
            .filter(|_| !order.is_empty())
            .map(|(_, value)| value.expr.clone())
            .collect();
        let mut shown = self.compute(&mut rows, items)?;
        let tables: std::collections::HashMap<_, _> = rows
            .columns
            .iter()
            .map(|known| ((&known.column, &known.folded), &known.qualifiers))
            .collect();
        shown.iter_mut().for_each(|item| {
            item.qualifiers = tables
                .get(&(&item.column, &item.folded))
                .map_or(Vec::new(), |tables| tables.to_vec())
        });
        let computed: Vec<(Expr, Expr)> = computed
            .into_iter()
            .zip(shown.iter().map(|item| item.value().expr))
            .collect();
        order
            .iter_mut()
            .try_for_each(|key| replace(&mut key.expr, &computed))?;
        if !is_distinct {
            return rows.sort(order).keep(shown);
        }
        let is_foreign = |expr: &Expr| {
            Ok(
                matches!(expr, Expr::Column(column) if shown.iter().all(|item| item.column != *column)),
            )
        };
        if order
            .iter()
            .any(|key| key.expr.exists(is_foreign).unwrap_or(true))
        {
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
        grouping: Option<&Grouping>,
    ) -> Result<Vec<SortExpr>> {
        if let [
            ast::OrderByExpr {
                expr: Sql::Identifier(all),
                options,
                ..
            },
        ] = keys
            && all.value.eq_ignore_ascii_case("all")
            && self.name(std::slice::from_ref(all), scope).is_err()
        {
            return scope
                .items
                .iter()
                .map(|(_, value)| sorted(value.clone(), options))
                .collect();
        }
        let mut key = |key: &ast::OrderByExpr| {
            let value = ordinal(&key.expr, scope)?
                .map_or_else(|| self.after_grouping(&key.expr, scope, grouping, true), Ok)?;
            sorted(value, &key.options)
        };
        keys.iter().map(&mut key).collect()
    }
}
