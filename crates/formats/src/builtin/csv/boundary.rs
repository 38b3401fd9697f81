//! Where the first record of a byte range starts.
//!
//! An offset does not tell whether it lies inside quotes, so we look back. The parser has a few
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

use super::dialect::{Dialect, State};
use crate::{Result, lines::TextFile};

/// The reach, unless inference has seen a longer block of records.
pub(super) const DEFAULT_REACH: u64 = 2 << 20;

/// The parser's state at each offset that an earlier split has settled. It keeps tiny splits from
/// all looking back over the same bytes.
#[derive(Default)]
struct KnownStates(Mutex<BTreeMap<u64, State>>);

/// How a run of the parser over some bytes ended.
struct Outcome {
    state: State,
    /// Whether a record ended in those bytes.
    ended_a_record: bool,
}

/// Finds where records start in one file.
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
        let state = self.state_at(range.start - 1, reach)?;
        self.next_start(range, state)
    }

    /// The first record start in `range`, or else some offset past it. Unlike
    /// [`first_in`](Self::first_in) it cannot be wrong, since it reads all that comes before the
    /// range.
    pub fn certain_first_in(&self, range: &Range<u64>) -> Result<u64> {
        if range.start <= self.data_start {
            return Ok(self.data_start);
        }
        let state = self.state_after(self.data_start..range.start - 1, State::FieldStart)?;
        self.next_start(range, state)
    }

    /// The first record start in `range`, or else some offset past it, given the parser's `state`
    /// at the byte before the range.
    fn next_start(&self, range: &Range<u64>, mut state: State) -> Result<u64> {
        let mut window = self.file.window(range.start - 1, range.start)?;
        while window.offset() < range.end && window.fill()? {
            for (index, &byte) in window.bytes().iter().enumerate() {
                state = self.dialect.step(state, byte);
                if state == State::FieldStart && matches!(byte, b'\n' | b'\r') {
                    return Ok(window.offset() + index as u64 + 1);
                }
            }
            window.consume(window.bytes().len());
        }
        Ok(u64::MAX)
    }

    /// The state in which the parser meets the byte at `offset`. It looks back ever further until
    /// that is settled.
    fn state_at(&self, offset: u64, reach: u64) -> Result<State> {
        if !self.dialect.has_long_records() {
            return Ok(State::Unquoted);
        }
        let memo = self.file.source().memo(|| Ok(KnownStates::default()))?;
        let known = || memo.0.lock().unwrap_or_else(PoisonError::into_inner);
        let nearest = known()
            .range(..=offset)
            .next_back()
            .map(|(&offset, &state)| (offset, state));
        let (anchor, anchor_state) = nearest.unwrap_or((self.data_start, State::FieldStart));

        let mut distance = 8 << 10;
        let state = loop {
            if offset - anchor <= distance {
                break self.state_after(anchor..offset, anchor_state)?;
            }
            let mut outcomes = self.run(offset - distance..offset, &self.dialect.states())?;
            if distance >= reach {
                outcomes.retain(|outcome| outcome.ended_a_record);
            }
            if let Some((first, others)) = outcomes.split_first()
                && others.iter().all(|other| other.state == first.state)
            {
                break first.state;
            }
            distance *= 16;
        };
        known().insert(offset, state);
        Ok(state)
    }

    /// The state after `range`, for a parser that enters it in the state `start`.
    fn state_after(&self, range: Range<u64>, start: State) -> Result<State> {
        Ok(self.run(range, &[start])?[0].state)
    }

    /// Runs the parser over `range`, once from each of the states `starts`.
    fn run(&self, range: Range<u64>, starts: &[State]) -> Result<Vec<Outcome>> {
        let mut outcomes: Vec<Outcome> = starts
            .iter()
            .map(|&state| Outcome {
                state,
                ended_a_record: false,
            })
            .collect();
        let mut window = self.file.window(range.start, range.end)?;
        while window.offset() < range.end && window.fill()? {
            let length = (range.end - window.offset()).min(window.bytes().len() as u64) as usize;
            for outcome in &mut outcomes {
                self.advance(outcome, &window.bytes()[..length]);
            }
            window.consume(length);
        }
        Ok(outcomes)
    }

    /// Continues one run of the parser over `bytes`.
    fn advance(&self, outcome: &mut Outcome, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            // Take one quote, escape or escaped byte, or all up to the next of those.
            let length = match outcome.state {
                State::UnquotedEscape | State::QuotedEscape => 1,
                _ => self.dialect.find_special(bytes).unwrap_or(bytes.len()),
            };
            let (stretch, rest) = bytes.split_at(length.max(1));
            let may_end_record = matches!(
                outcome.state,
                State::FieldStart | State::Unquoted | State::Closing
            );
            if !outcome.ended_a_record && may_end_record {
                outcome.ended_a_record = memchr::memchr2(b'\n', b'\r', stretch).is_some();
            }

            // Only the last byte decides the state, or else the last one that is not a space.
            let deciding = stretch.iter().rposition(|&byte| byte != b' ');
            for &byte in stretch[deciding.unwrap_or(0)..].iter().take(2) {
                outcome.state = self.dialect.step(outcome.state, byte);
            }
            bytes = rest;
        }
    }
}
