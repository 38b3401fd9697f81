//! What a `*` stands for.

use fatwood_functions::{error::suggest, semantics::Typed};

use super::{
    Analyzer, Attribute, Scope,
    names::{outer_reference, qualifier},
    relation::Visibility,
    unsupported,
};
use crate::{
    Error, Result,
    parser::ast::{self, Ident, SelectItem},
};

/// Values with their names.
type Columns = Vec<(String, Typed)>;

impl Analyzer {
    /// The columns that a `*` or `table.*` stands for, without those of its `EXCLUDE` or `EXCEPT`, and with the
    /// values of its `REPLACE`.
    pub(super) fn expand(&mut self, item: &SelectItem, scope: &Scope) -> Result<Columns> {
        let (table, options) = match item {
            SelectItem::Wildcard(options) => (Vec::new(), options),
            SelectItem::QualifiedWildcard(
                ast::SelectItemQualifiedWildcardKind::ObjectName(name),
                options,
            ) => (parts(name), options),
            other => return unsupported(other),
        };
        let mut excluded = match &options.opt_exclude {
            Some(ast::ExcludeSelectItem::Single(name)) => vec![parts(name)],
            Some(ast::ExcludeSelectItem::Multiple(names)) => names.iter().map(parts).collect(),
            None => Vec::new(),
        };
        // With parentheses, `EXCEPT` has become `EXCLUDE`.
        excluded.extend(
            options
                .opt_except
                .iter()
                .map(|except| vec![except.first_element.clone()]),
        );

        let mut columns = self.wildcard(&table, scope)?;
        for name in &excluded {
            columns = excluding(columns, name, scope)?;
        }
        for replacement in options
            .opt_replace
            .iter()
            .flat_map(|replace| &replace.items)
        {
            let name = &replacement.column_name;
            let value = self.expr(&replacement.expr, scope)?;
            check_has(&columns, name)?;
            for (_, old) in columns
                .iter_mut()
                .filter(|(known, _)| is_named(known, name))
            {
                *old = value.clone();
            }
        }
        Ok(columns)
    }

    /// The columns of all tables if `table` is empty. Otherwise the columns of that table, here or in an
    /// enclosing query, or the fields of the struct of that name.
    pub(super) fn wildcard(&mut self, table: &[Ident], scope: &Scope) -> Result<Columns> {
        let own = Vec::from_iter(columns_of(table, scope.columns).map(Attribute::named_value));
        if !own.is_empty() {
            return Ok(own);
        }
        if table.is_empty() {
            return Err(Error::Plan(
                "there is no column for * to stand for: \
                 the query names no table, or its files are empty"
                    .into(),
            ));
        }
        let unknown = match self.name(table, scope) {
            Ok(value) => return value.fields(),
            Err(unknown) => unknown,
        };
        for outer in self.lexical.outer.iter().rev() {
            let references = columns_of(table, outer)
                .map(|column| (column.name.clone(), outer_reference(column)));
            let references = Columns::from_iter(references);
            if !references.is_empty() {
                return Ok(references);
            }
        }
        Err(unknown)
    }
}

fn parts(name: &ast::ObjectName) -> Vec<Ident> {
    name.0
        .iter()
        .filter_map(|part| part.as_ident().cloned())
        .collect()
}

/// Those of `columns` that `table.*` includes, or a bare `*` if `table` is empty.
fn columns_of<'a>(
    table: &[Ident],
    columns: &'a [Attribute],
) -> impl Iterator<Item = &'a Attribute> + use<'a> {
    let folded: Vec<String> = table.iter().map(|part| part.value.to_lowercase()).collect();
    let table = (!folded.is_empty()).then(|| qualifier(&folded));
    columns.iter().filter(move |column| match &table {
        None => column.visibility == Visibility::Shown,
        Some(table) => column.visibility != Visibility::ByName && column.qualifiers.contains(table),
    })
}

/// `columns` without what `name` stands for: columns, a column of one table, or a field of a struct.
fn excluding(mut columns: Columns, name: &[Ident], scope: &Scope) -> Result<Columns> {
    // The column's name is the first part that is not its table's.
    for length in (1..name.len()).rev() {
        let (table, rest) = name.split_at(length);
        if let Some(column) =
            columns_of(table, scope.columns).find(|column| column.is_named(&rest[0].value))
            && let Some(position) = columns
                .iter()
                .position(|known| *known == column.named_value())
        {
            let remainder = without(vec![columns[position].clone()], rest)?;
            columns.splice(position..=position, remainder);
            return Ok(columns);
        }
    }
    without(columns, name)
}

/// `columns` without those that the one part of `name` names, or without the field that its parts lead to.
fn without(columns: Columns, name: &[Ident]) -> Result<Columns> {
    let [first, rest @ ..] = name else {
        return Ok(columns);
    };
    check_has(&columns, first)?;
    let mut kept = Vec::new();
    for (known, value) in columns {
        if !is_named(&known, first) {
            kept.push((known, value));
        } else if !rest.is_empty() {
            // As in Spark, a null becomes a struct of nulls.
            kept.push((known, Typed::structure(without(value.fields()?, rest)?)));
        }
    }
    Ok(kept)
}

fn is_named(known: &str, name: &Ident) -> bool {
    known.to_lowercase() == name.value.to_lowercase()
}

fn check_has(columns: &Columns, name: &Ident) -> Result<()> {
    if columns.iter().any(|(known, _)| is_named(known, name)) {
        return Ok(());
    }
    let suggestion = suggest(&name.value, columns.iter().map(|(known, _)| &**known));
    Err(Error::Plan(format!(
        "unknown column '{}'{suggestion}",
        name.value
    )))
}
