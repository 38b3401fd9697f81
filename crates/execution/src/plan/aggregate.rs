//! An aggregate in a plan, and how it is split around a shuffle.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion_common::Result;
use datafusion_physical_expr::{
    PhysicalSortExpr,
    aggregate::{AggregateExprBuilder, AggregateFunctionExpr},
};
use fatwood_functions::{
    expr::{Expr, Literal},
    library::AggregateFunction,
    types::{array_of, struct_of},
};
use serde::{Deserialize, Serialize};

use super::SortKey;

/// Groups rows by their keys. The output has the keys, the id of the grouping set if there are
/// such sets, and then the result or the state of each call.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Aggregate {
    pub mode: Mode,
    /// With no keys and no sets, all rows are one group, even if there are none.
    pub keys: Vec<Expr>,
    /// The grouping sets, which are empty for a plain `GROUP BY`. A task computes them only in
    /// [`Mode::Partial`].
    pub sets: Vec<GroupingSet>,
    pub calls: Vec<AggregateCall>,
}

/// What an aggregate takes, and what it gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    /// From rows to results.
    Complete,
    /// From rows to the states of accumulators. One group may have several rows of states.
    Partial,
    /// From states to results.
    Final,
}

/// One of the sets of keys that a `ROLLUP`, a `CUBE` or `GROUPING SETS` groups by.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GroupingSet {
    /// For each key of the aggregate, whether the set lacks it.
    pub lacks: Vec<bool>,
    /// The number that tells the set's rows from those of the others.
    pub id: Literal,
}

/// One call of an aggregate function.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    pub arguments: Vec<Expr>,
    /// The order in which the function is to see its rows. No value is a key twice.
    pub order: Vec<SortKey>,
    /// The type of each of the [inputs](Self::inputs). A final aggregate sees only states, and could
    /// not tell them.
    pub input_types: Vec<DataType>,
    pub filter: Option<Expr>,
    pub is_distinct: bool,
    pub ignores_nulls: bool,
    pub level: Level,
}

/// Which part of a call's work an aggregate does. Two aggregates share a call when the upper one merges
/// groups that the lower one has made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Level {
    /// The aggregate computes the call by itself.
    Whole,
    /// The call's result is the state of its accumulator, as one struct.
    Lower,
    /// The call's one argument is the result of a [`Level::Lower`] call, whose input types it keeps. A
    /// null stands for no rows.
    Upper,
}

impl Aggregate {
    /// Whether all rows are one group.
    pub fn is_total(&self) -> bool {
        self.keys.is_empty() && self.sets.is_empty()
    }

    /// How many columns of the output tell one group from another.
    pub fn key_count(&self) -> usize {
        self.keys.len() + usize::from(!self.sets.is_empty())
    }

    /// The half of this aggregate that runs before a shuffle.
    pub fn partial_half(&self) -> Self {
        Self {
            mode: Mode::Partial,
            ..self.clone()
        }
    }

    /// The half of this aggregate that merges what the partial one gives.
    pub fn final_half(&self) -> Self {
        Self {
            mode: Mode::Final,
            keys: (0..self.key_count()).map(Expr::Column).collect(),
            sets: Vec::new(),
            calls: self.calls.clone(),
        }
    }

    /// The columns that the partial half gives. `output` is any schema that starts with the keys.
    pub fn state_schema(&self, output: &Schema) -> Result<SchemaRef> {
        let mut fields = output.fields()[..self.key_count()].to_vec();
        for call in &self.calls {
            for state in call.state_fields()? {
                let field = Field::new(state.name(), state.data_type().clone(), true);
                fields.push(Arc::new(field));
            }
        }
        Ok(Arc::new(Schema::new(fields)))
    }

    pub(super) fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        let of_calls = self.calls.iter_mut().flat_map(AggregateCall::exprs_mut);
        self.keys.iter_mut().chain(of_calls).collect()
    }
}

impl AggregateCall {
    /// The values that an accumulator takes of each row: the arguments, and the keys of the order.
    pub fn inputs(&self) -> impl Iterator<Item = &Expr> {
        let keys = self.order.iter().map(|key| &key.value);
        self.arguments.iter().chain(keys)
    }

    /// Whether the call's state is a list of the values themselves: all of them for a percentile or the
    /// mode, and one of each for `DISTINCT`.
    pub fn is_holistic(&self) -> bool {
        self.is_distinct || self.function.statistic().is_some()
    }

    /// The columns of the call's state.
    pub(crate) fn state_fields(&self) -> Result<Vec<FieldRef>> {
        if !self.is_distinct {
            return self.accumulators()?.state_fields();
        }
        let value_type = match &self.input_types[..] {
            [only] => only.clone(),
            several => {
                let named = several.iter().enumerate();
                struct_of(named.map(|(position, input)| (position.to_string(), input.clone())))
            }
        };
        let name = format!("{}[distinct]", self.function.name());
        Ok(vec![Arc::new(Field::new(name, array_of(value_type), true))])
    }

    /// The call without `DISTINCT`, which can take the distinct values.
    pub(crate) fn without_distinct(&self) -> Self {
        Self {
            is_distinct: false,
            ..self.clone()
        }
    }

    /// Whether two aggregates can [share](Level) the call. That needs a function whose states are laid out
    /// alike with groups and without.
    pub fn can_be_split(&self) -> bool {
        let is_simple = ["count", "sum", "avg", "min", "max"].contains(&self.function.name());
        is_simple && !self.is_distinct && self.level == Level::Whole
    }

    /// The part of the call that the lower of two aggregates computes.
    pub fn lower_level(&self) -> Self {
        Self {
            level: Level::Lower,
            ..self.clone()
        }
    }

    /// The part of the call that merges the lower level's results, which are in the input's `column`.
    pub fn upper_level(&self, column: usize) -> Self {
        Self {
            arguments: vec![Expr::Column(column)],
            filter: None,
            level: Level::Upper,
            ..self.clone()
        }
    }

    pub fn result_type(&self) -> Result<DataType> {
        let accumulators = self.accumulators()?;
        if self.level != Level::Lower {
            return Ok(accumulators.field().data_type().clone());
        }
        let states = accumulators.state_fields()?;
        let nullable = |state: &FieldRef| state.as_ref().clone().with_nullable(true);
        Ok(DataType::Struct(states.iter().map(nullable).collect()))
    }

    /// What makes the call's accumulators, which take a column for each of its inputs.
    pub(crate) fn accumulators(&self) -> Result<AggregateFunctionExpr> {
        let fields = self.input_types.iter().enumerate();
        let fields = fields.map(|(position, data_type)| {
            Field::new(format!("input{position}"), data_type.clone(), true)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let column = |position| Expr::Column(position).bind(&schema, 0);

        let argument_count = self.input_types.len() - self.order.len();
        let arguments = (0..argument_count).map(column).collect::<Result<_>>()?;
        let mut order = Vec::new();
        for (key, own_position) in self.order.iter().zip(argument_count..) {
            // With `DISTINCT`, a function must see that its key is its argument.
            let as_argument = self.arguments.iter().position(|value| *value == key.value);
            let value = column(as_argument.unwrap_or(own_position))?;
            order.push(PhysicalSortExpr::new(value, key.options()));
        }

        AggregateExprBuilder::new(self.function.definition().clone(), arguments)
            .schema(schema.clone())
            .alias(self.function.name())
            .order_by(order)
            .with_distinct(self.is_distinct)
            .with_ignore_nulls(self.ignores_nulls)
            .build()
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let keys = self.order.iter_mut().map(|key| &mut key.value);
        self.arguments
            .iter_mut()
            .chain(keys)
            .chain(&mut self.filter)
    }
}
