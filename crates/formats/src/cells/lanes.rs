//! Comparing 64 bytes at a time, with the widest instructions that this processor has.

/// A set of vector instructions. Each method gives a mask with a bit for each byte of `chunk`, the
/// lowest for the first.
pub(crate) trait Lanes: Copy {
    /// Marks the bytes that equal `byte`.
    #[inline(always)]
    fn equal(self, chunk: &[u8; 64], byte: u8) -> u64 {
        chunk.iter().enumerate().fold(0, |bits, (index, &actual)| {
            bits | u64::from(actual == byte) << index
        })
    }

    /// Marks the bytes that are no greater than `byte`.
    #[inline(always)]
    fn at_most(self, chunk: &[u8; 64], byte: u8) -> u64 {
        chunk.iter().enumerate().fold(0, |bits, (index, &actual)| {
            bits | u64::from(actual <= byte) << index
        })
    }
}

/// Work that is compiled once for each set of instructions. `scan`, and every function that it
/// passes the lanes to, must be `#[inline(always)]`.
pub(crate) trait Scanner {
    type Output;

    fn scan(self, lanes: impl Lanes) -> Self::Output;
}

/// The portable fallback, which uses the trait's plain loops.
#[cfg(any(test, not(target_arch = "x86_64")))]
impl Lanes for () {}

/// Runs `scanner` with the portable fallback.
#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn widest<S: Scanner>(scanner: S) -> S::Output {
    scanner.scan(())
}

#[cfg(target_arch = "x86_64")]
pub(crate) use x86::widest;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Lanes, Scanner};

    /// The SSE2 instructions, which every x86-64 processor has.
    #[derive(Clone, Copy)]
    pub(super) struct Sse2;

    /// The AVX2 instructions. A value of this type is made only where the processor has them.
    #[derive(Clone, Copy)]
    struct Avx2;

    /// Runs `scanner` with the widest instructions that this processor has.
    #[inline]
    pub(crate) fn widest<S: Scanner>(scanner: S) -> S::Output {
        #[target_feature(enable = "avx2,bmi1,popcnt")]
        fn wide<S: Scanner>(scanner: S) -> S::Output {
            scanner.scan(Avx2)
        }
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("popcnt")
        {
            // SAFETY: each feature that `wide` enables has just been detected.
            unsafe { wide(scanner) }
        } else {
            scanner.scan(Sse2)
        }
    }

    impl Lanes for Sse2 {
        #[inline(always)]
        fn equal(self, chunk: &[u8; 64], byte: u8) -> u64 {
            let mut bits = 0;
            for (index, lane) in chunk.as_chunks::<16>().0.iter().enumerate() {
                // SAFETY: every x86-64 processor has SSE2, and the unaligned load reads exactly
                // `lane`.
                let mask = unsafe {
                    let bytes = _mm_loadu_si128(lane.as_ptr().cast());
                    let wanted = _mm_set1_epi8(byte as i8);
                    _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, wanted))
                };
                bits |= u64::from(mask as u32) << (16 * index);
            }
            bits
        }

        #[inline(always)]
        fn at_most(self, chunk: &[u8; 64], byte: u8) -> u64 {
            let mut bits = 0;
            for (index, lane) in chunk.as_chunks::<16>().0.iter().enumerate() {
                // SAFETY: every x86-64 processor has SSE2, and the unaligned load reads exactly
                // `lane`.
                let mask = unsafe {
                    let bytes = _mm_loadu_si128(lane.as_ptr().cast());
                    let limit = _mm_set1_epi8(byte as i8);
                    _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_min_epu8(bytes, limit)))
                };
                bits |= u64::from(mask as u32) << (16 * index);
            }
            bits
        }
    }

    impl Lanes for Avx2 {
        #[inline(always)]
        fn equal(self, chunk: &[u8; 64], byte: u8) -> u64 {
            let mut bits = 0;
            for (index, lane) in chunk.as_chunks::<32>().0.iter().enumerate() {
                // SAFETY: `self` shows that the processor has AVX2, and the unaligned load reads
                // exactly `lane`.
                let mask = unsafe {
                    let bytes = _mm256_loadu_si256(lane.as_ptr().cast());
                    let wanted = _mm256_set1_epi8(byte as i8);
                    _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, wanted))
                };
                bits |= u64::from(mask as u32) << (32 * index);
            }
            bits
        }

        #[inline(always)]
        fn at_most(self, chunk: &[u8; 64], byte: u8) -> u64 {
            let mut bits = 0;
            for (index, lane) in chunk.as_chunks::<32>().0.iter().enumerate() {
                // SAFETY: `self` shows that the processor has AVX2, and the unaligned load reads
                // exactly `lane`.
                let mask = unsafe {
                    let bytes = _mm256_loadu_si256(lane.as_ptr().cast());
                    let limit = _mm256_set1_epi8(byte as i8);
                    _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_min_epu8(bytes, limit)))
                };
                bits |= u64::from(mask as u32) << (32 * index);
            }
            bits
        }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    /// A scanner that makes both comparisons.
    #[derive(Clone, Copy)]
    struct Both {
        chunk: [u8; 64],
        byte: u8,
    }

    impl Scanner for Both {
        type Output = [u64; 2];

        fn scan(self, lanes: impl Lanes) -> [u64; 2] {
            [
                lanes.equal(&self.chunk, self.byte),
                lanes.at_most(&self.chunk, self.byte),
            ]
        }
    }

    #[test]
    fn every_width_agrees_with_plain_code() {
        let mut random = fastrand::Rng::with_seed(1);
        for byte in 0..=255 {
            let chunk = std::array::from_fn(|_| if random.bool() { byte } else { random.u8(..) });
            let both = Both { chunk, byte };
            assert_eq!([widest(both), both.scan(x86::Sse2)], [both.scan(()); 2]);
        }
    }
}
