//! There is one NaN, which equals itself and is greater than any number, and `-0.0` equals `0.0`.
//!
//! Arrow compares and hashes floats by their bits, and processors make NaNs with the sign bit set.
//! So each NaN is replaced where it enters a query: in the rows that are read, and in the result of
//! each computation. A zero must keep its sign, so it is *normalised* only in a copy that is
//! compared.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray},
    datatypes::{DataType, Float32Type, Float64Type},
};
use datafusion_expr::Expr;

use super::{Kernel, Typed};

/// The name of the function that only replaces NaNs.
pub const ONE_NAN: &str = "one_nan";

/// Replaces every NaN in `values`, at any depth, by the one NaN.
pub fn with_one_nan(values: ArrayRef) -> ArrayRef {
    replaced::<false>(&values).unwrap_or(values)
}

/// Replaces every NaN in a batch, at any depth, by the one NaN.
pub fn rows_with_one_nan(rows: RecordBatch) -> RecordBatch {
    let fields = rows.schema_ref().fields();
    if !fields.iter().any(|field| holds_floats(field.data_type())) {
        return rows;
    }
    let (schema, columns, _) = rows.into_parts();
    RecordBatch::try_new(schema, columns.into_iter().map(with_one_nan).collect())
        .expect("the types are the same")
}

/// A copy of `values` in which floats that are equal have the same bits.
pub fn normalised(values: &ArrayRef) -> ArrayRef {
    replaced::<true>(values).unwrap_or_else(|| values.clone())
}

fn holds_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(inner) | DataType::Map(inner, _) => holds_floats(inner.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| holds_floats(field.data_type())),
        plain => plain.is_floating(),
    }
}

/// `values` with the one NaN for every other at any depth, and with `0.0` for `-0.0` if `ZEROS`.
/// `None` if it has none.
fn replaced<const ZEROS: bool>(values: &ArrayRef) -> Option<ArrayRef> {
    macro_rules! floats {
        ($arrow:ty, $float:ty) => {{
            let floats = values.as_primitive::<$arrow>();
            let needs_replacing = |value: $float| {
                value.is_nan() | (ZEROS & (value.to_bits() == <$float>::to_bits(-0.0)))
            };
            let has_any = floats
                .values()
                .iter()
                .fold(false, |has_any, &value| has_any | needs_replacing(value));
            if !has_any {
                return None;
            }
            Arc::new(floats.unary::<_, $arrow>(|value| {
                if value.is_nan() {
                    <$float>::NAN
                } else if ZEROS {
                    // This turns `-0.0` into `0.0`, and changes no other value.
                    value + 0.0
                } else {
                    value
                }
            }))
        }};
    }

    Some(match values.data_type() {
        DataType::Float64 => floats!(Float64Type, f64),
        DataType::Float32 => floats!(Float32Type, f32),
        DataType::List(field) => {
            let lists = values.as_list::<i32>();
            let items = replaced::<ZEROS>(lists.values())?;
            Arc::new(ListArray::new(
                field.clone(),
                lists.offsets().clone(),
                items,
                lists.nulls().cloned(),
            ))
        }
        DataType::Map(field, is_sorted) => {
            let maps = values.as_map();
            let entries: ArrayRef = Arc::new(maps.entries().clone());
            let entries = replaced::<ZEROS>(&entries)?.as_struct().clone();
            Arc::new(MapArray::new(
                field.clone(),
                maps.offsets().clone(),
                entries,
                maps.nulls().cloned(),
                *is_sorted,
            ))
        }
        DataType::Struct(fields) => {
            let old = values.as_struct().columns();
            let new: Vec<Option<ArrayRef>> = old.iter().map(replaced::<ZEROS>).collect();
            if new.iter().all(Option::is_none) {
                return None;
            }
            let children = new
                .into_iter()
                .zip(old)
                .map(|(new, old)| new.unwrap_or_else(|| old.clone()));
            Arc::new(StructArray::new(
                fields.clone(),
                children.collect(),
                values.nulls().cloned(),
            ))
        }
        _ => return None,
    })
}

impl Typed {
    /// Gives equal floats the same bits, for a key that is sorted or compared by its bits.
    pub fn normalised(self) -> Self {
        if !holds_floats(&self.data_type) {
            return self;
        }
        Kernel::new("normalised", self.data_type.clone(), |call| {
            Ok(normalised(&call.array(0)?))
        })
        .call([self])
    }

    /// Replaces the NaNs in the result of one of DataFusion's computations. A kernel of ours sees
    /// to this itself.
    pub fn with_one_nan(self) -> Self {
        if !self.data_type.is_floating() {
            return self;
        }
        // The body has nothing to do, since `Kernel::run` replaces the NaNs of every result.
        Kernel::new(ONE_NAN, self.data_type.clone(), |call| call.array(0)).call([self])
    }

    /// Undoes [`Self::with_one_nan`] for an operand of arithmetic, to which one NaN is as good as
    /// another.
    pub(super) fn with_any_nan(self) -> Expr {
        match self.expr {
            Expr::ScalarFunction(mut call) if call.name() == ONE_NAN => call.args.remove(0),
            other => other,
        }
    }
}
