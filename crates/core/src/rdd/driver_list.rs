//! A list that stays on the driver, of which each task reads its own part: splits, or the records
//! of `parallelize`.

use std::{ops::Range, sync::Arc};

use fatwood_shuffle::{
    Codec,
    internal::{decode_value, encode_value},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{CHUNK, Chunks};
use crate::{
    Record, Result,
    executor::Task,
    lineage::{Attachment, Values, with_packer},
    protocol::Topic,
};

/// How many chunks an executor asks for at a time.
const CHUNKS_IN_A_REQUEST: usize = 32;

/// A handle on a list that the driver keeps.
#[derive(Clone)]
pub(crate) enum DriverList<T> {
    /// The list itself, in the driver's process.
    Here(Arc<Vec<T>>),
    /// The list itself, which is so small that it goes whole into each package. That spares each task
    /// a question.
    Small(Arc<Vec<T>>),
    /// On an executor, the position of the list among the attachments of its package.
    Attached(usize),
}

/// A [`DriverList`] as it stands in a package.
#[derive(Serialize, Deserialize)]
enum Packed<T> {
    Whole(Arc<Vec<T>>),
    Attached(usize),
}

impl<T: Record> DriverList<T> {
    pub fn new(items: Vec<T>) -> Self {
        Self::Here(Arc::new(items))
    }

    pub fn item(&self, index: usize, task: &Task) -> Result<T> {
        let mut items = self.items(index..index + 1, task)?;
        Ok(items.remove(0))
    }

    /// The items in `range`, which are copied or fetched only as they are read.
    pub fn chunks(self, range: Range<usize>, task: &Task) -> Chunks<T> {
        let step = match self {
            Self::Here(_) | Self::Small(_) => CHUNK,
            Self::Attached(_) => CHUNKS_IN_A_REQUEST * CHUNK,
        };
        let end = range.end;
        let reader = task.clone();
        let parts = range.step_by(step).map(move |start| {
            let items = self.items(start..end.min(start + step), &reader)?;
            Ok(Chunks::of(&reader, items.into_iter()))
        });
        Chunks::concat(task, parts)
    }

    fn items(&self, range: Range<usize>, task: &Task) -> Result<Vec<T>> {
        match *self {
            Self::Here(ref items) | Self::Small(ref items) => Ok(items[range].to_vec()),
            Self::Attached(attachment) => {
                let bytes = task.remote().ask(Topic::Values { attachment, range })?;
                Ok(decode_value(&bytes, task.resources().codec)?)
            }
        }
    }
}

impl<T: Record> Values for Vec<T> {
    fn encode(&self, range: Range<usize>, codec: Codec) -> Result<Vec<u8>> {
        Ok(encode_value(&self[range], codec)?)
    }
}

impl<T: Record> Serialize for DriverList<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let packed = match self {
            Self::Here(items) => {
                let values = Attachment::Values(items.clone());
                Packed::Attached(with_packer(|packer| packer.attach(values)))
            }
            Self::Small(items) => Packed::Whole(items.clone()),
            Self::Attached(_) => unreachable!("an executor sends no stage"),
        };
        packed.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for DriverList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Packed::deserialize(deserializer)? {
            Packed::Whole(items) => Self::Small(items),
            Packed::Attached(attachment) => Self::Attached(attachment),
        })
    }
}
