//! The aggregate function behind percentiles and the mode. It is *holistic*: its state is a list of all
//! the values of a group that are not null.

use std::{iter, mem, ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, Float64Array, new_empty_array},
    compute::{concat, filter, is_not_null},
    datatypes::{DataType, Field, FieldRef, Float64Type},
};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
    function::{AccumulatorArgs, StateFieldsArgs},
    utils::AggregateOrderSensitivity,
};
use serde::{Deserialize, Serialize};

use super::{
    pool::{Pool, item_range},
    quantiles::{Interpolation, discrete, discrete_rank, interpolated, most_frequent},
};
use crate::{
    semantics::{Call, Kernel, array_size, compacted, list},
    types::array_of,
};

/// What is computed from all the values of a group.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Statistic {
    /// The most frequent value. If several tie, it is the least of them or the greatest.
    Mode {
        prefers_greatest: bool,
    },
    Quantiles(Quantiles),
}

/// An array with a quantile for each of some fractions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Quantiles {
    /// Whether a quantile may lie between two values, which are doubles.
    pub interpolates: bool,
    /// The bits of each fraction, which is from 0 to 1.
    fractions: Vec<u64>,
}

impl Statistic {
    /// The aggregate function that computes the statistic.
    pub(super) fn function(self) -> Arc<AggregateUDF> {
        let name = match &self {
            Self::Mode {
                prefers_greatest: false,
            } => "mode".to_owned(),
            Self::Mode {
                prefers_greatest: true,
            } => "greatest_mode".to_owned(),
            Self::Quantiles(quantiles) => {
                let kind = if quantiles.interpolates {
                    ""
                } else {
                    "_approx"
                };
                format!(
                    "percentile{kind}{:?}",
                    Vec::from_iter(quantiles.fractions())
                )
            }
        };
        let holistic = Holistic {
            statistic: self,
            name,
            signature: Signature::any(1, Volatility::Immutable),
        };
        Arc::new(holistic.into())
    }

    /// The statistic of each of `groups`, which are lists of values without nulls.
    pub fn of_groups(&self, groups: ArrayRef) -> Result<ArrayRef> {
        let result = self.result_type(&groups.as_list::<i32>().value_type());
        let mut call = Call::unary(groups, result);
        let quantiles = match self {
            Self::Mode { prefers_greatest } => return most_frequent(prefers_greatest, &call),
            Self::Quantiles(quantiles) => quantiles,
        };
        let fractions = Float64Array::from_iter_values(quantiles.fractions());
        call.arguments.push(one_list(Arc::new(fractions)));
        if quantiles.interpolates {
            interpolated(&call)
        } else {
            discrete(&call)
        }
    }

    fn result_type(&self, value_type: &DataType) -> DataType {
        match self {
            Self::Mode { .. } => value_type.clone(),
            Self::Quantiles(_) => array_of(value_type.clone()),
        }
    }
}

impl Quantiles {
    pub fn new(interpolates: bool, fractions: &[f64]) -> Self {
        Self {
            interpolates,
            fractions: fractions
                .iter()
                .map(|fraction| fraction.to_bits())
                .collect(),
        }
    }

    fn fractions(&self) -> impl Iterator<Item = f64> {
        self.fractions.iter().copied().map(f64::from_bits)
    }

    /// Adds the fractions of `other` to these, and tells which items of the result will be theirs.
    pub fn extend(&mut self, other: &Self) -> Range<usize> {
        let start = self.fractions.len();
        self.fractions.extend(&other.fractions);
        start..self.fractions.len()
    }

    /// The kernel that keeps these `items` of each result, which has the type `result`.
    pub fn kernel_keeping(items: Range<usize>, result: DataType) -> Kernel {
        let name = format!("items_{}_to_{}", items.start, items.end);
        Kernel::with(&name, result, items, |items, call| {
            let results = compacted(&call.array(0)?)?;
            let pool = Pool::new(&[results.values().clone()], 0)?;
            pool.lists(call, |row, picked| {
                let start = item_range(&results, row)?.start;
                picked.extend(start + items.start..start + items.end);
                Some(())
            })
        })
    }

    /// The ranks, counted from 0, of the values that decide the quantiles of so many values.
    pub fn ranks(&self, count: usize) -> Vec<usize> {
        let mut ranks = Vec::new();
        for fraction in self.fractions() {
            if self.interpolates {
                ranks.extend(Interpolation::new(count, fraction).ranks());
            } else {
                ranks.push(discrete_rank(count, fraction));
            }
        }
        ranks
    }

    /// The result for one group of `count` values, from those that stand at its [ranks](Self::ranks).
    pub fn of_ranked(&self, count: usize, ranked: ArrayRef) -> ArrayRef {
        if !self.interpolates {
            return one_list(ranked);
        }
        let (pairs, _) = ranked.as_primitive::<Float64Type>().values().as_chunks();
        let quantiles = self
            .fractions()
            .zip(pairs)
            .map(|(fraction, &[low, high])| Interpolation::new(count, fraction).between(low, high));
        one_list(Arc::new(Float64Array::from_iter_values(quantiles)))
    }
}

/// An array of one list, which has these `items`.
fn one_list(items: ArrayRef) -> ArrayRef {
    let list_type = array_of(items.data_type().clone());
    let lengths = iter::once(Some(items.len()));
    Arc::new(list(&list_type, items, lengths))
}

/// A [`Statistic`] as DataFusion knows it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Holistic {
    pub statistic: Statistic,
    name: String,
    signature: Signature,
}

impl AggregateUDFImpl for Holistic {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(self.statistic.result_type(&arguments[0]))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let values = array_of(call.input_fields[0].data_type().clone());
        let name = format!("{}[values]", call.name);
        Ok(vec![Arc::new(Field::new(name, values, true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Values {
            statistic: self.statistic.clone(),
            pieces: vec![new_empty_array(call.expr_fields[0].data_type())],
            bytes: 0,
        }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

/// The values of one group.
#[derive(Debug)]
struct Values {
    statistic: Statistic,
    /// There is at least one piece.
    pieces: Vec<ArrayRef>,
    bytes: usize,
}

impl Values {
    fn keep(&mut self, values: ArrayRef) {
        self.bytes += array_size(&values);
        self.pieces.push(values);
    }

    /// All the values, as one list.
    fn joined(&mut self) -> Result<ArrayRef> {
        let pieces = mem::take(&mut self.pieces);
        let all = concat(&Vec::from_iter(pieces.iter().map(AsRef::as_ref)))?;
        self.pieces.push(all.clone());
        Ok(one_list(all))
    }
}

impl Accumulator for Values {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.keep(filter(&arguments[0], &is_not_null(&arguments[0])?)?);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.keep(compacted(&states[0])?.values().clone());
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = self.joined()?.as_list().clone();
        Ok(vec![ScalarValue::List(Arc::new(values))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let values = self.joined()?;
        ScalarValue::try_from_array(&self.statistic.of_groups(values)?, 0)
    }

    fn size(&self) -> usize {
        self.bytes
    }
}
