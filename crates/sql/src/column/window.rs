//! The rows that a window function sees.

use std::ops::{Bound, RangeBounds};

use super::{Column, IntoColumn};
use crate::{
    Error, Result,
    parser::{
        Quotes,
        ast::{self, Expr, SelectItem, WindowFrameBound, WindowFrameUnits},
    },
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
    /// A window of all rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// A window of the rows that agree with the current row on `columns`.
    #[doc(alias = "partitionBy")]
    pub fn partition_by(columns: impl IntoIterator<Item: IntoColumn>) -> Self {
        Self {
            partition: columns.into_iter().map(IntoColumn::into_column).collect(),
            ..Self::default()
        }
    }

    /// Orders the window's rows by `columns`. Without a frame, an aggregate then sees the rows up
    /// to the current row, and those that tie with it.
    #[doc(alias = "orderBy")]
    pub fn order_by(self, columns: impl IntoIterator<Item: IntoColumn>) -> Self {
        Self {
            order: columns.into_iter().map(IntoColumn::into_column).collect(),
            ..self
        }
    }

    /// Limits the window to the rows at these distances from the current row, such as `-2..=0` or
    /// `..=0`.
    #[doc(alias = "rowsBetween")]
    pub fn rows_between(self, distances: impl RangeBounds<i64>) -> Self {
        self.with_frame(WindowFrameUnits::Rows, distances)
    }

    /// Limits the window to the rows whose sort key differs from the current row's by an amount in
    /// this range. The window must be ordered by one key.
    #[doc(alias = "rangeBetween")]
    pub fn range_between(self, differences: impl RangeBounds<i64>) -> Self {
        self.with_frame(WindowFrameUnits::Range, differences)
    }

    fn with_frame(self, units: WindowFrameUnits, range: impl RangeBounds<i64>) -> Self {
        let start_bound = match range.start_bound() {
            Bound::Included(offset) => frame_bound(*offset),
            Bound::Excluded(offset) => frame_bound(offset.saturating_add(1)),
            Bound::Unbounded => WindowFrameBound::Preceding(None),
        };
        let end_bound = match range.end_bound() {
            Bound::Included(offset) => frame_bound(*offset),
            Bound::Excluded(offset) => frame_bound(offset.saturating_sub(1)),
            Bound::Unbounded => WindowFrameBound::Following(None),
        };
        let frame = ast::WindowFrame {
            units,
            start_bound,
            end_bound: Some(end_bound),
        };
        Self {
            frame: Some(frame),
            ..self
        }
    }

    /// The window as the syntax tree of an `OVER` clause.
    fn spec(&self, quotes: Quotes) -> Result<ast::WindowSpec> {
        let partition_by = self
            .partition
            .iter()
            .map(|key| key.expr(quotes))
            .collect::<Result<_>>()?;
        let order_by = self
            .order
            .iter()
            .map(|key| key.sort_key(quotes))
            .collect::<Result<_>>()?;
        Ok(ast::WindowSpec {
            window_name: None,
            partition_by,
            order_by,
            window_frame: self.frame.clone(),
        })
    }
}

impl Column {
    /// Computes this aggregate or window function for each row, over that row's `window`.
    pub fn over(self, window: &Window) -> Self {
        let window = window.clone();
        let depth = self.depth + 1;
        let build = move |quotes: Quotes| {
            let Expr::Function(mut call) = self.expr(quotes)? else {
                return Err(Error::Plan("only a function has a window".into()));
            };
            call.over = Some(ast::WindowType::WindowSpec(window.spec(quotes)?));
            Ok(SelectItem::UnnamedExpr(Expr::Function(call)))
        };
        Self {
            depth,
            ..Self::from_item(build)
        }
    }
}

/// The end of a frame that lies `offset` after the current row, or before it if that is negative.
fn frame_bound(offset: i64) -> WindowFrameBound {
    let distance = Expr::value(ast::Value::Number(offset.unsigned_abs().to_string(), false));
    match offset {
        ..0 => WindowFrameBound::Preceding(Some(distance.into())),
        0 => WindowFrameBound::CurrentRow,
        1.. => WindowFrameBound::Following(Some(distance.into())),
    }
}
