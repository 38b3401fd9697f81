//! A schema as the tree that `printSchema` shows.

use fatwood_sql::DataType as EngineType;

use super::types::engine_type;
use crate::{
    error::Result,
    protocol::types::{DataType, StructField, TypeKind},
};

/// The tree of `columns`, down to `levels` below its root.
pub fn tree_string(columns: &[StructField], levels: usize) -> Result<String> {
    let mut tree = Tree {
        text: "root\n".to_owned(),
        levels,
    };
    tree.fields(columns, 0)?;
    Ok(tree.text)
}

struct Tree {
    text: String,
    levels: usize,
}

impl Tree {
    fn fields(&mut self, fields: &[StructField], depth: usize) -> Result<()> {
        for field in fields {
            let note = format!(" (nullable = {})", field.nullable);
            self.branch(&field.name, field.data_type.as_deref(), &note, depth)?;
        }
        Ok(())
    }

    /// Adds the line of one field, and the lines of what is nested in it.
    fn branch(
        &mut self,
        name: &str,
        data_type: Option<&DataType>,
        note: &str,
        depth: usize,
    ) -> Result<()> {
        if depth >= self.levels {
            return Ok(());
        }
        let indent = " |   ".repeat(depth);
        let type_name = type_name(&engine_type(data_type)?);
        self.text += &format!("{indent} |-- {name}: {type_name}{note}\n");

        match data_type.and_then(|data_type| data_type.kind.as_ref()) {
            Some(TypeKind::Struct(inner)) => self.fields(&inner.fields, depth + 1),
            Some(TypeKind::Array(array)) => {
                let note = format!(" (containsNull = {})", array.contains_null);
                self.branch("element", array.element_type.as_deref(), &note, depth + 1)
            }
            Some(TypeKind::Map(map)) => {
                self.branch("key", map.key_type.as_deref(), "", depth + 1)?;
                let note = format!(" (valueContainsNull = {})", map.value_contains_null);
                self.branch("value", map.value_type.as_deref(), &note, depth + 1)
            }
            _ => Ok(()),
        }
    }
}

fn type_name(data_type: &EngineType) -> String {
    let name = match data_type {
        EngineType::Byte => "byte",
        EngineType::Short => "short",
        EngineType::Integer => "integer",
        EngineType::Long => "long",
        EngineType::Time => "time(6)",
        EngineType::Array(_) => "array",
        EngineType::Map(..) => "map",
        EngineType::Struct(_) => "struct",
        other => return other.simple_string(),
    };
    name.to_owned()
}
