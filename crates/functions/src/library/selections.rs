//! Aggregates that keep some of a group's values, whatever their type: `collect_union`, and `max_by` and
//! `min_by` with a count.
//!
//! They hold each value in Arrow's row format, whose bytes compare as the values do. A sequence of such rows
//! is *framed*: each has its length before it.

use std::{collections::BinaryHeap, iter, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, BinaryArray},
    compute::SortOptions,
    datatypes::DataType::{self, Binary},
    row::{RowConverter, SortField},
};
use datafusion_common::Result as Computed;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{
    Invocation,
    fold::{Checked, Fold},
    hashes::without_variants,
    pool::item_range,
};
use crate::{
    Result,
    semantics::{Call, Kernel, Typed, compacted, list, normalised},
    types::{array_of, items, stored},
};

const MAX_COUNT: i64 = 100_000;
/// About what a collection spends on a row, beside the row's own bytes.
const BYTES_PER_ROW: usize = 48;

/// `collect_union(array)`: the distinct items of all the arrays, without nulls unless it says `RESPECT NULLS`.
pub(super) fn collect_union(f: Invocation) -> Result<Typed> {
    let f = without_variants(f)?;
    let keeps_nulls = f.over.respects_nulls;
    let name = format!("framed_items_{keeps_nulls}");
    let framed = Kernel::with(&name, Binary, keeps_nulls, |&keeps_nulls, call| {
        let lists = compacted(&call.array(0)?)?;
        let values = normalised(lists.values());
        let nulls = values.logical_nulls().filter(|_| !keeps_nulls);
        let columns = Columns(vec![(values.data_type().clone(), false)]);
        let rows = columns.converter()?.convert_columns(&[values])?;
        call.rows(|row| {
            let is_kept = |item: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*item));
            let kept = item_range(&lists, row)?.filter(is_kept);
            Some(frame(kept.map(|item| rows.row(item).data())))
        })
    });
    let item_type = items(&f.type_of(0)).cloned().unwrap_or(DataType::Null);
    let distinct = f.fold(Distinct, [framed.call([f.arg(0)])]);
    Ok(Columns(vec![(stored(&item_type), false)]).last_as_array(distinct, item_type))
}

/// `max_by(value, key, count)` and `min_by`: the values of the most extreme keys, or null if all keys are null.
pub(super) fn extremes_by(f: Invocation) -> Result<Typed> {
    let count = f.integer_within(2, 1..=MAX_COUNT)?.unwrap_or(1);
    let key = Typed::comparable(vec![f.arg(1)])?.remove(0).normalised();
    let descends = f.name == "max_by";
    let columns = Columns(vec![
        (stored(&key.data_type), descends),
        (stored(&f.type_of(0)), descends),
    ]);
    let name = format!("{}_rows", f.name);
    let encoded = Kernel::with(&name, Binary, columns.clone(), |columns, call| {
        let arrays = call.arrays()?;
        let rows = columns.converter()?.convert_columns(&arrays)?;
        let (offsets, bytes, _) = rows.try_into_binary()?.into_parts();
        Ok(Arc::new(BinaryArray::new(
            offsets,
            bytes,
            arrays[0].logical_nulls(),
        )))
    });
    let least = f.fold(Least { count }, [encoded.call([key, f.arg(0)])]);
    let least = f.call("nullif", [least, Typed::text("").cast(&Binary)?])?;
    Ok(columns.last_as_array(least, f.type_of(0)))
}

/// The stored type of each column of some rows, and whether it descends.
#[derive(Clone, Serialize, Deserialize)]
struct Columns(Vec<(DataType, bool)>);

impl Columns {
    fn converter(&self) -> Computed<RowConverter> {
        let field = |(data_type, descends): &(DataType, bool)| {
            // A null is the least value.
            SortField::new_with_options(data_type.clone(), SortOptions::new(*descends, !descends))
        };
        Ok(RowConverter::new(self.0.iter().map(field).collect())?)
    }

    /// The array of the last column of `framed` rows. That column has the declared `item_type`.
    fn last_as_array(self, framed: Typed, item_type: DataType) -> Typed {
        Kernel::with("unframed", array_of(item_type), self, Self::unframe).call([framed])
    }

    fn unframe(&self, call: &Call) -> Computed<ArrayRef> {
        let framed = call.array(0)?;
        let framed = framed.as_binary::<i32>();
        let converter = self.converter()?;
        let parser = converter.parser();
        let rows = framed.iter().flatten().flat_map(rows_in);
        let mut columns = converter.convert_rows(rows.map(|row| parser.parse(row)))?;
        let values = columns.pop().expect("there is a column");
        let lengths: Vec<_> = framed
            .iter()
            .map(|rows| Some(rows_in(rows?).count()))
            .collect();
        Ok(Arc::new(list(&call.result, values, lengths.into_iter())))
    }
}

fn frame<'a>(rows: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut framed = Vec::new();
    for row in rows {
        framed.extend((row.len() as u32).to_le_bytes());
        framed.extend(row);
    }
    framed
}

fn rows_in(mut framed: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let (length, rest) = framed.split_first_chunk()?;
        framed = rest;
        framed.split_off(..u32::from_le_bytes(*length) as usize)
    })
}

/// A collection of rows, with the bytes that it takes.
#[derive(Default)]
struct Kept<C> {
    rows: C,
    bytes: usize,
}

/// Keeps one of each row, in the order in which they first come. Its argument is framed rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Distinct;

impl Fold for Distinct {
    type State = Kept<IndexSet<Box<[u8]>>>;

    fn start(&self) -> Self::State {
        Kept::default()
    }

    fn add(&self, state: &mut Self::State, arguments: &[&[u8]]) -> Checked {
        self.merge(state, arguments[0])
    }

    fn merge(&self, state: &mut Self::State, other: &[u8]) -> Checked {
        for row in rows_in(other) {
            if !state.rows.contains(row) {
                state.rows.insert(row.into());
                state.bytes += row.len() + BYTES_PER_ROW;
            }
        }
        Ok(())
    }

    fn encode(&self, state: &mut Self::State) -> Checked<Vec<u8>> {
        Ok(frame(state.rows.iter().map(|row| &row[..])))
    }

    fn size(state: &Self::State) -> usize {
        state.bytes
    }
}

/// Keeps the `count` least rows. Its argument is one row.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Least {
    count: usize,
}

impl Fold for Least {
    type State = Kept<BinaryHeap<Box<[u8]>>>;

    fn start(&self) -> Self::State {
        Kept::default()
    }

    fn add(&self, state: &mut Self::State, arguments: &[&[u8]]) -> Checked {
        let row = arguments[0];
        if state.rows.len() == self.count {
            if state.rows.peek().is_some_and(|greatest| **greatest <= *row) {
                return Ok(());
            }
            let dropped = state.rows.pop().unwrap_or_default();
            state.bytes -= dropped.len() + BYTES_PER_ROW;
        }
        state.rows.push(row.into());
        state.bytes += row.len() + BYTES_PER_ROW;
        Ok(())
    }

    fn merge(&self, state: &mut Self::State, other: &[u8]) -> Checked {
        rows_in(other).try_for_each(|row| self.add(state, &[row]))
    }

    fn encode(&self, state: &mut Self::State) -> Checked<Vec<u8>> {
        let mut rows: Vec<&[u8]> = state.rows.iter().map(|row| &row[..]).collect();
        rows.sort_unstable();
        Ok(frame(rows.into_iter()))
    }

    fn size(state: &Self::State) -> usize {
        state.bytes
    }
}
