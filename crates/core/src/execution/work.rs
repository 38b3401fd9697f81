//! What ends a stage: each task turns its partition into a value, or into blocks.

use std::{any::Any, sync::Arc};

use fatwood_formats::internal::Function;
use fatwood_shuffle::{
    Codec,
    internal::{MapWriter, encode_value},
};
use serde::{Deserialize, Serialize};

use super::Task;
use crate::{
    Record, Result,
    lineage::{Reducers, Site},
    rdd::{Chunks, State, Upstream},
    remote::{Held, MapSummary, Product, Sealed, Unseal},
};

pub(crate) trait Work: Send + Sync {
    fn run(&self, task: &Task) -> Result<Output>;

    fn site(&self) -> &Site;

    fn seal(&self, codec: Codec) -> Result<Sealed<Arc<dyn Work>>>;
}

/// What a task has made.
pub(crate) enum Output {
    Value(Box<dyn Value>),
    Blocks(Held, MapSummary),
    /// It is on its way between processes.
    Product(Product),
}

/// A task's result, whatever its type.
pub(crate) trait Value: Any + Send {
    fn encode(&self, codec: Codec) -> Result<Vec<u8>>;
}

impl<R: Record> Value for R {
    fn encode(&self, codec: Codec) -> Result<Vec<u8>> {
        Ok(encode_value(self, codec)?)
    }
}

pub(super) type Evaluation<S, T, R> = fn(S, Chunks<T>, &Task) -> Result<R>;
/// It is given the number of reducers.
pub(crate) type Write<S, T> = fn(S, Chunks<T>, &Task, usize, &mut MapWriter) -> Result<()>;

#[derive(Serialize, Deserialize)]
#[serde(bound = "S: State, T: 'static")]
pub(super) struct Evaluate<S, T, R> {
    pub site: Site,
    pub rdd: Upstream<T>,
    pub state: S,
    pub evaluate: Function<Evaluation<S, T, R>>,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "S: State, T: 'static")]
pub(crate) struct WriteBlocks<S, T> {
    pub site: Site,
    pub rdd: Upstream<T>,
    pub reducers: Reducers,
    pub state: S,
    pub write: Function<Write<S, T>>,
}

impl<S: State, T: 'static, R: Record> Work for Evaluate<S, T, R> {
    fn run(&self, task: &Task) -> Result<Output> {
        let evaluate = || {
            self.evaluate.0(
                self.state.clone(),
                self.rdd.compute(task.partition(), task)?,
                task,
            )
        };
        Ok(Output::Value(Box::new(
            self.site.guard(task.partition(), evaluate)?,
        )))
    }

    fn site(&self) -> &Site {
        &self.site
    }

    fn seal(&self, codec: Codec) -> Result<Sealed<Arc<dyn Work>>> {
        Sealed::new(self, codec)
    }
}

impl<S: State, T: 'static> Work for WriteBlocks<S, T> {
    fn run(&self, task: &Task) -> Result<Output> {
        let blocks = task.write_blocks(|output| {
            let chunks = self.rdd.compute(task.partition(), task)?;
            let reducers = self.reducers.known();
            self.site.guard(task.partition(), || {
                self.write.0(self.state.clone(), chunks, task, reducers, output)
            })
        })?;
        let summary = MapSummary::of(&blocks);
        Ok(Output::Blocks(Held::Here(blocks), summary))
    }

    fn site(&self) -> &Site {
        &self.site
    }

    fn seal(&self, codec: Codec) -> Result<Sealed<Arc<dyn Work>>> {
        Sealed::new(self, codec)
    }
}

impl<W: Work + Serialize + for<'de> Deserialize<'de> + 'static> Unseal<Arc<dyn Work>> for W {
    fn unseal(self) -> Result<Arc<dyn Work>> {
        Ok(Arc::new(self))
    }
}
