//! One type for a column of several files, each of which may spell its values in its own way.

use std::{collections::HashMap, sync::Arc};

use arrow_schema::{DataType, Field, Schema, TimeUnit};

use super::{Candidates, Notation, numbers::NumberFit};
use crate::{Description, Seen};

/// What the values of a column are, however they are spelled.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Blank,
    /// A column of nothing but `NO` is more likely Norway.
    Boolean {
        is_only_no: bool,
    },
    Number(NumberFit),
    Moment {
        has_time: bool,
        has_offset: bool,
    },
    Text,
}

/// What files have shown of one column.
#[derive(Default)]
pub(crate) struct Evidence(Vec<Alike>);

/// Files that allow the same notations.
struct Alike {
    delimiter: u8,
    candidates: Candidates,
    files: Vec<usize>,
}

pub(crate) struct InferredType {
    pub data_type: DataType,
    /// That of files with the usual delimiter.
    pub notation: Notation,
    /// The files that have another.
    pub exceptions: Vec<(usize, Notation)>,
    is_blank: bool,
}

impl Evidence {
    pub fn add(&mut self, file: usize, delimiter: u8, candidates: Candidates) {
        match self
            .0
            .iter_mut()
            .find(|alike| alike.delimiter == delimiter && alike.candidates.is_like(&candidates))
        {
            Some(alike) => {
                alike.candidates = alike.candidates.and(&candidates);
                alike.files.push(file);
            }
            None => self.0.push(Alike {
                delimiter,
                candidates,
                files: vec![file],
            }),
        }
    }

    /// A file whose values read in two ways follows the others with its delimiter, unless those
    /// disagree.
    pub fn inferred_type(&self, usual_delimiter: u8, saw_everything: bool) -> InferredType {
        let joint = |delimiter: u8| {
            let alike = self.0.iter().filter(|alike| alike.delimiter == delimiter);
            alike
                .map(|alike| alike.candidates.clone())
                .reduce(|a, b| a.and(&b))
        };
        let reading = |alike: &Alike| match joint(alike.delimiter).filter(|joint| !joint.is_text())
        {
            Some(joint) => joint.reading(Some(alike.delimiter)),
            None => alike.candidates.reading(None),
        };
        let readings: Vec<(Kind, Notation)> = self.0.iter().map(reading).collect();
        let kind = readings
            .iter()
            .fold(Kind::Blank, |kind, reading| kind.and(reading.0));
        let data_type = kind.data_type();
        let is_blank = matches!(kind, Kind::Blank);
        if data_type == DataType::Utf8View {
            let notation = if is_blank && !saw_everything {
                Notation::Unseen
            } else {
                Notation::Plain
            };
            return InferredType {
                data_type,
                notation,
                exceptions: Vec::new(),
                is_blank: is_blank && saw_everything,
            };
        }
        let notation = match joint(usual_delimiter) {
            Some(joint) if joint.is_text() && data_type.is_numeric() => Notation::AmbiguousComma,
            Some(joint) if joint.is_text() && data_type.is_temporal() => Notation::AmbiguousDate,
            joint => joint.map_or(Notation::Plain, |joint| {
                joint.reading(Some(usual_delimiter)).1
            }),
        };
        let exceptions = self.0.iter().zip(readings);
        let exceptions = exceptions
            .filter(|(alike, (_, own))| *own != notation || alike.delimiter != usual_delimiter);
        let exceptions = exceptions
            .flat_map(|(alike, (_, own))| alike.files.iter().map(move |&file| (file, own)));
        InferredType {
            data_type,
            notation,
            exceptions: exceptions.collect(),
            is_blank,
        }
    }
}

impl Candidates {
    /// For a column whose values are all spelled alike.
    pub fn inferred_type(self, saw_everything: bool) -> InferredType {
        Evidence(vec![Alike {
            delimiter: b',',
            candidates: self,
            files: Vec::new(),
        }])
        .inferred_type(b',', saw_everything)
    }
}

impl Kind {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Blank, kind) | (kind, Self::Blank) => kind,
            (Self::Boolean { is_only_no: a }, Self::Boolean { is_only_no: b }) => {
                Self::Boolean { is_only_no: a && b }
            }
            (Self::Number(a), Self::Number(b)) => Self::Number(a.and(b)),
            (
                Self::Moment {
                    has_time: a,
                    has_offset,
                },
                Self::Moment {
                    has_time: b,
                    has_offset: other,
                },
            ) if has_offset == other => Self::Moment {
                has_time: a || b,
                has_offset,
            },
            _ => Self::Text,
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Boolean { is_only_no: false } => DataType::Boolean,
            Self::Number(fit) => fit.data_type().unwrap_or(DataType::Utf8View),
            Self::Moment {
                has_time: false, ..
            } => DataType::Date32,
            Self::Moment { has_offset, .. } => {
                DataType::Timestamp(TimeUnit::Microsecond, has_offset.then(|| "+00:00".into()))
            }
            Self::Blank | Self::Boolean { .. } | Self::Text => DataType::Utf8View,
        }
    }
}

/// The schema of named columns. Their usual notations are added to its `metadata`.
pub(crate) fn describe(
    columns: impl IntoIterator<Item = (String, InferredType)>,
    seen: &Seen,
    mut metadata: HashMap<String, String>,
) -> Description {
    let mut fields = Vec::new();
    let mut details = Vec::new();
    let mut may_lack_columns = seen.skipped_files;
    for (
        name,
        InferredType {
            data_type,
            notation,
            exceptions,
            is_blank,
        },
    ) in columns
    {
        may_lack_columns |= notation == Notation::Unseen;
        if exceptions.iter().any(|(_, own)| *own != notation) {
            details.push((
                format!("column {name}"),
                "spelled differently from file to file".into(),
            ));
        } else if notation != Notation::Plain {
            details.push((format!("column {name}"), notation.name()));
        }
        metadata.insert(Notation::key(&name), notation.name());
        let blank = is_blank.then(|| (crate::schema::BLANK.to_owned(), String::new()));
        fields.push(Field::new(name, data_type, true).with_metadata(HashMap::from_iter(blank)));
    }
    let mut found = Description::new(Arc::new(Schema::new_with_metadata(fields, metadata)));
    (found.rows, found.may_lack_columns, found.details) =
        (Some(seen.estimated_rows), may_lack_columns, details);
    found
}
