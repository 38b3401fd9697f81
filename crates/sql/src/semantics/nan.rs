//! There is one NaN, which equals itself and is greater than any number.
//!
//! Arrow compares and hashes floats by their bits, and processors make NaNs with the sign bit set. So each NaN is
//! replaced where it enters a query: in the rows that are read, and in the result of each computation.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, RecordBatch},
        datatypes::{DataType, Float32Type, Float64Type},
    },
    logical_expr::Expr,
};

use super::{Kernel, Typed};

/// The name of the function that does nothing else.
pub(crate) const ONE_NAN: &str = "one_nan";

pub(crate) fn with_one_nan(values: ArrayRef) -> ArrayRef {
    macro_rules! settled {
        ($arrow:ty, $float:ty) => {{
            let floats = values.as_primitive::<$arrow>();
            if !floats.values().iter().fold(false, |found, value| found | value.is_nan()) {
                return values;
            }
            Arc::new(floats.unary::<_, $arrow>(|value| if value.is_nan() { <$float>::NAN } else { value }))
        }};
    }
    match values.data_type() {
        DataType::Float64 => settled!(Float64Type, f64),
        DataType::Float32 => settled!(Float32Type, f32),
        _ => values,
    }
}

pub(crate) fn rows_with_one_nan(rows: RecordBatch) -> RecordBatch {
    if !rows.schema_ref().fields().iter().any(|field| field.data_type().is_floating()) {
        return rows;
    }
    let (schema, columns, _) = rows.into_parts();
    RecordBatch::try_new(schema, columns.into_iter().map(with_one_nan).collect()).expect("the types are the same")
}

impl Typed {
    /// For the result of one of DataFusion's computations. A kernel of ours sees to this itself.
    pub fn with_one_nan(self) -> Self {
        match self.data_type.is_floating() {
            true => Kernel::new(ONE_NAN, self.data_type.clone(), |call| call.array(0)).call([self]),
            false => self,
        }
    }

    /// For an operand of arithmetic, to which one NaN is as good as another.
    pub(super) fn with_any_nan(self) -> Expr {
        match self.expr {
            Expr::ScalarFunction(mut call) if call.name() == ONE_NAN => call.args.remove(0),
            other => other,
        }
    }
}
