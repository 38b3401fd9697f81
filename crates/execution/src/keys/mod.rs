//! The keys of rows: as bytes that sort, and in a table that gives each distinct key a number,
//! counting from 0.
//!
//! In the table, a key of any columns is a row of 64-bit words, so that hashing and comparing take no branch on
//! its types.

mod bitmap;
mod dense_ids;
mod few_keys;
mod layout;
mod slots;
mod sort_keys;
mod texts;
mod words;

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, BinaryViewArray},
    buffer::{BooleanBuffer, NullBuffer},
    datatypes::DataType,
};
pub(crate) use bitmap::Bitmap;
use datafusion_common::Result;
use layout::Layout;
pub(crate) use slots::ABSENT;
use slots::Slots;
pub(crate) use sort_keys::SortKeys;
use texts::{Lookups, NO_LABEL, Texts, ViewCache};
pub use words::{integers, is_integer};

use crate::team::Team;

/// A table whose key is one text labels its long texts once it has so many. Its slots no longer fit the
/// cache by then.
const MIN_LABELLED_TEXTS: usize = 4096;

/// A hash table that numbers distinct keys, of any types. Nulls are equal to each other here, and a
/// key without columns equals every other.
pub(crate) struct KeyTable {
    layout: Layout,
    /// The [flattened](Layout::flatten) columns.
    columns: Arc<[KeyColumn]>,
    /// Whether a null has been inserted. If so, each row ends in a word with a null bit for each
    /// column.
    has_nulls: bool,
    slots: Slots,
    texts: Texts,
    /// Whether each long text is labelled with the number of the key that it is.
    has_labels: bool,
}

/// The keys of some rows.
#[derive(Clone, Copy)]
pub(crate) struct Keys<'a> {
    pub columns: &'a [ArrayRef],
    pub rows: usize,
}

/// One column of the keys.
struct KeyColumn {
    data_type: DataType,
    /// The position of the column's first word in a row.
    start: usize,
}

/// Buffers that a caller keeps between batches, so that they are allocated once.
#[derive(Default)]
pub(crate) struct Scratch {
    words: Vec<u64>,
    hashes: Vec<u64>,
    /// A cache for each column.
    views: Vec<ViewCache>,
}

impl KeyTable {
    /// An empty table with room for `expected` keys.
    pub fn new(types: &[DataType], expected: usize) -> Result<Self> {
        let layout = Layout::new(types)?;
        let mut columns = Vec::new();
        let mut width = 0;
        for data_type in &layout.flat_types {
            columns.push(KeyColumn {
                data_type: data_type.clone(),
                start: width,
            });
            width += words::width(data_type).expect("a flattened column is made of words");
        }
        Ok(Self {
            layout,
            columns: columns.into(),
            has_nulls: false,
            // A key without columns is one word of zero.
            slots: Slots::new(width.max(1), expected),
            texts: Texts::default(),
            has_labels: false,
        })
    }

    /// A table of `keys`, which is built by `team` and can only be searched, and the number of each row's
    /// key. That is the position of a row with this key, so some numbers may be unused.
    pub fn of_rows(keys: Keys, team: &Team) -> Result<(Self, Vec<u32>)> {
        let types = Vec::from_iter(keys.columns.iter().map(|key| key.data_type().clone()));
        let mut table = Self::new(&types, 0)?;
        let mut scratch = Scratch::default();
        table.encode_for_insert(keys, &mut scratch)?;
        let (slots, ids) = Slots::of_rows(scratch.words, table.slots.width(), team);
        table.slots = slots;
        Ok((table, ids))
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn bytes(&self) -> usize {
        self.slots.bytes() + self.texts.bytes()
    }

    /// Adds the keys that are new, and puts the number of each row's key in `ids`.
    pub fn insert(
        &mut self,
        keys: Keys,
        scratch: &mut Scratch,
        ids: &mut Vec<usize>,
    ) -> Result<()> {
        self.encode_for_insert(keys, scratch)?;
        self.slots.insert(&scratch.words, &mut scratch.hashes, ids);
        Ok(())
    }

    /// Does what [`Self::insert`] does, and is faster for keys that come in order or are one long text.
    /// Neither that method nor [`Self::find`] may be used on the same table.
    pub fn group(&mut self, keys: Keys, scratch: &mut Scratch, ids: &mut Vec<usize>) -> Result<()> {
        self.encode_for_insert(keys, scratch)?;
        if self.columns.len() == 1 && self.texts.len() >= MIN_LABELLED_TEXTS {
            self.group_by_labels(scratch, ids);
        } else {
            self.slots.group(&scratch.words, &mut scratch.hashes, ids);
        }
        Ok(())
    }

    /// Numbers encoded keys that are one text. A long one has just been found among the texts, so its label
    /// spares a second search.
    fn group_by_labels(&mut self, scratch: &mut Scratch, ids: &mut Vec<usize>) {
        let width = self.slots.width();
        if !self.has_labels {
            self.has_labels = true;
            for (id, key) in (0_u32..).zip(self.slots.keys().chunks_exact(width)) {
                if let Some(label) = self.texts.label(words::read_wide(key)) {
                    *label = id.to_ne_bytes();
                }
            }
        }

        ids.resize(scratch.words.len() / width, 0);
        let mut short_rows = Vec::new();
        let mut short_keys = Vec::new();
        for (row, key) in scratch.words.chunks_exact(width).enumerate() {
            let Some(label) = self.texts.label(words::read_wide(key)) else {
                short_rows.push(row);
                short_keys.extend(key.iter().copied());
                continue;
            };
            if *label == NO_LABEL {
                *label = (self.slots.append(key) as u32).to_ne_bytes();
            }
            ids[row] = u32::from_ne_bytes(*label) as usize;
        }

        let mut short_ids = Vec::new();
        self.slots
            .insert(&short_keys, &mut scratch.hashes, &mut short_ids);
        for (row, id) in short_rows.into_iter().zip(short_ids) {
            ids[row] = id;
        }
    }

    fn encoding(&self) -> Encoding {
        Encoding {
            columns: self.columns.clone(),
            width: self.slots.width(),
            has_nulls: self.has_nulls,
            texts: self.texts.identity(),
        }
    }

    /// Encodes `keys` into `scratch`, and makes the table ready for their nulls and long texts.
    fn encode_for_insert(&mut self, keys: Keys, scratch: &mut Scratch) -> Result<()> {
        let flat = self.layout.flatten(keys.columns)?;
        if !self.has_nulls && flat.iter().any(|key| key.null_count() > 0) {
            self.has_nulls = true;
            self.slots = self.slots.widened();
        }

        let encoding = self.encoding();
        encoding.encode(&flat, keys.rows, scratch, |column, lookups| {
            self.texts.intern(column, lookups)
        });
        Ok(())
    }

    /// Puts the number of each row's key in `ids`, or [`ABSENT`] for one that is new. `scratch` remembers
    /// which texts were absent, so no keys may be added afterwards.
    pub fn find(&self, keys: Keys, scratch: &mut Scratch, ids: &mut Vec<usize>) -> Result<()> {
        let flat = self.layout.flatten(keys.columns)?;
        let encoding = self.encoding();
        encoding.encode(&flat, keys.rows, scratch, |column, lookups| {
            self.texts.find(column, lookups)
        });
        self.slots.find(&scratch.words, &mut scratch.hashes, ids);

        // The rows of a table without nulls have no null bits, so a null may have matched a value.
        if !self.has_nulls {
            for nulls in flat.iter().filter_map(|key| key.nulls()) {
                for row in (!nulls.inner()).set_indices() {
                    ids[row] = ABSENT;
                }
            }
        }
        Ok(())
    }

    /// The keys in the order of their numbers. The table is empty afterwards.
    pub fn take(&mut self) -> Result<Vec<ArrayRef>> {
        let rows = self.slots.keys();
        let width = self.slots.width();
        let buffers = std::mem::take(&mut self.texts).finish();
        let decode = |(position, column): (usize, &KeyColumn)| {
            let is_valid = |row: usize| rows[(row + 1) * width - 1] >> position & 1 == 0;
            let nulls = self
                .has_nulls
                .then(|| NullBuffer::new(BooleanBuffer::collect_bool(self.len(), is_valid)));
            let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
            let values = rows.chunks_exact(width).map(|row| &row[column.start..]);
            words::decode(&column.data_type, values, nulls, &buffers)
        };
        let flat = self
            .columns
            .iter()
            .enumerate()
            .map(decode)
            .collect::<Result<_>>()?;
        self.slots.clear();
        self.has_labels = false;
        self.layout.restore(flat)
    }
}

/// How a table's keys become rows of words.
struct Encoding {
    columns: Arc<[KeyColumn]>,
    width: usize,
    has_nulls: bool,
    /// The identity of the table's long texts.
    texts: u64,
}

impl Encoding {
    /// Puts the words of `count` rows of `keys` in `scratch`. `look_up` finds the views that stand for long
    /// texts.
    fn encode(
        &self,
        keys: &[ArrayRef],
        count: usize,
        scratch: &mut Scratch,
        mut look_up: impl FnMut(&BinaryViewArray, &mut Lookups),
    ) {
        let width = self.width;
        let rows = &mut scratch.words;
        rows.resize(count * width, 0);
        scratch.views.resize_with(keys.len(), ViewCache::default);
        if self.has_nulls {
            for row in rows.chunks_exact_mut(width) {
                row[width - 1] = 0;
            }
        }

        for (position, (key, column)) in keys.iter().zip(&*self.columns).enumerate() {
            let start = column.start;
            let targets = rows.chunks_exact_mut(width).map(|row| &mut row[start..]);
            let cache = &mut scratch.views[position];
            words::encode(key, targets, |text| {
                cache.interned(text, self.texts, &mut look_up)
            });

            // A null may have any value, so its words are zeroed to make all nulls equal.
            if self.has_nulls
                && let Some(nulls) = key.nulls()
            {
                let end = start + words::width(&column.data_type).unwrap_or(0);
                for row in (!nulls.inner()).set_indices() {
                    let row = &mut rows[row * width..][..width];
                    row[start..end].fill(0);
                    row[width - 1] |= 1 << position;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use arrow::{
        array::{StringViewArray, UInt64Array},
        compute::{concat, take},
    };

    use super::*;

    #[test]
    fn keys_are_numbered_by_their_arrival_while_they_are_few_and_after() {
        let mut table = KeyTable::new(&[DataType::UInt64, DataType::UInt64], 0).unwrap();
        let mut scratch = Scratch::default();
        let mut ids = Vec::new();
        let mut expected = HashMap::new();
        let mut random = fastrand::Rng::with_seed(1);
        for values in [1, 3, 3, 30, 30, 30, 60, 60] {
            let rows = 5000;
            let pairs =
                Vec::from_iter((0..rows).map(|_| [random.u64(..values), random.u64(..values)]));
            let columns = [0, 1].map(|column| -> ArrayRef {
                Arc::new(UInt64Array::from_iter_values(
                    pairs.iter().map(|pair| pair[column]),
                ))
            });
            let keys = Keys {
                columns: &columns,
                rows,
            };
            table.group(keys, &mut scratch, &mut ids).unwrap();
            for (pair, id) in pairs.into_iter().zip(&ids) {
                let next = expected.len();
                assert_eq!(id, expected.entry(pair).or_insert(next));
            }
        }
    }

    #[test]
    fn labelled_texts_keep_their_numbers_beside_short_ones_and_late_nulls() {
        let mut table = KeyTable::new(&[DataType::Utf8View], 0).unwrap();
        let mut scratch = Scratch::default();
        let mut ids = Vec::new();
        let mut all_texts = Vec::new();
        let mut all_ids = Vec::new();
        for round in 1..=6 {
            let text = |number: usize| match number % 4 {
                0 if round > 4 => None,
                1 => Some((number % 100).to_string()),
                _ => Some(format!("a long text, number {number}")),
            };
            let rows = round * MIN_LABELLED_TEXTS / 2;
            let texts: ArrayRef = Arc::new(StringViewArray::from_iter((0..rows).map(text)));
            let columns = std::slice::from_ref(&texts);
            table
                .group(Keys { columns, rows }, &mut scratch, &mut ids)
                .unwrap();
            all_ids.extend(ids.iter().map(|&id| id as u64));
            all_texts.push(texts);
        }
        assert!(table.has_labels);

        // Of the first four rounds' rows three in four are long, and of the others half. There are also
        // 25 short texts, and the null.
        assert_eq!(table.len(), 2 * MIN_LABELLED_TEXTS + 26);
        let keys = table.take().unwrap().remove(0);
        let found = take(&keys, &UInt64Array::from(all_ids), None).unwrap();
        let expected = concat(&Vec::from_iter(all_texts.iter().map(AsRef::as_ref))).unwrap();
        assert_eq!(found.to_data(), expected.to_data());
    }
}
