//! One row of a result.

use std::{
    any::type_name,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::{
    array::{Array, ArrayRef, RecordBatch, new_empty_array},
    compute::concat,
    datatypes::SchemaRef,
};
use fatwood_formats::{internal::typed, schema::convert};
use fatwood_functions::{
    error::{Translate, suggest},
    semantics::render_as,
    types::declared,
};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeOwned},
    ser,
};

use super::packed::PackedRow;
use crate::{DataType, Error, Result, Schema};

/// Why a row is not saved or read as the serde types are.
const NO_COLUMNS: &str = "a Row is no serde type with columns; use a DataFrame, such as that of \
                          Session::create_data_frame_from_rdd";

/// One row of a DataFrame. It keeps its batch alive, and cloning it is cheap.
///
/// It can be an RDD's record, so it can be shuffled, cached and collected. It then takes its schema
/// along, which makes it slower than a struct of your own. Two rows are equal if their columns have the
/// same types and values, whatever their names.
///
/// ```
/// let rows = fatwood_sql::Session::local()?.sql("SELECT id % 2 AS parity FROM range(9)")?.rdd();
/// assert_eq!(rows.distinct().count()?, 2);
/// # Ok::<(), fatwood_sql::Error>(())
/// ```
#[derive(Clone)]
pub struct Row {
    values: Values,
}

/// Where a row's values are.
#[derive(Clone)]
enum Values {
    InBatch {
        batch: Arc<RecordBatch>,
        row: usize,
    },
    /// The row has been encoded and read back.
    Packed(Arc<PackedRow>),
}

/// A column's position, or its name in any case.
pub trait ColumnIndex: sealed::Find {}

mod sealed {
    pub trait Find {
        /// The position of the column in `row`.
        fn find(&self, row: &super::Row) -> crate::Result<usize>;
    }
}

impl Row {
    /// A handle to each row of `batch`, such as one of
    /// [`DataFrame::batches`](crate::DataFrame::batches).
    pub fn from_batch(batch: RecordBatch) -> impl Iterator<Item = Self> + Send {
        let batch = Arc::new(batch);
        (0..batch.num_rows()).map(move |row| Self {
            values: Values::InBatch {
                batch: batch.clone(),
                row,
            },
        })
    }

    /// A column's value, as any serde type that fits it. A null fits only an `Option`.
    #[doc(alias = "getAs")]
    pub fn get<T: DeserializeOwned>(&self, column: impl ColumnIndex) -> Result<T> {
        let column = column.find(self)?;
        let (values, row) = self.place_of(column)?;
        typed::value(&values, row).map_err(|cause| {
            let name = self.arrow_schema().field(column).name();
            Error::Plan(format!(
                "column {name} cannot be read as {}: {cause}",
                type_name::<T>()
            ))
        })
    }

    /// Whether a column is null.
    #[doc(alias = "isNullAt")]
    pub fn is_null(&self, column: impl ColumnIndex) -> Result<bool> {
        let (values, row) = self.place_of(column.find(self)?)?;
        Ok(values.slice(row, 1).logical_null_count() > 0)
    }

    /// A column's value as `CAST(… AS STRING)` spells it, whatever its type. `None` for a null.
    pub fn text(&self, column: impl ColumnIndex) -> Result<Option<String>> {
        self.text_at(column.find(self)?)
    }

    fn text_at(&self, position: usize) -> Result<Option<String>> {
        let declared = declared::type_of(self.arrow_schema().field(position));
        let (values, row) = self.place_of(position)?;
        Ok(render_as(&values, &declared, row))
    }

    /// The names and types of the row's columns.
    pub fn schema(&self) -> Schema {
        Schema::from_arrow(self.arrow_schema().fields())
    }

    /// Each value as `CAST(… AS STRING)` gives it.
    pub(crate) fn texts(&self) -> impl Iterator<Item = String> {
        (0..self.arrow_schema().fields().len()).map(|position| match self.text_at(position) {
            Ok(text) => text.unwrap_or_else(|| "NULL".into()),
            Err(error) => format!("<{error}>"),
        })
    }

    /// A batch of `rows`, whose columns must have the types of `schema`.
    pub(crate) fn to_batch(rows: &[Self], schema: &SchemaRef) -> Result<RecordBatch> {
        let mut last_checked = None;
        for row in rows {
            if last_checked != Some(row.arrow_schema()) {
                row.check_types(schema)?;
                last_checked = Some(row.arrow_schema());
            }
        }

        let mut columns = Vec::new();
        for (position, field) in schema.fields().iter().enumerate() {
            let mut pieces = vec![new_empty_array(field.data_type())];
            for row in rows {
                let (values, row) = row.place_of(position)?;
                pieces.push(convert(&values.slice(row, 1), field.data_type())?);
            }
            let pieces: Vec<&dyn Array> = pieces.iter().map(AsRef::as_ref).collect();
            columns.push(concat(&pieces).computed()?);
        }
        fatwood_execution::batch(schema, columns, rows.len()).computed()
    }

    /// Fails unless the row's columns have the SQL types of those of `schema`.
    fn check_types(&self, schema: &SchemaRef) -> Result<()> {
        if types_of(self.arrow_schema()).eq(types_of(schema)) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "a row does not fit the schema {}: its columns are {}",
            Schema::from_arrow(schema.fields()),
            self.schema()
        )))
    }

    fn arrow_schema(&self) -> &SchemaRef {
        match &self.values {
            Values::InBatch { batch, .. } => batch.schema_ref(),
            Values::Packed(packed) => packed.schema(),
        }
    }

    /// An array that holds the value of the column at `position`, and the value's index in it.
    fn place_of(&self, position: usize) -> Result<(ArrayRef, usize)> {
        match &self.values {
            Values::InBatch { batch, row } => Ok((batch.column(position).clone(), *row)),
            Values::Packed(packed) => Ok((packed.value(position)?, 0)),
        }
    }

    fn packed(&self) -> Result<Arc<PackedRow>> {
        match &self.values {
            Values::InBatch { batch, row } => PackedRow::new(batch, *row).map(Arc::new),
            Values::Packed(packed) => Ok(packed.clone()),
        }
    }
}

fn types_of(schema: &SchemaRef) -> impl Iterator<Item = DataType> {
    let fields = schema.fields().iter();
    fields.map(|field| DataType::of_values(field.data_type()))
}

impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        let (schema, other_schema) = (self.arrow_schema(), other.arrow_schema());
        if schema != other_schema && types_of(schema).ne(types_of(other_schema)) {
            return false;
        }
        match (self.packed(), other.packed()) {
            (Ok(packed), Ok(other)) => packed.bytes() == other.bytes(),
            // Only a batch of the program's own can have a type that Arrow's row format lacks.
            _ => self.texts().eq(other.texts()),
        }
    }
}

impl Eq for Row {}

impl Hash for Row {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if let Ok(packed) = self.packed() {
            packed.bytes().hash(state);
        }
    }
}

/// The form in which a row passes between tasks. It is refused as JSON, or as any other text.
impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return Err(ser::Error::custom(NO_COLUMNS));
        }
        self.packed()
            .map_err(ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return Err(de::Error::custom(NO_COLUMNS));
        }
        let packed = PackedRow::deserialize(deserializer)?;
        Ok(Self {
            values: Values::Packed(Arc::new(packed)),
        })
    }
}

/// Prints a row as `[1,oak,NULL]`.
impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.texts().collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl ColumnIndex for usize {}
impl ColumnIndex for &str {}

impl sealed::Find for usize {
    fn find(&self, row: &Row) -> Result<usize> {
        let width = row.arrow_schema().fields().len();
        if *self < width {
            Ok(*self)
        } else {
            Err(Error::Plan(format!(
                "the row has {width} columns, and none at position {self}"
            )))
        }
    }
}

impl sealed::Find for &str {
    fn find(&self, row: &Row) -> Result<usize> {
        let fields = row.arrow_schema().fields();
        let names = || fields.iter().map(|field| field.name().as_str());
        let position = names()
            .position(|name| name == *self)
            .or_else(|| names().position(|name| name.to_lowercase() == self.to_lowercase()));
        position.ok_or_else(|| {
            Error::Plan(format!("unknown column '{self}'{}", suggest(self, names())))
        })
    }
}
