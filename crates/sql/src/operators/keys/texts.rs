//! One copy of each long text among the keys, so that equal texts have equal views.

use std::hash::BuildHasher;

use datafusion::arrow::{
    array::{ByteView, make_view},
    buffer::Buffer,
};
use hashbrown::HashTable;

/// Views hold offsets of 32 bits.
const BUFFER_BYTES: usize = 1 << 30;
/// No text has this view.
const UNKNOWN: u128 = u128::MAX;

#[derive(Default)]
pub(super) struct Texts {
    /// Each with its hash, so that growing reads no text.
    views: HashTable<(u64, [u64; 2])>,
    buffers: Vec<Vec<u8>>,
    hasher: foldhash::fast::RandomState,
}

impl Texts {
    pub fn intern(&mut self, text: &[u8]) -> u128 {
        let hash = self.hasher.hash_one(text);
        self.lookup(hash, text).unwrap_or_else(|| {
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
            self.views
                .insert_unique(hash, (hash, [view as u64, (view >> 64) as u64]), |entry| {
                    entry.0
                });
            view
        })
    }

    pub fn find(&self, text: &[u8]) -> u128 {
        self.lookup(self.hasher.hash_one(text), text)
            .unwrap_or(UNKNOWN)
    }

    fn lookup(&self, hash: u64, text: &[u8]) -> Option<u128> {
        let view = |[low, high]: [u64; 2]| u128::from(low) | u128::from(high) << 64;
        let is_same = |&(own, words): &(u64, [u64; 2])| {
            let ByteView {
                length,
                buffer_index,
                offset,
                ..
            } = view(words).into();
            own == hash
                && &self.buffers[buffer_index as usize][offset as usize..][..length as usize]
                    == text
        };
        self.views.find(hash, is_same).map(|entry| view(entry.1))
    }

    pub fn bytes(&self) -> usize {
        self.views.allocation_size() + self.buffers.iter().map(Vec::capacity).sum::<usize>()
    }

    pub fn finish(self) -> Vec<Buffer> {
        self.buffers.into_iter().map(Buffer::from_vec).collect()
    }
}
