//! Reading the wanted columns of a range's row groups.
//!
//! A local file is read a page at a time. From a store, the columns of a row group are fetched
//! whole, neighbours in one request, while earlier groups are decoded.

use std::{collections::VecDeque, iter, ops::Range, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use parquet::arrow::{
    ProjectionMask,
    arrow_reader::{
        ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
        RowSelection,
    },
};

use super::{
    extremes::Extremes,
    fields::{self, Part},
    footer::{self, Fetched, Stored},
    from_parquet, intervals,
    late::LateReader,
    prune::Pruner,
    types,
};
use crate::{
    Batches, Error, Fetch, ReadRequest, Result, RowFilter, Source, Usage,
    schema::stored::Arrangement,
};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;
/// Fetching a gap this small costs less than another request.
const MAX_GAP: u64 = 32 << 10;
const MAX_BYTES_AHEAD: u64 = 48 << 20;
const MAX_GROUPS_AHEAD: usize = 16;

/// The batches of the row groups that start in the request's range.
pub(super) fn read(file: &Source, request: &ReadRequest) -> Result<Batches> {
    read_with_positions(file, request).map(|(_, batches)| batches)
}

/// The positions in the file of the rows that the request's predicate leaves, and the batches.
pub(crate) fn read_with_positions(
    file: &Source,
    request: &ReadRequest,
) -> Result<(Vec<Range<u64>>, Batches)> {
    let mut footer = footer::of(file)?.as_ref().clone();
    let mut first_rows = first_rows_of_groups(&footer);
    let table_schema = types::in_table(&footer, Some(&request.full_schema));
    let calendar = types::legacy_calendar(&footer);
    let arrangement = Arrangement::new(&table_schema, request)?;

    let mut groups = groups_in_range(&footer, &request.range);
    let pruner = Pruner::new(&footer, request);
    if let Some(pruner) = &pruner {
        pruner.retain_row_groups(&footer, &mut groups);
        if groups.is_empty() {
            return Ok((Vec::new(), Box::new(iter::empty())));
        }
        // In a store, a part of the page index would take one more request for each split.
        if groups.len() < footer.metadata().num_row_groups() && !file.is_remote() {
            footer = footer::of_groups_with_page_index(file, &footer, &groups)?;
            first_rows = groups.iter().map(|&group| first_rows[group]).collect();
            groups = (0..groups.len()).collect();
        } else {
            footer = footer::with_page_index(file)?;
        }
    }
    let waiting = select_rows(&footer, groups, pruner.as_ref());
    let mut positions = Vec::new();
    for Group { index, wanted } in &waiting {
        let position = |row: usize| first_rows[*index] + row as u64;
        positions.extend(
            wanted
                .iter()
                .map(|rows| position(rows.start)..position(rows.end)),
        );
    }

    let needed = arrangement.needed().to_vec();
    let usage = usage_of_needed(request, &arrangement);
    let stored_schema = Arc::new(footer.schema().project(&needed)?);
    let parts: Vec<Part> = stored_schema
        .fields()
        .iter()
        .zip(&usage)
        .map(|(field, usage)| Part::needed(field.data_type(), usage))
        .collect();
    let has_skipped_fields = parts.iter().any(|part| matches!(part, Part::Fields(_)));
    let of_parts = if has_skipped_fields {
        fields::projection(&footer, &needed, &parts)
    } else {
        None
    };
    let is_filled = of_parts.is_some();
    let projection = of_parts
        .unwrap_or_else(|| ProjectionMask::roots(footer.parquet_schema(), needed.iter().copied()));

    // Converting values may not keep their order.
    let is_converted = calendar.is_some() || table_schema != *footer.schema();
    let wants_extremes = usage.iter().all(|usage| **usage == Usage::Extremes) && pruner.is_none();
    let extremes = if wants_extremes && !is_converted {
        Extremes::new(&footer, &needed)
    } else {
        None
    };

    let retyped = if table_schema == *footer.schema() {
        None
    } else {
        Some(Arc::new(table_schema.project(&needed)?))
    };

    let filters = usable_filters(request, &arrangement, &footer, calendar.is_some());
    let mut reader = GroupReader {
        file: file.clone(),
        footer,
        needed,
        projection,
        extremes,
        filters,
        limit: request.limit,
        waiting,
        prefetched: VecDeque::new(),
        current: None,
    };
    let arrange = move |mut batch: RecordBatch| {
        if is_filled {
            batch = fields::filled(&batch, &parts, &stored_schema)?;
        }
        if let Some(schema) = &retyped {
            batch = intervals::retyped_batch(&batch, schema)?;
        }
        if let Some(calendar) = &calendar {
            batch = calendar.rebase_batch(&batch)?;
        }
        arrangement.apply(&batch)
    };
    let decoded = iter::from_fn(move || reader.next_batch().transpose());
    let batches = decoded.map(move |batch| arrange(batch?));
    Ok((positions, Box::new(batches)))
}

/// The position in the file of each row group's first row.
fn first_rows_of_groups(footer: &ArrowReaderMetadata) -> Vec<u64> {
    let mut rows_before = 0_u64;
    let mut first_rows = Vec::new();
    for group in footer.metadata().row_groups() {
        first_rows.push(rows_before);
        rows_before = rows_before.saturating_add(group.num_rows().max(0) as u64);
    }
    first_rows
}

/// How the request uses each of the file's columns that it needs.
fn usage_of_needed<'a>(request: &'a ReadRequest, arrangement: &Arrangement) -> Vec<&'a Usage> {
    let mut usage = vec![&Usage::Values; arrangement.needed().len()];
    for (column, used) in request.usage.iter().enumerate() {
        if let Some(position) = arrangement.position(column) {
            usage[position] = used;
        }
    }
    usage
}

/// The request's filters, over the needed columns. A filter sees values as they are decoded, so one that
/// tests a column which is converted afterwards is left out.
fn usable_filters(
    request: &ReadRequest,
    arrangement: &Arrangement,
    footer: &ArrowReaderMetadata,
    is_rebased: bool,
) -> Vec<RowFilter> {
    let position_if_unconverted = |column: usize| {
        let wanted = request.schema.field(column).data_type();
        if is_rebased && wanted.is_temporal() {
            return None;
        }
        let position = arrangement.position(column)?;
        let stored = footer.schema().field(arrangement.needed()[position]);
        (stored.data_type() == wanted).then_some(position)
    };
    request
        .filters
        .iter()
        .filter_map(|filter| filter.moved(position_if_unconverted))
        .collect()
}

/// The indexes of the row groups whose first byte lies in `range`.
fn groups_in_range(footer: &ArrowReaderMetadata, range: &Range<u64>) -> Vec<usize> {
    let groups = footer.metadata().row_groups();
    (0..groups.len())
        .filter(|&index| range.contains(&footer::first_byte(&groups[index])))
        .collect()
}

/// Finds the rows of each of `groups` that the pruner cannot rule out, and drops a group with none.
fn select_rows(
    footer: &ArrowReaderMetadata,
    groups: Vec<usize>,
    pruner: Option<&Pruner>,
) -> VecDeque<Group> {
    let mut selected = VecDeque::new();
    for index in groups {
        let wanted = match pruner {
            Some(pruner) => pruner.select_pages(footer, index),
            None => iter::once(0..footer.metadata().row_group(index).num_rows() as usize).collect(),
        };
        if wanted.iter().any(|rows| !rows.is_empty()) {
            selected.push_back(Group { index, wanted });
        }
    }
    selected
}

/// A row group that is to be read.
struct Group {
    index: usize,
    /// The rows that may pass the filter.
    wanted: VecDeque<Range<usize>>,
}

/// A row group whose bytes have been asked for. A local file needs no requests.
struct Prefetched {
    group: Group,
    requests: Vec<Request>,
}

/// A range of the file that is being fetched.
struct Request {
    range: Range<u64>,
    wait: Fetch,
}

/// Decodes row groups one after another, and fetches the next ones meanwhile.
struct GroupReader {
    file: Source,
    footer: ArrowReaderMetadata,
    /// The positions of the file's columns that are read.
    needed: Vec<usize>,
    projection: ProjectionMask,
    /// What may stand in for the rows of a row group.
    extremes: Option<Extremes>,
    filters: Vec<RowFilter>,
    /// How many more rows are wanted.
    limit: Option<usize>,
    /// The row groups whose bytes have not been asked for yet.
    waiting: VecDeque<Group>,
    prefetched: VecDeque<Prefetched>,
    current: Option<Decoder>,
}

/// What decodes the current row group.
enum Decoder {
    /// Our own reader, with what the general one needs to take over from it.
    Late {
        reader: LateReader,
        file: Arc<Stored>,
        group: usize,
    },
    /// The `parquet` crate's reader. It takes over wherever ours meets anything unusual, so it
    /// alone calls a page corrupt.
    General(ParquetRecordBatchReader),
    /// Rows that are made from the statistics.
    Stated(Box<dyn Iterator<Item = RecordBatch> + Send>),
}

impl GroupReader {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.limit != Some(0) {
            if let Some(batch) = self.next_batch_of_group()? {
                return Ok(Some(self.apply_limit(batch)));
            }

            self.current = None;
            self.prefetch();
            let Some(next) = self.prefetched.pop_front() else {
                break;
            };
            self.current = Some(self.open(next)?);
        }
        Ok(None)
    }

    /// The next batch of the current row group. `None` at its end, or if there is no such group.
    fn next_batch_of_group(&mut self) -> Result<Option<RecordBatch>> {
        let corrupt = |error: ArrowError| {
            Error::malformed(format!("a page is corrupt or unreadable ({error})"))
        };
        match &mut self.current {
            Some(Decoder::Stated(rows)) => Ok(rows.next()),
            Some(Decoder::General(reader)) => reader.next().transpose().map_err(corrupt),
            Some(Decoder::Late {
                reader,
                file,
                group,
            }) if !reader.wanted.is_empty() => {
                if let Some(batch) = reader.next_batch() {
                    return Ok(Some(batch));
                }
                // Our reader has met something unusual, so the general one reads the rest.
                let file = file.clone();
                let rest = Group {
                    index: *group,
                    wanted: reader.wanted.clone(),
                };
                self.current = Some(self.open_general(&file, rest)?);
                self.next_batch_of_group()
            }
            _ => Ok(None),
        }
    }

    /// Counts a batch's rows against the limit, and cuts off those beyond it.
    fn apply_limit(&mut self, batch: RecordBatch) -> RecordBatch {
        let Some(limit) = self.limit else {
            return batch;
        };
        let rows = batch.num_rows().min(limit);
        self.limit = Some(limit - rows);
        if rows < batch.num_rows() {
            batch.slice(0, rows)
        } else {
            batch
        }
    }

    /// Asks for the bytes of waiting row groups, until enough are under way.
    fn prefetch(&mut self) {
        let max_groups = if self.limit.is_some() {
            1
        } else {
            MAX_GROUPS_AHEAD
        };
        while self.prefetched.len() < max_groups
            && (self.prefetched.len() < 2 || self.prefetched_bytes() < MAX_BYTES_AHEAD)
            && let Some(group) = self.waiting.pop_front()
        {
            let mut requests = Vec::new();
            if self.file.is_remote() && self.stated_rows(group.index).is_none() {
                for range in self.byte_ranges(group.index) {
                    let wait = self.file.fetch(range.clone());
                    requests.push(Request { range, wait });
                }
            }
            self.prefetched.push_back(Prefetched { group, requests });
        }
    }

    fn prefetched_bytes(&self) -> u64 {
        self.prefetched
            .iter()
            .flat_map(|prefetched| &prefetched.requests)
            .map(|request| request.range.end - request.range.start)
            .sum()
    }

    /// Where the wanted columns of a row group lie, with near neighbours joined.
    fn byte_ranges(&self, group: usize) -> Vec<Range<u64>> {
        let chunks = self.footer.metadata().row_group(group).columns();
        let mut ranges = Vec::new();
        for (leaf, chunk) in chunks.iter().enumerate() {
            if self.projection.leaf_included(leaf) {
                let (start, length) = chunk.byte_range();
                ranges.push(start..start.saturating_add(length));
            }
        }
        ranges.sort_by_key(|range| range.start);

        let mut joined: Vec<Range<u64>> = Vec::new();
        for range in ranges {
            match joined.last_mut() {
                Some(last) if range.start <= last.end.saturating_add(MAX_GAP) => {
                    last.end = last.end.max(range.end);
                }
                _ => joined.push(range),
            }
        }
        joined
    }

    /// Waits for a row group's bytes, and opens it with our own reader if that can read it.
    fn open(&self, Prefetched { group, requests }: Prefetched) -> Result<Decoder> {
        if let Some(stated) = self.stated_rows(group.index) {
            return Ok(stated);
        }
        let mut fetched = Vec::new();
        for Request { range, wait } in requests {
            fetched.push(Fetched {
                offset: range.start,
                bytes: wait()?,
            });
        }
        let file = Arc::new(Stored {
            file: self.file.clone(),
            fetched,
        });

        let late = LateReader::new(
            &file,
            &self.footer,
            group.index,
            &self.needed,
            group.wanted.clone(),
            &self.filters,
            self.batch_rows(group.index),
        );
        match late {
            Some(reader) => Ok(Decoder::Late {
                reader,
                file,
                group: group.index,
            }),
            None => self.open_general(&file, group),
        }
    }

    /// The rows that the statistics of a row group give, if they are all that is needed.
    fn stated_rows(&self, group: usize) -> Option<Decoder> {
        let rows = self.footer.metadata().row_group(group).num_rows() as usize;
        Some(Decoder::Stated(Box::new(
            self.extremes.as_ref()?.rows_of(group, rows)?,
        )))
    }

    /// Opens a row group with the `parquet` crate's reader.
    fn open_general(&self, file: &Stored, Group { index, wanted }: Group) -> Result<Decoder> {
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), self.footer.clone())
                .with_projection(self.projection.clone())
                .with_row_groups(vec![index])
                .with_batch_size(self.batch_rows(index));
        let rows = self.footer.metadata().row_group(index).num_rows() as usize;
        if wanted.front() != Some(&(0..rows)) {
            let selection = RowSelection::from_consecutive_ranges(wanted.into_iter(), rows);
            builder = builder.with_row_selection(selection);
        }
        builder.build().map(Decoder::General).map_err(from_parquet)
    }

    /// How many rows of a row group go into one batch.
    fn batch_rows(&self, group: usize) -> usize {
        let metadata = self.footer.metadata().row_group(group);
        let mut row_bytes = 1_usize;
        for (leaf, chunk) in metadata.columns().iter().enumerate() {
            if self.projection.leaf_included(leaf) {
                // A value that is stored in a few bits takes a word once it is decoded.
                let stored = chunk.uncompressed_size() / metadata.num_rows().max(1);
                row_bytes = row_bytes.saturating_add(stored.max(8) as usize);
            }
        }
        (BATCH_BYTES / row_bytes)
            .min(self.limit.unwrap_or(usize::MAX))
            .clamp(1, BATCH_ROWS)
    }
}
