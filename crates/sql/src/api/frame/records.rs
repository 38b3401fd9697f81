//! DataFrames of rows that a program already has: values, an RDD or Arrow batches.

use std::{any::Any, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch},
    datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef},
};
use fatwood_core::{Context, Rdd};
use fatwood_execution::{HeldBatch, with_schema};
use fatwood_formats::internal::typed;
use fatwood_functions::{error::Translate, semantics::rows_with_one_nan};
use serde::Serialize;
use serde_json::Value as Json;

use super::GUESSED_ROWS;
use crate::{
    DataFrame, Error, Result, Row, Schema, Session,
    environment::{SideTable, Unresolved},
    logical::Computed,
    plan::Operation,
};

const BATCH_ROWS: usize = 8192;

/// The source of a DataFrame whose rows are an RDD of batches.
struct RddSource {
    batches: Rdd<RecordBatch>,
    /// The number of rows, known or guessed.
    count: f64,
}

impl Computed for RddSource {
    fn count(&self) -> f64 {
        self.count
    }

    fn rows(&self, _: &Context, _: bool) -> Result<Rdd<RecordBatch>> {
        Ok(self.batches.clone())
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
        self.parallelize_batches(schema, batches)
    }

    /// A DataFrame of an RDD's tuples or structs. They must fit `schema` as for
    /// [`create_data_frame`](Self::create_data_frame).
    ///
    /// The records may also be [`Row`]s, whose columns have the types of `schema`, in its order.
    #[track_caller]
    pub fn create_data_frame_from_rdd<T: Serialize + Send + 'static>(
        &self,
        rows: Rdd<T>,
        schema: impl std::fmt::Display,
    ) -> Result<DataFrame> {
        let schema = Arc::new(schema.to_string().parse::<Schema>()?.to_arrow());
        let batches = rows.map_batches("to rows", schema.clone(), |schema, rows| {
            let batch = match (&rows as &dyn Any).downcast_ref::<Vec<Row>>() {
                Some(rows) => Row::to_batch(rows, schema)?,
                None => to_batch(&rows, schema)?,
            };
            Ok(vec![batch])
        });
        DataFrame::of_rdd(self, batches, schema, GUESSED_ROWS)
    }

    /// A DataFrame of Arrow batches that all have `schema`.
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
        let batches = batches.into_iter().map(check).collect::<Result<_>>()?;
        self.parallelize_batches(schema, batches)
    }

    /// A DataFrame of batches that the driver holds.
    fn parallelize_batches(
        &self,
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
    ) -> Result<DataFrame> {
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
    /// A DataFrame with these columns and no rows.
    pub(crate) fn empty(session: &Session, fields: Vec<Field>) -> Result<Self> {
        session.parallelize_batches(Arc::new(ArrowSchema::new(fields)), Vec::new())
    }

    /// A DataFrame of an RDD of batches. `count` is the number of rows, known or guessed.
    #[doc(hidden)]
    pub fn of_rdd(
        session: &Session,
        rows: Rdd<RecordBatch>,
        schema: SchemaRef,
        count: f64,
    ) -> Result<Self> {
        let source = Arc::new(RddSource {
            batches: rows,
            count,
        });
        Self::of_computed(session, source, schema)
    }

    /// A DataFrame of the batches that `source` computes.
    pub(crate) fn of_computed(
        session: &Session,
        source: Arc<dyn Computed>,
        schema: SchemaRef,
    ) -> Result<Self> {
        let mut side_table = SideTable::default();
        let rows = side_table.computed_rows.push(source);
        let records = Operation::Records { schema, rows };
        Self::start(
            session,
            Unresolved::source_with(&session.environment(), records, side_table),
        )
    }

    /// Moves the columns `names` after the others, as a partitioned table has them.
    pub(crate) fn with_columns_last(&self, names: &[String]) -> Result<Self> {
        self.then_unnamed(|_, _| Ok(Operation::ColumnsLast(names.to_vec())))
    }
}

/// Converts tuples or structs to a batch. If `schema` has one column, a row may be a bare value.
fn to_batch<T: Serialize>(rows: &[T], schema: &SchemaRef) -> Result<RecordBatch> {
    let first = rows
        .first()
        .and_then(|row| serde_json::to_value(row).ok())
        .unwrap_or_default();
    check_columns(&first, schema)?;

    let row_type = DataType::Struct(schema.fields().clone());
    let columns = match (typed::array(rows, &row_type), &schema.fields()[..]) {
        (Ok(structs), _) => Ok(structs.as_struct().columns().to_vec()),
        (Err(row_error), [only]) => {
            let is_whole_row =
                (first.is_array() || first.is_object()) && !only.data_type().is_nested();
            match typed::array(rows, only.data_type()) {
                Ok(values) => Ok(vec![values]),
                Err(_) if is_whole_row => Err(row_error),
                Err(value_error) => Err(value_error),
            }
        }
        (Err(row_error), _) => Err(row_error),
    };
    let columns: Vec<ArrayRef> =
        columns.map_err(|cause| Error::Plan(format!("a row does not fit the schema: {cause}")))?;

    let batch = RecordBatch::try_new(schema.clone(), columns).planned()?;
    with_schema(rows_with_one_nan(batch), schema)
}

/// Fails if `row` is a tuple of the wrong length, or a struct with a field that is no column.
/// Otherwise the extra fields would be dropped, and the columns that it lacks would be null.
fn check_columns(row: &Json, schema: &SchemaRef) -> Result<()> {
    let columns = Vec::from_iter(schema.fields().iter().map(|field| &**field.name()));
    let is_nested = matches!(&schema.fields()[..], [only] if only.data_type().is_nested());
    let mismatch = match row {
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
        "a row does not fit the schema: it has {mismatch}, and the columns are {}",
        columns.join(", ")
    )))
}
