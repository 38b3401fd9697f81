//! A chain of `AND`s or of `OR`s, which leaves an operand alone wherever those before it decide.
//!
//! DataFusion evaluates both sides of such an operator on whole batches, which would fail in
//! `n <> 0 AND 1 / n > 0`.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions},
    buffer::BooleanBuffer,
    compute::{and_kleene, or_kleene},
    datatypes::{DataType, Schema, SchemaRef},
};
use datafusion_common::Result;
use datafusion_expr::ColumnarValue;
use datafusion_physical_expr::PhysicalExpr;

use super::{BoundExpr, evaluate};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Logical {
    /// The value of an operand that decides the whole: true for `OR`, and false for `AND`.
    pub decisive: bool,
    /// The columns that the operands use. These are the expression's children, since a `CASE` around it
    /// renumbers what it finds there.
    pub columns: Vec<BoundExpr>,
    pub operands: Vec<Operand>,
}

#[derive(Clone, Debug, Eq)]
pub(super) struct Operand {
    pub condition: BoundExpr,
    /// Which of the chain's columns the condition sees.
    pub columns: Vec<usize>,
    pub schema: SchemaRef,
    /// Whether the condition may be evaluated on rows that are decided already, which is quicker.
    pub is_harmless: bool,
}

impl PartialEq for Operand {
    fn eq(&self, other: &Self) -> bool {
        *self.condition == *other.condition && self.columns == other.columns
    }
}

impl Hash for Operand {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.condition, &self.columns).hash(state);
    }
}

impl Logical {
    /// Which rows are still open, after some operands have given these `values`.
    fn undecided(&self, values: &BooleanArray) -> BooleanArray {
        let is_open = if self.decisive {
            !values.values()
        } else {
            values.values().clone()
        };
        match values.nulls() {
            Some(nulls) => BooleanArray::new(&is_open | &!nulls.inner(), None),
            None => BooleanArray::new(is_open, None),
        }
    }
}

impl Operand {
    /// The operand's values. It may have any value in the rows that are not `open`.
    fn evaluate(&self, columns: &[ArrayRef], open: &BooleanArray) -> Result<BooleanArray> {
        let own = self.columns.iter().map(|&column| columns[column].clone());
        let options = RecordBatchOptions::new()
            .with_row_count(Some(open.len()))
            .with_match_field_names(false);
        let rows = RecordBatch::try_new_with_options(self.schema.clone(), own.collect(), &options)?;
        let values = if self.is_harmless {
            self.condition.evaluate(&rows)?
        } else {
            self.condition.evaluate_selection(&rows, open)?
        };
        let values = values.into_array(open.len())?;
        Ok(match values.as_boolean_opt() {
            Some(values) => values.clone(),
            // A null without a type.
            None => BooleanArray::new_null(values.len()),
        })
    }
}

impl PhysicalExpr for Logical {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<ColumnarValue> {
        let combine = if self.decisive { or_kleene } else { and_kleene };
        let columns = evaluate(&self.columns, rows)?;
        let neutral = BooleanBuffer::new_set(rows.num_rows());
        let mut values = BooleanArray::new(if self.decisive { !&neutral } else { neutral }, None);
        for operand in &self.operands {
            let open = self.undecided(&values);
            if open.true_count() == 0 {
                break;
            }
            values = combine(&values, &operand.evaluate(&columns, &open)?)?;
        }
        Ok(ColumnarValue::Array(Arc::new(values)))
    }

    fn children(&self) -> Vec<&BoundExpr> {
        self.columns.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, columns: Vec<BoundExpr>) -> Result<BoundExpr> {
        Ok(Arc::new(Self {
            decisive: self.decisive,
            columns,
            operands: self.operands.clone(),
        }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Logical {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.decisive { "OR" } else { "AND" })
    }
}
