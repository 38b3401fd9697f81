//! A small fact about a whole RDD, such as the bounds of a sort, that every task of a later stage reads.
//!
//! It is ordinary lineage: one task gathers each partition's part, and keeps its result in a shuffle. So it is lazy, is
//! computed once, and is recovered like anything else.

use std::{marker::PhantomData, sync::Arc};

use serde::{Deserialize, Serialize};

use super::exchange::records_for;
use crate::{
    Rdd, Record, Result,
    execution::Task,
    lineage::{Dependency, Reducers, Shuffle, ShuffleReader, Site},
    rdd::{Chunks, Code, State},
};

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::rdd) struct Summary<U>(ShuffleReader, PhantomData<U>);

impl<T: Record> Rdd<T> {
    /// `finish` is given all the records, in order. A step that reads the summary needs the dependency.
    pub(in crate::rdd) fn summarise<S: State, U: Record>(
        &self,
        site: Site,
        state: S,
        finish: impl Fn(&S, Vec<T>) -> Vec<U> + Send + Sync + 'static,
    ) -> (Dependency, Summary<U>) {
        let parts = self.gather(&site);
        let whole = parts.recipe(site.clone()).build(
            (parts.reader(), state, Code::new(finish)),
            |(parts, state, finish), _, task| {
                Ok(Chunks::of(task, finish(&state, records_for(&parts, 0, task).into_vec()?).into_iter()))
            },
        );
        let whole = whole.gather(&site);
        (whole.dependency(), Summary(whole.reader(), PhantomData))
    }

    fn gather(&self, site: &Site) -> Arc<Shuffle> {
        self.route(site, Reducers::exactly(1), false, (), |(), _, _| Ok(|_: &T| 0))
    }
}

impl<U: Record> Summary<U> {
    pub fn read(&self, task: &Task) -> Result<Vec<U>> {
        records_for(&self.0, 0, task).into_vec()
    }
}
