//! One copy of each long text among the keys, so that equal texts have equal views.

use std::hash::BuildHasher;

use arrow::{
    array::{ByteView, make_view},
    buffer::Buffer,
};
use hashbrown::HashTable;

/// A new buffer is started once the last has more bytes than this, since views have 32-bit offsets.
const BUFFER_BYTES: usize = 1 << 30;
/// A view that no text has.
const UNKNOWN: u128 = u128::MAX;

/// A set of interned texts, each of which has one Arrow string view.
#[derive(Default)]
pub(super) struct Texts {
    entries: HashTable<Entry>,
    buffers: Vec<Vec<u8>>,
    hasher: foldhash::fast::RandomState,
}

/// One interned text.
struct Entry {
    /// The text's hash, which is kept so that growing the table reads no text.
    hash: u64,
    /// The low and the high half of the text's view.
    halves: [u64; 2],
}

impl Entry {
    #[inline]
    fn view(&self) -> u128 {
        let [low, high] = self.halves;
        u128::from(low) | u128::from(high) << 64
    }
}

impl Texts {
    /// The view of `text`, which is copied in if it is new.
    pub fn intern(&mut self, text: &[u8]) -> u128 {
        let hash = self.hasher.hash_one(text);
        if let Some(view) = self.lookup(hash, text) {
            return view;
        }

        if self
            .buffers
            .last()
            .is_none_or(|last| last.len() > BUFFER_BYTES)
        {
            self.buffers.push(Vec::new());
        }
        let last = self.buffers.len() - 1;
        let view = make_view(text, last as u32, self.buffers[last].len() as u32);
        self.buffers[last].extend_from_slice(text);

        let halves = [view as u64, (view >> 64) as u64];
        self.entries
            .insert_unique(hash, Entry { hash, halves }, |entry| entry.hash);
        view
    }

    /// The view of `text`, or [`UNKNOWN`] if it has not been interned.
    pub fn find(&self, text: &[u8]) -> u128 {
        self.lookup(self.hasher.hash_one(text), text)
            .unwrap_or(UNKNOWN)
    }

    fn lookup(&self, hash: u64, text: &[u8]) -> Option<u128> {
        let is_same = |entry: &Entry| entry.hash == hash && self.text_of(entry) == text;
        self.entries.find(hash, is_same).map(Entry::view)
    }

    #[inline]
    fn text_of(&self, entry: &Entry) -> &[u8] {
        let view = ByteView::from(entry.view());
        let buffer = &self.buffers[view.buffer_index as usize];
        &buffer[view.offset as usize..][..view.length as usize]
    }

    pub fn bytes(&self) -> usize {
        self.entries.allocation_size() + self.buffers.iter().map(Vec::capacity).sum::<usize>()
    }

    /// The buffers into which the views point.
    pub fn finish(self) -> Vec<Buffer> {
        self.buffers.into_iter().map(Buffer::from_vec).collect()
    }
}
