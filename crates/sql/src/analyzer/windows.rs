//! `OVER`: a window's partition, order and frame, and the step that computes over it.

use std::sync::Arc;

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion_common::{Column, ScalarValue};
use datafusion_expr::{
    Expr, LogicalPlan, SortExpr, Window, WindowFrame, WindowFrameBound, WindowFrameUnits,
    expr::WindowFunctionParams,
};
use fatwood_functions::{
    error::Translate,
    expr::fold_constant,
    semantics::{Arithmetic, Kernel, Typed},
    types::{MONTHS, stored},
};
use indexmap::IndexMap;

use super::{Analyzer, Relation, Scope, calls::sorted, relation::column_exprs, rewrite::rewrite};
use crate::{Error, Result, parser::ast};

impl Analyzer {
    /// Resolves an `OVER` clause to its partition keys, its order and its frame.
    pub(super) fn window(
        &mut self,
        window: &ast::WindowType,
        scope: &Scope,
    ) -> Result<(Vec<Expr>, Vec<SortExpr>, WindowFrame)> {
        let spec = window_spec(window, scope.windows)?;
        let partition = Typed::comparable_each(self.exprs(&spec.partition_by, scope)?)?
            .into_iter()
            .map(|key| key.normalised().expr)
            .collect();
        let keys = self.exprs(spec.order_by.iter().map(|key| &key.expr), scope)?;
        let mut order = keys
            .iter()
            .zip(&spec.order_by)
            .map(|(value, key)| sorted(value.clone(), &key.options))
            .collect::<Result<Vec<_>>>()?;

        let Some(ast::WindowFrame {
            units,
            start_bound,
            end_bound,
        }) = &spec.window_frame
        else {
            // With an order, the frame ends at the current row's last peer. Without one, it is the
            // whole partition.
            let is_strict_order = if order.is_empty() { None } else { Some(false) };
            let frame = WindowFrame::new(is_strict_order);
            return Ok((partition, order, frame));
        };
        let units = match units {
            ast::WindowFrameUnits::Rows => WindowFrameUnits::Rows,
            ast::WindowFrameUnits::Range => WindowFrameUnits::Range,
            ast::WindowFrameUnits::Groups => WindowFrameUnits::Groups,
        };
        let start = self.frame_bound(start_bound, units, &keys)?;
        let end = match end_bound {
            Some(bound) => self.frame_bound(bound, units, &keys)?,
            None => WindowFrameBound::CurrentRow,
        };
        let frame = WindowFrame::new_bounds(units, start, end);
        if ends_before_it_starts(&frame) {
            return Err(Error::Plan("a window's frame ends before it starts".into()));
        }

        if let ([key], [sort_key]) = (&keys[..], &mut order[..])
            && units == WindowFrameUnits::Range
            && key.data_type.is_integer()
        {
            sort_key.expr = self.with_bounds_checked(key, sort_key.asc, &frame)?.expr;
        }
        frame.regularize_order_bys(&mut order).planned()?;
        Ok((partition, order, frame))
    }

    /// Resolves one end of a frame, in a window that is ordered by `keys`.
    fn frame_bound(
        &mut self,
        bound: &ast::WindowFrameBound,
        units: WindowFrameUnits,
        keys: &[Typed],
    ) -> Result<WindowFrameBound> {
        let (ast::WindowFrameBound::Preceding(offset) | ast::WindowFrameBound::Following(offset)) =
            bound
        else {
            return Ok(WindowFrameBound::CurrentRow);
        };
        let offset = match offset {
            // A null offset stands for `UNBOUNDED`.
            None => ScalarValue::UInt64(None),
            Some(offset) if units == WindowFrameUnits::Range => {
                range_offset(self.constant(offset)?, keys)?
            }
            Some(offset) => (self.count(offset)? as u64).into(),
        };
        if matches!(bound, ast::WindowFrameBound::Preceding(_)) {
            Ok(WindowFrameBound::Preceding(offset))
        } else {
            Ok(WindowFrameBound::Following(offset))
        }
    }

    /// The integer `key` of a `RANGE`, which fails on a row whose frame would start or end beyond
    /// the key's type.
    fn with_bounds_checked(
        &self,
        key: &Typed,
        ascends: bool,
        frame: &WindowFrame,
    ) -> Result<Typed> {
        let mut bounds = Vec::new();
        for bound in [&frame.start_bound, &frame.end_bound] {
            let (WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset)) = bound
            else {
                continue;
            };
            if !offset.is_null() {
                let goes_up = matches!(bound, WindowFrameBound::Following(_)) == ascends;
                let step = if goes_up {
                    Arithmetic::Add
                } else {
                    Arithmetic::Subtract
                };
                bounds.push(step.apply(
                    key.clone(),
                    Typed::literal(offset.clone()),
                    &self.environment.settings.zone,
                )?);
            }
        }
        if bounds.is_empty() {
            return Ok(key.clone());
        }
        let kernel = Kernel::new("with_bounds", key.data_type.clone(), |call| call.array(0));
        Ok(kernel.call([key.clone()].into_iter().chain(bounds)))
    }

    /// Has the plan compute each window function that `users` call, and rewrites them to read its
    /// column. Calls with the same partition and order are computed together.
    pub(super) fn windows(&mut self, rows: &mut Relation, users: Vec<&mut Expr>) -> Result<()> {
        let mut windows: IndexMap<_, IndexMap<Expr, Column>> = IndexMap::new();
        for user in users {
            rewrite(user, |expr| {
                let Expr::WindowFunction(call) = expr else {
                    return Ok(None);
                };
                let params = &call.params;
                let window = (params.partition_by.clone(), params.order_by.clone());
                let calls = windows.entry(window).or_default();
                let column = calls
                    .entry(expr.clone())
                    .or_insert_with(|| self.fresh(call.fun.name()));
                Ok(Some(column.clone().into()))
            })?;
        }

        let mut groups: Vec<Vec<(Expr, Column)>> =
            windows.into_values().map(Vec::from_iter).collect();
        self.compute_keys(rows, groups.iter_mut().flatten().map(|(call, _)| call))?;
        for calls in groups {
            let calls = calls
                .into_iter()
                .map(|(call, column)| call.alias(column.name))
                .collect();
            rows.plan = Arc::new(LogicalPlan::Window(
                Window::try_new(calls, rows.plan.clone()).planned()?,
            ));
        }
        Ok(())
    }

    /// Makes each key of these `calls` a column, so that it is computed once for the shuffle, the
    /// sort and the window.
    fn compute_keys<'a>(
        &mut self,
        rows: &mut Relation,
        calls: impl Iterator<Item = &'a mut Expr>,
    ) -> Result<()> {
        let mut computed: IndexMap<Expr, Column> = IndexMap::new();
        for call in calls {
            let Expr::WindowFunction(call) = call else {
                continue;
            };
            let WindowFunctionParams {
                partition_by,
                order_by,
                ..
            } = &mut call.params;
            for key in partition_by
                .iter_mut()
                .chain(order_by.iter_mut().map(|key| &mut key.expr))
            {
                if !matches!(key, Expr::Column(_)) {
                    let entry = computed.entry(key.clone());
                    let column = entry.or_insert_with(|| self.fresh("key"));
                    *key = column.clone().into();
                }
            }
        }

        if !computed.is_empty() {
            let mut exprs = column_exprs(&rows.plan);
            for (key, column) in computed {
                exprs.push(key.alias(column.name));
            }
            *rows = rows.clone().with_plan(|plan| plan.project(exprs))?;
        }
        Ok(())
    }
}

/// The offset of a `RANGE` frame, in the type by which the window steps the one key of its order.
fn range_offset(offset: Typed, keys: &[Typed]) -> Result<ScalarValue> {
    const MICROS_PER_DAY: i64 = 86_400_000_000;
    let [key] = keys else {
        return Err(Error::Plan(
            "a RANGE with an offset needs one key to order by".into(),
        ));
    };
    if !matches!(key.data_type, DataType::Date32 | DataType::Timestamp(..)) {
        if !key.data_type.is_numeric() {
            return Err(Error::Plan(
                "a RANGE with an offset orders by a number, a date or a timestamp".into(),
            ));
        }
        return offset_value(offset.cast(&key.data_type)?);
    }

    let is_months = stored(&offset.data_type) == MONTHS;
    let is_days = offset.data_type.is_integer();
    let amount = if is_days { offset } else { offset.count()? };
    let count = Typed::literal(offset_value(amount)?)
        .as_integer()
        .unwrap_or(0);
    let (months, days, micros) = if is_months {
        (count, 0, 0)
    } else if is_days {
        (0, count, 0)
    } else {
        (0, count / MICROS_PER_DAY, count % MICROS_PER_DAY)
    };
    let narrow = |count: i64| {
        i32::try_from(count).map_err(|_| Error::Plan("the offset of a RANGE is too large".into()))
    };
    let interval = IntervalMonthDayNano::new(narrow(months)?, narrow(days)?, micros * 1000);
    Ok(ScalarValue::IntervalMonthDayNano(Some(interval)))
}

/// The value of the constant offset of a `RANGE`, which must not be null.
fn offset_value(offset: Typed) -> Result<ScalarValue> {
    match fold_constant(offset.expr)?.as_literal() {
        Some(value) if !value.is_null() => Ok(value.clone()),
        _ => Err(Error::Plan("the offset of a RANGE must not be null".into())),
    }
}

/// The specification of `window`, with whatever it takes from the `named` windows.
fn window_spec(
    window: &ast::WindowType,
    named: &[ast::NamedWindowDefinition],
) -> Result<ast::WindowSpec> {
    match window {
        ast::WindowType::NamedWindow(name) => named_window_spec(name, named),
        ast::WindowType::WindowSpec(spec) => merged_with_base(spec, named),
    }
}

/// The specification of the window called `name`. Its definition may use any other of `named`.
fn named_window_spec(
    name: &ast::Ident,
    named: &[ast::NamedWindowDefinition],
) -> Result<ast::WindowSpec> {
    let position = named
        .iter()
        .position(|known| known.0.value.eq_ignore_ascii_case(&name.value))
        .ok_or_else(|| Error::Plan(format!("unknown window '{name}'")))?;
    // Leaving the window itself out makes a cycle end in an error.
    let others = [&named[..position], &named[position + 1..]].concat();
    match &named[position].1 {
        ast::NamedWindowExpr::NamedWindow(name) => named_window_spec(name, &others),
        ast::NamedWindowExpr::WindowSpec(spec) => merged_with_base(spec, &others),
    }
}

/// Merges `spec` with the named window that it builds on, if there is one.
fn merged_with_base(
    spec: &ast::WindowSpec,
    named: &[ast::NamedWindowDefinition],
) -> Result<ast::WindowSpec> {
    let Some(base_name) = &spec.window_name else {
        return Ok(spec.clone());
    };
    let base = named_window_spec(base_name, named)?;
    if !spec.partition_by.is_empty() {
        return Err(Error::Plan(
            "a window that builds on another takes no PARTITION BY of its own".into(),
        ));
    }
    Ok(ast::WindowSpec {
        order_by: [base.order_by, spec.order_by.clone()].concat(),
        window_frame: spec.window_frame.clone().or(base.window_frame),
        ..base
    })
}

/// Whether `frame` starts after all rows, ends before all rows, or starts after the current row and
/// ends before it.
fn ends_before_it_starts(frame: &WindowFrame) -> bool {
    use WindowFrameBound::{Following, Preceding};
    let is_positive = |offset: &ScalarValue| {
        ScalarValue::new_zero(&offset.data_type()).is_ok_and(|zero| *offset > zero)
    };
    match (&frame.start_bound, &frame.end_bound) {
        (Following(offset), _) | (_, Preceding(offset)) if offset.is_null() => true,
        (Following(start), Preceding(end)) => is_positive(start) && is_positive(end),
        _ => false,
    }
}
