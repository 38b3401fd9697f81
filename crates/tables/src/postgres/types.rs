//! Which of our types each of PostgreSQL's becomes, and what the server is asked to send for it.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, IntervalUnit, TimeUnit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_postgres::types::{Kind, Type};

use super::quoting::identifier;

/// The scale of a numeric that declares none, as in Spark.
const DEFAULT_SCALE: u8 = 18;
/// The most dimensions that an array has in PostgreSQL.
const MAX_DIMENSIONS: i32 = 6;

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum WideNumeric {
    #[default]
    Decimal,
    Double,
    Text,
}

/// What decides a column's type, beside its declaration.
pub(super) struct Rules {
    pub wide_numeric: WideNumeric,
    /// The number of decimals that `money` has in the server's locale.
    pub money_scale: u8,
}

/// A column of a table or a query.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Column {
    pub name: String,
    /// The SQL that gives its values as the type in which they are sent.
    pub expression: String,
    /// The type of its values, or of the innermost items of its arrays.
    pub scalar: Scalar,
    /// How deep its arrays nest, which is 0 if it has none.
    pub dimensions: usize,
}

/// A type whose binary form we decode.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Scalar {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Numeric {
        precision: u8,
        scale: u8,
    },
    Text,
    /// `char(n)`, which is sent with its padding, and compared without.
    PaddedText,
    Uuid,
    Bytea,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
}

impl Column {
    /// The column that the server has `described`. If it holds arrays, it is declared with so many
    /// `dimensions`, or with 0 if that is not known.
    pub fn new(described: &tokio_postgres::Column, dimensions: i32, rules: &Rules) -> Self {
        let own_type = base_of(described.type_());
        let (item_type, dimensions) = match own_type.kind() {
            Kind::Array(item) => (base_of(item), dimensions.clamp(1, MAX_DIMENSIONS) as usize),
            _ => (own_type, 0),
        };
        let (scalar, cast) = scalar_of(item_type, described.type_modifier(), rules);

        let name = identifier(described.name());
        let expression = match (cast, dimensions) {
            (None, _) => name,
            // A cast would add a mask to an address that is shown without one.
            (Some(_), 0) if *item_type == Type::INET => format!("pg_catalog.abbrev({name})"),
            (Some(_), _) if *item_type == Type::INET => {
                format!("{name}::pg_catalog.text::pg_catalog.text[]")
            }
            (Some(cast), 0) => format!("{name}::pg_catalog.{cast}"),
            (Some(cast), _) => format!("{name}::pg_catalog.{cast}[]"),
        };
        Self {
            name: described.name().to_owned(),
            expression,
            scalar,
            dimensions,
        }
    }

    pub fn field(&self) -> Field {
        let mut data_type = self.scalar.data_type();
        for _ in 0..self.dimensions {
            data_type = DataType::new_list(data_type, true);
        }
        Field::new(&self.name, data_type, true)
    }
}

impl Scalar {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int2 => DataType::Int16,
            Self::Int4 => DataType::Int32,
            Self::Int8 => DataType::Int64,
            Self::Float4 => DataType::Float32,
            Self::Float8 => DataType::Float64,
            Self::Numeric { precision, scale } => DataType::Decimal128(precision, scale as i8),
            Self::Text | Self::PaddedText | Self::Uuid => DataType::Utf8View,
            Self::Bytea => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Nanosecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        }
    }
}

/// The type beneath any domains.
fn base_of(mut declared: &Type) -> &Type {
    while let Kind::Domain(base) = declared.kind() {
        declared = base;
    }
    declared
}

/// How values of a type arrive, and the type to which the server must cast them for that.
fn scalar_of(declared: &Type, modifier: i32, rules: &Rules) -> (Scalar, Option<&'static str>) {
    let scalar = match *declared {
        Type::BOOL => Scalar::Bool,
        Type::INT2 => Scalar::Int2,
        Type::INT4 => Scalar::Int4,
        Type::INT8 => Scalar::Int8,
        Type::FLOAT4 => Scalar::Float4,
        Type::FLOAT8 => Scalar::Float8,
        Type::TEXT | Type::VARCHAR => Scalar::Text,
        Type::BPCHAR => Scalar::PaddedText,
        Type::UUID => Scalar::Uuid,
        Type::BYTEA => Scalar::Bytea,
        Type::DATE => Scalar::Date,
        Type::TIME => Scalar::Time,
        Type::TIMESTAMP => Scalar::Timestamp,
        Type::TIMESTAMPTZ => Scalar::TimestampTz,
        Type::INTERVAL => Scalar::Interval,
        Type::NUMERIC => return numeric_of(modifier, rules.wide_numeric),
        Type::OID => return (Scalar::Int8, Some("int8")),
        Type::MONEY => {
            // It is a count of 64 bits.
            let money = Scalar::Numeric {
                precision: 19,
                scale: rules.money_scale,
            };
            return (money, Some("numeric"));
        }
        _ => return (Scalar::Text, Some("text")),
    };
    (scalar, None)
}

fn numeric_of(modifier: i32, wide: WideNumeric) -> (Scalar, Option<&'static str>) {
    let mut scale = DEFAULT_SCALE;
    // Less 4, the modifier has the precision in its upper half, and a signed scale in its lowest 11 bits.
    if modifier >= 4 {
        let declared_precision = (modifier - 4) >> 16;
        let declared_scale = ((modifier - 4) << 21) >> 21;
        let decimals = declared_scale.max(0);
        let digits = (declared_precision - declared_scale).max(0) + decimals;
        if digits <= DECIMAL128_MAX_PRECISION.into() {
            let exact = Scalar::Numeric {
                precision: digits as u8,
                scale: decimals as u8,
            };
            return (exact, None);
        }
        scale = decimals.min(DEFAULT_SCALE.into()) as u8;
    }

    let precision = DECIMAL128_MAX_PRECISION;
    match wide {
        WideNumeric::Decimal => (Scalar::Numeric { precision, scale }, None),
        WideNumeric::Double => (Scalar::Float8, Some("float8")),
        WideNumeric::Text => (Scalar::Text, Some("text")),
    }
}
