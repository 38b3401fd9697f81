//! The tree of a file's columns, each with its type in Arrow.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};

use super::{
    corrupt,
    messages::{Footer, Type},
};
use crate::{Error, Result, schema::map_of};

const MAX_DEPTH: usize = 100;
/// The times that nanoseconds can count, from 1678 to 2261, in milliseconds.
const NANOSECOND_RANGE: std::ops::Range<i64> = -9_214_000_000_000..9_214_000_000_000;

/// How a column is stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Boolean,
    Byte,
    /// Any wider integer, or a date.
    Integer,
    Float,
    Double,
    /// Text or binary.
    Bytes,
    /// Seconds and nanoseconds, counted on the writer's clock.
    Timestamp,
    /// Seconds and nanoseconds, counted in UTC.
    Instant,
    Decimal,
    List,
    Map,
    Struct,
    /// It is read as a struct with the fields `member0`, `member1` and so on, as Avro's is.
    Union,
}

pub(super) struct Column {
    /// The number by which a stripe names the column's streams.
    pub number: u32,
    pub kind: Kind,
    pub field: FieldRef,
    pub children: Vec<Column>,
}

/// Builds the tree, whose nodes are numbered in the order in which it meets them.
struct Builder<'a> {
    footer: &'a Footer,
    next_number: u32,
    is_from_spark: bool,
}

/// The columns of the table. A file whose root is no struct has one, which is called `value`.
pub(super) fn columns(footer: &Footer) -> Result<Vec<Column>> {
    if footer.types.is_empty() {
        return Ok(Vec::new());
    }
    let mut keys = footer.metadata.iter().map(|pair| &pair.key);
    let mut builder = Builder {
        footer,
        next_number: 0,
        is_from_spark: keys.any(|key| key == "org.apache.spark.version"),
    };
    let root = builder.column(0, "value", 0)?;
    Ok(match root.kind {
        Kind::Struct => root.children,
        _ => vec![root],
    })
}

impl Builder<'_> {
    fn column(&mut self, number: u32, name: &str, depth: usize) -> Result<Column> {
        let node = self.footer.types.get(number as usize);
        let Some(node) = node.filter(|_| number == self.next_number) else {
            return Err(corrupt("its types are no tree"));
        };
        if depth > MAX_DEPTH {
            return Err(Error::refused("its types are nested over 100 deep"));
        }
        self.next_number += 1;

        let mut children = Vec::new();
        for (position, &child) in node.children.iter().enumerate() {
            let name = node.field_names.get(position).cloned();
            let name = name.unwrap_or_else(|| format!("member{position}"));
            children.push(self.column(child, &name, depth + 1)?);
        }
        let (kind, data_type) = self.type_of(number, node, &children)?;
        Ok(Column {
            number,
            kind,
            field: Arc::new(Field::new(name, data_type, true)),
            children,
        })
    }

    fn type_of(&self, number: u32, node: &Type, children: &[Column]) -> Result<(Kind, DataType)> {
        let type_of = |child: &Column| child.field.data_type().clone();
        let fields = || children.iter().map(|child| child.field.clone()).collect();
        let utc = Some("UTC".into());
        Ok(match (node.kind, children) {
            (0, _) => (Kind::Boolean, DataType::Boolean),
            (1, _) => (Kind::Byte, DataType::Int8),
            (2, _) => (Kind::Integer, DataType::Int16),
            (3, _) => (Kind::Integer, sparks_type(node).unwrap_or(DataType::Int32)),
            (4, _) => (Kind::Integer, sparks_type(node).unwrap_or(DataType::Int64)),
            (5, _) => (Kind::Float, DataType::Float32),
            (6, _) => (Kind::Double, DataType::Float64),
            (7 | 16 | 17, _) => (Kind::Bytes, DataType::Utf8View),
            (8, _) => (Kind::Bytes, DataType::Binary),
            // Spark stores its instants so, and every other writer a time without a zone.
            (9, _) if self.is_from_spark => (
                Kind::Timestamp,
                DataType::Timestamp(TimeUnit::Microsecond, utc),
            ),
            (9, _) => (
                Kind::Timestamp,
                DataType::Timestamp(self.unit_of(number), None),
            ),
            (18, _) => (
                Kind::Instant,
                DataType::Timestamp(self.unit_of(number), utc),
            ),
            (10, [item]) => (Kind::List, DataType::new_list(type_of(item), true)),
            (11, [keys, values]) => (Kind::Map, map_of(type_of(keys), type_of(values))),
            (12, _) => (Kind::Struct, DataType::Struct(fields())),
            (13, _) => (Kind::Union, DataType::Struct(fields())),
            // Hive 0.11 stated no precision.
            (14, _) if node.precision == 0 => (Kind::Decimal, DataType::Decimal128(38, 18)),
            (14, _) if node.precision <= 38 && node.scale <= node.precision => (
                Kind::Decimal,
                DataType::Decimal128(node.precision as u8, node.scale as i8),
            ),
            (15, _) => (Kind::Integer, DataType::Date32),
            (other, _) => {
                return Err(Error::refused(format!(
                    "ORC's type number {other} is not supported"
                )));
            }
        })
    }

    /// ORC has nanoseconds, in any year. They are kept unless the statistics show a year that is too far
    /// off to be counted in them.
    fn unit_of(&self, column: u32) -> TimeUnit {
        let statistics = self.footer.statistics.get(column as usize);
        let extremes = statistics.and_then(|statistics| statistics.timestamps.as_ref());
        let mut bounds = extremes
            .into_iter()
            .flat_map(|extremes| [extremes.min, extremes.max])
            .flatten();
        if bounds.all(|millis| NANOSECOND_RANGE.contains(&millis)) {
            TimeUnit::Nanosecond
        } else {
            TimeUnit::Microsecond
        }
    }
}

/// The type that Spark has stored as plain integers, if it has.
fn sparks_type(node: &Type) -> Option<DataType> {
    let noted = node
        .attributes
        .iter()
        .find(|pair| pair.key == "spark.sql.catalyst.type")?;
    match str::from_utf8(&noted.value)
        .ok()?
        .split([' ', '('])
        .collect::<Vec<_>>()[..]
    {
        ["timestamp_ntz"] => Some(DataType::Timestamp(TimeUnit::Microsecond, None)),
        ["time", ..] => Some(DataType::Time64(TimeUnit::Nanosecond)),
        ["interval", "year" | "month", ..] => Some(DataType::Interval(IntervalUnit::YearMonth)),
        ["interval", ..] => Some(DataType::Duration(TimeUnit::Microsecond)),
        _ => None,
    }
}
