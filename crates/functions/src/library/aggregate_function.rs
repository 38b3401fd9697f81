//! An aggregate function in a physical plan. A program's own travels with its state, a fold or a
//! statistic with its settings, and any other by its name.

use std::sync::Arc;

use datafusion_common::{Result as Computed, not_impl_datafusion_err};
use datafusion_expr::AggregateUDF;
use datafusion_functions_aggregate::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Statistic, UserAggregate, fold::FoldFunction, holistic::Holistic, moments};
use crate::semantics::{checked_sum, nested_extreme};

/// The accumulators that the library's aggregates are made of.
const BUILT_IN: &[fn() -> Arc<AggregateUDF>] = &[
    count::count_udaf,
    checked_sum,
    min_max::min_udaf,
    min_max::max_udaf,
    average::avg_udaf,
    first_last::first_value_udaf,
    first_last::last_value_udaf,
    array_agg::array_agg_udaf,
    || nested_extreme(false),
    || nested_extreme(true),
    approx_distinct::approx_distinct_udaf,
    bit_and_or_xor::bit_and_udaf,
    bit_and_or_xor::bit_or_udaf,
    bit_and_or_xor::bit_xor_udaf,
    correlation::corr_udaf,
    covariance::covar_pop_udaf,
    covariance::covar_samp_udaf,
    moments::kurtosis,
    moments::skewness,
    stddev::stddev_pop_udaf,
    stddev::stddev_udaf,
    variance::var_pop_udaf,
    variance::var_samp_udaf,
];

/// An aggregate function that can be serialized.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AggregateFunction(Arc<AggregateUDF>);

/// The encoded form of an [`AggregateFunction`].
#[derive(Serialize, Deserialize)]
enum Sent {
    Registered(UserAggregate),
    Holistic(Statistic),
    Fold(FoldFunction),
    BuiltIn(String),
}

impl AggregateFunction {
    /// Fails if an executor could not find `function`, so that threads take no other functions than
    /// a cluster does.
    pub fn new(function: &Arc<AggregateUDF>) -> Computed<Self> {
        let inner = function.inner();
        if inner.is::<UserAggregate>() || inner.is::<Holistic>() || inner.is::<FoldFunction>() {
            return Ok(Self(function.clone()));
        }
        Self::built_in(function.name())
    }

    /// The accumulator that has this `name`, such as `count`.
    pub fn built_in(name: &str) -> Computed<Self> {
        BUILT_IN
            .iter()
            .map(|function| function())
            .find(|function| function.name() == name)
            .map(Self)
            .ok_or_else(|| not_impl_datafusion_err!("the aggregate {name}"))
    }

    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// What the function computes, if it is a percentile or the mode.
    pub fn statistic(&self) -> Option<&Statistic> {
        Some(&self.0.inner().downcast_ref::<Holistic>()?.statistic)
    }

    /// Whether the result may depend on the order of the rows.
    pub fn depends_on_order(&self) -> bool {
        !self.0.order_sensitivity().is_insensitive()
    }

    /// The function as DataFusion knows it, which makes its accumulators.
    pub fn definition(&self) -> &Arc<AggregateUDF> {
        &self.0
    }
}

impl From<Statistic> for AggregateFunction {
    fn from(statistic: Statistic) -> Self {
        Self(statistic.function())
    }
}

impl Serialize for AggregateFunction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sent = match self.0.inner().downcast_ref::<UserAggregate>() {
            Some(aggregate) => Sent::Registered(aggregate.copy()),
            None if let Some(statistic) = self.statistic() => Sent::Holistic(statistic.clone()),
            None if let Some(fold) = self.0.inner().downcast_ref::<FoldFunction>() => {
                Sent::Fold(fold.clone())
            }
            None => Sent::BuiltIn(self.name().to_owned()),
        };
        sent.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AggregateFunction {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Sent::deserialize(deserializer)? {
            Sent::Registered(aggregate) => Ok(Self(Arc::new(aggregate.into()))),
            Sent::Holistic(statistic) => Ok(statistic.into()),
            Sent::Fold(fold) => Ok(Self(Arc::new(fold.into()))),
            Sent::BuiltIn(name) => Self::built_in(&name).map_err(de::Error::custom),
        }
    }
}
