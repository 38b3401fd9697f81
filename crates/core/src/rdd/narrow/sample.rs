//! Seeded random samples. A retry draws the same numbers.

use std::{iter, ops::Range};

use fastrand::Rng;
use fatwood_shuffle::internal::hash_partition;

use crate::{
    Error, Rdd, Record,
    lineage::{Partitions, Reducers},
    rdd::{Chunks, Partition, Recipe},
    step::{Determinism, Site},
};

/// The random numbers of one partition. Each partition has its own stream, so that neighbouring
/// seeds share nothing.
pub(in crate::rdd) fn seeded(seed: u64, partition: usize) -> Rng {
    Rng::with_seed(hash_partition(&(seed, partition), usize::MAX) as u64)
}

impl<T: Send + 'static> Rdd<T> {
    /// Keeps each record with the probability `fraction`.
    #[track_caller]
    pub fn sample(&self, fraction: f64, seed: u64) -> Self {
        let is_valid = (0.0..=1.0).contains(&fraction);
        let invalid_argument =
            (!is_valid).then(|| format!("the fraction {fraction} is not from 0 to 1"));
        let recipe = self.sampling(Site::here("sample"), invalid_argument);
        self.keep_draws(recipe, 0.0..fraction, seed)
    }

    /// Repeats each record a random number of times, which is `fraction` on average.
    #[track_caller]
    pub fn sample_with_replacement(&self, fraction: f64, seed: u64) -> Self
    where
        T: Clone,
    {
        let is_valid = (0.0..1e9).contains(&fraction);
        let invalid_argument =
            (!is_valid).then(|| format!("the fraction {fraction} is not from 0 to 1e9"));
        let recipe = self.sampling(Site::here("sample_with_replacement"), invalid_argument);
        recipe.build(
            (self.upstream(), fraction, seed),
            |(parent, fraction, seed), partition, task| {
                // A Poisson process, in which each record lasts for `fraction`.
                let mut random = seeded(seed, partition);
                let mut gap = move || -(1.0 - random.f64()).ln();
                let mut until_next = gap();
                let repeat = move |record| {
                    let mut times = 0;
                    while until_next < fraction {
                        times += 1;
                        until_next += gap();
                    }
                    until_next -= fraction;
                    iter::repeat_n(record, times)
                };
                let records = Partition::new(partition, parent.compute(partition, task)?);
                Ok(Chunks::of(task, records.flat_map(repeat)))
            },
        )
    }

    /// Starts a sampling step. If `invalid_argument` holds a message, every action fails with it.
    fn sampling(&self, site: Site, invalid_argument: Option<String>) -> Recipe {
        let count = move |counts: &[usize]| match &invalid_argument {
            Some(message) => Err(Error::Invalid(message.clone())),
            None => Ok(counts[0]),
        };
        self.narrow(site)
            .positional()
            .keeping_keys()
            .partitions(Partitions::Computed(Box::new(count)))
    }

    /// Draws a number below 1 for each record, and keeps those whose number is in `kept`.
    fn keep_draws(&self, recipe: Recipe, kept: Range<f64>, seed: u64) -> Self {
        recipe.build(
            (self.upstream(), kept, seed),
            |(parent, kept, seed), partition, task| {
                let mut random = seeded(seed, partition);
                let mut keep = move |mut chunk: Vec<T>| {
                    chunk.retain(|_| kept.contains(&random.f64()));
                    chunk
                };
                let chunks = parent.compute(partition, task)?;
                Ok(Chunks::new(
                    task,
                    chunks.map(move |chunk| chunk.map(&mut keep)),
                ))
            },
        )
    }
}

impl<T: Record> Rdd<T> {
    /// Deals each record to exactly one of the parts, with chances in proportion to `weights`.
    ///
    /// The parts must see the records in one order. So if that is not fixed, as after
    /// `reduce_by_key`, they are stored.
    #[doc(alias = "randomSplit")]
    #[track_caller]
    pub fn random_split<const N: usize>(&self, weights: [f64; N], seed: u64) -> [Self; N] {
        let site = Site::here("random_split");
        let total = weights.iter().sum::<f64>();
        let is_valid =
            weights.iter().all(|weight| *weight >= 0.0) && total > 0.0 && total.is_finite();
        let invalid_argument = (!is_valid)
            .then(|| format!("the weights {weights:?} must not be negative, or all zero"));
        let input = if self.node.determinism == Determinism::Ordered {
            self.clone()
        } else {
            let reducers = Reducers::inherited(None, &[&self.node]);
            self.move_partitions(site.part("store"), reducers, 1, true)
        };

        // Every part draws the same numbers, and keeps a range of them that no other part does.
        let mut weight_before = 0.0;
        weights.map(|weight| {
            let kept = weight_before / total..(weight_before + weight) / total;
            weight_before += weight;
            let recipe = input.sampling(site.clone(), invalid_argument.clone());
            input.keep_draws(recipe, kept, seed)
        })
    }
}
