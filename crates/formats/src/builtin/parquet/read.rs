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
    footer::{self, Stored},
    from_parquet, intervals,
    late::LateReader,
    prune::Pruner,
    types,
};
use crate::{
    Batches, Error, Fetch, ReadRequest, Result, RowFilter, Source, schema::stored::Arrangement,
};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;
/// Fetching a gap this small costs less than another request.
const GAP: u64 = 32 << 10;
const BYTES_AHEAD: u64 = 48 << 20;
const GROUPS_AHEAD: usize = 16;

pub(super) fn read(file: &Source, request: &ReadRequest) -> Result<Batches> {
    let mut footer = footer::of(file)?.as_ref().clone();
    let restored = types::in_table(&footer, Some(&request.full_schema));
    let calendar = types::legacy_calendar(&footer);
    let arrangement = Arrangement::new(&restored, request)?;
    let all_groups = footer.metadata().row_groups().iter().enumerate();
    let in_range =
        all_groups.filter(|(_, group)| request.range.contains(&footer::first_byte(group)));
    let mut groups: Vec<usize> = in_range.map(|(index, _)| index).collect();
    let pruner = Pruner::new(&footer, request);
    if let Some(pruner) = &pruner {
        pruner.retain_row_groups(&footer, &mut groups);
        if !groups.is_empty() {
            footer = footer::with_page_index(file)?;
        }
    }
    let wanted = |group| match &pruner {
        Some(pruner) => pruner.select_pages(&footer, group),
        None => iter::once(0..footer.metadata().row_group(group).num_rows() as usize).collect(),
    };
    let waiting = groups.into_iter().map(|group| (group, wanted(group)));
    let waiting = waiting
        .filter(|(_, rows): &Group| rows.iter().any(|rows| !rows.is_empty()))
        .collect();
    let needed = arrangement.needed().to_vec();
    let projection = ProjectionMask::roots(footer.parquet_schema(), needed.iter().copied());
    let retyped = (restored != *footer.schema())
        .then(|| restored.project(&needed))
        .transpose()?
        .map(Arc::new);
    let as_stored = |column: usize| {
        let wanted = request.schema.field(column).data_type();
        if calendar.is_some() && wanted.is_temporal() {
            return None;
        }
        arrangement
            .position(column)
            .filter(|&at| footer.schema().field(needed[at]).data_type() == wanted)
    };
    let filters = request
        .filters
        .iter()
        .filter_map(|filter| filter.moved(as_stored))
        .collect();
    let file = file.clone();
    let limit = request.limit;
    let asked = VecDeque::new();
    let mut groups = Groups {
        file,
        footer,
        needed,
        projection,
        filters,
        limit,
        waiting,
        asked,
        current: None,
    };
    let arrange = move |mut batch: RecordBatch| {
        if let Some(schema) = &retyped {
            batch = intervals::retyped_batch(&batch, schema)?;
        }
        if let Some(calendar) = &calendar {
            batch = calendar.rebase_batch(&batch)?;
        }
        arrangement.apply(&batch)
    };
    Ok(Box::new(
        iter::from_fn(move || groups.next_batch().transpose()).map(move |batch| arrange(batch?)),
    ))
}

/// A row group, with those of its rows that may pass the filter.
type Group = (usize, VecDeque<Range<usize>>);
type Requests = Vec<(Range<u64>, Fetch)>;

struct Groups {
    file: Source,
    footer: ArrowReaderMetadata,
    needed: Vec<usize>,
    projection: ProjectionMask,
    filters: Vec<RowFilter>,
    /// How many more rows are wanted.
    limit: Option<usize>,
    waiting: VecDeque<Group>,
    asked: VecDeque<(Group, Requests)>,
    current: Option<Reader>,
}

enum Reader {
    Late(LateReader, Arc<Stored>, usize),
    /// The `parquet` crate's. It takes over wherever ours meets anything unusual, so it alone calls
    /// a page corrupt.
    General(ParquetRecordBatchReader),
}

impl Groups {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let corrupt = |error: ArrowError| {
            Error::malformed(format!("a page is corrupt or unreadable ({error})"))
        };
        while self.limit != Some(0) {
            let batch = match &mut self.current {
                Some(Reader::General(reader)) => reader.next().transpose().map_err(corrupt)?,
                Some(Reader::Late(reader, file, group)) if !reader.wanted.is_empty() => {
                    match reader.next_batch() {
                        Some(batch) => Some(batch),
                        None => {
                            let file = file.clone();
                            let rest = (*group, reader.wanted.clone());
                            self.current = Some(self.open_general(&file, rest)?);
                            continue;
                        }
                    }
                }
                _ => None,
            };
            if let Some(batch) = batch {
                let rows = batch.num_rows().min(self.limit.unwrap_or(usize::MAX));
                self.limit = self.limit.map(|limit| limit - rows);
                return Ok(Some(if rows < batch.num_rows() {
                    batch.slice(0, rows)
                } else {
                    batch
                }));
            }
            self.current = None;
            self.ask_ahead();
            let Some((group, requests)) = self.asked.pop_front() else {
                break;
            };
            self.current = Some(self.open(group, requests)?);
        }
        Ok(None)
    }

    fn ask_ahead(&mut self) {
        let most = if self.limit.is_some() {
            1
        } else {
            GROUPS_AHEAD
        };
        let bytes = |asked: &VecDeque<(Group, Requests)>| {
            asked
                .iter()
                .flat_map(|(_, all)| all)
                .map(|(range, _)| range.end - range.start)
                .sum::<u64>()
        };
        while self.asked.len() < most
            && (self.asked.len() < 2 || bytes(&self.asked) < BYTES_AHEAD)
            && let Some(group) = self.waiting.pop_front()
        {
            let ranges = if self.file.is_remote() {
                self.ranges(group.0)
            } else {
                Vec::new()
            };
            self.asked.push_back((
                group,
                ranges
                    .into_iter()
                    .map(|range| (range.clone(), self.file.fetch(range)))
                    .collect(),
            ));
        }
    }

    fn ranges(&self, group: usize) -> Vec<Range<u64>> {
        let chunks = self
            .footer
            .metadata()
            .row_group(group)
            .columns()
            .iter()
            .enumerate();
        let wanted = chunks
            .filter(|(leaf, _)| self.projection.leaf_included(*leaf))
            .map(|(_, chunk)| chunk.byte_range());
        let mut ranges: Vec<Range<u64>> = wanted
            .map(|(start, length)| start..start.saturating_add(length))
            .collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, joined| {
            (next.start <= joined.end.saturating_add(GAP))
                .then(|| joined.end = joined.end.max(next.end))
                .is_some()
        });
        ranges
    }

    fn open(&self, (group, wanted): Group, requests: Requests) -> Result<Reader> {
        let fetched = requests
            .into_iter()
            .map(|(range, bytes)| Ok((range.start, bytes()?)))
            .collect::<Result<_>>()?;
        let file = Arc::new(Stored {
            file: self.file.clone(),
            fetched,
        });
        let place = (&file, &self.footer, group);
        match LateReader::new(
            place,
            &self.needed,
            wanted.clone(),
            &self.filters,
            self.batch_rows(group),
        ) {
            Some(reader) => Ok(Reader::Late(reader, file, group)),
            None => self.open_general(&file, (group, wanted)),
        }
    }

    fn open_general(&self, file: &Stored, (group, wanted): Group) -> Result<Reader> {
        let rows = self.footer.metadata().row_group(group).num_rows() as usize;
        let selection = (wanted.front() != Some(&(0..rows)))
            .then(|| RowSelection::from_consecutive_ranges(wanted.into_iter(), rows));
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), self.footer.clone())
                .with_projection(self.projection.clone())
                .with_row_groups(vec![group])
                .with_batch_size(self.batch_rows(group));
        let builder = selection
            .into_iter()
            .fold(builder, ParquetRecordBatchReaderBuilder::with_row_selection);
        builder.build().map(Reader::General).map_err(from_parquet)
    }

    fn batch_rows(&self, group: usize) -> usize {
        let about = self.footer.metadata().row_group(group);
        let row_bytes = (about.total_byte_size() / about.num_rows().max(1)).max(1) as usize;
        (BATCH_BYTES / row_bytes)
            .min(self.limit.unwrap_or(usize::MAX))
            .clamp(1, BATCH_ROWS)
    }
}
