//! The column with each row's file. An input has it only in a query that names it.

use std::{collections::BTreeMap, ops::ControlFlow};

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, Query, Select, SelectItem, TableFactor, TableWithJoins, VisitMut, VisitorMut,
};
use fatwood_formats::Input;

pub(super) const FILE_COLUMN: &str = "_file";

/// Leaves it out of a `*` over one input.
pub(super) fn hide_from_wildcards(query: &mut Query, inputs: &BTreeMap<String, Input>) {
    let _ = query.visit(&mut Hider(inputs));
}

struct Hider<'a>(&'a BTreeMap<String, Input>);

impl VisitorMut for Hider<'_> {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        if let [TableWithJoins { relation: TableFactor::Table { name, .. }, joins }] = &select.from[..]
            && let Some(input) = name.0[0].as_ident().and_then(|name| self.0.get(&name.value))
            && joins.is_empty()
            && input.has_file_column()
        {
            for item in &mut select.projection {
                if let SelectItem::Wildcard(options) = item
                    && options.opt_except.is_none()
                {
                    options.opt_exclude.get_or_insert(ExcludeSelectItem::Single(Ident::new(FILE_COLUMN).into()));
                }
            }
        }
        ControlFlow::Continue(())
    }
}
