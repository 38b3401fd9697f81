//! The largest, the smallest, or a random few. Each task keeps only its best, so nothing is
//! shuffled.

use std::cmp::Ordering;

use crate::{
    Rdd, Record, Result,
    rdd::{Code, narrow::seeded, wide::total_order},
    step::Site,
};

impl<T: Record> Rdd<T> {
    /// The `count` largest records, largest first. NaN is larger than any number.
    #[doc(alias = "max")]
    #[track_caller]
    pub fn top(&self, count: usize) -> Result<Vec<T>>
    where
        T: PartialOrd,
    {
        self.best(Site::here("top"), count, |a, b| total_order(b, a))
    }

    /// The `count` records with the largest keys, largest first. Of equal ones, the earlier win.
    ///
    /// To give the closure state, pair each record with its key by [`map_with`](Self::map_with)
    /// first.
    #[track_caller]
    pub fn top_by_key<K: PartialOrd>(
        &self,
        count: usize,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        self.best(Site::here("top_by_key"), count, move |a, b| {
            total_order(&key(b), &key(a))
        })
    }

    /// The `count` smallest records, smallest first.
    #[doc(alias = "takeOrdered", alias = "min")]
    #[track_caller]
    pub fn take_ordered(&self, count: usize) -> Result<Vec<T>>
    where
        T: PartialOrd,
    {
        self.best(Site::here("take_ordered"), count, total_order)
    }

    /// `count` different records, or all if there are fewer, chosen evenly and in a random order.
    #[doc(alias = "takeSample")]
    #[track_caller]
    pub fn take_sample(&self, count: usize, seed: u64) -> Result<Vec<T>> {
        let sample = self.draw(Site::here("take_sample"), count, seed)?;
        Ok(sample.records)
    }

    /// `count` records, each chosen evenly from all. It is empty only if the RDD is.
    #[track_caller]
    pub fn take_sample_with_replacement(&self, count: usize, seed: u64) -> Result<Vec<T>> {
        let sample = self.draw(Site::here("take_sample_with_replacement"), count, seed)?;
        if sample.population == 0 {
            return Ok(Vec::new());
        }

        let mut random = seeded(seed, usize::MAX);
        let mut picks = Vec::with_capacity(count);
        let mut used = 0;
        for _ in 0..count {
            // A pick repeats an earlier one, or else is the next of the shuffled rest.
            let position = random.usize(..sample.population).min(used);
            if position == used {
                used += 1;
            }
            picks.push(sample.records[position].clone());
        }
        Ok(picks)
    }

    /// Samples `count` records, by giving each record a random ticket and keeping the smallest
    /// tickets.
    fn draw(&self, site: Site, count: usize, seed: u64) -> Result<Sample<T>> {
        let by_ticket = |a: &(u64, T), b: &(u64, T)| a.0.cmp(&b.0);
        let parts = self.run(site, (count, seed), move |&(count, seed), chunks, task| {
            let mut random = seeded(seed, task.partition());
            let mut best = Best::new(count, by_ticket);
            let total = chunks.fold_records(0, |total: usize, record| {
                best.offer((random.u64(..), record));
                total + 1
            })?;
            Ok((best.finish(), total))
        })?;

        let mut best = Best::new(count, by_ticket);
        let mut population = 0;
        for (ticketed_records, total) in parts {
            population += total;
            for ticketed in ticketed_records {
                best.offer(ticketed);
            }
        }
        let records = best
            .finish()
            .into_iter()
            .map(|(_, record)| record)
            .collect();
        Ok(Sample {
            records,
            population,
        })
    }

    /// The first `count` records in the order of `compare`.
    fn best(
        &self,
        site: Site,
        count: usize,
        compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let compare = Code::new(compare);
        let parts = self.run(
            site,
            (count, compare.clone()),
            |(count, compare), chunks, _| {
                let mut best = Best::new(*count, &**compare);
                chunks.fold_records((), |(), record| best.offer(record))?;
                Ok(best.finish())
            },
        )?;

        let mut best = Best::new(count, &*compare);
        for record in parts.into_iter().flatten() {
            best.offer(record);
        }
        Ok(best.finish())
    }
}

/// Records that were chosen at random, none of them twice.
struct Sample<T> {
    /// The chosen records, in a random order.
    records: Vec<T>,
    /// How many records they were chosen from.
    population: usize,
}

/// The first `count` records in an order. It lets twice that many gather, and then drops the worse
/// half.
struct Best<T, F> {
    kept: Vec<T>,
    count: usize,
    compare: F,
    /// Whether the first `count` are sorted, so that the last of them is the one to beat.
    has_threshold: bool,
}

impl<T, F: Fn(&T, &T) -> Ordering> Best<T, F> {
    fn new(count: usize, compare: F) -> Self {
        Self {
            kept: Vec::new(),
            count,
            compare,
            has_threshold: false,
        }
    }

    #[inline]
    fn offer(&mut self, record: T) {
        if self.count == 0 {
            return;
        }
        if self.has_threshold && (self.compare)(&record, &self.kept[self.count - 1]).is_ge() {
            return;
        }
        self.kept.push(record);
        if self.kept.len() / 2 >= self.count {
            self.trim();
        }
    }

    fn trim(&mut self) {
        self.kept.sort_by(&self.compare);
        self.kept.truncate(self.count);
        self.has_threshold = true;
    }

    fn finish(mut self) -> Vec<T> {
        self.trim();
        self.kept
    }
}
