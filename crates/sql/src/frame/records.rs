//! DataFrames of rows that a program has.

use std::sync::Arc;

use datafusion::arrow::{
    array::{ArrayRef, AsArray, RecordBatch},
    datatypes::{DataType, Field, Schema as Columns, SchemaRef},
};
use fatwood_core::{Context, Rdd};
use fatwood_formats::internal::typed;
use serde::Serialize;
use serde_json::Value as Json;

use super::GUESSED_ROWS;
use crate::{
    DataFrame, Error, Result, Schema, Session,
    error::Translate,
    plan::Computed,
    resolve::Node,
    run::{HeldBatch, with_schema},
    semantics::rows_with_one_nan,
};

const BATCH_ROWS: usize = 8192;

struct Given(Rdd<RecordBatch>, f64);

impl Computed for Given {
    fn count(&self) -> f64 {
        self.1
    }

    fn rows(&self, _: &Context, _: bool) -> Result<Rdd<RecordBatch>> {
        Ok(self.0.clone())
    }
}

impl Session {
    /// A DataFrame of tuples or structs. `schema` is a [`Schema`], or text such as
    /// `id BIGINT, day DATE`.
    ///
    /// A struct's fields must be spelled as the columns are. A date, a timestamp or a decimal may
    /// be given as text.
    #[doc(alias = "createDataFrame")]
    pub fn create_data_frame<T: Serialize>(
        &self,
        rows: impl IntoIterator<Item = T>,
        schema: impl std::fmt::Display,
    ) -> Result<DataFrame> {
        let schema = Arc::new(schema.to_string().parse::<Schema>()?.to_arrow());
        let rows = Vec::from_iter(rows);
        let batches = rows
            .chunks(BATCH_ROWS)
            .map(|rows| to_batch(rows, &schema))
            .collect::<Result<Vec<_>>>()?;
        self.held(schema, batches)
    }

    /// The same, of an RDD.
    #[track_caller]
    pub fn create_data_frame_from_rdd<T: Serialize + Send + 'static>(
        &self,
        rows: Rdd<T>,
        schema: impl std::fmt::Display,
    ) -> Result<DataFrame> {
        let schema = Arc::new(schema.to_string().parse::<Schema>()?.to_arrow());
        DataFrame::of_rdd(
            self,
            rows.map_batches("to rows", schema.clone(), |schema, rows| {
                Ok(vec![to_batch(&rows, schema)?])
            }),
            schema,
            GUESSED_ROWS,
        )
    }

    /// The same, of Arrow batches that all have `schema`.
    pub fn create_data_frame_from_batches(
        &self,
        batches: impl IntoIterator<Item = RecordBatch>,
        schema: SchemaRef,
    ) -> Result<DataFrame> {
        let check = |batch: RecordBatch| {
            batch
                .with_schema(schema.clone())
                .map(rows_with_one_nan)
                .planned()
        };
        self.held(
            schema.clone(),
            batches.into_iter().map(check).collect::<Result<_>>()?,
        )
    }

    fn held(&self, schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<DataFrame> {
        let count = batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        let partitions = batches.len().clamp(1, self.context().default_parallelism());
        let rows = self
            .context()
            .parallelize(batches.into_iter().map(HeldBatch), partitions)
            .map(|HeldBatch(batch)| batch);
        DataFrame::of_rdd(self, rows, schema, count as f64)
    }
}

impl DataFrame {
    pub(crate) fn empty(session: &Session, fields: Vec<Field>) -> Result<Self> {
        session.held(Arc::new(Columns::new(fields)), Vec::new())
    }

    pub(crate) fn of_rdd(
        session: &Session,
        rows: Rdd<RecordBatch>,
        schema: SchemaRef,
        count: f64,
    ) -> Result<Self> {
        let rows = Arc::new(Given(rows, count));
        Self::start(
            session,
            Node::source(Some(&session.environment()), move |resolver| {
                resolver.computed("rows", &schema, rows.clone())
            }),
        )
    }

    /// With these columns after the others, as a partitioned table has them.
    pub(crate) fn with_last(&self, names: &[String]) -> Result<Self> {
        let names = names.to_vec();
        self.then("insert", move |_, mut rows| {
            let last = names
                .iter()
                .map(|name| rows.find(name).cloned())
                .collect::<Result<Vec<_>>>()?;
            rows.columns
                .retain(|column| !names.iter().any(|name| column.is_named(name)));
            rows.columns.extend(last);
            Ok(rows)
        })
    }
}

/// With one column, a row may be a bare value.
fn to_batch<T: Serialize>(rows: &[T], schema: &SchemaRef) -> Result<RecordBatch> {
    let first = rows
        .first()
        .and_then(|row| serde_json::to_value(row).ok())
        .unwrap_or_default();
    check_columns(&first, schema)?;
    let as_structs = typed::array(rows, &DataType::Struct(schema.fields().clone()))
        .map(|rows| rows.as_struct().columns().to_vec());
    let as_values = |cause| match &schema.fields()[..] {
        [only] => typed::array(rows, only.data_type())
            .map(|values| vec![values])
            .map_err(|own| {
                let is_whole_row =
                    (first.is_array() || first.is_object()) && !only.data_type().is_nested();
                if is_whole_row { cause } else { own }
            }),
        _ => Err(cause),
    };
    let columns: Vec<ArrayRef> = as_structs
        .or_else(as_values)
        .map_err(|cause| Error::Plan(format!("a row does not fit the schema: {cause}")))?;
    with_schema(
        rows_with_one_nan(RecordBatch::try_new(schema.clone(), columns).planned()?),
        schema,
    )
}

/// A struct's other fields would be dropped, and the columns that a row lacks would be null.
fn check_columns(row: &Json, schema: &SchemaRef) -> Result<()> {
    let columns = Vec::from_iter(schema.fields().iter().map(|field| &**field.name()));
    let is_nested = matches!(&schema.fields()[..], [only] if only.data_type().is_nested());
    let why = match row {
        Json::Array(values) if values.len() != columns.len() && columns.len() > 1 => {
            format!("{} values", values.len())
        }
        Json::Object(fields) if !is_nested => {
            match fields.keys().find(|key| !columns.contains(&key.as_str())) {
                Some(key) => format!("the field {key}"),
                None => return Ok(()),
            }
        }
        _ => return Ok(()),
    };
    Err(Error::Plan(format!(
        "a row does not fit the schema: it has {why}, and the columns are {}",
        columns.join(", ")
    )))
}
