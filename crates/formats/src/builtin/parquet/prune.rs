//! Skipping the row groups and pages whose statistics rule out a predicate.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
};

use arrow_array::{Array, ArrayRef, UInt64Array};
use parquet::{
    arrow::arrow_reader::{ArrowReaderMetadata, statistics::StatisticsConverter},
    errors::{ParquetError, Result},
};

use super::types;
use crate::{Bounds, Predicate, ReadRequest, Value, schema::stored};

/// A predicate, with the columns that this file stores in the table's own type. Only their
/// statistics are comparable.
pub(super) struct Pruner<'a> {
    predicate: &'a Predicate,
    stored_names: HashMap<&'a str, String>,
}

impl<'a> Pruner<'a> {
    pub fn new(footer: &ArrowReaderMetadata, request: &'a ReadRequest) -> Option<Self> {
        let predicate = request.predicate.as_ref()?;
        let names = stored::column_names(footer.schema());
        let stored_name = |column: &'a str| {
            let stored = footer
                .schema()
                .field(names.iter().position(|name| name == column)?);
            let is_alike = stored.data_type()
                == request
                    .full_schema
                    .field_with_name(column)
                    .ok()?
                    .data_type();
            is_alike.then(|| (column, stored.name().clone()))
        };
        Some(Self {
            predicate,
            stored_names: predicate
                .columns()
                .into_iter()
                .filter_map(stored_name)
                .collect(),
        })
    }

    pub fn retain_row_groups(&self, footer: &ArrowReaderMetadata, groups: &mut Vec<usize>) {
        let bounds: HashMap<&str, Vec<Bounds>> = self
            .stored_names
            .iter()
            .map(|(&column, stored)| (column, row_group_bounds(footer, stored)))
            .collect();
        groups.retain(|&group| {
            self.predicate.may_match(&|column| {
                bounds
                    .get(column)
                    .and_then(|all| all.get(group))
                    .cloned()
                    .unwrap_or_default()
            })
        });
    }

    /// The rows of `group` that lie in pages which may match.
    pub fn select_pages(
        &self,
        footer: &ArrowReaderMetadata,
        group: usize,
    ) -> VecDeque<Range<usize>> {
        let pages_of = |(&column, stored): (&&'a str, &String)| {
            Some((column, pages(footer, stored, group).ok()??))
        };
        let pages: HashMap<&str, Vec<(usize, Bounds)>> =
            self.stored_names.iter().filter_map(pages_of).collect();
        // Columns break pages at different rows, so test each stretch between two breaks.
        let rows = footer.metadata().row_group(group).num_rows() as usize;
        let mut ends: Vec<usize> = pages
            .values()
            .flatten()
            .map(|&(end, _)| end.min(rows))
            .chain([0, rows])
            .collect();
        ends.sort_unstable();
        ends.dedup();
        let mut selected = VecDeque::<Range<usize>>::new();
        for &[start, end] in ends.array_windows() {
            let page = |column: &str| {
                let pages = pages.get(column)?;
                Some(
                    pages
                        .get(pages.partition_point(|&(page_end, _)| page_end < end))?
                        .1
                        .clone(),
                )
            };
            match selected.back_mut() {
                _ if !self
                    .predicate
                    .may_match(&|column| page(column).unwrap_or_default()) => {}
                Some(last) if last.end == start => last.end = end,
                _ => selected.push_back(start..end),
            }
        }
        selected
    }
}

/// A column's bounds in each row group. Empty if the file has no usable statistics.
pub(super) fn row_group_bounds(footer: &ArrowReaderMetadata, column: &str) -> Vec<Bounds> {
    let find = || -> Result<_> {
        let statistics = statistics(footer, column)?;
        let groups = footer.metadata().row_groups();
        let nulls = statistics.row_group_null_counts(groups)?;
        Ok(bounds(
            footer,
            [
                statistics.row_group_mins(groups)?,
                statistics.row_group_maxes(groups)?,
            ],
            &nulls,
        ))
    };
    find().unwrap_or_default()
}

/// The row at which each page ends, with its bounds.
fn pages(
    footer: &ArrowReaderMetadata,
    column: &str,
    group: usize,
) -> Result<Option<Vec<(usize, Bounds)>>> {
    let Some(index) = footer.metadata().page_index().map(AsRef::as_ref) else {
        return Ok(None);
    };
    let statistics = statistics(footer, column)?;
    let group = &[group];
    let Some(rows) =
        statistics.data_page_row_counts(index, footer.metadata().row_groups(), group)?
    else {
        return Ok(None);
    };
    let nulls = statistics.data_page_null_counts(index, group)?;
    let bounds = bounds(
        footer,
        [
            statistics.data_page_mins(index, group)?,
            statistics.data_page_maxes(index, group)?,
        ],
        &nulls,
    );
    let ends = rows.values().iter().scan(0, |end, &rows| {
        *end += rows as usize;
        Some(*end)
    });
    Ok((bounds.len() == rows.len()).then(|| ends.zip(bounds).collect()))
}

fn statistics<'a>(
    footer: &'a ArrowReaderMetadata,
    column: &str,
) -> Result<StatisticsConverter<'a>> {
    // The library finds a column by its name, and so would take the first of several.
    if footer
        .schema()
        .fields()
        .iter()
        .filter(|field| field.name() == column)
        .count()
        > 1
    {
        return Err(ParquetError::General(format!(
            "several columns are named {column}"
        )));
    }
    let orders = footer
        .metadata()
        .file_metadata()
        .column_orders()
        .map(Vec::as_slice);
    let converter = StatisticsConverter::try_new(column, footer.schema(), footer.parquet_schema())?;
    Ok(converter
        .with_missing_null_counts_as_zero(false)
        .with_column_orders(orders))
}

/// `ends` are the least values and the greatest.
fn bounds(footer: &ArrowReaderMetadata, ends: [ArrayRef; 2], nulls: &UInt64Array) -> Vec<Bounds> {
    let calendar = if ends[0].data_type().is_temporal() {
        types::legacy_calendar(footer)
    } else {
        None
    };
    let rebased = |values: ArrayRef| {
        calendar
            .as_ref()
            .map_or(Ok(values.clone()), |calendar| calendar.rebase(&values))
    };
    let [Ok(mins), Ok(maxes)] = &ends.map(rebased) else {
        return Vec::new();
    };
    let at = |index: usize| {
        let mut bounds = Bounds::between(
            Value::from_array(mins, index),
            Value::from_array(maxes, index),
        );
        bounds.nulls = (index < nulls.len() && nulls.is_valid(index)).then(|| nulls.value(index));
        bounds
    };
    (0..mins.len().min(maxes.len())).map(at).collect()
}
