//! Functions over windows, wrapped so that they mean the same in a task as in the plan.
//!
//! An encoded plan loses a window function's `FILTER`, its `IGNORE NULLS`, and whether the
//! optimiser has reversed it. So the first becomes an argument, the second a part of the name, and
//! the third is never allowed.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray},
        compute::{concat, filter},
        datatypes::{DataType, FieldRef},
    },
    common::{Result, ScalarValue},
    functions_window::{lead_lag, nth_value},
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, PartitionEvaluator, Signature, Volatility,
        WindowUDF, WindowUDFImpl,
        function::{AccumulatorArgs, ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs},
    },
    physical_expr::{
        PhysicalExpr,
        aggregate::{AggregateExprBuilder, AggregateFunctionExpr},
    },
};

/// A window function that picks another row's value, such as `lag`, with `IGNORE NULLS` in its
/// name.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ValueWindowFunction {
    name: String,
    inner: Arc<WindowUDF>,
    ignores_nulls: bool,
}

impl ValueWindowFunction {
    pub fn wrap(inner: Arc<WindowUDF>, ignores_nulls: bool) -> Arc<WindowUDF> {
        let suffix = if ignores_nulls { "_ignoring_nulls" } else { "" };
        let name = format!("{}{suffix}", inner.name());
        let picking = Self {
            name,
            inner,
            ignores_nulls,
        };
        Arc::new(picking.into())
    }

    /// Every picking function, with and without `IGNORE NULLS`.
    pub fn all() -> impl Iterator<Item = Arc<WindowUDF>> {
        let functions = [
            lead_lag::lag_udwf(),
            lead_lag::lead_udwf(),
            nth_value::first_value_udwf(),
            nth_value::last_value_udwf(),
            nth_value::nth_value_udwf(),
        ];
        functions.into_iter().flat_map(|function| {
            [false, true].map(|ignores_nulls| Self::wrap(function.clone(), ignores_nulls))
        })
    }
}

impl WindowUDFImpl for ValueWindowFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn expressions(&self, call: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        self.inner.expressions(call)
    }

    fn partition_evaluator(
        &self,
        call: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        let is_reversed = false;
        let call = PartitionEvaluatorArgs::new(
            call.input_exprs(),
            call.input_fields(),
            is_reversed,
            self.ignores_nulls,
        );
        self.inner.partition_evaluator_factory(call)
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.inner.field(call)
    }
}

/// An aggregate over a window's frame, of only the rows for which its last argument holds.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct FilteredAggregate {
    name: String,
    /// The wrapped aggregate, which takes all arguments but the last.
    pub own: Arc<AggregateUDF>,
    signature: Signature,
}

impl FilteredAggregate {
    /// What follows the wrapped aggregate's name in the name of the wrapper.
    pub const SUFFIX: &str = "_where";

    pub fn wrap(aggregate: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
        let framed = Self {
            name: format!("{}{}", aggregate.name(), Self::SUFFIX),
            own: aggregate,
            signature: Signature::user_defined(Volatility::Immutable),
        };
        Arc::new(framed.into())
    }

    /// The call of the wrapped aggregate, without the condition.
    fn inner_call(&self, call: &AccumulatorArgs) -> Result<AggregateFunctionExpr> {
        let arguments = call.exprs[..call.exprs.len() - 1].to_vec();
        AggregateExprBuilder::new(self.own.clone(), arguments)
            .schema(Arc::new(call.schema.clone()))
            .alias(call.name)
            .with_ignore_nulls(call.ignore_nulls)
            .with_distinct(call.is_distinct)
            .build()
    }
}

impl AggregateUDFImpl for FilteredAggregate {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.own.return_type(&types[..types.len() - 1])
    }

    fn default_value(&self, result: &DataType) -> Result<ScalarValue> {
        self.own.default_value(result)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Frame::Running(
            self.inner_call(&call)?.create_accumulator()?,
        )))
    }

    /// Taking a double out of a total does not undo adding it, so such a frame is computed anew for
    /// each row.
    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let aggregate = self.inner_call(&call)?;
        let is_exact = matches!(self.own.name(), "count" | "min" | "max")
            || (self.own.name() == "sum" && !call.return_type().is_floating());
        let frame = if is_exact && !call.is_distinct {
            Frame::Running(aggregate.create_sliding_accumulator()?)
        } else {
            Frame::Recomputed {
                aggregate: aggregate.into(),
                columns: Vec::new(),
            }
        };
        Ok(Box::new(frame))
    }
}

/// The accumulator of a [`FilteredAggregate`] aggregate.
#[derive(Debug)]
enum Frame {
    /// The wrapped aggregate's accumulator, which is updated as the frame moves.
    Running(Box<dyn Accumulator>),
    /// The frame's values, from which the aggregate is computed anew for each row.
    Recomputed {
        aggregate: Box<AggregateFunctionExpr>,
        columns: Vec<ArrayRef>,
    },
}

/// All `arguments` but the last, in only the rows for which the last holds.
fn passing(arguments: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    let (condition, values) = arguments.split_last().expect("there is a condition");
    let condition = condition.as_boolean();
    if condition.true_count() == condition.len() {
        return Ok(values.to_vec());
    }
    values
        .iter()
        .map(|values| Ok(filter(values, condition)?))
        .collect()
}

impl Accumulator for Frame {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let new = passing(arguments)?;
        match self {
            Self::Running(accumulator) => return accumulator.update_batch(&new),
            Self::Recomputed { columns, .. } if columns.is_empty() => *columns = new,
            Self::Recomputed { columns, .. } => {
                *columns = columns
                    .iter()
                    .zip(&new)
                    .map(|(old, new)| concat(&[old, new]))
                    .collect::<Result<_, _>>()?;
            }
        }
        Ok(())
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let old = passing(arguments)?;
        match self {
            Self::Running(accumulator) => return accumulator.retract_batch(&old),
            Self::Recomputed { columns, .. } => {
                for column in columns {
                    let retracted = old[0].len();
                    *column = column.slice(retracted, column.len() - retracted);
                }
            }
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        match self {
            Self::Running(accumulator) => accumulator.evaluate(),
            Self::Recomputed { aggregate, columns } => {
                let mut fresh = aggregate.create_accumulator()?;
                if columns.first().is_some_and(|values| !values.is_empty()) {
                    fresh.update_batch(columns)?;
                }
                fresh.evaluate()
            }
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Running(accumulator) => accumulator.size(),
            Self::Recomputed { columns, .. } => {
                columns.iter().map(Array::get_array_memory_size).sum()
            }
        }
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        unreachable!("a window is computed in one task")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        unreachable!("a window is computed in one task")
    }
}
