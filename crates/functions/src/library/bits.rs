//! Functions of the bits of integers.

use arrow::datatypes::DataType::*;
use datafusion_expr::{Operator, binary_expr};

use super::{Entry, Invocation};
use crate::{
    Result,
    semantics::{Kernel, Typed, unify},
};

pub(super) const ALL: &[Entry] = &[
    ("#and #or #xor", "integer, integer", bitwise),
    ("shiftleft", "integer, int", shift_left),
    ("shiftright", "integer, int", shift_right),
    ("shiftrightunsigned", "integer, int", shift_right_unsigned),
    ("bit_count", "int or boolean", |f| {
        f.kernel(Int32, |call| call.each(|x: i64| x.count_ones() as i32))
    }),
    ("bit_get getbit", "integer, int", bit_get),
];

/// The operators `&`, `|` and `^`.
fn bitwise(f: Invocation) -> Result<Typed> {
    let operator = match &*f.name {
        "#and" => Operator::BitwiseAnd,
        "#xor" => Operator::BitwiseXor,
        _ => Operator::BitwiseOr,
    };
    let (sides, result) = unify(f.arguments)?;
    let expr = binary_expr(sides[0].expr.clone(), operator, sides[1].expr.clone());
    Ok(Typed::new(expr, result))
}

/// `shiftleft`, of a `BIGINT` or else of an `INT`. The distance wraps at the type's width.
fn shift_left(f: Invocation) -> Result<Typed> {
    match f.type_of(0) {
        Int64 => f.kernel(Int64, |call| {
            call.each(|(x, by): (i64, i64)| x.wrapping_shl(by as u32))
        }),
        _ => with_int_operand(f)?.kernel(Int32, |call| {
            call.each(|(x, by): (i32, i64)| x.wrapping_shl(by as u32))
        }),
    }
}

/// `shiftright`, of a `BIGINT` or else of an `INT`. The distance wraps at the type's width.
fn shift_right(f: Invocation) -> Result<Typed> {
    match f.type_of(0) {
        Int64 => f.kernel(Int64, |call| {
            call.each(|(x, by): (i64, i64)| x.wrapping_shr(by as u32))
        }),
        _ => with_int_operand(f)?.kernel(Int32, |call| {
            call.each(|(x, by): (i32, i64)| x.wrapping_shr(by as u32))
        }),
    }
}

/// `shiftrightunsigned`, which is `shiftright` with zeros coming in from the left.
fn shift_right_unsigned(f: Invocation) -> Result<Typed> {
    match f.type_of(0) {
        Int64 => f.kernel(Int64, |call| {
            call.each(|(x, by): (i64, i64)| (x as u64).wrapping_shr(by as u32) as i64)
        }),
        _ => with_int_operand(f)?.kernel(Int32, |call| {
            call.each(|(x, by): (i32, i64)| (x as u32).wrapping_shr(by as u32) as i32)
        }),
    }
}

/// `bit_get(integer, position)`, where the lowest bit has the position 0.
fn bit_get(f: Invocation) -> Result<Typed> {
    let width = 8 * f.type_of(0).primitive_width().unwrap_or_default() as i64;
    let kernel = Kernel::new(&f.name, Int32, |call| {
        call.each(|(x, position, width): (i64, i64, i64)| {
            if (0..width).contains(&position) {
                Ok(((x >> position) & 1) as i32)
            } else {
                Err(format!("there is no bit {position} among {width}"))
            }
        })
    });
    let arguments = [f.arg(0).cast(&Int64)?, f.arg(1), Typed::literal(width)];
    kernel.call(arguments).cast(&Int8)
}

/// Casts the first of two arguments to `INT`.
fn with_int_operand(f: Invocation) -> Result<Invocation> {
    let arguments = [f.arg(0).cast(&Int32)?, f.arg(1)];
    Ok(f.with_arguments(arguments))
}
