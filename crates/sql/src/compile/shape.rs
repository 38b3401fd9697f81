//! What a stage computes, apart from the names of its columns. Two stages of one shape give the
//! same blocks.

use std::{fmt::Write, sync::Arc};

use datafusion::{
    logical_expr::AggregateUDF,
    physical_expr_common::physical_expr::is_volatile,
    physical_plan::{aggregates::AggregateExec, joins::HashJoinExec, sorts::sort::SortExec},
};

use super::{Expr, Node, columns::anonymous};
use crate::{
    operators::Step,
    run::{FeedExec, Route},
};

/// A stage's plan and route, in a form that can be compared and hashed.
#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    /// The operators with their settings, and the place of each expression.
    outline: String,
    exprs: Vec<Expr>,
    functions: Vec<Arc<AggregateUDF>>,
}

impl Shape {
    /// The shape of a stage. `None` if it has a part that is not known to give the same each time.
    pub fn of(plan: &Node, route: &Route) -> Option<Self> {
        let mut shape = Self::default();
        match route {
            Route::Gather => {}
            Route::Hash(keys, reducers) => shape.add(format_args!("{reducers}"), keys),
            _ => return None,
        }
        shape.add_plan(plan)?;
        (!shape.exprs.iter().any(is_volatile)).then_some(shape)
    }

    /// Appends `settings` to the outline, and `exprs` without their column names.
    fn add<'a>(
        &mut self,
        settings: std::fmt::Arguments,
        exprs: impl IntoIterator<Item = &'a Expr>,
    ) {
        self.exprs.extend(
            exprs
                .into_iter()
                .map(|expr| anonymous(expr, |column| column)),
        );
        let _ = write!(self.outline, "[{settings} {}]", self.exprs.len());
    }

    /// Appends `node` and all beneath it. `None` if some operator cannot be compared.
    fn add_plan(&mut self, node: &Node) -> Option<()> {
        self.add(format_args!("{} {:?}", node.name(), node.fetch()), []);
        if let Some(feed) = node.downcast_ref::<FeedExec>() {
            self.add(
                format_args!("{} {}", feed.identity.as_ref()?, feed.is_broadcast),
                [],
            );
            for field in node.schema().fields() {
                self.add(format_args!("{}", field.data_type()), []);
            }
        } else if let Some(step) = Step::of(node) {
            self.add(format_args!(""), step.filter.iter().chain(&step.values));
        } else if let Some(sort) = node.downcast_ref::<SortExec>() {
            for key in sort.expr().iter() {
                self.add(format_args!("{}", key.options), [&key.expr]);
            }
        } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            let settings = (
                join.join_type(),
                join.null_equality(),
                join.null_aware,
                &join.projection,
            );
            self.add(
                format_args!("{settings:?}"),
                join.on().iter().flat_map(|(left, right)| [left, right]),
            );
            if let Some(filter) = join.filter() {
                self.add(
                    format_args!("{:?}", filter.column_indices()),
                    [filter.expression()],
                );
            }
        } else {
            self.add_aggregate(node.downcast_ref::<AggregateExec>()?);
        }
        for child in node.children() {
            self.add_plan(child)?;
        }
        Some(())
    }

    fn add_aggregate(&mut self, aggregate: &AggregateExec) {
        let grouping = aggregate.group_expr();
        let settings = (
            aggregate.mode(),
            grouping.groups(),
            aggregate.limit_options(),
        );
        self.add(format_args!("{settings:?}"), &grouping.input_exprs());
        for (function, filter) in aggregate.aggr_expr().iter().zip(aggregate.filter_expr()) {
            self.functions.push(Arc::new(function.fun().clone()));
            let flags = (
                function.is_distinct(),
                function.ignore_nulls(),
                function.is_reversed(),
            );
            self.add(format_args!("{flags:?}"), &function.expressions());
            self.add(format_args!("filter"), filter);
            for key in function.order_bys() {
                self.add(format_args!("{}", key.options), [&key.expr]);
            }
        }
    }
}
