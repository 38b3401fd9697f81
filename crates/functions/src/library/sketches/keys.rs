//! The bytes that DataSketches hashes for a value, in the sketches that count distinct values.

use arrow::{
    array::AsArray,
    datatypes::{DataType::*, Int32Type, Int64Type},
};

use crate::{
    Result,
    library::Invocation,
    semantics::{Kernel, Typed},
    types::{STRING, items, sql_name},
};

/// The first argument of `f` as the key of an HLL sketch.
pub(super) fn plain_key(f: &Invocation) -> Result<Typed> {
    match f.type_of(0) {
        Int32 | Int64 | Null => f.arg(0).cast(&Int64),
        STRING | Binary => Ok(f.arg(0)),
        other => f.refuse(&format!(
            "cannot count values of the type {}; cast them to BIGINT, STRING or BINARY",
            sql_name(&other)
        )),
    }
}

/// The first argument of `f` as the key of a theta or a tuple sketch, which also take floats and
/// arrays of integers.
pub(super) fn any_key(f: &Invocation) -> Result<Typed> {
    let key_type = f.type_of(0);
    if key_type.is_floating() {
        return Ok(f.arg(0).cast(&Float64)?.normalised());
    }
    if !matches!(items(&key_type), Some(Int32 | Int64)) {
        return plain_key(f);
    }
    // As in Spark, a null item counts as 0.
    let joined = Kernel::new("joined_integers", Binary, |call| {
        let lists = call.lists_in(0)?;
        let mut lists = lists.iter();
        call.rows(|_| {
            let list = lists.next()??;
            let mut bytes = Vec::new();
            if let Some(integers) = list.as_primitive_opt::<Int32Type>() {
                for integer in integers {
                    bytes.extend(integer.unwrap_or(0).to_le_bytes());
                }
            } else {
                for integer in list.as_primitive::<Int64Type>() {
                    bytes.extend(integer.unwrap_or(0).to_le_bytes());
                }
            }
            Some(bytes)
        })
    });
    Ok(joined.call([f.arg(0)]))
}
