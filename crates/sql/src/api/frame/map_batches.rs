//! Mapping a DataFrame's Arrow batches with a closure of the program.

use std::{fmt::Display, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use fatwood_core::{BoxError, Record, internal::Site};
use fatwood_execution::with_schema;
use fatwood_formats::internal::Code;
use fatwood_functions::semantics::rows_with_one_nan;

use crate::{DataFrame, DataType, Error, Result, Schema, environment::Transform};

impl DataFrame {
    /// Replaces each Arrow batch with what `f` makes of it, in the same stage as the steps around it.
    ///
    /// `f` gets batches with this DataFrame's columns, whose types are then fixed as they are by
    /// [`schema`](Self::schema). It may give any number of rows. Their columns must have the types of
    /// `columns`, in that order, which is a [`Schema`] or text such as `id BIGINT, day DATE`. Any of
    /// Arrow's layouts will do, such as `Utf8` for a `STRING`.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use fatwood_sql::formats::arrow_array::{Int64Array, RecordBatch, cast::AsArray, types::Int64Type};
    ///
    /// let numbers = fatwood_sql::Session::local()?.range(4);
    /// let squares = numbers.map_batches("square BIGINT", |batch| {
    ///     let ids = batch["id"].as_primitive::<Int64Type>();
    ///     let squares: Int64Array = ids.unary(|id| id * id);
    ///     RecordBatch::try_from_iter([("square", Arc::new(squares) as _)])
    /// })?;
    /// assert_eq!(squares.as_dataset::<i64>()?.collect()?, [0, 1, 4, 9]);
    /// # Ok::<(), fatwood_sql::Error>(())
    /// ```
    #[doc(alias = "mapInArrow")]
    #[track_caller]
    pub fn map_batches<E: Into<BoxError>>(
        &self,
        columns: impl Display,
        f: impl Fn(RecordBatch) -> Result<RecordBatch, E> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.map_batches_with(columns, (), move |(), batch| f(batch))
    }

    /// Like [`map_batches`](Self::map_batches), but `f` also receives a reference to `state`.
    #[track_caller]
    pub fn map_batches_with<S: Record, E: Into<BoxError>>(
        &self,
        columns: impl Display,
        state: S,
        f: impl Fn(&S, RecordBatch) -> Result<RecordBatch, E> + Send + Sync + 'static,
    ) -> Result<Self> {
        let schema = Arc::new(columns.to_string().parse::<Schema>()?.to_arrow());
        self.inputs()?.promise();

        let site = Site::here("map_batches");
        let closure = (Arc::new(state), Code::new(f));
        let transform: Transform = Arc::new(move |batches, input, output| {
            let state = (closure.clone(), input.clone(), output.clone());
            site.around(|| {
                batches.map_batches(
                    "map_batches",
                    state,
                    |((state, f), input, output), batches| {
                        let mut mapped = Vec::new();
                        for batch in batches {
                            let made = f(state, with_schema(batch, input)?)
                                .map_err(|error| Error::Closure(error.into().into()))?;
                            mapped.push(conformed(made, output)?);
                        }
                        Ok(mapped)
                    },
                )
            })
        });
        self.transform_step("map_batches", Some(schema), transform)
    }
}

/// A closure's `batch` with the names and the layouts of `schema`. It fails if a column has another
/// SQL type, since a cast could change its values.
fn conformed(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    if batch.num_columns() != schema.fields().len() {
        return Err(Error::Invalid(format!(
            "its closure gave {} columns, where the schema has {}",
            batch.num_columns(),
            schema.fields().len()
        )));
    }
    for (column, field) in batch.columns().iter().zip(schema.fields()) {
        let found = DataType::of_values(column.data_type());
        let wanted = DataType::of_values(field.data_type());
        if found != wanted && found != DataType::Null {
            return Err(Error::Invalid(format!(
                "its closure gave a {found} for the column {}, which is a {wanted}",
                field.name()
            )));
        }
    }
    with_schema(batch, schema).map(rows_with_one_nan)
}
