//! The KLL sketch of Karnin, Lang and Liberty, which estimates quantiles and ranks, in the binary form
//! of Apache DataSketches.
//!
//! It holds values in levels, and a value of level `h` stands for `2^h` of the input. A level that is
//! full is sorted, and every second value of it moves up. The `datasketches` crate chooses those by
//! chance. Here the choice follows from the input, so that a task that runs again gives the same sketch.

use std::mem;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::{damaged, take};
use crate::{library::fold::Checked, semantics::spell_double};

/// The fewest values that any level has room for, which is also the least `k`.
pub(super) const MIN_WIDTH: u16 = 8;
const MAX_LEVELS: usize = 61;
const FAMILY: u8 = 15;
const IS_EMPTY: u8 = 1;
const HAS_ONE_VALUE: u8 = 4;

/// The type of a sketch's values. A sketch holds each as a *key*, which is an integer in the same order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    Bigint,
    Float,
    Double,
}

impl Kind {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Bigint => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
        }
    }

    fn width(self) -> usize {
        if self == Self::Float { 4 } else { 8 }
    }

    /// Takes a stored value, and gives its key. A NaN has none.
    pub fn take_key(self, rest: &mut &[u8]) -> Checked<Option<i64>> {
        let number = match self {
            Self::Bigint => return Ok(Some(i64::from_le_bytes(take(rest)?))),
            Self::Float => f32::from_le_bytes(take(rest)?).into(),
            Self::Double => f64::from_le_bytes(take(rest)?),
        };
        Ok((!number.is_nan()).then(|| key_of_double(number)))
    }

    fn write(self, key: i64, bytes: &mut Vec<u8>) {
        match self {
            Self::Bigint => bytes.extend(key.to_le_bytes()),
            Self::Float => bytes.extend((double_of_key(key) as f32).to_le_bytes()),
            Self::Double => bytes.extend(double_of_key(key).to_le_bytes()),
        }
    }

    fn spell(self, key: i64) -> String {
        match self {
            Self::Bigint => key.to_string(),
            Self::Float => spell_double(double_of_key(key) as f32),
            Self::Double => spell_double(double_of_key(key)),
        }
    }
}

/// The bits of a negative double descend as it ascends, so all but its sign are flipped.
fn flipped_if_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

pub(super) fn key_of_double(number: f64) -> i64 {
    flipped_if_negative(number.to_bits() as i64)
}

pub(super) fn double_of_key(key: i64) -> f64 {
    f64::from_bits(flipped_if_negative(key) as u64)
}

pub(super) struct Kll {
    /// The room in the top level. Each level has two thirds of the room of the one above it.
    k: u16,
    /// The least `k` of all the sketches that have gone into this one, which decides its error.
    min_k: u16,
    /// The number of values in the input.
    count: u64,
    least: i64,
    greatest: i64,
    /// There is at least one level, and all but the first are sorted.
    levels: Vec<Vec<i64>>,
    /// The number of keys in all the levels.
    retained: usize,
    /// The room in all the levels.
    capacity: usize,
}

impl Kll {
    pub fn new(k: u16) -> Self {
        Self {
            k,
            min_k: k,
            count: 0,
            least: i64::MAX,
            greatest: i64::MIN,
            levels: vec![Vec::new()],
            retained: 0,
            capacity: k.into(),
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn size(&self) -> usize {
        // A level keeps its memory when it is emptied.
        2 * self.retained * size_of::<i64>() + self.levels.len() * size_of::<Vec<i64>>()
    }

    pub fn add(&mut self, key: i64) {
        self.count += 1;
        self.least = self.least.min(key);
        self.greatest = self.greatest.max(key);
        self.shrink_to(self.capacity - 1);
        self.levels[0].push(key);
        self.retained += 1;
    }

    pub fn merge(&mut self, other: Self) -> Checked {
        self.count += other.count;
        if self.count >= 1 << (MAX_LEVELS - 1) {
            return Err("overflow: the sketches stand for too many values".into());
        }
        self.least = self.least.min(other.least);
        self.greatest = self.greatest.max(other.greatest);
        if other.levels.len() > 1 {
            self.min_k = self.min_k.min(other.min_k);
        }
        self.retained += other.retained;
        self.grow_to(other.levels.len());
        for (height, keys) in other.levels.into_iter().enumerate() {
            self.levels[height].extend(keys);
            if height > 0 {
                self.levels[height].sort();
            }
        }
        self.shrink_to(self.capacity);
        Ok(())
    }

    /// The room in the level at `height`: `k` times two thirds for each level above it, rounded.
    fn room(&self, height: usize) -> usize {
        let depth = (self.levels.len() - height - 1) as u32;
        let doubled = (u128::from(self.k) << (depth + 1)) / 3_u128.pow(depth);
        (doubled.div_ceil(2) as usize).max(MIN_WIDTH.into())
    }

    fn grow_to(&mut self, level_count: usize) {
        if level_count > self.levels.len() {
            self.levels.resize(level_count, Vec::new());
            self.capacity = (0..level_count).map(|height| self.room(height)).sum();
        }
    }

    /// Halves the lowest full levels until at most `limit` keys are left.
    #[inline]
    fn shrink_to(&mut self, limit: usize) {
        let spare = self.capacity - limit;
        while self.retained + spare > self.capacity {
            let is_full = |&height: &usize| self.levels[height].len() >= self.room(height);
            let height = (0..self.levels.len()).find(is_full);
            self.halve(height.expect("a full sketch has a full level"));
        }
    }

    /// Moves every second key of a level up, and drops the others. An odd one stays.
    fn halve(&mut self, height: usize) {
        self.grow_to(height + 2);
        let mut keys = mem::take(&mut self.levels[height]);
        keys.sort_unstable();
        let staying = keys.len() % 2;

        let seed = self.count.rotate_left(32) ^ keys[0] as u64 ^ self.retained as u64;
        let first = staying + usize::from(fastrand::Rng::with_seed(seed).bool());
        let above = &mut self.levels[height + 1];
        above.extend(keys[first..].iter().step_by(2));
        above.sort();

        self.retained -= keys.len() / 2;
        keys.truncate(staying);
        self.levels[height] = keys;
    }

    /// Each key in order, with the number of input values that are at most that key.
    pub fn cumulative(&self) -> Checked<Cumulative> {
        if self.count == 0 {
            return Err("an empty sketch has no quantiles or ranks".into());
        }
        let mut steps = Vec::with_capacity(self.retained + 2);
        for (height, keys) in self.levels.iter().enumerate() {
            steps.extend(keys.iter().map(|&key| (key, 1_u64 << height)));
        }
        steps.sort_unstable();
        let mut total = 0;
        for (_, weight) in &mut steps {
            total += *weight;
            *weight = total;
        }

        // The extremes are known even if the levels have dropped them.
        if steps[0].0 != self.least {
            steps.insert(0, (self.least, 1));
        }
        let last = steps.len() - 1;
        if steps[last].0 != self.greatest {
            steps[last].1 -= 1;
            steps.push((self.greatest, total));
        }
        Ok(Cumulative { steps, total })
    }

    pub fn encode(&self, kind: Kind) -> Vec<u8> {
        let (header_words, version, flags) = match self.count {
            0 => (2, 1, IS_EMPTY),
            1 => (2, 2, HAS_ONE_VALUE),
            _ => (5, 1, 0),
        };
        let mut bytes = vec![header_words, version, FAMILY, flags];
        bytes.extend(self.k.to_le_bytes());
        bytes.extend(MIN_WIDTH.to_le_bytes());
        if self.count > 1 {
            bytes.extend(self.count.to_le_bytes());
            bytes.extend(self.min_k.to_le_bytes());
            bytes.extend([self.levels.len() as u8, 0]);
            // Java keeps the levels at the end of one array, and these are their starts in it.
            let mut start = self.capacity - self.retained;
            for keys in &self.levels {
                bytes.extend((start as u32).to_le_bytes());
                start += keys.len();
            }
            kind.write(self.least, &mut bytes);
            kind.write(self.greatest, &mut bytes);
        }
        // The first level grows towards the start of that array.
        let upper_levels = self.levels[1..].iter().flatten();
        for &key in self.levels[0].iter().rev().chain(upper_levels) {
            kind.write(key, &mut bytes);
        }
        bytes
    }

    pub fn decode(mut bytes: &[u8], kind: Kind) -> Checked<Self> {
        let name = || format!("{kind:?}").to_uppercase() + " KLL";
        let sketch = Self::take(&mut bytes, kind).map_err(|why| damaged(&name(), why))?;
        if !bytes.is_empty() {
            return Err(damaged(&name(), "they are too many"));
        }
        Ok(sketch)
    }

    fn take(rest: &mut &[u8], kind: Kind) -> Checked<Self> {
        let take_key = |rest: &mut &[u8]| -> Checked<i64> {
            Ok(kind.take_key(rest)?.ok_or("they hold a NaN")?)
        };
        let [_, version, family, flags] = take(rest)?;
        let k = u16::from_le_bytes(take(rest)?);
        let [min_width, _] = take(rest)?;
        let is_known = family == FAMILY && matches!(version, 1 | 2);
        if !is_known || k < MIN_WIDTH || u16::from(min_width) != MIN_WIDTH {
            return Err("their header is of another kind".into());
        }
        let mut sketch = Self::new(k);
        if flags & HAS_ONE_VALUE != 0 {
            sketch.add(take_key(rest)?);
        }
        if flags & (IS_EMPTY | HAS_ONE_VALUE) != 0 {
            return Ok(sketch);
        }

        sketch.count = u64::from_le_bytes(take(rest)?);
        sketch.min_k = u16::from_le_bytes(take(rest)?);
        let [level_count, _] = take(rest)?.map(usize::from);
        if !(1..MAX_LEVELS).contains(&level_count) || !(MIN_WIDTH..=k).contains(&sketch.min_k) {
            return Err("their header is out of range".into());
        }
        sketch.grow_to(level_count);
        let mut starts = Vec::new();
        for _ in 0..level_count {
            starts.push(u32::from_le_bytes(take(rest)?) as usize);
        }
        starts.push(sketch.capacity);
        if !starts.is_sorted() {
            return Err("their levels overlap".into());
        }
        sketch.retained = sketch.capacity - starts[0];
        sketch.least = take_key(rest)?;
        sketch.greatest = take_key(rest)?;

        let mut weight = 0_u128;
        for (height, keys) in sketch.levels.iter_mut().enumerate() {
            for _ in starts[height]..starts[height + 1] {
                keys.push(take_key(rest)?);
                weight += 1 << height;
            }
        }
        sketch.levels[0].reverse();
        if weight != u128::from(sketch.count) || !(2..1 << MAX_LEVELS).contains(&weight) {
            return Err("their levels do not add up to their count".into());
        }
        Ok(sketch)
    }

    /// The summary that DataSketches gives as a sketch's text.
    pub fn describe(&self, kind: Kind) -> String {
        let error = |factor: f64, exponent: f64| {
            format!(
                "{:.3}%",
                100.0 * factor / f64::from(self.min_k).powf(exponent)
            )
        };
        let extreme = |key| match self.count {
            0 => "NaN".to_owned(),
            _ => kind.spell(key),
        };
        let full_bytes = 24 + 4 * self.levels.len() + (self.capacity + 2) * kind.width();
        let facts = [
            ("K", self.k.to_string()),
            ("Dynamic min K", self.min_k.to_string()),
            ("M", MIN_WIDTH.to_string()),
            ("N", self.count.to_string()),
            ("Epsilon", error(2.296, 0.9723)),
            ("Epsilon PMF", error(2.446, 0.9433)),
            ("Empty", (self.count == 0).to_string()),
            ("Estimation Mode", (self.levels.len() > 1).to_string()),
            ("Levels", self.levels.len().to_string()),
            ("Level 0 Sorted", false.to_string()),
            ("Capacity Items", self.capacity.to_string()),
            ("Retained Items", self.retained.to_string()),
            ("Free Space", (self.capacity - self.retained).to_string()),
            ("ReadOnly", false.to_string()),
            ("Updatable Storage Bytes", full_bytes.to_string()),
            ("Compact Storage Bytes", self.encode(kind).len().to_string()),
            ("Min Item", extreme(self.least)),
            ("Max Item", extreme(self.greatest)),
        ];
        let class = match kind {
            Kind::Bigint => "Longs",
            Kind::Float => "Floats",
            Kind::Double => "Doubles",
        };
        let mut text = format!("\n### KllKll{class}Sketch Summary:\n");
        for (name, value) in facts {
            text += &format!("   {name:23}: {value}\n");
        }
        text + "### End sketch summary\n"
    }
}

/// A sketch that is not empty, in the form that answers questions.
pub(super) struct Cumulative {
    /// Each key in order, with the number of input values that are at most that key.
    steps: Vec<(i64, u64)>,
    total: u64,
}

impl Cumulative {
    /// The least key whose rank is at least `rank`, which is from 0 to 1.
    pub fn quantile(&self, rank: f64) -> i64 {
        // The product is rounded first, so that 0.07 of 100 values are 7 and not 8.
        let exact = rank * self.total as f64;
        let wanted = ((exact * 1e7).round() / 1e7).ceil() as u64;
        let position = self.steps.partition_point(|&(_, count)| count < wanted);
        self.steps[position.min(self.steps.len() - 1)].0
    }

    /// The share of the input that is at most `key`.
    pub fn rank(&self, key: i64) -> f64 {
        match self.steps.partition_point(|&(other, _)| other <= key) {
            0 => 0.0,
            end => self.steps[end - 1].1 as f64 / self.total as f64,
        }
    }
}
