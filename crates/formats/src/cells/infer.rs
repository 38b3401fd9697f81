//! The type of each column: the narrowest that changes none of its values.

use std::{collections::HashMap, sync::Arc};

use arrow_schema::{DataType, Field, Schema, TimeUnit};

use super::{Cell, Cells, Notation, calendar, given, notation, numbers::NumberFit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Description, Seen, schema::is_named};

/// How values are spelled.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CellOptions {
    /// point or comma. Without it, each column's is detected
    decimal: Option<Decimal>,
    /// dmy or mdy, for dates such as 01/02/2024
    date_order: Option<DateOrder>,
    /// false reads every column as text
    infer_types: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Decimal {
    Point,
    Comma,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum DateOrder {
    Dmy,
    Mdy,
}

impl Default for CellOptions {
    fn default() -> Self {
        Self { decimal: None, date_order: None, infer_types: true }
    }
}

impl CellOptions {
    pub fn with_decimal_point() -> Self {
        Self { decimal: Some(Decimal::Point), ..Self::default() }
    }
}

/// The schema of named columns. Their notations are added to its `metadata`.
pub(crate) fn describe(
    columns: impl IntoIterator<Item = (String, Candidates)>,
    delimiter: u8,
    seen: &Seen,
    mut metadata: HashMap<String, String>,
) -> Description {
    let (mut fields, mut details, mut may_lack_columns) = (Vec::new(), Vec::new(), seen.skipped_files);
    for (name, candidates) in columns {
        let (data_type, notation) = candidates.choose(delimiter, seen.is_everything);
        may_lack_columns |= notation == Notation::Unseen;
        if notation != Notation::Plain {
            details.push((format!("column {name}"), notation.name()));
            metadata.insert(Notation::key(&name), notation.name());
        }
        let blank =
            (seen.is_everything && !candidates.has_value).then(|| (crate::schema::BLANK.to_owned(), String::new()));
        fields.push(Field::new(name, data_type, true).with_metadata(HashMap::from_iter(blank)));
    }
    let mut found = Description::new(Arc::new(Schema::new_with_metadata(fields, metadata)));
    (found.rows, found.may_lack_columns, found.details) = (Some(seen.estimated_rows), may_lack_columns, details);
    found
}

/// The readings of a column that every value so far allows.
#[derive(Clone)]
pub(crate) struct Candidates {
    /// The type is the user's, so only its notation is sought, and a value that has none says nothing.
    is_given: bool,
    has_value: bool,
    is_boolean: bool,
    /// A column of nothing but `NO` is more likely Norway.
    is_only_no: bool,
    numbers: Vec<(Notation, NumberFit)>,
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
            numbers: numbers.into_iter().map(|notation| (notation, NumberFit::default())).collect(),
            dates,
            order_matters: false,
            has_time: false,
            has_offset: None,
        }
    }

    /// Without separators between digits.
    pub fn only_plain(mut self) -> Self {
        self.numbers.retain(|(notation, _)| *notation == Notation::Plain);
        self
    }

    /// Those of the column `name`, which may be among the user's.
    pub fn for_column(&self, name: &str, given: Option<&Schema>) -> Self {
        let Some(given) = given else { return self.clone() };
        let data_type = given
            .fields()
            .iter()
            .find(|field| is_named(field, name))
            .map_or(&DataType::Null, |field| field.data_type());
        let mut own = Self { is_given: true, has_value: true, is_boolean: false, order_matters: true, ..self.clone() };
        own.numbers.retain(|_| data_type.is_numeric());
        own.dates.retain(|_| matches!(data_type, DataType::Date32 | DataType::Timestamp(..)));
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
        narrow(&mut self.numbers, |(notation, _)| {
            notation.plain_number(text, buffer).and_then(given::float::<f64>).is_some()
        });
        narrow(&mut self.dates, |notation| calendar::moment(text, notation.date_order()).is_some());
    }

    fn is_text(&self) -> bool {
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
        self.numbers
            .retain_mut(|(notation, fit)| notation.plain_number(text, buffer).is_some_and(|text| fit.add(text)));
        let mut first = None;
        self.dates.retain(|notation| {
            let Some(moment) = calendar::moment(text, notation.date_order()) else { return false };
            self.order_matters |= *first.get_or_insert(moment) != moment;
            self.has_time |= moment.has_time;
            *self.has_offset.get_or_insert(moment.has_offset) == moment.has_offset
        });
    }

    pub fn choose(&self, delimiter: u8, saw_everything: bool) -> (DataType, Notation) {
        let number =
            |index: usize| (self.numbers[index].1.data_type().unwrap_or(DataType::Utf8View), self.numbers[index].0);
        match (&self.numbers[..], &self.dates[..]) {
            _ if !self.has_value && !saw_everything => (DataType::Utf8View, Notation::Unseen),
            _ if !self.has_value => (DataType::Utf8View, Notation::Plain),
            _ if self.is_boolean && !self.is_only_no => (DataType::Boolean, Notation::Plain),
            // Semicolons separate fields where the comma is the decimal mark, and commas where it is not.
            ([(Notation::DecimalComma, _), _], _) => match delimiter {
                b';' => number(0),
                b',' => number(1),
                _ => (DataType::Float64, Notation::AmbiguousComma),
            },
            ([_, ..], _) => number(0),
            (_, [notation, others @ ..]) => {
                let zone = (self.has_offset == Some(true)).then(|| "+00:00".into());
                let data_type =
                    if self.has_time { DataType::Timestamp(TimeUnit::Microsecond, zone) } else { DataType::Date32 };
                (data_type, if self.order_matters && !others.is_empty() { Notation::AmbiguousDate } else { *notation })
            }
            _ => (DataType::Utf8View, Notation::Plain),
        }
    }
}
