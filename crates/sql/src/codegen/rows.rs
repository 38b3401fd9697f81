//! The loop over a batch's rows, as machine code.

use std::mem::ManuallyDrop;

use cranelift_codegen::ir::{
    AbiParam, InstBuilder, MemFlagsData, Type, Value,
    condcodes::{FloatCC, IntCC},
    types::{F64, I8, I32, I64},
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use datafusion::arrow::datatypes::{DataType, Schema};
use parking_lot::Mutex;

use super::{
    emit::{Cell, Emitter},
    term::{Kind, Lowered, Term},
};

/// It takes the addresses of its buffers and a number of rows, at least 1. It gives the rows that
/// it kept, or -1.
type Entry = unsafe extern "C" fn(*const *const u8, i64) -> i64;

pub(super) struct Code {
    pub entry: Entry,
    /// Those whose addresses it takes, in order.
    pub buffers: Vec<Role>,
    /// For each column of the output, the column of the input that it is, unless it is computed.
    pub passed: Vec<Option<usize>>,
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

#[derive(Clone, Copy)]
enum Source {
    Input(usize),
    Computed(Cell),
}

/// The buffers, and the row that is being read.
struct Memory<'a> {
    addresses: Value,
    buffers: Vec<Role>,
    row: Value,
    input: &'a Schema,
    has_nulls: bool,
}

impl Code {
    /// `None` where there can be no native code: on another kind of processor, or where memory may
    /// not be executed.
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
        let flags = [
            ("opt_level", "speed"),
            (
                "enable_verifier",
                if cfg!(debug_assertions) {
                    "true"
                } else {
                    "false"
                },
            ),
        ];
        let mut module =
            JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names()).ok()?);
        let mut context = module.make_context();
        let mut room = FunctionBuilderContext::new();
        context
            .func
            .signature
            .params
            .extend([AbiParam::new(I64); 2]);
        context.func.signature.returns.push(AbiParam::new(I64));
        let function = module
            .declare_anonymous_function(&context.func.signature)
            .ok()?;

        let mut builder = FunctionBuilder::new(&mut context.func, &mut room);
        let [start, body, end] = [(); 3].map(|()| builder.create_block());
        builder.append_block_params_for_function_params(start);
        builder.switch_to_block(start);
        let addresses = builder.block_params(start)[0];
        let rows = builder.block_params(start)[1];
        let zero = builder.ins().iconst(I64, 0);
        let no = builder.ins().iconst(I8, 0);
        builder
            .ins()
            .jump(body, &[zero.into(), zero.into(), no.into()]);

        builder.switch_to_block(body);
        let [row, kept, gives_up] = [I64, I64, I8].map(|own| builder.append_block_param(body, own));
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
        let (passed, kept) = memory.one_row(&mut emitter, steps, output, kept);
        let Emitter {
            mut builder,
            gives_up,
            ..
        } = emitter;
        let one = builder.ins().iconst(I64, 1);
        let next = builder.ins().iadd(row, one);
        let has_more = builder.ins().icmp(IntCC::SignedLessThan, next, rows);
        builder.ins().brif(
            has_more,
            body,
            &[next.into(), kept.into(), gives_up.into()],
            end,
            &[],
        );

        builder.switch_to_block(end);
        let failure = builder.ins().iconst(I64, -1);
        let outcome = builder.ins().select(gives_up, failure, kept);
        builder.ins().return_(&[outcome]);
        builder.seal_all_blocks();
        builder.finalize(module.target_config());

        module.define_function(function, &mut context).ok()?;
        module.finalize_definitions().ok()?;
        // SAFETY: the function was given this signature, in the platform's own calling convention.
        let entry = unsafe {
            std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(function))
        };
        Some(Self {
            entry,
            buffers: memory.buffers,
            passed,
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

impl Memory<'_> {
    /// Every row is written after the `kept` ones, and the next overwrites it unless it is kept
    /// too.
    fn one_row(
        &mut self,
        emitter: &mut Emitter,
        steps: &[Lowered],
        output: &Schema,
        kept: Value,
    ) -> (Vec<Option<usize>>, Value) {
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
            let value = |term: &Term| match term {
                Term::Column(column) => sources[*column],
                _ => Source::Computed(emitter.term(term, &mut columns)),
            };
            sources = values.iter().map(value).collect();
        }
        let place = if emitter.is_active.is_some() {
            kept
        } else {
            self.row
        };
        let mut passed = Vec::new();
        for (column, source) in sources.into_iter().enumerate() {
            passed.push(match source {
                Source::Input(column) => Some(column),
                Source::Computed(cell) => {
                    self.store(
                        emitter,
                        column,
                        output.field(column).data_type(),
                        cell,
                        place,
                    );
                    None
                }
            });
        }
        if emitter.is_active.is_some() && passed.iter().any(Option::is_some) {
            let address = self.address(emitter, Role::Kept, place, 4);
            let row = emitter.builder.ins().ireduce(I32, self.row);
            emitter
                .builder
                .ins()
                .store(MemFlagsData::trusted(), row, address, 0);
        }
        let is_kept = emitter.or_true(emitter.is_active);
        let is_kept = emitter.builder.ins().uextend(I64, is_kept);
        (passed, emitter.builder.ins().iadd(place, is_kept))
    }

    fn address(
        &mut self,
        emitter: &mut Emitter,
        role: Role,
        position: Value,
        width: usize,
    ) -> Value {
        let buffer = self
            .buffers
            .iter()
            .position(|known| *known == role)
            .unwrap_or_else(|| {
                self.buffers.push(role);
                self.buffers.len() - 1
            });
        let start = emitter.builder.ins().load(
            I64,
            MemFlagsData::trusted(),
            self.addresses,
            8 * buffer as i32,
        );
        let width = emitter.integer(width as i64);
        let offset = emitter.builder.ins().imul(position, width);
        emitter.builder.ins().iadd(start, offset)
    }

    fn bit(&mut self, emitter: &mut Emitter, role: Role) -> Value {
        let three = emitter.integer(3);
        let one = emitter.boolean(true);
        let position = emitter.builder.ins().ushr(self.row, three);
        let address = self.address(emitter, role, position, 1);
        let byte = emitter.builder.ins().load(I8, unchanging(), address, 0);
        // A shift of a byte counts modulo 8.
        let shifted = emitter.builder.ins().ushr(byte, self.row);
        emitter.builder.ins().band(shifted, one)
    }

    fn load(&mut self, emitter: &mut Emitter, column: usize) -> Cell {
        let data_type = self.input.field(column).data_type();
        let kind = Kind::of(data_type).expect("only such columns are computed with");
        let is_valid = self
            .has_nulls
            .then(|| self.bit(emitter, Role::InputValidity(column)));
        let Some(width) = data_type.primitive_width() else {
            return Cell {
                kind,
                value: self.bit(emitter, Role::Input(column)),
                is_valid,
            };
        };
        let address = self.address(emitter, Role::Input(column), self.row, width);
        let mut value =
            emitter
                .builder
                .ins()
                .load(stored_as(kind, width), unchanging(), address, 0);
        if width < 8 {
            value = emitter.builder.ins().sextend(I64, value);
        } else if width > 8 {
            let upper = emitter.builder.ins().load(I64, unchanging(), address, 8);
            let sign = sign(emitter, value);
            let is_wide = emitter.builder.ins().icmp(IntCC::NotEqual, upper, sign);
            emitter.give_up_if(is_wide, is_valid);
        }
        Cell {
            kind,
            value,
            is_valid,
        }
    }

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
                let is_nan = emitter.builder.ins().fcmp(FloatCC::Unordered, value, value);
                emitter.give_up_if(is_nan, cell.is_valid);
            }
            Kind::Integer if width < 8 => {
                value = emitter
                    .builder
                    .ins()
                    .ireduce(stored_as(cell.kind, width), value)
            }
            Kind::Integer if width > 8 => {
                let sign = sign(emitter, value);
                emitter
                    .builder
                    .ins()
                    .store(MemFlagsData::trusted(), sign, address, 8);
            }
            _ => {}
        }
        emitter
            .builder
            .ins()
            .store(MemFlagsData::trusted(), value, address, 0);
        if let Some(is_valid) = cell.is_valid {
            let address = self.address(emitter, Role::OutputValidity(column), place, 1);
            emitter
                .builder
                .ins()
                .store(MemFlagsData::trusted(), is_valid, address, 0);
        }
    }
}

fn unchanging() -> MemFlagsData {
    MemFlagsData::trusted().with_readonly()
}

/// For a decimal, its lower half.
fn stored_as(kind: Kind, width: usize) -> Type {
    if kind == Kind::Double {
        F64
    } else {
        Type::int_with_byte_size(width.min(8) as u16).expect("it is a power of two")
    }
}

fn sign(emitter: &mut Emitter, value: Value) -> Value {
    let bits = emitter.integer(63);
    emitter.builder.ins().sshr(value, bits)
}
