//! Making a shuffle from an RDD, and an RDD from a shuffle.

use std::sync::Arc;

use fatwood_formats::internal::Function;

use super::{
    Job, Rdd, Recipe, State,
    work::{Write, WriteBlocks},
};
use crate::{
    Context, Result,
    lineage::{Reducers, Shuffle, ShuffleSizes},
    step::Site,
};

impl Shuffle {
    /// A shuffle whose map tasks run `write` over a partition of `rdd`.
    ///
    /// `is_positional` says that what a reducer gets depends on the order of the input.
    pub fn new<T: Send + 'static, S: State>(
        rdd: &Rdd<T>,
        site: Site,
        reducers: Reducers,
        is_positional: bool,
        state: S,
        write: Write<S, T>,
    ) -> Arc<Self> {
        let work = WriteBlocks {
            site,
            rdd: rdd.upstream(),
            reducers: reducers.clone(),
            state,
            write: Function(write),
        };
        Self::of_work(rdd.node().clone(), reducers, is_positional, Arc::new(work))
    }

    /// Starts an RDD that reads the shuffle, with a partition for each reducer.
    pub fn recipe(self: &Arc<Self>, site: Site) -> Recipe {
        let context = Context::of(self.map_side());
        Recipe::new(&context, site, vec![self.dependency()])
    }

    /// Runs whatever map tasks are missing, so that a planner can see what they have written.
    pub fn materialize(self: &Arc<Self>) -> Result<ShuffleSizes> {
        self.map_side().resolve()?;
        if !self.is_complete() {
            Job::run_shuffle(self)?;
        }
        Ok(self.sizes())
    }
}
