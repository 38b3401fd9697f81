//! A large value that all tasks read.

use std::{
    fmt,
    ops::{Deref, Range},
    sync::Arc,
};

use fatwood_shuffle::{
    Codec,
    internal::{decode_value, encode_value},
};
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{
    Context, Error, Record, Result,
    executor::current_task,
    lineage::{Attachment, Values, is_packing, with_packer},
    protocol::{Lease, Topic, new_shared_id},
};

/// A read-only value, of which each process holds one copy. Cloning the handle is cheap, and the
/// last one frees it.
///
/// Pass it as the state of a `_with` method.
pub struct Broadcast<T>(Arc<Shared<T>>);

struct Shared<T> {
    id: u64,
    value: T,
    /// A lease for each context whose executors may have copies.
    leases: Mutex<Vec<Lease>>,
}

/// A broadcast as it is encoded. A stage's state only names the broadcast. Anywhere else, as in a
/// record, its value is written out.
#[derive(Serialize, Deserialize)]
enum Form<T> {
    Value(T),
    Attached { id: u64, attachment: usize },
}

impl Context {
    /// Shares `value` with the tasks of any number of steps and jobs.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// let wanted = cx.broadcast(std::collections::HashSet::from([2, 3, 5]));
    /// assert_eq!(cx.range(0..5, 2).filter_with(wanted, |wanted, x| wanted.contains(x)).collect()?, [2, 3]);
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    pub fn broadcast<T: Record>(&self, value: T) -> Broadcast<T> {
        Broadcast::new(value)
    }
}

impl<T: Record> Broadcast<T> {
    fn new(value: T) -> Self {
        Self(Arc::new(Shared {
            id: new_shared_id(),
            value,
            leases: Mutex::default(),
        }))
    }

    /// Attaches the value to the package that this thread is making.
    fn attach(&self) -> Form<&T> {
        with_packer(|packer| {
            let id = self.0.id;
            let mut leases = self.0.leases.lock();
            if !leases.iter().any(|lease| lease.is_with(&packer.executors)) {
                leases.retain(|lease| !lease.is_void());
                leases.push(Lease::everywhere(&packer.executors, id));
            }
            Form::Attached {
                id,
                attachment: packer.attach(Attachment::Values(self.0.clone())),
            }
        })
    }

    /// This executor's copy of a broadcast, which the first task to need it asks the driver for.
    fn fetch(id: u64, attachment: usize) -> Result<Self> {
        let task = current_task().ok_or_else(|| Error::Invalid("the broadcast is gone".into()))?;
        let remote = task.remote();
        remote.executor.copy(id, || {
            let range = 0..1;
            let bytes = remote.ask(Topic::Values { attachment, range })?;
            Ok(Self::new(decode_value(&bytes, task.resources().codec)?))
        })
    }
}

impl<T: Record> Values for Shared<T> {
    fn encode(&self, _: Range<usize>, codec: Codec) -> Result<Vec<u8>> {
        Ok(encode_value(&self.value, codec)?)
    }
}

impl<T: Record> Serialize for Broadcast<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let form = if is_packing() {
            self.attach()
        } else {
            Form::Value(&self.0.value)
        };
        form.serialize(serializer)
    }
}

impl<'de, T: Record> Deserialize<'de> for Broadcast<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Form::deserialize(deserializer)? {
            Form::Value(value) => Ok(Self::new(value)),
            Form::Attached { id, attachment } => {
                Self::fetch(id, attachment).map_err(de::Error::custom)
            }
        }
    }
}

impl<T> Deref for Broadcast<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> Clone for Broadcast<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: fmt::Debug> fmt::Debug for Broadcast<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Broadcast").field(&self.0.value).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::{thread, time::Duration};

    use super::*;

    #[test]
    fn it_keeps_nothing_of_contexts_that_have_ended() {
        let shared = Broadcast::new(7_i64);
        for _ in 0..3 {
            let cx = Context::builder()
                .master("local-strict[1]")
                .build()
                .unwrap();
            let read = cx
                .range(0..1, 1)
                .map_with(shared.clone(), |shared, _| **shared);
            assert_eq!(read.collect().unwrap(), [7]);
            drop(read);

            let executors = Arc::downgrade(cx.driver().executors().unwrap());
            drop(cx);
            // The thread that ended the job may still be in the driver.
            for _ in 0..3000 {
                if executors.strong_count() == 0 {
                    break;
                }
                thread::sleep(Duration::from_millis(10));
            }
            assert_eq!(executors.strong_count(), 0);
            assert_eq!(shared.0.leases.lock().len(), 1);
        }
    }
}
