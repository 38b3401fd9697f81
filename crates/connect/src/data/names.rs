//! Names as a client writes them, with dots between their parts and perhaps backticks around those.

use fatwood_functions::library::CATALOG;
use fatwood_sql::{
    functions::col,
    internal::{
        ast::{Expr, SelectItem},
        in_backticks,
    },
};

/// The parts of a name.
pub fn parts(name: &str) -> Vec<String> {
    match col(name).syntax() {
        Ok(SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts))) => {
            parts.into_iter().map(|part| part.value).collect()
        }
        Ok(SelectItem::UnnamedExpr(Expr::Identifier(only))) => vec![only.value],
        _ => vec![name.to_owned()],
    }
}

/// The parts of the name of a table or a database, without the catalog.
fn in_catalog(name: &str) -> Vec<String> {
    let mut parts = parts(name.trim());
    if parts.len() > 1 && parts[0].eq_ignore_ascii_case(CATALOG) {
        parts.remove(0);
    }
    parts
}

/// The name of a table or a database as the engine's methods take it.
pub fn plain(name: &str) -> String {
    in_catalog(name).join(".")
}

/// The name of a table or a database as it stands in a statement.
pub fn quoted(name: &str) -> String {
    Vec::from_iter(in_catalog(name).iter().map(|part| in_backticks(part))).join(".")
}

/// Whether two names are the same in any case.
pub fn are_alike(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}
