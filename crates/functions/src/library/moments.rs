//! `skewness` and `kurtosis`, from central moments that are kept up in one pass by Pébay's formulas.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array},
    datatypes::{DataType, Field, FieldRef, Float64Type},
};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
    function::{AccumulatorArgs, StateFieldsArgs},
    utils::AggregateOrderSensitivity,
};

/// The columns of the state, in the order of a [`Moments`].
const STATE: [&str; 5] = ["count", "mean", "m2", "m3", "m4"];

pub(super) fn skewness() -> Arc<AggregateUDF> {
    Shape::Skewness.function()
}

pub(super) fn kurtosis() -> Arc<AggregateUDF> {
    Shape::Kurtosis.function()
}

/// A measure of the shape of a distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Shape {
    Skewness,
    /// The excess over that of a normal distribution.
    Kurtosis,
}

impl Shape {
    fn function(self) -> Arc<AggregateUDF> {
        let function = ShapeFunction {
            shape: self,
            signature: Signature::exact(vec![DataType::Float64], Volatility::Immutable),
        };
        Arc::new(function.into())
    }

    /// The measure of some values, or `None` if they are all equal.
    fn of(self, [count, _, m2, m3, m4]: Moments) -> Option<f64> {
        (m2 != 0.0).then(|| match self {
            Self::Skewness => count.sqrt() * m3 / (m2 * m2 * m2).sqrt(),
            Self::Kurtosis => count * m4 / (m2 * m2) - 3.0,
        })
    }
}

/// The count and the mean of some values, and the sums of the second to fourth powers of their
/// distances from the mean.
type Moments = [f64; 5];

/// The moments of the values of `a` and `b` together.
#[inline]
fn merged(a: Moments, b: Moments) -> Moments {
    let [count_a, mean_a, a2, a3, a4] = a;
    let [count_b, mean_b, b2, b3, b4] = b;
    if count_b == 0.0 {
        return a;
    }
    let count = count_a + count_b;
    let distance = mean_b - mean_a;
    let step = distance / count;
    let spread = distance * step * count_a * count_b;

    let m3 = spread * step * (count_a - count_b) + 3.0 * step * (count_a * b2 - count_b * a2);
    let m4 = spread * step * step * (count_a * count_a - count_a * count_b + count_b * count_b)
        + 6.0 * step * step * (count_a * count_a * b2 + count_b * count_b * a2)
        + 4.0 * step * (count_a * b3 - count_b * a3);
    // The first values keep their mean exactly, so that equal values show no spread.
    let mean = if count_a == 0.0 {
        mean_b
    } else {
        mean_a + step * count_b
    };
    [count, mean, a2 + b2 + spread, a3 + b3 + m3, a4 + b4 + m4]
}

/// The moments of each row by itself. A null, and a row that the filter leaves out, count nothing.
fn of_rows(values: &ArrayRef, filter: Option<&BooleanArray>) -> impl Iterator<Item = Moments> {
    let is_kept = move |row| filter.is_none_or(|kept| kept.is_valid(row) && kept.value(row));
    let numbers = values.as_primitive::<Float64Type>().iter().enumerate();
    numbers.map(move |(row, number)| match number {
        Some(number) if is_kept(row) => [1.0, number, 0.0, 0.0, 0.0],
        _ => Moments::default(),
    })
}

fn as_columns(all: &[Moments]) -> Vec<ArrayRef> {
    let column = |part: usize| -> ArrayRef {
        Arc::new(Float64Array::from_iter_values(
            all.iter().map(|one| one[part]),
        ))
    };
    (0..STATE.len()).map(column).collect()
}

/// The moments of each group.
#[derive(Debug)]
struct Groups {
    shape: Shape,
    moments: Vec<Moments>,
}

impl Groups {
    fn add(&mut self, rows: impl Iterator<Item = Moments>, groups: &[usize], count: usize) {
        self.moments.resize(count, Moments::default());
        for (row, &group) in rows.zip(groups) {
            self.moments[group] = merged(self.moments[group], row);
        }
    }
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.add(of_rows(&values[0], filter), groups, count);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.add(of_states(states), groups, count);
        Ok(())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        Ok(as_columns(&Vec::from_iter(of_rows(&values[0], filter))))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(as_columns(&emit.take_needed(&mut self.moments)))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let groups = emit.take_needed(&mut self.moments).into_iter();
        Ok(Arc::new(Float64Array::from_iter(
            groups.map(|group| self.shape.of(group)),
        )))
    }

    fn size(&self) -> usize {
        self.moments.capacity() * size_of::<Moments>()
    }
}

/// The moments in each row of the columns of a state.
fn of_states(states: &[ArrayRef]) -> impl Iterator<Item = Moments> {
    let columns: [&Float64Array; 5] = std::array::from_fn(|part| states[part].as_primitive());
    (0..states[0].len()).map(move |row| {
        if columns[0].is_null(row) {
            return Moments::default();
        }
        columns.map(|column| column.value(row))
    })
}

/// The moments of one group, as a window keeps them.
#[derive(Debug)]
struct OneGroup {
    shape: Shape,
    moments: Moments,
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.moments = of_rows(&values[0], None).fold(self.moments, merged);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.moments = of_states(states).fold(self.moments, merged);
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(self.moments.map(ScalarValue::from).into())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.shape.of(self.moments).into())
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

/// A [`Shape`] as DataFusion knows it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ShapeFunction {
    shape: Shape,
    signature: Signature,
}

impl AggregateUDFImpl for ShapeFunction {
    fn name(&self) -> &str {
        match self.shape {
            Shape::Skewness => "skewness",
            Shape::Kurtosis => "kurtosis",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part| Field::new(format!("{}[{part}]", call.name), DataType::Float64, true);
        Ok(STATE.map(field).map(Arc::new).into())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup {
            shape: self.shape,
            moments: Moments::default(),
        }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Groups {
            shape: self.shape,
            moments: Vec::new(),
        }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
