//! Estimating the memory that a stream of values owns, from a sample of them.

/// Small values are sampled once in this many. It is prime, so that periodic data cannot hide.
const MAX_STRIDE: usize = 61;
/// Large values are sampled about once in this many bytes.
const STRIDE_BYTES: usize = 32 << 10;

/// A running estimate of the memory that values own. Each sampled value stands for all since the
/// sample before it.
#[derive(Default)]
pub(super) struct Meter {
    /// The estimate.
    pub bytes: usize,
    since_sample: usize,
    /// How many values there are from the last sample to the next.
    stride: usize,
}

impl Meter {
    /// Counts one value. True if it was sampled, and so changed the estimate.
    #[inline]
    pub fn add(&mut self, size: impl FnOnce() -> usize) -> bool {
        self.since_sample += 1;
        let is_sampled = self.since_sample >= self.stride;
        if is_sampled {
            let size = size();
            self.bytes += size * self.since_sample;
            self.since_sample = 0;
            self.stride = (STRIDE_BYTES / size.max(1)).min(MAX_STRIDE);
        }
        is_sampled
    }
}
