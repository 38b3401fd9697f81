//! The steps over two DataFrames.

use datafusion::common::JoinType;

use super::steps::texts;
use crate::{
    DataFrame, IntoColumn, Result,
    resolve::{Combination, Constraint, Relation, Resolver},
};

/// Which rows a join gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Join {
    /// The pairs that match.
    #[default]
    Inner,
    /// Those, and each left row that has no match, beside nulls.
    Left,
    /// The same for the right.
    Right,
    /// The same for both.
    Full,
    /// The left rows that have a match.
    Semi,
    /// Those that have none.
    Anti,
}

impl DataFrame {
    /// Joins on equal values in `columns`, which both have. The result has each of those once,
    /// first.
    #[track_caller]
    pub fn join(
        &self,
        other: &Self,
        columns: impl IntoIterator<Item: AsRef<str>>,
        kind: Join,
    ) -> Result<Self> {
        let using = Constraint::Using(texts(columns));
        self.joined("join", other, kind, move |_| Ok(using.clone()))
    }

    /// Joins on any condition. [`col`](Self::col) and [`alias`](Self::alias) tell columns of one
    /// name apart.
    #[track_caller]
    pub fn join_on(&self, other: &Self, condition: impl IntoColumn, kind: Join) -> Result<Self> {
        let condition = condition.into_column();
        self.joined("join_on", other, kind, move |resolver| {
            Ok(Constraint::On(
                condition.expr(&resolver.environment)?.into(),
            ))
        })
    }

    /// Every pair of rows.
    #[doc(alias = "crossJoin")]
    #[track_caller]
    pub fn cross_join(&self, other: &Self) -> Result<Self> {
        self.joined("cross_join", other, Join::Inner, |_| Ok(Constraint::None))
    }

    /// The rows of both, repeats included. Columns are matched by position.
    #[doc(alias = "unionAll")]
    #[track_caller]
    pub fn union(&self, other: &Self) -> Result<Self> {
        self.combined("union", other, Combination::Union, true)
    }

    /// The same, with columns matched by name. Both must have the same ones.
    #[doc(alias = "unionByName")]
    #[track_caller]
    pub fn union_by_name(&self, other: &Self) -> Result<Self> {
        self.united_by_name(other, false)
    }

    /// The same, but a column that one side lacks is null there.
    #[doc(alias = "allowMissingColumns")]
    #[track_caller]
    pub fn union_by_name_or_null(&self, other: &Self) -> Result<Self> {
        self.united_by_name(other, true)
    }

    #[track_caller]
    fn united_by_name(&self, other: &Self, allows_missing: bool) -> Result<Self> {
        self.beside("union_by_name", other, move |resolver, left, right| {
            let (left, right) = resolver.by_name(left, right, allows_missing)?;
            resolver.combine(left, Combination::Union, true, right)
        })
    }

    /// The different rows that both have.
    #[track_caller]
    pub fn intersect(&self, other: &Self) -> Result<Self> {
        self.combined("intersect", other, Combination::Intersect, false)
    }

    /// Each row as often as both have it.
    #[doc(alias = "intersectAll")]
    #[track_caller]
    pub fn intersect_all(&self, other: &Self) -> Result<Self> {
        self.combined("intersect_all", other, Combination::Intersect, true)
    }

    /// Its different rows that `other` lacks.
    #[doc(alias = "subtract")]
    #[track_caller]
    pub fn except(&self, other: &Self) -> Result<Self> {
        self.combined("except", other, Combination::Except, false)
    }

    /// Each row as many times more as it has it than `other` does.
    #[doc(alias = "exceptAll")]
    #[track_caller]
    pub fn except_all(&self, other: &Self) -> Result<Self> {
        self.combined("except_all", other, Combination::Except, true)
    }

    #[track_caller]
    fn combined(
        &self,
        name: &str,
        other: &Self,
        how: Combination,
        keeps_repeats: bool,
    ) -> Result<Self> {
        self.beside(name, other, move |resolver, left, right| {
            resolver.combine(left, how, keeps_repeats, right)
        })
    }

    #[track_caller]
    fn joined(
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
        let tags = [self.node.tag(), other.node.tag()];
        self.beside(name, other, move |resolver, mut left, mut right| {
            for (side, tag) in [&mut left, &mut right].into_iter().zip(&tags) {
                side.columns
                    .iter_mut()
                    .for_each(|column| column.qualifiers.push(tag.clone()));
            }
            resolver.join(left, kind, right, &constraint(resolver)?)
        })
    }

    /// `other` is resolved again, so that its columns are apart from these even if it is this very
    /// DataFrame.
    #[track_caller]
    pub(crate) fn beside(
        &self,
        name: &str,
        other: &Self,
        step: impl Fn(&mut Resolver, Relation, Relation) -> Result<Relation> + Send + Sync + 'static,
    ) -> Result<Self> {
        let right = other.node();
        self.then_with(name, Some(other), move |resolver, left| {
            let right = resolver.deeper("a DataFrame", |resolver| resolver.node(&right))?;
            step(resolver, left, right)
        })
    }
}
