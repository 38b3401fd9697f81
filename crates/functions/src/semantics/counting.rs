//! The rows that count for an aggregate function.

use arrow::{
    array::{Array, BooleanArray},
    buffer::NullBuffer,
};

/// Which rows are `valid` and pass `filter`. `None` stands for all.
pub fn counting_rows(
    valid: Option<NullBuffer>,
    filter: Option<&BooleanArray>,
) -> Option<NullBuffer> {
    let passing = filter.and_then(|filter| {
        NullBuffer::union(Some(&filter.values().clone().into()), filter.nulls())
    });
    NullBuffer::union(valid.as_ref(), passing.as_ref())
}
