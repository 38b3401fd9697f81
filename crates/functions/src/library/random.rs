//! Functions that give another value for each row, whatever its columns. A call of one is a *draw*.
//!
//! A row's value follows from a seed and the row's place, so an attempt that sees the same rows
//! draws the same.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::datatypes::DataType::{Float64, Int64};
use datafusion_common::tree_node::TreeNode;
use datafusion_expr::Expr;
use fastrand::Rng;

use super::{Entry, Invocation, int};
use crate::{
    Result,
    semantics::{Call, Kernel, Typed},
    types::STRING,
};

pub(super) const ALL: &[Entry] = &[
    ("rand random", "int?", |f| {
        let kernel = Kernel::new(&f.name, Float64, |call| call.rows(draws(call, Rng::f64)));
        seeded(&f, kernel)
    }),
    ("randn", "int?", |f| {
        let kernel = Kernel::new(&f.name, Float64, |call| call.rows(draws(call, normal)));
        seeded(&f, kernel)
    }),
    ("uuid", "int?", |f| {
        let kernel = Kernel::new(&f.name, STRING, |call| call.rows(draws(call, uuid)));
        seeded(&f, kernel)
    }),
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
        self.0.fetch_add(1, Relaxed) as i64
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

/// Calls `kernel` with the call's seed, or with the query's next if it has none. The seed is an
/// argument, so two calls are equal only if they draw the same values.
fn seeded(f: &Invocation, kernel: Kernel) -> Result<Typed> {
    let seed = match f.arguments.first() {
        None => f.setting.seeds.next(),
        Some(seed) if seed.expr.as_literal().is_some_and(|value| value.is_null()) => 0,
        Some(_) => f.literal_integer(0)?,
    };
    Ok(kernel.volatile().call([int(seed)]))
}

/// A function from a row of `call` to its value, which `draw` makes with that row's own generator.
fn draws<T>(call: &Call, draw: impl Fn(&mut Rng) -> T) -> impl Fn(usize) -> T {
    let seed = if call.arguments[0].is_empty() {
        None
    } else {
        super::pool::integers(&call.arguments[0])(0)
    };
    let seed = Rng::with_seed(seed.unwrap_or(0) as u64).u64(..);
    move |row| {
        let scrambled_row = (call.first_row + row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        draw(&mut Rng::with_seed(seed ^ scrambled_row))
    }
}

/// A value of the standard normal distribution, by the Box-Muller transform.
fn normal(random: &mut Rng) -> f64 {
    let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
    let angle = std::f64::consts::TAU * random.f64();
    radius * angle.cos()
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
