//! `UNION`, `INTERSECT` and `EXCEPT`. Nulls count as equal.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use datafusion_common::{Column, DataFusionError, JoinType, NullEquality};
use datafusion_expr::{
    Expr, Join, JoinConstraint, LogicalPlan, Operator, Projection, SortExpr, Union, WindowFrame,
};
use fatwood_formats::schema::Unit;
use fatwood_functions::{
    error::Translate,
    library::CallClauses,
    semantics::{Kernel, Typed, common_type},
    types::{array_of, map_of, map_parts, struct_of},
};

use super::{Analyzer, Attribute, Relation};
use crate::{Error, Result, plan::SetOperation};

impl Analyzer {
    /// Applies a set operation, whose columns are matched by position. `keeps_repeats` is its
    /// `ALL`.
    pub(super) fn combine(
        &mut self,
        left: Relation,
        how: SetOperation,
        keeps_repeats: bool,
        right: Relation,
    ) -> Result<Relation> {
        check_widths(&left, &right)?;
        let shared = |(a, b): (&Attribute, &Attribute)| {
            common_type(&a.data_type, &b.data_type)
                .map_err(|cause| Error::Plan(format!("column {}: {cause}", a.name)))
        };
        let types = left
            .shown()
            .zip(right.shown())
            .map(shared)
            .collect::<Result<Vec<_>>>()?;
        let mut left = self.cast_to(left, &types)?;
        let mut right = self.cast_to(right, &types)?;

        if how == SetOperation::Union {
            let plan = self.union(&left, right.plan.clone())?;
            let all = Relation::new(plan, left.names()).with_declared_types(types);
            for (column, (a, b)) in all.shown().zip(left.shown().zip(right.shown())) {
                let symbol = self.unit(b).map(Unit::symbol);
                self.note_unit(
                    column,
                    self.unit(a).filter(|unit| Some(unit.symbol()) == symbol),
                );
            }
            return if keeps_repeats {
                Ok(all)
            } else {
                all.distinct()
            };
        }

        let mut left_keys = Typed::comparable_each(left.shown().map(Attribute::value))?;
        let mut right_keys = Typed::comparable_each(right.shown().map(Attribute::value))?;
        if keeps_repeats {
            // The nth repeat of a row is matched with the nth on the other side.
            let left_values = left.shown().map(Attribute::value).collect();
            left_keys.push(self.number_within(&mut left, left_values, Vec::new())?);
            let right_values = right.shown().map(Attribute::value).collect();
            right_keys.push(self.number_within(&mut right, right_values, Vec::new())?);
        } else {
            left = left.distinct()?;
        }
        let on = left_keys
            .into_iter()
            .zip(right_keys)
            .map(|(left, right)| (left.expr, right.expr))
            .collect();

        let kind = if how == SetOperation::Except {
            JoinType::LeftAnti
        } else {
            JoinType::LeftSemi
        };
        let join = Join::try_new(
            left.plan,
            right.plan,
            on,
            None,
            kind,
            JoinConstraint::On,
            NullEquality::NullEqualsNull,
            false,
        );
        Ok(Relation {
            plan: Arc::new(LogicalPlan::Join(join.planned()?)),
            ..left
        })
    }

    /// Keeps one row of each group of rows that agree on the columns `names`. Of sorted rows, that is
    /// the first. With no names, whole rows are compared.
    pub(super) fn distinct_on(&mut self, mut rows: Relation, names: &[String]) -> Result<Relation> {
        if names.is_empty() {
            return rows.distinct();
        }
        let keys = names
            .iter()
            .map(|name| Ok(rows.find(name)?.value()))
            .collect::<Result<Vec<_>>>()?;
        let order = self.order_of(&mut rows)?;
        let number = self.number_within(&mut rows, keys, order)?;
        let is_first = number.compare(Operator::Eq, Typed::literal(1))?;
        rows.filter(is_first)
    }

    /// Has the plan number the rows that agree on `keys`, from 1 and in this `order`.
    pub(super) fn number_within(
        &mut self,
        rows: &mut Relation,
        keys: Vec<Typed>,
        order: Vec<SortExpr>,
    ) -> Result<Typed> {
        let keys = Typed::comparable_each(keys)?
            .into_iter()
            .map(|key| key.normalised().expr)
            .collect();
        let over = CallClauses {
            window: Some((keys, order, WindowFrame::new(None))),
            ..CallClauses::default()
        };
        let mut number = self
            .call_context()
            .call_over("row_number", Vec::new(), over)?;
        self.windows(rows, vec![&mut number.expr])?;
        Ok(self.compute(rows, vec![("repeat".into(), number)])?[0].value())
    }

    /// The `UNION ALL` of two plans. All its inputs get the same column names, since DataFusion's
    /// rules move expressions from one input to another by name.
    fn union(&mut self, left: &Relation, right: Arc<LogicalPlan>) -> Result<LogicalPlan> {
        let (mut inputs, names) = match &*left.plan {
            // A chain becomes one union, and so stays shallow.
            LogicalPlan::Union(chain) => (chain.inputs.clone(), chain.schema.columns()),
            _ => {
                let names: Vec<Column> = left
                    .shown()
                    .map(|column| self.fresh(&column.name))
                    .collect();
                (vec![renamed(left.plan.clone(), &names)?], names)
            }
        };
        inputs.push(renamed(right, &names)?);
        Union::try_new_with_loose_types(inputs)
            .map(LogicalPlan::Union)
            .planned()
    }

    /// Lines up two relations by name. Both get the columns of `left` in its order, and then any
    /// that only `right` has. A column that one side lacks is null if `allows_missing`, and
    /// otherwise an error.
    pub(super) fn by_name(
        &mut self,
        left: Relation,
        right: Relation,
        allows_missing: bool,
    ) -> Result<(Relation, Relation)> {
        let mut names = left.names();
        names.extend(
            right
                .shown()
                .filter(|column| left.shown().all(|known| known.folded != column.folded))
                .map(|column| column.name.clone()),
        );
        let left = self.arranged(left, &names, allows_missing)?;
        let right = self.arranged(right, &names, allows_missing)?;

        // The fields of structs are matched in the same way.
        let mut left_types = Vec::new();
        let mut right_types = Vec::new();
        for (ours, theirs) in left.shown().zip(right.shown()) {
            let [our_type, their_type] =
                with_same_fields(&ours.data_type, &theirs.data_type, allows_missing)
                    .map_err(|why| Error::Plan(format!("column {}: {why}", ours.name)))?;
            left_types.push(our_type);
            right_types.push(their_type);
        }
        Ok((
            self.with_fields_of(left, left_types)?,
            self.with_fields_of(right, right_types)?,
        ))
    }

    /// The columns of `rows` that have these `names`, in that order. If `allows_missing`, a null
    /// stands in for a column that it lacks.
    fn arranged(
        &mut self,
        rows: Relation,
        names: &[String],
        allows_missing: bool,
    ) -> Result<Relation> {
        let mut values = Vec::new();
        for name in names {
            let is_missing = !rows.shown().any(|column| column.is_named(name));
            let value = if is_missing && allows_missing {
                Typed::null()
            } else {
                rows.find(name)?.value()
            };
            values.push((name.clone(), value));
        }
        self.project(rows, values)
    }

    /// Arranges the nested fields of each shown column as in the type at its position in `types`.
    fn with_fields_of(&mut self, rows: Relation, types: Vec<DataType>) -> Result<Relation> {
        let mut types = types.into_iter();
        self.replace(rows, |column| {
            let wanted = types.next().expect("there is one for each");
            if wanted == column.data_type {
                return Ok(column.value());
            }
            let kernel = Kernel::new("fields_by_name", wanted, |call| {
                let arranged = fatwood_formats::schema::convert(&call.array(0)?, &call.result);
                arranged.map_err(|cause| DataFusionError::Execution(cause.to_string()))
            });
            Ok(kernel.call([column.value()]))
        })
    }

    /// Casts the shown columns to `types`, and drops all other columns.
    pub(super) fn cast_to(&mut self, rows: Relation, types: &[DataType]) -> Result<Relation> {
        let mut types = types.iter();
        let cast = self.replace(rows, |column| {
            column
                .value()
                .cast(types.next().expect("there is one for each"))
                .map_err(|cause| Error::Plan(format!("column {}: {cause}", column.name)))
        })?;
        self.finish(cast)
    }
}

/// Lines up two types by name. In both, each struct gets the fields of the left one in their order,
/// and then any that only the right one has.
fn with_same_fields(
    left: &DataType,
    right: &DataType,
    allows_missing: bool,
) -> Result<[DataType; 2], String> {
    Ok(match (left, right) {
        (DataType::Struct(left), DataType::Struct(right)) => {
            let only_right = right
                .iter()
                .filter(|field| field_type(left, field.name()).is_none());
            let mut left_fields = Vec::new();
            let mut right_fields = Vec::new();
            for field in left.iter().chain(only_right) {
                let name = field.name();
                let ours = field_type(left, name);
                let theirs = field_type(right, name);
                if (ours.is_none() || theirs.is_none()) && !allows_missing {
                    return Err(format!("only one side has the field '{name}'"));
                }
                let ours = ours.unwrap_or(DataType::Null);
                let theirs = theirs.unwrap_or(DataType::Null);
                let [ours, theirs] = with_same_fields(&ours, &theirs, allows_missing)?;
                left_fields.push((name, ours));
                right_fields.push((name, theirs));
            }
            [struct_of(left_fields), struct_of(right_fields)]
        }
        (DataType::List(left), DataType::List(right)) => {
            with_same_fields(left.data_type(), right.data_type(), allows_missing)?.map(array_of)
        }
        _ if let Some((our_keys, our_values)) = map_parts(left)
            && let Some((their_keys, their_values)) = map_parts(right) =>
        {
            let [our_keys, their_keys] = with_same_fields(our_keys, their_keys, allows_missing)?;
            let [our_values, their_values] =
                with_same_fields(our_values, their_values, allows_missing)?;
            [
                map_of(our_keys, our_values),
                map_of(their_keys, their_values),
            ]
        }
        _ => [left.clone(), right.clone()],
    })
}

/// The type of the field that is called `name`, in any ASCII case.
fn field_type(fields: &Fields, name: &str) -> Option<DataType> {
    let field = fields
        .iter()
        .find(|field| field.name().eq_ignore_ascii_case(name))?;
    Some(field.data_type().clone())
}

/// Fails unless both sides show the same number of columns.
pub(super) fn check_widths(left: &Relation, right: &Relation) -> Result<()> {
    let left = left.shown().count();
    let right = right.shown().count();
    if left != right {
        return Err(Error::Plan(format!(
            "one side has {left} columns, and the other {right}"
        )));
    }
    Ok(())
}

/// Gives the columns of `input` these `names`, by position.
fn renamed(input: Arc<LogicalPlan>, names: &[Column]) -> Result<Arc<LogicalPlan>> {
    let columns = input.schema().columns().into_iter().zip(names);
    let aliases = columns
        .map(|(old, new)| Expr::from(old).alias(&new.name))
        .collect();
    let projection = Projection::try_new(aliases, input).planned()?;
    Ok(Arc::new(LogicalPlan::Projection(projection)))
}
