//! Adding to the error for a bad value its expression, its columns and its file. All of this work is
//! done after the failure.

use fatwood_functions::{
    error::failure,
    expr::{BadValue, Cell, Ingredient},
    stack::with_deep_stack,
};

use crate::{DataFrame, Error, analyzer::WrittenCall, planner::ColumnSources};

/// How many characters of an expression a message shows.
const SHOWN_CHARACTERS: usize = 100;
/// How many of the columns that an expression uses a message shows.
const SHOWN_COLUMNS: usize = 6;

impl DataFrame {
    /// `error` with as much of its origin as can be found, if a value of this DataFrame has caused it:
    ///
    /// ```text
    /// division by zero; try_divide gives a null instead
    /// in fare / km at line 3, column 8
    /// where fare is 12.5 and km is 0, as in trips.csv, line 17
    /// ```
    pub(super) fn with_origin(&self, error: Error) -> Error {
        let Some(bad) = BadValue::of(&error) else {
            return error;
        };
        with_deep_stack(|| {
            let Ok(plan) = self.optimized() else {
                return error;
            };
            let sources = ColumnSources::of(&plan);

            let mut message = bad.cause.clone();
            if let Some(call) = self.failed_call(&bad, &sources) {
                message += &format!("\nin {}", with_place(&call));
            }
            let mut untraced: Vec<&Cell> = bad.cells.iter().filter(|cell| cell.is_used).collect();
            for row in sources.rows_of(&bad, self.session.context()) {
                untraced.retain(|cell| row.cells.iter().all(|traced| traced.column != cell.column));
                message += &match values(&row.cells, &sources) {
                    Some(values) => format!("\nwhere {values}, as in {}", row.place),
                    None => format!("\nfor the values in {}", row.place),
                };
            }
            if let Some(values) = values(&untraced, &sources) {
                message += &format!("\nwhere {values}");
            }
            failure(message)
        })
    }

    /// The written call whose arguments are most like those of the one that failed. `None` if different
    /// ones are equally like it.
    fn failed_call(&self, bad: &BadValue, sources: &ColumnSources) -> Option<WrittenCall> {
        let analyzed = self.analyzed().ok()?;
        let function = bad.function.as_ref()?;
        let calls = analyzed
            .analyzer
            .written_calls(function, &analyzed.unresolved);

        let mut candidates = Vec::new();
        for call in calls.ok()? {
            let mut differences = 0;
            let mut has_same_columns = call.arguments.len() == bad.arguments.len();
            for (written, failed) in call.arguments.iter().zip(&bad.arguments) {
                let written = sources.expanded(&Ingredient::of_logical(written));
                for ingredient in written.symmetric_difference(&sources.expanded(failed)) {
                    differences += 1;
                    has_same_columns &= !matches!(ingredient, Ingredient::Column(_));
                }
            }
            if has_same_columns {
                candidates.push((differences, call));
            }
        }

        let fewest = candidates
            .iter()
            .map(|(differences, _)| *differences)
            .min()?;
        candidates.retain(|(differences, _)| *differences == fewest);
        let (_, first) = candidates.remove(0);
        let is_clear = candidates.iter().all(|(_, other)| other.text == first.text);
        // A column that a program has built has no place, and its text is none that it wrote.
        (is_clear && first.place.line > 0).then_some(first)
    }
}

/// The text of a call on one line, and where it is.
fn with_place(call: &WrittenCall) -> String {
    let mut text: String = call.text.chars().take(SHOWN_CHARACTERS).collect();
    if text.len() < call.text.len() {
        text.push('…');
    }
    format!(
        "{} at line {}, column {}",
        text.replace('\n', " "),
        call.place.line,
        call.place.column
    )
}

/// The values of `cells`, as in `fare is 12.5 and km is 0`. `None` if none has a name that the user knows.
fn values(cells: &[&Cell], sources: &ColumnSources) -> Option<String> {
    let mut values = Vec::new();
    for cell in cells.iter().take(SHOWN_COLUMNS) {
        let mut column = cell.column.clone();
        if column.starts_with("__") {
            // The optimizer has made this column. It is named only if it is another's in a wider type.
            let ingredients = sources.expanded(&[Ingredient::Column(column)]);
            match &Vec::from_iter(ingredients)[..] {
                [Ingredient::Column(source)] => column = source.clone(),
                _ => continue,
            }
        }
        // The analyzer tells columns of one name apart by a number.
        let (name, _) = column.split_once('#').unwrap_or((&column, ""));
        values.push(format!("{name} is {}", cell.shown));
    }
    (!values.is_empty()).then(|| values.join(" and "))
}
