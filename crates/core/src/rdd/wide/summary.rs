//! A small fact about a whole RDD, such as the bounds of a sort, that every task of a later stage reads.
//!
//! It is ordinary lineage: one task gathers each partition's part, and keeps its result in a shuffle. So it is lazy, is
//! computed once, and is recovered like anything else.

use std::{marker::PhantomData, sync::Arc};

use super::exchange::records_for;
use crate::{
    Rdd, Record, Result,
    execution::Task,
    lineage::{Dependency, Reducers, Shuffle, Site},
    rdd::{Chunks, Code, State},
};

#[derive(Clone)]
pub(in crate::rdd) struct Summary<U>(Arc<Shuffle>, PhantomData<U>);

impl<T: Record> Rdd<T> {
    /// `finish` is given all the records, in order.
    pub(in crate::rdd) fn summarise<S: State, U: Record>(
        &self,
        site: Site,
        state: S,
        finish: impl Fn(&S, Vec<T>) -> Vec<U> + Send + Sync + 'static,
    ) -> Summary<U> {
        let parts = self.gather(&site);
        let whole =
            parts.reader(site.clone()).build((parts, state, Code::new(finish)), |(parts, state, finish), _, task| {
                Ok(Chunks::of(task, finish(&state, records_for(&parts, 0, task).into_vec()?).into_iter()))
            });
        Summary(whole.gather(&site), PhantomData)
    }

    fn gather(&self, site: &Site) -> Arc<Shuffle> {
        self.route(site, Reducers::exactly(1), false, (), |(), _, _| Ok(|_: &T| 0))
    }
}

impl<U: Record> Summary<U> {
    pub fn dependency(&self) -> Dependency {
        self.0.dependency()
    }

    pub fn read(&self, task: &Task) -> Result<Vec<U>> {
        records_for(&self.0, 0, task).into_vec()
    }
}
