//! The ways in which a column can be read without changing any of its values.

use arrow_schema::{DataType, Schema};

use super::{
    Cell, CellOptions, Cells, Notation, calendar, given,
    inferred_type::{Kind, Reading},
    notation,
    numbers::NumberFit,
    options::{DateOrder, Decimal},
};
use crate::schema::is_named;

/// The readings of a column that every value so far allows.
#[derive(Clone)]
pub(crate) struct Candidates {
    /// Whether the type is the user's. Then only the notation is sought, and a value that fits no
    /// notation rules none out.
    is_given: bool,
    /// False while the column may still be blank.
    has_value: bool,
    is_boolean: bool,
    /// Whether every value is the word `no`.
    is_only_no: bool,
    numbers: Vec<NumberCandidate>,
    /// Whether some number has a point or a comma.
    has_mark: bool,
    /// The notations in which every value is a date.
    dates: Vec<Notation>,
    /// Whether some date differs between the two orders.
    order_matters: bool,
    has_time: bool,
    /// Whether the dates have an offset from UTC. `None` before the first date.
    has_offset: Option<bool>,
}

/// A notation in which every value so far is a number, and the types that hold those numbers.
#[derive(Clone, Copy)]
struct NumberCandidate {
    notation: Notation,
    fit: NumberFit,
}

impl Candidates {
    /// Every reading that `options` allow, before any value is seen.
    pub fn new(options: &CellOptions) -> Self {
        use Notation::*;
        let mut numbers = match options.decimal {
            Some(Decimal::Point) => vec![Plain, ThousandsComma],
            Some(Decimal::Comma) => vec![DecimalComma],
            None => vec![Plain, DecimalComma, ThousandsComma],
        };
        let mut dates = match options.date_order {
            Some(DateOrder::Dmy) => vec![Plain],
            Some(DateOrder::Mdy) => vec![MonthFirst],
            None => vec![Plain, MonthFirst],
        };
        let infers_types = options.infer_types;
        if !infers_types {
            numbers.clear();
            dates.clear();
        }

        Self {
            is_given: false,
            is_only_no: true,
            has_value: !infers_types,
            is_boolean: infers_types,
            numbers: numbers
                .into_iter()
                .map(|notation| NumberCandidate {
                    notation,
                    fit: NumberFit::default(),
                })
                .collect(),
            has_mark: false,
            dates,
            order_matters: false,
            has_time: false,
            has_offset: None,
        }
    }

    /// Keeps only the plain notation of numbers, which has no separators between thousands.
    pub fn only_plain(mut self) -> Self {
        self.numbers
            .retain(|number| number.notation == Notation::Plain);
        self
    }

    /// A copy of these candidates for the column `name`. If the user has `given` a schema, only the
    /// notations of the column's type there are kept.
    pub fn for_column(&self, name: &str, given: Option<&Schema>) -> Self {
        let Some(given) = given else {
            return self.clone();
        };
        let data_type = given
            .fields()
            .iter()
            .find(|field| is_named(field, name))
            .map_or(&DataType::Null, |field| field.data_type());
        let mut candidates = Self {
            is_given: true,
            has_value: true,
            is_boolean: false,
            order_matters: true,
            ..self.clone()
        };
        if !data_type.is_numeric() {
            candidates.numbers.clear();
        }
        if !matches!(data_type, DataType::Date32 | DataType::Timestamp(..)) {
            candidates.dates.clear();
        }
        candidates
    }

    /// Rules out the readings that some cell of `column` does not allow. `buffer` is scratch space.
    pub fn add_all(&mut self, cells: &impl Cells, column: usize, buffer: &mut Vec<u8>) {
        for record in 0..cells.len() {
            if self.is_text() {
                break;
            }
            self.add(&cells.cell(record, column), buffer);
        }
    }

    /// Rules out notations by one value of a column whose type is given.
    fn add_given(&mut self, text: &[u8], buffer: &mut Vec<u8>) {
        let is_number = narrow(&mut self.numbers, |number| {
            let plain = number.notation.plain_number(text, buffer);
            plain.and_then(given::float::<f64>).is_some()
        });
        self.has_mark |= is_number && has_mark(text);
        narrow(&mut self.dates, |notation| {
            calendar::moment(text, notation.date_order()).is_some()
        });
    }

    /// Whether every reading but text has been ruled out.
    pub(super) fn is_text(&self) -> bool {
        !self.is_boolean && self.numbers.is_empty() && self.dates.is_empty()
    }

    /// Rules out the readings that `cell` does not allow. `buffer` is scratch space.
    pub fn add(&mut self, cell: &Cell, buffer: &mut Vec<u8>) {
        let text = &*cell.text;
        if text.is_empty() || (!cell.is_quoted && notation::is_null(text)) {
            return;
        }
        if self.is_given {
            return self.add_given(text, buffer);
        }

        self.has_value = true;
        self.is_only_no &= text.eq_ignore_ascii_case(b"no");
        self.is_boolean = self.is_boolean && notation::boolean_or_yes_no(text).is_some();

        self.numbers.retain_mut(|number| {
            let Some(plain) = number.notation.plain_number(text, buffer) else {
                return false;
            };
            number.fit.add(plain)
        });
        self.has_mark = self.has_mark || has_mark(text);

        let mut first_moment = None;
        self.dates.retain(|notation| {
            let Some(moment) = calendar::moment(text, notation.date_order()) else {
                return false;
            };
            let first_moment = *first_moment.get_or_insert(moment);
            self.order_matters |= moment != first_moment;
            self.has_time |= moment.has_time;
            let column_has_offset = *self.has_offset.get_or_insert(moment.has_offset);
            moment.has_offset == column_has_offset
        });
    }

    /// Whether the column's decimal mark is a comma, and not a point. `None` if its values do not
    /// show which it is.
    fn has_decimal_comma(&self) -> Option<bool> {
        let is_comma = self.numbers.first()?.has_decimal_comma();
        let all_agree = self
            .numbers
            .iter()
            .all(|number| number.has_decimal_comma() == is_comma);
        (self.has_mark && all_agree).then_some(is_comma)
    }

    /// Lets the `columns` of one file that show its decimal mark decide for those that do not.
    pub fn share_decimal_mark(columns: &mut [Self]) {
        let mut shown = columns.iter().filter_map(Self::has_decimal_comma);
        let Some(is_comma) = shown.next() else {
            return;
        };
        if shown.any(|other| other != is_comma) {
            return;
        }
        for column in columns.iter_mut().filter(|column| column.has_mark) {
            column
                .numbers
                .retain(|number| number.has_decimal_comma() == is_comma);
        }
    }

    /// Whether `notation` is still a candidate, for dates or for numbers.
    pub fn allows(&self, notation: Notation) -> bool {
        self.dates.contains(&notation) || self.number_in(notation).is_some()
    }

    fn number_in(&self, notation: Notation) -> Option<&NumberCandidate> {
        self.numbers
            .iter()
            .find(|number| number.notation == notation)
    }

    /// Whether `self` and `other` allow the same kinds of values, in the same notations.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let notations = self.numbers.iter().map(|number| number.notation);
        let other_notations = other.numbers.iter().map(|number| number.notation);
        self.has_value == other.has_value
            && self.is_boolean == other.is_boolean
            && self.has_offset == other.has_offset
            && self.dates == other.dates
            && notations.eq(other_notations)
    }

    /// The readings that the values of both `self` and `other` allow.
    pub fn and(&self, other: &Self) -> Self {
        let shared_numbers = self.numbers.iter().filter_map(|number| {
            let other_fit = other.number_in(number.notation)?.fit;
            Some(NumberCandidate {
                notation: number.notation,
                fit: number.fit.and(other_fit),
            })
        });
        let offsets_agree = self
            .has_offset
            .zip(other.has_offset)
            .is_none_or(|(a, b)| a == b);
        let shared_dates = self
            .dates
            .iter()
            .copied()
            .filter(|date| offsets_agree && other.dates.contains(date));
        Self {
            is_given: self.is_given,
            has_value: self.has_value || other.has_value,
            is_boolean: self.is_boolean && other.is_boolean,
            is_only_no: self.is_only_no && other.is_only_no,
            numbers: shared_numbers.collect(),
            has_mark: self.has_mark || other.has_mark,
            dates: shared_dates.collect(),
            order_matters: self.order_matters || other.order_matters,
            has_time: self.has_time || other.has_time,
            has_offset: self.has_offset.or(other.has_offset),
        }
    }

    /// Chooses among the candidates: a boolean before a number, and a number before a date.
    pub(super) fn reading(&self, delimiter: Option<u8>) -> Reading {
        let plain = |kind| Reading {
            kind,
            notation: Notation::Plain,
        };
        if !self.has_value {
            return plain(Kind::Blank);
        }
        if self.is_boolean {
            return plain(Kind::Boolean {
                is_only_no: self.is_only_no,
            });
        }
        self.number_reading(delimiter)
            .or_else(|| self.date_reading())
            .unwrap_or(plain(Kind::Text))
    }

    /// Chooses a notation of numbers. The `delimiter` hints at the decimal mark: semicolons go with
    /// a comma, and commas with a point.
    fn number_reading(&self, delimiter: Option<u8>) -> Option<Reading> {
        let point = self
            .numbers
            .iter()
            .find(|number| !number.has_decimal_comma());
        let comma = self.number_in(Notation::DecimalComma);
        let (Some(point), Some(comma)) = (point, comma) else {
            return point.or(comma).map(NumberCandidate::reading);
        };
        if !self.has_mark {
            return Some(point.reading());
        }
        Some(match (delimiter, point.notation) {
            (Some(b';'), Notation::ThousandsComma) => comma.reading(),
            (Some(b','), _) => point.reading(),
            (Some(other), Notation::Plain) if other != b';' => point.reading(),
            _ => Reading {
                kind: Kind::Number(point.fit.and(comma.fit)),
                notation: Notation::AmbiguousComma,
            },
        })
    }

    /// Chooses a notation of dates.
    fn date_reading(&self) -> Option<Reading> {
        let (&first, others) = self.dates.split_first()?;
        let kind = Kind::Moment {
            has_time: self.has_time,
            has_offset: self.has_offset == Some(true),
        };
        let notation = if self.order_matters && !others.is_empty() {
            Notation::AmbiguousDate
        } else {
            first
        };
        Some(Reading { kind, notation })
    }

    /// The notation to read the column in, in a file with this `delimiter`.
    pub fn notation(&self, delimiter: u8) -> Notation {
        self.reading(Some(delimiter)).notation
    }
}

impl NumberCandidate {
    fn has_decimal_comma(&self) -> bool {
        self.notation == Notation::DecimalComma
    }

    fn reading(&self) -> Reading {
        Reading {
            kind: Kind::Number(self.fit),
            notation: self.notation,
        }
    }
}

/// Keeps only the `readings` that fit a value, if there are several and at least one fits. Returns
/// whether that was so.
fn narrow<T>(readings: &mut Vec<T>, mut fits: impl FnMut(&T) -> bool) -> bool {
    let can_narrow = readings.len() > 1 && readings.iter().any(&mut fits);
    if can_narrow {
        readings.retain(fits);
    }
    can_narrow
}

/// Whether `number` has a point or a comma.
fn has_mark(number: &[u8]) -> bool {
    number.iter().any(|byte| matches!(byte, b'.' | b','))
}
