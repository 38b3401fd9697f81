//! The widths of a table's columns, and its lines.

use nu_ansi_term::Style;
use unicode_width::UnicodeWidthStr;

/// Text may be cut down to this before any column is moved or dropped.
const NARROWEST: usize = 10;
/// A number's point, two places and an ellipsis.
const SHORTEST_FRACTION: usize = 4;
const NULL: &str = "NULL";

/// Printable text, or a null.
pub type Cell = Option<String>;

/// A column's name and type, and whether it holds numbers.
pub struct Heading(pub String, pub String, pub bool);

/// Some of the columns, side by side.
pub struct Layout {
    columns: Vec<Column>,
    is_fitted: bool,
    dim: Style,
}

#[derive(Clone, Copy)]
struct Column {
    position: usize,
    width: usize,
    /// For numbers, the room that their points and fractions get.
    fraction: Option<usize>,
    /// The widest part before a point, and the width below which it is no use.
    whole: usize,
    least: usize,
}

impl Layout {
    /// As many as it takes to show every column within `room`. Each starts with the first column,
    /// if that leaves room.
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
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let start = next?;
            let fitted = |columns: Vec<Column>| room.into_iter().fold(columns, fit);
            let with_first =
                (start > 0).then(|| fitted([&columns[..1], &columns[start..]].concat()));
            let shown = with_first
                .filter(|shown| shown.len() > 1)
                .unwrap_or_else(|| fitted(columns[start..].to_vec()));
            next = shown
                .last()
                .map(|last| last.position + 1)
                .filter(|next| *next < columns.len());
            Some(Self {
                columns: shown,
                is_fitted: room.is_some(),
                dim,
            })
        })
    }

    /// How many of all the columns it and those before it show.
    pub fn reach(&self) -> usize {
        self.columns.last().map_or(0, |last| last.position + 1)
    }

    /// With its left end, its crossings and its right end.
    pub fn rule(&self, joints: &str) -> String {
        let joints: Vec<String> = joints.chars().map(String::from).collect();
        let spans: Vec<String> = self
            .columns
            .iter()
            .map(|column| "─".repeat(column.width + 2))
            .collect();
        format!(
            "{}\n",
            self.dim
                .paint([&*joints[0], &spans.join(&joints[1]), &joints[2]].concat())
        )
    }

    pub fn labels<'a>(&self, label: impl Fn(usize) -> &'a str, style: Style) -> String {
        self.line(|column| (shorten(label(column.position), column.width), style))
    }

    pub fn row(&self, cells: &[Cell]) -> String {
        self.line(|column| match (&cells[column.position], column.fraction) {
            (None, _) => (NULL.to_owned(), self.dim),
            (Some(number), Some(room)) => {
                let (whole, fraction) = split(number);
                let fraction = if self.is_fitted && room > 0 {
                    shorten(fraction, room)
                } else {
                    fraction.to_owned()
                };
                (format!("{whole}{fraction:<room$}"), Style::new())
            }
            (Some(text), None) => (
                if self.is_fitted {
                    shorten(text, column.width)
                } else {
                    text.clone()
                },
                Style::new(),
            ),
        })
    }

    fn line(&self, cell: impl Fn(&Column) -> (String, Style)) -> String {
        let bar = self.dim.paint("│");
        let cells = self.columns.iter().map(|column| {
            let (text, style) = cell(column);
            let padding = " ".repeat(column.width.saturating_sub(text.width()));
            let text = style.paint(text);
            if column.fraction.is_some() {
                format!(" {padding}{text} {bar}")
            } else {
                format!(" {text}{padding} {bar}")
            }
        });
        format!("{bar}{}\n", cells.collect::<String>())
    }
}

fn measure(
    position: usize,
    Heading(name, kind, is_numeric): &Heading,
    rows: &[Vec<Cell>],
) -> Column {
    let cells = rows.iter().filter_map(|row| row[position].as_deref());
    let parts = cells.map(|cell| if *is_numeric { split(cell) } else { (cell, "") });
    let (whole, fraction) = parts.fold((0, 0), |(a, b), (whole, fraction)| {
        (whole.width().max(a), fraction.len().max(b))
    });
    let label = name
        .width()
        .max(kind.width().min(2 * NARROWEST))
        .max(NULL.len());
    let least = if *is_numeric {
        (whole + fraction.min(SHORTEST_FRACTION)).max(label.min(NARROWEST))
    } else {
        NARROWEST
    };
    let width = label.max(whole + fraction);
    Column {
        position,
        width,
        fraction: is_numeric.then_some(fraction),
        whole,
        least: least.min(width),
    }
}

/// Before and from its point. One with an exponent is never cut.
fn split(number: &str) -> (&str, &str) {
    number.split_at(
        number
            .find('.')
            .filter(|_| !number.contains('e'))
            .unwrap_or(number.len()),
    )
}

/// Narrows the widest columns, and drops the last ones if that is not enough.
fn fit(mut columns: Vec<Column>, room: usize) -> Vec<Column> {
    let capped = |column: &Column, cap: usize| column.width.min(cap).max(column.least);
    let fits = |columns: &[Column], cap| {
        columns
            .iter()
            .map(|column| capped(column, cap) + 3)
            .sum::<usize>()
            < room
    };
    columns.truncate(
        (1..=columns.len())
            .take_while(|&count| fits(&columns[..count], 0))
            .count()
            .max(1),
    );
    let cap = (0..=room).rfind(|&cap| fits(&columns, cap)).unwrap_or(0);
    for column in &mut columns {
        column.width = capped(column, cap);
        column.fraction = column
            .fraction
            .map(|fraction| fraction.min(column.width - column.whole));
    }
    columns
}

fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    // Joined emoji are narrower than their parts, so each start is measured whole.
    let ends = text.char_indices().map(|(end, _)| end).take(8 * width);
    format!(
        "{}…",
        &text[..ends
            .take_while(|&end| text[..end].width() < width)
            .last()
            .unwrap_or(0)]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_fractions_narrow_before_any_column_moves() {
        let headings =
            [true, false, false].map(|is_numeric| Heading("a".into(), "b".into(), is_numeric));
        let rows = [["1234567.123456789", "日本語です、日本語です", "x"]
            .map(|cell| Some(cell.to_owned()))
            .to_vec()];
        let lines = |room| {
            String::from_iter(
                Layout::all(&headings, &rows, room, Style::new())
                    .map(|layout| layout.row(&rows[0])),
            )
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
