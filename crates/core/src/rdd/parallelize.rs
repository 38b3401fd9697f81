//! An RDD of the program's own values.

use std::sync::Arc;

use super::{CHUNK, Chunks, Rdd, Recipe, Record};
use crate::{Context, lineage::Partitions};

impl Context {
    /// Cuts `items` into `partitions` runs of nearly equal length.
    #[track_caller]
    pub fn parallelize<T: Record>(&self, items: impl IntoIterator<Item = T>, partitions: usize) -> Rdd<T> {
        let items: Arc<Vec<T>> = Arc::new(items.into_iter().collect());
        let recipe = Recipe { partitions: Partitions::Fixed(partitions), ..Recipe::new("parallelize", Vec::new()) };
        recipe.build(self, move |partition, task| {
            let items = items.clone();
            let bound = |partition: usize| (items.len() as u128 * partition as u128 / partitions as u128) as usize;
            let (start, end) = (bound(partition), bound(partition + 1));
            Ok(Chunks::new(
                task,
                (start..end).step_by(CHUNK).map(move |at| Ok(items[at..end.min(at + CHUNK)].to_vec())),
            ))
        })
    }
}
