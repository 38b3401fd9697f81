//! One type for a column of several files, each of which may spell its values in its own way.

use std::{collections::HashMap, sync::Arc};

use arrow_schema::{DataType, Field, Schema, TimeUnit};

use super::{
    Candidates, Notation,
    amounts::{HAS_AMOUNTS, Signs},
    numbers::NumberFit,
};
use crate::{
    Description, Seen,
    schema::{BLANK, Unit},
};

/// The type that inference has chosen for a column, and the notation in which each file spells it.
pub(crate) struct InferredType {
    pub data_type: DataType,
    /// The notation of files with the usual delimiter.
    pub notation: Notation,
    /// The files that have another notation, or another delimiter.
    pub exceptions: Vec<Exception>,
    /// Whether the column is text only because no record has a value in it.
    is_blank: bool,
    /// What its numbers were written with.
    signs: Signs,
}

/// A file that has its own notation for a column.
pub(crate) struct Exception {
    /// The file's number, as it was passed to [`Evidence::add`].
    pub file: usize,
    pub notation: Notation,
}

/// What the sampled files have shown of one column.
#[derive(Default)]
pub(crate) struct Evidence {
    groups: Vec<FileGroup>,
}

/// Files that have the same delimiter and allow the same notations.
struct FileGroup {
    delimiter: u8,
    candidates: Candidates,
    files: Vec<usize>,
}

/// One way to read a column: what its values are, and how they are spelled.
pub(super) struct Reading {
    pub kind: Kind,
    pub notation: Notation,
}

/// What the values of a column are, however they are spelled.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Blank,
    /// A column of nothing but `NO` is more likely Norway.
    Boolean {
        is_only_no: bool,
    },
    Number(NumberFit, Signs),
    Moment {
        has_time: bool,
        has_offset: bool,
    },
    Text,
}

impl Evidence {
    /// Adds the candidates that the column has in the file with the number `file`.
    pub fn add(&mut self, file: usize, delimiter: u8, candidates: Candidates) {
        let similar = self
            .groups
            .iter_mut()
            .find(|group| group.delimiter == delimiter && group.candidates.is_like(&candidates));
        match similar {
            Some(group) => {
                group.candidates = group.candidates.and(&candidates);
                group.files.push(file);
            }
            None => self.groups.push(FileGroup {
                delimiter,
                candidates,
                files: vec![file],
            }),
        }
    }

    /// Chooses the type that holds the values of every file.
    pub fn inferred_type(&self, usual_delimiter: u8, saw_everything: bool) -> InferredType {
        let readings: Vec<Reading> = self
            .groups
            .iter()
            .map(|group| self.reading_of(group))
            .collect();
        let kind = readings
            .iter()
            .fold(Kind::Blank, |kind, reading| kind.and(reading.kind));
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
                signs: Signs::default(),
            };
        }

        let notation = match self.joint_candidates(usual_delimiter) {
            Some(joint) if joint.is_text() && data_type.is_numeric() => Notation::AmbiguousComma,
            Some(joint) if joint.is_text() && data_type.is_temporal() => Notation::AmbiguousDate,
            Some(joint) => joint.notation(usual_delimiter),
            None => Notation::Plain,
        };
        let mut exceptions = Vec::new();
        for (group, reading) in self.groups.iter().zip(readings) {
            if reading.notation != notation || group.delimiter != usual_delimiter {
                exceptions.extend(group.files.iter().map(|&file| Exception {
                    file,
                    notation: reading.notation,
                }));
            }
        }
        let signs = match kind {
            Kind::Number(_, signs) => signs,
            _ => Signs::default(),
        };
        InferredType {
            data_type,
            notation,
            exceptions,
            is_blank,
            signs,
        }
    }

    /// How to read the files of `group`. A file whose values read in two ways follows the other
    /// files with its delimiter, unless those disagree.
    fn reading_of(&self, group: &FileGroup) -> Reading {
        match self.joint_candidates(group.delimiter) {
            Some(joint) if !joint.is_text() => joint.reading(Some(group.delimiter)),
            _ => group.candidates.reading(None),
        }
    }

    /// The candidates that all files with this `delimiter` allow. `None` if there is no such file.
    fn joint_candidates(&self, delimiter: u8) -> Option<Candidates> {
        self.groups
            .iter()
            .filter(|group| group.delimiter == delimiter)
            .map(|group| group.candidates.clone())
            .reduce(|joint, next| joint.and(&next))
    }
}

impl InferredType {
    /// A column of this type, whose metadata says what decoding must know besides its notation.
    pub fn field(&self, name: &str) -> Field {
        let mut metadata = HashMap::new();
        if self.is_blank {
            metadata.insert(BLANK.to_owned(), String::new());
        }
        if self.signs.has_amount() {
            metadata.insert(HAS_AMOUNTS.to_owned(), String::new());
        }
        let field = Field::new(name, self.data_type.clone(), true).with_metadata(metadata);
        Unit::mark(field, self.signs.unit())
    }
}

impl Candidates {
    /// Chooses the type of a column whose values are spelled alike in every file.
    pub fn inferred_type(self, saw_everything: bool) -> InferredType {
        let group = FileGroup {
            delimiter: b',',
            candidates: self,
            files: Vec::new(),
        };
        let evidence = Evidence {
            groups: vec![group],
        };
        evidence.inferred_type(b',', saw_everything)
    }
}

impl Kind {
    /// The kind of a column that has values of both kinds.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Blank, kind) | (kind, Self::Blank) => kind,
            (Self::Boolean { is_only_no: a }, Self::Boolean { is_only_no: b }) => {
                Self::Boolean { is_only_no: a && b }
            }
            (Self::Number(a, signs), Self::Number(b, other_signs)) => {
                Self::Number(a.and(b), signs.and(other_signs))
            }
            (
                Self::Moment {
                    has_time: a,
                    has_offset,
                },
                Self::Moment {
                    has_time: b,
                    has_offset: other_has_offset,
                },
            ) if has_offset == other_has_offset => Self::Moment {
                has_time: a || b,
                has_offset,
            },
            _ => Self::Text,
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Boolean { is_only_no: false } => DataType::Boolean,
            Self::Number(fit, signs) if signs.are_numbers() => {
                fit.data_type().unwrap_or(DataType::Utf8View)
            }
            Self::Moment {
                has_time: false, ..
            } => DataType::Date32,
            Self::Moment { has_offset, .. } => {
                DataType::Timestamp(TimeUnit::Microsecond, has_offset.then(|| "+00:00".into()))
            }
            Self::Blank | Self::Boolean { .. } | Self::Number(..) | Self::Text => {
                DataType::Utf8View
            }
        }
    }
}

/// Describes a table with these named columns. Its schema has `metadata`, and each column's usual
/// notation.
pub(crate) fn describe(
    columns: impl IntoIterator<Item = (String, InferredType)>,
    seen: &Seen,
    mut metadata: HashMap<String, String>,
) -> Description {
    let mut fields = Vec::new();
    let mut details = Vec::new();
    let mut may_lack_columns = seen.skipped_files;
    for (name, inferred_type) in columns {
        fields.push(inferred_type.field(&name));
        let InferredType {
            notation,
            exceptions,
            ..
        } = inferred_type;
        may_lack_columns |= notation == Notation::Unseen;
        if exceptions
            .iter()
            .any(|exception| exception.notation != notation)
        {
            details.push((
                format!("column {name}"),
                "spelled differently from file to file".into(),
            ));
        } else if notation != Notation::Plain {
            details.push((format!("column {name}"), notation.name()));
        }
        metadata.insert(Notation::key(&name), notation.name());
    }

    let schema = Schema::new_with_metadata(fields, metadata);
    let mut description = Description::new(Arc::new(schema));
    description.rows = Some(seen.estimated_rows);
    description.may_lack_columns = may_lack_columns;
    description.details = details;
    description
}
