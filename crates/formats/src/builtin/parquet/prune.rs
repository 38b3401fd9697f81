//! Skipping the row groups and pages whose statistics rule out a predicate.

use std::{
    collections::{HashMap, HashSet, VecDeque},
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
    /// The name in the file of each such column, by its name in the table.
    stored_names: HashMap<&'a str, String>,
}

/// One page of a column in a row group.
struct PageBounds {
    /// The row after the page.
    end: usize,
    bounds: Bounds,
}

impl<'a> Pruner<'a> {
    /// The pruner for a request. `None` if that has no predicate.
    pub fn new(footer: &ArrowReaderMetadata, request: &'a ReadRequest) -> Option<Self> {
        let predicate = request.predicate.as_ref()?;
        let names = stored::column_names(footer.schema());
        let stored_name = |column: &'a str| {
            let position = names.iter().position(|name| name == column)?;
            let stored = footer.schema().field(position);
            let in_table = request.full_schema.field_with_name(column).ok()?;
            (stored.data_type() == in_table.data_type()).then(|| (column, stored.name().clone()))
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

    /// Removes from `groups` the row groups in which no row can match.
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
        let mut pages: HashMap<&str, Vec<PageBounds>> = HashMap::new();
        for (&column, stored) in &self.stored_names {
            if let Ok(Some(bounds)) = page_bounds(footer, stored, group) {
                pages.insert(column, bounds);
            }
        }

        // Columns break pages at different rows, so test each stretch between two breaks.
        let rows = footer.metadata().row_group(group).num_rows() as usize;
        let mut ends: Vec<usize> = pages
            .values()
            .flatten()
            .map(|page| page.end.min(rows))
            .chain([0, rows])
            .collect();
        ends.sort_unstable();
        ends.dedup();

        let mut selected = VecDeque::<Range<usize>>::new();
        for &[start, end] in ends.array_windows() {
            let bounds_of = |column: &str| {
                let pages = pages.get(column)?;
                let page = pages.get(pages.partition_point(|page| page.end < end))?;
                Some(page.bounds.clone())
            };
            if !self
                .predicate
                .may_match(&|column| bounds_of(column).unwrap_or_default())
            {
                continue;
            }
            match selected.back_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => selected.push_back(start..end),
            }
        }
        selected
    }
}

/// A column's bounds in each row group. Empty if the file has no usable statistics.
fn row_group_bounds(footer: &ArrowReaderMetadata, column: &str) -> Vec<Bounds> {
    statistics(footer, column)
        .and_then(|statistics| stated_bounds(footer, &statistics))
        .unwrap_or_default()
}

/// The name and the [`row_group_bounds`] of each column that is not nested. No column is searched for,
/// since a table may have thousands.
pub(super) fn bounds_of_all_columns(footer: &ArrowReaderMetadata) -> Vec<(&str, Vec<Bounds>)> {
    let leaves = footer.parquet_schema();
    let mut columns = Vec::new();
    let mut names = HashSet::new();
    for leaf in 0..leaves.num_columns() {
        let field = footer.schema().field(leaves.get_column_root_idx(leaf));
        // Of columns with one name, the first has it in the table.
        if !names.insert(field.name()) || field.data_type().is_nested() {
            continue;
        }
        let bounds = StatisticsConverter::from_column_index(leaf, field, leaves)
            .and_then(|statistics| stated_bounds(footer, &configured(statistics, footer)));
        columns.push((&**field.name(), bounds.unwrap_or_default()));
    }
    columns
}

/// The bounds that `statistics` finds for each row group.
fn stated_bounds(
    footer: &ArrowReaderMetadata,
    statistics: &StatisticsConverter,
) -> Result<Vec<Bounds>> {
    let groups = footer.metadata().row_groups();
    let nulls = statistics.row_group_null_counts(groups)?;
    let mins = statistics.row_group_mins(groups)?;
    let maxes = statistics.row_group_maxes(groups)?;
    Ok(bounds(footer, mins, maxes, &nulls))
}

/// A column's bounds in each page of a row group. `None` if the page index does not tell them.
fn page_bounds(
    footer: &ArrowReaderMetadata,
    column: &str,
    group: usize,
) -> Result<Option<Vec<PageBounds>>> {
    let Some(index) = footer.metadata().page_index().map(AsRef::as_ref) else {
        return Ok(None);
    };
    let statistics = statistics(footer, column)?;
    let group = &[group];
    let Some(row_counts) =
        statistics.data_page_row_counts(index, footer.metadata().row_groups(), group)?
    else {
        return Ok(None);
    };
    let nulls = statistics.data_page_null_counts(index, group)?;
    let mins = statistics.data_page_mins(index, group)?;
    let maxes = statistics.data_page_maxes(index, group)?;
    let bounds = bounds(footer, mins, maxes, &nulls);
    if bounds.len() != row_counts.len() {
        return Ok(None);
    }

    let mut pages = Vec::with_capacity(bounds.len());
    let mut end = 0;
    for (&rows, bounds) in row_counts.values().iter().zip(bounds) {
        end += rows as usize;
        pages.push(PageBounds { end, bounds });
    }
    Ok(Some(pages))
}

/// The `parquet` crate's reader of a column's statistics.
pub(super) fn statistics<'a>(
    footer: &'a ArrowReaderMetadata,
    column: &str,
) -> Result<StatisticsConverter<'a>> {
    // The library finds a column by its name, and so would take the first of several.
    let fields = footer.schema().fields();
    if fields.iter().filter(|field| field.name() == column).count() > 1 {
        return Err(ParquetError::General(format!(
            "several columns are named {column}"
        )));
    }
    let converter = StatisticsConverter::try_new(column, footer.schema(), footer.parquet_schema())?;
    Ok(configured(converter, footer))
}

/// `converter`, set to trust only what `footer` states.
fn configured<'a>(
    converter: StatisticsConverter<'a>,
    footer: &ArrowReaderMetadata,
) -> StatisticsConverter<'a> {
    let orders = footer
        .metadata()
        .file_metadata()
        .column_orders()
        .map(Vec::as_slice);
    converter
        .with_missing_null_counts_as_zero(false)
        .with_column_orders(orders)
}

/// The bounds that arrays of statistics state, with dates and times rebased as the values are.
/// Empty if they cannot be rebased.
fn bounds(
    footer: &ArrowReaderMetadata,
    mins: ArrayRef,
    maxes: ArrayRef,
    nulls: &UInt64Array,
) -> Vec<Bounds> {
    let calendar = if mins.data_type().is_temporal() {
        types::legacy_calendar(footer)
    } else {
        None
    };
    let rebased = |values: ArrayRef| match &calendar {
        Some(calendar) => calendar.rebase(&values),
        None => Ok(values),
    };
    let [Ok(mins), Ok(maxes)] = &[mins, maxes].map(rebased) else {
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
