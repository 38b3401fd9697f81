//! A struct with one field added, replaced or dropped, as Spark's `withField` and `dropFields` make it.

use fatwood_functions::semantics::Typed;

use super::{Analyzer, Scope};
use crate::{Error, Result, parser::ast::Expr as Sql};

/// The name of the call that stands for such a change. Its arguments are the struct, the path of the
/// field as a compound identifier, and the new value unless the field is dropped.
pub const UPDATE_FIELDS: &str = "\0update_fields";

impl Analyzer {
    pub(super) fn update_fields(&mut self, arguments: &[Sql], scope: &Scope) -> Result<Typed> {
        let [whole, Sql::CompoundIdentifier(path), value @ ..] = arguments else {
            return Err(Error::Plan("a change to a struct needs a field".into()));
        };
        let path = Vec::from_iter(path.iter().map(|name| &*name.value));
        let whole = self.expr(whole, scope)?;
        let value = self.exprs(value, scope)?.pop();
        updated(whole, &path, value)
    }
}

/// `whole` with `value` at `path`, or without that field if there is no value. A null stays null.
fn updated(whole: Typed, path: &[&str], value: Option<Typed>) -> Result<Typed> {
    let [name, rest @ ..] = path else {
        return Err(Error::Plan("a change to a struct needs a field".into()));
    };
    let value = match rest {
        [] => value,
        _ => Some(updated(whole.clone().field(name)?, rest, value)?),
    };

    let mut fields = whole.fields()?;
    let is_named = |known: &str| known.to_lowercase() == name.to_lowercase();
    match value {
        None => fields.retain(|(known, _)| !is_named(known)),
        Some(value) if fields.iter().any(|(known, _)| is_named(known)) => {
            for field in fields.iter_mut().filter(|(known, _)| is_named(known)) {
                *field = (name.to_string(), value.clone());
            }
        }
        Some(value) => fields.push((name.to_string(), value)),
    }
    if fields.is_empty() {
        return Err(Error::Plan("a struct must keep at least one field".into()));
    }
    Typed::case(
        [(whole.null_test(false), Typed::structure(fields))],
        Typed::null(),
    )
}
