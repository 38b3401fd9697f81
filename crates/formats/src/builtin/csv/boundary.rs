//! Where the first record of a byte range starts.
//!
//! An offset does not tell whether it lies inside quotes, so we look back. The parser has four
//! states. Run from all of them over the bytes before the offset, it usually ends in one, which is
//! then certain. A stretch without quotes never settles that way, but once it is as long as the
//! *reach*, a state that ends no record in it can be ruled out.
//!
//! That is wrong only if one record covers the whole reach. The reader of that record's range
//! reports a schema conflict, and inference from all the data then sets a reach longer than every
//! record.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Mutex, PoisonError},
};

use super::tokens::Dialect;
use crate::{Result, lines::TextFile};

pub(super) const DEFAULT_REACH: u64 = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    FieldStart,
    Unquoted,
    Quoted,
    /// After a quote inside quotes, which either closes the field or is doubled.
    Closing,
}

/// The states that earlier splits found. They keep tiny splits from all looking back over the same
/// bytes.
#[derive(Default)]
struct Known(Mutex<BTreeMap<u64, State>>);

pub(super) struct Boundaries<'a> {
    pub file: &'a TextFile,
    pub dialect: Dialect,
    /// Where the first record starts.
    pub data_start: u64,
}

impl Boundaries<'_> {
    /// The first record start in `range`, or else some offset past it.
    pub fn first_in(&self, range: &Range<u64>, reach: u64) -> Result<u64> {
        if range.start <= self.data_start {
            return Ok(self.data_start);
        }
        self.next_start(range, self.state_at(range.start - 1, reach)?)
    }

    /// The same, by reading all that comes before the range.
    pub fn certain_first_in(&self, range: &Range<u64>) -> Result<u64> {
        if range.start <= self.data_start {
            return Ok(self.data_start);
        }
        self.next_start(
            range,
            self.run(self.data_start..range.start - 1, &[State::FieldStart])?[0].0,
        )
    }

    fn next_start(&self, range: &Range<u64>, mut state: State) -> Result<u64> {
        let mut window = self.file.window(range.start - 1, range.start)?;
        while window.offset() < range.end && window.fill()? {
            for (index, &byte) in window.bytes().iter().enumerate() {
                state = self.step(state, byte);
                if state == State::FieldStart && byte != self.dialect.delimiter {
                    return Ok(window.offset() + index as u64 + 1);
                }
            }
            window.consume(window.bytes().len());
        }
        Ok(u64::MAX)
    }

    fn state_at(&self, offset: u64, reach: u64) -> Result<State> {
        if self.dialect.quote.is_none() {
            return Ok(State::Unquoted);
        }
        let known = self.file.source().memo(|| Ok(Known::default()))?;
        let known = || known.0.lock().unwrap_or_else(PoisonError::into_inner);
        let nearest = known()
            .range(..=offset)
            .next_back()
            .map(|(&offset, &state)| (offset, state));
        let (anchor, anchor_state) = nearest.unwrap_or((self.data_start, State::FieldStart));
        let mut distance = 8 << 10;
        let state = loop {
            if offset - anchor <= distance {
                break self.run(anchor..offset, &[anchor_state])?[0].0;
            }
            let all = [
                State::FieldStart,
                State::Unquoted,
                State::Quoted,
                State::Closing,
            ];
            let mut ends = self.run(offset - distance..offset, &all)?;
            ends.retain(|&(_, ended_a_record)| ended_a_record || distance < reach);
            match ends.split_first() {
                Some((&(state, _), others)) if others.iter().all(|other| other.0 == state) => {
                    break state;
                }
                _ => distance *= 16,
            }
        };
        known().insert(offset, state);
        Ok(state)
    }

    /// For each starting state, the state after `range` and whether a record ended in it.
    fn run(&self, range: Range<u64>, starts: &[State]) -> Result<Vec<(State, bool)>> {
        let mut ends: Vec<_> = starts.iter().map(|&state| (state, false)).collect();
        let mut window = self.file.window(range.start, range.end)?;
        while window.offset() < range.end && window.fill()? {
            let length = (range.end - window.offset()).min(window.bytes().len() as u64) as usize;
            for (state, ended_a_record) in &mut ends {
                let mut rest = &window.bytes()[..length];
                while !rest.is_empty() {
                    let quote = self
                        .dialect
                        .quote
                        .and_then(|quote| memchr::memchr(quote, rest));
                    // Between quotes, only the last byte decides the state.
                    let (stretch, after) = rest.split_at(quote.unwrap_or(rest.len()).max(1));
                    *ended_a_record = *ended_a_record
                        || (*state != State::Quoted
                            && memchr::memchr2(b'\n', b'\r', stretch).is_some());
                    *state = self.step(*state, stretch[stretch.len() - 1]);
                    rest = after;
                }
            }
            window.consume(length);
        }
        Ok(ends)
    }

    fn step(&self, state: State, byte: u8) -> State {
        match (state, Some(byte) == self.dialect.quote) {
            (State::Quoted, true) => State::Closing,
            (State::Quoted, false) | (State::FieldStart | State::Closing, true) => State::Quoted,
            _ if byte == self.dialect.delimiter || byte == b'\n' || byte == b'\r' => {
                State::FieldStart
            }
            _ => State::Unquoted,
        }
    }
}
