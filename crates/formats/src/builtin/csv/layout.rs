//! The separator, the header and the start of the data, found from the head of one file.

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use arrow_schema::Schema;

use super::{
    Flavor,
    dialect::{Dialect, Escaping},
    doubts::{self, Choice, Habits},
    foot,
    head::{HEAD_BYTES, Head, Row, choose_dialect, is_comment},
    header::{self, Verdict},
    options::{CsvOptions, ShortRows},
    titles,
};
use crate::{
    Error, Result,
    lines::{self, TextFile, Window},
    schema::{match_names, unique_names},
};

/// How one file is laid out: its dialect, its columns and where its records lie.
#[derive(Debug)]
pub(super) struct Layout {
    pub dialect: Dialect,
    /// The columns' names. Empty for a file with no rows at all.
    pub names: Vec<String>,
    pub has_header: bool,
    /// The byte with which the user says that comments start.
    pub comment_mark: Option<u8>,
    /// Whether rows may end in a separator.
    pub has_trailing_delimiter: bool,
    pub padding: Padding,
    /// The number of lines above the table that are not blank, if those were detected.
    pub title_rows: usize,
    /// Whether the user has left it open how quotes are escaped.
    pub may_have_backslashes: bool,
    pub habits: Habits,
    /// The offset of the first record, after any title, header and row of units.
    pub data_start: u64,
    /// The offset of the last lines that are left out, or else `u64::MAX`.
    pub data_end: u64,
    /// The number of lines that are left out from there on.
    pub skipped_last_lines: usize,
    /// What to do about a last row of totals.
    pub totals: Choice,
    /// The header's line, if no record could be the same. Files that were joined end to end repeat
    /// it.
    header: Option<Vec<u8>>,
}

/// Which rows with too few fields get nulls for the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Padding {
    None,
    /// Those that do not look like a remark or a cut last line, because the head has no row with fewer
    /// than `least` fields.
    Usual {
        least: usize,
    },
    All,
}

/// The rows of a file's head, with what it takes to ask the user about one of them.
struct Top<'a> {
    file: &'a TextFile,
    options: &'a CsvOptions,
    window: Window,
    dialect: Dialect,
}

impl Layout {
    /// The layout of `file`, which is remembered for its other splits. `given` is the user's
    /// schema, if there is one.
    pub fn of(
        flavor: Flavor,
        file: &TextFile,
        options: &CsvOptions,
        given: Option<&Schema>,
    ) -> Result<Arc<Self>> {
        /// Inference may try again with backslashes, and that layout is remembered apart.
        struct WithBackslashes(Arc<Layout>);

        let detect = || Self::detect(flavor, file, options, given);
        if options.escape != Some(Escaping::Backslash) {
            return file.source().memo(detect);
        }
        let memo = file
            .source()
            .memo(|| Ok(WithBackslashes(Arc::new(detect()?))))?;
        Ok(memo.0.clone())
    }

    /// Whether a `line` with so many `fields` is a comment that does not fit the table.
    #[inline]
    pub fn is_comment(&self, line: &[u8], fields: usize) -> bool {
        let may_be_record = match self.padding {
            Padding::None => fields == self.names.len(),
            _ => fields == self.names.len() || line.get(1) != Some(&b' '),
        };
        is_comment(line, fields) && (!may_be_record || self.habits.starts_typed())
    }

    /// Whether `line` repeats the header.
    #[inline]
    pub fn is_header_again(&self, line: &[u8]) -> bool {
        self.header
            .as_ref()
            .is_some_and(|header| header == without_byte_order_mark(line))
    }

    fn detect(
        flavor: Flavor,
        file: &TextFile,
        options: &CsvOptions,
        given: Option<&Schema>,
    ) -> Result<Self> {
        let mut window = file.window(file.start(), file.start() + HEAD_BYTES)?;
        let Head {
            dialect, mut rows, ..
        } = read_head(flavor, &mut window, options)?;
        let top = Top {
            file,
            options,
            window,
            dialect,
        };
        let data_end = match options.table.skip_last_lines {
            0 => u64::MAX,
            count => foot::start_of_last_lines(file, dialect.delimiter, count)?,
        };
        rows.retain(|row| top.offset_of(row.start) < data_end);
        let title_rows = match options.table.skip_lines {
            None => titles::title_rows(&rows),
            Some(_) => 0,
        };

        let mut layout = Self {
            dialect: Dialect {
                is_verbatim: options.verbatim,
                ..dialect
            },
            names: Vec::new(),
            has_header: false,
            comment_mark: options.comment_mark(),
            has_trailing_delimiter: false,
            padding: Padding::None,
            title_rows,
            may_have_backslashes: options.escape.is_none() && dialect.escaping == Escaping::Quote,
            habits: Habits::default(),
            data_start: top.window.offset(),
            data_end,
            skipped_last_lines: options.table.skip_last_lines,
            totals: options.table.totals_row,
            header: None,
        };
        if let Some((first, body)) = rows[title_rows..].split_first() {
            layout.find_columns(&top, first, top.records(first, body), given)?;
            if options.table.header.is_none() && layout.has_header {
                top.check_no_title_recurs(first, body)?;
            }
        }
        Ok(layout)
    }

    /// Settles the header and the columns of a table that starts with the row `first`.
    fn find_columns(
        &mut self,
        top: &Top,
        first: &Row,
        mut body: Vec<Row>,
        given: Option<&Schema>,
    ) -> Result<()> {
        let options = top.options;
        // The first row must be valid text, since it may name the columns.
        top.file.text(top.line(first), top.offset_of(first.start))?;
        let start = first.start;
        let line = top.line(first);

        let mut first = first.clone();
        let has_row_names = options.row_names.unwrap_or_else(|| {
            options.table.header != Some(false)
                && !first.has_typed()
                && header::has_row_names(&first, &body, self.dialect.delimiter)
        });
        if has_row_names {
            first.cells.insert(0, Vec::new());
        }

        // A given schema is matched by name if the first row has any of its names, and otherwise by
        // position.
        let mut names: Vec<String> = first
            .cells
            .iter()
            .map(|cell| String::from_utf8_lossy(cell).trim().to_owned())
            .collect();
        let has_given_name = given.is_some_and(|given| adopt_given_names(&mut names, given));
        if let Some(given) = given
            && options.verbatim
            && options.table.header == Some(true)
        {
            adopt_by_position(&mut names, given);
        }
        let is_by_name = has_given_name && options.table.header != Some(false);
        let by_position = if is_by_name { None } else { given };
        self.has_header = match options.table.header {
            Some(has_header) => has_header,
            None if is_by_name || has_row_names => true,
            None => top.is_header(&first, &body, by_position)?,
        };

        let mut data_start = start;
        if self.has_header {
            let extra_rows = top.extra_rows(&first, &body)?;
            data_start = body[..extra_rows].last().unwrap_or(&first).end;
            if let Some(lower) = body[..extra_rows].first() {
                name_the_unnamed(&mut names, lower);
            }
            body.drain(..extra_rows);
            if header::names_typed_column(&first, &body) {
                self.header = Some(line.to_vec());
            }
        }
        self.data_start = top.offset_of(data_start);
        if options.table.header.is_none() {
            top.check_is_one_table(&first, &body)?;
        }

        let mut width = table_width(&first, &body, self.has_header);
        self.padding = padding(options, &body, width, self.has_header);
        if self.padding == Padding::All && !self.has_header {
            width = body
                .iter()
                .map(|row| row.cells.len())
                .fold(width, usize::max);
        }
        let ends_in_delimiter =
            |row: &Row| row.cells.len() == width + 1 && row.used_width() <= width;
        self.has_trailing_delimiter =
            width < first.cells.len() || (!body.is_empty() && body.iter().all(ends_in_delimiter));
        names.resize(width, String::new());
        self.names = column_names(names, self.has_header, by_position, options.min_columns)?;

        if !self.has_header {
            body.insert(0, first);
        }
        self.habits = Habits::of(&body, width, top.window.is_last());
        Ok(())
    }
}

impl Top<'_> {
    fn offset_of(&self, position: usize) -> u64 {
        self.window.offset() + position as u64
    }

    fn line(&self, row: &Row) -> &[u8] {
        &self.window.bytes()[row.start..row.end - 1]
    }

    /// Gives a question for the user the line of `row`.
    fn ask(&self, row: &Row, question: Error) -> Error {
        self.file.locate(question, self.offset_of(row.start))
    }

    /// The number of lines above `row`, as the option `skip_lines` counts them.
    fn lines_above(&self, row: &Row) -> u64 {
        self.ask(row, Error::refused("")).line().unwrap_or(1) - 1
    }

    /// The rows of `body` that are neither comments nor repeats of `first`.
    fn records(&self, first: &Row, body: &[Row]) -> Vec<Row> {
        let is_record = |row: &&Row| {
            !row.may_be_comment && without_byte_order_mark(self.line(row)) != self.line(first)
        };
        body.iter().filter(is_record).cloned().collect()
    }

    /// Whether `first` is a header. `by_position` is a schema of the user's that has none of its names.
    fn is_header(&self, first: &Row, body: &[Row], by_position: Option<&Schema>) -> Result<bool> {
        if self.options.table.skip_lines.is_none() && titles::is_lone_title(first, body) {
            let names = body
                .iter()
                .take_while(|row| row.filled() < 2 || !row.has_typed());
            let fullest = names.min_by_key(|row| Reverse(row.filled()));
            let why = format!(
                "this row may be a title or the header; set the option skip_lines={} or header=true",
                self.lines_above(fullest.unwrap_or(&body[0]))
            );
            return Err(self.ask(first, Error::refused(why)));
        }

        let (verdict, subject) = match by_position {
            Some(given) => (
                header::judge_under_schema(first, body, given.fields()),
                "this row has none of the schema's names, and",
            ),
            None => (header::judge(first, body), "this row"),
        };
        if verdict == Verdict::Doubtful {
            let why =
                format!("{subject} may be a header or data; set the option header=true or false");
            return Err(self.ask(first, Error::refused(why)));
        }
        Ok(verdict == Verdict::Header)
    }

    /// How many rows at the start of `body` belong to the `header`.
    fn extra_rows(&self, header: &Row, body: &[Row]) -> Result<usize> {
        match (
            self.options.table.units_row,
            header::extra_rows(header, body),
        ) {
            (Choice::Keep, _) | (Choice::Fail, None) => Ok(0),
            (Choice::Skip, None) => Ok(body.first().map_or(0, |row| usize::from(!row.has_typed()))),
            (Choice::Fail, Some(extra)) if !extra.are_certain => {
                let advice = format!(
                    ", or skip_lines={} if it is the header",
                    self.lines_above(&body[extra.count - 1])
                );
                Err(self.ask(&body[extra.count - 1], doubts::question("units", &advice)))
            }
            (_, Some(extra)) => Ok(extra.count),
        }
    }

    /// Fails if another table starts among the `records` that follow the row `first`.
    fn check_is_one_table(&self, first: &Row, records: &[Row]) -> Result<()> {
        let rows = [std::slice::from_ref(first), records].concat();
        match titles::second_table(&rows) {
            Some(position) => self.ask_about_table(&rows[position], &rows[position]),
            None => Ok(()),
        }
    }

    /// Fails if the `header` comes again in `body` under a title, which would be taken for a record.
    fn check_no_title_recurs(&self, header: &Row, body: &[Row]) -> Result<()> {
        let is_titled_table = |pair: &&[Row]| {
            pair[0].filled() == 1
                && pair[0].follows_blank
                && header.filled() > 1
                && pair[1].cells == header.cells
        };
        match body.windows(2).find(is_titled_table) {
            Some(pair) => self.ask_about_table(&pair[0], &pair[1]),
            None => Ok(()),
        }
    }

    /// The question about a second table that has this `header`, and starts with the row `first`.
    fn ask_about_table(&self, first: &Row, header: &Row) -> Result<()> {
        let start = self.offset_of(first.start);
        let why = format!(
            "this looks like the header of a second table; set the option skip_lines={} to read it, \
             skip_last_lines={} to read the first, or header=true to read all as one",
            self.lines_above(header),
            foot::lines_from(self.file, self.dialect.delimiter, start)?
        );
        Err(self.ask(header, Error::refused(why)))
    }
}

/// Takes the names that a header lacks from the `lower` row of it.
fn name_the_unnamed(names: &mut [String], lower: &Row) {
    for (name, cell) in names.iter_mut().zip(&lower.cells) {
        if name.is_empty() {
            *name = String::from_utf8_lossy(cell).into_owned();
        }
    }
}

/// Which rows of a table of this `width` are padded, given the `records` in its head.
fn padding(options: &CsvOptions, records: &[Row], width: usize, has_header: bool) -> Padding {
    let widths = records.iter().map(|row| row.cells.len());
    let short_rows = widths.clone().filter(|&fields| fields < width).count();
    // The last row may have been cut, so it does not count here.
    let least = widths.take(records.len().max(2) - 1).min().unwrap_or(width);
    // Under a header of several names, rows of one field each have another delimiter.
    let are_separated = records.iter().any(|row| row.cells.len() > 1);
    let are_most_short = has_header && are_separated && 2 * short_rows > records.len();
    match options.short_rows {
        Some(ShortRows::Pad) => Padding::All,
        None if are_most_short && records.len() > 1 => Padding::Usual { least },
        _ => Padding::None,
    }
}

/// Moves `window` past the lines that are skipped, and parses at least three rows from there, if
/// the file has as many.
fn read_head(flavor: Flavor, window: &mut Window, options: &CsvOptions) -> Result<Head> {
    window.fill()?;
    let mut declared = None;
    let mut lines_to_skip = options.table.skip_lines.unwrap_or(0);

    // A first line such as `sep=;` declares the delimiter.
    if let [b's', b'e', b'p', b'=', delimiter, b'\n' | b'\r', ..] = window.bytes()
        && delimiter.is_ascii()
        && !b"\r\n\"".contains(delimiter)
    {
        declared = Some(*delimiter);
        lines_to_skip = lines_to_skip.max(1);
    }
    skip_lines(window, lines_to_skip)?;
    match options.comment_mark() {
        Some(mark) => {
            while window.bytes().first() == Some(&mark) {
                skip_lines(window, 1)?;
            }
        }
        None if options.table.skip_lines.is_none() => skip_comment_block(window)?,
        None => {}
    }

    let max_columns = options.max_columns;
    loop {
        let head = choose_dialect(flavor, window.bytes(), declared, options);
        let is_too_wide = |row: &Row| row.cells.len() > max_columns;
        if head.rows.iter().take(3).any(is_too_wide) {
            return Err(Error::refused(format!(
                "it has over {max_columns} columns; raise the option max_columns"
            )));
        }
        if head.rows.len() >= 3 || window.is_last() {
            return Ok(head);
        }
        window.fill()?;
    }
}

fn skip_lines(window: &mut Window, mut count: usize) -> Result<()> {
    while count > 0 && !window.bytes().is_empty() {
        match lines::first_line(window.bytes()) {
            Some(length) => {
                window.consume(length);
                count -= 1;
            }
            None => window.consume(window.bytes().len()),
        }
        if window.bytes().is_empty() {
            window.fill()?;
        }
    }
    Ok(())
}

/// Moves `window` to the last line of a block of comments at its start, which may be longer than a head.
/// That line may be the header. A file of nothing but such lines is left alone.
fn skip_comment_block(window: &mut Window) -> Result<()> {
    let mut last_comment = 0;
    let mut position = 0;
    loop {
        let rest = &window.bytes()[position..];
        match lines::first_line(rest) {
            Some(length) if is_comment(rest[..length].trim_ascii_end(), 0) => {
                last_comment = position;
                position += length;
            }
            Some(_) => break,
            None if window.is_last() || !rest.starts_with(b"#") && !rest.is_empty() => {
                return Ok(());
            }
            None => {
                window.fill()?;
            }
        }
    }
    window.consume(last_comment);
    Ok(())
}

/// Respells each name in `header` that matches a column of the `given` schema as the schema spells
/// it. Returns whether any matched.
fn adopt_given_names(header: &mut [String], given: &Schema) -> bool {
    let given_names = given.fields().iter().map(|field| &**field.name());
    let positions = match_names(&unique_names(header.iter().cloned()), given_names.clone());
    for (position, name) in positions.iter().zip(given_names) {
        if let Some(position) = *position {
            header[position] = name.to_owned();
        }
    }
    positions.iter().any(Option::is_some)
}

/// Gives each column in `header` that the `given` schema lacks the schema's name for its position, unless
/// another column has that name.
fn adopt_by_position(header: &mut [String], given: &Schema) {
    let own_names: HashSet<String> = header.iter().cloned().collect();
    let given_names: HashSet<&String> = given.fields().iter().map(|field| field.name()).collect();
    for (name, field) in header.iter_mut().zip(given.fields()) {
        if !given_names.contains(name) && !own_names.contains(field.name()) {
            name.clone_from(field.name());
        }
    }
}

/// The number of columns. An unnamed last column that is empty throughout is a trailing separator,
/// and does not count.
fn table_width(first: &Row, body: &[Row], has_header: bool) -> usize {
    let width = first.cells.len();
    let lacks_last = |row: &Row| row.used_width() < width;
    if has_header && width > 1 && lacks_last(first) && body.iter().all(lacks_last) {
        width - 1
    } else {
        width
    }
}

/// Names the columns, of which `first_row` has one cell each. `by_position` is a schema of the
/// user's that is not matched by name.
fn column_names(
    first_row: Vec<String>,
    has_header: bool,
    by_position: Option<&Schema>,
    min_columns: Option<usize>,
) -> Result<Vec<String>> {
    let width = first_row.len();
    let may_lack_columns = !has_header && min_columns.is_some_and(|least| least <= width);
    match by_position.map(Schema::fields) {
        Some(given) if given.len() == width || (given.len() > width && may_lack_columns) => {
            Ok(given[..width]
                .iter()
                .map(|field| field.name().clone())
                .collect())
        }
        Some(given) if !has_header => Err(Error::refused(format!(
            "it has {width} columns and no header, and the schema has {}",
            given.len()
        ))),
        _ if has_header => Ok(unique_names(first_row)),
        _ => Ok(unique_names(vec![String::new(); width])),
    }
}

#[inline]
fn without_byte_order_mark(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}
