//! The steps over two DataFrames: joins and set operations.

use super::steps::to_strings;
use crate::{
    DataFrame, IntoColumn, Result,
    parser::Quotes,
    plan::{Constraint, Join, Operation, RightInput, SetOperation},
};

impl DataFrame {
    /// Joins with `other` on equal values in `columns`, which both sides must have. The result has
    /// each of those columns once, before the others.
    #[track_caller]
    pub fn join(
        &self,
        other: &Self,
        columns: impl IntoIterator<Item: AsRef<str>>,
        kind: Join,
    ) -> Result<Self> {
        let using = Constraint::Using(to_strings(columns));
        self.join_step("join", other, kind, |_| Ok(using))
    }

    /// Joins with `other` on any condition. [`col`](Self::col) and [`alias`](Self::alias) tell
    /// columns of one name apart.
    #[track_caller]
    pub fn join_on(&self, other: &Self, condition: impl IntoColumn, kind: Join) -> Result<Self> {
        self.join_step("join_on", other, kind, |quotes| {
            let condition = condition.into_column().expr(quotes)?;
            Ok(Constraint::On(condition.into()))
        })
    }

    /// Pairs every row of this DataFrame with every row of `other`.
    #[doc(alias = "crossJoin")]
    #[track_caller]
    pub fn cross_join(&self, other: &Self) -> Result<Self> {
        self.join_step("cross_join", other, Join::Inner, |_| Ok(Constraint::None))
    }

    /// The rows of this DataFrame and of `other`, repeats included. Columns are matched by
    /// position.
    #[doc(alias = "unionAll")]
    #[track_caller]
    pub fn union(&self, other: &Self) -> Result<Self> {
        self.set_operation("union", other, SetOperation::Union, true)
    }

    /// The rows of this DataFrame and of `other`, repeats included. Columns are matched by name,
    /// and both sides must have the same ones.
    #[doc(alias = "unionByName")]
    #[track_caller]
    pub fn union_by_name(&self, other: &Self) -> Result<Self> {
        self.union_by_name_step(other, false)
    }

    /// The rows of this DataFrame and of `other`, repeats included. Columns are matched by name,
    /// and a column that one side lacks is null in that side's rows.
    #[doc(alias = "allowMissingColumns")]
    #[track_caller]
    pub fn union_by_name_or_null(&self, other: &Self) -> Result<Self> {
        self.union_by_name_step(other, true)
    }

    #[track_caller]
    fn union_by_name_step(&self, other: &Self, allows_missing: bool) -> Result<Self> {
        self.beside("union_by_name", other, |_, right| {
            Ok(Operation::UnionByName {
                right,
                allows_missing,
            })
        })
    }

    /// The rows of this DataFrame and then those of `other`, each in their order. It suits inputs
    /// whose types were inferred apart, since no value changes.
    ///
    /// Columns are matched by name, and a column that one side lacks is null in that side's rows. A
    /// column that is text on either side is text, with nested values as JSON, unless it is text
    /// only because a file has no value in it.
    #[track_caller]
    pub fn followed_by(&self, other: &Self) -> Result<Self> {
        self.in_order()?
            .beside("followed_by", &other.in_order()?, |_, right| {
                Ok(Operation::FollowedBy(right))
            })
    }

    /// The distinct rows that are both in this DataFrame and in `other`.
    #[track_caller]
    pub fn intersect(&self, other: &Self) -> Result<Self> {
        self.set_operation("intersect", other, SetOperation::Intersect, false)
    }

    /// The rows that are both in this DataFrame and in `other`, each as often as the side with
    /// fewer copies has it.
    #[doc(alias = "intersectAll")]
    #[track_caller]
    pub fn intersect_all(&self, other: &Self) -> Result<Self> {
        self.set_operation("intersect_all", other, SetOperation::Intersect, true)
    }

    /// The distinct rows of this DataFrame that are not in `other`.
    #[doc(alias = "subtract")]
    #[track_caller]
    pub fn except(&self, other: &Self) -> Result<Self> {
        self.set_operation("except", other, SetOperation::Except, false)
    }

    /// The rows of this DataFrame, repeats included, less one copy for each copy in `other`.
    #[doc(alias = "exceptAll")]
    #[track_caller]
    pub fn except_all(&self, other: &Self) -> Result<Self> {
        self.set_operation("except_all", other, SetOperation::Except, true)
    }

    /// Adds a union, an intersection or a difference, as the step `name`.
    #[track_caller]
    fn set_operation(
        &self,
        name: &str,
        other: &Self,
        how: SetOperation,
        keeps_repeats: bool,
    ) -> Result<Self> {
        self.beside(name, other, |_, right| {
            Ok(Operation::Combine {
                right,
                how,
                keeps_repeats,
            })
        })
    }

    /// Adds a join, as the step `name`.
    #[track_caller]
    fn join_step(
        &self,
        name: &str,
        other: &Self,
        kind: Join,
        constraint: impl FnOnce(Quotes) -> Result<Constraint>,
    ) -> Result<Self> {
        self.beside(name, other, |quotes, right| {
            Ok(Operation::Join {
                right,
                kind,
                constraint: constraint(quotes)?,
            })
        })
    }

    /// Adds the step `name` over this DataFrame and `other`, which `build` gets as its right input.
    #[track_caller]
    fn beside(
        &self,
        name: &str,
        other: &Self,
        build: impl FnOnce(Quotes, RightInput) -> Result<Operation>,
    ) -> Result<Self> {
        let next = self.analyzed()?.next_step(
            &self.session,
            Some(other.analyzed()?),
            |quotes, side_table| {
                let other = other.unresolved()?;
                let right = RightInput {
                    plan: other.plan.clone(),
                    side_table: side_table.nested.push(other.side_table.clone()),
                };
                build(quotes, right)
            },
        );
        self.blaming(name, next)
    }
}
