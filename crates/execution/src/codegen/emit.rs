//! Emits the Cranelift instructions that compute a [`Term`] for one row.

use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Value,
    condcodes::{FloatCC, IntCC},
    types::{F64, I8, I64},
};
use cranelift_frontend::FunctionBuilder;
use datafusion_expr::Operator;
use fatwood_functions::semantics::Arithmetic;

use super::term::{Kind, Term};

/// One value of one row. A boolean is a byte of 0 or 1.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub kind: Kind,
    pub value: Value,
    /// Whether the value is not null. `None` if it never is null.
    pub is_valid: Option<Value>,
}

/// Writes the body of the loop, and tracks when the code must leave a batch to the kernels.
pub(super) struct Emitter<'a> {
    pub builder: FunctionBuilder<'a>,
    /// Whether the kernels would compute what is being emitted for this row. `None` if they always
    /// would.
    pub is_active: Option<Value>,
    /// Whether some row so far needs the kernels.
    pub gives_up: Value,
}

/// Gives the cell of a column of the step's input.
pub(super) type Columns<'a> = dyn FnMut(&mut Emitter, usize) -> Cell + 'a;

/// The result of an arithmetic operation.
struct Checked {
    value: Value,
    /// Whether `value` is of no use. `None` if the operation cannot fail.
    fails: Option<Value>,
}

impl Emitter<'_> {
    /// Emits the instructions for `term`, and gives its result.
    pub fn term(&mut self, term: &Term, columns: &mut Columns) -> Cell {
        match term {
            Term::Column(column) => columns(self, *column),
            Term::Constant(kind, bits) => self.constant(*kind, *bits),
            Term::Arithmetic(operation, operands) => self.arithmetic(*operation, operands, columns),
            Term::Binary(operator, operands) => {
                let left = self.term(&operands[0], columns);
                let right = self.term(&operands[1], columns);
                match operator {
                    Operator::And => self.and(left, right),
                    Operator::Or => self.or(left, right),
                    _ => self.compare(*operator, left, right),
                }
            }
            Term::Guarded { is_or, operands } => self.guarded(*is_or, operands, columns),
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
                let value = self.ins().fcvt_from_sint(F64, operand.value);
                Cell {
                    kind: Kind::Double,
                    value,
                    ..operand
                }
            }
            Term::NegativeDouble(operand) => {
                let operand = self.term(operand, columns);
                let value = self.ins().fneg(operand.value);
                Cell { value, ..operand }
            }
            Term::Within { min, max, operand } => {
                let operand = self.term(operand, columns);
                self.give_up_if_outside(operand, *min, *max);
                operand
            }
        }
    }

    /// Appends one instruction.
    pub fn ins(&mut self) -> impl InstBuilder<'_> {
        self.builder.ins()
    }

    pub fn integer(&mut self, value: i64) -> Value {
        self.ins().iconst(I64, value)
    }

    pub fn boolean(&mut self, value: bool) -> Value {
        self.ins().iconst(I8, i64::from(value))
    }

    /// The value of a flag for which `None` stands for true.
    pub fn or_true(&mut self, flag: Option<Value>) -> Value {
        flag.unwrap_or_else(|| self.boolean(true))
    }

    /// The conjunction of two flags for which `None` stands for true.
    pub fn both(&mut self, first: Option<Value>, second: Option<Value>) -> Option<Value> {
        match (first, second) {
            (Some(first), Some(second)) => Some(self.ins().band(first, second)),
            _ => first.or(second),
        }
    }

    /// Whether a boolean is true, and so neither false nor null.
    pub fn is_true(&mut self, cell: Cell) -> Value {
        match cell.is_valid {
            Some(is_valid) => self.ins().band(cell.value, is_valid),
            None => cell.value,
        }
    }

    /// Leaves the batch to the kernels if `condition` holds in a row that is active and `is_valid`.
    pub fn give_up_if(&mut self, condition: Value, is_valid: Option<Value>) {
        let condition = match self.both(self.is_active, is_valid) {
            Some(counts) => self.ins().band(condition, counts),
            None => condition,
        };
        let gave_up = self.gives_up;
        self.gives_up = self.ins().bor(gave_up, condition);
    }

    fn give_up_if_outside(&mut self, cell: Cell, min: i64, max: i64) {
        // A value below `min` wraps around, so one unsigned comparison tests both ends.
        let span = self.integer(max.wrapping_sub(min));
        let min = self.integer(min);
        let offset = self.ins().isub(cell.value, min);
        let is_outside = self.ins().icmp(IntCC::UnsignedGreaterThan, offset, span);
        self.give_up_if(is_outside, cell.is_valid);
    }

    fn constant(&mut self, kind: Kind, bits: Option<i64>) -> Cell {
        let is_null = bits.is_none();
        let bits = bits.unwrap_or(0);
        let value = match kind {
            Kind::Double => self.ins().f64const(f64::from_bits(bits as u64)),
            Kind::Integer => self.integer(bits),
            Kind::Boolean => self.boolean(bits != 0),
        };
        let is_valid = if is_null {
            Some(self.boolean(false))
        } else {
            None
        };
        Cell {
            kind,
            value,
            is_valid,
        }
    }

    fn not(&mut self, flag: Value) -> Value {
        let one = self.boolean(true);
        self.ins().bxor(flag, one)
    }

    fn negated(&mut self, cell: Cell) -> Cell {
        Cell {
            value: self.not(cell.value),
            ..cell
        }
    }

    fn negated_if(&mut self, is_negated: bool, cell: Cell) -> Cell {
        if is_negated { self.negated(cell) } else { cell }
    }

    /// SQL's `AND`, which is false if either side is, even beside a null.
    fn and(&mut self, left: Cell, right: Cell) -> Cell {
        let mut is_valid = self.both(left.is_valid, right.is_valid);
        if let Some(is_valid) = &mut is_valid {
            for side in [left, right] {
                let opposite = self.negated(side);
                let is_false = self.is_true(opposite);
                *is_valid = self.ins().bor(*is_valid, is_false);
            }
        }
        Cell {
            kind: Kind::Boolean,
            value: self.ins().band(left.value, right.value),
            is_valid,
        }
    }

    /// SQL's `OR`, as `NOT (NOT left AND NOT right)`.
    fn or(&mut self, left: Cell, right: Cell) -> Cell {
        let left = self.negated(left);
        let right = self.negated(right);
        let neither = self.and(left, right);
        self.negated(neither)
    }

    /// An `AND` or an `OR` whose right side is active only where the left one does not decide it.
    fn guarded(&mut self, is_or: bool, [left, right]: &[Term; 2], columns: &mut Columns) -> Cell {
        // An `OR` is an `AND` with both sides and the result negated.
        let left = self.term(left, columns);
        let left = self.negated_if(is_or, left);

        let was_active = self.is_active;
        let opposite = self.negated(left);
        let has_decided = self.is_true(opposite);
        let is_open = self.not(has_decided);
        self.is_active = self.both(was_active, Some(is_open));
        let right = self.term(right, columns);
        let right = self.negated_if(is_or, right);
        self.is_active = was_active;

        let both = self.and(left, right);
        self.negated_if(is_or, both)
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
            let has_nan = self.ins().fcmp(FloatCC::Unordered, left.value, right.value);
            self.give_up_if(has_nan, is_valid);
            self.ins().fcmp(of_doubles, left.value, right.value)
        } else {
            self.ins().icmp(of_integers, left.value, right.value)
        };
        Cell {
            kind: Kind::Boolean,
            value,
            is_valid,
        }
    }

    /// Chooses between two terms. Both are computed, but only the chosen one can make the code give
    /// up.
    fn choose(&mut self, [test, then, otherwise]: &[Term; 3], columns: &mut Columns) -> Cell {
        let test = self.term(test, columns);
        let was_active = self.is_active;
        let holds = self.is_true(test);
        let does_not_hold = self.not(holds);

        self.is_active = self.both(was_active, Some(holds));
        let then = self.term(then, columns);
        self.is_active = self.both(was_active, Some(does_not_hold));
        let otherwise = self.term(otherwise, columns);
        self.is_active = was_active;

        let is_valid = if then.is_valid.is_some() || otherwise.is_valid.is_some() {
            let then = self.or_true(then.is_valid);
            let otherwise = self.or_true(otherwise.is_valid);
            Some(self.ins().select(holds, then, otherwise))
        } else {
            None
        };
        Cell {
            kind: then.kind,
            value: self.select(then.kind, holds, then.value, otherwise.value),
            is_valid,
        }
    }

    /// Picks one of two values. Doubles are picked as integers, since Cranelift would choose
    /// between them with a branch.
    fn select(&mut self, kind: Kind, test: Value, then: Value, otherwise: Value) -> Value {
        if kind != Kind::Double {
            return self.ins().select(test, then, otherwise);
        }
        let then = self.ins().bitcast(I64, MemFlagsData::new(), then);
        let otherwise = self.ins().bitcast(I64, MemFlagsData::new(), otherwise);
        let chosen = self.ins().select(test, then, otherwise);
        self.ins().bitcast(F64, MemFlagsData::new(), chosen)
    }

    fn arithmetic(
        &mut self,
        operation: Arithmetic,
        operands: &[Term; 2],
        columns: &mut Columns,
    ) -> Cell {
        let left = self.term(&operands[0], columns);
        let right = self.term(&operands[1], columns);
        let is_valid = self.both(left.is_valid, right.is_valid);
        let is_safe_divisor = match operands[1] {
            Term::Constant(_, Some(divisor)) => divisor != 0 && divisor != -1,
            _ => false,
        };

        let Checked { value, fails } = match left.kind {
            Kind::Double => self.on_doubles(operation, left.value, right.value),
            _ => self.on_integers(operation, left.value, right.value, is_safe_divisor),
        };
        if let Some(fails) = fails {
            self.give_up_if(fails, is_valid);
        }
        Cell {
            kind: left.kind,
            value,
            is_valid,
        }
    }

    fn on_doubles(&mut self, operation: Arithmetic, left: Value, right: Value) -> Checked {
        let (value, fails) = match operation {
            Arithmetic::Add => (self.ins().fadd(left, right), None),
            Arithmetic::Subtract => (self.ins().fsub(left, right), None),
            Arithmetic::Multiply => (self.ins().fmul(left, right), None),
            _ => {
                let zero = self.ins().f64const(0.0);
                let is_zero = self.ins().fcmp(FloatCC::UnorderedOrEqual, right, zero);
                (self.ins().fdiv(left, right), Some(is_zero))
            }
        };
        Checked { value, fails }
    }

    fn on_integers(
        &mut self,
        operation: Arithmetic,
        left: Value,
        right: Value,
        is_safe_divisor: bool,
    ) -> Checked {
        let (value, overflows) = match operation {
            Arithmetic::Add => self.ins().sadd_overflow(left, right),
            Arithmetic::Subtract => self.ins().ssub_overflow(left, right),
            Arithmetic::Multiply => self.ins().smul_overflow(left, right),
            _ => return self.divide_integers(operation, left, right, is_safe_divisor),
        };
        Checked {
            value,
            fails: Some(overflows),
        }
    }

    /// A quotient or a remainder. The processor traps on a divisor of 0, and may on one of -1, so
    /// such a row is divided by 1 instead, and fails.
    fn divide_integers(
        &mut self,
        operation: Arithmetic,
        dividend: Value,
        mut divisor: Value,
        is_safe_divisor: bool,
    ) -> Checked {
        let one = self.integer(1);
        let successor = self.ins().iadd(divisor, one);
        let mut fails = None;
        if !is_safe_divisor {
            let traps = self
                .ins()
                .icmp(IntCC::UnsignedLessThanOrEqual, successor, one);
            divisor = self.ins().select(traps, one, divisor);
            fails = Some(traps);
        }

        let value = if operation == Arithmetic::Remainder {
            self.ins().srem(dividend, divisor)
        } else {
            self.ins().sdiv(dividend, divisor)
        };
        Checked { value, fails }
    }
}
