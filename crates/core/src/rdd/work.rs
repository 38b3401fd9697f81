//! The two ways in which a stage over an RDD can end: in a value, or in blocks.

use std::sync::Arc;

use fatwood_formats::internal::Function;
use fatwood_shuffle::{Codec, internal::MapWriter};
use serde::{Deserialize, Serialize};

use super::{Chunks, State, Upstream};
use crate::{
    Record, Result,
    executor::{Output, Task, Work},
    lineage::Reducers,
    protocol::{MapSummary, Sealed, StoredBlocks},
    step::Site,
};

/// A function that turns a state and the records of a partition into a value.
pub(super) type Evaluation<S, T, R> = fn(S, Chunks<T>, &Task) -> Result<R>;

/// A function that writes the records of a partition as blocks. It is given a state, and the number
/// of reducers.
pub(super) type Write<S, T> = fn(S, Chunks<T>, &Task, usize, &mut MapWriter) -> Result<()>;

/// The work of an action: each task gives a value.
#[derive(Serialize, Deserialize)]
#[serde(bound = "S: State, T: 'static, R: 'static")]
pub(super) struct Evaluate<S, T, R> {
    pub site: Site,
    pub rdd: Upstream<T>,
    pub state: S,
    pub evaluate: Function<Evaluation<S, T, R>>,
}

impl<S: State, T: 'static, R: Record> Work for Evaluate<S, T, R> {
    fn run(&self, task: &Task) -> Result<Output> {
        let Function(evaluate) = self.evaluate;
        let value = self.site.guard(task.partition(), || {
            let state = self.state.clone();
            let chunks = self.rdd.compute(task.partition(), task)?;
            evaluate(state, chunks, task)
        })?;
        Ok(Output::Value(Box::new(value)))
    }

    fn site(&self) -> &Site {
        &self.site
    }

    fn seal(&self, codec: Codec) -> Result<Sealed<Arc<dyn Work>>> {
        Sealed::new(self, codec)
    }
}

/// The work of a map stage, or of an action that streams its result: each task gives blocks.
#[derive(Serialize, Deserialize)]
#[serde(bound = "S: State, T: 'static")]
pub(super) struct WriteBlocks<S, T> {
    pub site: Site,
    pub rdd: Upstream<T>,
    pub reducers: Reducers,
    pub state: S,
    pub write: Function<Write<S, T>>,
}

impl<S: State, T: 'static> Work for WriteBlocks<S, T> {
    fn run(&self, task: &Task) -> Result<Output> {
        let Function(write) = self.write;
        let blocks = task.write_blocks(|writer| {
            let chunks = self.rdd.compute(task.partition(), task)?;
            let reducers = self.reducers.known();
            self.site.guard(task.partition(), || {
                write(self.state.clone(), chunks, task, reducers, writer)
            })
        })?;
        let summary = MapSummary::of(&blocks);
        Ok(Output::Blocks(StoredBlocks::Local(blocks), summary))
    }

    fn site(&self) -> &Site {
        &self.site
    }

    fn seal(&self, codec: Codec) -> Result<Sealed<Arc<dyn Work>>> {
        Sealed::new(self, codec)
    }
}
