//! The plain shuffle that every wide step is built on.

use std::sync::Arc;

use fatwood_shuffle::internal::{RecordWriter, decode_records};

use crate::{
    Error, Rdd, Record, Result,
    executor::Task,
    lineage::{Reducers, Shuffle, ShuffleReader},
    rdd::{Chunks, Code, Recipe, State},
    step::Site,
};

impl<T: Record> Rdd<T> {
    /// A shuffle that sends each record where a router says. `make_router` makes a task's router,
    /// given the number of reducers.
    ///
    /// `is_positional` says that what a reducer gets depends on the order of the input.
    pub(in crate::rdd) fn route<S: State, R: FnMut(&T) -> usize>(
        &self,
        site: &Site,
        reducers: Reducers,
        is_positional: bool,
        state: S,
        make_router: impl Fn(S, &Task, usize) -> Result<R> + Send + Sync + 'static,
    ) -> Arc<Shuffle> {
        let state = (state, Code::new(make_router));
        Shuffle::new(
            self,
            site.clone(),
            reducers,
            is_positional,
            state,
            |(state, make_router), chunks, task, reducers, output| {
                let mut route = make_router(state, task, reducers)?;
                let mut records = RecordWriter::new(reducers, task.resources());
                for chunk in chunks {
                    for record in &chunk? {
                        let reducer = route(record);
                        if reducer >= reducers {
                            let message =
                                format!("the partitioner chose {reducer} of 0..{reducers}");
                            return Err(Error::Invalid(message));
                        }
                        records.push(reducer, record, output)?;
                    }
                }
                Ok(records.finish(output)?)
            },
        )
    }

    /// What each reducer of `shuffle` was sent, in the order of the map tasks.
    pub(in crate::rdd) fn received(recipe: Recipe, shuffle: Arc<Shuffle>) -> Self {
        recipe.build(shuffle.reader(), |shuffle, partition, task| {
            Ok(records_for(&shuffle, partition, task))
        })
    }

    /// Sends each `group` of neighbouring partitions, whole and in order, to one reducer.
    ///
    /// `fixes_order` says that later steps rely on the order in which the records were stored.
    pub(in crate::rdd) fn move_partitions(
        &self,
        site: Site,
        reducers: Reducers,
        group: usize,
        fixes_order: bool,
    ) -> Self {
        let shuffle = self.route(&site, reducers, fixes_order, group, |group, task, _| {
            let reducer = task.partition() / group;
            Ok(move |_: &T| reducer)
        });
        Self::received(shuffle.recipe(site), shuffle)
    }
}

/// The records that a shuffle holds for `reducer`, in the order of the map tasks.
pub(super) fn records_for<T: Record>(
    shuffle: &ShuffleReader,
    reducer: usize,
    task: &Task,
) -> Chunks<T> {
    let blocks = shuffle.read(None, reducer..reducer + 1, task);
    Chunks::new(task, blocks.map(|block| Ok(decode_records(&block?)?)))
}
