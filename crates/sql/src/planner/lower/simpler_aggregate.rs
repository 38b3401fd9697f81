//! Leaves to a projection above an aggregate what follows from the aggregate's other results.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::Result;
use fatwood_execution::plan::{Aggregate, AggregateCall, Level, Operator};
use fatwood_functions::{
    expr::{Expr, Operation},
    library::{AggregateFunction, Quantiles, Statistic},
    semantics::{Arithmetic, sum},
};

use super::select::projected;
use crate::planner::node::{Kind, Node};

/// So many sums of one value plus constants are worth replacing, by the four aggregates that serve them all.
const MIN_SHIFTED_SUMS: usize = 4;

/// The node that gives the results of `aggregate` over `input`, which have the columns of `schema`.
pub(super) fn aggregated(input: Node, aggregate: Aggregate, schema: SchemaRef) -> Result<Node> {
    let dependent_keys: Vec<bool> = aggregate
        .keys
        .iter()
        .map(|key| is_dependent(key, &aggregate, &input.schema))
        .collect();
    let shifted = shifted_sums(&aggregate.calls);
    let mut quantiles = shared_quantiles(&aggregate.calls);
    let is_simple = !dependent_keys.contains(&true)
        && shifted.iter().all(Option::is_none)
        && quantiles.is_empty();
    if is_simple || !aggregate.sets.is_empty() {
        return Ok(Kind::Operator(Operator::Aggregate(aggregate)).over(vec![input], schema));
    }

    let mut simpler = Aggregate {
        keys: Vec::new(),
        calls: Vec::new(),
        ..aggregate.clone()
    };
    for (key, &is_dependent) in aggregate.keys.iter().zip(&dependent_keys) {
        if !is_dependent {
            simpler.keys.push(key.clone());
        }
    }
    let position_of = |wanted: &Expr| {
        simpler
            .keys
            .iter()
            .position(|key| key == wanted)
            .expect("it is a key")
    };
    let mut values = Vec::new();
    for (key, is_dependent) in aggregate.keys.iter().zip(dependent_keys) {
        values.push(if is_dependent {
            key.renumbered(|column| position_of(&Expr::Column(column)))
        } else {
            Expr::Column(position_of(key))
        });
    }
    for (position, (call, shifted)) in aggregate.calls.iter().zip(shifted).enumerate() {
        values.push(match shifted {
            Some(shifted) => shifted.derived_from(&mut simpler, &input.schema)?,
            None if let Some((all, items)) = quantiles.remove(&position) => {
                let own = Quantiles::kernel_keeping(items, call.result_type()?);
                Expr::call(own, vec![result_of(all, &mut simpler)])
            }
            None => result_of(call.clone(), &mut simpler),
        });
    }

    let mut fields = Vec::new();
    for key in &simpler.keys {
        fields.push(key.field(&input.schema));
    }
    for call in &simpler.calls {
        fields.push(Field::new(call.function.name(), call.result_type()?, true));
    }
    let groups = Kind::Operator(Operator::Aggregate(simpler))
        .over(vec![input], Arc::new(Schema::new(fields)));
    projected(groups, values, schema)
}

/// Whether `key` is computed from columns that are keys themselves, so that it tells no groups apart.
fn is_dependent(key: &Expr, aggregate: &Aggregate, input: &Schema) -> bool {
    // One group may have both zeros of a float, which a function can tell apart.
    let is_exact_key = |&column: &usize| {
        let data_type = input.field(column).data_type();
        aggregate.keys.contains(&Expr::Column(column))
            && !data_type.is_floating()
            && !data_type.is_nested()
    };
    let columns = key.columns();
    key.as_column().is_none()
        && !columns.is_empty()
        && !key.is_volatile()
        && columns.iter().all(is_exact_key)
}

/// The column of the results of `aggregate` that has `call`, which is added unless it is there.
fn result_of(call: AggregateCall, aggregate: &mut Aggregate) -> Expr {
    let known = aggregate
        .calls
        .iter()
        .position(|known| *known == call && !known.inputs().any(Expr::is_volatile));
    let position = known.unwrap_or(aggregate.calls.len());
    if known.is_none() {
        aggregate.calls.push(call);
    }
    Expr::Column(aggregate.keys.len() + position)
}

/// For the position of each call that wants quantiles of the same values as another: one call that gives them
/// all, and which items of its result are the call's own.
fn shared_quantiles(calls: &[AggregateCall]) -> HashMap<usize, (AggregateCall, Range<usize>)> {
    let mut by_values: HashMap<_, Vec<(usize, &Quantiles)>> = HashMap::new();
    for (position, call) in calls.iter().enumerate() {
        if let Some(Statistic::Quantiles(quantiles)) = call.function.statistic()
            && !call.inputs().chain(&call.filter).any(Expr::is_volatile)
        {
            let values = (
                &call.arguments,
                &call.filter,
                call.is_distinct,
                quantiles.interpolates,
            );
            by_values
                .entry(values)
                .or_default()
                .push((position, quantiles));
        }
    }

    let mut shared = HashMap::new();
    for peers in by_values.into_values().filter(|peers| peers.len() > 1) {
        let (first, quantiles) = peers[0];
        let mut all = Quantiles::new(quantiles.interpolates, &[]);
        let items: Vec<_> = peers
            .iter()
            .map(|(_, quantiles)| all.extend(quantiles))
            .collect();
        let call = AggregateCall {
            function: Statistic::Quantiles(all).into(),
            ..calls[first].clone()
        };
        for ((position, _), items) in peers.into_iter().zip(items) {
            shared.insert(position, (call.clone(), items));
        }
    }
    shared
}

/// A call of `sum(value + constant)` on integers.
struct ShiftedSum<'a> {
    addition: &'a Operation,
    value: &'a Expr,
    constant: &'a Expr,
}

/// For each of `calls`, the shifted sum that it is, if enough others have the same value.
fn shifted_sums(calls: &[AggregateCall]) -> Vec<Option<ShiftedSum<'_>>> {
    let mut sums: Vec<Option<ShiftedSum>> = calls.iter().map(ShiftedSum::of).collect();
    let values: Vec<&Expr> = sums.iter().flatten().map(|sum| sum.value).collect();
    for sum in &mut sums {
        sum.take_if(|sum| {
            values.iter().filter(|value| **value == sum.value).count() < MIN_SHIFTED_SUMS
        });
    }
    sums
}

impl<'a> ShiftedSum<'a> {
    fn of(call: &'a AggregateCall) -> Option<Self> {
        let is_plain_sum =
            call.function.name() == "sum" && !call.is_distinct && call.filter.is_none();
        if !is_plain_sum || call.input_types != [DataType::Int64] || call.arguments[0].is_volatile()
        {
            return None;
        }
        let (addition, operands) = match call.arguments[0].as_application()? {
            (Operation::Cast { .. }, [narrower]) => narrower.as_application()?,
            whole => whole,
        };
        let (Operation::Call(function), [a, b]) = (addition, operands) else {
            return None;
        };
        let (value, constant) = if a.as_literal().is_some() {
            (b, a)
        } else {
            (a, b)
        };
        let literal = constant.as_literal()?;
        let is_addition = function.as_kernel()?.arithmetic()? == Arithmetic::Add;
        (is_addition && literal.data_type().is_integer() && !literal.is_null()).then_some(Self {
            addition,
            value,
            constant,
        })
    }

    /// The sum as `sum(value) + count(value) * constant`, over calls that are added to `aggregate`.
    fn derived_from(&self, aggregate: &mut Aggregate, input: &Schema) -> Result<Expr> {
        let mut call = |name: &str, argument: Expr| -> Result<Expr> {
            let call = AggregateCall {
                function: AggregateFunction::built_in(name)?,
                input_types: vec![argument.data_type(input)],
                arguments: vec![argument],
                order: Vec::new(),
                filter: None,
                is_distinct: false,
                ignores_nulls: false,
                level: Level::Whole,
            };
            Ok(result_of(call, aggregate))
        };
        let cast = |value: &Expr, to| {
            Expr::apply(Operation::Cast { is_try: false }, vec![value.clone()], to)
        };

        // The sum of the values alone may be too large for a `BIGINT`.
        let total = call("sum", cast(self.value, DataType::Decimal128(20, 0)))?;
        let count = call("count", self.value.clone())?;
        let mut arguments = vec![total, count, cast(self.constant, DataType::Int64)];
        // If adding the constant overflows in any row, it does at one of the extremes.
        for name in ["min", "max"] {
            let operands = vec![call(name, self.value.clone())?, self.constant.clone()];
            arguments.push(Expr::apply(
                self.addition.clone(),
                operands,
                self.constant.data_type(input),
            ));
        }
        Ok(Expr::call(sum::shifted(), arguments))
    }
}
