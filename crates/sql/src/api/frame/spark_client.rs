//! What the Spark Connect server needs of a DataFrame, beside its public methods.

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use fatwood_core::Rdd;

use super::Analyzed;
use crate::{
    Column, DataFrame, Join, Result, Session,
    analyzer::Inputs,
    environment::{Transform, Unresolved},
    parser::ast,
    plan::{Constraint, Operation},
};

/// A DataFrame's plan without the files that were listed for it.
#[derive(Clone)]
pub struct Recorded(Unresolved);

impl Recorded {
    /// The DataFrame in `session`. It sees the views that it was written with, and their files as they
    /// are now.
    pub fn open(&self, session: &Session) -> Result<DataFrame> {
        let analyzed = Analyzed::new(self.0.clone(), &session.environment(), Inputs::default())?;
        Ok(DataFrame::of(session, analyzed))
    }
}

#[doc(hidden)]
impl DataFrame {
    /// The plan, which can be opened again later.
    pub fn recorded(&self) -> Result<Recorded> {
        Ok(Recorded(self.unresolved()?.clone()))
    }

    /// This DataFrame, whose later steps and actions see the settings and names of `session`.
    pub fn in_session(&self, session: &Session) -> Self {
        Self {
            session: session.clone(),
            analyzed: self.analyzed.clone(),
        }
    }

    /// This DataFrame as the start of a subquery of `outer`, whose columns its later steps may use.
    pub fn inside(&self, outer: &Self) -> Result<Self> {
        let analyzed = self.analyzed()?.inside(outer.analyzed()?)?;
        Ok(Self::of(&self.session, analyzed))
    }

    /// For each column, a number that stays with it for as long as steps only pass it on.
    pub fn origins(&self) -> Result<Vec<Option<u64>>> {
        let Analyzed { rows, analyzer, .. } = self.analyzed()?;
        Ok(rows.shown().map(|column| analyzer.origin(column)).collect())
    }

    /// The paths of the files that the DataFrame reads.
    pub fn input_files(&self) -> Result<Vec<String>> {
        let files = self.inputs()?.all().flat_map(|input| input.files());
        Ok(files.map(|file| file.path.clone()).collect())
    }

    /// Whether the rows come from a sort, whose order `collect_list` and its like would keep.
    pub fn is_sorted(&self) -> Result<bool> {
        let Analyzed { rows, analyzer, .. } = self.analyzed()?;
        Ok(!analyzer.clone().order_of(&mut rows.clone())?.is_empty())
    }

    /// Whether any input is a table with snapshots, and not a list of files.
    pub fn reads_snapshot(&self) -> Result<bool> {
        Ok(self.inputs()?.all().any(|input| input.snapshot().is_some()))
    }

    /// The columns that the names of the inputs' folders give.
    pub fn partition_columns(&self) -> Result<Vec<String>> {
        Ok(self
            .inputs()?
            .all()
            .flat_map(|input| input.partition_columns())
            .collect())
    }

    /// Sorts each partition by `keys`, and moves no row to another.
    pub fn sort_partitions(&self, keys: &[Column]) -> Result<Self> {
        self.then_unnamed(|quotes, _| {
            let keys = keys.iter().map(|key| key.sort_key(quotes));
            Ok(Operation::SortPartitions(keys.collect::<Result<_>>()?))
        })
    }

    /// Joins each row with the rows that the query `right` gives for it.
    pub fn join_laterally(
        &self,
        right: Box<ast::Query>,
        condition: Option<ast::Expr>,
        kind: Join,
    ) -> Result<Self> {
        let constraint = condition.map_or(Constraint::None, |on| Constraint::On(on.into()));
        self.then_unnamed(|_, _| {
            Ok(Operation::LateralJoin {
                right,
                kind,
                constraint,
            })
        })
    }

    /// Passes the batches through `transform`, which gives the columns of `schema`.
    pub fn transform_to(
        &self,
        schema: SchemaRef,
        transform: impl Fn(&Rdd<RecordBatch>, &SchemaRef, &SchemaRef) -> Rdd<RecordBatch>
        + Send
        + Sync
        + 'static,
    ) -> Result<Self> {
        let transform: Transform = Arc::new(transform);
        self.transform_step("transform", Some(schema), transform)
    }
}
