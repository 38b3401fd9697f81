//! The loop over a batch's rows, as machine code.

use std::mem::ManuallyDrop;

use arrow::datatypes::{DataType, Schema};
use cranelift_codegen::ir::{
    AbiParam, InstBuilder, MemFlagsData, Type, Value,
    condcodes::{FloatCC, IntCC},
    types::{F64, I8, I32, I64},
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use parking_lot::Mutex;

use super::{
    emit::{Cell, Emitter},
    term::{Kind, Lowered, Term},
};

/// The compiled function. It takes the addresses of its buffers and a number of rows, at least 1.
/// It returns how many rows it kept, or -1 if it gives up on the batch.
type Entry = unsafe extern "C" fn(*const *const u8, i64) -> i64;

/// The machine code for a run of steps, and what a caller must know to call it.
pub(super) struct Code {
    pub entry: Entry,
    /// The buffers whose addresses `entry` takes, in order.
    pub buffers: Vec<Role>,
    /// For each column of the output, the column of the input that it is, unless it is computed.
    pub passed: Vec<Option<usize>>,
    /// The owner of the memory in which `entry` lies.
    module: Mutex<ManuallyDrop<JITModule>>,
}

/// What a buffer holds. Booleans come in as bits from bit 0 on, and go out as bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Input(usize),
    InputValidity(usize),
    Output(usize),
    OutputValidity(usize),
    /// The position in the input of each row that is kept, in 32 bits.
    Kept,
}

/// Where a column's value comes from: a column of the batch, or an earlier step.
#[derive(Clone, Copy)]
enum Source {
    Input(usize),
    Computed(Cell),
}

/// Emits the loads and stores of one row, and collects the buffers that they use.
struct Memory<'a> {
    /// The function's first argument, which points to the address of each of `buffers`.
    addresses: Value,
    buffers: Vec<Role>,
    /// The position of the row that is being read.
    row: Value,
    input: &'a Schema,
    has_nulls: bool,
}

/// What a caller must know of an emitted loop. The fields mean what they do in [`Code`].
struct Layout {
    buffers: Vec<Role>,
    passed: Vec<Option<usize>>,
}

impl Code {
    /// Compiles `steps` into one loop. Gives `None` where there can be no native code: on another
    /// kind of processor, or where memory may not be executed.
    pub fn compile(
        steps: &[Lowered],
        input: &Schema,
        output: &Schema,
        has_nulls: bool,
    ) -> Option<Self> {
        if !cfg!(all(
            target_endian = "little",
            any(target_arch = "x86_64", target_arch = "aarch64")
        )) {
            return None;
        }

        let verifies = if cfg!(debug_assertions) {
            "true"
        } else {
            "false"
        };
        let flags = [("opt_level", "speed"), ("enable_verifier", verifies)];
        let mut module =
            JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names()).ok()?);
        let mut context = module.make_context();
        let signature = &mut context.func.signature;
        signature.params.extend([AbiParam::new(I64); 2]);
        signature.returns.push(AbiParam::new(I64));
        let function = module
            .declare_anonymous_function(&context.func.signature)
            .ok()?;

        let mut builder_context = FunctionBuilderContext::new();
        let builder = FunctionBuilder::new(&mut context.func, &mut builder_context);
        let (builder, layout) = emit_loop(builder, steps, input, output, has_nulls);
        builder.finalize(module.target_config());

        module.define_function(function, &mut context).ok()?;
        module.finalize_definitions().ok()?;
        // SAFETY: the function was given this signature, in the platform's own calling convention.
        let entry = unsafe {
            std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(function))
        };
        Some(Self {
            entry,
            buffers: layout.buffers,
            passed: layout.passed,
            module: Mutex::new(ManuallyDrop::new(module)),
        })
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: the module is taken once, and its function is only called through a borrow of
        // `self`.
        unsafe { ManuallyDrop::take(self.module.get_mut()).free_memory() }
    }
}

/// Emits the body of an [`Entry`], and hands `builder` back to be finalized.
fn emit_loop<'a>(
    mut builder: FunctionBuilder<'a>,
    steps: &[Lowered],
    input: &Schema,
    output: &Schema,
    has_nulls: bool,
) -> (FunctionBuilder<'a>, Layout) {
    let start = builder.create_block();
    let body = builder.create_block();
    let end = builder.create_block();

    builder.append_block_params_for_function_params(start);
    builder.switch_to_block(start);
    let addresses = builder.block_params(start)[0];
    let rows = builder.block_params(start)[1];
    let zero = builder.ins().iconst(I64, 0);
    let no = builder.ins().iconst(I8, 0);
    builder
        .ins()
        .jump(body, &[zero.into(), zero.into(), no.into()]);

    // Each turn is given its row, how many rows have been kept, and whether one needs the kernels.
    builder.switch_to_block(body);
    let row = builder.append_block_param(body, I64);
    let kept = builder.append_block_param(body, I64);
    let gives_up = builder.append_block_param(body, I8);
    let mut emitter = Emitter {
        builder,
        is_active: None,
        gives_up,
    };
    let mut memory = Memory {
        addresses,
        buffers: Vec::new(),
        row,
        input,
        has_nulls,
    };
    let sources = memory.compute_row(&mut emitter, steps);
    let kept = memory.store_row(&mut emitter, &sources, output, kept);

    let gives_up = emitter.gives_up;
    let mut builder = emitter.builder;
    let one = builder.ins().iconst(I64, 1);
    let next = builder.ins().iadd(row, one);
    let has_more = builder.ins().icmp(IntCC::SignedLessThan, next, rows);
    let next_turn = [next.into(), kept.into(), gives_up.into()];
    builder.ins().brif(has_more, body, &next_turn, end, &[]);

    builder.switch_to_block(end);
    let failure = builder.ins().iconst(I64, -1);
    let outcome = builder.ins().select(gives_up, failure, kept);
    builder.ins().return_(&[outcome]);
    builder.seal_all_blocks();

    let layout = Layout {
        buffers: memory.buffers,
        passed: sources.iter().map(Source::input_column).collect(),
    };
    (builder, layout)
}

impl Source {
    fn input_column(&self) -> Option<usize> {
        match self {
            Self::Input(column) => Some(*column),
            Self::Computed(_) => None,
        }
    }
}

impl Memory<'_> {
    /// Emits `steps` for one row, and gives the source of each column of the output. Afterwards the
    /// emitter is active only if the row has passed every filter.
    fn compute_row(&mut self, emitter: &mut Emitter, steps: &[Lowered]) -> Vec<Source> {
        let mut sources: Vec<Source> = (0..self.input.fields().len()).map(Source::Input).collect();
        for Lowered { filter, values, .. } in steps {
            let mut columns = |emitter: &mut Emitter, column: usize| match sources[column] {
                Source::Input(column) => self.load(emitter, column),
                Source::Computed(cell) => cell,
            };
            if let Some(filter) = filter {
                let passes = emitter.term(filter, &mut columns);
                let passes = emitter.is_true(passes);
                emitter.is_active = emitter.both(emitter.is_active, Some(passes));
            }

            let mut step_outputs = Vec::new();
            for term in values {
                step_outputs.push(match term {
                    Term::Column(column) => sources[*column],
                    _ => Source::Computed(emitter.term(term, &mut columns)),
                });
            }
            sources = step_outputs;
        }
        sources
    }

    /// Stores the computed columns of one row, and gives the new number of kept rows.
    ///
    /// Every row is written after the `kept` ones, and the next overwrites it unless it is kept
    /// too.
    fn store_row(
        &mut self,
        emitter: &mut Emitter,
        sources: &[Source],
        output: &Schema,
        kept: Value,
    ) -> Value {
        let has_filter = emitter.is_active.is_some();
        let place = if has_filter { kept } else { self.row };
        for (column, source) in sources.iter().enumerate() {
            if let Source::Computed(cell) = *source {
                let data_type = output.field(column).data_type();
                self.store(emitter, column, data_type, cell, place);
            }
        }

        // The caller needs the row's position to copy the columns that pass through.
        if has_filter && sources.iter().any(|source| source.input_column().is_some()) {
            let address = self.address(emitter, Role::Kept, place, 4);
            let row = emitter.ins().ireduce(I32, self.row);
            emitter
                .ins()
                .store(MemFlagsData::trusted(), row, address, 0);
        }

        let is_kept = emitter.or_true(emitter.is_active);
        let is_kept = emitter.ins().uextend(I64, is_kept);
        emitter.ins().iadd(place, is_kept)
    }

    /// The address of the value at `position` in the buffer with this `role`, whose values have
    /// `width` bytes. A buffer joins the list when it is first used.
    fn address(
        &mut self,
        emitter: &mut Emitter,
        role: Role,
        position: Value,
        width: usize,
    ) -> Value {
        let buffer = match self.buffers.iter().position(|known| *known == role) {
            Some(buffer) => buffer,
            None => {
                self.buffers.push(role);
                self.buffers.len() - 1
            }
        };
        let slot = 8 * buffer as i32;
        let start = emitter
            .ins()
            .load(I64, MemFlagsData::trusted(), self.addresses, slot);
        let width = emitter.integer(width as i64);
        let offset = emitter.ins().imul(position, width);
        emitter.ins().iadd(start, offset)
    }

    /// Loads the current row's bit from the buffer with this `role`.
    fn bit(&mut self, emitter: &mut Emitter, role: Role) -> Value {
        let three = emitter.integer(3);
        let one = emitter.boolean(true);
        let position = emitter.ins().ushr(self.row, three);
        let address = self.address(emitter, role, position, 1);
        let byte = emitter.ins().load(I8, read_only(), address, 0);
        // A shift of a byte counts modulo 8.
        let shifted = emitter.ins().ushr(byte, self.row);
        emitter.ins().band(shifted, one)
    }

    /// Loads the current row's value of a column of the input.
    fn load(&mut self, emitter: &mut Emitter, column: usize) -> Cell {
        let data_type = self.input.field(column).data_type();
        let kind = Kind::of(data_type).expect("only such columns are computed with");
        let is_valid = if self.has_nulls {
            Some(self.bit(emitter, Role::InputValidity(column)))
        } else {
            None
        };
        let Some(width) = data_type.primitive_width() else {
            return Cell {
                kind,
                value: self.bit(emitter, Role::Input(column)),
                is_valid,
            };
        };

        let address = self.address(emitter, Role::Input(column), self.row, width);
        let mut value = emitter
            .ins()
            .load(stored_as(kind, width), read_only(), address, 0);
        if width < 8 {
            value = emitter.ins().sextend(I64, value);
        } else if width > 8 {
            // A decimal that needs its upper half is left to the kernels.
            let upper = emitter.ins().load(I64, read_only(), address, 8);
            let sign = sign_extension(emitter, value);
            let is_wide = emitter.ins().icmp(IntCC::NotEqual, upper, sign);
            emitter.give_up_if(is_wide, is_valid);
        }
        Cell {
            kind,
            value,
            is_valid,
        }
    }

    /// Stores `cell` in row `place` of a column of the output.
    fn store(
        &mut self,
        emitter: &mut Emitter,
        column: usize,
        data_type: &DataType,
        cell: Cell,
        place: Value,
    ) {
        let width = data_type.primitive_width().unwrap_or(1);
        let mut value = cell.value;
        let address = self.address(emitter, Role::Output(column), place, width);
        match cell.kind {
            // Which NaN an operation gives depends on the order of its operands.
            Kind::Double => {
                let is_nan = emitter.ins().fcmp(FloatCC::Unordered, value, value);
                emitter.give_up_if(is_nan, cell.is_valid);
            }
            Kind::Integer if width < 8 => {
                value = emitter.ins().ireduce(stored_as(cell.kind, width), value)
            }
            Kind::Integer if width > 8 => {
                let sign = sign_extension(emitter, value);
                emitter
                    .ins()
                    .store(MemFlagsData::trusted(), sign, address, 8);
            }
            _ => {}
        }
        emitter
            .ins()
            .store(MemFlagsData::trusted(), value, address, 0);
        if let Some(is_valid) = cell.is_valid {
            let address = self.address(emitter, Role::OutputValidity(column), place, 1);
            emitter
                .ins()
                .store(MemFlagsData::trusted(), is_valid, address, 0);
        }
    }
}

/// The flags for a load from an input, which nothing writes to.
fn read_only() -> MemFlagsData {
    MemFlagsData::trusted().with_readonly()
}

/// The type in which a value of `width` bytes is loaded and stored. For a decimal, that is its
/// lower half.
fn stored_as(kind: Kind, width: usize) -> Type {
    if kind == Kind::Double {
        F64
    } else {
        Type::int_with_byte_size(width.min(8) as u16).expect("it is a power of two")
    }
}

/// The upper half of `value` when it is extended to 128 bits.
fn sign_extension(emitter: &mut Emitter, value: Value) -> Value {
    let bits = emitter.integer(63);
    emitter.ins().sshr(value, bits)
}
