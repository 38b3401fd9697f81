//! A `CASE` among numbers that are cheap to compute. All its parts are computed for all rows, and each row
//! then takes one of them without a branch.

use std::hint::select_unpredictable;

use arrow::{
    array::{Array, ArrayData, ArrayRef, AsArray, make_array},
    buffer::{BooleanBuffer, Buffer, NullBuffer},
    datatypes::{ArrowNativeType, DataType, Schema},
};
use datafusion_common::Result;

use super::{Case, Expr, Operation};
use crate::semantics::{Call, Kernel, raw_values};

/// With more branches than this, it pays to compute each only for the rows that are left.
const MAX_BRANCHES: usize = 6;

/// Whether [`kernel`] should compute the `CASE` without a subject that has these `operands`.
pub(super) fn suits(operands: &[Expr], result: &DataType, schema: &Schema) -> bool {
    let Case {
        branches,
        otherwise,
        ..
    } = Case::of(operands, false);
    let is_cheap = |part: &Expr| {
        !matches!(
            part.as_application(),
            Some((Operation::Like { .. } | Operation::Case { .. }, _))
        )
    };
    // The first condition is computed for all rows in any case.
    let may_be_eager = |operand: &Expr| operand.is_harmless() && operand.parts().all(is_cheap);
    let has_type = |value: &Expr, wanted: &DataType| value.data_type(schema) == *wanted;
    let is_typed = |[condition, value]: &[Expr; 2]| {
        has_type(condition, &DataType::Boolean) && has_type(value, result)
    };
    result.is_numeric()
        && matches!(result.primitive_width(), Some(4 | 8 | 16))
        && otherwise.is_some_and(|value| has_type(value, result))
        && branches.iter().all(is_typed)
        && (1..=MAX_BRANCHES).contains(&branches.len())
        && operands[1..].iter().all(may_be_eager)
}

/// The kernel that takes each condition and its value, and then the value for all other rows.
pub(super) fn kernel(result: &DataType) -> Kernel {
    Kernel::new("choice", result.clone(), |call| {
        match call.result.primitive_width() {
            Some(4) => choose::<u32>(call),
            Some(8) => choose::<u64>(call),
            _ => choose::<i128>(call),
        }
    })
}

fn choose<T: ArrowNativeType>(call: &Call) -> Result<ArrayRef> {
    let arguments = call.arrays()?;
    let (otherwise, branches) = arguments.split_last().expect("there is an ELSE");
    let mut chosen = raw_values::<T>(otherwise).to_vec();
    let mut is_valid = validity(otherwise);
    // An earlier branch overrules a later one.
    for [condition, values] in branches.as_chunks().0.iter().rev() {
        let holds = condition.as_boolean().values() & &validity(condition);
        let words = holds.bit_chunks();
        let numbers = raw_values::<T>(values);
        for ((chosen, numbers), word) in chosen
            .chunks_mut(64)
            .zip(numbers.chunks(64))
            .zip(words.iter_padded())
        {
            for (bit, (chosen, &number)) in chosen.iter_mut().zip(numbers).enumerate() {
                *chosen = select_unpredictable(word >> bit & 1 == 1, number, *chosen);
            }
        }
        is_valid = &(&holds & &validity(values)) | &(&!&holds & &is_valid);
    }
    let data = ArrayData::builder(call.result.clone())
        .len(call.rows)
        .add_buffer(Buffer::from_vec(chosen))
        .nulls(Some(NullBuffer::new(is_valid)))
        .build()?;
    Ok(make_array(data))
}

/// Which of `values` are not null.
fn validity(values: &ArrayRef) -> BooleanBuffer {
    match values.nulls() {
        Some(nulls) => nulls.inner().clone(),
        None => BooleanBuffer::new_set(values.len()),
    }
}
