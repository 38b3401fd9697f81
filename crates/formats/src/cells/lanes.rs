//! Comparing 64 bytes at a time, with the widest instructions that this processor has.

/// Each method gives a bit for each byte of `chunk`.
pub(crate) trait Lanes: Copy {
    #[inline(always)]
    fn equal(self, chunk: &[u8; 64], byte: u8) -> u64 {
        chunk.iter().enumerate().fold(0, |bits, (index, &found)| {
            bits | u64::from(found == byte) << index
        })
    }

    #[inline(always)]
    fn at_most(self, chunk: &[u8; 64], byte: u8) -> u64 {
        chunk.iter().enumerate().fold(0, |bits, (index, &found)| {
            bits | u64::from(found <= byte) << index
        })
    }
}

/// Work that is compiled once for each width. `scan`, and what it gives the lanes to, must be
/// `#[inline(always)]`.
pub(crate) trait Scanner {
    type Output;

    fn scan(self, lanes: impl Lanes) -> Self::Output;
}

#[cfg(any(test, not(target_arch = "x86_64")))]
impl Lanes for () {}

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

    #[derive(Clone, Copy)]
    pub(super) struct Sse2;

    /// It exists only where the processor has those instructions.
    #[derive(Clone, Copy)]
    struct Avx2;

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
            // SAFETY: the processor has the features.
            unsafe { wide(scanner) }
        } else {
            scanner.scan(Sse2)
        }
    }

    macro_rules! lanes {
        ($name:ty, $width:literal, $load:ident, $repeat:ident, $equal:ident, $least:ident, $mask:ident) => {
            impl Lanes for $name {
                lanes!(equal, $width, $load, $repeat, $mask, |found, byte| $equal(
                    found, byte
                ));
                lanes!(
                    at_most,
                    $width,
                    $load,
                    $repeat,
                    $mask,
                    |found, byte| $equal(found, $least(found, byte))
                );
            }
        };
        ($method:ident, $width:literal, $load:ident, $repeat:ident, $mask:ident, |$found:ident, $byte:ident| $test:expr) => {
            #[inline(always)]
            fn $method(self, chunk: &[u8; 64], byte: u8) -> u64 {
                let mut bits = 0;
                for (index, lane) in chunk.as_chunks::<$width>().0.iter().enumerate() {
                    // SAFETY: `self` shows that the processor has the instructions, and the load
                    // reads exactly `lane`.
                    let found = unsafe {
                        let $found = $load(lane.as_ptr().cast());
                        let $byte = $repeat(byte as i8);
                        $mask($test)
                    };
                    bits |= u64::from(found as u32) << ($width * index);
                }
                bits
            }
        };
    }

    lanes!(
        Sse2,
        16,
        _mm_loadu_si128,
        _mm_set1_epi8,
        _mm_cmpeq_epi8,
        _mm_min_epu8,
        _mm_movemask_epi8
    );
    lanes!(
        Avx2,
        32,
        _mm256_loadu_si256,
        _mm256_set1_epi8,
        _mm256_cmpeq_epi8,
        _mm256_min_epu8,
        _mm256_movemask_epi8
    );
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[derive(Clone, Copy)]
    struct Both([u8; 64], u8);

    impl Scanner for Both {
        type Output = [u64; 2];

        fn scan(self, lanes: impl Lanes) -> [u64; 2] {
            [lanes.equal(&self.0, self.1), lanes.at_most(&self.0, self.1)]
        }
    }

    #[test]
    fn every_width_agrees_with_plain_code() {
        let mut random = fastrand::Rng::with_seed(1);
        for byte in 0..=255 {
            let both = Both(
                std::array::from_fn(|_| if random.bool() { byte } else { random.u8(..) }),
                byte,
            );
            assert_eq!([widest(both), both.scan(x86::Sse2)], [both.scan(()); 2]);
        }
    }
}
