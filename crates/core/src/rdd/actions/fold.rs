//! Combining all the records into one value. Partitions are merged in order, so a merge need only
//! be associative.

use std::iter;

use crate::{
    Rdd, Record, Result,
    lineage::Reducers,
    rdd::{
        Chunks, Code,
        wide::{Combine, reducing, starting_from},
    },
    step::Site,
};

/// How many values one task of `tree_aggregate` merges, and the caller at the end.
const TREE_FAN_IN: usize = 16;

impl<T: Record> Rdd<T> {
    /// Merges all the records. `None` if there are none.
    #[track_caller]
    pub fn reduce(&self, merge: impl Fn(T, T) -> T + Send + Sync + 'static) -> Result<Option<T>> {
        self.reduce_with((), move |(), a, b| merge(a, b))
    }

    /// [`reduce`](Self::reduce), with state.
    #[track_caller]
    pub fn reduce_with<S: Record>(
        &self,
        state: S,
        merge: impl Fn(&S, T, T) -> T + Send + Sync + 'static,
    ) -> Result<Option<T>> {
        self.combine_all(Site::here("reduce"), false, reducing(state, merge))
    }

    /// [`reduce`](Self::reduce), starting each partition from `zero`. Merging with it must change
    /// nothing.
    #[track_caller]
    pub fn fold(&self, zero: T, merge: impl Fn(T, T) -> T + Send + Sync + 'static) -> Result<T> {
        let combiner = starting_from(
            Code::new(merge),
            zero.clone(),
            |merge, a, b| merge(a, b),
            |merge, a, b| merge(a, b),
        );
        let combined = self.combine_all(Site::here("fold"), false, combiner)?;
        Ok(combined.unwrap_or(zero))
    }
}

impl<T: Send + 'static> Rdd<T> {
    /// Adds each partition's records to a copy of `zero`, and merges those.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// let add = |(sum, count), x| (sum + x, count + 1);
    /// let merge = |a: (i64, i64), b: (i64, i64)| (a.0 + b.0, a.1 + b.1);
    /// assert_eq!(cx.range(1..5, 2).aggregate((0, 0), add, merge)?, (10, 4));
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[track_caller]
    pub fn aggregate<A: Record>(
        &self,
        zero: A,
        add: impl Fn(A, T) -> A + Send + Sync + 'static,
        merge: impl Fn(A, A) -> A + Send + Sync + 'static,
    ) -> Result<A> {
        self.aggregate_with(
            (),
            zero,
            move |(), a, record| add(a, record),
            move |(), a, b| merge(a, b),
        )
    }

    /// [`aggregate`](Self::aggregate), with state.
    #[track_caller]
    pub fn aggregate_with<S: Record, A: Record>(
        &self,
        state: S,
        zero: A,
        add: impl Fn(&S, A, T) -> A + Send + Sync + 'static,
        merge: impl Fn(&S, A, A) -> A + Send + Sync + 'static,
    ) -> Result<A> {
        let combiner = starting_from(state, zero.clone(), add, merge);
        let combined = self.combine_all(Site::here("aggregate"), false, combiner)?;
        Ok(combined.unwrap_or(zero))
    }

    /// [`aggregate`](Self::aggregate) for large values: tasks merge them, 16 at a time, until the
    /// caller gets at most 16.
    #[doc(alias = "treeAggregate", alias = "treeReduce")]
    #[track_caller]
    pub fn tree_aggregate<A: Record>(
        &self,
        zero: A,
        add: impl Fn(A, T) -> A + Send + Sync + 'static,
        merge: impl Fn(A, A) -> A + Send + Sync + 'static,
    ) -> Result<A> {
        self.tree_aggregate_with(
            (),
            zero,
            move |(), a, record| add(a, record),
            move |(), a, b| merge(a, b),
        )
    }

    /// [`tree_aggregate`](Self::tree_aggregate), with state.
    #[track_caller]
    pub fn tree_aggregate_with<S: Record, A: Record>(
        &self,
        state: S,
        zero: A,
        add: impl Fn(&S, A, T) -> A + Send + Sync + 'static,
        merge: impl Fn(&S, A, A) -> A + Send + Sync + 'static,
    ) -> Result<A> {
        let combiner = starting_from(state, zero.clone(), add, merge);
        let combined = self.combine_all(Site::here("tree_aggregate"), true, combiner)?;
        Ok(combined.unwrap_or(zero))
    }

    /// Folds each partition in its task, and merges the results here. If `is_tree`, further stages
    /// merge them first, until at most [`TREE_FAN_IN`] are left. `None` if there are no records.
    pub(super) fn combine_all<A: Record>(
        &self,
        site: Site,
        is_tree: bool,
        combiner: impl Combine<T, A>,
    ) -> Result<Option<A>> {
        let mut parts = self.fold_partitions(site.clone(), combiner.clone());
        let merging = reducing(combiner.clone(), |combiner, a, b| combiner.merge(a, b));
        while is_tree && parts.num_partitions()? > TREE_FAN_IN {
            let reducers = Reducers::exactly(parts.num_partitions()?.div_ceil(TREE_FAN_IN));
            let moved = parts.move_partitions(site.part("shuffle"), reducers, TREE_FAN_IN, false);
            parts = moved.fold_partitions(site.clone(), merging.clone());
        }

        let parts = parts.run(site, (), |(), chunks, _| chunks.into_vec())?;
        let values = parts.into_iter().flatten();
        Ok(values.reduce(|a, b| combiner.merge(a, b)))
    }

    /// One value for each partition that has records.
    fn fold_partitions<A: Record>(&self, site: Site, combiner: impl Combine<T, A>) -> Rdd<A> {
        self.narrow(site).build(
            (self.upstream(), combiner),
            |(parent, combiner), partition, task| {
                let fold = |folded, record| Some(combiner.fold(folded, record));
                let folded = parent.compute(partition, task)?.fold_records(None, fold)?;
                Ok(Chunks::new(task, iter::once(Ok(Vec::from_iter(folded)))))
            },
        )
    }
}
