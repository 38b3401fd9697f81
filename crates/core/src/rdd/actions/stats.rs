//! The count, mean, spread and range of numbers, in one pass.

use serde::{Deserialize, Serialize};

use crate::{Rdd, Result, rdd::wide::total_order, step::Site};

/// A number that [`Rdd::stats`] can describe.
pub trait Number: Send + 'static {
    /// The nearest double.
    fn to_f64(&self) -> f64;
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Number for $number {
            fn to_f64(&self) -> f64 {
                *self as f64
            }
        }
    )*};
}

numbers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize f32 f64);

/// A description of some numbers. What is undefined, such as the mean of none, is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[doc(alias = "StatCounter")]
pub struct Stats {
    count: u64,
    sum: f64,
    /// The sum of squared distances from the mean. Unlike a sum of squares, it survives a large
    /// mean.
    spread: f64,
    min: f64,
    max: f64,
}

impl<T: Number> Rdd<T> {
    /// The numbers' count, sum, mean, variance and range, computed in doubles.
    #[doc(alias = "mean", alias = "stdev", alias = "variance")]
    #[track_caller]
    pub fn stats(&self) -> Result<Stats> {
        let parts = self.run(Site::here("stats"), (), |(), mut chunks, _| {
            chunks.try_fold(Stats::of::<T>(&[]), |stats, chunk| {
                Ok(stats.merge(Stats::of(&chunk?)))
            })
        })?;
        Ok(parts.into_iter().fold(Stats::of::<T>(&[]), Stats::merge))
    }
}

impl Stats {
    fn of<T: Number>(numbers: &[T]) -> Self {
        let values = || numbers.iter().map(T::to_f64);
        let sum = values().fold(0.0, |sum, value| sum + value);
        let mean = sum / numbers.len() as f64;
        Self {
            count: numbers.len() as u64,
            sum,
            spread: values().map(|value| (value - mean).powi(2)).sum(),
            min: values().min_by(total_order).unwrap_or(f64::NAN),
            max: values().max_by(total_order).unwrap_or(f64::NAN),
        }
    }

    /// The description of both sets of numbers together.
    fn merge(self, other: Self) -> Self {
        if self.count == 0 {
            return other;
        }
        if other.count == 0 {
            return self;
        }

        let count = self.count + other.count;
        // What the distance between the two means adds to the spread.
        let between = (self.mean() - other.mean()).powi(2) * self.count as f64 * other.count as f64
            / count as f64;
        Self {
            count,
            sum: self.sum + other.sum,
            spread: self.spread + other.spread + between,
            min: std::cmp::min_by(self.min, other.min, total_order),
            max: std::cmp::max_by(self.max, other.max, total_order),
        }
    }

    /// How many numbers there are.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The sum of the numbers.
    pub fn sum(&self) -> f64 {
        self.sum
    }

    /// The mean of the numbers.
    pub fn mean(&self) -> f64 {
        self.sum / self.count as f64
    }

    /// The smallest number.
    pub fn min(&self) -> f64 {
        self.min
    }

    /// The largest number. NaN is larger than any other.
    pub fn max(&self) -> f64 {
        self.max
    }

    /// The variance of the numbers, taken as a whole population.
    pub fn variance(&self) -> f64 {
        self.spread / self.count as f64
    }

    /// The variance of the population that the numbers are a sample of.
    #[doc(alias = "sampleVariance")]
    pub fn sample_variance(&self) -> f64 {
        self.spread / self.count.saturating_sub(1) as f64
    }

    /// The square root of the [`variance`](Self::variance).
    pub fn stdev(&self) -> f64 {
        self.variance().sqrt()
    }

    /// The square root of the [`sample_variance`](Self::sample_variance).
    #[doc(alias = "sampleStdev")]
    pub fn sample_stdev(&self) -> f64 {
        self.sample_variance().sqrt()
    }
}
