//! The widths of a table's columns, and its lines.

use nu_ansi_term::Style;
use unicode_width::UnicodeWidthStr;

/// Text may be cut down to this width before any column is moved or dropped.
const MIN_TEXT_WIDTH: usize = 10;
/// The room for a number's point, two places and an ellipsis.
const MIN_FRACTION_WIDTH: usize = 4;
/// The space on each side of a cell, and the bar after it.
const CELL_MARGIN: usize = 3;
const NULL: &str = "NULL";

/// Some of a table's columns, side by side. A table that is too wide has several layouts, one below
/// another.
pub struct Layout {
    columns: Vec<Column>,
    /// Whether a value that is wider than its column is cut.
    is_fitted: bool,
    /// The style of borders and nulls.
    dim: Style,
}

/// Printable text, or a null.
pub type Cell = Option<String>;

/// What a table says about a column above its values.
pub struct Heading {
    pub name: String,
    pub type_name: String,
    pub is_numeric: bool,
}

/// The widths of one column.
#[derive(Clone, Copy)]
struct Column {
    /// The column's index in the whole table.
    position: usize,
    width: usize,
    /// The width below which the column is of no use.
    min_width: usize,
    /// The width of the widest part before a point, or of the widest text.
    whole_width: usize,
    /// For numbers, the room that their points and fractions get. `None` for text.
    fraction_width: Option<usize>,
}

impl Layout {
    /// As many layouts as it takes to show every column within a width of `room`. Each starts with
    /// the table's first column, if that leaves room for another.
    pub fn all(
        headings: &[Heading],
        rows: &[Vec<Cell>],
        room: Option<usize>,
        dim: Style,
    ) -> impl Iterator<Item = Self> {
        let columns: Vec<Column> = headings
            .iter()
            .enumerate()
            .map(|(position, heading)| measure(position, heading, rows))
            .collect();
        let mut next_start = Some(0);
        std::iter::from_fn(move || {
            let start = next_start.take()?;
            let layout = Self {
                columns: columns_from(start, &columns, room),
                is_fitted: room.is_some(),
                dim,
            };
            if layout.end() < columns.len() {
                next_start = Some(layout.end());
            }
            Some(layout)
        })
    }

    /// How many of the table's columns this layout and those before it show.
    pub fn end(&self) -> usize {
        self.columns.last().map_or(0, |last| last.position + 1)
    }

    /// A horizontal line, which has `crossing` between two columns.
    pub fn rule(&self, left: char, crossing: char, right: char) -> String {
        let spans: Vec<String> = self
            .columns
            .iter()
            .map(|column| "─".repeat(column.width + 2))
            .collect();
        let middle = spans.join(&crossing.to_string());
        format!("{}\n", self.dim.paint(format!("{left}{middle}{right}")))
    }

    /// A line with the text that `label` gives for each column's position.
    pub fn labels<'a>(&self, label: impl Fn(usize) -> &'a str, style: Style) -> String {
        self.line(|column| (shorten(label(column.position), column.width), style))
    }

    /// The line for a row, which has a cell for every column of the table.
    pub fn row(&self, cells: &[Cell]) -> String {
        self.line(|column| match &cells[column.position] {
            Some(value) => (self.format_value(value, column), Style::new()),
            None => (NULL.to_owned(), self.dim),
        })
    }

    /// Cuts a value to fit its column. A fraction is padded, so that the points line up.
    fn format_value(&self, value: &str, column: &Column) -> String {
        match column.fraction_width {
            Some(room) => {
                let (whole, fraction) = split_at_point(value);
                let fraction = if self.is_fitted && room > 0 {
                    shorten(fraction, room)
                } else {
                    fraction.to_owned()
                };
                format!("{whole}{fraction:<room$}")
            }
            None if self.is_fitted => shorten(value, column.width),
            None => value.to_owned(),
        }
    }

    /// A line of cells between bars. Numbers are aligned to the right, and text to the left.
    fn line(&self, cell: impl Fn(&Column) -> (String, Style)) -> String {
        let bar = self.dim.paint("│");
        let cells = self.columns.iter().map(|column| {
            let (text, style) = cell(column);
            let padding = " ".repeat(column.width.saturating_sub(text.width()));
            let text = style.paint(text);
            if column.fraction_width.is_some() {
                format!(" {padding}{text} {bar}")
            } else {
                format!(" {text}{padding} {bar}")
            }
        });
        format!("{bar}{}\n", cells.collect::<String>())
    }
}

/// The widths that a column needs for its heading and for its values in `rows`.
fn measure(position: usize, heading: &Heading, rows: &[Vec<Cell>]) -> Column {
    let mut whole_width = 0;
    let mut fraction_width = 0;
    for value in rows.iter().filter_map(|row| row[position].as_deref()) {
        let (whole, fraction) = if heading.is_numeric {
            split_at_point(value)
        } else {
            (value, "")
        };
        whole_width = whole_width.max(whole.width());
        fraction_width = fraction_width.max(fraction.len());
    }

    let type_width = heading.type_name.width().min(2 * MIN_TEXT_WIDTH);
    let label_width = heading.name.width().max(type_width).max(NULL.len());
    let width = label_width.max(whole_width + fraction_width);
    let min_width = if heading.is_numeric {
        let shortest_number = whole_width + fraction_width.min(MIN_FRACTION_WIDTH);
        shortest_number.max(label_width.min(MIN_TEXT_WIDTH))
    } else {
        MIN_TEXT_WIDTH
    };
    Column {
        position,
        width,
        min_width: min_width.min(width),
        whole_width,
        fraction_width: heading.is_numeric.then_some(fraction_width),
    }
}

/// Splits a number just before its point. A number with an exponent stays whole, so that it is
/// never cut.
fn split_at_point(number: &str) -> (&str, &str) {
    match number.find('.') {
        Some(point) if !number.contains('e') => number.split_at(point),
        _ => (number, ""),
    }
}

/// The columns from `start` on that fit into `room`, after the table's first if that fits too.
fn columns_from(start: usize, columns: &[Column], room: Option<usize>) -> Vec<Column> {
    let rest = &columns[start..];
    if start > 0 {
        let with_first = fit([&columns[..1], rest].concat(), room);
        if with_first.len() > 1 {
            return with_first;
        }
    }
    fit(rest.to_vec(), room)
}

/// Narrows the widest columns to fit into `room`, and drops the last ones if that is not enough.
fn fit(mut columns: Vec<Column>, room: Option<usize>) -> Vec<Column> {
    let Some(room) = room else {
        return columns;
    };
    let capped_width = |column: &Column, cap: usize| column.width.min(cap).max(column.min_width);
    let fits = |columns: &[Column], cap| {
        let widths = columns
            .iter()
            .map(|column| capped_width(column, cap) + CELL_MARGIN);
        widths.sum::<usize>() < room
    };

    // Keep as many columns as fit at their narrowest, and at least one.
    let fitting = (1..=columns.len())
        .take_while(|&count| fits(&columns[..count], 0))
        .count();
    columns.truncate(fitting.max(1));

    let widest_cap = (0..=room).rfind(|&cap| fits(&columns, cap)).unwrap_or(0);
    for column in &mut columns {
        column.width = capped_width(column, widest_cap);
        if let Some(fraction_width) = &mut column.fraction_width {
            *fraction_width = (*fraction_width).min(column.width - column.whole_width);
        }
    }
    columns
}

/// Cuts `text` to `width`, with an ellipsis if any of it is lost.
fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    // Joined emoji are narrower than their parts, so each prefix is measured whole.
    let prefixes = text.char_indices().map(|(end, _)| &text[..end]);
    let longest = prefixes
        .take(8 * width)
        .take_while(|prefix| prefix.width() < width)
        .last();
    format!("{}…", longest.unwrap_or(""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_fractions_narrow_before_any_column_moves() {
        let headings = [true, false, false].map(|is_numeric| Heading {
            name: "a".into(),
            type_name: "b".into(),
            is_numeric,
        });
        let values = ["1234567.123456789", "日本語です、日本語です", "x"];
        let rows = [values.map(|value| Some(value.to_owned())).to_vec()];
        let lines = |room| {
            let layouts = Layout::all(&headings, &rows, room, Style::new());
            String::from_iter(layouts.map(|layout| layout.row(&rows[0])))
        };
        assert_eq!(
            lines(None),
            "│ 1234567.123456789 │ 日本語です、日本語です │ x    │\n"
        );
        assert_eq!(lines(Some(38)), "│ 1234567.123… │ 日本語です…  │ x    │\n");
        assert_eq!(
            lines(Some(28)),
            "│ 1234567.12… │ 日本語で…  │\n│ 1234567.123456789 │ x    │\n"
        );
    }
}
