//! A total that tasks add to. Each attempt keeps its own sum, which counts only if the attempt
//! does.

use std::{
    any::Any,
    collections::BTreeMap,
    fmt,
    ops::AddAssign,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use fatwood_shuffle::Codec;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{
    Context, Record, Result,
    executor::{current_task, with_updates},
    protocol::{Receipt, Sealed, SealedUpdate, Standing, Unseal, Update},
};

/// The live accumulators of this process, so that one that has been encoded can be found again.
static LIVE: Mutex<BTreeMap<u64, Weak<dyn Any + Send + Sync>>> = Mutex::new(BTreeMap::new());

/// Fewer recent sums than this are not worth settling.
const FEW_SUMS: usize = 64;

/// A total that tasks add to and the program reads. Cloning the handle is cheap.
///
/// Each task counts once, however often it is retried or recomputed. Two tasks that compute the
/// same uncached partition, as two actions do, both count.
pub struct Accumulator<V>(Arc<Shared<V>>);

struct Shared<V> {
    id: u64,
    /// The total of what counts for good. `None` on an executor, where a task can only add.
    settled: Option<Mutex<V>>,
    /// The sums of tasks whose stage may yet be run again. They have their own lock, under which no
    /// code of the user's runs.
    recent: Mutex<Vec<TaskSum<V>>>,
    /// How many recent sums were left when they were last settled.
    left_unsettled: AtomicUsize,
}

/// What one running attempt has added so far.
struct AttemptSum<V> {
    accumulator: Arc<Shared<V>>,
    sum: V,
}

/// What the accepted attempt of one task has added.
struct TaskSum<V> {
    receipt: Receipt,
    sum: V,
}

impl Context {
    /// A total that starts at `start`. For a maximum or a set, give a type of your own its own
    /// `+=`.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// let odd = cx.accumulator(0_i64);
    /// cx.range(0..10, 3).for_each_with(odd.clone(), |odd, x| odd.add(x % 2))?;
    /// assert_eq!(odd.value(), 5);
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[doc(
        alias = "longAccumulator",
        alias = "doubleAccumulator",
        alias = "collectionAccumulator"
    )]
    pub fn accumulator<V: Record + AddAssign>(&self, start: V) -> Accumulator<V> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let shared = Shared::new(NEXT_ID.fetch_add(1, Relaxed), Some(start));
        LIVE.lock()
            .insert(shared.id, Arc::<Shared<V>>::downgrade(&shared));
        Accumulator(shared)
    }
}

impl<V: Record + AddAssign> Accumulator<V> {
    /// Adds to the total. On any thread but a task's own, that counts at once.
    ///
    /// # Panics
    /// On such a thread in an executor process, where the value would be lost.
    pub fn add(&self, value: V) {
        let outside_task = with_updates(value, |updates, value| {
            for update in updates.iter_mut() {
                let update: &mut dyn Any = &mut **update;
                if let Some(so_far) = update.downcast_mut::<AttemptSum<V>>()
                    && so_far.accumulator.id == self.0.id
                {
                    so_far.sum += value;
                    return;
                }
            }
            updates.push(self.new_update(value));
        });
        if let Some(value) = outside_task {
            *self.settled() += value;
        }
    }

    /// The total of all the tasks that have counted so far.
    ///
    /// # Panics
    /// In an executor process, which does not know it.
    pub fn value(&self) -> V {
        self.settle(|settled, recent| {
            let mut total = settled.clone();
            for task in recent {
                total += task.sum.clone();
            }
            total
        })
    }

    /// Takes the total out, and starts again from nothing.
    #[doc(hidden)]
    pub fn take(&self) -> V
    where
        V: Default,
    {
        let mut total = std::mem::take(&mut *self.settled());
        let recent = std::mem::take(&mut *self.0.recent.lock());
        for task in recent {
            if !matches!(task.receipt.standing(), Standing::Withdrawn) {
                total += task.sum;
            }
        }
        total
    }

    /// Folds in the sums that count for good, and shows `read` that total and the sums that may yet
    /// be withdrawn.
    fn settle<R>(&self, read: impl FnOnce(&V, &[TaskSum<V>]) -> R) -> R {
        let mut settled = self.settled();
        let recent = std::mem::take(&mut *self.0.recent.lock());
        let mut unsettled = Vec::new();
        for task in recent {
            match task.receipt.standing() {
                Standing::Counted => unsettled.push(task),
                Standing::Final => *settled += task.sum,
                Standing::Withdrawn => {}
            }
        }
        let outcome = read(&settled, &unsettled);
        self.0.left_unsettled.store(unsettled.len(), Relaxed);
        self.0.recent.lock().append(&mut unsettled);
        outcome
    }

    fn settled(&self) -> MutexGuard<'_, V> {
        let Some(settled) = &self.0.settled else {
            panic!(
                "on a cluster a task can only add to an accumulator, and only on the task's own \
                 thread"
            );
        };
        settled.lock()
    }

    /// An attempt's addition of `sum` to this accumulator.
    fn new_update(&self, sum: V) -> Box<dyn Update> {
        self.prune();
        let accumulator = self.0.clone();
        Box::new(AttemptSum { accumulator, sum })
    }

    /// Keeps a total that nobody reads from growing with the number of tasks. It waits until the
    /// recent sums have doubled, so that a long stage, whose sums all stay, is not walked for each
    /// task.
    fn prune(&self) {
        let recent = self.0.recent.lock().len();
        if recent >= FEW_SUMS.max(2 * self.0.left_unsettled.load(Relaxed)) {
            self.settle(|_, _| ());
        }
    }
}

impl<V: Record + AddAssign> Update for AttemptSum<V> {
    fn commit(self: Box<Self>, receipt: Receipt) -> Box<dyn Any + Send> {
        let Self { accumulator, sum } = *self;
        accumulator.recent.lock().push(TaskSum { receipt, sum });
        Box::new(accumulator)
    }

    fn seal(&self, codec: Codec) -> Result<SealedUpdate> {
        let sent = SentSum {
            accumulator: self.accumulator.id,
            sum: self.sum.clone(),
        };
        Sealed::new(&sent, codec)
    }
}

/// An attempt's sum on its way from an executor to the driver.
#[derive(Serialize, Deserialize)]
struct SentSum<V> {
    accumulator: u64,
    sum: V,
}

impl<V: Record + AddAssign> Unseal<Option<Box<dyn Update>>> for SentSum<V> {
    fn unseal(self) -> Result<Option<Box<dyn Update>>> {
        let accumulator = find::<V>(self.accumulator);
        Ok(accumulator.map(|accumulator| accumulator.new_update(self.sum)))
    }
}

/// The accumulator of this process that has this `id`, unless it has been dropped.
fn find<V: Record>(id: u64) -> Option<Accumulator<V>> {
    let live = LIVE.lock().get(&id)?.upgrade()?;
    let shared = live.downcast().ok()?;
    Some(Accumulator(shared))
}

impl<V> Shared<V> {
    fn new(id: u64, start: Option<V>) -> Arc<Self> {
        Arc::new(Self {
            id,
            settled: start.map(Mutex::new),
            recent: Mutex::default(),
            left_unsettled: AtomicUsize::new(0),
        })
    }
}

impl<V> Drop for Shared<V> {
    fn drop(&mut self) {
        if self.settled.is_some() {
            LIVE.lock().remove(&self.id);
        }
    }
}

impl<V> Clone for Accumulator<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V> fmt::Debug for Accumulator<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Accumulator({})", self.0.id)
    }
}

impl<V> Serialize for Accumulator<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.id.serialize(serializer)
    }
}

impl<'de, V: Record> Deserialize<'de> for Accumulator<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = u64::deserialize(deserializer)?;
        match current_task() {
            Some(_) => Ok(Self(Shared::new(id, None))),
            None => find(id).ok_or_else(|| de::Error::custom("the accumulator is gone")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    /// The sums come three at a time, so their number is never seen to be a round one.
    #[test]
    fn a_total_that_nobody_reads_does_not_grow_with_its_jobs() {
        let cx = Context::builder().master("local[3]").build().unwrap();
        let total = cx.accumulator(0);
        let together = Arc::new(Barrier::new(3));
        for _ in 0..200 {
            let together = together.clone();
            let add = move |total: &Accumulator<i64>, _| {
                total.add(1);
                together.wait();
            };
            cx.range(0..3, 3).for_each_with(total.clone(), add).unwrap();
        }
        assert!(total.0.recent.lock().len() < FEW_SUMS + 3);
        assert_eq!(total.value(), 600);
    }
}
