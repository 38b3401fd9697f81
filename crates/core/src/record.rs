//! The values that can pass between tasks and processes.

use serde::{Serialize, de::DeserializeOwned};

/// A value that can leave the task that made it: through a shuffle, into the cache, or as the
/// result of an action.
///
/// Derive `Clone`, `Serialize` and `Deserialize` to have it.
pub trait Record: Clone + Send + Sync + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Sync + Serialize + DeserializeOwned + 'static> Record for T {}
