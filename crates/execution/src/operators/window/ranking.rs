//! The functions that depend only on where a row stands in its partition.

use std::{ops::Range, sync::Arc};

use arrow::array::{ArrayRef, Float64Array, RecordBatch, UInt64Array};
use datafusion_common::Result;

use super::{Function, Reach, Rows, places::Place};
use crate::plan::Ranking;

impl Function for Ranking {
    fn reach(&self) -> Reach {
        match self {
            Self::RowNumber | Self::Rank | Self::DenseRank => Reach::Row,
            Self::PercentRank | Self::CumeDist | Self::Ntile(_) => Reach::Partition,
        }
    }

    fn prepare(&mut self, _: &RecordBatch, _: &mut Vec<ArrayRef>) -> Result<()> {
        Ok(())
    }

    fn compute(&mut self, rows: &mut Rows, range: Range<usize>) -> Result<ArrayRef> {
        let boundaries = &rows.boundaries;
        let mut place = boundaries.place(range.start);
        let places = range.map(|row| {
            boundaries.advance(&mut place, row);
            place.clone()
        });

        let groups_before = |row| boundaries.peers.count_before(row);
        Ok(match *self {
            Self::RowNumber => counts(places.map(|place| place.row - place.partition.start + 1)),
            Self::Rank => counts(places.map(|place| place.peers.start - place.partition.start + 1)),
            Self::DenseRank => {
                counts(places.map(|place| {
                    groups_before(place.row + 1) - groups_before(place.partition.start)
                }))
            }
            Self::Ntile(buckets) => counts(places.map(|place| bucket(&place, buckets))),
            Self::PercentRank => shares(places.map(|place| {
                let before = place.peers.start - place.partition.start;
                before as f64 / (place.partition.len() - 1).max(1) as f64
            })),
            Self::CumeDist => shares(places.map(|place| {
                let up_to = place.peers.end - place.partition.start;
                up_to as f64 / place.partition.len() as f64
            })),
        })
    }
}

fn counts(values: impl Iterator<Item = usize>) -> ArrayRef {
    Arc::new(UInt64Array::from_iter_values(
        values.map(|count| count as u64),
    ))
}

fn shares(values: impl Iterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}

/// The row's bucket, counting from 1. If the rows do not divide evenly, the first buckets have one
/// more.
fn bucket(place: &Place, buckets: usize) -> usize {
    let position = place.row - place.partition.start;
    let small_size = place.partition.len() / buckets;
    let large_buckets = place.partition.len() % buckets;
    match position.checked_sub(large_buckets * (small_size + 1)) {
        None => position / (small_size + 1) + 1,
        Some(beyond_large) => large_buckets + beyond_large / small_size + 1,
    }
}
