//! The place of a column that is neither grouped nor aggregated. That fault shows only once the query's
//! expressions are resolved, and they then have no places, so the syntax tree is searched for it.

use std::ops::ControlFlow;

use fatwood_functions::library::{self, Kind};
use sqlparser::{
    ast::{Spanned, Visit, Visitor},
    tokenizer::Span,
};

use super::{calls::function_name, placed};
use crate::{
    Error,
    parser::ast::{self, Expr as Sql, SetExpr},
};

/// Gives `error` a place in `query`, if it is about an ungrouped column. That is the one use of the
/// column outside aggregates, or else the query's start.
pub(super) fn with_place(error: Error, query: &ast::Query) -> Error {
    let message = error.to_string();
    let Some((name, _)) = message
        .strip_prefix("the column '")
        .and_then(|rest| rest.split_once("' is neither grouped"))
    else {
        return error;
    };

    let mut uses = BareUses {
        name,
        aggregates: 0,
        found: Vec::new(),
    };
    if let SetExpr::Select(select) = &*query.body
        && query.pipe_operators.is_empty()
    {
        let _ = select.projection.visit(&mut uses);
        let _ = select.having.visit(&mut uses);
        let _ = select.qualify.visit(&mut uses);
        let _ = query.order_by.visit(&mut uses);
    }
    match uses.found[..] {
        [only] => placed(error, only),
        _ => placed(error, query.body.span()),
    }
}

/// A visitor that finds the uses of a column outside aggregates.
struct BareUses<'a> {
    name: &'a str,
    /// How many aggregates the visit is inside.
    aggregates: usize,
    found: Vec<Span>,
}

impl Visitor for BareUses<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Sql) -> ControlFlow<()> {
        self.aggregates += usize::from(is_aggregate(expr));
        let name = match expr {
            Sql::Identifier(name) => Some(name),
            Sql::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        if self.aggregates == 0
            && name.is_some_and(|name| name.value.eq_ignore_ascii_case(self.name))
        {
            self.found.push(expr.span());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Sql) -> ControlFlow<()> {
        self.aggregates -= usize::from(is_aggregate(expr));
        ControlFlow::Continue(())
    }
}

fn is_aggregate(expr: &Sql) -> bool {
    matches!(expr, Sql::Function(call)
        if call.over.is_none() && library::kind(&function_name(call)) == Some(Kind::Aggregate))
}
