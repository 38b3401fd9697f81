//! What a name in an expression means: a lambda's parameter, a column, an item of the select list
//! or an outer column.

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
    types::canonical::stored,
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
    /// The keys of the `GROUP BY`, as far as they are known.
    pub keys: &'a [Typed],
}

impl<'a> Scope<'a> {
    pub fn of(columns: &'a [Attribute]) -> Self {
        Self {
            columns,
            ..Self::default()
        }
    }
}

impl Resolver {
    /// A column, perhaps with its table before it and fields after it.
    pub(super) fn name(&mut self, parts: &[Ident], scope: &Scope) -> Result<Typed> {
        if let [tag, name] = parts
            && tag.value.starts_with('\0')
        {
            return self.column_of_frame(&tag.value, name, scope);
        }
        let folded: Vec<String> = parts.iter().map(|part| part.value.to_lowercase()).collect();
        let among = |known: &[(String, Typed)]| {
            known
                .iter()
                .rfind(|(name, _)| *name == folded[0])
                .map(|(_, value)| (value.clone(), 1))
        };
        let own = |columns| {
            Ok::<_, Error>(column(columns, &folded)?.map(|(found, used)| (found.value(), used)))
        };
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
                let field = Field::new(&outer.column.name, stored(&outer.data_type), true);
                let reference = Expr::OuterReferenceColumn(field.into(), outer.column.clone());
                found = Some((Typed::new(reference, outer.data_type.clone()), used));
            }
        }
        let (value, used) = found.ok_or_else(|| unknown(parts, scope))?;
        parts[used..]
            .iter()
            .try_fold(value, |value, field| value.field(&field.value))
    }

    /// What [`DataFrame::col`](crate::DataFrame::col) stands for. `tag` has the frame's own tag and
    /// the column's origin.
    fn column_of_frame(&self, tag: &str, name: &Ident, scope: &Scope) -> Result<Typed> {
        let (frame, origin) = tag.split_once(' ').unwrap_or((tag, ""));
        let named: Vec<&Attribute> = scope
            .columns
            .iter()
            .filter(|column| column.is_named(&name.value))
            .collect();
        if named.is_empty() {
            return Err(unknown(std::slice::from_ref(name), scope));
        }
        let has_origin = |column: &&Attribute| {
            self.origin(column)
                .is_some_and(|own| Ok(own) == origin.parse())
        };
        let mut found: Vec<&Attribute> = named.into_iter().filter(has_origin).collect();
        // Both sides of a join may have the column. Then the side that is this very frame is meant.
        let is_on_its_side =
            |column: &&Attribute| column.qualifiers.iter().any(|table| table == frame);
        if found.iter().any(is_on_its_side) {
            found.retain(is_on_its_side);
        }
        only(&name.value, found)?.map(Attribute::value).ok_or_else(|| {
            let name = &name.value;
            Error::Plan(format!(
                "the column '{name}' belongs to another DataFrame, or has been replaced since; col(\"{name}\") is the \
                 one that has that name here"
            ))
        })
    }
}

/// The one column among the nearest that are `found`, if there is any.
fn only<'a>(name: &str, mut found: Vec<&'a Attribute>) -> Result<Option<&'a Attribute>> {
    let nearest = found.iter().map(|column| column.reach).min();
    found.retain(|column| Some(column.reach) == nearest);
    if found.iter().all(|column| column.column == found[0].column) {
        Ok(found.first().copied())
    } else {
        Err(ambiguous(name, &found))
    }
}

/// The column that the first of `parts` name, and how many of them do.
fn column<'a>(
    columns: &'a [Attribute],
    parts: &[String],
) -> Result<Option<(&'a Attribute, usize)>> {
    let named = |name: &str| {
        columns
            .iter()
            .filter(|column| column.folded == name)
            .collect::<Vec<_>>()
    };
    let skipped = usize::from(parts.len() > 2 && parts[0] == "default");
    if let [table, name, ..] = &parts[skipped..] {
        let in_table = named(name)
            .into_iter()
            .filter(|column| column.qualifiers.contains(table))
            .collect();
        if let Some(found) = only(name, in_table)? {
            return Ok(Some((found, skipped + 2)));
        }
    }
    Ok(only(&parts[0], named(&parts[0]))?.map(|found| (found, 1)))
}

fn unknown(parts: &[Ident], scope: &Scope) -> Error {
    let written: Vec<&str> = parts.iter().map(|part| &*part.value).collect();
    let shown = scope
        .columns
        .iter()
        .filter(|column| column.reach != Reach::ByName);
    let known: Vec<String> = shown
        .map(|column| {
            if written.len() > 1 {
                column.full_name()
            } else {
                column.name.clone()
            }
        })
        .collect();
    let name = written.join(".");
    let is_quoted = matches!(
        parts,
        [Ident {
            quote_style: Some('"'),
            ..
        }]
    );
    let advice = match parts {
        _ if is_quoted => format!("; text goes in single quotes, as in '{name}'"),
        // Only a program makes a bare name of such text.
        [
            Ident {
                quote_style: None, ..
            },
            ..,
        ] if name.contains(['<', '>', '=', '(']) => "; SQL goes in expr(…)".into(),
        _ => String::new(),
    };
    Error::Plan(format!(
        "unknown column '{name}'{advice}{}",
        suggest(&name, known.iter().map(String::as_str))
    ))
}
