//! Calling the machine code on a batch.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use datafusion::{
    arrow::{
        array::{
            ArrayData, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch,
            UInt32Array, make_array,
        },
        buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer, ScalarBuffer},
        compute::{FilterBuilder, FilterPredicate, take},
        datatypes::SchemaRef,
    },
    common::Result,
};

use super::{
    rows::{Code, Role},
    term::Lowered,
};
use crate::run::batch;

pub(super) struct Native {
    steps: Vec<Lowered>,
    input: SchemaRef,
    output: SchemaRef,
    /// For batches without nulls, and for those with.
    code: [OnceLock<Option<Code>>; 2],
    has_run: AtomicBool,
}

impl Native {
    pub fn new(steps: Vec<Lowered>, input: &SchemaRef, output: &SchemaRef) -> Self {
        let (code, has_run) = Default::default();
        Self {
            steps,
            input: input.clone(),
            output: output.clone(),
            code,
            has_run,
        }
    }

    /// Whether it has computed a batch to its end.
    pub fn has_run(&self) -> bool {
        self.has_run.load(Relaxed)
    }

    /// Compiles it, the first time.
    pub fn code_for(&self, rows: &RecordBatch) -> Option<&Code> {
        let code = |has_nulls: bool| {
            let compile = || Code::compile(&self.steps, &self.input, &self.output, has_nulls);
            self.code[usize::from(has_nulls)]
                .get_or_init(compile)
                .as_ref()
        };
        let has_nulls = |role: &Role| matches!(role, Role::Input(column) if rows.column(*column).null_count() > 0);
        code(false).and_then(|plain| {
            if plain.buffers.iter().any(has_nulls) {
                code(true)
            } else {
                Some(plain)
            }
        })
    }

    /// `None` if the batch is left to the kernels.
    pub fn run(&self, code: &Code, rows: &RecordBatch) -> Result<Option<RecordBatch>> {
        let count = rows.num_rows();
        let types = self.input.fields().iter().map(|field| field.data_type());
        if count == 0
            || count > u32::MAX as usize
            || !types.eq(rows.columns().iter().map(|column| column.data_type()))
        {
            return Ok(None);
        }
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

        let mut output = |role: Role| {
            let (_, mut buffer) =
                written.swap_remove(written.iter().position(|(own, _)| *own == role)?);
            // SAFETY: the code has written each of the rows that it kept.
            unsafe { buffer.set_len(kept * self.width(role)) };
            Some(Buffer::from(buffer))
        };
        let positions = output(Role::Kept).filter(|_| kept < count);
        let positions =
            positions.map(|positions| UInt32Array::new(ScalarBuffer::from(positions), None));
        let runs = positions
            .as_ref()
            .filter(|_| kept > count / 16 * 15)
            .map(|kept| as_filter(kept.values(), count));
        let mut columns: Vec<ArrayRef> = Vec::new();
        for (column, (field, passed)) in self.output.fields().iter().zip(&code.passed).enumerate() {
            let nulls =
                output(Role::OutputValidity(column)).map(|bytes| NullBuffer::new(packed(&bytes)));
            columns.push(
                match (
                    passed.map(|own| rows.column(own)),
                    output(Role::Output(column)),
                ) {
                    (Some(whole), _) if let Some(runs) = &runs => runs.filter(whole)?,
                    (Some(whole), _) => positions
                        .as_ref()
                        .map_or(Ok(whole.clone()), |kept| take(whole, kept, None))?,
                    (_, Some(bytes)) if field.data_type().primitive_width().is_none() => {
                        Arc::new(BooleanArray::new(packed(&bytes), nulls))
                    }
                    (_, values) => {
                        let data = ArrayData::builder(field.data_type().clone())
                            .len(kept)
                            .nulls(nulls);
                        make_array(data.add_buffers(values).build()?)
                    }
                },
            );
        }
        batch(&self.output, columns, kept).map(Some)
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

/// The buffer, if it is one that the code reads.
fn input(role: Role, rows: &RecordBatch) -> Option<Buffer> {
    Some(match role {
        Role::Input(column) => match (
            rows.column(column),
            rows.column(column).data_type().primitive_width(),
        ) {
            (values, Some(width)) => {
                let data = values.to_data();
                data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width)
            }
            (booleans, None) => booleans.as_boolean().values().sliced(),
        },
        Role::InputValidity(column) => match rows.column(column).nulls() {
            Some(nulls) => nulls.inner().sliced(),
            None => BooleanBuffer::new_set(rows.num_rows()).into_inner(),
        },
        _ => return None,
    })
}

/// Where nearly all rows are kept, copying their runs is faster than taking each.
fn as_filter(kept: &[u32], count: usize) -> FilterPredicate {
    let mut passes = BooleanBufferBuilder::new(count);
    let mut next = 0;
    passes.append_n(count, true);
    for row in kept.iter().map(|&row| row as usize).chain([count]) {
        (next..row).for_each(|dropped| passes.set_bit(dropped, false));
        next = row + 1;
    }
    FilterBuilder::new(&BooleanArray::new(passes.finish(), None))
        .optimize()
        .build()
}

fn packed(bytes: &[u8]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(bytes.len(), |row| bytes[row] != 0)
}
