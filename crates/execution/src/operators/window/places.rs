//! Where partitions and groups of peers start, and so where each row stands.

use std::ops::Range;

use arrow::{
    array::{Array, ArrayRef, BooleanBufferBuilder, RecordBatch, make_comparator},
    buffer::BooleanBuffer,
    compute::{SortOptions, kernels::cmp::distinct},
};
use datafusion_common::Result;
use fatwood_functions::expr::{BoundExpr, evaluate};

use super::{Setting, marks::Marks};
use crate::select::bind_all;

/// The first row of each partition, and that of each group of peers.
#[derive(Default)]
pub(super) struct Boundaries {
    pub partitions: Marks,
    pub peers: Marks,
}

/// A row, with the rows of its partition and its peers. Rows that have not arrived are left out.
#[derive(Clone)]
pub(super) struct Place {
    pub row: usize,
    pub partition: Range<usize>,
    pub peers: Range<usize>,
}

impl Boundaries {
    /// The place of `row`.
    pub fn place(&self, row: usize) -> Place {
        Place {
            row,
            partition: self.partitions.last_up_to(row)..self.partitions.first_after(row),
            peers: self.peers.last_up_to(row)..self.peers.first_after(row),
        }
    }

    /// Moves `place` on to `row`, which is its own row or the next.
    #[inline]
    pub fn advance(&self, place: &mut Place, row: usize) {
        place.row = row;
        if row == place.peers.end {
            place.peers = row..self.peers.first_after(row);
            if row == place.partition.end {
                place.partition = row..self.partitions.first_after(row);
            }
        }
    }
}

/// Finds the boundaries in each batch.
pub(super) struct Marker {
    partition_keys: Keys,
    order_keys: Keys,
}

/// The keys of a window's `PARTITION BY`, or of its `ORDER BY`.
struct Keys {
    values: Vec<BoundExpr>,
    /// The values of the keys in the last row that was read.
    last_row: Vec<ArrayRef>,
}

/// Where the keys change in a batch.
struct Changes {
    /// Whether the first row differs from the last row of the batch before.
    first_row: bool,
    /// Whether each later row differs from the row before it.
    later_rows: BooleanBuffer,
}

impl Marker {
    pub fn new(setting: &Setting) -> Result<Self> {
        let window = setting.window;
        let order = window.order_by.iter().map(|key| &key.value);
        Ok(Self {
            partition_keys: Keys::new(bind_all(
                &window.partition_by,
                setting.input,
                setting.partition,
            )?),
            order_keys: Keys::new(bind_all(order, setting.input, setting.partition)?),
        })
    }

    /// Adds the rows of the next batch, which is not empty, to `boundaries`.
    pub fn mark(&mut self, rows: &RecordBatch, boundaries: &mut Boundaries) -> Result<()> {
        let mut changes = Changes {
            first_row: boundaries.partitions.len() == 0,
            later_rows: BooleanBuffer::new_unset(rows.num_rows() - 1),
        };
        self.partition_keys.add_changes(rows, &mut changes)?;
        boundaries.partitions.extend(&changes.of_each_row());

        // The changes add up, since a new partition also starts a new group of peers.
        self.order_keys.add_changes(rows, &mut changes)?;
        boundaries.peers.extend(&changes.of_each_row());
        Ok(())
    }
}

impl Keys {
    fn new(values: Vec<BoundExpr>) -> Self {
        Self {
            values,
            last_row: Vec::new(),
        }
    }

    /// Adds to `changes` the rows of the next batch at which any of these keys changes.
    fn add_changes(&mut self, rows: &RecordBatch, changes: &mut Changes) -> Result<()> {
        let count = rows.num_rows();
        let keys = evaluate(&self.values, rows)?;
        for (key, last) in keys.iter().zip(&self.last_row) {
            changes.first_row |= differences(last, &key.slice(0, 1))?.value(0);
        }
        for key in &keys {
            let differs = differences(&key.slice(0, count - 1), &key.slice(1, count - 1))?;
            changes.later_rows = &changes.later_rows | &differs;
        }
        self.last_row = keys.iter().map(|key| key.slice(count - 1, 1)).collect();
        Ok(())
    }
}

/// Whether `left` and `right` differ in each row. A null equals a null.
fn differences(left: &ArrayRef, right: &ArrayRef) -> Result<BooleanBuffer> {
    if left.data_type().is_nested() {
        let compare = make_comparator(left, right, SortOptions::default())?;
        return Ok(BooleanBuffer::collect_bool(left.len(), |row| {
            compare(row, row).is_ne()
        }));
    }
    Ok(distinct(left, right)?.into_parts().0)
}

impl Changes {
    /// Whether each row of the batch differs from the row before it.
    fn of_each_row(&self) -> BooleanBuffer {
        let mut flags = BooleanBufferBuilder::new(self.later_rows.len() + 1);
        flags.append(self.first_row);
        flags.append_buffer(&self.later_rows);
        flags.finish()
    }
}
