//! `SELECT`: its clauses, in the order in which they apply.

use std::{collections::HashMap, sync::Arc};

use datafusion_common::tree_node::TreeNode;
use datafusion_expr::{Expr, SortExpr};
use fatwood_functions::semantics::Typed;
use sqlparser::ast::Spanned;

use super::{
    Analyzer, Relation, Scope,
    calls::{function_name, sorted},
    generators::{TableAlias, generator_arguments},
    group::{Grouping, has_grouping_sets, refuse_aggregates},
    hints::{self, Hint},
    items::{Items, PendingGenerator, ordinal},
    placed,
    rewrite::substitute,
    unsupported,
};
use crate::{
    Error, Result,
    logical::{Step, Strategy},
    parser::ast::{self, Expr as Sql, SelectItem},
    plan::Aggregation,
};

/// The clauses of a `SELECT` that apply after `WHERE`.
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
    /// A select list with no other clause.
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

/// The resolved expressions of a [`Selection`] that the plan does not compute yet. Each step that
/// is planned rewrites them to read its columns.
struct Pending {
    items: Items,
    having: Option<Typed>,
    qualify: Option<Typed>,
    order: Vec<SortExpr>,
}

impl Pending {
    /// Every expression, in the order in which its aggregates and windows are given columns.
    fn exprs(&mut self) -> Vec<&mut Expr> {
        let mut exprs = Vec::new();
        for (_, value) in &mut self.items.values {
            exprs.push(&mut value.expr);
        }
        for generator in &mut self.items.generators {
            exprs.push(&mut generator.structs.expr);
        }
        for condition in self.having.iter_mut().chain(&mut self.qualify) {
            exprs.push(&mut condition.expr);
        }
        for key in &mut self.order {
            exprs.push(&mut key.expr);
        }
        exprs
    }
}

impl Analyzer {
    /// Resolves a `SELECT`. `order` is the `ORDER BY` of its query, which may use columns that are
    /// not selected.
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
            let alias = TableAlias {
                table: view.lateral_view_name.to_string(),
                columns: view
                    .lateral_col_alias
                    .iter()
                    .map(|name| name.value.clone())
                    .collect(),
            };
            let arguments = generator_arguments(call)?;
            rows = self.lateral(rows, &function_name(call), &arguments, view.outer, &alias)?;
        }
        if let Some(condition) = &select.selection {
            rows = self.filter(rows, condition)?;
        }

        // An order of all the rows is an order of each partition too, so `SORT BY` and `CLUSTER BY`
        // are planned as `ORDER BY`.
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
        let all_columns = [SelectItem::Wildcard(Default::default())];
        let selection = Selection {
            group,
            having: select.having.as_ref(),
            qualify: select.qualify.as_ref(),
            windows: &select.named_window,
            is_distinct: select.distinct == Some(ast::Distinct::Distinct),
            order,
            items: match select.flavor {
                ast::SelectFlavor::FromFirstNoSelect => &all_columns,
                _ => &select.projection,
            },
        };
        rows = self.selection(rows, selection)?;

        if !select.distribute_by.is_empty() && order.is_empty() {
            rows = self.repartition(rows, None, &select.distribute_by)?;
        }
        for hint in &hints {
            rows = self.hinted(rows, hint)?;
        }
        Ok(rows)
    }

    /// Applies a `WHERE` clause.
    pub(super) fn filter(&mut self, rows: Relation, condition: &Sql) -> Result<Relation> {
        let mut value = self.expr(condition, &Scope::of(&rows.columns))?;
        self.lift_outer_aggregates(&mut value.expr)?;
        refuse_aggregates(value, "WHERE")
            .and_then(|value| rows.filter(value))
            .map_err(|error| placed(error, condition.span()))
    }

    /// Applies an `ORDER BY` to rows that are already selected.
    pub(super) fn sorted(
        &mut self,
        rows: Relation,
        order: &[ast::OrderByExpr],
    ) -> Result<Relation> {
        let all_columns = [SelectItem::Wildcard(Default::default())];
        let selection = Selection {
            order,
            ..Selection::of(&all_columns)
        };
        self.selection(rows, selection)
    }

    /// Sorts each partition of `rows` by itself.
    pub(super) fn sorted_partitions(
        &mut self,
        mut rows: Relation,
        order: &[ast::OrderByExpr],
    ) -> Result<Relation> {
        let mut keys = Vec::new();
        for key in order {
            let value = self.expr(&key.expr, &Scope::of(&rows.columns))?;
            let value = refuse_aggregates(value, "a sort of partitions")?;
            let column = self.compute(&mut rows, vec![("key".into(), value)])?;
            keys.push(sorted(column[0].value(), &key.options)?);
        }
        Ok(rows.under(Step::SortPartitions(keys)))
    }

    /// Shuffles `rows` by `keys`, into `count` partitions if that is given.
    pub(super) fn repartition(
        &mut self,
        mut rows: Relation,
        count: Option<usize>,
        keys: &[Sql],
    ) -> Result<Relation> {
        let keys = self.exprs(keys, &Scope::of(&rows.columns))?;
        let keys = Typed::comparable_each(keys)?;
        let named_keys = keys.into_iter().map(|key| ("key".into(), key)).collect();
        let columns = self.compute(&mut rows, named_keys)?;
        let exprs = columns.iter().map(|key| key.value().expr).collect();
        Ok(rows.under(Step::repartition(count, exprs)?))
    }

    /// Resolves a DataFrame's `SELECT items FROM rows GROUP BY keys`.
    pub(super) fn aggregation(
        &mut self,
        rows: Relation,
        aggregation: &Aggregation,
    ) -> Result<Relation> {
        self.aggregation_with(rows, aggregation, None, &[])
    }

    /// Resolves a DataFrame's aggregation, with a `HAVING` and an `ORDER BY`.
    pub(super) fn aggregation_with(
        &mut self,
        rows: Relation,
        aggregation: &Aggregation,
        having: Option<&Sql>,
        order: &[ast::OrderByExpr],
    ) -> Result<Relation> {
        let Aggregation { keys, items, sets } = aggregation;
        // Each key goes in parentheses, since a bare number would be read as a position.
        let nested = |key: &Sql| Sql::Nested(key.clone().into());
        let group = ast::GroupByExpr::Expressions(
            keys.iter().map(nested).collect(),
            Vec::from_iter(sets.clone()),
        );
        let mut selection = Selection {
            having,
            order,
            ..Selection::of(items)
        };
        if !keys.is_empty() {
            selection.group = Some(&group);
        }
        self.selection(rows, selection)
    }

    /// Applies the clauses of `selection` to `rows`.
    pub(super) fn selection(
        &mut self,
        mut rows: Relation,
        selection: Selection,
    ) -> Result<Relation> {
        // A subquery must not take the window of the query around it for its own.
        let window = self.add_time_window(&mut rows, &selection)?.map(Arc::new);
        let outer_window = std::mem::replace(&mut self.lexical.time_window, window);
        let selected = self.apply_clauses(rows, selection);
        self.lexical.time_window = outer_window;
        selected
    }

    fn apply_clauses(&mut self, mut rows: Relation, selection: Selection) -> Result<Relation> {
        if selection.group.is_some_and(has_grouping_sets) {
            self.copy_aliased_columns(&mut rows)?;
        }
        self.has_met_aggregate = false;
        let keeps_unselected = std::mem::take(&mut self.keeps_unselected);
        let mut scope = Scope {
            windows: selection.windows,
            ..Scope::of(&rows.columns)
        };
        // `grouping_id()` and lambdas need the keys, which may in turn name items.
        let keys = selection
            .group
            .and_then(|group| self.plain_keys(group, &scope))
            .unwrap_or_default();
        scope.keys = &keys;
        let items = self.items(selection.items, &scope)?;
        scope.items = &items.values;

        let grouping = selection
            .group
            .map(|group| self.grouping(&self.with_items_numbered(group, selection.items), &scope))
            .transpose()?;
        let (having, for_subqueries) = selection
            .having
            .map(|condition| self.having(condition, &scope, grouping.as_ref()))
            .transpose()?
            .unzip();
        let qualify = selection
            .qualify
            .map(|condition| self.after_grouping(condition, &scope, grouping.as_ref(), false))
            .transpose()?;
        let order = self.order(selection.order, &scope, grouping.as_ref())?;
        let mut pending = Pending {
            items,
            having,
            qualify,
            order,
        };

        if grouping.is_some() || selection.having.is_some() || self.has_met_aggregate {
            let grouping = Grouping {
                for_subqueries: for_subqueries.unwrap_or_default(),
                ..grouping.unwrap_or_default()
            };
            rows = self.aggregate(rows, grouping, pending.exprs())?;
        }
        if let Some(condition) = pending.having.take() {
            rows = rows.filter(condition)?;
        }
        self.windows(&mut rows, pending.exprs())?;
        if let Some(condition) = pending.qualify.take() {
            rows = rows.filter(condition)?;
        }
        for generator in std::mem::take(&mut pending.items.generators) {
            self.plan_generator(&mut rows, generator, &mut pending)?;
        }

        let values = pending.items.values.into_iter().map(|(_, value)| value);
        let items = pending.items.names.into_iter().zip(values).collect();
        self.keeps_unselected = keeps_unselected;
        self.project_and_sort(rows, items, selection.is_distinct, pending.order)
    }

    /// Has the plan make the rows of `generator`, and puts its columns in the place of their
    /// placeholders.
    fn plan_generator(
        &mut self,
        rows: &mut Relation,
        generator: PendingGenerator,
        pending: &mut Pending,
    ) -> Result<()> {
        let columns = self.generate(rows, generator.structs, generator.is_outer)?;
        let placeholders = &pending.items.values[generator.first_item..];
        let replacements: Vec<(Expr, Expr)> = placeholders
            .iter()
            .zip(columns)
            .map(|((_, placeholder), column)| (placeholder.expr.clone(), column.value().expr))
            .collect();
        for (_, value) in &mut pending.items.values {
            substitute(&mut value.expr, &replacements)?;
        }
        for key in &mut pending.order {
            substitute(&mut key.expr, &replacements)?;
        }
        Ok(())
    }

    /// Computes the items, and then removes repeats and sorts.
    fn project_and_sort(
        &mut self,
        mut rows: Relation,
        items: Vec<(String, Typed)>,
        is_distinct: bool,
        mut order: Vec<SortExpr>,
    ) -> Result<Relation> {
        // Only a sort needs the items' expressions once they are columns.
        let mut item_exprs = Vec::new();
        if !order.is_empty() {
            item_exprs.extend(items.iter().map(|(_, value)| value.expr.clone()));
        }
        let mut shown = self.compute(&mut rows, items)?;

        // A column that is selected under its own name can still be named with its table.
        let qualifiers: HashMap<_, _> = rows
            .columns
            .iter()
            .map(|known| ((&known.column, &known.folded), &known.qualifiers))
            .collect();
        for item in &mut shown {
            if let Some(tables) = qualifiers.get(&(&item.column, &item.folded)) {
                item.qualifiers = tables.to_vec();
            }
        }

        let item_columns = shown.iter().map(|item| item.value().expr);
        let replacements: Vec<(Expr, Expr)> = item_exprs.into_iter().zip(item_columns).collect();
        for key in &mut order {
            substitute(&mut key.expr, &replacements)?;
        }
        if std::mem::take(&mut self.keeps_unselected) {
            rows.columns = shown;
            return Ok(rows.sort(order));
        }
        if !is_distinct {
            return rows.sort(order).keep(shown);
        }

        let is_unselected = |expr: &Expr| match expr {
            Expr::Column(column) => Ok(shown.iter().all(|item| item.column != *column)),
            _ => Ok(false),
        };
        if order
            .iter()
            .any(|key| key.expr.exists(is_unselected).unwrap_or(true))
        {
            return Err(Error::Plan(
                "unknown column in ORDER BY; with DISTINCT it may use only what is selected".into(),
            ));
        }
        Ok(rows.keep(shown)?.distinct()?.sort(order))
    }

    /// Resolves the keys of an `ORDER BY`. `ALL` stands for every item, unless a column or an item
    /// has that name.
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
            && !scope.columns.iter().any(|column| column.is_named("all"))
            && !scope.items.iter().any(|(name, _)| name == "all")
        {
            return scope
                .items
                .iter()
                .map(|(_, value)| sorted(value.clone(), options))
                .collect();
        }

        let mut order = Vec::new();
        for key in keys {
            let value = match ordinal(&key.expr, scope)? {
                Some(item) => item,
                None => self.after_grouping(&key.expr, scope, grouping, true)?,
            };
            order.push(sorted(value, &key.options)?);
        }
        Ok(order)
    }
}
