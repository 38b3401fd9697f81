//! The hidden qualifiers by which [`DataFrame::col`](crate::DataFrame::col) names a column of one
//! particular DataFrame. Each starts with a NUL, so no user can write one.

use std::ops::ControlFlow;

use super::{Origin, Plan};
use crate::parser::ast::{self, Expr, Ident};

impl Plan {
    /// The qualifier for the columns of this plan's last step.
    pub fn tag(&self) -> String {
        format!("\0{:x}", self.last_step().seed)
    }
}

/// A reference to the column `name` of `plan`, which has this `origin`. Without a plan, it matches
/// no column.
pub(crate) fn tagged_column(plan: Option<&Plan>, origin: Option<Origin>, name: &str) -> Expr {
    let tag = plan.map_or("\0".to_owned(), Plan::tag);
    let qualifier = format!("{tag} {}", origin.unwrap_or_default());
    Expr::CompoundIdentifier(vec![Ident::new(qualifier), Ident::new(name)])
}

/// The start of the qualifier that [`column_at`] makes.
pub(crate) const POSITION_TAG: &str = "\0#";

/// The start of the name of a view that may use the columns of the query that names it.
pub const CORRELATED_VIEW: &str = "\0subquery";

/// A reference to the shown column at `position`, which is called `name`. Unlike a name, it is never
/// ambiguous.
pub fn column_at(position: usize, name: &str) -> Expr {
    let qualifier = format!("{POSITION_TAG}{position}");
    Expr::CompoundIdentifier(vec![Ident::new(qualifier), Ident::new(name)])
}

/// `expr` without its hidden qualifiers.
pub fn untagged(expr: &Expr) -> Expr {
    let mut expr = expr.clone();
    let _ = ast::visit_expressions_mut(&mut expr, |expr| {
        if let Expr::CompoundIdentifier(parts) = expr {
            parts.retain(|part| !part.value.starts_with('\0'));
        }
        ControlFlow::<()>::Continue(())
    });
    expr
}
