//! Steps that need only their own partition. A chain of them is one pass in one task.

use std::sync::Arc;

use super::{Chunks, Rdd, Recipe};

impl<T: Send + 'static> Rdd<T> {
    /// Applies `f` to each record.
    #[track_caller]
    pub fn map<U: Send + 'static>(&self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Rdd<U> {
        self.map_chunks("map", move |chunk| chunk.into_iter().map(&f).collect())
    }

    /// Keeps the records for which `keep` is true.
    #[track_caller]
    pub fn filter(&self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Rdd<T> {
        self.map_chunks("filter", move |chunk| chunk.into_iter().filter(&keep).collect())
    }

    /// Replaces each record by all that `f` makes of it.
    #[doc(alias = "flatMap")]
    #[track_caller]
    pub fn flat_map<I>(&self, f: impl Fn(T) -> I + Send + Sync + 'static) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static>,
    {
        self.map_chunks("flat_map", move |chunk| chunk.into_iter().flat_map(&f).collect())
    }

    #[track_caller]
    fn map_chunks<U: Send + 'static>(
        &self,
        name: &str,
        f: impl Fn(Vec<T>) -> Vec<U> + Send + Sync + 'static,
    ) -> Rdd<U> {
        let (parent, f) = (self.clone(), Arc::new(f));
        Recipe::new(name, vec![self.dependency()]).build(self.context(), move |partition, task| {
            let f = f.clone();
            Ok(Chunks::new(task, parent.compute(partition, task)?.map(move |chunk| Ok(f(chunk?)))))
        })
    }
}
