//! What ends a stage: each task turns its partition into a value, or into blocks.

use std::{any::Any, sync::Arc};

use fatwood_shuffle::{Codec, internal::encode_value};
use serde::{Serialize, de::DeserializeOwned};

use super::Task;
use crate::{
    Record, Result,
    protocol::{MapSummary, Product, Sealed, StoredBlocks, Unseal},
    step::Site,
};

/// What each task of one stage does.
pub(crate) trait Work: Send + Sync {
    fn run(&self, task: &Task) -> Result<Output>;

    /// The action or the wide step that the work is for.
    fn site(&self) -> &Site;

    /// Encodes the work for a package.
    fn seal(&self, codec: Codec) -> Result<Sealed<Arc<dyn Work>>>;
}

impl<W: Work + Serialize + DeserializeOwned + 'static> Unseal<Arc<dyn Work>> for W {
    fn unseal(self) -> Result<Arc<dyn Work>> {
        Ok(Arc::new(self))
    }
}

/// What a task has made.
pub(crate) enum Output {
    /// An action's value, in the process that computed it.
    Value(Box<dyn Value>),
    /// A map output, or the blocks of a result.
    Blocks(StoredBlocks, MapSummary),
    /// A value or a result, in the form in which it passes between processes.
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
