//! `min` and `max` of arrays and structs, inside which a null is the least value. DataFusion's take
//! it for the greatest.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, BooleanArray, new_null_array},
        compute::nullif,
        datatypes::DataType,
        row::{OwnedRow, RowConverter, SortField},
    },
    common::{Result, ScalarValue},
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature,
        Volatility,
        function::{AccumulatorArgs, StateFieldsArgs},
        utils::AggregateOrderSensitivity,
    },
};

use super::{normalised, sum::valid_rows};

pub(crate) fn nested_extreme(is_max: bool) -> Arc<AggregateUDF> {
    Arc::new(Extreme(is_max, Signature::any(1, Volatility::Immutable)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Extreme(bool, Signature);

/// The best value of each group, as bytes that compare as it does.
#[derive(Debug)]
struct Best {
    is_max: bool,
    result: DataType,
    converter: RowConverter,
    values: Vec<Option<OwnedRow>>,
    bytes: usize,
}

impl Extreme {
    fn start(&self, call: &AccumulatorArgs) -> Result<Box<Best>> {
        let result = call.return_type().clone();
        Ok(Box::new(Best {
            is_max: self.0,
            converter: RowConverter::new(vec![SortField::new(result.clone())])?,
            result,
            values: Vec::new(),
            bytes: 0,
        }))
    }
}

impl AggregateUDFImpl for Extreme {
    fn name(&self) -> &str {
        if self.0 { "nested_max" } else { "nested_min" }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn state_fields(
        &self,
        call: StateFieldsArgs,
    ) -> Result<Vec<datafusion::arrow::datatypes::FieldRef>> {
        Ok(vec![Arc::new(
            call.return_field
                .as_ref()
                .clone()
                .with_name(format!("{}[best]", call.name)),
        )])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.start(&call)?)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.start(&call)?)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

fn bytes(value: &Option<OwnedRow>) -> usize {
    value.as_ref().map_or(0, |value| value.as_ref().len())
}

impl Best {
    fn decode(&self, values: &[Option<OwnedRow>]) -> Result<ArrayRef> {
        let null = self
            .converter
            .convert_columns(&[new_null_array(&self.result, 1)])?;
        Ok(self
            .converter
            .convert_rows(
                values
                    .iter()
                    .map(|value| value.as_ref().map_or(null.row(0), OwnedRow::row)),
            )?
            .remove(0))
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
        for (position, row) in rows
            .iter()
            .enumerate()
            .filter(|(position, _)| valid.as_ref().is_none_or(|valid| valid.is_valid(*position)))
        {
            let best = &mut self.values[groups[position]];
            if best.as_ref().is_none_or(|best| {
                if self.is_max {
                    row > best.row()
                } else {
                    row < best.row()
                }
            }) {
                self.bytes = self.bytes + row.as_ref().len() - bytes(best);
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
        Ok(vec![nullif(
            &values[0],
            &BooleanArray::new(!valid.inner(), None),
        )?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let values = emit.take_needed(&mut self.values);
        self.bytes -= values.iter().map(bytes).sum::<usize>();
        self.decode(&values)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![GroupsAccumulator::evaluate(self, emit)?])
    }

    fn size(&self) -> usize {
        self.bytes + self.values.capacity() * size_of::<Option<OwnedRow>>()
    }
}

/// As one group.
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
