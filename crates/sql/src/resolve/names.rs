//! What a name in an expression means: a lambda's parameter, a column, an item of the select list or an outer column.

use datafusion::{arrow::datatypes::Field, logical_expr::Expr};

use super::{
    Attribute, Resolver,
    relation::{Reach, ambiguous},
};
use crate::{
    Error, Result,
    error::suggest,
    semantics::Typed,
    syntax::ast::{self, Ident},
};

/// What the names of one expression may mean.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scope<'a> {
    pub columns: &'a [Attribute],
    /// The items of the select list, by their names in lower case.
    pub items: &'a [(String, Typed)],
    /// Whether an item hides a column of its name.
    pub prefers_items: bool,
    pub windows: &'a [ast::NamedWindowDefinition],
    /// The keys that `grouping_id()` is about.
    pub keys: &'a [Typed],
}

impl<'a> Scope<'a> {
    pub fn of(columns: &'a [Attribute]) -> Self {
        Self { columns, ..Self::default() }
    }
}

impl Resolver {
    /// A column, perhaps with its table before it and fields after it.
    pub(super) fn name(&mut self, parts: &[Ident], scope: &Scope) -> Result<Typed> {
        let folded: Vec<String> = parts.iter().map(|part| part.value.to_lowercase()).collect();
        let among = |known: &[(String, Typed)]| {
            known.iter().rfind(|(name, _)| *name == folded[0]).map(|(_, value)| (value.clone(), 1))
        };
        let own = |columns| Ok::<_, Error>(column(columns, &folded)?.map(|(found, used)| (found.value(), used)));
        let mut found = among(&self.lexical.lambdas)
            .or_else(|| among(scope.items).filter(|_| scope.prefers_items && parts.len() == 1));
        let is_other_item = |(name, value): &(String, Typed)| {
            *name == folded[0] && found.as_ref().is_some_and(|(found, _)| found != value)
        };
        if among(&self.lexical.lambdas).is_none() && scope.items.iter().any(is_other_item) {
            own(scope.columns)?;
            return Err(Error::Plan(format!(
                "the column '{}' is ambiguous; several items have that name",
                parts[0].value
            )));
        }
        if found.is_none() {
            found = own(scope.columns)?.or_else(|| among(scope.items));
        }
        for outer in self.lexical.outer.iter().rev() {
            if found.is_none()
                && let Some((outer, used)) = column(outer, &folded)?
            {
                let field = Field::new(&outer.column.name, outer.data_type.clone(), true);
                let reference = Expr::OuterReferenceColumn(field.into(), outer.column.clone());
                found = Some((Typed::new(reference, outer.data_type.clone()), used));
            }
        }
        let (value, used) = found.ok_or_else(|| unknown(parts, scope))?;
        parts[used..].iter().try_fold(value, |value, field| value.field(&field.value))
    }
}

/// The column that the first of `parts` name, and how many of them do.
fn column<'a>(columns: &'a [Attribute], parts: &[String]) -> Result<Option<(&'a Attribute, usize)>> {
    let only = |name: &str, mut found: Vec<&'a Attribute>| {
        let nearest = found.iter().map(|column| column.reach).min();
        found.retain(|column| Some(column.reach) == nearest);
        if found.iter().all(|column| column.column == found[0].column) {
            Ok(found.first().copied())
        } else {
            Err(ambiguous(name, &found))
        }
    };
    let named = |name: &str| columns.iter().filter(|column| column.folded == name).collect::<Vec<_>>();
    let skipped = usize::from(parts.len() > 2 && parts[0] == "default");
    if let [table, name, ..] = &parts[skipped..] {
        let in_table = named(name).into_iter().filter(|column| column.qualifiers.contains(table)).collect();
        if let Some(found) = only(name, in_table)? {
            return Ok(Some((found, skipped + 2)));
        } else if table.starts_with('\0') {
            return Ok(only(name, named(name))?.map(|found| (found, 2)));
        }
    }
    Ok(only(&parts[0], named(&parts[0]))?.map(|found| (found, 1)))
}

fn unknown(parts: &[Ident], scope: &Scope) -> Error {
    let written: Vec<&str> = parts.iter().map(|part| &*part.value).filter(|part| !part.starts_with('\0')).collect();
    let shown = scope.columns.iter().filter(|column| column.reach != Reach::ByName);
    let known: Vec<String> =
        shown.map(|column| if written.len() > 1 { column.full_name() } else { column.name.clone() }).collect();
    let (name, is_quoted) = (written.join("."), matches!(parts, [Ident { quote_style: Some('"'), .. }]));
    let advice = match parts {
        _ if is_quoted => format!("; text goes in single quotes, as in '{name}'"),
        // Only a program makes a bare name of such text.
        [Ident { quote_style: None, .. }, ..] if name.contains(['<', '>', '=', '(']) => "; SQL goes in expr(…)".into(),
        _ => String::new(),
    };
    Error::Plan(format!("unknown column '{name}'{advice}{}", suggest(&name, known.iter().map(String::as_str))))
}
