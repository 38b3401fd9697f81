//! The generators of random numbers that Java and Spark use, so that a seed gives their numbers.

use super::hashes::murmur3_of;

/// A source of random bits, from which values are made as `java.util.Random` makes them.
pub(super) trait Bits {
    /// A number of so many random bits, which are at most 32.
    fn next(&mut self, bits: u32) -> u32;

    /// A double from 0 up to, but not including, 1.
    #[inline]
    fn double(&mut self) -> f64 {
        let high = u64::from(self.next(26));
        let low = u64::from(self.next(27));
        (high << 27 | low) as f64 / (1_u64 << 53) as f64
    }

    /// Two independent values of the standard normal distribution, by Marsaglia's polar method.
    fn normal_pair(&mut self) -> [f64; 2] {
        loop {
            let x = 2.0 * self.double() - 1.0;
            let y = 2.0 * self.double() - 1.0;
            let square = x * x + y * y;
            if square < 1.0 && square != 0.0 {
                let factor = (-2.0 * square.ln() / square).sqrt();
                return [x * factor, y * factor];
            }
        }
    }
}

/// The linear congruential generator of `java.util.Random`.
pub(super) struct Congruential(u64);

impl Congruential {
    const MULTIPLIER: u64 = 0x5_deec_e66d;
    const MASK: u64 = (1 << 48) - 1;

    pub fn new(seed: i64) -> Self {
        Self((seed as u64 ^ Self::MULTIPLIER) & Self::MASK)
    }
}

impl Bits for Congruential {
    fn next(&mut self, bits: u32) -> u32 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) & Self::MASK;
        (self.0 >> (48 - bits)) as u32
    }
}

/// Spark's `XORShiftRandom`.
#[derive(Clone)]
pub(super) struct XorShift(u64);

impl XorShift {
    /// The seed with which Scala hashes an array.
    const ARRAY_SEED: u32 = 0x3c07_4a61;

    pub fn new(seed: i64) -> Self {
        let low = murmur3_of(Self::ARRAY_SEED, &seed.to_be_bytes());
        let high = murmur3_of(low, &seed.to_be_bytes());
        Self(u64::from(high) << 32 | u64::from(low))
    }
}

impl Bits for XorShift {
    #[inline]
    fn next(&mut self, bits: u32) -> u32 {
        self.0 ^= self.0 << 21;
        self.0 ^= self.0 >> 35;
        self.0 ^= self.0 << 4;
        (self.0 & ((1 << bits) - 1)) as u32
    }
}
