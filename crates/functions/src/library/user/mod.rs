//! Functions that a program writes in Rust, over serde types.

mod aggregate;
mod foreign;
mod shape;

use std::{fmt::Display, sync::Arc};

pub use aggregate::Aggregator;
pub use aggregate::UserAggregate;
use arrow::array::ArrayRef;
use datafusion_common::Result as Computed;
use datafusion_expr::AggregateUDF;
use fatwood_core::Record;
use fatwood_formats::internal::Code;
pub use foreign::ForeignFunction;
use serde::{Serialize, de::DeserializeOwned};
use shape::Shape;

use super::{CallClauses, pool::take_at};
use crate::{
    Error, Result,
    semantics::{Call, Kernel, Typed},
    types::{self, Zone},
};

/// Turns the arguments and the clauses of a call, in a time zone, into an expression.
type Plan = dyn Fn(Vec<Typed>, &CallClauses, &Zone) -> Result<Typed> + Send + Sync;

/// A scalar or aggregate function that a program has registered, whatever its Rust types.
#[derive(Clone)]
pub struct UserFunction {
    pub is_aggregate: bool,
    plan: Arc<Plan>,
}

impl UserFunction {
    /// The function that applies `function` to `state` and to the arguments in each row.
    #[track_caller]
    pub fn scalar<S: Record, A: DeserializeOwned, R: Serialize + DeserializeOwned, E: Display>(
        name: &str,
        state: S,
        function: impl Fn(&S, A) -> Result<R, E> + Send + Sync + 'static,
    ) -> Result<Self> {
        let state = Arc::new((Shape::of::<A, R>(name)?, state, Code::new(function)));
        let plan = move |arguments: Vec<Typed>, _: &CallClauses, zone: &Zone| {
            let (shape, ..) = &*state;
            let result = types::of(&shape.result, zone);
            let kernel = Kernel::with(&shape.name, result, state.clone(), |state, call| {
                let (shape, state, function) = &**state;
                apply_to_batch(shape, call, |input: A| function(state, input))
            });
            Ok(kernel.call(shape.check(arguments)?))
        };
        Ok(Self {
            is_aggregate: false,
            plan: Arc::new(plan),
        })
    }

    /// The aggregate function in which each group starts from the state `empty`.
    #[track_caller]
    pub fn aggregate<A: Aggregator>(name: &str, empty: A) -> Result<Self> {
        let shape = Shape::of::<A::Input, A::Output>(name)?;
        let plan = move |arguments: Vec<Typed>, over: &CallClauses, zone: &Zone| {
            let result = types::of(&shape.result, zone);
            let aggregate = UserAggregate::of(shape.clone(), result.clone(), empty.clone());
            let function = Arc::new(AggregateUDF::from(aggregate));
            Ok(over.apply(function.into(), shape.check(arguments)?, result))
        };
        Ok(Self {
            is_aggregate: true,
            plan: Arc::new(plan),
        })
    }

    /// Plans a call of this function.
    pub fn call(&self, arguments: Vec<Typed>, over: &CallClauses, zone: &Zone) -> Result<Typed> {
        if over.is_distinct && self.is_aggregate {
            return Err(Error::Plan(
                "not supported: DISTINCT in an aggregate that is written in Rust".into(),
            ));
        }
        (self.plan)(arguments, over, zone)
    }
}

/// Applies a scalar function to each row that has all the arguments that it needs. The other rows
/// are null.
fn apply_to_batch<A: DeserializeOwned, R: Serialize, E: Display>(
    shape: &Shape,
    call: &Call,
    function: impl Fn(A) -> Result<R, E>,
) -> Computed<ArrayRef> {
    let inputs = shape.read::<A>(&call.arrays()?, call.rows)?;
    let results: Result<Vec<R>, E> =
        shape.guard(|| inputs.values.into_iter().map(function).collect())?;
    let results = results.map_err(|cause| shape.failure(cause))?;
    let results = shape.write(&results, &call.result)?;

    // Each row that had an input takes the next result.
    let mut result_positions = 0..;
    let positions = inputs.is_present.values().iter().map(|is_present| {
        if is_present {
            result_positions.next()
        } else {
            None
        }
    });
    take_at(&results, positions)
}
