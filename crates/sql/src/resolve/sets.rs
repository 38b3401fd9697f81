//! `UNION`, `INTERSECT` and `EXCEPT`. Nulls count as equal.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::{DataType, Fields},
    common::{Column, DataFusionError, JoinType, NullEquality},
    logical_expr::{Expr, Join, JoinConstraint, LogicalPlan, Projection, Union, WindowFrame},
};

use super::{Attribute, Relation, Resolver};
use crate::{
    Error, Result,
    error::Translate,
    library::Over,
    semantics::{Kernel, Typed, common_type},
    types::canonical::{array_of, map_of, map_parts, struct_of},
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Combination {
    Union,
    Intersect,
    Except,
}

impl Resolver {
    /// Columns are matched by position.
    pub fn combine(
        &mut self,
        left: Relation,
        how: Combination,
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
        if how == Combination::Union {
            let plan = self.union(&left, right.plan)?;
            let all = Relation::new(plan, left.names()).declaring(types);
            return if keeps_repeats {
                Ok(all)
            } else {
                all.distinct()
            };
        }
        let mut on: Vec<_> = Typed::comparable_each(left.shown().map(Attribute::value))?
            .into_iter()
            .zip(Typed::comparable_each(right.shown().map(Attribute::value))?)
            .collect();
        if keeps_repeats {
            // The nth repeat of a row is matched with the nth on the other side.
            let keys = |rows: &Relation| rows.shown().map(Attribute::value).collect();
            let ours = keys(&left);
            let theirs = keys(&right);
            on.push((
                self.number_within(&mut left, ours)?,
                self.number_within(&mut right, theirs)?,
            ));
        } else {
            left = left.distinct()?;
        }
        let on = on.into_iter().map(|(a, b)| (a.expr, b.expr)).collect();
        let kind = if how == Combination::Except {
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

    /// Has the plan number the rows that agree on `keys`, from 1.
    pub fn number_within(&mut self, rows: &mut Relation, keys: Vec<Typed>) -> Result<Typed> {
        let keys = Typed::comparable_each(keys)?
            .into_iter()
            .map(|key| key.normalised().expr)
            .collect();
        let mut number = self.setting().call_over(
            "row_number",
            Vec::new(),
            Over {
                window: Some((keys, Vec::new(), WindowFrame::new(None))),
                ..Over::default()
            },
        )?;
        self.windows(rows, vec![&mut number.expr])?;
        Ok(self.compute(rows, vec![("repeat".into(), number)])?[0].value())
    }

    /// All its inputs get the same names, since DataFusion's rules move expressions from one to
    /// another by name.
    fn union(&mut self, left: &Relation, right: Arc<LogicalPlan>) -> Result<LogicalPlan> {
        let renamed = |input: Arc<LogicalPlan>, names: &[Column]| {
            let columns = input.schema().columns().into_iter().zip(names);
            let aliases = columns
                .map(|(old, new)| Expr::from(old).alias(&new.name))
                .collect();
            Projection::try_new(aliases, input)
                .map(|projection| Arc::new(LogicalPlan::Projection(projection)))
                .planned()
        };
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

    /// Both with the columns of `left` in its order, and then any that only `right` has.
    pub fn by_name(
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
        let mut arranged = |rows: Relation| {
            let value = |name: &String| match rows.find(name) {
                Err(_) if allows_missing && !rows.shown().any(|column| column.is_named(name)) => {
                    Ok((name.clone(), Typed::null()))
                }
                found => Ok((name.clone(), found?.value())),
            };
            let values = names.iter().map(value).collect::<Result<_>>()?;
            self.project(rows, values)
        };
        let left = arranged(left)?;
        let right = arranged(right)?;

        // The fields of structs are matched in the same way.
        let mut types = [Vec::new(), Vec::new()];
        for (ours, theirs) in left.shown().zip(right.shown()) {
            let [our_type, their_type] =
                with_same_fields(&ours.data_type, &theirs.data_type, allows_missing)
                    .map_err(|why| Error::Plan(format!("column {}: {why}", ours.name)))?;
            types[0].push(our_type);
            types[1].push(their_type);
        }
        let [left_types, right_types] = types;
        Ok((
            self.with_fields_of(left, left_types)?,
            self.with_fields_of(right, right_types)?,
        ))
    }

    /// Each shown column with its nested fields in the order of its place in `types`.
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

    /// Its shown columns, and no others, in these types.
    pub fn cast_to(&mut self, rows: Relation, types: &[DataType]) -> Result<Relation> {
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

/// Both types, in which each struct has the fields of the left one in their order, and then any
/// that only the right one has.
fn with_same_fields(
    left: &DataType,
    right: &DataType,
    allows_missing: bool,
) -> Result<[DataType; 2], String> {
    Ok(match (left, right) {
        (DataType::Struct(left), DataType::Struct(right)) => {
            let find = |fields: &Fields, name: &str| {
                let found = fields
                    .iter()
                    .find(|field| field.name().eq_ignore_ascii_case(name));
                found.map(|field| field.data_type().clone())
            };
            let mut sides = [Vec::new(), Vec::new()];
            for field in left.iter().chain(
                right
                    .iter()
                    .filter(|field| find(left, field.name()).is_none()),
            ) {
                let found = [left, right].map(|side| find(side, field.name()));
                if found.contains(&None) && !allows_missing {
                    return Err(format!("only one side has the field '{}'", field.name()));
                }
                let [ours, theirs] = found.map(|found| found.unwrap_or(DataType::Null));
                for (side, data_type) in
                    sides
                        .iter_mut()
                        .zip(with_same_fields(&ours, &theirs, allows_missing)?)
                {
                    side.push((field.name(), data_type));
                }
            }
            sides.map(struct_of)
        }
        (DataType::List(left), DataType::List(right)) => {
            with_same_fields(left.data_type(), right.data_type(), allows_missing)?.map(array_of)
        }
        _ if let Some((left, right)) = map_parts(left).zip(map_parts(right)) => {
            let [our_keys, their_keys] = with_same_fields(left.0, right.0, allows_missing)?;
            let [our_values, their_values] = with_same_fields(left.1, right.1, allows_missing)?;
            [
                map_of(our_keys, our_values),
                map_of(their_keys, their_values),
            ]
        }
        _ => [left.clone(), right.clone()],
    })
}

pub(super) fn check_widths(left: &Relation, right: &Relation) -> Result<()> {
    match (left.shown().count(), right.shown().count()) {
        (left, right) if left != right => Err(Error::Plan(format!(
            "one side has {left} columns, and the other {right}"
        ))),
        _ => Ok(()),
    }
}
