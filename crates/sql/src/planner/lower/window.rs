//! Windows. One without partitions gets a sort beneath it here, and any other when stages are cut.

use arrow::datatypes::DataType;
use datafusion_common::{Result, ScalarValue, internal_datafusion_err, internal_err};
use datafusion_expr::{
    self as logical, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
    expr::{AggregateFunctionParams, NullTreatment, WindowFunctionParams},
};
use fatwood_execution::plan::{Bound, Frame, Operator, Pick, Ranking, Window, WindowCall};
use fatwood_functions::{
    expr::{Literal, constant_value},
    library::{AggregateFunction, WindowFunction},
};

use super::{
    Lowerer, Order, Scope,
    aggregate::without_aliases,
    named, read, sorted, types_of,
    window_shortcuts::{beside_totals, partition_totals},
};
use crate::planner::node::{Kind, Node};

impl Lowerer {
    /// Lowers a step whose calls all have the same partitions and the same order.
    pub(super) fn window(&mut self, window: &logical::Window) -> Result<Node> {
        let mut logical_calls = Vec::new();
        for call in &window.window_expr {
            let logical::Expr::WindowFunction(call) = without_aliases(call) else {
                return internal_err!("{call} is no window function");
            };
            logical_calls.push(call);
        }
        let first = &logical_calls[0].params;

        // Without keys, the functions see the rows in the order in which they come.
        let has_keys = !first.partition_by.is_empty() || !first.order_by.is_empty();
        let order = if has_keys { Order::Any } else { Order::Matters };
        let earlier_uses = self.work_table_uses.len();
        let input = self.node(&window.input, order)?;
        let scope = Scope::of(&window.input, &input);
        let partition_by = self.exprs(&first.partition_by, &scope)?;
        let order_by = self.sort_keys(&first.order_by, &scope)?;

        let mut types: Vec<DataType> = types_of(&input.schema).collect();
        let mut calls = Vec::new();
        for call in logical_calls {
            let call = self.window_call(&call.fun, &call.params, &scope)?;
            types.push(match &call {
                WindowCall::Ranking(Ranking::PercentRank | Ranking::CumeDist) => DataType::Float64,
                WindowCall::Ranking(_) => DataType::UInt64,
                WindowCall::Value { value, .. } => value.data_type(&input.schema),
                WindowCall::Aggregate(call, _) => call.result_type()?,
            });
            calls.push(call);
        }

        let schema = named(&window.schema, types);
        let lowered = Window {
            partition_by,
            order_by,
            calls,
        };
        if let Some(totals) = partition_totals(&lowered) {
            let kept = read(&self.add_subplan(input, earlier_uses));
            return beside_totals(kept, lowered.partition_by, totals, schema);
        }
        let input = if lowered.partition_by.is_empty() {
            sorted(input, lowered.order_by.clone(), None)
        } else {
            input
        };
        Ok(Kind::Operator(Operator::Window(lowered)).over(vec![input], schema))
    }

    fn window_call(
        &mut self,
        function: &WindowFunctionDefinition,
        call: &WindowFunctionParams,
        scope: &Scope,
    ) -> Result<WindowCall> {
        let frame = frame(&call.window_frame)?;
        match function {
            WindowFunctionDefinition::AggregateUDF(function) => {
                let call = AggregateFunctionParams {
                    args: call.args.clone(),
                    distinct: call.distinct,
                    filter: call.filter.clone(),
                    order_by: Vec::new(),
                    null_treatment: call.null_treatment,
                };
                let call = self.aggregate_call(AggregateFunction::new(function)?, &call, scope)?;
                Ok(WindowCall::Aggregate(call, frame))
            }
            WindowFunctionDefinition::WindowUDF(definition) => {
                let function = WindowFunction::of(definition).ok_or_else(|| {
                    internal_datafusion_err!("{} is no window function of ours", definition.name())
                })?;
                self.window_function(function, call, frame, scope)
            }
        }
    }

    fn window_function(
        &mut self,
        function: WindowFunction,
        call: &WindowFunctionParams,
        frame: Frame,
        scope: &Scope,
    ) -> Result<WindowCall> {
        let constant = |position: usize| constant_value(call.args[position].clone());
        let integer = |position: usize| i64::try_from(constant(position)?);
        let ranking = |ranking| Ok(WindowCall::Ranking(ranking));
        let pick = match function {
            WindowFunction::RowNumber => return ranking(Ranking::RowNumber),
            WindowFunction::Rank => return ranking(Ranking::Rank),
            WindowFunction::DenseRank => return ranking(Ranking::DenseRank),
            WindowFunction::PercentRank => return ranking(Ranking::PercentRank),
            WindowFunction::CumeDist => return ranking(Ranking::CumeDist),
            WindowFunction::Ntile => return ranking(Ranking::Ntile(integer(0)? as usize)),
            WindowFunction::Lag => Pick::Offset(integer(1)?.saturating_neg()),
            WindowFunction::Lead => Pick::Offset(integer(1)?),
            WindowFunction::FirstValue => Pick::Nth(0, frame),
            WindowFunction::NthValue => Pick::Nth(integer(1)? as usize - 1, frame),
            WindowFunction::LastValue => Pick::Last(frame),
        };

        let value = self.expr(&call.args[0], scope)?;
        let value_type = value.data_type(scope.schema);
        let default = if call.args.len() > 2 {
            constant(2)?.cast_to(&value_type)?
        } else {
            ScalarValue::try_new_null(&value_type)?
        };
        Ok(WindowCall::Value {
            value,
            pick,
            filter: self.exprs(call.filter.as_deref(), scope)?.pop(),
            ignores_nulls: call.null_treatment == Some(NullTreatment::IgnoreNulls),
            default: Literal(default),
        })
    }
}

fn frame(frame: &WindowFrame) -> Result<Frame> {
    Ok(Frame {
        start: bound(&frame.start_bound, frame.units)?,
        end: bound(&frame.end_bound, frame.units)?,
    })
}

fn bound(bound: &WindowFrameBound, units: WindowFrameUnits) -> Result<Bound> {
    let (distance, is_following) = match bound {
        WindowFrameBound::CurrentRow if units == WindowFrameUnits::Rows => {
            return Ok(Bound::Rows(0));
        }
        WindowFrameBound::CurrentRow => return Ok(Bound::Groups(0)),
        WindowFrameBound::Preceding(distance) => (distance, false),
        WindowFrameBound::Following(distance) => (distance, true),
    };
    if distance.is_null() {
        return Ok(Bound::Unbounded);
    }

    let count = || -> Result<i64> {
        let count = i64::try_from(u64::try_from(distance.clone())?).unwrap_or(i64::MAX);
        Ok(if is_following { count } else { -count })
    };
    Ok(match units {
        WindowFrameUnits::Rows => Bound::Rows(count()?),
        WindowFrameUnits::Groups => Bound::Groups(count()?),
        WindowFrameUnits::Range => Bound::Value {
            distance: Literal(distance.clone()),
            is_following,
        },
    })
}
