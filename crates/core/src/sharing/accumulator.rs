//! A total that tasks add to. Each attempt keeps its own sum, which counts only if the attempt does.

use std::{
    any::Any,
    collections::BTreeMap,
    fmt,
    ops::AddAssign,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{
    Context, Record,
    execution::{Receipt, Standing, Update, with_updates},
};

/// The live accumulators of this process, so that one that has been encoded can be found again.
static LIVE: Mutex<BTreeMap<u64, Weak<dyn Any + Send + Sync>>> = Mutex::new(BTreeMap::new());

/// A total that tasks add to and the program reads. Cloning the handle is cheap.
///
/// Each task counts once, however often it is retried or recomputed. Two tasks that compute the same uncached partition,
/// as two actions do, both count.
pub struct Accumulator<V>(Arc<Shared<V>>);

struct Shared<V> {
    id: u64,
    settled: Mutex<V>,
    /// The sums of tasks whose stage may yet be run again. It has its own lock, under which no code of the user's runs.
    recent: Mutex<Vec<(Receipt, V)>>,
}

/// One attempt's sum.
struct Sum<V>(Arc<Shared<V>>, V);

impl Context {
    /// A total that starts at `start`. For a maximum or a set, give a type of your own its own `+=`.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// let odd = cx.accumulator(0_i64);
    /// cx.range(0..10, 3).for_each_with(odd.clone(), |odd, x| odd.add(x % 2))?;
    /// assert_eq!(odd.value(), 5);
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[doc(alias = "longAccumulator", alias = "doubleAccumulator", alias = "collectionAccumulator")]
    pub fn accumulator<V: Record + AddAssign>(&self, start: V) -> Accumulator<V> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let shared =
            Arc::new(Shared { id: NEXT_ID.fetch_add(1, Relaxed), settled: start.into(), recent: Mutex::default() });
        LIVE.lock().insert(shared.id, Arc::<Shared<V>>::downgrade(&shared));
        Accumulator(shared)
    }
}

impl<V: Record + AddAssign> Accumulator<V> {
    /// Adds to it. On any thread but a task's own, that counts at once.
    pub fn add(&self, value: V) {
        let outside = with_updates(value, |updates, value| {
            let mut sums =
                updates.iter_mut().filter_map(|update| (&mut **update as &mut dyn Any).downcast_mut::<Sum<V>>());
            match sums.find(|sum| sum.0.id == self.0.id) {
                Some(Sum(_, sum)) => *sum += value,
                None => {
                    self.settle();
                    updates.push(Box::new(Sum(self.0.clone(), value)));
                }
            }
        });
        if let Some(value) = outside {
            *self.0.settled.lock() += value;
        }
    }

    /// The total of all the tasks that have counted so far.
    pub fn value(&self) -> V {
        let mut settled = self.0.settled.lock();
        let mut recent = std::mem::take(&mut *self.0.recent.lock());
        recent.retain(|(receipt, _)| receipt.standing() != Standing::Withdrawn);
        recent
            .extract_if(.., |(receipt, _)| receipt.standing() == Standing::Final)
            .for_each(|(_, sum)| *settled += sum);
        let mut total = settled.clone();
        recent.iter().for_each(|(_, sum)| total += sum.clone());
        self.0.recent.lock().append(&mut recent);
        total
    }

    /// Keeps a total that nobody reads from growing with the number of tasks.
    fn settle(&self) {
        let recent = self.0.recent.lock().len();
        if recent >= 64 && recent.is_power_of_two() {
            self.value();
        }
    }
}

impl<V: Record> Update for Sum<V> {
    fn commit(self: Box<Self>, receipt: Receipt) -> Box<dyn Any + Send> {
        self.0.recent.lock().push((receipt, self.1));
        Box::new(self.0)
    }
}

impl<V> Drop for Shared<V> {
    fn drop(&mut self) {
        LIVE.lock().remove(&self.id);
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
        let found = LIVE.lock().get(&id).and_then(Weak::upgrade);
        found
            .and_then(|found| found.downcast().ok())
            .map(Self)
            .ok_or_else(|| de::Error::custom("the accumulator is gone"))
    }
}
