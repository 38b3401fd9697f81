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

/// The reach, unless inference has seen a longer block of records.
pub(super) const DEFAULT_REACH: u64 = 2 << 20;

/// Where the parser stands after a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    FieldStart,
    Unquoted,
    Quoted,
    /// After a quote inside quotes, which either closes the field or is doubled.
    Closing,
}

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
                state = self.step(state, byte);
                if state == State::FieldStart && byte != self.dialect.delimiter {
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
        if self.dialect.quote.is_none() {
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
            let all = [
                State::FieldStart,
                State::Unquoted,
                State::Quoted,
                State::Closing,
            ];
            let mut outcomes = self.run(offset - distance..offset, &all)?;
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
            let next_quote = self
                .dialect
                .quote
                .and_then(|quote| memchr::memchr(quote, bytes));
            // Take one quote, or all up to the next. Between quotes, only the last byte decides the
            // state.
            let (stretch, rest) = bytes.split_at(next_quote.unwrap_or(bytes.len()).max(1));
            if !outcome.ended_a_record && outcome.state != State::Quoted {
                outcome.ended_a_record = memchr::memchr2(b'\n', b'\r', stretch).is_some();
            }
            outcome.state = self.step(outcome.state, stretch[stretch.len() - 1]);
            bytes = rest;
        }
    }

    /// The state that `byte` leads to from `state`.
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
