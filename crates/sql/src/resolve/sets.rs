//! `UNION`, `INTERSECT` and `EXCEPT`. Nulls count as equal.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::DataType,
    common::{JoinType, NullEquality},
    logical_expr::{Join, JoinConstraint, LogicalPlan, Union, WindowFrame},
};

use super::{Attribute, Relation, Resolver};
use crate::{
    Error, Result,
    error::Translate,
    library::Over,
    semantics::{Typed, common_type},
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
            common_type(&a.data_type, &b.data_type).map_err(|cause| Error::Plan(format!("column {}: {cause}", a.name)))
        };
        let types = left.shown().zip(right.shown()).map(shared).collect::<Result<Vec<_>>>()?;
        let (mut left, mut right) = (self.cast_to(left, &types)?, self.cast_to(right, &types)?);
        if how == Combination::Union {
            // A chain becomes one union, and so stays shallow.
            let mut inputs = if let LogicalPlan::Union(chain) = &*left.plan {
                chain.inputs.clone()
            } else {
                vec![left.plan.clone()]
            };
            inputs.push(right.plan);
            let all =
                Relation::new(LogicalPlan::Union(Union::try_new_with_loose_types(inputs).planned()?), left.names());
            return if keeps_repeats { Ok(all) } else { all.distinct() };
        }
        let mut on: Vec<_> = Typed::comparable_each(left.shown().map(Attribute::value))?
            .into_iter()
            .zip(Typed::comparable_each(right.shown().map(Attribute::value))?)
            .collect();
        if keeps_repeats {
            // The nth repeat of a row is matched with the nth on the other side.
            let keys = |rows: &Relation| rows.shown().map(Attribute::value).collect();
            let (ours, theirs) = (keys(&left), keys(&right));
            on.push((self.number_within(&mut left, ours)?, self.number_within(&mut right, theirs)?));
        } else {
            left = left.distinct()?;
        }
        let (on, kind) = (
            on.into_iter().map(|(a, b)| (a.expr, b.expr)).collect(),
            if how == Combination::Except { JoinType::LeftAnti } else { JoinType::LeftSemi },
        );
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
        Ok(Relation { plan: Arc::new(LogicalPlan::Join(join.planned()?)), ..left })
    }

    /// Has the plan number the rows that agree on `keys`, from 1.
    pub fn number_within(&mut self, rows: &mut Relation, keys: Vec<Typed>) -> Result<Typed> {
        let keys = Typed::comparable_each(keys)?.into_iter().map(|key| key.for_sorting().expr).collect();
        let mut number = self.setting().call_over(
            "row_number",
            Vec::new(),
            Over { window: Some((keys, Vec::new(), WindowFrame::new(None))), ..Over::default() },
        )?;
        self.windows(rows, vec![&mut number.expr])?;
        Ok(self.compute(rows, vec![("repeat".into(), number)])?[0].value())
    }

    /// Both with the columns of `left` in its order, and then any that only `right` has.
    pub fn by_name(&mut self, left: Relation, right: Relation, allows_missing: bool) -> Result<(Relation, Relation)> {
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
        Ok((arranged(left)?, arranged(right)?))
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

pub(super) fn check_widths(left: &Relation, right: &Relation) -> Result<()> {
    match (left.shown().count(), right.shown().count()) {
        (left, right) if left != right => {
            Err(Error::Plan(format!("one side has {left} columns, and the other {right}")))
        }
        _ => Ok(()),
    }
}
