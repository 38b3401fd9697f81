//! `min` and `max` of arrays and structs, inside which a null is the least value. DataFusion's take
//! it for the greatest.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, BooleanArray, UInt32Array, new_null_array},
    buffer::NullBuffer,
    compute::{nullif, take},
    datatypes::{DataType, FieldRef},
    row::{RowConverter, SortField},
};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
    function::{AccumulatorArgs, StateFieldsArgs},
    utils::AggregateOrderSensitivity,
};

use super::{Prefixes, counting_rows, normalised};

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

/// The least or greatest value of each group so far.
#[derive(Debug)]
struct Best {
    is_max: bool,
    result: DataType,
    converter: RowConverter,
    /// Each value as bytes that compare as it does. They are empty for a group that has had none.
    values: Vec<Vec<u8>>,
    /// The [prefix](Prefixes) of each value, inverted for a `min` so that a greater one is better.
    prefixes: Vec<u64>,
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
            prefixes: Vec::new(),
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

impl Best {
    /// Makes an array of encoded values, with a null for each empty one.
    fn decode(&self, values: &[Vec<u8>]) -> Result<ArrayRef> {
        let null = self
            .converter
            .convert_columns(&[new_null_array(&self.result, 1)])?;
        let parser = self.converter.parser();
        let rows = values.iter().map(|value| {
            if value.is_empty() {
                null.row(0)
            } else {
                parser.parse(value)
            }
        });
        Ok(self.converter.convert_rows(rows)?.remove(0))
    }

    /// Notes the prefixes of the `valid` rows, and gives those rows that no other beats by its prefix
    /// alone. Only they need to be encoded.
    fn contenders(
        &mut self,
        values: &ArrayRef,
        groups: &[usize],
        valid: Option<NullBuffer>,
    ) -> Vec<u32> {
        let inversion = if self.is_max { 0 } else { u64::MAX };
        let words = Prefixes::of(values).words;
        let mut rows = Vec::new();
        for (row, (&word, &group)) in words.iter().zip(groups).enumerate() {
            let best = &mut self.prefixes[group];
            if word ^ inversion >= *best && valid.as_ref().is_none_or(|valid| valid.is_valid(row)) {
                *best = word ^ inversion;
                rows.push(row as u32);
            }
        }
        rows.retain(|&row| words[row as usize] ^ inversion == self.prefixes[groups[row as usize]]);
        rows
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
        self.values.resize(count, Vec::new());
        self.prefixes.resize(count, 0);
        let values = normalised(&values[0]);
        let contenders = UInt32Array::from(self.contenders(
            &values,
            groups,
            counting_rows(values.logical_nulls(), filter),
        ));
        let encoded = self
            .converter
            .convert_columns(&[take(&values, &contenders, None)?])?;
        for (&row, value) in contenders.values().iter().zip(&encoded) {
            let best = &mut self.values[groups[row as usize]];
            let value = value.data();
            let is_better = if self.is_max {
                value > &best[..]
            } else {
                value < &best[..]
            };
            if is_better || best.is_empty() {
                self.bytes = self.bytes + value.len() - best.len();
                value.clone_into(best);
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
        let Some(valid) = counting_rows(values[0].logical_nulls(), filter) else {
            return Ok(values.to_vec());
        };
        let is_skipped = BooleanArray::new(!valid.inner(), None);
        Ok(vec![nullif(&values[0], &is_skipped)?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let values = emit.take_needed(&mut self.values);
        emit.take_needed(&mut self.prefixes);
        self.bytes -= values.iter().map(Vec::len).sum::<usize>();
        self.decode(&values)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![GroupsAccumulator::evaluate(self, emit)?])
    }

    fn size(&self) -> usize {
        self.bytes + self.values.capacity() * (size_of::<Vec<u8>>() + size_of::<u64>())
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
        self.values.resize(1, Vec::new());
        ScalarValue::try_from_array(&self.decode(&self.values)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![Accumulator::evaluate(self)?])
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}
