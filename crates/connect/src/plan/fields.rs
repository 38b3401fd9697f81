//! What Spark knows of a column beyond its type: that it cannot be null, and its metadata.
//!
//! The engine tracks neither. So they are noted here by the column's origin, and are reported for as long
//! as steps only pass the column on. A step that may put other values in its place forgets them.

use fatwood_sql::DataFrame;

use super::{Translator, expressions::kind_of};
use crate::{
    data::types::{engine_type, wire_field},
    error::Result,
    protocol::{
        Encoded,
        expressions::ExpressionKind,
        types::{LiteralKind, StructField},
    },
};

impl Translator<'_> {
    /// The columns of `rows` as the client is told of them.
    pub fn fields_of(&self, rows: &DataFrame) -> Result<Vec<StructField>> {
        let schema = rows.schema()?;
        let columns = rows
            .columns()?
            .into_iter()
            .zip(schema.fields())
            .zip(rows.origins()?);
        let fields = columns.map(|((name, field), origin)| {
            let noted = origin.and_then(|origin| self.known.fields.get(&origin));
            match noted {
                Some(noted)
                    if engine_type(noted.data_type.as_deref())
                        .is_ok_and(|same| same == *field.data_type()) =>
                {
                    StructField {
                        name,
                        ..noted.clone()
                    }
                }
                _ => wire_field(&name, field.data_type()),
            }
        });
        Ok(fields.collect())
    }

    /// Notes that the columns of `rows` are these `fields`.
    pub fn declare(&mut self, rows: &DataFrame, fields: Vec<StructField>) -> Result<()> {
        for (origin, field) in rows.origins()?.into_iter().zip(fields) {
            self.known
                .fields
                .extend(origin.map(|origin| (origin, field)));
        }
        Ok(())
    }

    /// Forgets what was noted of the columns of `rows`.
    pub fn forget(&mut self, rows: &DataFrame) -> Result<()> {
        for origin in rows.origins()?.into_iter().flatten() {
            self.known.fields.remove(&origin);
        }
        Ok(())
    }

    /// Notes that any column of `rows` may be null from here on.
    pub fn allow_nulls(&mut self, rows: &DataFrame) -> Result<()> {
        for origin in rows.origins()?.into_iter().flatten() {
            if let Some(field) = self.known.fields.get_mut(&origin) {
                field.nullable = true;
            }
        }
        Ok(())
    }

    /// Notes what the last columns of `rows` are known to be from the `items` that have made them, if each
    /// item has made one.
    pub fn declare_items(&mut self, rows: &DataFrame, items: &[Encoded]) -> Result<()> {
        let mut fields = self.fields_of(rows)?;
        if fields.len() != items.len() {
            return Ok(());
        }
        for (field, item) in fields.iter_mut().zip(items) {
            let mut kind = kind_of(item)?;
            if let ExpressionKind::Alias(alias) = kind {
                field.metadata = alias.metadata.or(field.metadata.take());
                kind = kind_of(&alias.expr)?;
            }
            field.nullable &= !is_never_null(&kind);
        }
        self.declare(rows, fields)
    }
}

/// Whether an expression has a value for every row.
pub fn is_never_null(kind: &ExpressionKind) -> bool {
    match kind {
        ExpressionKind::Literal(literal) => !matches!(literal.kind, Some(LiteralKind::Null(_))),
        ExpressionKind::UnresolvedFunction(call) => {
            let functions = [
                "array",
                "count",
                "isNotNull",
                "isNull",
                "map",
                "monotonically_increasing_id",
                "session_window",
                "struct",
                "window",
            ];
            functions.contains(&&*call.function_name)
        }
        _ => false,
    }
}
