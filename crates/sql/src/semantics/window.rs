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

/// A function that picks another row's value.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Picking {
    name: String,
    own: Arc<WindowUDF>,
    ignores_nulls: bool,
}

impl Picking {
    pub fn wrap(own: Arc<WindowUDF>, ignores_nulls: bool) -> Arc<WindowUDF> {
        let name = format!(
            "{}{}",
            own.name(),
            if ignores_nulls { "_ignoring_nulls" } else { "" }
        );
        Arc::new(
            Self {
                name,
                own,
                ignores_nulls,
            }
            .into(),
        )
    }

    pub fn all() -> impl Iterator<Item = Arc<WindowUDF>> {
        let own = [
            lead_lag::lag_udwf(),
            lead_lag::lead_udwf(),
            nth_value::first_value_udwf(),
            nth_value::last_value_udwf(),
            nth_value::nth_value_udwf(),
        ];
        own.into_iter().flat_map(|own| {
            [false, true].map(|ignores_nulls| Self::wrap(own.clone(), ignores_nulls))
        })
    }
}

impl WindowUDFImpl for Picking {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.own.signature()
    }

    fn expressions(&self, call: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        self.own.expressions(call)
    }

    fn partition_evaluator(
        &self,
        call: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        self.own
            .partition_evaluator_factory(PartitionEvaluatorArgs::new(
                call.input_exprs(),
                call.input_fields(),
                false,
                self.ignores_nulls,
            ))
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.own.field(call)
    }
}

/// An aggregate of those rows of a frame for which its last argument holds.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Framed {
    name: String,
    pub own: Arc<AggregateUDF>,
    signature: Signature,
}

impl Framed {
    pub const SUFFIX: &str = "_where";

    pub fn wrap(own: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
        Arc::new(
            Self {
                name: format!("{}{}", own.name(), Self::SUFFIX),
                own,
                signature: Signature::user_defined(Volatility::Immutable),
            }
            .into(),
        )
    }

    fn own_call(&self, call: &AccumulatorArgs) -> Result<AggregateFunctionExpr> {
        let own = AggregateExprBuilder::new(
            self.own.clone(),
            call.exprs[..call.exprs.len() - 1].to_vec(),
        );
        own.schema(Arc::new(call.schema.clone()))
            .alias(call.name)
            .with_ignore_nulls(call.ignore_nulls)
            .with_distinct(call.is_distinct)
            .build()
    }
}

impl AggregateUDFImpl for Framed {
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
            self.own_call(&call)?.create_accumulator()?,
        )))
    }

    /// Taking a double out of a total does not undo adding it, so such a frame is computed anew for
    /// each row.
    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let own = self.own_call(&call)?;
        let is_exact = matches!(self.own.name(), "count" | "min" | "max")
            || (self.own.name() == "sum" && !call.return_type().is_floating());
        Ok(Box::new(if is_exact && !call.is_distinct {
            Frame::Running(own.create_sliding_accumulator()?)
        } else {
            Frame::Kept(own.into(), Vec::new())
        }))
    }
}

#[derive(Debug)]
enum Frame {
    Running(Box<dyn Accumulator>),
    /// With the frame's values.
    Kept(Box<AggregateFunctionExpr>, Vec<ArrayRef>),
}

fn passing(arguments: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    let (condition, values) = arguments.split_last().expect("there is a condition");
    let (condition, passes_all) = (
        condition.as_boolean(),
        condition.as_boolean().true_count() == condition.len(),
    );
    values
        .iter()
        .map(|values| {
            Ok(if passes_all {
                values.clone()
            } else {
                filter(values, condition)?
            })
        })
        .collect()
}

impl Accumulator for Frame {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let new = passing(arguments)?;
        match self {
            Self::Running(own) => return own.update_batch(&new),
            Self::Kept(_, kept) if kept.is_empty() => *kept = new,
            Self::Kept(_, kept) => {
                *kept = kept
                    .iter()
                    .zip(&new)
                    .map(|(kept, new)| concat(&[kept, new]))
                    .collect::<Result<_, _>>()?
            }
        }
        Ok(())
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let old = passing(arguments)?;
        match self {
            Self::Running(own) => return own.retract_batch(&old),
            Self::Kept(_, kept) => kept
                .iter_mut()
                .for_each(|kept| *kept = kept.slice(old[0].len(), kept.len() - old[0].len())),
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        match self {
            Self::Running(own) => own.evaluate(),
            Self::Kept(own, kept) => {
                let mut fresh = own.create_accumulator()?;
                if kept.first().is_some_and(|values| !values.is_empty()) {
                    fresh.update_batch(kept)?;
                }
                fresh.evaluate()
            }
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Running(own) => own.size(),
            Self::Kept(_, kept) => kept.iter().map(Array::get_array_memory_size).sum(),
        }
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        unreachable!("a window is computed in one task")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        unreachable!("a window is computed in one task")
    }
}
