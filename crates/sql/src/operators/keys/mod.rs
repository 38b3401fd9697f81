//! Gives each distinct key a number, counting from 0.
//!
//! A key of any columns is a row of 64-bit words, so that hashing and comparing take no branch on
//! its types.

mod bitmap;
mod slots;
mod texts;
mod words;

pub(crate) use bitmap::Bitmap;
use datafusion::{
    arrow::{
        array::ArrayRef,
        buffer::{BooleanBuffer, NullBuffer},
        datatypes::DataType,
    },
    common::Result,
};
pub(super) use slots::ABSENT;
use slots::Slots;
use texts::Texts;
pub(crate) use words::{integers, is_integer};

/// Nulls are equal to each other here.
pub(super) struct KeyTable {
    /// Each with its first word in a row.
    columns: Vec<(DataType, usize)>,
    /// From the first null on, each row ends in a word that has a bit for each column.
    has_nulls: bool,
    slots: Slots,
    texts: Texts,
}

/// Room to work in.
#[derive(Default)]
pub(super) struct Scratch {
    words: Vec<u64>,
    hashes: Vec<u64>,
}

impl KeyTable {
    pub fn supports(types: &[DataType]) -> bool {
        (1..=64).contains(&types.len())
            && types
                .iter()
                .all(|data_type| words::width(data_type).is_some())
    }

    pub fn new(types: &[DataType], expected: usize) -> Self {
        let mut columns = Vec::new();
        let mut width = 0;
        for data_type in types {
            columns.push((data_type.clone(), width));
            width += words::width(data_type).expect("the type is supported");
        }
        Self {
            columns,
            has_nulls: false,
            slots: Slots::new(width, expected),
            texts: Texts::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn bytes(&self) -> usize {
        self.slots.bytes() + self.texts.bytes()
    }

    /// Puts the number of each row's key in `ids`.
    pub fn insert(&mut self, keys: &[ArrayRef], scratch: &mut Scratch, ids: &mut Vec<usize>) {
        self.admit(keys, scratch);
        self.slots.insert(&scratch.words, &mut scratch.hashes, ids);
    }

    /// The same, for a table in which nothing will be [found](Self::find).
    pub fn group(&mut self, keys: &[ArrayRef], scratch: &mut Scratch, ids: &mut Vec<usize>) {
        self.admit(keys, scratch);
        self.slots.group(&scratch.words, &mut scratch.hashes, ids);
    }

    fn admit(&mut self, keys: &[ArrayRef], scratch: &mut Scratch) {
        if !self.has_nulls && keys.iter().any(|key| key.null_count() > 0) {
            self.has_nulls = true;
            self.slots = self.slots.widened();
        }
        let texts = &mut self.texts;
        encode(
            &self.columns,
            self.slots.width(),
            self.has_nulls,
            keys,
            &mut scratch.words,
            |text| texts.intern(text),
        );
    }

    /// Puts the number of each row's key in `ids`, or [`ABSENT`] for one that is new.
    pub fn find(&self, keys: &[ArrayRef], scratch: &mut Scratch, ids: &mut Vec<usize>) {
        encode(
            &self.columns,
            self.slots.width(),
            self.has_nulls,
            keys,
            &mut scratch.words,
            |text| self.texts.find(text),
        );
        self.slots.find(&scratch.words, &mut scratch.hashes, ids);
        for nulls in keys
            .iter()
            .filter_map(|key| key.nulls())
            .filter(|_| !self.has_nulls)
        {
            (!nulls.inner())
                .set_indices()
                .for_each(|row| ids[row] = ABSENT);
        }
    }

    /// The keys in the order of their numbers. The table is empty afterwards.
    pub fn take(&mut self) -> Result<Vec<ArrayRef>> {
        let rows = self.slots.keys();
        let width = self.slots.width();
        let buffers = std::mem::take(&mut self.texts).finish();
        let column = |(position, (data_type, start)): (usize, &(DataType, usize))| {
            let is_valid = |row: usize| rows[(row + 1) * width - 1] >> position & 1 == 0;
            let nulls = self
                .has_nulls
                .then(|| NullBuffer::new(BooleanBuffer::collect_bool(self.len(), is_valid)));
            let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
            words::decode(
                data_type,
                rows.chunks_exact(width).map(|row| &row[*start..]),
                nulls,
                &buffers,
            )
        };
        let columns = self.columns.iter().enumerate().map(column).collect();
        self.slots.clear();
        columns
    }
}

fn encode(
    columns: &[(DataType, usize)],
    width: usize,
    has_nulls: bool,
    keys: &[ArrayRef],
    rows: &mut Vec<u64>,
    mut long_text: impl FnMut(&[u8]) -> u128,
) {
    rows.resize(keys[0].len() * width, 0);
    if has_nulls {
        rows.chunks_exact_mut(width)
            .for_each(|row| row[width - 1] = 0);
    }
    for (position, (key, (data_type, start))) in keys.iter().zip(columns).enumerate() {
        words::encode(
            key,
            rows.chunks_exact_mut(width).map(|row| &mut row[*start..]),
            &mut long_text,
        );
        if let Some(nulls) = key.nulls().filter(|_| has_nulls) {
            let own = *start..start + words::width(data_type).unwrap_or(0);
            for row in (!nulls.inner()).set_indices() {
                let row = &mut rows[row * width..][..width];
                row[own.clone()].fill(0);
                row[width - 1] |= 1 << position;
            }
        }
    }
}
