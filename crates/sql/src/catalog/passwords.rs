//! Keeping databases' passwords out of the catalog, which everyone who uses a warehouse can read.

use fatwood_formats::internal::has_password;
use serde_json::Value;

use super::Definition;
use crate::{Error, Result};

/// Fails if `definition` holds a password: in a location, an option, a property or the text of a query.
pub(super) fn check_absent(definition: &Definition) -> Result<()> {
    let has_option = match definition {
        Definition::Table(table) if table.format.eq_ignore_ascii_case("postgres") => {
            let mut keys = table.options.keys().chain(table.notes.properties.keys());
            keys.any(|key| key.eq_ignore_ascii_case("password"))
        }
        _ => false,
    };
    let stored =
        serde_json::to_value(definition).map_err(|cause| Error::Plan(cause.to_string()))?;
    if has_option || is_in(&stored) {
        let why = "the catalog keeps no password; leave it out, and set PGPASSWORD or add a line \
                   to ~/.pgpass";
        return Err(Error::Plan(why.into()));
    }
    Ok(())
}

fn is_in(value: &Value) -> bool {
    match value {
        Value::String(text) => has_password(text),
        Value::Array(items) => items.iter().any(is_in),
        Value::Object(fields) => fields.values().any(is_in),
        _ => false,
    }
}
