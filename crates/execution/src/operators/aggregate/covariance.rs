//! The covariance of each group, by Welford's method, which keeps its precision when the values lie far
//! from zero.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, UInt64Array},
    buffer::NullBuffer,
    datatypes::{Float64Type, UInt64Type},
};
use datafusion_common::Result;
use datafusion_expr::{EmitTo, GroupsAccumulator};
use fatwood_functions::semantics::counting_rows;

/// `covar_pop` or `covar_samp`. Its state has a column for each field of [`Moments`].
pub(super) struct Covariances {
    /// What is taken from the number of pairs before the comoment is divided by it.
    lost_degrees: u64,
    groups: Vec<Moments>,
}

/// What is known of some pairs of an `x` and a `y`.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: u64,
    mean_x: f64,
    mean_y: f64,
    /// The sum of the products of each pair's distances from the means.
    comoment: f64,
}

impl Moments {
    fn of_pair(x: f64, y: f64) -> Self {
        let mut moments = Self::default();
        moments.add(x, y);
        moments
    }

    #[inline]
    fn add(&mut self, x: f64, y: f64) {
        self.count += 1;
        let distance_x = x - self.mean_x;
        self.mean_x += distance_x / self.count as f64;
        self.mean_y += (y - self.mean_y) / self.count as f64;
        self.comoment += distance_x * (y - self.mean_y);
    }

    fn merge(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
            return;
        }
        let share = other.count as f64 / (self.count + other.count) as f64;
        let distance_x = other.mean_x - self.mean_x;
        let distance_y = other.mean_y - self.mean_y;
        self.comoment += other.comoment + distance_x * distance_y * self.count as f64 * share;
        self.mean_x += distance_x * share;
        self.mean_y += distance_y * share;
        self.count += other.count;
    }
}

impl Covariances {
    pub fn of_populations() -> Self {
        Self {
            lost_degrees: 0,
            groups: Vec::new(),
        }
    }

    pub fn of_samples() -> Self {
        Self {
            lost_degrees: 1,
            groups: Vec::new(),
        }
    }
}

/// Calls `visit` with the row and the values of each pair that has no null and passes `filter`.
fn for_each_pair(
    values: &[ArrayRef],
    filter: Option<&BooleanArray>,
    mut visit: impl FnMut(usize, f64, f64),
) {
    let valid = NullBuffer::union(values[0].nulls(), values[1].nulls());
    let counting = counting_rows(valid, filter);
    for (row, (&x, &y)) in doubles(&values[0])
        .iter()
        .zip(doubles(&values[1]))
        .enumerate()
    {
        if counting.as_ref().is_none_or(|rows| rows.is_valid(row)) {
            visit(row, x, y);
        }
    }
}

fn doubles(column: &ArrayRef) -> &[f64] {
    column.as_primitive::<Float64Type>().values()
}

fn as_columns(groups: &[Moments]) -> Vec<ArrayRef> {
    let column = |field: fn(&Moments) -> f64| -> ArrayRef {
        Arc::new(Float64Array::from_iter_values(groups.iter().map(field)))
    };
    let counts = groups.iter().map(|group| group.count);
    vec![
        Arc::new(UInt64Array::from_iter_values(counts)),
        column(|group| group.mean_x),
        column(|group| group.mean_y),
        column(|group| group.comoment),
    ]
}

impl GroupsAccumulator for Covariances {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.groups.resize(count, Moments::default());
        for_each_pair(values, filter, |row, x, y| {
            self.groups[groups[row]].add(x, y)
        });
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.groups.resize(count, Moments::default());
        let counts = states[0].as_primitive::<UInt64Type>().values();
        let means_x = doubles(&states[1]);
        let means_y = doubles(&states[2]);
        let comoments = doubles(&states[3]);
        for (row, &group) in groups.iter().enumerate() {
            if counts[row] > 0 {
                self.groups[group].merge(Moments {
                    count: counts[row],
                    mean_x: means_x[row],
                    mean_y: means_y[row],
                    comoment: comoments[row],
                });
            }
        }
        Ok(())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut rows = vec![Moments::default(); values[0].len()];
        for_each_pair(values, filter, |row, x, y| {
            rows[row] = Moments::of_pair(x, y)
        });
        Ok(as_columns(&rows))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(as_columns(&emit.take_needed(&mut self.groups)))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let covariance = |group: Moments| {
            let degrees = group.count.saturating_sub(self.lost_degrees);
            (degrees > 0).then(|| group.comoment / degrees as f64)
        };
        let groups = emit.take_needed(&mut self.groups);
        Ok(Arc::new(Float64Array::from_iter(
            groups.into_iter().map(covariance),
        )))
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Moments>()
    }
}
