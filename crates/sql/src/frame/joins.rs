//! The steps over two DataFrames: joins and set operations.

use datafusion_common::JoinType;

use super::steps::to_strings;
use crate::{
    DataFrame, IntoColumn, Result,
    resolve::{Constraint, Relation, Resolver, SetOperation},
};

/// Which rows a join gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Join {
    /// Each pair of a left row and a right row that match.
    #[default]
    Inner,
    /// The pairs that match, and each left row that has no match, with nulls on the right.
    Left,
    /// The pairs that match, and each right row that has no match, with nulls on the left.
    Right,
    /// The pairs that match, and each row of either side that has no match, with nulls on the other
    /// side.
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have no match.
    Anti,
}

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
        self.join_step("join", other, kind, move |_| Ok(using.clone()))
    }

    /// Joins with `other` on any condition. [`col`](Self::col) and [`alias`](Self::alias) tell
    /// columns of one name apart.
    #[track_caller]
    pub fn join_on(&self, other: &Self, condition: impl IntoColumn, kind: Join) -> Result<Self> {
        let condition = condition.into_column();
        self.join_step("join_on", other, kind, move |resolver| {
            let condition = condition.expr(&resolver.environment)?;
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
        self.beside("union_by_name", other, move |resolver, left, right| {
            let (left, right) = resolver.by_name(left, right, allows_missing)?;
            resolver.combine(left, SetOperation::Union, true, right)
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
        self.beside(name, other, move |resolver, left, right| {
            resolver.combine(left, how, keeps_repeats, right)
        })
    }

    /// Adds a join, as the step `name`.
    #[track_caller]
    fn join_step(
        &self,
        name: &str,
        other: &Self,
        kind: Join,
        constraint: impl Fn(&Resolver) -> Result<Constraint> + Send + Sync + 'static,
    ) -> Result<Self> {
        let kind = match kind {
            Join::Inner => JoinType::Inner,
            Join::Left => JoinType::Left,
            Join::Right => JoinType::Right,
            Join::Full => JoinType::Full,
            Join::Semi => JoinType::LeftSemi,
            Join::Anti => JoinType::LeftAnti,
        };
        // Each side's columns carry its tag, by which `DataFrame::col` finds them.
        let tags = [self.node.tag(), other.node.tag()];
        self.beside(name, other, move |resolver, mut left, mut right| {
            for (side, tag) in [&mut left, &mut right].into_iter().zip(&tags) {
                for column in &mut side.columns {
                    column.qualifiers.push(tag.clone());
                }
            }
            resolver.join(left, kind, right, &constraint(resolver)?)
        })
    }

    /// Adds a step over this DataFrame and `other`.
    ///
    /// `other` is resolved again, so that the two sides have distinct columns even if they are the
    /// same DataFrame.
    #[track_caller]
    pub(crate) fn beside<F>(&self, name: &str, other: &Self, step: F) -> Result<Self>
    where
        F: Fn(&mut Resolver, Relation, Relation) -> Result<Relation> + Send + Sync + 'static,
    {
        let right = other.node();
        self.then_with(name, Some(other), move |resolver, left| {
            let right =
                resolver.expand_definition("a DataFrame", |resolver| resolver.node(&right))?;
            step(resolver, left, right)
        })
    }
}
