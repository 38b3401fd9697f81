//! A list that stays on the driver, of which each task reads its own part: splits, or the records
//! of `parallelize`.

use std::{ops::Range, sync::Arc};

use fatwood_shuffle::{
    Codec,
    internal::{decode_value, encode_value},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{About, Attachment, Values, with_packer};
use crate::{
    Record, Result,
    execution::Task,
    rdd::{CHUNK, Chunks},
};

/// How many chunks an executor asks for at a time.
const CHUNKS_ASKED: usize = 32;

#[derive(Clone)]
pub(crate) enum Supply<T> {
    Here(Arc<Vec<T>>),
    Attached(usize),
}

impl<T: Record> Supply<T> {
    pub fn new(items: Vec<T>) -> Self {
        Self::Here(Arc::new(items))
    }

    pub fn item(&self, index: usize, task: &Task) -> Result<T> {
        Ok(self.run(index..index + 1, task)?.remove(0))
    }

    pub fn chunks(self, Range { start, end }: Range<usize>, task: &Task) -> Chunks<T> {
        let reader = task.clone();
        let step = if matches!(self, Self::Here(_)) {
            CHUNK
        } else {
            CHUNKS_ASKED * CHUNK
        };
        let runs = (start..end)
            .step_by(step)
            .map(move |at| at..end.min(at + step));
        Chunks::concat(
            task,
            runs.map(move |run| Ok(Chunks::of(&reader, self.run(run, &reader)?.into_iter()))),
        )
    }

    fn run(&self, run: Range<usize>, task: &Task) -> Result<Vec<T>> {
        match self {
            Self::Here(items) => Ok(items[run].to_vec()),
            Self::Attached(attachment) => Ok(decode_value(
                &task.away().ask(About::Values(*attachment, run))?,
                task.resources().codec,
            )?),
        }
    }
}

impl<T: Record> Values for Vec<T> {
    fn encode(&self, run: Range<usize>, codec: Codec) -> Result<Vec<u8>> {
        Ok(encode_value(&self[run], codec)?)
    }
}

impl<T: Record> Serialize for Supply<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self::Here(items) = self else {
            unreachable!("an executor sends no stage")
        };
        with_packer(|packer| packer.attach(Attachment::Values(items.clone()))).serialize(serializer)
    }
}

impl<'de, T> Deserialize<'de> for Supply<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        usize::deserialize(deserializer).map(Self::Attached)
    }
}
