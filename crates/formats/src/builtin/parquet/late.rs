//! Reading a row group of flat columns with late materialisation: filters run first, on a
//! dictionary where there is one, and the other columns are decoded only for the rows that pass.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, SchemaRef};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::{
    column::{Column, Keyed},
    footer::Stored,
};
use crate::RowFilter;

/// A filter that passes more than this share costs more than it saves, and rests until the next row
/// group.
const MOST_PASSED: f64 = 0.8;
const FEWEST_JUDGED_ROWS: usize = 4096;

pub(super) struct LateReader {
    columns: Vec<Column>,
    schema: SchemaRef,
    /// The rows that are still to be read.
    pub wanted: VecDeque<Range<usize>>,
    batch_rows: usize,
    filters: Vec<Filter>,
}

struct Filter {
    filter: RowFilter,
    /// Its outcome for each value of its only column's dictionary.
    by_key: Option<Vec<bool>>,
    /// Whether it last had to look at texts one by one.
    is_dear: bool,
    tested: usize,
    passed: usize,
}

/// Of some rows, those that have passed so far. `None` is all of them.
type Chosen = Option<Vec<u32>>;

impl LateReader {
    /// The columns of `filters` are positions among `needed`. `None` if some column is not flat or
    /// not usual.
    pub fn new(
        (file, footer, group): (&Arc<Stored>, &ArrowReaderMetadata, usize),
        needed: &[usize],
        wanted: VecDeque<Range<usize>>,
        filters: &[RowFilter],
        batch_rows: usize,
    ) -> Option<Self> {
        let group = footer.metadata().row_group(group);
        let leaves = footer.parquet_schema();
        let rows = usize::try_from(group.num_rows()).ok()?;
        let mut leaf = 0;
        let column = |&root: &usize| {
            leaf = (leaf..leaves.num_columns())
                .find(|&leaf| leaves.get_column_root_idx(leaf) == root)?;
            Column::new(
                file,
                group.columns().get(leaf)?,
                footer.schema().field(root).data_type(),
                rows,
            )
        };
        let columns = needed.iter().map(column).collect::<Option<_>>()?;
        let schema = footer.schema().project(needed).ok()?;
        let fresh = |filter: &RowFilter| Filter {
            filter: filter.clone(),
            by_key: None,
            is_dear: false,
            tested: 0,
            passed: 0,
        };
        Some(Self {
            columns,
            schema: Arc::new(schema),
            wanted,
            batch_rows,
            filters: filters.iter().map(fresh).collect(),
        })
    }

    /// The next rows that pass, which may be none. After `None`, the rows that are still `wanted`
    /// need another reader.
    pub fn next_batch(&mut self) -> Option<RecordBatch> {
        let Range { start: first, end } = self.wanted.front()?.clone();
        let most = end.min(first + self.batch_rows);
        let count = self
            .columns
            .iter_mut()
            .try_fold(most, |end, column| Some(end.min(column.seek(first)?)))?
            - first;
        let mut chosen: Chosen = None;
        for filter in &mut self.filters {
            if chosen.as_ref().is_none_or(|rows| !rows.is_empty()) {
                chosen = Some(filter.apply(&mut self.columns, first, count, chosen)?)
                    .filter(|rows| rows.len() < count);
            }
        }
        self.filters
            .retain(|filter| filter.tested < FEWEST_JUDGED_ROWS || filter.share() <= MOST_PASSED);
        self.filters.sort_by(|a, b| {
            a.is_dear
                .cmp(&b.is_dear)
                .then(a.share().total_cmp(&b.share()))
        });
        let batch = match chosen.as_ref().map_or(count, Vec::len) {
            0 => RecordBatch::new_empty(self.schema.clone()),
            rows => {
                let arrays = self
                    .columns
                    .iter_mut()
                    .map(|column| column.read(first, count, chosen.as_deref()));
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                RecordBatch::try_new_with_options(
                    self.schema.clone(),
                    arrays.collect::<Option<_>>()?,
                    &options,
                )
                .ok()?
            }
        };
        self.wanted[0].start += count;
        self.wanted.pop_front_if(|rows| rows.start == rows.end);
        Some(batch)
    }
}

impl Filter {
    fn share(&self) -> f64 {
        self.passed as f64 / self.tested.max(1) as f64
    }

    fn apply(
        &mut self,
        columns: &mut [Column],
        first: usize,
        count: usize,
        chosen: Chosen,
    ) -> Option<Vec<u32>> {
        let tested = chosen.as_ref().map_or(count, Vec::len);
        // A large dictionary is not worth testing for a few rows.
        let most = if self.by_key.is_some() {
            usize::MAX
        } else {
            4 * tested
        };
        let keyed = if let [only] = *self.filter.columns() {
            columns[only].keyed(first, most)?
        } else {
            None
        };
        let passed = match keyed {
            Some((Keyed(dictionary, keys), nulls)) => {
                let test = || {
                    self.filter
                        .test(std::slice::from_ref(dictionary))
                        .values()
                        .iter()
                        .collect()
                };
                let by_key: &[bool] = self.by_key.get_or_insert_with(test);
                match nulls {
                    Some(nulls) if self.filter.test(&[null_like(dictionary)]).value(0) => {
                        retain(chosen, count, |row| {
                            by_key[keys[row] as usize] | nulls.is_null(row)
                        })
                    }
                    Some(nulls) => retain(chosen, count, |row| {
                        by_key[keys[row] as usize] & nulls.is_valid(row)
                    }),
                    None => retain(chosen, count, |row| by_key[keys[row] as usize]),
                }
            }
            None => {
                let values = self
                    .filter
                    .columns()
                    .iter()
                    .map(|&at| columns[at].read(first, count, chosen.as_deref()));
                let values = values.collect::<Option<Vec<_>>>()?;
                self.is_dear = values
                    .iter()
                    .any(|values| *values.data_type() == DataType::Utf8View);
                let passes = self.filter.test(&values);
                let mut passed = Vec::with_capacity(passes.true_count());
                let passes = passes.values().set_indices_u32();
                match chosen {
                    Some(rows) => passed.extend(passes.map(|at| rows[at as usize])),
                    None => passed.extend(passes),
                }
                passed
            }
        };
        (self.tested, self.passed) = (self.tested + tested, self.passed + passed.len());
        Some(passed)
    }
}

fn null_like(values: &ArrayRef) -> ArrayRef {
    arrow_array::new_null_array(values.data_type(), 1)
}

/// It has no branch that depends on the data.
#[inline]
fn retain(chosen: Chosen, count: usize, passes: impl Fn(usize) -> bool) -> Vec<u32> {
    let mut rows = chosen.unwrap_or_else(|| (0..count as u32).collect());
    let mut kept = 0;
    for at in 0..rows.len() {
        let row = rows[at];
        rows[kept] = row;
        kept += usize::from(passes(row as usize));
    }
    rows.truncate(kept);
    rows
}
