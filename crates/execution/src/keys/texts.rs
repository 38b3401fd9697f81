//! One copy of each long text among the keys, so that equal texts have equal views.

use std::{
    hash::BuildHasher,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use arrow::{
    array::{Array, BinaryViewArray, ByteView, MAX_INLINE_VIEW_LEN, make_view},
    buffer::Buffer,
};
use fatwood_functions::semantics::are_same_buffers;

use super::slots::{ABSENT, Slots};

/// A buffer never grows, which would copy it. Each has room for half as much as all before it, within
/// these bounds, or for one text that is longer.
const MIN_BUFFER_BYTES: usize = 16 << 10;
const MAX_BUFFER_BYTES: usize = 32 << 20;

/// The label of a text that has been given none.
pub(super) const NO_LABEL: [u8; 4] = [u8::MAX; 4];

/// How many texts are looked up together, so that their cache misses overlap.
const ROWS_AT_ONCE: usize = 256;

/// A [`ViewCache`] has a slot for every so many bytes of its buffers, up to a limit.
const BYTES_PER_SLOT: usize = 32;
const MAX_CACHE_SLOTS: usize = 1 << 16;

/// A view that no text has.
const UNKNOWN: u128 = u128::MAX;

/// A set of interned texts, each of which has one Arrow string view.
pub(super) struct Texts {
    /// Numbers the texts by their hashes. A text whose hash is taken has the next one that is not.
    hashes: Slots,
    /// The view of each text, in the order of their numbers.
    views: Vec<u128>,
    /// The texts, each after the four bytes of its [label](Self::label).
    buffers: Vec<Vec<u8>>,
    hasher: foldhash::quality::RandomState,
    /// The bits of a hash that count. A test leaves few, so that hashes collide.
    hash_mask: u64,
    /// Tells this set from every other.
    identity: u64,
}

/// The interned views that stand for some views into one column's buffers. A text from a dictionary has
/// the same view wherever it comes, so it is looked up only once.
#[derive(Default)]
pub(super) struct ViewCache {
    /// The identity of the set, and the buffers. Holding them keeps others from taking their addresses.
    valid_for: (u64, Vec<Buffer>),
    /// Each slot has a view, and the one that stands for it. Their count is a power of two.
    slots: Vec<[u128; 2]>,
}

/// The texts that are being looked up together.
#[derive(Default)]
pub(super) struct Lookups {
    rows: Vec<usize>,
    hashes: Vec<u64>,
    ids: Vec<usize>,
    scratch: Vec<u64>,
    /// The interned view of each.
    views: Vec<u128>,
}

impl Default for Texts {
    fn default() -> Self {
        static NEXT_IDENTITY: AtomicU64 = AtomicU64::new(1);
        Self {
            hashes: Slots::new(1, 0),
            views: Vec::new(),
            buffers: Vec::new(),
            hasher: Default::default(),
            hash_mask: u64::MAX,
            identity: NEXT_IDENTITY.fetch_add(1, Relaxed),
        }
    }
}

impl Texts {
    pub fn identity(&self) -> u64 {
        self.identity
    }

    pub fn len(&self) -> usize {
        self.views.len()
    }

    /// Four bytes that are kept beside the text of an interned `view`, for the caller's use. `None` for a
    /// text that is held in its view.
    #[inline]
    pub fn label(&mut self, view: u128) -> Option<&mut [u8; 4]> {
        let view = ByteView::from(view);
        if view.length <= MAX_INLINE_VIEW_LEN {
            return None;
        }
        self.buffers[view.buffer_index as usize][..view.offset as usize].last_chunk_mut()
    }

    /// Finds the views of `lookups`, which are rows of `column`. A text that is new is copied in.
    pub fn intern(&mut self, column: &BinaryViewArray, lookups: &mut Lookups) {
        self.hash(column, lookups);
        self.hashes
            .insert(&lookups.hashes, &mut lookups.scratch, &mut lookups.ids);
        for (&row, &id) in lookups.rows.iter().zip(&lookups.ids) {
            if id == self.views.len() {
                self.copy_in(column.value(row));
            }
        }
        self.read_views(lookups);

        for ((&row, &hash), view) in lookups
            .rows
            .iter()
            .zip(&lookups.hashes)
            .zip(&mut lookups.views)
        {
            let text = column.value(row);
            let mut hash = hash;
            while self.text_of(*view) != text {
                hash = hash.wrapping_add(1);
                self.hashes
                    .insert(&[hash], &mut lookups.scratch, &mut lookups.ids);
                if lookups.ids[0] == self.views.len() {
                    self.copy_in(text);
                }
                *view = self.views[lookups.ids[0]];
            }
        }
    }

    /// Finds the views of `lookups`, which are rows of `column`. A text that is new gets [`UNKNOWN`].
    pub fn find(&self, column: &BinaryViewArray, lookups: &mut Lookups) {
        self.hash(column, lookups);
        self.hashes
            .find(&lookups.hashes, &mut lookups.scratch, &mut lookups.ids);
        self.read_views(lookups);

        for ((&row, &hash), view) in lookups
            .rows
            .iter()
            .zip(&lookups.hashes)
            .zip(&mut lookups.views)
        {
            let mut hash = hash;
            while *view != UNKNOWN && self.text_of(*view) != column.value(row) {
                hash = hash.wrapping_add(1);
                self.hashes
                    .find(&[hash], &mut lookups.scratch, &mut lookups.ids);
                *view = self.view_of(lookups.ids[0]);
            }
        }
    }

    pub fn bytes(&self) -> usize {
        let text_bytes: usize = self.buffers.iter().map(Vec::capacity).sum();
        self.hashes.bytes() + size_of::<u128>() * self.views.capacity() + text_bytes
    }

    /// The buffers into which the views point.
    pub fn finish(self) -> Vec<Buffer> {
        self.buffers.into_iter().map(Buffer::from_vec).collect()
    }

    fn hash(&self, column: &BinaryViewArray, lookups: &mut Lookups) {
        lookups.hashes.clear();
        lookups.hashes.extend(
            lookups
                .rows
                .iter()
                .map(|&row| self.hasher.hash_one(column.value(row)) & self.hash_mask),
        );
    }

    /// Notes the view of the text that has each hash, and starts to bring that text into the cache.
    fn read_views(&self, lookups: &mut Lookups) {
        lookups.views.clear();
        lookups
            .views
            .extend(lookups.ids.iter().map(|&id| self.view_of(id)));
        let known = lookups.views.iter().filter(|view| **view != UNKNOWN);
        // Using the bytes keeps the compiler from removing the reads.
        std::hint::black_box(known.fold(0, |all, &view| all ^ self.text_of(view)[0]));
    }

    #[inline]
    fn view_of(&self, id: usize) -> u128 {
        if id == ABSENT {
            UNKNOWN
        } else {
            self.views[id]
        }
    }

    #[inline]
    fn text_of(&self, view: u128) -> &[u8] {
        let view = ByteView::from(view);
        let buffer = &self.buffers[view.buffer_index as usize];
        &buffer[view.offset as usize..][..view.length as usize]
    }

    /// Gives `text` the next number.
    fn copy_in(&mut self, text: &[u8]) {
        let needed = NO_LABEL.len() + text.len();
        let room = self
            .buffers
            .last()
            .map_or(0, |last| last.capacity() - last.len());
        if room < needed {
            let earlier: usize = self.buffers.iter().map(Vec::len).sum();
            let usual = (earlier / 2).clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES);
            self.buffers.push(Vec::with_capacity(usual.max(needed)));
        }
        let last = self.buffers.len() - 1;
        self.buffers[last].extend_from_slice(&NO_LABEL);
        self.views.push(make_view(
            text,
            last as u32,
            self.buffers[last].len() as u32,
        ));
        self.buffers[last].extend_from_slice(text);
    }
}

impl ViewCache {
    /// The views of `column`, with an interned one for each long text. `look_up` finds those in the set that
    /// has this `identity`.
    pub fn interned(
        &mut self,
        column: &BinaryViewArray,
        identity: u64,
        mut look_up: impl FnMut(&BinaryViewArray, &mut Lookups),
    ) -> Vec<u128> {
        self.serve(column, identity);
        let mut views = column.views().to_vec();
        let mut lookups = Lookups::default();
        for start in (0..views.len()).step_by(ROWS_AT_ONCE) {
            lookups.rows.clear();
            for (row, view) in (start..).zip(views[start..].iter_mut().take(ROWS_AT_ONCE)) {
                if *view as u32 > MAX_INLINE_VIEW_LEN && column.is_valid(row) {
                    let [known, interned] = *self.slot(*view);
                    if known == *view {
                        *view = interned;
                    } else {
                        lookups.rows.push(row);
                    }
                }
            }

            look_up(column, &mut lookups);
            for (&row, &interned) in lookups.rows.iter().zip(&lookups.views) {
                *self.slot(views[row]) = [views[row], interned];
                views[row] = interned;
            }
        }
        views
    }

    /// Forgets all views, unless they point into the buffers of `column` and stand for those of the same set.
    fn serve(&mut self, column: &BinaryViewArray, identity: u64) {
        let buffers = column.data_buffers();
        let (known_identity, known) = &self.valid_for;
        let is_valid = *known_identity == identity && are_same_buffers(known, buffers);
        if !is_valid {
            let bytes: usize = buffers.iter().map(Buffer::len).sum();
            let slots = (bytes / BYTES_PER_SLOT)
                .min(4 * column.len())
                .next_power_of_two();
            self.valid_for = (identity, buffers.to_vec());
            self.slots.clear();
            self.slots.resize(slots.min(MAX_CACHE_SLOTS), [0; 2]);
        }
    }

    /// Texts that lie near each other have slots that do.
    #[inline]
    fn slot(&mut self, view: u128) -> &mut [u128; 2] {
        const BUFFER_STRIDE: usize = 40_503;
        let view = ByteView::from(view);
        let position =
            view.buffer_index as usize * BUFFER_STRIDE + view.offset as usize / BYTES_PER_SLOT;
        let mask = self.slots.len() - 1;
        &mut self.slots[position & mask]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_whose_hashes_collide_stay_apart() {
        let column = |numbers: std::ops::Range<usize>| {
            BinaryViewArray::from_iter_values(
                numbers.map(|number| format!("a long text, number {}", number % 30)),
            )
        };
        let mut texts = Texts {
            hash_mask: 3,
            ..Texts::default()
        };
        let identity = texts.identity();
        let mut cache = ViewCache::default();
        let interned = cache.interned(&column(10..25), identity, |column, lookups| {
            texts.intern(column, lookups)
        });
        let found = cache.interned(&column(0..60), identity, |column, lookups| {
            texts.find(column, lookups)
        });

        assert_eq!(texts.views.len(), 15);
        for (number, view) in found.into_iter().enumerate() {
            let expected = (number % 30)
                .checked_sub(10)
                .and_then(|position| interned.get(position));
            assert_eq!(view, expected.copied().unwrap_or(UNKNOWN), "{number}");
        }
    }
}
