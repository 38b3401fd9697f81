//! A small fact about a whole RDD, such as the bounds of a sort, that the tasks of a later stage
//! read.
//!
//! It is ordinary lineage: one task gathers each partition's part, and keeps its result in a
//! shuffle. So it is lazy, is computed once, and is recovered like anything else.

use std::{marker::PhantomData, sync::Arc};

use serde::{Deserialize, Serialize};

use super::exchange::records_for;
use crate::{
    Rdd, Record, Result,
    executor::Task,
    lineage::{Dependency, Reducers, Shuffle, ShuffleReader},
    rdd::{Chunks, Code, State},
    step::Site,
};

/// A task's handle to a summary, of which every task reads all the items.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::rdd) struct Summary<U>(ShuffleReader, PhantomData<U>);

/// A summary with one item for each partition, so that no task reads those of the others.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::rdd) struct Shares<U>(ShuffleReader, PhantomData<U>);

impl<T: Record> Rdd<T> {
    /// A summary that `finish` makes of all the records, in order. A step that reads the summary
    /// needs the dependency.
    pub(in crate::rdd) fn summarise<S: State, U: Record>(
        &self,
        site: Site,
        state: S,
        finish: impl Fn(&S, Vec<T>) -> Vec<U> + Send + Sync + 'static,
    ) -> (Dependency, Summary<U>) {
        let whole = self.in_one_task(&site, state, finish).gather(&site);
        (whole.dependency(), Summary(whole.reader(), PhantomData))
    }

    /// [`summarise`](Self::summarise), for a `finish` that gives one item for each of this RDD's
    /// partitions.
    pub(in crate::rdd) fn summarise_each<U: Record>(
        &self,
        site: Site,
        finish: impl Fn(Vec<T>) -> Vec<U> + Send + Sync + 'static,
    ) -> (Dependency, Shares<U>) {
        let numbered = self.in_one_task(&site, (), move |(), all| {
            finish(all).into_iter().enumerate().collect()
        });
        let reducers = Reducers::inherited(None, &[self.node()]);
        let shares = numbered.route(&site, reducers, false, (), |(), _, _| {
            Ok(|(partition, _): &(usize, U)| *partition)
        });
        (shares.dependency(), Shares(shares.reader(), PhantomData))
    }

    /// An RDD of one partition, which holds what `finish` makes of all the records.
    fn in_one_task<S: State, U: Record>(
        &self,
        site: &Site,
        state: S,
        finish: impl Fn(&S, Vec<T>) -> Vec<U> + Send + Sync + 'static,
    ) -> Rdd<U> {
        let parts = self.gather(site);
        let state = (parts.reader(), state, Code::new(finish));
        let recipe = parts.recipe(site.clone());
        recipe.build(state, |(parts, state, finish), _, task| {
            let records = records_for(&parts, 0, task).into_vec()?;
            Ok(Chunks::of(task, finish(&state, records).into_iter()))
        })
    }

    /// A shuffle that sends every record to one reducer.
    fn gather(&self, site: &Site) -> Arc<Shuffle> {
        self.route(site, Reducers::exactly(1), false, (), |(), _, _| {
            Ok(|_: &T| 0)
        })
    }
}

impl<U: Record> Summary<U> {
    /// All the items of the summary.
    pub fn read(&self, task: &Task) -> Result<Vec<U>> {
        records_for(&self.0, 0, task).into_vec()
    }
}

impl<U: Record> Shares<U> {
    /// The item of one partition.
    pub fn read(&self, partition: usize, task: &Task) -> Result<U> {
        let mut shares: Vec<(usize, U)> = records_for(&self.0, partition, task).into_vec()?;
        let (_, share) = shares.pop().expect("each partition has a share");
        Ok(share)
    }
}
