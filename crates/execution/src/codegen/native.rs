//! Calling the machine code on a batch.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use arrow::{
    array::{
        ArrayData, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt32Array,
        make_array,
    },
    buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer, ScalarBuffer},
    compute::{FilterBuilder, FilterPredicate, take},
    datatypes::SchemaRef,
};
use datafusion_common::Result;

use super::{
    rows::{Code, Role},
    term::Lowered,
};
use crate::batches::batch;

/// A run of steps, with the machine code that is compiled for it on demand.
pub(super) struct Native {
    steps: Vec<Lowered>,
    input: SchemaRef,
    output: SchemaRef,
    /// The code for batches without nulls, and the code for those with. `None` where there can be
    /// no native code.
    code: [OnceLock<Option<Code>>; 2],
    has_run: AtomicBool,
}

impl Native {
    pub fn new(steps: Vec<Lowered>, input: &SchemaRef, output: &SchemaRef) -> Self {
        Self {
            steps,
            input: input.clone(),
            output: output.clone(),
            code: Default::default(),
            has_run: AtomicBool::new(false),
        }
    }

    /// Whether the code has computed a batch to its end.
    pub fn has_run(&self) -> bool {
        self.has_run.load(Relaxed)
    }

    /// The code that suits `rows`, which is compiled on first use.
    pub fn code_for(&self, rows: &RecordBatch) -> Option<&Code> {
        let code = |has_nulls: bool| {
            let compile = || Code::compile(&self.steps, &self.input, &self.output, has_nulls);
            self.code[usize::from(has_nulls)]
                .get_or_init(compile)
                .as_ref()
        };
        let reads_nulls = |role: &Role| match role {
            Role::Input(column) => rows.column(*column).null_count() > 0,
            _ => false,
        };

        // Only nulls in the columns that the code reads count.
        let without_nulls = code(false)?;
        if without_nulls.buffers.iter().any(reads_nulls) {
            code(true)
        } else {
            Some(without_nulls)
        }
    }

    /// Runs `code` on a batch. `None` if the batch is left to the kernels.
    pub fn run(&self, code: &Code, rows: &RecordBatch) -> Result<Option<RecordBatch>> {
        let count = rows.num_rows();
        let types = self.input.fields().iter().map(|field| field.data_type());
        if count == 0
            || count > u32::MAX as usize
            || !types.eq(rows.columns().iter().map(|column| column.data_type()))
        {
            return Ok(None);
        }

        // This keeps alive the buffers that the code reads.
        let mut read = Vec::new();
        let mut written = Vec::new();
        let mut addresses = Vec::new();
        for &role in &code.buffers {
            if let Some(buffer) = input(role, rows) {
                addresses.push(buffer.as_ptr());
                read.push(buffer);
            } else {
                let mut buffer = MutableBuffer::with_capacity(count * self.width(role));
                addresses.push(buffer.as_mut_ptr().cast_const());
                written.push((role, buffer));
            }
        }
        // SAFETY: each buffer is alive and aligned, has the type that the code was compiled for,
        // and has room for `count` rows. The code touches no row past that, and writes only to the
        // new buffers.
        let Ok(kept) = usize::try_from(unsafe { (code.entry)(addresses.as_ptr(), count as i64) })
        else {
            return Ok(None);
        };
        self.has_run.store(true, Relaxed);

        let mut outputs = Vec::new();
        for (role, mut buffer) in written {
            // SAFETY: the code has written each of the rows that it kept.
            unsafe { buffer.set_len(kept * self.width(role)) };
            outputs.push((role, Buffer::from(buffer)));
        }
        self.assemble(code, rows, outputs, kept).map(Some)
    }

    /// Makes the batch of the `kept` rows, from the buffers that `code` has written and the columns
    /// of `rows` that pass through it.
    fn assemble(
        &self,
        code: &Code,
        rows: &RecordBatch,
        mut outputs: Vec<(Role, Buffer)>,
        kept: usize,
    ) -> Result<RecordBatch> {
        let mut take_output = |wanted: Role| {
            let position = outputs.iter().position(|(role, _)| *role == wanted)?;
            let (_, buffer) = outputs.swap_remove(position);
            Some(buffer)
        };
        let selection = match take_output(Role::Kept) {
            Some(positions) => Selection::new(positions.into(), rows.num_rows()),
            None => Selection::All,
        };

        let mut columns: Vec<ArrayRef> = Vec::new();
        for (column, (field, passed)) in self.output.fields().iter().zip(&code.passed).enumerate() {
            if let Some(input_column) = passed {
                columns.push(selection.apply(rows.column(*input_column))?);
                continue;
            }

            let validity = take_output(Role::OutputValidity(column));
            let nulls = validity.map(|bytes| NullBuffer::new(packed(&bytes)));
            let is_boolean = field.data_type().primitive_width().is_none();
            columns.push(match take_output(Role::Output(column)) {
                Some(bytes) if is_boolean => Arc::new(BooleanArray::new(packed(&bytes), nulls)),
                values => {
                    let data = ArrayData::builder(field.data_type().clone())
                        .len(kept)
                        .nulls(nulls);
                    make_array(data.add_buffers(values).build()?)
                }
            });
        }
        batch(&self.output, columns, kept)
    }

    /// The bytes of a row in a buffer that the code writes.
    fn width(&self, role: Role) -> usize {
        match role {
            Role::Output(column) => self
                .output
                .field(column)
                .data_type()
                .primitive_width()
                .unwrap_or(1),
            Role::Kept => 4,
            _ => 1,
        }
    }
}

/// How the kept rows are copied from a column that passes through the code.
enum Selection {
    All,
    /// Where nearly all rows are kept, copying their runs is faster than taking each.
    Runs(FilterPredicate),
    Positions(UInt32Array),
}

impl Selection {
    /// The selection of the `kept` positions among `count` rows.
    fn new(kept: ScalarBuffer<u32>, count: usize) -> Self {
        if kept.len() >= count {
            Self::All
        } else if kept.len() > count / 16 * 15 {
            Self::Runs(as_filter(&kept, count))
        } else {
            Self::Positions(UInt32Array::new(kept, None))
        }
    }

    fn apply(&self, column: &ArrayRef) -> Result<ArrayRef> {
        Ok(match self {
            Self::All => column.clone(),
            Self::Runs(runs) => runs.filter(column)?,
            Self::Positions(positions) => take(column, positions, None)?,
        })
    }
}

/// The buffer of `rows` that has this `role`, or `None` if the role is that of an output.
fn input(role: Role, rows: &RecordBatch) -> Option<Buffer> {
    Some(match role {
        Role::Input(column) => {
            let values = rows.column(column);
            match values.data_type().primitive_width() {
                Some(width) => {
                    let data = values.to_data();
                    data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width)
                }
                None => values.as_boolean().values().sliced(),
            }
        }
        Role::InputValidity(column) => match rows.column(column).nulls() {
            Some(nulls) => nulls.inner().sliced(),
            None => BooleanBuffer::new_set(rows.num_rows()).into_inner(),
        },
        _ => return None,
    })
}

/// The filter that passes the `kept` positions, which ascend, among `count` rows.
fn as_filter(kept: &[u32], count: usize) -> FilterPredicate {
    let mut passes = BooleanBufferBuilder::new(count);
    let mut next = 0;
    passes.append_n(count, true);
    for row in kept.iter().map(|&row| row as usize).chain([count]) {
        for dropped in next..row {
            passes.set_bit(dropped, false);
        }
        next = row + 1;
    }
    FilterBuilder::new(&BooleanArray::new(passes.finish(), None))
        .optimize()
        .build()
}

/// Packs booleans from a byte each into bits.
fn packed(bytes: &[u8]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(bytes.len(), |row| bytes[row] != 0)
}
