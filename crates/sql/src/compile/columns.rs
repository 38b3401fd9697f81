//! The columns that expressions use.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::Schema,
    common::tree_node::{Transformed, TreeNode},
    physical_expr::{expressions::Column, utils::collect_columns},
};

use super::Expr;

/// An expression for the column of `schema` at `position`.
pub(super) fn column(schema: &Schema, position: usize) -> Expr {
    Arc::new(Column::new(schema.field(position).name(), position))
}

/// The position of the column, if `expr` is a bare column.
pub(super) fn as_column(expr: &Expr) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// The positions of the columns that `expr` uses, in order and each once.
pub(super) fn columns_of(expr: &Expr) -> Vec<usize> {
    let mut columns: Vec<usize> = collect_columns(expr).iter().map(Column::index).collect();
    columns.sort_unstable();
    columns.dedup();
    columns
}

/// Rewrites `expr` over `schema`. `position` maps a column's old position to its new one.
pub(super) fn renumbered(expr: &Expr, schema: &Schema, position: impl Fn(usize) -> usize) -> Expr {
    replaced(expr, |old| column(schema, position(old)))
}

/// Rewrites `expr` over columns without names. `position` maps a column's old position to its new
/// one.
pub(super) fn anonymous(expr: &Expr, position: impl Fn(usize) -> usize) -> Expr {
    replaced(expr, |old| Arc::new(Column::new("", position(old))))
}

/// Replaces each column in `expr` with what `new` gives for its position.
fn replaced(expr: &Expr, new: impl Fn(usize) -> Expr) -> Expr {
    let replace = |part: Expr| match as_column(&part) {
        Some(old) => Ok(Transformed::yes(new(old))),
        None => Ok(Transformed::no(part)),
    };
    expr.clone()
        .transform_up(replace)
        .expect("an expression takes other columns of the same types")
        .data
}
