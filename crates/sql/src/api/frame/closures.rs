//! The steps that call a closure of the program. None of them fixes the schema, so inference may
//! still widen a type or add a column.

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use fatwood_core::Rdd;

use super::grouped::aggregation;
use crate::{Column, DataFrame, Result, Schema, environment::Transform, plan::Operation};

impl DataFrame {
    /// Computes the columns that `choose` picks from the schema, in place of the present columns.
    ///
    /// Unlike a call of [`schema`](Self::schema), this leaves inferred types free to change:
    /// `choose` is called again if they do. A repeated name gets a suffix such as `_2` before
    /// `choose` sees it.
    ///
    /// ```
    /// use fatwood_sql::prelude::*;
    ///
    /// let rows = Session::local()?.sql("SELECT 7 AS id, 'oak' AS wood")?;
    /// let texts = rows.select_by_schema(|schema| {
    ///     let fields = schema.fields().iter();
    ///     let texts = fields.filter(|field| *field.data_type() == DataType::String);
    ///     Ok(texts.map(|field| col(field.name())).collect())
    /// })?;
    /// assert_eq!(texts.columns()?, ["wood"]);
    /// # Ok::<(), fatwood_sql::Error>(())
    /// ```
    #[track_caller]
    pub fn select_by_schema(
        &self,
        choose: impl Fn(&Schema) -> Result<Vec<Column>> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.choose_columns("select_by_schema", move |schema| {
            Ok((Vec::new(), choose(schema)?))
        })
    }

    /// Gives a row for each group, with its keys and then its aggregates. `choose` picks the keys
    /// and the aggregates from the schema, and is called again if an inferred type changes.
    #[track_caller]
    pub fn agg_by_schema(
        &self,
        choose: impl Fn(&Schema) -> Result<(Vec<Column>, Vec<Column>)> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.choose_columns("agg_by_schema", choose)
    }

    /// Adds the step `name`, which computes the keys and then the other columns that `choose`
    /// gives.
    #[track_caller]
    fn choose_columns(
        &self,
        name: &str,
        choose: impl Fn(&Schema) -> Result<(Vec<Column>, Vec<Column>)> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_build(name, |quotes, side_table| {
            let chooser = move |schema: &SchemaRef| {
                let (keys, others) = choose(&Schema::from_arrow(schema.fields()))?;
                aggregation(&keys, &others, None, quotes)
            };
            let slot = side_table.choosers.push(Arc::new(chooser));
            Ok(Operation::ChooseColumns(slot))
        })
    }

    /// Passes the rows through RDD steps over Arrow batches, which run in the same stage as the
    /// steps around them. The result has these `columns`, or with `None` the present ones.
    ///
    /// `transform` gets the batches in their order, then the schema of its input, and then that of
    /// its output. Columns are matched by position: only the schemas have their names. Each action
    /// calls `transform` anew, and calls it again if an inferred type changes.
    ///
    /// ```
    /// use fatwood_sql::prelude::*;
    ///
    /// let numbers = Session::local()?.range(10);
    /// let none = numbers.transform_batches(None, |batches, _input, _output| {
    ///     batches.map(|batch| batch.slice(0, 0))
    /// })?;
    /// assert_eq!(none.count()?, 0);
    /// # Ok::<(), fatwood_sql::Error>(())
    /// ```
    #[track_caller]
    pub fn transform_batches(
        &self,
        columns: Option<&Schema>,
        transform: impl Fn(&Rdd<RecordBatch>, &SchemaRef, &SchemaRef) -> Rdd<RecordBatch>
        + Send
        + Sync
        + 'static,
    ) -> Result<Self> {
        let schema = columns.map(|columns| Arc::new(columns.to_arrow()));
        self.transform_step("transform_batches", schema, Arc::new(transform))
    }

    /// Adds the step `name`, which gives what `transform` makes of the batches. `schema` has the
    /// columns of the result, unless they are the present ones.
    #[track_caller]
    pub(crate) fn transform_step(
        &self,
        name: &str,
        schema: Option<SchemaRef>,
        transform: Transform,
    ) -> Result<Self> {
        self.then_build(name, |_, side_table| {
            let transform = side_table.transforms.push(transform);
            Ok(Operation::TransformBatches { transform, schema })
        })
    }
}
