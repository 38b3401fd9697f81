//! The type of each column: the narrowest that changes none of its values.

use std::{collections::HashMap, sync::Arc};

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use indexmap::IndexMap;

use super::{
    Csv, DATE_ORDER, DECIMAL, INFER_TYPES,
    boundary::DEFAULT_REACH,
    calendar,
    layout::Layout,
    notation::{self, Notation},
    records::Records,
    tokens::Cell,
};
use crate::{
    Depth, Description, Error, OptionSpec, Options, Result, Source, lines::TextFile, numbers::NumberFit, sample,
};

/// The key, in the schema's metadata, of a length that no record exceeds.
pub(super) const REACH: &str = "csv.reach";

pub(super) fn describe(format: Csv, files: &[Source], options: &Options, depth: Depth) -> Result<Description> {
    let blank = Candidates::new(options)?;
    let mut columns: IndexMap<String, (String, Candidates)> = IndexMap::new();
    let mut first_layout = None;
    let mut reach = DEFAULT_REACH;
    let mut buffer = Vec::new();
    let seen = sample::take(files, depth, |source, tally| {
        let file = TextFile::open(source, options)?;
        let layout = Layout::of(format, &file, options)?;
        let mut column_of = |name: &String| {
            let entry = columns.entry(name.to_lowercase());
            let index = entry.index();
            entry.or_insert_with(|| (name.clone(), blank.clone()));
            index
        };
        let indexes: Vec<usize> = layout.names.iter().map(&mut column_of).collect();
        if !indexes.is_empty() {
            first_layout.get_or_insert(layout.clone());
        }
        let mut records = Records::new(file, layout, 0..u64::MAX, reach)?;
        while let Some(block) = records.next_block()? {
            reach = reach.max(block.byte_length() as u64);
            for (position, &index) in indexes.iter().enumerate() {
                let candidates = &mut columns[index].1;
                for record in 0..block.len() {
                    if candidates.is_text() {
                        break;
                    }
                    candidates.add(&block.cell(record, position), &mut buffer);
                }
            }
            if !tally.add(block.len(), block.byte_length()) {
                break;
            }
        }
        Ok(())
    })?;
    let Some(layout) = first_layout else {
        return match seen.is_everything {
            true => Err(Error::refused("there is no header and no row, so the columns are unknown")),
            false => describe(format, files, options, Depth::Whole),
        };
    };

    let mut details = vec![
        ("delimiter".to_owned(), format!("{:?}", char::from(layout.dialect.delimiter))),
        ("quote".to_owned(), layout.dialect.quote.map_or("none".to_owned(), |quote| char::from(quote).to_string())),
        ("header".to_owned(), layout.has_header.to_string()),
    ];
    let mut metadata = HashMap::from([(REACH.to_owned(), reach.to_string())]);
    let mut may_lack_columns = seen.skipped_files;
    let mut fields = Vec::new();
    for (name, candidates) in columns.into_values() {
        let (data_type, notation) = candidates.choose(layout.dialect.delimiter, seen.is_everything);
        may_lack_columns |= notation == Notation::Unseen;
        if notation != Notation::Plain {
            details.push((format!("column {name}"), notation.name()));
            metadata.insert(Notation::key(&name), notation.name());
        }
        fields.push(Field::new(name, data_type, true));
    }
    let schema = Arc::new(Schema::new_with_metadata(fields, metadata));
    Ok(Description { rows: Some(seen.estimated_rows), may_lack_columns, details, ..Description::new(schema) })
}

/// The readings of a column that every value so far allows.
#[derive(Clone)]
struct Candidates {
    has_value: bool,
    is_boolean: bool,
    numbers: Vec<(Notation, NumberFit)>,
    dates: Vec<Notation>,
    /// Whether some date differs between the two orders.
    order_matters: bool,
    has_time: bool,
    has_offset: Option<bool>,
}

impl Candidates {
    fn new(options: &Options) -> Result<Self> {
        use Notation::*;
        let allowed = |option: &OptionSpec, choices: [(&str, &[Notation]); 2], default: &[Notation]| {
            let Some(given) = options.get::<String>(option)? else { return Ok(default.to_vec()) };
            let choice = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&given));
            let (name, [(one, _), (other, _)]) = (option.name(), choices);
            let invalid = || Error::refused(format!("option {name}={given} is invalid: give {one} or {other}"));
            choice.map(|(_, notations)| notations.to_vec()).ok_or_else(invalid)
        };
        let points = [("point", &[Plain, ThousandsComma][..]), ("comma", &[DecimalComma])];
        let mut numbers = allowed(&DECIMAL, points, &[Plain, DecimalComma, ThousandsComma])?;
        let mut dates = allowed(&DATE_ORDER, [("dmy", &[Plain]), ("mdy", &[MonthFirst])], &[Plain, MonthFirst])?;
        let infers_types = options.get(&INFER_TYPES)?.unwrap_or(true);
        numbers.retain(|_| infers_types);
        dates.retain(|_| infers_types);
        Ok(Self {
            has_value: !infers_types,
            is_boolean: infers_types,
            numbers: numbers.into_iter().map(|notation| (notation, NumberFit::default())).collect(),
            dates,
            order_matters: false,
            has_time: false,
            has_offset: None,
        })
    }

    fn is_text(&self) -> bool {
        !self.is_boolean && self.numbers.is_empty() && self.dates.is_empty()
    }

    fn add(&mut self, cell: &Cell, buffer: &mut Vec<u8>) {
        let text = &*cell.text;
        if text.is_empty() || (!cell.is_quoted && notation::is_null(text)) {
            return;
        }
        self.has_value = true;
        self.is_boolean = self.is_boolean && notation::boolean(text).is_some();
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

    fn choose(&self, delimiter: u8, saw_everything: bool) -> (DataType, Notation) {
        let number =
            |index: usize| (self.numbers[index].1.data_type().unwrap_or(DataType::Utf8View), self.numbers[index].0);
        match (&self.numbers[..], &self.dates[..]) {
            _ if !self.has_value && !saw_everything => (DataType::Utf8View, Notation::Unseen),
            _ if !self.has_value => (DataType::Utf8View, Notation::Plain),
            _ if self.is_boolean => (DataType::Boolean, Notation::Plain),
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
