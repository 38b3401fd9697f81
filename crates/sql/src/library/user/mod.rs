//! Functions that a program writes in Rust, over serde types.

mod aggregate;
mod shape;

use std::{fmt::Display, sync::Arc};

pub use aggregate::Aggregator;
pub(crate) use aggregate::UserAggregate;
use datafusion::logical_expr::AggregateUDF;
use fatwood_core::Record;
use fatwood_formats::internal::Code;
use serde::{Serialize, de::DeserializeOwned};
use shape::Shape;

use super::{Over, pool::picked_from};
use crate::{
    Error, Result,
    semantics::{Kernel, Typed},
    types::canonical::{self, Zone},
};

type Plan = dyn Fn(Vec<Typed>, &Over, &Zone) -> Result<Typed> + Send + Sync;

#[derive(Clone)]
pub(crate) struct UserFunction {
    pub is_aggregate: bool,
    plan: Arc<Plan>,
}

impl UserFunction {
    pub fn scalar<S: Record, A: DeserializeOwned, R: Serialize + DeserializeOwned, E: Display>(
        name: &str,
        state: S,
        function: impl Fn(&S, A) -> Result<R, E> + Send + Sync + 'static,
    ) -> Result<Self> {
        let state = Arc::new((Shape::of::<A, R>(name)?, state, Code::new(function)));
        let plan = move |arguments: Vec<Typed>, _: &Over, zone: &Zone| {
            let kernel = Kernel::with(
                &state.0.name,
                canonical::of(&state.0.result, zone),
                state.clone(),
                |state, call| {
                    let (shape, state, function) = &**state;
                    let (inputs, is_present) = shape.read::<A>(&call.arrays()?, call.rows)?;
                    let results: Result<Vec<R>, E> = inputs
                        .into_iter()
                        .map(|input| function(state, input))
                        .collect();
                    let results = shape.write(
                        &results.map_err(|cause| shape.failure(cause))?,
                        &call.result,
                    )?;
                    let mut next = 0..;
                    picked_from(
                        &results,
                        is_present
                            .values()
                            .iter()
                            .map(|is_present| if is_present { next.next() } else { None }),
                    )
                },
            );
            Ok(kernel.call(state.0.check(arguments)?))
        };
        Ok(Self {
            is_aggregate: false,
            plan: Arc::new(plan),
        })
    }

    pub fn aggregate<A: Aggregator>(name: &str, empty: A) -> Result<Self> {
        let shape = Shape::of::<A::Input, A::Output>(name)?;
        let plan = move |arguments: Vec<Typed>, over: &Over, zone: &Zone| {
            let result = canonical::of(&shape.result, zone);
            let function = Arc::new(AggregateUDF::from(UserAggregate::of(
                shape.clone(),
                result.clone(),
                empty.clone(),
            )));
            Ok(over.apply(function.into(), shape.check(arguments)?, result))
        };
        Ok(Self {
            is_aggregate: true,
            plan: Arc::new(plan),
        })
    }

    pub fn call(&self, arguments: Vec<Typed>, over: &Over, zone: &Zone) -> Result<Typed> {
        if over.is_distinct && self.is_aggregate {
            return Err(Error::Plan(
                "not supported: DISTINCT in an aggregate that is written in Rust".into(),
            ));
        }
        (self.plan)(arguments, over, zone)
    }
}
