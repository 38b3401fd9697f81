//! From the text of CSV's fields to values, and to the types that Spark infers for them.

use fatwood_sql::{
    Column, DataFrame, DataType, Schema,
    functions::{call, lit, when},
};

use super::{TimeFormat, columns::each_column, malformed::Mode};
use crate::error::Result;

/// The types that Spark infers, in the order in which it tries them, each with the text that it takes.
const INFERRED: [(DataType, &str); 7] = [
    (DataType::Integer, r"[+-]?\d+"),
    (DataType::Long, r"[+-]?\d+"),
    (DataType::Decimal(38, 0), r"[+-]?\d+"),
    (
        DataType::Double,
        r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|NaN|-?Inf",
    ),
    (DataType::Date, r"\d{4}-\d\d-\d\d"),
    (DataType::Timestamp, r"\d{4}-\d\d-\d\d([ T].+)?"),
    (DataType::Boolean, "(?i)true|false"),
];

/// How the text of a field becomes a value.
pub struct Conversion {
    pub mode: Mode,
    pub time_formats: Vec<TimeFormat>,
}

impl Conversion {
    /// Whether the engine's own reader gives the same values.
    pub fn is_plain(&self) -> bool {
        self.mode == Mode::FailFast && self.time_formats.is_empty()
    }

    /// The pattern that the options give for a type.
    fn pattern_for(&self, data_type: &DataType) -> Option<&String> {
        let mut formats = self.time_formats.iter();
        let format = formats.find(|format| format.data_type == *data_type)?;
        Some(&format.pattern)
    }

    /// `text` as a value of `data_type`.
    pub fn value(&self, text: Column, data_type: &DataType, mode: Mode) -> Column {
        match (self.pattern_for(data_type), mode) {
            (Some(pattern), Mode::FailFast) => {
                call("to_timestamp", [text, lit(pattern)]).cast(data_type)
            }
            (Some(pattern), _) => call("try_to_timestamp", [text, lit(pattern)]).cast(data_type),
            (None, Mode::FailFast) => text.cast(data_type),
            (None, _) => text.try_cast(data_type),
        }
    }

    /// Converts some `columns` of `rows`, each of which is a name, its text and its type.
    pub fn select(
        &self,
        mut rows: DataFrame,
        columns: Vec<(&str, Column, &DataType)>,
    ) -> Result<DataFrame> {
        let mut values = Vec::new();
        for (name, text, data_type) in columns {
            let value = self.value(text.clone(), data_type, self.mode);
            if self.mode == Mode::DropMalformed {
                rows = rows.filter(text.is_null() | value.clone().is_not_null())?;
            }
            values.push(value.alias(name));
        }
        rows.select(values)
    }

    /// Gives each column of `texts` the first type that all its values fit, in one pass.
    pub fn infer(&self, texts: &DataFrame) -> Result<Schema> {
        let columns = each_column(texts)?;
        // Each value gives a bit for the first type that it fits. The last bit is that of text.
        let kinds = columns.iter().map(|column| {
            let text = call("trim", [column.value()]);
            let mut kind = when(text.clone().is_null(), 0);
            for (position, (data_type, spelling)) in INFERRED.iter().enumerate() {
                let mut fits = self
                    .value(text.clone(), data_type, Mode::Permissive)
                    .is_not_null();
                if self.pattern_for(data_type).is_none() {
                    fits = text.clone().rlike(format!("^(?:{spelling})$")) & fits;
                }
                kind = kind.when(fits, 1 << position);
            }
            call("bit_or", [kind.otherwise(1 << INFERRED.len())])
        });
        let Some(found) = texts.agg(kinds)?.first()? else {
            return Ok(Schema::new());
        };

        let mut schema = Schema::new();
        for (position, column) in columns.iter().enumerate() {
            let bits = found.get::<Option<i32>>(position)?.unwrap_or(0);
            let fitted = INFERRED
                .iter()
                .map(|(data_type, _)| data_type)
                .chain([&DataType::String]);
            let fitted = fitted.enumerate().filter(|(kind, _)| bits >> kind & 1 == 1);
            let data_type = fitted
                .map(|(_, data_type)| data_type.clone())
                .reduce(widened);
            schema = schema.with(&column.name, data_type.unwrap_or(DataType::String));
        }
        Ok(schema)
    }
}

/// The type of a column with values of two types, given in the order in which they are [inferred](INFERRED).
fn widened(earlier: DataType, later: DataType) -> DataType {
    use DataType::*;
    match (&earlier, &later) {
        (Integer | Long | Decimal(..), Long | Decimal(..) | Double) | (Date, Timestamp) => later,
        _ => String,
    }
}
