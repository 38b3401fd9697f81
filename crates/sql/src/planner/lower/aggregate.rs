//! Aggregates, with their grouping sets.

use arrow::datatypes::DataType;
use datafusion_common::{Result, ScalarValue, internal_err, not_impl_err};
use datafusion_expr::{
    self as logical,
    expr::{AggregateFunctionParams, NullTreatment},
    utils::grouping_set_to_exprlist,
};
use fatwood_execution::plan::{Aggregate, AggregateCall, GroupingSet, Level, Mode};
use fatwood_functions::{expr::Literal, library::AggregateFunction};

use super::{
    Lowerer, Order, Scope, distinct_aggregate::without_distinct, expanding::with_expansions, named,
    simpler_aggregate::aggregated, usage::with_extremes_only,
};
use crate::planner::node::Node;

impl Lowerer {
    pub(super) fn aggregate(&mut self, aggregate: &logical::Aggregate) -> Result<Node> {
        let input = self.node(&aggregate.input, Order::Any)?;
        let scope = Scope::of(&aggregate.input, &input);

        let logical_keys = grouping_set_to_exprlist(&aggregate.group_expr)?;
        let keys = self.exprs(logical_keys.iter().copied(), &scope)?;
        let mut types: Vec<DataType> = keys
            .iter()
            .map(|key| key.data_type(&input.schema))
            .collect();

        let mut sets = Vec::new();
        if let [logical::Expr::GroupingSet(written)] = &aggregate.group_expr[..] {
            let id_type = aggregate.schema.field(keys.len()).data_type();
            sets = grouping_sets(written, &logical_keys, id_type)?;
            types.push(id_type.clone());
        }

        let mut calls = Vec::new();
        for call in &aggregate.aggr_expr {
            let logical::Expr::AggregateFunction(call) = without_aliases(call) else {
                return internal_err!("{call} is no aggregate");
            };
            let function = AggregateFunction::new(&call.func)?;
            let call = self.aggregate_call(function, &call.params, &scope)?;
            types.push(call.result_type()?);
            calls.push(call);
        }

        let mut lowered = Aggregate {
            mode: Mode::Complete,
            keys,
            sets,
            calls,
        };
        let input = with_extremes_only(input, &lowered);
        // The arguments of a call with a filter must not be computed for other rows.
        let unfiltered = lowered
            .calls
            .iter_mut()
            .filter(|call| call.filter.is_none());
        let exprs = lowered
            .keys
            .iter_mut()
            .chain(unfiltered.flat_map(AggregateCall::exprs_mut));
        let input = with_expansions(input, exprs);
        let (input, lowered) = without_distinct(input, lowered)?;
        aggregated(input, lowered, named(&aggregate.schema, types))
    }

    pub(super) fn aggregate_call(
        &mut self,
        function: AggregateFunction,
        call: &AggregateFunctionParams,
        scope: &Scope,
    ) -> Result<AggregateCall> {
        let order = if function.depends_on_order() {
            self.sort_keys(&call.order_by, scope)?
        } else {
            Vec::new()
        };
        let mut lowered = AggregateCall {
            function,
            arguments: self.exprs(&call.args, scope)?,
            order,
            input_types: Vec::new(),
            filter: self.exprs(call.filter.as_deref(), scope)?.pop(),
            is_distinct: call.distinct,
            ignores_nulls: call.null_treatment == Some(NullTreatment::IgnoreNulls),
            level: Level::Whole,
        };
        lowered.input_types = lowered
            .inputs()
            .map(|value| value.data_type(scope.schema))
            .collect();
        Ok(lowered)
    }
}

pub(super) fn without_aliases(mut expr: &logical::Expr) -> &logical::Expr {
    while let logical::Expr::Alias(alias) = expr {
        expr = &alias.expr;
    }
    expr
}

/// The sets of `written`, over all the `keys` that they use.
///
/// The id of a set is laid out as the logical plan expects it. It has a bit for each key that the set
/// lacks, with the last key's the lowest. The bits above count the equal sets that come before.
fn grouping_sets(
    written: &logical::GroupingSet,
    keys: &[&logical::Expr],
    id_type: &DataType,
) -> Result<Vec<GroupingSet>> {
    let logical::GroupingSet::GroupingSets(written) = written else {
        return internal_err!("the analyzer spells out every grouping set");
    };
    let too_many = || not_impl_err!("grouping sets with so many keys");
    if keys.len() > 64 {
        return too_many();
    }

    let mut sets: Vec<GroupingSet> = Vec::new();
    for set in written {
        let lacks: Vec<bool> = keys.iter().map(|key| !set.contains(key)).collect();
        let repeats = sets.iter().filter(|earlier| earlier.lacks == lacks).count();
        let id = lacks.iter().fold(repeats as u128, |id, &is_lacking| {
            id << 1 | u128::from(is_lacking)
        });
        let Ok(id) = u64::try_from(id) else {
            return too_many();
        };
        sets.push(GroupingSet {
            lacks,
            id: Literal(ScalarValue::from(id).cast_to(id_type)?),
        });
    }
    Ok(sets)
}
