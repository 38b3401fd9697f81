//! Keeping a dataset's records, in the cache of RDDs.

use fatwood_core::{Rdd, Record, internal::Site};
use parking_lot::Mutex;

use crate::Dataset;

impl<T: Record> Dataset<T> {
    /// A dataset of the same records, which are computed when they are first used, and kept until the
    /// last dataset over them is dropped. What does not fit in memory is kept on disk.
    ///
    /// The types of cached records can never change, so their first use infers them from all the data.
    #[doc(alias = "persist")]
    #[track_caller]
    pub fn cache(&self) -> Self {
        let site = Site::here("cache");
        let source = self.clone();
        let kept: Mutex<Option<Rdd<T>>> = Mutex::new(None);
        self.deferred(move || {
            let mut kept = kept.lock();
            if let Some(records) = &*kept {
                return Ok(records.clone());
            }
            let records = source.try_rdd()?;
            // A step of its own is cached, since `Rdd::cache` would mark an RDD of the program's.
            let cached = site.around(|| records.map_batches("cache", (), |(), chunk| Ok(chunk)));
            Ok(kept.insert(cached.cache()).clone())
        })
    }
}
