//! `OVER`: a window's partition, order and frame, and the step that computes over it.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::{DataType, IntervalMonthDayNano},
    common::{Column, ScalarValue},
    logical_expr::{
        Expr, LogicalPlan, SortExpr, Window, WindowFrame, WindowFrameBound, WindowFrameUnits,
        expr::WindowFunctionParams,
    },
};
use indexmap::IndexMap;

use super::{Relation, Resolver, Scope, calls::sorted, group::rewrite};
use crate::{
    Error, Result,
    error::Translate,
    plan::{Step, fold_constant},
    semantics::{Arithmetic, Kernel, Typed},
    syntax::ast,
    types::canonical::{MONTHS, stored},
};

impl Resolver {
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
            let frame = WindowFrame::new((!order.is_empty()).then_some(false));
            return Ok((partition, order, frame));
        };
        let units = WindowFrameUnits::from(*units);
        let mut bound = |bound: &ast::WindowFrameBound| {
            let (ast::WindowFrameBound::Preceding(offset)
            | ast::WindowFrameBound::Following(offset)) = bound
            else {
                return Ok(WindowFrameBound::CurrentRow);
            };
            let offset = match offset {
                None => ScalarValue::UInt64(None),
                Some(offset) if units != WindowFrameUnits::Range => {
                    (self.count(offset)? as u64).into()
                }
                Some(offset) => range_offset(self.constant(offset)?, &keys)?,
            };
            Ok::<_, Error>(if matches!(bound, ast::WindowFrameBound::Preceding(_)) {
                WindowFrameBound::Preceding(offset)
            } else {
                WindowFrameBound::Following(offset)
            })
        };
        let frame = WindowFrame::new_bounds(
            units,
            bound(start_bound)?,
            end_bound
                .as_ref()
                .map_or(Ok(WindowFrameBound::CurrentRow), &mut bound)?,
        );
        if matches!(start_bound, ast::WindowFrameBound::Following(None))
            || matches!(end_bound, Some(ast::WindowFrameBound::Preceding(None)))
        {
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

    /// Those with the same partition and order are computed together.
    pub(super) fn windows(&mut self, rows: &mut Relation, users: Vec<&mut Expr>) -> Result<()> {
        let mut windows: IndexMap<_, IndexMap<Expr, Column>> = IndexMap::new();
        for user in users {
            rewrite(user, |expr| {
                let Expr::WindowFunction(call) = expr else {
                    return Ok(None);
                };
                let together = windows
                    .entry((
                        call.params.partition_by.clone(),
                        call.params.order_by.clone(),
                    ))
                    .or_default();
                Ok(Some(
                    together
                        .entry(expr.clone())
                        .or_insert_with(|| self.fresh(call.fun.name()))
                        .clone()
                        .into(),
                ))
            })?;
        }
        let mut together: Vec<Vec<(Expr, Column)>> =
            windows.into_values().map(Vec::from_iter).collect();
        self.compute_keys(rows, together.iter_mut().flatten().map(|(call, _)| call))?;
        for calls in together {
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

    /// Makes each key of these `calls` a column of which DataFusion knows nothing. It loses track
    /// of an order by expressions, or by columns that it knows to be constant or equal to others.
    fn compute_keys<'a>(
        &mut self,
        rows: &mut Relation,
        calls: impl Iterator<Item = &'a mut Expr>,
    ) -> Result<()> {
        let mut computed: IndexMap<Expr, Column> = IndexMap::new();
        let mut has_keys = false;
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
                has_keys = true;
                if !matches!(key, Expr::Column(_)) {
                    *key = computed
                        .entry(key.clone())
                        .or_insert_with(|| self.fresh("key"))
                        .clone()
                        .into();
                }
            }
        }
        if !computed.is_empty() {
            let present = rows.plan.schema().columns().into_iter().map(Expr::from);
            let all = present.chain(
                computed
                    .into_iter()
                    .map(|(key, column)| key.alias(column.name)),
            );
            *rows = rows.clone().with_plan(|plan| plan.project(all))?;
        }
        if has_keys {
            *rows = rows.clone().under(Step::Opaque);
        }
        Ok(())
    }
}

/// In the type that DataFusion steps the one key by.
fn range_offset(offset: Typed, keys: &[Typed]) -> Result<ScalarValue> {
    const DAY: i64 = 86_400_000_000;
    let [key] = keys else {
        return Err(Error::Plan(
            "a RANGE with an offset needs one key to order by".into(),
        ));
    };
    let value = |offset: Typed| {
        let value = fold_constant(offset.expr)?
            .as_literal()
            .filter(|value| !value.is_null())
            .cloned();
        value.ok_or_else(|| Error::Plan("the offset of a RANGE must not be null".into()))
    };
    if !matches!(key.data_type, DataType::Date32 | DataType::Timestamp(..)) {
        if !key.data_type.is_numeric() {
            return Err(Error::Plan(
                "a RANGE with an offset orders by a number, a date or a timestamp".into(),
            ));
        }
        return value(offset.cast(&key.data_type)?);
    }
    let is_months = stored(&offset.data_type) == MONTHS;
    let is_days = offset.data_type.is_integer();
    let count = Typed::literal(value(if is_days { offset } else { offset.count()? })?)
        .as_integer()
        .unwrap_or(0);
    let (months, days, micros) = if is_months {
        (count, 0, 0)
    } else if is_days {
        (0, count, 0)
    } else {
        (0, count / DAY, count % DAY)
    };
    let narrow = |count: i64| {
        i32::try_from(count).map_err(|_| Error::Plan("the offset of a RANGE is too large".into()))
    };
    Ok(ScalarValue::IntervalMonthDayNano(Some(
        IntervalMonthDayNano::new(narrow(months)?, narrow(days)?, micros * 1000),
    )))
}

/// With whatever it takes from named windows. Each of those may use the ones before it.
fn window_spec(
    window: &ast::WindowType,
    named: &[ast::NamedWindowDefinition],
) -> Result<ast::WindowSpec> {
    let find = |name: &ast::Ident| {
        let position = named
            .iter()
            .position(|known| known.0.value.eq_ignore_ascii_case(&name.value));
        let position = position.ok_or_else(|| Error::Plan(format!("unknown window '{name}'")))?;
        let others = [&named[..position], &named[position + 1..]].concat();
        window_spec(
            &match named[position].1.clone() {
                ast::NamedWindowExpr::NamedWindow(name) => ast::WindowType::NamedWindow(name),
                ast::NamedWindowExpr::WindowSpec(spec) => ast::WindowType::WindowSpec(spec),
            },
            &others,
        )
    };
    match window {
        ast::WindowType::NamedWindow(name) => find(name),
        ast::WindowType::WindowSpec(own) => {
            let Some(base) = own.window_name.as_ref().map(find).transpose()? else {
                return Ok(own.clone());
            };
            if !own.partition_by.is_empty() {
                return Err(Error::Plan(
                    "a window that builds on another takes no PARTITION BY of its own".into(),
                ));
            }
            let order_by = [base.order_by, own.order_by.clone()].concat();
            Ok(ast::WindowSpec {
                order_by,
                window_frame: own.window_frame.clone().or(base.window_frame),
                ..base
            })
        }
    }
}
