//! Terms as Cranelift instructions, for one row.

use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Value,
    condcodes::{FloatCC, IntCC},
    types::{F64, I8, I64},
};
use cranelift_frontend::FunctionBuilder;
use datafusion::logical_expr::Operator;

use super::term::{Kind, Term};
use crate::semantics::Arithmetic;

/// One value of one row. A boolean is a byte of 0 or 1.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub kind: Kind,
    pub value: Value,
    /// Whether it is not null, unless it never is.
    pub is_valid: Option<Value>,
}

pub(super) struct Emitter<'a> {
    pub builder: FunctionBuilder<'a>,
    /// Whether the kernels would compute what is being emitted for this row, unless they always
    /// would.
    pub is_active: Option<Value>,
    /// Whether some row so far needs the kernels.
    pub gives_up: Value,
}

/// Gives the cell of a column of the step's input.
pub(super) type Columns<'a> = dyn FnMut(&mut Emitter, usize) -> Cell + 'a;

impl Emitter<'_> {
    pub fn term(&mut self, term: &Term, columns: &mut Columns) -> Cell {
        match term {
            Term::Column(column) => columns(self, *column),
            Term::Constant(kind, bits) => {
                let value = match (kind, bits.unwrap_or(0)) {
                    (Kind::Double, bits) => {
                        self.builder.ins().f64const(f64::from_bits(bits as u64))
                    }
                    (Kind::Integer, bits) => self.integer(bits),
                    (Kind::Boolean, bits) => self.boolean(bits != 0),
                };
                Cell {
                    kind: *kind,
                    value,
                    is_valid: bits.is_none().then(|| self.boolean(false)),
                }
            }
            Term::Arithmetic(operation, operands) => {
                let [left, right] = operands
                    .each_ref()
                    .map(|operand| self.term(operand, columns));
                let is_valid = self.both(left.is_valid, right.is_valid);
                let is_safe_divisor = matches!(operands[1], Term::Constant(_, Some(divisor)) if divisor != 0 && divisor != -1);
                let (value, fails) = match left.kind {
                    Kind::Double => self.on_doubles(*operation, left.value, right.value),
                    _ => self.on_integers(*operation, left.value, right.value, is_safe_divisor),
                };
                fails
                    .into_iter()
                    .for_each(|fails| self.give_up_if(fails, is_valid));
                Cell {
                    kind: left.kind,
                    value,
                    is_valid,
                }
            }
            Term::Binary(operator, operands) => {
                let [left, right] = operands
                    .each_ref()
                    .map(|operand| self.term(operand, columns));
                match operator {
                    Operator::And => self.and(left, right),
                    Operator::Or => {
                        let left = self.negated(left);
                        let right = self.negated(right);
                        let neither = self.and(left, right);
                        self.negated(neither)
                    }
                    _ => self.compare(*operator, left, right),
                }
            }
            Term::Guarded(decisive, operands) => {
                let mut undecided = |emitter: &mut Self, operand| {
                    let cell = emitter.term(operand, columns);
                    if *decisive {
                        emitter.negated(cell)
                    } else {
                        cell
                    }
                };
                let left = undecided(self, &operands[0]);
                let was_active = self.is_active;
                let opposite = self.negated(left);
                let has_decided = self.is_true(opposite);
                let is_open = self.not(has_decided);
                self.is_active = self.both(was_active, Some(is_open));
                let right = undecided(self, &operands[1]);
                self.is_active = was_active;
                let both = self.and(left, right);
                if *decisive { self.negated(both) } else { both }
            }
            Term::Not(operand) => {
                let operand = self.term(operand, columns);
                self.negated(operand)
            }
            Term::IsNull(operand) => {
                let is_valid = self.term(operand, columns).is_valid;
                let is_valid = self.or_true(is_valid);
                Cell {
                    kind: Kind::Boolean,
                    value: self.not(is_valid),
                    is_valid: None,
                }
            }
            Term::If(parts) => self.choose(parts, columns),
            Term::ToDouble(operand) => {
                let operand = self.term(operand, columns);
                let value = self.builder.ins().fcvt_from_sint(F64, operand.value);
                Cell {
                    kind: Kind::Double,
                    value,
                    ..operand
                }
            }
            Term::NegativeDouble(operand) => {
                let operand = self.term(operand, columns);
                Cell {
                    value: self.builder.ins().fneg(operand.value),
                    ..operand
                }
            }
            Term::Within(least, most, operand) => {
                let operand = self.term(operand, columns);
                let span = self.integer(most.wrapping_sub(*least));
                let least = self.integer(*least);
                let offset = self.builder.ins().isub(operand.value, least);
                let is_outside = self
                    .builder
                    .ins()
                    .icmp(IntCC::UnsignedGreaterThan, offset, span);
                self.give_up_if(is_outside, operand.is_valid);
                operand
            }
        }
    }

    pub fn integer(&mut self, value: i64) -> Value {
        self.builder.ins().iconst(I64, value)
    }

    pub fn boolean(&mut self, value: bool) -> Value {
        self.builder.ins().iconst(I8, i64::from(value))
    }

    pub fn or_true(&mut self, flag: Option<Value>) -> Value {
        flag.unwrap_or_else(|| self.boolean(true))
    }

    pub fn both(&mut self, first: Option<Value>, second: Option<Value>) -> Option<Value> {
        first
            .zip(second)
            .map(|(first, second)| self.builder.ins().band(first, second))
            .or(first)
            .or(second)
    }

    pub fn is_true(&mut self, cell: Cell) -> Value {
        cell.is_valid.map_or(cell.value, |is_valid| {
            self.builder.ins().band(cell.value, is_valid)
        })
    }

    pub fn give_up_if(&mut self, condition: Value, is_valid: Option<Value>) {
        let counts = self.both(self.is_active, is_valid);
        let condition = counts.map_or(condition, |counts| {
            self.builder.ins().band(condition, counts)
        });
        self.gives_up = self.builder.ins().bor(self.gives_up, condition);
    }

    fn not(&mut self, flag: Value) -> Value {
        let one = self.boolean(true);
        self.builder.ins().bxor(flag, one)
    }

    fn negated(&mut self, cell: Cell) -> Cell {
        Cell {
            value: self.not(cell.value),
            ..cell
        }
    }

    /// It is false if either side is, even beside a null.
    fn and(&mut self, left: Cell, right: Cell) -> Cell {
        let is_valid = self.both(left.is_valid, right.is_valid).map(|are_valid| {
            [left, right].into_iter().fold(are_valid, |is_valid, side| {
                let opposite = self.negated(side);
                let is_false = self.is_true(opposite);
                self.builder.ins().bor(is_valid, is_false)
            })
        });
        Cell {
            kind: Kind::Boolean,
            value: self.builder.ins().band(left.value, right.value),
            is_valid,
        }
    }

    fn compare(&mut self, operator: Operator, left: Cell, right: Cell) -> Cell {
        let (of_integers, of_doubles) = match operator {
            Operator::Eq => (IntCC::Equal, FloatCC::Equal),
            Operator::NotEq => (IntCC::NotEqual, FloatCC::NotEqual),
            Operator::Lt => (IntCC::SignedLessThan, FloatCC::LessThan),
            Operator::LtEq => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
            Operator::Gt => (IntCC::SignedGreaterThan, FloatCC::GreaterThan),
            _ => (IntCC::SignedGreaterThanOrEqual, FloatCC::GreaterThanOrEqual),
        };
        let is_valid = self.both(left.is_valid, right.is_valid);
        let value = if left.kind == Kind::Double {
            let has_nan = self
                .builder
                .ins()
                .fcmp(FloatCC::Unordered, left.value, right.value);
            self.give_up_if(has_nan, is_valid);
            self.builder.ins().fcmp(of_doubles, left.value, right.value)
        } else {
            self.builder
                .ins()
                .icmp(of_integers, left.value, right.value)
        };
        Cell {
            kind: Kind::Boolean,
            value,
            is_valid,
        }
    }

    /// Both branches are computed, but only the chosen one can make it give up.
    fn choose(&mut self, [test, then, otherwise]: &[Term; 3], columns: &mut Columns) -> Cell {
        let test = self.term(test, columns);
        let was_active = self.is_active;
        let holds = self.is_true(test);
        let [then, otherwise] =
            [(holds, then), (self.not(holds), otherwise)].map(|(is_taken, branch)| {
                self.is_active = self.both(was_active, Some(is_taken));
                self.term(branch, columns)
            });
        self.is_active = was_active;
        let is_valid = then.is_valid.or(otherwise.is_valid).map(|_| {
            let then = self.or_true(then.is_valid);
            let otherwise = self.or_true(otherwise.is_valid);
            self.builder.ins().select(holds, then, otherwise)
        });
        Cell {
            kind: then.kind,
            value: self.select(then.kind, holds, then.value, otherwise.value),
            is_valid,
        }
    }

    /// Cranelift would choose between doubles with a branch.
    fn select(&mut self, kind: Kind, test: Value, then: Value, otherwise: Value) -> Value {
        if kind != Kind::Double {
            return self.builder.ins().select(test, then, otherwise);
        }
        let [then, otherwise] = [then, otherwise]
            .map(|double| self.builder.ins().bitcast(I64, MemFlagsData::new(), double));
        let chosen = self.builder.ins().select(test, then, otherwise);
        self.builder.ins().bitcast(F64, MemFlagsData::new(), chosen)
    }

    /// The result, and whether it is of no use.
    fn on_doubles(
        &mut self,
        operation: Arithmetic,
        left: Value,
        right: Value,
    ) -> (Value, Option<Value>) {
        match operation {
            Arithmetic::Add => (self.builder.ins().fadd(left, right), None),
            Arithmetic::Subtract => (self.builder.ins().fsub(left, right), None),
            Arithmetic::Multiply => (self.builder.ins().fmul(left, right), None),
            _ => {
                let zero = self.builder.ins().f64const(0.0);
                let is_zero = self
                    .builder
                    .ins()
                    .fcmp(FloatCC::UnorderedOrEqual, right, zero);
                (self.builder.ins().fdiv(left, right), Some(is_zero))
            }
        }
    }

    fn on_integers(
        &mut self,
        operation: Arithmetic,
        left: Value,
        right: Value,
        is_safe_divisor: bool,
    ) -> (Value, Option<Value>) {
        let (result, overflows) = match operation {
            Arithmetic::Add => self.builder.ins().sadd_overflow(left, right),
            Arithmetic::Subtract => self.builder.ins().ssub_overflow(left, right),
            Arithmetic::Multiply => self.builder.ins().smul_overflow(left, right),
            _ => {
                // The processor traps on a divisor of 0, and may on one of -1.
                let one = self.integer(1);
                let next = self.builder.ins().iadd(right, one);
                let traps = (!is_safe_divisor).then(|| {
                    self.builder
                        .ins()
                        .icmp(IntCC::UnsignedLessThanOrEqual, next, one)
                });
                let divisor =
                    traps.map_or(right, |traps| self.builder.ins().select(traps, one, right));
                let divide = self.builder.ins();
                let result = if operation == Arithmetic::Remainder {
                    divide.srem(left, divisor)
                } else {
                    divide.sdiv(left, divisor)
                };
                return (result, traps);
            }
        };
        (result, Some(overflows))
    }
}
