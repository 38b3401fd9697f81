//! Functions that give another value for each row, whatever its columns. A call of one is a *draw*.
//!
//! A row's value follows from a seed and the row's place, so an attempt that sees the same rows
//! draws the same. As in Spark, each partition has a generator, whose seed is the call's plus the
//! partition's number. So the values are Spark's where the partitions are, but for those of `uuid` and
//! `shuffle`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::datatypes::DataType::{self, *};
use datafusion_common::{DataFusionError, tree_node::TreeNode};
use datafusion_expr::Expr;
use fastrand::Rng;

use super::{
    Entry, Invocation, int,
    java_random::{Bits, XorShift},
    pool::{Pool, integers},
};
use crate::{
    Result,
    semantics::{Allowance, Arithmetic, Call, Kernel, Typed, common_type},
    types::STRING,
};

/// Multiplying by this odd number takes neighbouring numbers far apart.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

pub(super) const ALL: &[Entry] = &[
    ("rand random", "int?", |f| {
        let kernel = Kernel::with_memory(&f.name, Float64, |stream: &mut Stream, call| {
            call.rows(|_| stream.generator(call).double())
        });
        Ok(kernel.call([seed_of(&f, 0)?]))
    }),
    ("randn", "int?", |f| {
        let kernel = Kernel::with_memory(&f.name, Float64, |stream: &mut Stream, call| {
            call.rows(|_| stream.normal(call))
        });
        Ok(kernel.call([seed_of(&f, 0)?]))
    }),
    ("uniform", "any, any, whole number?", uniform),
    ("randstr", "int, whole number?", random_text),
    ("uuid", "int?", |f| {
        let kernel = Kernel::new(&f.name, STRING, |call| call.rows(uuids(call)));
        Ok(kernel.volatile().call([seed_of(&f, 0)?]))
    }),
    ("shuffle", "array, whole number?", shuffle),
    ("monotonically_increasing_id", "", |f| {
        let kernel = Kernel::new(&f.name, Int64, |call| {
            call.rows(|row| call.first_row as i64 + row as i64)
        });
        Ok(kernel.volatile().call([Typed::null()]))
    }),
];

/// Gives a seed to each draw that has none. The same start gives the same seeds, in the same order.
pub struct Seeds(AtomicU64);

impl Seeds {
    pub fn new(start: u64) -> Self {
        Self(start.into())
    }

    fn next(&self) -> i64 {
        // Partitions add their numbers, so neighbouring seeds would share their values.
        self.0.fetch_add(1, Relaxed).wrapping_mul(SCATTER) as i64
    }
}

/// Whether `expr` itself is a call of one of this module's functions.
pub fn is_draw(expr: &Expr) -> bool {
    let Expr::ScalarFunction(call) = expr else {
        return false;
    };
    ALL.iter()
        .flat_map(|(names, ..)| names.split(' '))
        .any(|name| name == call.name())
}

/// Whether any part of `expr` is a draw.
pub fn has_draw(expr: &Expr) -> bool {
    expr.exists(|part| Ok(is_draw(part))).unwrap_or(true)
}

/// The seed in the argument at `position`, or the query's next if there is none. It becomes the kernel's
/// first argument, so two calls are equal only if they draw the same values.
fn seed_of(f: &Invocation, position: usize) -> Result<Typed> {
    if position >= f.arguments.len() {
        return Ok(int(f.setting.seeds.next()));
    }
    Ok(int(f.constant(position)?.as_integer().unwrap_or(0)))
}

/// The constant integer that is a kernel's argument at `position`. A batch without rows may lack it.
fn constant_in(call: &Call, position: usize) -> i64 {
    if call.arguments[position].is_empty() {
        return 0;
    }
    integers(&call.arguments[position])(0).unwrap_or(0)
}

/// The random numbers of one attempt at a partition.
#[derive(Clone, Default)]
struct Stream {
    /// The first row makes this.
    generator: Option<XorShift>,
    /// Normal values come in pairs, and this is the second of one.
    spare_normal: Option<f64>,
}

impl Stream {
    #[inline]
    fn generator(&mut self, call: &Call) -> &mut XorShift {
        self.generator.get_or_insert_with(|| {
            let partition = (call.first_row >> Kernel::ROW_BITS) as i64;
            XorShift::new(constant_in(call, 0).wrapping_add(partition))
        })
    }

    fn normal(&mut self, call: &Call) -> f64 {
        self.spare_normal.take().unwrap_or_else(|| {
            let [first, second] = self.generator(call).normal_pair();
            self.spare_normal = Some(second);
            first
        })
    }
}

/// `uniform(low, high, seed)`: a number between two constants, of a type that suits both.
fn uniform(f: Invocation) -> Result<Typed> {
    let Some(result) = type_between(&f.type_of(0), &f.type_of(1)) else {
        return f.refuse("takes two numbers");
    };
    let low = f.constant(0)?.cast(&Float64)?;
    let high = f.constant(1)?.cast(&Float64)?;
    let zone = &f.setting.zone;
    let width = Arithmetic::Subtract.apply(high, low.clone(), zone)?;
    let offset = Arithmetic::Multiply.apply(width, f.call("rand", [seed_of(&f, 2)?])?, zone)?;
    Arithmetic::Add.apply(low, offset, zone)?.cast(&result)
}

/// The type of `uniform` between bounds of these types, if they are numbers.
fn type_between(low: &DataType, high: &DataType) -> Option<DataType> {
    let is_number = |bound: &DataType| bound.is_numeric() || bound.is_null();
    if !is_number(low) || !is_number(high) {
        return None;
    }
    Some(match (low, high) {
        (Null | Float64, _) | (_, Null | Float64) => Float64,
        (Float32, _) | (_, Float32) => Float32,
        (&Decimal128(digits, scale), &Decimal128(other_digits, other_scale)) => {
            let has_as_many_whole_digits = digits as i8 - scale >= other_digits as i8 - other_scale;
            let is_wider = has_as_many_whole_digits && scale >= other_scale;
            if is_wider { low } else { high }.clone()
        }
        (decimal @ Decimal128(..), _) | (_, decimal @ Decimal128(..)) => decimal.clone(),
        _ => common_type(low, high).ok()?,
    })
}

/// `randstr(length, seed)`: so many digits and letters.
fn random_text(f: Invocation) -> Result<Typed> {
    const CHARACTERS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let length = f.constant(0)?.as_integer().unwrap_or(0);
    if length < 0 {
        return f.refuse("takes no negative length");
    }
    let kernel = Kernel::with_memory(&f.name, STRING, |stream: &mut Stream, call| {
        let length = constant_in(call, 1) as usize;
        let mut allowance = Allowance::of("randstr");
        // All the rows are counted first, so that a batch that is too large draws nothing.
        for _ in 0..call.rows {
            allowance
                .spend(length, 1)
                .map_err(DataFusionError::Execution)?;
        }
        call.text_rows(|_, text| {
            let random = stream.generator(call);
            for _ in 0..length {
                let position = (random.next(32) as i32).unsigned_abs() as usize % CHARACTERS.len();
                text.push(CHARACTERS[position].into());
            }
        })
    });
    Ok(kernel.call([seed_of(&f, 1)?, int(length)]))
}

/// `shuffle(array, seed)`: the items in a random order.
fn shuffle(f: Invocation) -> Result<Typed> {
    let kernel = Kernel::new(&f.name, f.type_of(0), |call| {
        let seed = Rng::with_seed(constant_in(call, 0) as u64).u64(..);
        let pool = Pool::new(&call.arguments[1..], 1)?;
        pool.lists(call, |row, picked| {
            let scrambled_row = (call.first_row + row as u64).wrapping_mul(SCATTER);
            let start = picked.len();
            picked.extend(pool.items(0, row)?);
            Rng::with_seed(seed ^ scrambled_row).shuffle(&mut picked[start..]);
            Some(())
        })
    });
    Ok(kernel.volatile().call([seed_of(&f, 1)?, f.arg(0)]))
}

/// A function from a row of `call` to its UUID, which has a generator of its own.
fn uuids(call: &Call) -> impl Fn(usize) -> String {
    let seed = Rng::with_seed(constant_in(call, 0) as u64).u64(..);
    move |row| {
        let scrambled_row = (call.first_row + row as u64).wrapping_mul(SCATTER);
        uuid(&mut Rng::with_seed(seed ^ scrambled_row))
    }
}

/// A random UUID, of version 4.
fn uuid(random: &mut Rng) -> String {
    // The high half holds the version, and the low half starts with the variant.
    let high = (random.u64(..) & !0xf000) | 0x4000;
    let low = (random.u64(..) >> 2) | (1 << 63);
    let digits = format!("{high:016x}{low:016x}");
    [
        &digits[..8],
        &digits[8..12],
        &digits[12..16],
        &digits[16..20],
        &digits[20..],
    ]
    .join("-")
}
