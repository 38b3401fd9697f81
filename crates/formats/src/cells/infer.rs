//! The ways in which a column can be read without changing any of its values.

use arrow_schema::{DataType, Schema};

use super::{
    Cell, CellOptions, Cells, Notation, calendar, given,
    inferred_type::Kind,
    notation,
    numbers::NumberFit,
    options::{DateOrder, Decimal},
};
use crate::schema::is_named;

/// The readings of a column that every value so far allows.
#[derive(Clone)]
pub(crate) struct Candidates {
    /// The type is the user's, so only its notation is sought, and a value that has none says
    /// nothing.
    is_given: bool,
    has_value: bool,
    is_boolean: bool,
    is_only_no: bool,
    numbers: Vec<(Notation, NumberFit)>,
    /// Whether some number has a point or a comma.
    has_mark: bool,
    dates: Vec<Notation>,
    /// Whether some date differs between the two orders.
    order_matters: bool,
    has_time: bool,
    has_offset: Option<bool>,
}

impl Candidates {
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
        numbers.retain(|_| infers_types);
        dates.retain(|_| infers_types);
        Self {
            is_given: false,
            is_only_no: true,
            has_value: !infers_types,
            is_boolean: infers_types,
            numbers: numbers
                .into_iter()
                .map(|notation| (notation, NumberFit::default()))
                .collect(),
            has_mark: false,
            dates,
            order_matters: false,
            has_time: false,
            has_offset: None,
        }
    }

    /// Without separators between digits.
    pub fn only_plain(mut self) -> Self {
        self.numbers
            .retain(|(notation, _)| *notation == Notation::Plain);
        self
    }

    /// Those of the column `name`, which may be among the user's.
    pub fn for_column(&self, name: &str, given: Option<&Schema>) -> Self {
        let Some(given) = given else {
            return self.clone();
        };
        let data_type = given
            .fields()
            .iter()
            .find(|field| is_named(field, name))
            .map_or(&DataType::Null, |field| field.data_type());
        let mut own = Self {
            is_given: true,
            has_value: true,
            is_boolean: false,
            order_matters: true,
            ..self.clone()
        };
        own.numbers.retain(|_| data_type.is_numeric());
        own.dates
            .retain(|_| matches!(data_type, DataType::Date32 | DataType::Timestamp(..)));
        own
    }

    pub fn add_all(&mut self, cells: &impl Cells, column: usize, buffer: &mut Vec<u8>) {
        for record in 0..cells.len() {
            if self.is_text() {
                break;
            }
            self.add(&cells.cell(record, column), buffer);
        }
    }

    fn add_given(&mut self, text: &[u8], buffer: &mut Vec<u8>) {
        fn narrow<T>(readings: &mut Vec<T>, mut fits: impl FnMut(&T) -> bool) {
            if readings.len() > 1 && readings.iter().any(&mut fits) {
                readings.retain(fits);
            }
        }
        let mut is_number = false;
        narrow(&mut self.numbers, |(notation, _)| {
            let fits = notation
                .plain_number(text, buffer)
                .and_then(given::float::<f64>)
                .is_some();
            is_number |= fits;
            fits
        });
        self.has_mark |= is_number && has_mark(text);
        narrow(&mut self.dates, |notation| {
            calendar::moment(text, notation.date_order()).is_some()
        });
    }

    pub(super) fn is_text(&self) -> bool {
        !self.is_boolean && self.numbers.is_empty() && self.dates.is_empty()
    }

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
        self.is_boolean = self.is_boolean && notation::answer(text).is_some();
        self.numbers.retain_mut(|(notation, fit)| {
            notation
                .plain_number(text, buffer)
                .is_some_and(|text| fit.add(text))
        });
        self.has_mark = self.has_mark || has_mark(text);
        let mut first = None;
        self.dates.retain(|notation| {
            let Some(moment) = calendar::moment(text, notation.date_order()) else {
                return false;
            };
            self.order_matters |= *first.get_or_insert(moment) != moment;
            self.has_time |= moment.has_time;
            *self.has_offset.get_or_insert(moment.has_offset) == moment.has_offset
        });
    }

    /// Whether its numbers show their decimal mark to be a comma, or a point.
    fn has_decimal_comma(&self) -> Option<bool> {
        let commas = self
            .numbers
            .iter()
            .filter(|(notation, _)| *notation == Notation::DecimalComma)
            .count();
        (self.has_mark && !self.numbers.is_empty() && [0, self.numbers.len()].contains(&commas))
            .then_some(commas > 0)
    }

    /// Lets the `columns` of one file that show its decimal mark decide for those that do not.
    pub fn share_decimal_mark(columns: &mut [Self]) {
        let mut shown = columns.iter().filter_map(Self::has_decimal_comma);
        let Some(is_comma) = shown
            .next()
            .filter(|&first| shown.all(|other| other == first))
        else {
            return;
        };
        for column in columns.iter_mut().filter(|column| column.has_mark) {
            column
                .numbers
                .retain(|(notation, _)| (*notation == Notation::DecimalComma) == is_comma);
        }
    }

    pub fn allows(&self, notation: Notation) -> bool {
        self.dates.contains(&notation) || self.numbers.iter().any(|number| number.0 == notation)
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        let marks = |own: &Self| (own.has_value, own.is_boolean, own.has_offset);
        let notation = |number: &(Notation, NumberFit)| number.0;
        marks(self) == marks(other)
            && self.dates == other.dates
            && self
                .numbers
                .iter()
                .map(notation)
                .eq(other.numbers.iter().map(notation))
    }

    /// Those that the values of both allow.
    pub(super) fn and(&self, other: &Self) -> Self {
        let number = |&(notation, fit): &(Notation, NumberFit)| {
            Some((
                notation,
                fit.and(other.numbers.iter().find(|number| number.0 == notation)?.1),
            ))
        };
        let offsets_agree = self
            .has_offset
            .zip(other.has_offset)
            .is_none_or(|(a, b)| a == b);
        Self {
            is_given: self.is_given,
            has_value: self.has_value || other.has_value,
            is_boolean: self.is_boolean && other.is_boolean,
            is_only_no: self.is_only_no && other.is_only_no,
            numbers: self.numbers.iter().filter_map(number).collect(),
            has_mark: self.has_mark || other.has_mark,
            dates: self
                .dates
                .iter()
                .copied()
                .filter(|date| offsets_agree && other.dates.contains(date))
                .collect(),
            order_matters: self.order_matters || other.order_matters,
            has_time: self.has_time || other.has_time,
            has_offset: self.has_offset.or(other.has_offset),
        }
    }

    /// The `delimiter` hints at the decimal mark: semicolons go with a comma, and commas with a
    /// point.
    pub(super) fn reading(&self, delimiter: Option<u8>) -> (Kind, Notation) {
        use Notation::*;
        let with_comma = |is_comma: bool| {
            self.numbers
                .iter()
                .find(|number| (number.0 == DecimalComma) == is_comma)
        };
        let number = |&(notation, fit): &(Notation, NumberFit)| (Kind::Number(fit), notation);
        match (with_comma(false), with_comma(true), &self.dates[..]) {
            _ if !self.has_value => (Kind::Blank, Plain),
            _ if self.is_boolean => (
                Kind::Boolean {
                    is_only_no: self.is_only_no,
                },
                Plain,
            ),
            (Some(point), Some(comma), _) if self.has_mark => match (delimiter, point.0) {
                (Some(b';'), ThousandsComma) => number(comma),
                (Some(b','), _) => number(point),
                (Some(other), Plain) if other != b';' => number(point),
                _ => (Kind::Number(point.1.and(comma.1)), AmbiguousComma),
            },
            (Some(only), ..) | (_, Some(only), _) => number(only),
            (.., [notation, others @ ..]) => (
                Kind::Moment {
                    has_time: self.has_time,
                    has_offset: self.has_offset == Some(true),
                },
                if self.order_matters && !others.is_empty() {
                    AmbiguousDate
                } else {
                    *notation
                },
            ),
            _ => (Kind::Text, Plain),
        }
    }

    pub fn notation(&self, delimiter: u8) -> Notation {
        self.reading(Some(delimiter)).1
    }
}

fn has_mark(number: &[u8]) -> bool {
    number.iter().any(|byte| matches!(byte, b'.' | b','))
}
