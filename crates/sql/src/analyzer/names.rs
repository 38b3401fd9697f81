//! What a name in an expression means: a lambda's parameter, a column, an item of the select list,
//! an outer column, a function's parameter or a variable.

use arrow::datatypes::DataType;
use arrow::datatypes::Field;
use datafusion_expr::Expr;
use fatwood_functions::{error::suggest, library::CATALOG, semantics::Typed, types::stored};

use super::{
    Analyzer, Attribute,
    group::grouping,
    relation::{Visibility, ambiguous},
};
use crate::{
    Error, Result,
    parser::ast::{self, Ident},
    plan::POSITION_TAG,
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
    /// A scope that has only these columns.
    pub fn of(columns: &'a [Attribute]) -> Self {
        Self {
            columns,
            ..Self::default()
        }
    }
}

/// What the leading parts of a dotted name stand for. The remaining parts name fields of it.
struct Match<T> {
    target: T,
    parts_used: usize,
}

impl<T> Match<T> {
    fn new(target: T, parts_used: usize) -> Self {
        Self { target, parts_used }
    }
}

impl Analyzer {
    /// Resolves a column's name, perhaps with its table before it and fields after it.
    pub(super) fn name(&mut self, parts: &[Ident], scope: &Scope) -> Result<Typed> {
        if let [tag, name] = parts
            && tag.value.starts_with('\0')
        {
            return self.column_of_frame(&tag.value, name, scope);
        }
        let Match {
            target: mut value,
            parts_used,
        } = self.look_up(parts, scope)?;
        for field in &parts[parts_used..] {
            value = value.field(&field.value)?;
        }
        Ok(value)
    }

    /// Finds the value that the leading `parts` name. Each meaning hides those that are tried
    /// after it.
    fn look_up(&self, parts: &[Ident], scope: &Scope) -> Result<Match<Typed>> {
        let folded: Vec<String> = parts.iter().map(|part| part.value.to_lowercase()).collect();
        let first = &folded[0];

        if let Some(parameter) = last_named(&self.lexical.lambdas, first) {
            return Ok(Match::new(parameter.clone(), 1));
        }

        let item = last_named(scope.items, first);
        let is_whole_or_has_field = |item: &Typed| match parts {
            [_, field, ..] => {
                let is_of_table = |column: &Attribute| column.qualifiers.contains(first);
                item.clone().field(&field.value).is_ok() && !scope.columns.iter().any(is_of_table)
            }
            _ => true,
        };
        if scope.prefers_items
            && let Some(item) = item
            && is_whole_or_has_field(item)
        {
            let is_ambiguous = scope
                .items
                .iter()
                .any(|(name, other)| name == first && other != item);
            if is_ambiguous {
                // If the name is ambiguous among the columns too, that error comes first.
                find_column(scope.columns, &folded)?;
                return Err(Error::Plan(format!(
                    "the column '{}' is ambiguous; several items have that name",
                    parts[0].value
                )));
            }
            return Ok(Match::new(item.clone(), 1));
        }

        if let Some(column) = find_column(scope.columns, &folded)? {
            return Ok(Match::new(column.target.value(), column.parts_used));
        }
        if let Some(item) = item {
            return Ok(Match::new(item.clone(), 1));
        }
        for outer in self.lexical.outer.iter().rev() {
            if let Some(column) = find_column(outer, &folded)? {
                return Ok(Match::new(
                    outer_reference(column.target),
                    column.parts_used,
                ));
            }
        }
        if let Some(arguments) = &self.lexical.arguments
            && let Some((value, parts_used)) =
                arguments.find(&folded, !self.lexical.outer.is_empty())?
        {
            return Ok(Match::new(value, parts_used));
        }
        if first == "grouping__id" {
            return Ok(Match::new(grouping(scope.keys.to_vec()), 1));
        }
        self.declared_variable(&folded)
            .ok_or_else(|| unknown_column(parts, scope))
    }

    /// The variable that the leading `parts` name, as `system.session.name`, `session.name` or `name`.
    fn declared_variable(&self, parts: &[String]) -> Option<Match<Typed>> {
        let prefixes: [&[&str]; 3] = [&["system", "session"], &["session"], &[]];
        prefixes.into_iter().find_map(|prefix| {
            let (written, rest) = parts.split_at_checked(prefix.len())?;
            let variable = self.environment.declared.get(rest.first()?)?;
            let value = variable.value.clone().keeping_its_type();
            (written == prefix).then(|| Match::new(value, prefix.len() + 1))
        })
    }

    /// What [`DataFrame::col`](crate::DataFrame::col) stands for. `tag` has the frame's own tag and
    /// the column's origin.
    fn column_of_frame(&self, tag: &str, name: &Ident, scope: &Scope) -> Result<Typed> {
        if let Some(column) = self.find_tagged(tag, name, scope.columns)? {
            return Ok(column.value());
        }
        for outer in self.lexical.outer.iter().rev() {
            if let Some(column) = self.find_tagged(tag, name, outer)? {
                return Ok(outer_reference(column));
            }
        }
        if !scope
            .columns
            .iter()
            .any(|column| column.is_named(&name.value))
        {
            return Err(unknown_column(std::slice::from_ref(name), scope));
        }
        let name = &name.value;
        Err(Error::Plan(format!(
            "the column '{name}' belongs to another DataFrame, or has been replaced since; \
             col(\"{name}\") is the one that has that name here"
        )))
    }

    /// The one of `columns` that has this `name`, and the origin or the position that `tag` gives.
    fn find_tagged<'a>(
        &self,
        tag: &str,
        name: &Ident,
        columns: &'a [Attribute],
    ) -> Result<Option<&'a Attribute>> {
        if let Some(Ok(position)) = tag.strip_prefix(POSITION_TAG).map(str::parse) {
            let mut shown =
                (columns.iter()).filter(|column| column.visibility == Visibility::Shown);
            return Ok(shown.nth(position));
        }

        let (frame, origin) = tag.split_once(' ').unwrap_or((tag, ""));
        let origin = origin.parse().ok();
        let mut candidates: Vec<&Attribute> = columns
            .iter()
            .filter(|column| origin.is_some() && self.origin(column) == origin)
            .filter(|column| column.is_named(&name.value))
            .collect();
        // Both sides of a join may have the column. Then the side that is this very frame is meant.
        let is_on_its_side =
            |column: &&Attribute| column.qualifiers.iter().any(|table| table == frame);
        if candidates.iter().any(is_on_its_side) {
            candidates.retain(is_on_its_side);
        }
        choose_column(&name.value, candidates)
    }
}

/// The last of `values` that is called `name`.
fn last_named<'a>(values: &'a [(String, Typed)], name: &str) -> Option<&'a Typed> {
    let (_, value) = values.iter().rfind(|(known, _)| known == name)?;
    Some(value)
}

/// A reference from a subquery to a column of an enclosing query.
pub(super) fn outer_reference(outer: &Attribute) -> Typed {
    let field = Field::new(&outer.column.name, stored(&outer.data_type), true);
    let reference = Expr::OuterReferenceColumn(field.into(), outer.column.clone());
    Typed::new(reference, outer.data_type.clone())
}

/// The candidate with the most visible [`Visibility`], or `None` if there is no candidate. Fails if
/// different columns are equally visible.
fn choose_column<'a>(
    name: &str,
    mut candidates: Vec<&'a Attribute>,
) -> Result<Option<&'a Attribute>> {
    let most_visible = candidates.iter().map(|column| column.visibility).min();
    candidates.retain(|column| Some(column.visibility) == most_visible);
    if candidates
        .iter()
        .all(|column| column.column == candidates[0].column)
    {
        Ok(candidates.first().copied())
    } else {
        Err(ambiguous(name, &candidates))
    }
}

/// The qualifier of the columns of the table that `parts` name, which are in lower case.
pub(super) fn qualifier(parts: &[String]) -> String {
    match parts {
        [catalog, rest @ ..] if catalog == CATALOG && rest.len() == 2 => rest.join("."),
        _ => parts.join("."),
    }
}

/// The column that the leading `parts` name, as `database.table.column`, `table.column` or
/// `column`. The parts are in lower case.
fn find_column<'a>(
    columns: &'a [Attribute],
    parts: &[String],
) -> Result<Option<Match<&'a Attribute>>> {
    for length in (1..parts.len().min(4)).rev() {
        let (table, name) = (qualifier(&parts[..length]), &parts[length]);
        let in_table = columns
            .iter()
            .filter(|column| column.folded == *name && column.qualifiers.contains(&table))
            .collect();
        if let Some(column) = choose_column(name, in_table)? {
            return Ok(Some(Match::new(column, length + 1)));
        }
    }

    let name = &parts[0];
    let named = columns
        .iter()
        .filter(|column| column.folded == *name)
        .collect();
    Ok(choose_column(name, named)?.map(|column| Match::new(column, 1)))
}

/// The path of an array of structs that have the field `wanted`, in the value at `path`. An export
/// often wraps its records so.
fn array_with_field(path: &str, data_type: &DataType, wanted: &str) -> Option<String> {
    match data_type {
        DataType::List(item) if let DataType::Struct(fields) = item.data_type() => {
            let has_field = fields
                .iter()
                .any(|field| field.name().eq_ignore_ascii_case(wanted));
            has_field.then(|| path.to_owned())
        }
        DataType::Struct(fields) => fields.iter().find_map(|field| {
            array_with_field(
                &format!("{path}.{}", field.name()),
                field.data_type(),
                wanted,
            )
        }),
        _ => None,
    }
}

/// The error for a name that means nothing in `scope`, with advice on what may have been meant.
fn unknown_column(parts: &[Ident], scope: &Scope) -> Error {
    let written: Vec<&str> = parts.iter().map(|part| &*part.value).collect();
    let shown = scope
        .columns
        .iter()
        .filter(|column| column.visibility != Visibility::ByName);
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
    let quote = parts[0].quote_style;
    let advice = if parts.len() == 1 && quote == Some('"') {
        format!("; text goes in single quotes, as in '{name}'")
    } else if quote.is_none() && name.contains(['<', '>', '=', '(']) {
        // Only a program makes a bare name of such text.
        "; SQL goes in expr(…)".into()
    } else if let Some(array) = scope
        .columns
        .iter()
        .find_map(|column| array_with_field(&column.name, &column.data_type, &name))
    {
        format!(
            "; it is a field of the items in {array}, which SELECT inline({array}) makes rows of"
        )
    } else {
        String::new()
    };
    Error::Plan(format!(
        "unknown column '{name}'{advice}{}",
        suggest(&name, known.iter().map(String::as_str))
    ))
}
