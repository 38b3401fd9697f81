//! Whether the first row of a table is its header, and whether that takes more than one row.

use std::collections::HashSet;

use arrow_schema::{FieldRef, Fields};

use super::head::Row;
use crate::cells::{notation, numbers};

/// The most rows of units, questions or other remarks that may stand under a header.
const MAX_EXTRA_ROWS: usize = 4;
/// The units that are written without brackets, and the types that some exports give instead.
const UNITS: &str = "% ‰ ° °c °f $ € £ ¥ # eur usd gbp chf mm cm m km mi ft in mg g kg t lb lbs \
                     oz ml l ns ms s sec min h hr hours days years yr m/s km/h mph m2 m3 m² m³ \
                     w kw kwh v mv a hz pa hpa kpa bar ppm db deg degc pcs count units unit \
                     int integer float double number numeric date yyyy-mm-dd";

/// What the first row of a table is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Header,
    Data,
    /// It may be either, and the user must say.
    Doubtful,
}

/// Judges `first` by how it differs from the `body` beneath it.
pub(super) fn judge(first: &Row, body: &[Row]) -> Verdict {
    if names_typed_column(first, body) {
        return Verdict::Header;
    }
    let columns = 0..first.cells.len();
    let is_typed = |&column: &usize| notation::is_typed(&first.cells[column]);
    let typed: Vec<usize> = columns.clone().filter(is_typed).collect();
    if typed.is_empty() {
        return judge_text(first, body);
    }

    let is_date_above_numbers = |&column: &usize| {
        let is_no_date = |value: &[u8]| notation::is_number(value) && !notation::is_date(value);
        notation::is_date(&first.cells[column]) && Row::are_all(body, column, is_no_date)
    };
    let is_name_above_values = |&column: &usize| {
        let cell = &*first.cells[column];
        is_name(cell)
            && are_mostly(body, column, notation::is_typed)
            && Row::values(body, column).all(|value| value != cell)
    };
    let names = columns.filter(is_name_above_values).count();
    if names > 1 || typed.iter().any(is_date_above_numbers) {
        return Verdict::Header;
    }
    match judge_numbers(first, body, &typed) {
        Verdict::Data if names == 1 => Verdict::Doubtful,
        verdict => verdict,
    }
}

/// Judges a first row that has none of the `given` names.
pub(super) fn judge_under_schema(first: &Row, body: &[Row], given: &Fields) -> Verdict {
    let is_misfit = |(cell, field): (&Vec<u8>, &FieldRef)| {
        !field.data_type().is_string() && !notation::is_null(cell)
    };
    if first.has_typed() || first.used_width() > given.len() {
        judge(first, body)
    } else if first.cells.iter().zip(given).any(is_misfit) {
        Verdict::Header
    } else {
        Verdict::Doubtful
    }
}

/// Whether `first` has a name above a column in which `body` has only values.
pub(super) fn names_typed_column(first: &Row, body: &[Row]) -> bool {
    names_of_typed_columns(first, body).next().is_some()
}

/// The columns in which `row` has a name and `body` has only values.
pub(super) fn names_of_typed_columns(row: &Row, body: &[Row]) -> impl Iterator<Item = usize> {
    (0..row.cells.len())
        .filter(|&column| is_name(&row.cells[column]) && Row::are_typed(body, column))
}

/// Dashes, dots and stars are no names, since they often stand for a missing value.
fn is_name(cell: &[u8]) -> bool {
    !notation::is_null(cell)
        && !notation::is_typed(cell)
        && !cell.iter().all(|byte| b"-.*".contains(byte))
}

/// Whether at least four in five values of a column pass `test`.
fn are_mostly(rows: &[Row], column: usize, test: impl Fn(&[u8]) -> bool) -> bool {
    let values = Row::values(rows, column);
    let passing = values.clone().filter(|value| test(value)).count();
    passing > 0 && 5 * passing >= 4 * values.count()
}

/// Judges a first row of text. It is a header unless its cells come again beneath it, or one of them is an
/// address or a code of the same form as all the others.
fn judge_text(first: &Row, body: &[Row]) -> Verdict {
    let mut has_usual_form = false;
    let mut repeated = 0;
    for (column, cell) in first.cells.iter().enumerate() {
        if !is_name(cell) {
            continue;
        }
        let form = form_of(cell);
        let digits = cell.iter().filter(|byte| byte.is_ascii_digit()).count();
        let is_code = digits >= 3 && Row::are_all(body, column, |value| form_of(value) == form);
        let is_like = |value: &[u8]| value.len() == cell.len() && value.get(..4) == cell.get(..4);
        let is_in_series = cell.len() > 4 && body.len() > 1 && Row::are_all(body, column, is_like);
        let is_among_addresses = is_address(cell) && Row::are_all(body, column, is_address);
        if is_among_addresses && body.len() >= 3 {
            return Verdict::Data;
        }
        has_usual_form |= is_code || is_in_series || is_among_addresses;
        repeated += usize::from(Row::values(body, column).any(|value| value == cell));
    }
    let is_mostly_repeated =
        repeated > 0 && 2 * repeated >= first.filled() && first.cells.len() > 1;
    if is_mostly_repeated && repeated >= 3 {
        Verdict::Data
    } else if is_mostly_repeated || has_usual_form {
        Verdict::Doubtful
    } else {
        Verdict::Header
    }
}

/// `text` with each digit as `9`, and each letter as `a`.
fn form_of(text: &[u8]) -> Vec<u8> {
    let class = |&byte: &u8| match byte {
        b'0'..=b'9' => b'9',
        b'a'..=b'z' | b'A'..=b'Z' => b'a',
        other => other,
    };
    text.iter().map(class).collect()
}

/// Whether `text` is an email address or a URL.
fn is_address(text: &[u8]) -> bool {
    let is_email = text.iter().skip(1).any(|&byte| byte == b'@') && text.contains(&b'.');
    (is_email || text.starts_with(b"http://") || text.starts_with(b"https://"))
        && !text.contains(&b' ')
}

/// Judges a first row whose `typed` columns may be labelled by years or other numbers.
fn judge_numbers(first: &Row, body: &[Row], typed: &[usize]) -> Verdict {
    let Some(labels) = numbers_in(first, typed) else {
        return Verdict::Data;
    };
    let is_ordered = is_strictly_ordered(&labels);
    let is_year = |text: &[u8]| numbers::integer(text).is_some_and(|n| (1800..2100).contains(&n));
    let is_year_above_others = |&column: &usize| {
        let values = Row::values(body, column);
        let years = values.clone().filter(|value| is_year(value)).count();
        is_year(&first.cells[column]) && (years == 0 || 3 * years < values.count())
    };
    let is_above_fractions = |&column: &usize| {
        let has_mark = |text: &[u8]| memchr::memchr2(b'.', b',', text).is_some();
        !has_mark(&first.cells[column]) && Row::are_all(body, column, has_mark)
    };
    if typed.iter().all(is_year_above_others) {
        return match labels.len() {
            _ if body.len() >= 10 && typed.iter().all(is_above_fractions) => Verdict::Header,
            1 | 2 if body.is_empty() && !is_ordered => Verdict::Data,
            1 | 2 if !is_ordered => Verdict::Doubtful,
            _ => Verdict::Header,
        };
    }
    if body.is_empty() {
        return Verdict::Data;
    }

    let is_above_text = |&column: &usize| Row::are_all(body, column, is_name);
    let is_even = is_ordered
        && labels
            .windows(3)
            .all(|run| run[1] - run[0] == run[2] - run[1]);
    let counts_from = |start: f64| (0..labels.len()).all(|n| labels[n] == start + n as f64);
    let is_numbering = counts_from(0.0) || counts_from(1.0);

    // A header leaves the corner above the rows' labels empty.
    if first.cells[0].is_empty() && Row::values(body, 0).count() == body.len() {
        if is_numbering || (is_ordered && labels.len() >= 3) {
            return Verdict::Header;
        } else if is_ordered {
            return Verdict::Doubtful;
        }
    }
    // This is how pandas names columns that have no names.
    let is_unlike = |column| is_above_text(column) || is_above_fractions(column);
    if counts_from(0.0) && labels.len() == first.cells.len() && typed.iter().any(is_above_text) {
        return Verdict::Header;
    }
    if body.len() > 1 && is_ordered && typed.iter().all(is_unlike) {
        return if is_even && labels.len() >= 3 {
            Verdict::Header
        } else {
            Verdict::Doubtful
        };
    }
    if body.len() > 2 && typed.iter().all(is_above_text) {
        return Verdict::Doubtful;
    }

    let is_ordered_too =
        |row: &&Row| numbers_in(row, typed).is_some_and(|n| is_strictly_ordered(&n));
    let ordered_rows = body.iter().filter(is_ordered_too).count();
    let is_beside_name = first.cells.iter().any(|cell| is_name(cell));
    let is_scale = match labels.len() {
        ..3 => false,
        3 => counts_from(0.0) || (is_numbering && is_beside_name),
        4 | 5 => is_even,
        _ => is_even || (is_ordered && ordered_rows == 0),
    };
    if is_scale && 2 * ordered_rows < body.len() {
        Verdict::Doubtful
    } else {
        Verdict::Data
    }
}

/// The numbers that `row` has in these `columns`. `None` unless each has a plain one.
fn numbers_in(row: &Row, columns: &[usize]) -> Option<Vec<f64>> {
    let number = |&column: &usize| lexical_core::parse(row.cells.get(column)?).ok();
    columns.iter().map(number).collect()
}

/// Whether there are several `numbers`, which only rise or only fall.
fn is_strictly_ordered(numbers: &[f64]) -> bool {
    numbers.len() > 1 && (numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b))
}

/// The rows that stand between a header and its data.
pub(super) struct ExtraRows {
    pub count: usize,
    /// Whether they cannot be data, so that the user need not be asked.
    pub are_certain: bool,
}

/// Finds rows of units, survey questions or further names at the start of `body`.
pub(super) fn extra_rows(header: &Row, body: &[Row]) -> Option<ExtraRows> {
    let doubtful = |count| {
        Some(ExtraRows {
            count,
            are_certain: false,
        })
    };
    // Qualtrics puts the questions under the names, and its own ids under those.
    let is_import_id = |cell: &Vec<u8>| cell.get(2..10) == Some(b"ImportId");
    if body
        .get(1)
        .is_some_and(|row| row.cells.iter().all(is_import_id))
    {
        return Some(ExtraRows {
            count: 2,
            are_certain: true,
        });
    }

    let (second, rest) = body.split_first()?;
    // SurveyMonkey puts `Response` or the choices under the questions, and nothing above the ids.
    let is_response = |cell: &Vec<u8>| matches!(&cell[..], b"Response" | b"Open-Ended Response");
    if second.cells[0].is_empty() && second.cells.iter().any(is_response) {
        return Some(ExtraRows {
            count: 1,
            are_certain: true,
        });
    }

    let without_values = body.iter().take_while(|row| !row.has_typed()).count();
    if without_values <= MAX_EXTRA_ROWS {
        let (rows, rest) = body.split_at(without_values);
        if let Some(last) = rows.iter().rposition(|row| is_units(row, rest)) {
            return doubtful(last + 1);
        }
    }
    if completes_header(header, second, rest) {
        return doubtful(1);
    }
    None
}

/// Whether `row` has units, dashes or different words above the columns in which `body` has only
/// values. One word throughout, such as `unknown`, is data.
fn is_units(row: &Row, body: &[Row]) -> bool {
    let is_above_values = |(column, cell): &(usize, &Vec<u8>)| {
        !notation::is_null(cell) && Row::are_typed(body, *column)
    };
    let words: Vec<String> = row
        .cells
        .iter()
        .enumerate()
        .filter(is_above_values)
        .map(|(_, cell)| String::from_utf8_lossy(cell).to_lowercase())
        .collect();
    let is_unit = |word: &String| {
        word.starts_with(['(', '[', '{'])
            || word.ends_with('?') && word.len() > 1
            || UNITS.split(' ').any(|unit| unit == word)
    };
    let words_differ = words.iter().any(|word| *word != words[0]);
    let is_dashes = !words.is_empty() && row.cells.iter().flatten().all(|&byte| byte == b'-');
    words_differ || is_dashes || words.iter().any(is_unit)
}

/// Whether `second` is the lower half of a header, and names columns that `header` leaves unnamed.
fn completes_header(header: &Row, second: &Row, body: &[Row]) -> bool {
    let lacks_label = second.cells[0].is_empty() && Row::values(body, 0).count() == body.len();
    let pairs = header.cells.iter().zip(&second.cells).skip(1);
    let fills_gap = pairs
        .clone()
        .any(|(upper, lower)| upper.is_empty() && !lower.is_empty());
    if second.has_typed() {
        fills_gap && judge(second, body) == Verdict::Header && !body.is_empty()
    } else {
        fills_gap && !body.is_empty() && (lacks_label || names_typed_column(second, body))
    }
}

/// Whether each row of `body` starts with a name of its own that `header` has no field for, as R
/// writes a table.
///
/// Between commas, such a row may also hold one value with a comma in it, like `9,50`.
pub(super) fn has_row_names(header: &Row, body: &[Row], delimiter: u8) -> bool {
    let width = header.cells.len() + 1;
    let names: HashSet<&[u8]> = Row::values(body, 0).collect();
    if body.is_empty()
        || names.len() < body.len()
        || header.used_width() < header.cells.len()
        || body.iter().any(|row| row.cells.len() != width)
        || body.iter().all(|row| row.used_width() < width)
    {
        return false;
    }
    if header.starts_with_quote && body.iter().all(|row| row.starts_with_quote) {
        return true;
    }

    let is_whole = |column| Row::are_all(body, column, |text| numbers::integer(text).is_some());
    // What follows a comma in `9,50` or `1,200.50`.
    let is_rest_of_number = |text: &[u8]| {
        let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        digits == text.len() || digits == 3
    };
    let may_be_cut_in_two = |column: usize| {
        let are_texts = !Row::are_typed(body, column - 1) && !Row::are_typed(body, column);
        are_texts || (is_whole(column - 1) && Row::are_all(body, column, is_rest_of_number))
    };
    width > 2 && (delimiter != b',' || !(1..width).any(may_be_cut_in_two))
}
