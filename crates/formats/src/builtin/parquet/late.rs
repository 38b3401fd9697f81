//! Reading a row group of flat columns with late materialisation: filters run first, on a
//! dictionary where there is one, and the other columns are decoded only for the rows that pass.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_schema::{DataType, SchemaRef};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::{
    column::{Column, Keyed},
    footer::Stored,
};
use crate::RowFilter;

/// A filter that passes more than this share costs more than it saves, and rests until the next row
/// group.
const MAX_PASS_RATE: f64 = 0.8;
/// A filter's pass rate is not held against it until it has tested so many rows.
const MIN_TESTED_ROWS: usize = 4096;

/// Our own reader of one row group.
pub(super) struct LateReader {
    columns: Vec<Column>,
    schema: SchemaRef,
    /// The rows that are still to be read.
    pub wanted: VecDeque<Range<usize>>,
    batch_rows: usize,
    /// The filters in the order in which they run: the cheap ones first, and among them the
    /// selective.
    filters: Vec<Filter>,
    /// The first of the wanted rows, if they have been tested already.
    tested: Option<Tested>,
}

/// Some rows that the filters have seen.
struct Tested {
    count: usize,
    chosen: Chosen,
}

/// A row filter, with what has been learnt of it in this row group.
struct Filter {
    filter: RowFilter,
    /// The outcome for each value of the dictionary, if the filter has only one column.
    by_key: Option<Vec<bool>>,
    /// Whether the filter last had to look at texts one by one.
    is_expensive: bool,
    tested: usize,
    passed: usize,
}

/// The rows of a batch that have passed so far, counted from its first. `None` is all of them.
type Chosen = Option<Vec<u32>>;

impl LateReader {
    /// Opens the `needed` columns of a row group. The columns of `filters` are positions among
    /// those. `None` if some column is not flat or not usual.
    pub fn new(
        file: &Arc<Stored>,
        footer: &ArrowReaderMetadata,
        group: usize,
        needed: &[usize],
        wanted: VecDeque<Range<usize>>,
        filters: &[RowFilter],
        batch_rows: usize,
    ) -> Option<Self> {
        let group = footer.metadata().row_group(group);
        let leaves = footer.parquet_schema();
        let rows = usize::try_from(group.num_rows()).ok()?;

        let mut columns = Vec::with_capacity(needed.len());
        let mut leaf = 0;
        for &root in needed {
            // The needed columns ascend, so the search for each one's leaf goes on from the last.
            leaf = (leaf..leaves.num_columns())
                .find(|&leaf| leaves.get_column_root_idx(leaf) == root)?;
            let chunk = group.columns().get(leaf)?;
            let data_type = footer.schema().field(root).data_type();
            columns.push(Column::new(file, chunk, data_type, rows)?);
        }

        let schema = footer.schema().project(needed).ok()?;
        Some(Self {
            columns,
            schema: Arc::new(schema),
            wanted,
            batch_rows,
            filters: filters.iter().map(Filter::new).collect(),
            tested: None,
        })
    }

    /// The next rows that pass, which may be none. After `None`, the rows that are still `wanted`
    /// need another reader.
    pub fn next_batch(&mut self) -> Option<RecordBatch> {
        let first = self.wanted.front()?.start;
        let Tested {
            mut count,
            mut chosen,
        } = match self.tested.take() {
            Some(tested) => tested,
            None => self.test()?,
        };

        // A batch lies within one page of each column. Where no row has passed, the columns without a
        // filter are left alone.
        if chosen.as_ref().is_none_or(|rows| !rows.is_empty()) {
            let tested_count = count;
            for column in &mut self.columns {
                count = count.min(column.seek(first)? - first);
            }
            if count < tested_count
                && let Some(rows) = &mut chosen
            {
                let later = rows.split_off(rows.partition_point(|&row| (row as usize) < count));
                self.tested = Some(Tested {
                    count: tested_count - count,
                    chosen: Some(later.iter().map(|row| row - count as u32).collect()),
                });
            }
        }

        let batch = self.decode(first, count, chosen.as_deref())?;
        self.wanted[0].start += count;
        self.wanted.pop_front_if(|rows| rows.start == rows.end);
        Some(batch)
    }

    /// Runs the filters on as many of the wanted rows as make a batch, and lie within one page of each
    /// filter's columns.
    fn test(&mut self) -> Option<Tested> {
        let wanted = self.wanted.front()?;
        let first = wanted.start;
        let mut count = wanted.len().min(self.batch_rows);
        for &column in self
            .filters
            .iter()
            .flat_map(|filter| filter.filter.columns())
        {
            count = count.min(self.columns[column].seek(first)? - first);
        }

        let mut chosen: Chosen = None;
        for filter in &mut self.filters {
            if chosen.as_ref().is_some_and(Vec::is_empty) {
                break;
            }
            let passed = filter.apply(&mut self.columns, first, count, chosen)?;
            chosen = (passed.len() < count).then_some(passed);
        }
        self.reorder_filters();
        Some(Tested { count, chosen })
    }

    /// Drops the filters that pass too much, and sorts the others by their cost and pass rate.
    fn reorder_filters(&mut self) {
        self.filters.retain(|filter| {
            filter.tested < MIN_TESTED_ROWS || filter.pass_rate() <= MAX_PASS_RATE
        });
        self.filters.sort_by(|a, b| {
            let by_cost = a.is_expensive.cmp(&b.is_expensive);
            by_cost.then(a.pass_rate().total_cmp(&b.pass_rate()))
        });
    }

    /// Decodes all columns for `count` rows from `first` on, or for the `chosen` among those.
    fn decode(
        &mut self,
        first: usize,
        count: usize,
        chosen: Option<&[u32]>,
    ) -> Option<RecordBatch> {
        let rows = chosen.map_or(count, <[u32]>::len);
        if rows == 0 {
            return Some(RecordBatch::new_empty(self.schema.clone()));
        }
        let mut arrays = Vec::with_capacity(self.columns.len());
        for column in &mut self.columns {
            arrays.push(column.read(first, count, chosen)?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).ok()
    }
}

impl Filter {
    fn new(filter: &RowFilter) -> Self {
        Self {
            filter: filter.clone(),
            by_key: None,
            is_expensive: false,
            tested: 0,
            passed: 0,
        }
    }

    fn pass_rate(&self) -> f64 {
        self.passed as f64 / self.tested.max(1) as f64
    }

    /// Tests the `chosen` among `count` rows from `first` on, and gives those that pass.
    fn apply(
        &mut self,
        columns: &mut [Column],
        first: usize,
        count: usize,
        chosen: Chosen,
    ) -> Option<Vec<u32>> {
        let tested = chosen.as_ref().map_or(count, Vec::len);
        // A large dictionary is not worth testing for a few rows.
        let max_values = if self.by_key.is_some() {
            usize::MAX
        } else {
            4 * tested
        };
        let keyed = if let [only] = *self.filter.columns() {
            columns[only].keyed(first, max_values)?
        } else {
            None
        };

        let passed = match keyed {
            Some(keyed) => self.test_keys(keyed, count, chosen),
            None => self.test_values(columns, first, count, chosen)?,
        };
        self.tested += tested;
        self.passed += passed.len();
        Some(passed)
    }

    /// Tests the dictionary once, and then looks up each row's outcome by its key.
    fn test_keys(&mut self, keyed: Keyed, count: usize, chosen: Chosen) -> Vec<u32> {
        let Keyed {
            dictionary,
            keys,
            nulls,
        } = keyed;
        let by_key: &[bool] = self.by_key.get_or_insert_with(|| {
            let passes = self.filter.test(std::slice::from_ref(dictionary));
            passes.values().iter().collect()
        });
        let null_passes = || self.filter.test(&[null_like(dictionary)]).value(0);
        match (chosen, nulls) {
            (Some(rows), None) => retain(rows, |row| by_key[keys[row] as usize]),
            (Some(rows), Some(nulls)) if null_passes() => {
                retain(rows, |row| by_key[keys[row] as usize] | nulls.is_null(row))
            }
            (Some(rows), Some(nulls)) => {
                retain(rows, |row| by_key[keys[row] as usize] & nulls.is_valid(row))
            }
            (None, nulls) => {
                let mut passes = outcomes(&keys[..count], by_key);
                if let Some(nulls) = nulls {
                    let is_valid = nulls.inner().slice(0, count);
                    passes = if null_passes() {
                        &passes | &!&is_valid
                    } else {
                        &passes & &is_valid
                    };
                }
                let mut passed = Vec::with_capacity(passes.count_set_bits());
                passed.extend(passes.set_indices_u32());
                passed
            }
        }
    }

    /// Decodes the filter's columns for the chosen rows, and tests their values.
    fn test_values(
        &mut self,
        columns: &mut [Column],
        first: usize,
        count: usize,
        chosen: Chosen,
    ) -> Option<Vec<u32>> {
        let mut values = Vec::new();
        for &at in self.filter.columns() {
            values.push(columns[at].read(first, count, chosen.as_deref())?);
        }
        self.is_expensive = values
            .iter()
            .any(|values| *values.data_type() == DataType::Utf8View);

        let passes = self.filter.test(&values);
        let mut passed = Vec::with_capacity(passes.true_count());
        let positions = passes.values().set_indices_u32();
        match chosen {
            Some(rows) => passed.extend(positions.map(|at| rows[at as usize])),
            None => passed.extend(positions),
        }
        Some(passed)
    }
}

/// An array of one null, of the type of `values`.
fn null_like(values: &ArrayRef) -> ArrayRef {
    arrow_array::new_null_array(values.data_type(), 1)
}

/// A bit for each of `keys`, which is its outcome.
fn outcomes(keys: &[u32], by_key: &[bool]) -> BooleanBuffer {
    let byte_of = |keys: &[u32]| {
        let passes = keys.iter().map(|&key| u8::from(by_key[key as usize]));
        passes.rfold(0, |bits, bit| 2 * bits + bit)
    };
    let (groups, rest) = keys.as_chunks::<8>();
    let mut bytes = Vec::with_capacity(groups.len() + 1);
    bytes.extend(groups.iter().map(|group| byte_of(group)));
    bytes.push(byte_of(rest));
    BooleanBuffer::new(Buffer::from_vec(bytes), 0, keys.len())
}

/// Those of `rows` that pass. The loop has no branch that depends on the data.
#[inline]
fn retain(mut rows: Vec<u32>, passes: impl Fn(usize) -> bool) -> Vec<u32> {
    let mut kept = 0;
    for at in 0..rows.len() {
        let row = rows[at];
        rows[kept] = row;
        kept += usize::from(passes(row as usize));
    }
    rows.truncate(kept);
    rows
}
