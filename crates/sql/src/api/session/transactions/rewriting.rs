//! `DELETE` and `UPDATE`. They write anew each file in which they change a row, and no other.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Fields};
use fatwood_formats::{
    FileInfo,
    schema::{is_named, variant},
    table::Effect,
};
use fatwood_functions::error::suggest;

use super::{
    super::Run,
    Changing, FILE, Filling,
    template::{TARGET, Template, check_nothing_is_drawn},
};
use crate::{
    DataFrame, Error, Result,
    parser::{ChosenRows, NewValue, ast, in_backticks, in_quotes},
};

/// The files in which a query has found rows.
#[derive(Default)]
pub(super) struct Touched {
    pub paths: HashSet<String>,
    /// How many rows it has found in all.
    pub rows: u64,
}

/// The rows of a table that a condition chooses.
pub(super) struct Choice {
    pub template: Template,
    /// The name of the table in the condition, in backticks.
    pub alias: String,
    /// The condition, as the template has it.
    pub condition: String,
}

impl Choice {
    pub fn new(table: &mut Changing, alias: &str, condition: Option<&ast::Expr>) -> Result<Self> {
        let mut template = Template::default();
        let condition = template.hold_condition(table, None, condition)?;
        Ok(Self {
            template,
            alias: in_backticks(alias),
            condition,
        })
    }

    /// The query `SELECT values` of the chosen ones among `rows`, with `more` text at its end.
    fn chosen(&self, run: &Run, rows: &DataFrame, values: &str, more: &str) -> Result<DataFrame> {
        let Self {
            alias, condition, ..
        } = self;
        let text = format!("SELECT {values} FROM {TARGET} AS {alias} WHERE {condition} {more}");
        self.template.query(run, &text, &[(TARGET, rows)])
    }

    /// The query `SELECT values` of the others.
    fn others(&self, run: &Run, rows: &DataFrame, values: &str, more: &str) -> Result<DataFrame> {
        let Self {
            alias, condition, ..
        } = self;
        let text = format!(
            "SELECT {values} FROM {TARGET} AS {alias} WHERE {condition} IS NOT TRUE {more}"
        );
        self.template.query(run, &text, &[(TARGET, rows)])
    }
}

/// What a query selects, and how it ends, to count its rows in each file.
pub(super) fn counts_by_file() -> (String, String) {
    let file = in_backticks(FILE);
    (format!("{file}, count(*)"), format!("GROUP BY {file}"))
}

impl Touched {
    /// Runs a query that [counts its rows in each file](counts_by_file).
    pub fn by(counts: &DataFrame) -> Result<Self> {
        let mut touched = Self::default();
        for row in counts.collect()? {
            touched.paths.insert(row.get(0)?);
            touched.rows += row.get::<i64>(1)? as u64;
        }
        Ok(touched)
    }

    /// Those of `parts` that are touched.
    pub fn among(&self, parts: &[FileInfo]) -> Vec<FileInfo> {
        let touched = parts.iter().filter(|part| self.paths.contains(&part.path));
        touched.cloned().collect()
    }
}

impl Run<'_> {
    pub(in super::super) fn delete(&self, rows: &ChosenRows) -> Result<()> {
        let mut table = self.begin(&rows.table, "DELETE")?;
        let choice = Choice::new(&mut table, &rows.alias, rows.condition.as_ref())?;
        table.remove_rows(&choice)?;
        table.note_condition(rows.condition.as_ref());
        table.commit("DELETE")
    }

    pub(in super::super) fn update(&self, rows: &ChosenRows, values: &[NewValue]) -> Result<()> {
        let mut table = self.begin(&rows.table, "UPDATE")?;
        let layout = table.layout(Effect::ChangesRows)?;
        let mut choice = Choice::new(&mut table, &rows.alias, rows.condition.as_ref())?;
        let columns = table.columns()?;
        let new_values = updated_columns(
            &columns,
            &columns,
            &rows.alias,
            values,
            &mut choice.template,
        )?;
        // A mistake in the new values is an error even if no row is chosen.
        let updated = |table: &Changing, rows: &DataFrame| {
            table.fitted(
                &choice.chosen(self, rows, &new_values, "")?,
                Filling::by_name(),
            )
        };
        let all_rows = table.rows(None)?;
        table.note_read(&updated(&table, &all_rows)?)?;
        check_one_row_each(&new_values, |more| {
            choice.chosen(self, &all_rows, "1", more)
        })?;

        let (parts, count) = table.find(&choice)?;
        if !parts.is_empty() {
            let old = table.rows(Some(&parts))?;
            let kept = table.copy_of(&choice.others(self, &old, "*", "")?)?;
            table.write(kept.union(&updated(&table, &old)?)?, &layout)?;
        }
        table.change.removed = parts;
        table.change.metrics.insert("numUpdatedRows".into(), count);
        table.note_condition(rows.condition.as_ref());
        table.commit("UPDATE")
    }
}

impl Changing<'_> {
    /// The files that have chosen rows, and the number of those rows.
    fn find(&mut self, choice: &Choice) -> Result<(Vec<FileInfo>, u64)> {
        let (values, grouping) = counts_by_file();
        let counts = choice.chosen(self.run, &self.rows(None)?, &values, &grouping)?;
        check_nothing_is_drawn(&counts)?;
        self.note_read(&counts)?;
        let touched = Touched::by(&counts)?;
        Ok((touched.among(&self.parts()?), touched.rows))
    }

    /// Takes the chosen rows out of the table. A file that has no others is not written again.
    pub(super) fn remove_rows(&mut self, choice: &Choice) -> Result<()> {
        self.layout(Effect::ReplacesFiles)?;
        let (parts, count) = self.find(choice)?;
        let (values, grouping) = counts_by_file();
        let others = choice.others(self.run, &self.rows(Some(&parts))?, &values, &grouping)?;
        let mixed = Touched::by(&others)?.among(&parts);
        if !mixed.is_empty() {
            let layout = self.layout(Effect::ChangesRows)?;
            let kept = choice.others(self.run, &self.rows(Some(&mixed))?, "*", "")?;
            self.write(self.copy_of(&kept)?, &layout)?;
        }
        self.change.removed = parts;
        self.change.metrics.insert("numDeletedRows".into(), count);
        Ok(())
    }

    /// Some of the table's own [rows](Self::rows), ready to be written again.
    pub(super) fn copy_of(&self, rows: &DataFrame) -> Result<DataFrame> {
        self.fitted(
            &rows.drop([crate::Column::named(FILE)])?,
            Filling::by_name(),
        )
    }

    /// Notes a statement's condition for the table's history.
    pub(super) fn note_condition(&mut self, condition: Option<&ast::Expr>) {
        // A subquery may name a server, with its password.
        let text = condition
            .map(ToString::to_string)
            .filter(|text| !text.contains("://"));
        self.change
            .parameters
            .extend(text.map(|text| ("predicate".into(), text)));
    }
}

/// Fails if the list `values` of a `SELECT` would not make one row of each row by itself. A condition has the
/// same rule, so they are tried in one, which `query` adds to its own.
pub(super) fn check_one_row_each(
    values: &str,
    query: impl Fn(&str) -> Result<DataFrame>,
) -> Result<()> {
    match query(&format!("AND struct({values}) IS NULL")) {
        Ok(_) => Ok(()),
        Err(_) => Err(Error::Plan(
            "a new value cannot call an aggregate, a window function or a generator; compute that in a \
             subquery"
                .into(),
        )),
    }
}

/// A new value, and the names on the way to its field from some struct, or from the table.
#[derive(Clone, Copy)]
struct Assigned<'a> {
    path: &'a [String],
    value: &'a ast::Expr,
}

/// The list of a `SELECT` that gives a row its `values`. The table has these `columns`, of which the rows of
/// `alias` have the `old` ones.
pub(super) fn updated_columns(
    columns: &Fields,
    old: &Fields,
    alias: &str,
    values: &[NewValue],
    template: &mut Template,
) -> Result<String> {
    let assigned = values.iter().map(|NewValue { path, value }| {
        let is_qualified = path.len() > 1 && path[0].eq_ignore_ascii_case(alias);
        Assigned {
            path: &path[usize::from(is_qualified)..],
            value,
        }
    });
    let fields = updated_fields(
        columns,
        old,
        &in_backticks(alias),
        &Vec::from_iter(assigned),
        template,
    )?;
    let items = fields
        .iter()
        .map(|(name, value)| format!("{value} AS {}", in_backticks(name)));
    Ok(Vec::from_iter(items).join(", "))
}

/// The name and the new value of each of `fields`, which are those of a table or of a struct. `owner` is the
/// text of that, and has the `old` fields.
fn updated_fields(
    fields: &Fields,
    old: &Fields,
    owner: &str,
    assigned: &[Assigned],
    template: &mut Template,
) -> Result<Vec<(String, String)>> {
    for Assigned { path, .. } in assigned {
        if !fields.iter().any(|field| is_named(field, &path[0])) {
            let suggestion = suggest(&path[0], fields.iter().map(|field| field.name().as_str()));
            return Err(Error::Plan(format!(
                "unknown column '{}'{suggestion}",
                path[0]
            )));
        }
    }

    let mut values = Vec::new();
    for field in fields {
        let name = field.name();
        let before = old.iter().find(|old| is_named(old, name));
        let old_value = format!("{owner}.{}", in_backticks(name));
        let inside = assigned.iter().filter(|own| is_named(field, &own.path[0]));
        let inside = Vec::from_iter(inside.map(|own| Assigned {
            path: &own.path[1..],
            ..*own
        }));
        let value = match (&inside[..], field.data_type()) {
            ([], _) if before.is_some() => old_value,
            ([], _) => "NULL".into(),
            ([Assigned { path: [], value }], _) => template.hold(value),
            _ if inside.iter().any(|own| own.path.is_empty()) => {
                return Err(Error::Plan(format!("{name} is given a value twice")));
            }
            (_, DataType::Struct(inner)) if !variant::is(field.data_type()) => {
                let old_inner = match before.map(|old| old.data_type()) {
                    Some(DataType::Struct(old_inner)) => old_inner.clone(),
                    _ => Fields::empty(),
                };
                let pairs = updated_fields(inner, &old_inner, &old_value, &inside, template)?;
                let pairs = pairs
                    .iter()
                    .map(|(name, value)| format!("{}, {value}", in_quotes(name)));
                format!("named_struct({})", Vec::from_iter(pairs).join(", "))
            }
            _ => {
                return Err(Error::Plan(format!(
                    "{name} is no struct, and has no fields"
                )));
            }
        };
        values.push((name.clone(), value));
    }
    Ok(values)
}
