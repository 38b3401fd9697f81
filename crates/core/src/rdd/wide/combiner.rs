//! The two functions that every aggregation by key comes down to.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::rdd::{Code, State};

/// How values `V` become one combiner `C`.
pub(in crate::rdd) trait Combine<V, C>: State {
    /// Adds a value to a key's combiner, which is `None` at first.
    fn fold(&self, folded: Option<C>, value: V) -> C;

    /// Joins two combiners of one key.
    fn merge(&self, earlier: C, later: C) -> C;
}

/// [`Combine`], from two closures and their state.
#[derive(Serialize, Deserialize)]
#[serde(bound = "S: State, F: Sync + 'static, M: Sync + 'static")]
pub(in crate::rdd) struct Combiner<S, F, M>(Arc<S>, Code<F>, Code<M>);

impl<S, F, M> Combiner<S, F, M> {
    pub fn new<V, C>(state: S, fold: F, merge: M) -> Self
    where
        F: Fn(&S, Option<C>, V) -> C,
        M: Fn(&S, C, C) -> C,
    {
        Self(Arc::new(state), Code::new(fold), Code::new(merge))
    }
}

impl<S, F, M> Clone for Combiner<S, F, M> {
    fn clone(&self) -> Self {
        let Self(state, fold, merge) = self;
        Self(state.clone(), fold.clone(), merge.clone())
    }
}

impl<V, C, S: State, F, M> Combine<V, C> for Combiner<S, F, M>
where
    F: Fn(&S, Option<C>, V) -> C + Send + Sync + 'static,
    M: Fn(&S, C, C) -> C + Send + Sync + 'static,
{
    #[inline]
    fn fold(&self, folded: Option<C>, value: V) -> C {
        let Self(state, fold, _) = self;
        fold(state, folded, value)
    }

    #[inline]
    fn merge(&self, earlier: C, later: C) -> C {
        let Self(state, _, merge) = self;
        merge(state, earlier, later)
    }
}

/// The combiner whose values are their own combiners.
pub(in crate::rdd) fn reducing<S: State, V: 'static>(
    state: S,
    merge: impl Fn(&S, V, V) -> V + Send + Sync + 'static,
) -> impl Combine<V, V> {
    Combiner::new(
        (state, Code::new(merge)),
        |(state, merge), folded, value| match folded {
            Some(folded) => merge(state, folded, value),
            None => value,
        },
        |(state, merge), earlier, later| merge(state, earlier, later),
    )
}

/// The combiner that adds values to a copy of `zero`.
pub(in crate::rdd) fn starting_from<S: State, T, A: State>(
    state: S,
    zero: A,
    add: impl Fn(&S, A, T) -> A + Send + Sync + 'static,
    merge: impl Fn(&S, A, A) -> A + Send + Sync + 'static,
) -> impl Combine<T, A> {
    Combiner::new(
        (state, zero),
        move |(state, zero), folded: Option<A>, record| {
            add(state, folded.unwrap_or_else(|| zero.clone()), record)
        },
        move |(state, _), a, b| merge(state, a, b),
    )
}
