//! A function over a window.

use fatwood_sql::{
    DataFrame,
    internal::ast::{self, Expr, Value, WindowFrameBound},
};

use super::{Translator, expressions::unnamed};
use crate::{
    error::{Result, invalid},
    protocol::{
        Encoded,
        expressions::{Boundary, BoundaryKind, SortOrder, Window},
    },
};

impl Translator<'_> {
    pub fn window(&mut self, window: Window, input: &DataFrame) -> Result<Expr> {
        const RANGE: i32 = 2;
        let Expr::Function(mut function) = self.expression(&window.window_function, input)? else {
            return Err(invalid(
                "only an aggregate or a window function has a window",
            ));
        };
        let mut spec = self.window_keys(&window.partition_spec, &window.order_spec, input)?;
        if let Some(frame) = window.frame_spec.filter(|frame| frame.frame_type != 0) {
            let is_range = frame.frame_type == RANGE;
            spec.window_frame = Some(ast::WindowFrame {
                units: if is_range {
                    ast::WindowFrameUnits::Range
                } else {
                    ast::WindowFrameUnits::Rows
                },
                start_bound: self
                    .bound(frame.lower, input)?
                    .unwrap_or(WindowFrameBound::Preceding(None)),
                end_bound: Some(
                    self.bound(frame.upper, input)?
                        .unwrap_or(WindowFrameBound::Following(None)),
                ),
            });
        }
        function.over = Some(ast::WindowType::WindowSpec(spec));
        Ok(Expr::Function(function))
    }

    /// A window with these keys and this order, and no frame.
    pub fn window_keys(
        &mut self,
        keys: &[Encoded],
        order: &[SortOrder],
        input: &DataFrame,
    ) -> Result<ast::WindowSpec> {
        Ok(ast::WindowSpec {
            window_name: None,
            partition_by: self
                .expressions(keys, input)?
                .into_iter()
                .map(unnamed)
                .collect(),
            order_by: order
                .iter()
                .map(|key| self.sort_key(key, input))
                .collect::<Result<_>>()?,
            window_frame: None,
        })
    }

    /// One end of a frame, whose distance is negative before the current row. `None` if it is unbounded.
    fn bound(
        &mut self,
        boundary: Option<Box<Boundary>>,
        input: &DataFrame,
    ) -> Result<Option<WindowFrameBound>> {
        let mut distance = match boundary.and_then(|boundary| boundary.kind) {
            Some(BoundaryKind::CurrentRow(_)) => return Ok(Some(WindowFrameBound::CurrentRow)),
            Some(BoundaryKind::Value(distance)) => self.expression(&distance, input)?,
            Some(BoundaryKind::Unbounded(_)) | None => return Ok(None),
        };
        if let Expr::Value(value) = &mut distance
            && let Value::Number(digits, _) = &mut value.value
        {
            let is_before = digits.starts_with('-');
            *digits = digits
                .trim_start_matches('-')
                .trim_end_matches('L')
                .to_owned();
            if is_before {
                return Ok(Some(WindowFrameBound::Preceding(Some(distance.into()))));
            }
        }
        Ok(Some(WindowFrameBound::Following(Some(distance.into()))))
    }
}
