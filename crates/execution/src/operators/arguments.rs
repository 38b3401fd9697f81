//! Computes the arguments and the filters of aggregate functions, for groups and for windows.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, BooleanArray, RecordBatch},
    compute::filter,
    datatypes::{Field, Schema, SchemaRef},
};
use datafusion_common::Result;
use fatwood_functions::expr::{BoundExpr, Expr, evaluate};

use super::Chain;
use crate::{
    codegen::Segments,
    plan::{AggregateCall, Select},
    select::{Step, bind_all},
};

/// The expressions that feed the functions of an aggregate.
pub(super) enum Arguments {
    /// No call has a filter, so one projection computes all arguments, and may be compiled. Each
    /// call takes its count of the columns.
    Together {
        chain: Chain,
        counts: Vec<usize>,
    },
    Apart(Vec<CallArguments>),
}

/// The expressions of one call of a function.
pub(super) struct CallArguments {
    values: Vec<BoundExpr>,
    filter: Option<BoundExpr>,
    /// Whether the arguments may be computed for the rows that fail the filter too, which is quicker.
    are_harmless: bool,
}

/// What one function's accumulator takes from a batch.
pub(super) struct Input {
    /// A column for each argument.
    pub values: Vec<ArrayRef>,
    /// Which rows count, if the call has a filter.
    pub filter: Option<BooleanArray>,
}

impl Arguments {
    pub fn new(
        calls: &[AggregateCall],
        input: &SchemaRef,
        segments: Arc<Segments>,
        partition: usize,
    ) -> Result<Self> {
        if calls.iter().any(|call| call.filter.is_some()) {
            let bind = |call: &AggregateCall| {
                CallArguments::new(call.inputs(), call.filter.as_ref(), input, partition)
            };
            return Ok(Self::Apart(calls.iter().map(bind).collect::<Result<_>>()?));
        }

        let values: Vec<Expr> = calls
            .iter()
            .flat_map(AggregateCall::inputs)
            .cloned()
            .collect();
        let fields: Vec<Field> = values
            .iter()
            .map(|value| Field::new("", value.data_type(input), true))
            .collect();
        let select = Select {
            filter: None,
            values,
        };
        let step = Step::new(
            select,
            input.clone(),
            Arc::new(Schema::new(fields)),
            partition,
        )?;
        Ok(Self::Together {
            chain: Chain {
                steps: vec![step],
                segments,
            },
            counts: calls.iter().map(|call| call.inputs().count()).collect(),
        })
    }

    /// The input of each function, for a batch of rows.
    pub fn evaluate(&self, rows: &RecordBatch) -> Result<Vec<Input>> {
        match self {
            Self::Apart(calls) => calls.iter().map(|call| call.evaluate(rows)).collect(),
            Self::Together { chain, counts } => {
                let projected = chain.apply(rows.clone())?;
                Ok(Input::split(projected.columns(), counts))
            }
        }
    }
}

impl CallArguments {
    pub fn new<'a>(
        values: impl IntoIterator<Item = &'a Expr>,
        filter: Option<&Expr>,
        input: &Schema,
        partition: usize,
    ) -> Result<Self> {
        let values = Vec::from_iter(values);
        Ok(Self {
            are_harmless: values.iter().all(|value| value.is_harmless()),
            values: bind_all(values, input, partition)?,
            filter: bind_all(filter, input, partition)?.pop(),
        })
    }

    /// Computes the arguments. If there is a filter, they may be anything in the rows that fail it.
    pub fn evaluate(&self, rows: &RecordBatch) -> Result<Input> {
        let Some(passes) = evaluate(&self.filter, rows)?.pop() else {
            return Ok(Input {
                values: evaluate(&self.values, rows)?,
                filter: None,
            });
        };

        let passes = passes.as_boolean();
        let mut values = Vec::with_capacity(self.values.len());
        for argument in &self.values {
            let value = if self.are_harmless {
                argument.evaluate(rows)?
            } else {
                argument.evaluate_selection(rows, passes)?
            };
            values.push(value.into_array(passes.len())?);
        }
        Ok(Input {
            values,
            filter: Some(passes.clone()),
        })
    }
}

impl Input {
    /// Gives each function its count of `columns`, without a filter.
    pub fn split(columns: &[ArrayRef], counts: &[usize]) -> Vec<Self> {
        let mut columns = columns.iter().cloned();
        let mut inputs = Vec::with_capacity(counts.len());
        for &count in counts {
            inputs.push(Self {
                values: columns.by_ref().take(count).collect(),
                filter: None,
            });
        }
        inputs
    }

    /// The arguments in only the rows that count.
    pub fn passing(self) -> Result<Vec<ArrayRef>> {
        match &self.filter {
            Some(passes) if passes.true_count() < passes.len() => {
                let filtered = self.values.iter().map(|values| filter(values, passes));
                Ok(filtered.collect::<Result<_, _>>()?)
            }
            _ => Ok(self.values),
        }
    }
}
