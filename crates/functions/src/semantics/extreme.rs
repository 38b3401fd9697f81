//! `min` and `max` of arrays and structs, inside which a null is the least value. DataFusion's take
//! it for the greatest.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, BooleanArray, new_null_array},
    compute::nullif,
    datatypes::{DataType, FieldRef},
    row::{OwnedRow, RowConverter, SortField},
};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
    function::{AccumulatorArgs, StateFieldsArgs},
    utils::AggregateOrderSensitivity,
};

use super::{normalised, sum::valid_rows};

/// The aggregate `max` of arrays or structs if `is_max`, and otherwise their `min`.
pub fn nested_extreme(is_max: bool) -> Arc<AggregateUDF> {
    let signature = Signature::any(1, Volatility::Immutable);
    Arc::new(Extreme { is_max, signature }.into())
}

/// The aggregate function that [`nested_extreme`] gives.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Extreme {
    is_max: bool,
    signature: Signature,
}

/// The least or greatest value of each group so far, as bytes that compare as the value does.
#[derive(Debug)]
struct Best {
    is_max: bool,
    result: DataType,
    converter: RowConverter,
    values: Vec<Option<OwnedRow>>,
    /// The size of all the encoded `values`.
    bytes: usize,
}

impl Extreme {
    fn new_accumulator(&self, call: &AccumulatorArgs) -> Result<Box<Best>> {
        let result = call.return_type().clone();
        Ok(Box::new(Best {
            is_max: self.is_max,
            converter: RowConverter::new(vec![SortField::new(result.clone())])?,
            result,
            values: Vec::new(),
            bytes: 0,
        }))
    }
}

impl AggregateUDFImpl for Extreme {
    fn name(&self) -> &str {
        if self.is_max {
            "nested_max"
        } else {
            "nested_min"
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = call.return_field.as_ref().clone();
        Ok(vec![Arc::new(
            field.with_name(format!("{}[best]", call.name)),
        )])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.new_accumulator(&call)?)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.new_accumulator(&call)?)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

fn encoded_size(value: &Option<OwnedRow>) -> usize {
    value.as_ref().map_or(0, |value| value.as_ref().len())
}

impl Best {
    /// Makes an array of encoded values, with a null for each `None`.
    fn decode(&self, values: &[Option<OwnedRow>]) -> Result<ArrayRef> {
        let null = self
            .converter
            .convert_columns(&[new_null_array(&self.result, 1)])?;
        let rows = values
            .iter()
            .map(|value| value.as_ref().map_or(null.row(0), OwnedRow::row));
        Ok(self.converter.convert_rows(rows)?.remove(0))
    }
}

impl GroupsAccumulator for Best {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.values.resize(count, None);
        let rows = self.converter.convert_columns(&[normalised(&values[0])])?;
        let valid = valid_rows(&values[0], filter);
        for (position, row) in rows.iter().enumerate() {
            if valid.as_ref().is_some_and(|valid| valid.is_null(position)) {
                continue;
            }
            let best = &mut self.values[groups[position]];
            let is_better = match best {
                None => true,
                Some(best) if self.is_max => row > best.row(),
                Some(best) => row < best.row(),
            };
            if is_better {
                self.bytes = self.bytes + row.as_ref().len() - encoded_size(best);
                *best = Some(row.owned());
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, values: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        GroupsAccumulator::update_batch(self, values, groups, None, count)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let Some(valid) = valid_rows(&values[0], filter) else {
            return Ok(values.to_vec());
        };
        let is_skipped = BooleanArray::new(!valid.inner(), None);
        Ok(vec![nullif(&values[0], &is_skipped)?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let values = emit.take_needed(&mut self.values);
        self.bytes -= values.iter().map(encoded_size).sum::<usize>();
        self.decode(&values)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![GroupsAccumulator::evaluate(self, emit)?])
    }

    fn size(&self) -> usize {
        self.bytes + self.values.capacity() * size_of::<Option<OwnedRow>>()
    }
}

/// Without groups, all rows count as group 0.
impl Accumulator for Best {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::update_batch(self, values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        Accumulator::update_batch(self, values)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.values.resize(1, None);
        ScalarValue::try_from_array(&self.decode(&self.values)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![Accumulator::evaluate(self)?])
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}
