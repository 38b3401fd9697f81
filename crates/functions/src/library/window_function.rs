//! The functions that need a window, as a logical plan holds them. They have only a name and a type
//! here, since the window operator computes them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion_common::{Result, internal_err};
use datafusion_expr::{
    PartitionEvaluator, Signature, TypeSignature, Volatility, WindowUDF, WindowUDFImpl,
};
use datafusion_functions_window_common::{
    field::WindowUDFFieldArgs, partition::PartitionEvaluatorArgs,
};

/// A function of a row's place in its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    /// Takes the number of buckets, as a literal.
    Ntile,
    /// Takes a value, an offset and perhaps a default. The last two are literals.
    Lag,
    /// Takes a value, an offset and perhaps a default. The last two are literals.
    Lead,
    FirstValue,
    LastValue,
    /// Takes a value, and a literal position in the frame that counts from 1.
    NthValue,
}

/// A [`WindowFunction`] as DataFusion's logical plan takes it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Definition {
    function: WindowFunction,
    signature: Signature,
}

impl WindowFunction {
    pub fn definition(self) -> Arc<WindowUDF> {
        let any_arguments = vec![TypeSignature::Nullary, TypeSignature::VariadicAny];
        let definition = Definition {
            function: self,
            signature: Signature::one_of(any_arguments, Volatility::Immutable),
        };
        Arc::new(definition.into())
    }

    /// The function that has this `definition`, if it is one of ours.
    pub fn of(definition: &WindowUDF) -> Option<Self> {
        let definition = definition.inner().downcast_ref::<Definition>()?;
        Some(definition.function)
    }
}

impl WindowUDFImpl for Definition {
    fn name(&self) -> &str {
        use WindowFunction::*;
        match self.function {
            RowNumber => "row_number",
            Rank => "rank",
            DenseRank => "dense_rank",
            PercentRank => "percent_rank",
            CumeDist => "cume_dist",
            Ntile => "ntile",
            Lag => "lag",
            Lead => "lead",
            FirstValue => "first_value",
            LastValue => "last_value",
            NthValue => "nth_value",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        use WindowFunction::*;
        let result = match self.function {
            RowNumber | Rank | DenseRank | Ntile => DataType::UInt64,
            PercentRank | CumeDist => DataType::Float64,
            Lag | Lead | FirstValue | LastValue | NthValue => {
                call.input_fields()[0].data_type().clone()
            }
        };
        Ok(Arc::new(Field::new(call.name(), result, true)))
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        internal_err!("the window operator computes {} itself", self.name())
    }
}
