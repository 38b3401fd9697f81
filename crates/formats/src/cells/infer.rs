//! The ways in which a column can be read without changing any of its values.

use arrow_schema::{DataType, Schema};

use super::{
    Amount, Cell, CellOptions, Cells, Notation,
    amounts::Signs,
    calendar, given,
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
    signs: Signs,
    /// Whether some value is not in quotes.
    has_unquoted: bool,
    /// The notations in which every value is a date.
    dates: Vec<Notation>,
    /// Whether some date differs between the two orders.
    order_matters: bool,
    has_time: bool,
    /// Whether the dates have an offset from UTC. `None` before the first date.
    has_offset: Option<bool>,
    ends: DateEnds,
}

/// The numbers at the two ends of dates such as `13/02/24`, either of which may be the year.
#[derive(Clone, Copy, Default)]
struct DateEnds {
    /// Whether the user or some date has shown that no year of two digits comes first.
    is_settled: bool,
    /// A bit for each number that has come first.
    first: u128,
    /// A bit for each number that has come last.
    last: u128,
}

impl DateEnds {
    fn add(&mut self, text: &[u8]) {
        if !self.is_settled
            && let Some([first, _, last]) = calendar::three_pairs(text)
            && calendar::may_start_with_year(text)
        {
            self.first |= 1 << first;
            self.last |= 1 << last;
        } else {
            self.is_settled = true;
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            is_settled: self.is_settled || other.is_settled,
            first: self.first | other.first,
            last: self.last | other.last,
        }
    }

    /// Few files put a short year first. It is suspected where that number varies less than the last.
    fn suggest_year_first(self) -> bool {
        !self.is_settled && self.first.count_ones() < self.last.count_ones()
    }
}

/// Scratch space for respelling numbers.
#[derive(Default)]
pub(crate) struct Buffers {
    bare: Vec<u8>,
    plain: Vec<u8>,
}

/// A notation in which every value so far is a number, and the types that hold those numbers.
#[derive(Clone, Copy)]
struct NumberCandidate {
    notation: Notation,
    fit: NumberFit,
}

impl Candidates {
    /// Every reading that `options` allow for the column `name`, before any value is seen. If the
    /// user has `given` a schema, only the notations of the column's type there are kept.
    pub fn new(options: &CellOptions, name: &str, given: Option<&Schema>) -> Self {
        use Notation::*;
        let mut numbers = match options.decimal {
            Some(Decimal::Point) => vec![Plain, ThousandsComma],
            Some(Decimal::Comma) => vec![DecimalComma],
            None => vec![Plain, DecimalComma, ThousandsComma],
        };
        let mut dates = match options.date_order {
            Some(DateOrder::Dmy) => vec![Plain],
            Some(DateOrder::Mdy) => vec![MonthFirst],
            Some(DateOrder::Ymd) => vec![YearFirst],
            None => vec![Plain, MonthFirst],
        };
        let infers_types = options.infers_type_of(name);
        if !infers_types {
            numbers.clear();
            dates.clear();
        }

        let candidates = Self {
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
            signs: Signs::default(),
            has_unquoted: false,
            dates,
            order_matters: false,
            has_time: false,
            has_offset: None,
            ends: DateEnds {
                is_settled: options.date_order.is_some(),
                ..DateEnds::default()
            },
        };
        match given {
            Some(given) => candidates.of_given(name, given),
            None => candidates,
        }
    }

    /// Keeps only the plain notation of numbers, which has no separators between thousands.
    pub fn only_plain(mut self) -> Self {
        self.numbers
            .retain(|number| number.notation == Notation::Plain);
        self
    }

    /// Keeps only the notations of the type that the column `name` has in a `given` schema.
    fn of_given(self, name: &str, given: &Schema) -> Self {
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
            ..self
        };
        if !data_type.is_numeric() {
            candidates.numbers.clear();
        }
        if !matches!(data_type, DataType::Date32 | DataType::Timestamp(..)) {
            candidates.dates.clear();
        }
        candidates
    }

    /// Rules out every reading but text, if each value was quoted and they are not amounts in a
    /// unit. It is for a file that quotes exactly its text.
    pub fn keep_quoted_text(&mut self) {
        if !self.is_given && !self.has_unquoted && self.has_value && self.signs.unit().is_none() {
            self.is_boolean = false;
            self.numbers.clear();
            self.dates.clear();
        }
    }

    /// Rules out the readings that some cell of `column` does not allow.
    pub fn add_all(&mut self, cells: &impl Cells, column: usize, buffers: &mut Buffers) {
        for record in 0..cells.len() {
            if self.is_text() {
                break;
            }
            self.add(&cells.cell(record, column), buffers);
        }
    }

    /// Whether every reading but text has been ruled out.
    pub(super) fn is_text(&self) -> bool {
        !self.is_boolean && self.numbers.is_empty() && self.dates.is_empty()
    }

    /// Rules out the readings that `cell` does not allow.
    pub fn add(&mut self, cell: &Cell, buffers: &mut Buffers) {
        let text = cell.text.trim_ascii();
        if notation::is_null(text) {
            return;
        }
        self.has_value = true;
        self.has_unquoted |= !cell.is_quoted;
        self.is_only_no &= text.eq_ignore_ascii_case(b"no");
        self.is_boolean = self.is_boolean && notation::boolean_or_yes_no(text).is_some();
        if !self.numbers.is_empty() {
            self.add_number(text, buffers);
        }
        if !self.dates.is_empty() {
            self.add_date(text);
        }
    }

    fn add_number(&mut self, text: &[u8], Buffers { bare, plain }: &mut Buffers) {
        let amount = Amount::parse(text);
        let bare = amount.as_ref().map_or(text, |amount| amount.bare(bare));
        if self.is_given {
            let is_number = narrow(&mut self.numbers, |number| {
                let plain = number.notation.plain_number(bare, plain);
                plain.and_then(given::float::<f64>).is_some()
            });
            if is_number {
                self.signs.add(bare, amount.as_ref());
            }
            return;
        }

        self.signs.add(bare, amount.as_ref());
        let is_mixed = self.signs.is_mixed();
        self.numbers.retain_mut(|number| {
            let Some(plain) = number.notation.plain_number(bare, plain) else {
                return false;
            };
            number.fit.add(plain) && !is_mixed
        });
    }

    fn add_date(&mut self, text: &[u8]) {
        if self.is_given {
            let is_date = narrow(&mut self.dates, |notation| {
                calendar::moment(text, notation.date_order()).is_some()
            });
            if is_date {
                self.ends.add(text);
            }
            return;
        }

        self.ends.add(text);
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
        (self.signs.has_mark && all_agree).then_some(is_comma)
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
        for column in columns.iter_mut().filter(|column| column.signs.has_mark) {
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
            signs: self.signs.and(other.signs),
            has_unquoted: self.has_unquoted || other.has_unquoted,
            dates: shared_dates.collect(),
            order_matters: self.order_matters || other.order_matters,
            has_time: self.has_time || other.has_time,
            has_offset: self.has_offset.or(other.has_offset),
            ends: self.ends.and(other.ends),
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
        let signs = if self.is_given {
            self.signs.of_given()
        } else {
            self.signs
        };
        let reading = |number: &NumberCandidate| Reading {
            kind: Kind::Number(number.fit, signs),
            notation: number.notation,
        };
        let (Some(point), Some(comma)) = (point, comma) else {
            return point.or(comma).map(reading);
        };
        if !self.signs.has_mark {
            return Some(reading(point));
        }
        // Money has no thousandths.
        let is_money = signs.unit().is_some_and(|unit| unit.symbol() != "%");
        Some(match (delimiter, point.notation) {
            (Some(b','), _) => reading(point),
            (Some(b';'), Notation::ThousandsComma) if !is_money => reading(comma),
            (Some(other), Notation::ThousandsComma) if other != b';' && is_money => reading(point),
            (Some(other), Notation::Plain) if other != b';' => reading(point),
            _ => Reading {
                kind: Kind::Number(point.fit.and(comma.fit), signs),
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
        } else if first == Notation::Plain && self.ends.suggest_year_first() {
            Notation::AmbiguousYear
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
}

/// Keeps only the `readings` that fit a value, if at least one does. Returns whether that was so.
fn narrow<T>(readings: &mut Vec<T>, mut fits: impl FnMut(&T) -> bool) -> bool {
    let can_narrow = readings.iter().any(&mut fits);
    if can_narrow && readings.len() > 1 {
        readings.retain(fits);
    }
    can_narrow
}
