//! Finds the frame of each row. Within a partition, neither end of a frame ever moves back.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion_common::Result;
use fatwood_functions::expr::BoundExpr;

use super::{Reach, Rows, Setting, buffer::Numbers, ordinals, places::Place};
use crate::plan::{Bound, Frame, SortKey};

/// The frames of one function.
pub(super) struct Frames {
    start: End,
    end: End,
}

/// One end of the frames.
struct End {
    bound: Bound,
    /// Whether this is the end at which frames stop. It then stands after their last row.
    is_upper: bool,
    /// The search for a [`Bound::Value`].
    search: Option<Box<Search>>,
}

/// Moves through a partition's keys, as far as each row's bound.
struct Search {
    order: SortKey,
    key: BoundExpr,
    /// The [`ordinals`] of the keys, and those of the bounds. `None` until the first batch arrives.
    columns: Option<[Numbers; 2]>,
    position: usize,
}

impl Frames {
    pub fn new(frame: &Frame, setting: &Setting) -> Result<Self> {
        Ok(Self {
            start: End::new(&frame.start, false, setting)?,
            end: End::new(&frame.end, true, setting)?,
        })
    }

    /// Whether every frame starts where its partition does.
    pub fn only_grows(&self) -> bool {
        self.start.bound == Bound::Unbounded
    }

    /// The reach of a function that reads each row of a growing frame once.
    pub fn reach(&self) -> Reach {
        match self.end.bound {
            Bound::Rows(0) if self.only_grows() => Reach::Row,
            Bound::Groups(0) if self.only_grows() => Reach::Peers,
            _ => Reach::Partition,
        }
    }

    /// Adds to `columns` what the frames will need of the next batch.
    pub fn prepare(&mut self, batch: &RecordBatch, columns: &mut Vec<ArrayRef>) -> Result<()> {
        self.start.prepare(batch, columns)?;
        self.end.prepare(batch, columns)
    }

    /// The frame of each row in `range`, which follows the range of the call before.
    pub fn of(&mut self, rows: &mut Rows, range: Range<usize>) -> Result<Vec<Range<usize>>> {
        let mut frames = Vec::with_capacity(range.len());
        let mut place = rows.boundaries.place(range.start);
        for row in range {
            rows.boundaries.advance(&mut place, row);
            let start = self.start.position(rows, &place)?;
            let end = self.end.position(rows, &place)?;
            frames.push(start..end.max(start));
        }
        Ok(frames)
    }
}

impl End {
    fn new(bound: &Bound, is_upper: bool, setting: &Setting) -> Result<Self> {
        let mut search = None;
        if let Bound::Value { .. } = bound {
            let order = setting.window.order_by[0].clone();
            search = Some(Box::new(Search {
                key: order.value.bind(setting.input, setting.partition)?,
                order,
                columns: None,
                position: 0,
            }));
        }
        Ok(Self {
            bound: bound.clone(),
            is_upper,
            search,
        })
    }

    fn prepare(&mut self, batch: &RecordBatch, columns: &mut Vec<ArrayRef>) -> Result<()> {
        if let Some(search) = &mut self.search
            && let Bound::Value {
                distance,
                is_following,
            } = &self.bound
        {
            let first = columns.len();
            search
                .columns
                .get_or_insert_with(|| [Numbers::new(first), Numbers::new(first + 1)]);

            let keys = search.key.evaluate(batch)?.into_array(batch.num_rows())?;
            columns.push(ordinals::of_keys(&keys, &search.order));
            columns.push(ordinals::of_bounds(
                &keys,
                &search.order,
                &distance.0,
                *is_following,
            )?);
        }
        Ok(())
    }

    /// Where this end of the frame lies for the row at `place`.
    #[inline]
    fn position(&mut self, rows: &mut Rows, place: &Place) -> Result<usize> {
        let partition = &place.partition;
        let step = usize::from(self.is_upper);
        let position = match self.bound {
            Bound::Unbounded if self.is_upper => partition.end,
            Bound::Unbounded => partition.start,
            Bound::Rows(offset) => (place.row + step).saturating_add_signed(offset as isize),
            Bound::Groups(0) if self.is_upper => place.peers.end,
            Bound::Groups(0) => place.peers.start,
            Bound::Groups(offset) => {
                let peers = &rows.boundaries.peers;
                let own_group = peers.count_before(place.peers.start);
                peers.nth((own_group + step).saturating_add_signed(offset as isize))
            }
            Bound::Value { .. } => {
                let search = self.search.as_mut().expect("such a bound has one");
                search.advance(rows, place, self.is_upper)?
            }
        };
        Ok(position.max(partition.start).min(partition.end))
    }
}

impl Search {
    /// Moves past the keys that come before the bound of the row at `place`, and with
    /// `passes_equal` also past those that equal it.
    fn advance(&mut self, rows: &mut Rows, place: &Place, passes_equal: bool) -> Result<usize> {
        let [keys, bounds] = self.columns.as_mut().expect("a batch has arrived");
        let bound = bounds.get(&mut rows.buffer, place.row)?;
        self.position = self.position.max(place.partition.start);
        while self.position < place.partition.end {
            let key = keys.get(&mut rows.buffer, self.position)?;
            if key > bound || (key == bound && !passes_equal) {
                break;
            }
            self.position += 1;
        }
        Ok(self.position)
    }
}
