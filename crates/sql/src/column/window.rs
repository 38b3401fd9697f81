//! The rows that a window function sees.

use std::ops::{Bound, RangeBounds};

use super::{Column, IntoColumn};
use crate::{
    Error,
    syntax::ast::{self, Expr, SelectItem, WindowFrameBound, WindowFrameUnits},
};

/// The rows that [`Column::over`] computes over: those of one partition, in some order, and perhaps
/// only those nearby.
#[derive(Clone, Debug, Default)]
#[must_use]
#[doc(alias = "WindowSpec")]
pub struct Window {
    partition: Vec<Column>,
    order: Vec<Column>,
    frame: Option<ast::WindowFrame>,
}

impl Window {
    /// All rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// The rows that agree on `columns`.
    #[doc(alias = "partitionBy")]
    pub fn partition_by(columns: impl IntoIterator<Item: IntoColumn>) -> Self {
        Self {
            partition: columns.into_iter().map(IntoColumn::into_column).collect(),
            ..Self::default()
        }
    }

    /// Orders them. Without a frame, an aggregate then sees the rows up to its own and those that
    /// tie with it.
    #[doc(alias = "orderBy")]
    pub fn order_by(self, columns: impl IntoIterator<Item: IntoColumn>) -> Self {
        Self {
            order: columns.into_iter().map(IntoColumn::into_column).collect(),
            ..self
        }
    }

    /// The rows at these distances from each, such as `-2..=0` or `..=0`.
    #[doc(alias = "rowsBetween")]
    pub fn rows_between(self, distances: impl RangeBounds<i64>) -> Self {
        self.framed(WindowFrameUnits::Rows, distances)
    }

    /// The rows whose one key differs from each row's by this much.
    #[doc(alias = "rangeBetween")]
    pub fn range_between(self, differences: impl RangeBounds<i64>) -> Self {
        self.framed(WindowFrameUnits::Range, differences)
    }

    fn framed(self, units: WindowFrameUnits, range: impl RangeBounds<i64>) -> Self {
        let bound = |end: Bound<&i64>, inward: i64| {
            let offset = match end {
                Bound::Included(offset) => *offset,
                Bound::Excluded(offset) => offset.saturating_add(inward),
                Bound::Unbounded if inward > 0 => return WindowFrameBound::Preceding(None),
                Bound::Unbounded => return WindowFrameBound::Following(None),
            };
            let size = Some(
                Expr::value(ast::Value::Number(offset.unsigned_abs().to_string(), false)).into(),
            );
            match offset {
                ..0 => WindowFrameBound::Preceding(size),
                0 => WindowFrameBound::CurrentRow,
                _ => WindowFrameBound::Following(size),
            }
        };
        Self {
            frame: Some(ast::WindowFrame {
                units,
                start_bound: bound(range.start_bound(), 1),
                end_bound: Some(bound(range.end_bound(), -1)),
            }),
            ..self
        }
    }
}

impl Column {
    /// An aggregate or a window function, computed for each row over its `window`.
    pub fn over(self, window: &Window) -> Self {
        let window = window.clone();
        let depth = self.depth + 1;
        let build = move |environment: &_| {
            let Expr::Function(mut call) = self.expr(environment)? else {
                return Err(Error::Plan("only a function has a window".into()));
            };
            call.over = Some(ast::WindowType::WindowSpec(ast::WindowSpec {
                window_name: None,
                partition_by: window
                    .partition
                    .iter()
                    .map(|key| key.expr(environment))
                    .collect::<crate::Result<_>>()?,
                order_by: window
                    .order
                    .iter()
                    .map(|key| key.sort_key(environment))
                    .collect::<crate::Result<_>>()?,
                window_frame: window.frame.clone(),
            }));
            Ok(SelectItem::UnnamedExpr(Expr::Function(call)))
        };
        Self {
            depth,
            ..Self::from_item(build)
        }
    }
}
