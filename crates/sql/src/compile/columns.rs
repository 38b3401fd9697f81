//! The columns that expressions use.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::Schema,
    common::tree_node::{Transformed, TreeNode},
    physical_expr::{expressions::Column, utils::collect_columns},
};

use super::Expr;

pub(super) fn column(schema: &Schema, position: usize) -> Expr {
    Arc::new(Column::new(schema.field(position).name(), position))
}

/// Its position, if `expr` is a bare column.
pub(super) fn as_column(expr: &Expr) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// In order, each once.
pub(super) fn columns_of(expr: &Expr) -> Vec<usize> {
    let mut columns: Vec<usize> = collect_columns(expr).iter().map(Column::index).collect();
    columns.sort_unstable();
    columns.dedup();
    columns
}

/// The same over `schema`, which has each column at another `position`.
pub(super) fn renumbered(expr: &Expr, schema: &Schema, position: impl Fn(usize) -> usize) -> Expr {
    replaced(expr, |old| column(schema, position(old)))
}

/// The same with columns that have no names.
pub(super) fn anonymous(expr: &Expr, position: impl Fn(usize) -> usize) -> Expr {
    replaced(expr, |old| Arc::new(Column::new("", position(old))))
}

fn replaced(expr: &Expr, new: impl Fn(usize) -> Expr) -> Expr {
    let replace = |part: Expr| {
        Ok(as_column(&part).map_or(Transformed::no(part), |old| Transformed::yes(new(old))))
    };
    expr.clone()
        .transform_up(replace)
        .expect("an expression takes other columns of the same types")
        .data
}
