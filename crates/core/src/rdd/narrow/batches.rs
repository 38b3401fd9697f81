//! What the structured API builds its typed steps from.

use crate::{Context, Error, Rdd, Record, Result, lineage::Partitions, rdd::Recipe, step::Site};

impl<T: Send + 'static> Rdd<T> {
    /// What `f` makes of each chunk.
    #[doc(hidden)]
    #[track_caller]
    pub fn map_batches<S: Record, U: Send + 'static>(
        &self,
        name: &str,
        state: S,
        f: impl Fn(&S, Vec<T>) -> Result<Vec<U>> + Send + Sync + 'static,
    ) -> Rdd<U> {
        self.map_chunks(self.narrow(Site::here(name)), state, f)
    }
}

impl Context {
    /// An RDD whose every action gives this error.
    #[doc(hidden)]
    #[track_caller]
    pub fn failed<T: 'static>(&self, error: Error) -> Rdd<T> {
        let fail = move |_: &[usize]| Err(error.clone());
        let recipe = Recipe::new(self, Site::here("rdd"), Vec::new())
            .partitions(Partitions::Computed(Box::new(fail)));
        recipe.build((), |(), _, _| unreachable!("it has no partitions"))
    }
}
