//! A stable radix sort of pairs whose keys are numbers.
//!
//! Two passes order the pairs by the leading bits of each key's distance from the least. Only the pairs
//! that share those bits are then compared, and they are few unless the keys are crowded.

use std::{
    any::{Any, TypeId},
    mem,
};

const DIGIT_BITS: u32 = 11;
const DIGITS: usize = 1 << DIGIT_BITS;

/// Fewer pairs than this are sorted faster by comparing them.
const MIN_PAIRS: usize = 2 * DIGITS;

/// Whether [`sort`] takes such pairs: their keys are numbers, and they are cheap to copy.
pub(super) fn suits<K: Any, V>() -> bool {
    let numbers = [
        TypeId::of::<u64>(),
        TypeId::of::<u32>(),
        TypeId::of::<usize>(),
        TypeId::of::<i64>(),
        TypeId::of::<i32>(),
        TypeId::of::<f64>(),
    ];
    numbers.contains(&TypeId::of::<K>()) && !mem::needs_drop::<V>()
}

/// A number that compares as `key` does. The compiler keeps only the branch for the key's type.
#[inline]
fn rank<K: Any>(key: &K) -> u64 {
    const SIGN: u64 = 1 << 63;
    let key: &dyn Any = key;
    if let Some(&key) = key.downcast_ref::<u64>() {
        key
    } else if let Some(&key) = key.downcast_ref::<u32>() {
        key.into()
    } else if let Some(&key) = key.downcast_ref::<usize>() {
        key as u64
    } else if let Some(&key) = key.downcast_ref::<i64>() {
        key.cast_unsigned() ^ SIGN
    } else if let Some(&key) = key.downcast_ref::<i32>() {
        i64::from(key).cast_unsigned() ^ SIGN
    } else {
        // Adding zero makes a negative zero positive.
        let key = key.downcast_ref::<f64>().expect("the key is a number") + 0.0;
        if key.is_nan() {
            u64::MAX
        } else if key < 0.0 {
            !key.to_bits()
        } else {
            key.to_bits() | SIGN
        }
    }
}

/// Sorts `pairs` by their keys, among which NaN is the largest. Their types must [suit](suits) it.
pub(super) fn sort<const IS_DESCENDING: bool, K: Any + Clone, V: Clone>(pairs: &mut [(K, V)]) {
    let rank_of = |(key, _): &(K, V)| if IS_DESCENDING { !rank(key) } else { rank(key) };
    if pairs.len() < MIN_PAIRS || pairs.is_sorted_by_key(rank_of) {
        return pairs.sort_by_key(rank_of);
    }

    let mut least = u64::MAX;
    let mut greatest = 0;
    for pair in &*pairs {
        least = least.min(rank_of(pair));
        greatest = greatest.max(rank_of(pair));
    }
    let bits = u64::BITS - (greatest - least).leading_zeros();
    let ignored_bits = bits.saturating_sub(2 * DIGIT_BITS);
    let leading = |pair: &(K, V)| ((rank_of(pair) - least) >> ignored_bits) as usize;

    let mut scratch = pairs.to_vec();
    distribute(pairs, &mut scratch, leading);
    distribute(&scratch, pairs, |pair| leading(pair) >> DIGIT_BITS);
    drop(scratch);

    if ignored_bits > 0 {
        for run in pairs.chunk_by_mut(|a, b| leading(a) == leading(b)) {
            run.sort_by_key(rank_of);
        }
    }
}

/// Copies `from` into `to` in the order of the last digit of each item's `number`. Items with the same
/// digit keep their order.
fn distribute<T: Clone>(from: &[T], to: &mut [T], number: impl Fn(&T) -> usize) {
    let mut places = [0; DIGITS];
    for item in from {
        places[number(item) % DIGITS] += 1;
    }
    let mut start = 0;
    for place in &mut places {
        start += mem::replace(place, start);
    }
    for item in from {
        let place = &mut places[number(item) % DIGITS];
        to[*place] = item.clone();
        *place += 1;
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::{super::total_order, *};

    /// Checks both directions against the standard stable sort, on keys that `key` draws.
    fn check<K: Any + Clone + PartialOrd>(key: fn(&mut Rng) -> K) {
        assert!(suits::<K, usize>());
        let mut random = Rng::with_seed(1);
        let pairs: Vec<(K, usize)> = (0..3 * MIN_PAIRS)
            .map(|row| (key(&mut random), row))
            .collect();
        let rows = |pairs: &[(K, usize)]| Vec::from_iter(pairs.iter().map(|(_, row)| *row));

        let mut expected = pairs.clone();
        let mut sorted = pairs.clone();
        expected.sort_by(|a, b| total_order(&a.0, &b.0));
        sort::<false, K, usize>(&mut sorted);
        assert_eq!(rows(&sorted), rows(&expected));

        let mut expected = pairs.clone();
        let mut sorted = pairs;
        expected.sort_by(|a, b| total_order(&b.0, &a.0));
        sort::<true, K, usize>(&mut sorted);
        assert_eq!(rows(&sorted), rows(&expected));
    }

    #[test]
    fn it_orders_every_type_of_key_as_a_stable_sort_does() {
        check(|random| random.u64(..));
        check(|random| random.u64(..) >> random.u32(..64));
        check(|random| random.u32(..100));
        check(|random| random.usize(1000..5_000_000));
        check(|random| random.i64(..) >> random.u32(..64));
        check(|random| random.i32(..));
        check(|random| {
            let awkward = [
                0.0,
                -0.0,
                f64::NAN,
                -f64::NAN,
                f64::INFINITY,
                f64::NEG_INFINITY,
            ];
            let usual = random.f64() - 0.5;
            awkward.get(random.usize(..30)).copied().unwrap_or(usual)
        });
    }
}
