//! Which of a folder's partitions are those of some new rows. Values are compared in their column's
//! type.

use std::collections::{BTreeSet, HashMap, HashSet};

use arrow_array::timezone::Tz;
use arrow_cast::{display::array_value_to_string, parse::string_to_datetime};
use arrow_schema::{DataType, Field, TimeUnit};

use super::{Destination, Mode};
use crate::{
    Error, FileInfo, Result,
    hive::{self, PartitionValue},
    schema::{is_named, sql_name},
};

/// The partitions that a folder has, as a write that keeps some of them sees them.
pub(super) struct Partitions {
    /// The levels of folders, from the top down.
    levels: Vec<Level>,
    /// Whether a value that may or may not be one of the folder's is an error.
    is_strict: bool,
}

/// One level of partition folders, which stands for one column.
struct Level {
    /// The column in the type of the new rows.
    new_column: Field,
    /// The column in the type that the folder has.
    old_column: Field,
    /// The column's name as the folder spells it.
    spelling: Option<String>,
    /// The names of the folders on this level, by their value in the type of the new rows.
    by_new_value: HashMap<Value, BTreeSet<String>>,
    /// The names of the folders on this level, by their value in the type that the folder has.
    by_old_value: HashMap<Value, BTreeSet<String>>,
}

/// A partition's value in some type. Equal values are equal here, however they were spelled.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Value {
    Null,
    /// A value, in one fixed spelling.
    Of(String),
    /// Text that is no value of that type.
    Unfit(String),
}

/// The partitions whose files an overwrite replaces.
pub(super) struct Scope {
    /// The value that a partition must have on some levels, each by the level's depth.
    fixed: Vec<(usize, Value)>,
    /// The partitions that get rows, if only those are replaced.
    written: Option<HashSet<Vec<Value>>>,
}

impl Partitions {
    /// Describes an output's partitions. `folders` are the relative paths of those that hold data,
    /// `sample` is a file in one, and `types` are the types of the new rows' partition columns.
    pub fn new(
        destination: &Destination,
        types: &[DataType],
        folders: &BTreeSet<&str>,
        sample: Option<&FileInfo>,
    ) -> Self {
        let inferred = hive::describe(
            folders
                .iter()
                .map(|folder| hive::partition_values("", folder)),
        );
        let mut levels = Vec::new();
        for (depth, (name, data_type)) in destination.partition_by.iter().zip(types).enumerate() {
            let new_column = comparable(name, data_type);
            let inferred_type = inferred
                .iter()
                .find(|field| is_named(field, name))
                .map(Field::data_type);
            let old_column = column_in_folder(destination, name, data_type, inferred_type, sample);
            let names = folders
                .iter()
                .filter_map(|folder| folder.split('/').nth(depth));
            levels.push(Level::new(new_column, old_column, names.collect()));
        }
        Self {
            levels,
            is_strict: destination.mode == Mode::Overwrite,
        }
    }

    /// The relative path of the folder for new rows. Where the output has a name for a value
    /// already, that is used.
    pub fn place(&self, folder: &str) -> Result<String> {
        let names = self
            .levels
            .iter()
            .zip(folder.split('/'))
            .map(|(level, name)| level.place(name, self.is_strict));
        Ok(names.collect::<Result<Vec<_>>>()?.join("/"))
    }

    /// What an overwrite replaces that writes to the folders `written`.
    pub fn scope(&self, destination: &Destination, written: &BTreeSet<&str>) -> Result<Scope> {
        let mut fixed = Vec::new();
        for name in &destination.only_in {
            let depth = self.levels.iter().position(|level| level.is_named(name));
            let depth = depth
                .ok_or_else(|| Error::refused(format!("{name} is no partition of this output")))?;
            fixed.push((depth, value(&self.levels[depth].new_column, name)));
        }
        let written = written.iter().map(|folder| self.values(folder));
        Ok(Scope {
            fixed,
            written: destination
                .spares_other_partitions
                .then(|| written.collect()),
        })
    }

    /// Whether the file or folder with this relative path lies in `scope`, or may have something
    /// beneath it that does.
    pub fn is_inside(&self, scope: &Scope, path: &str) -> bool {
        let values = self.values(path);
        let is_whole = values.len() == self.levels.len();
        // A linked folder is not looked into, so its path may end above the last level.
        let is_above = !is_whole && values.len() == path.split('/').count();

        let has_fixed_values = scope
            .fixed
            .iter()
            .all(|(depth, wanted)| match values.get(*depth) {
                Some(value) => value == wanted,
                None => is_above,
            });
        if !has_fixed_values {
            return false;
        }
        let Some(written) = &scope.written else {
            return true;
        };
        written.contains(&values)
            || (is_above
                && written
                    .iter()
                    .any(|partition| partition.starts_with(&values)))
    }

    /// The values at the start of a relative path, for as long as it follows the levels.
    fn values(&self, path: &str) -> Vec<Value> {
        self.levels
            .iter()
            .zip(path.split('/'))
            .take_while(|(level, name)| level.is_named(name))
            .map(|(level, name)| value(&level.new_column, name))
            .collect()
    }
}

impl Level {
    fn new(new_column: Field, old_column: Field, names: BTreeSet<&str>) -> Self {
        let mut level = Self {
            new_column,
            old_column,
            spelling: None,
            by_new_value: HashMap::new(),
            by_old_value: HashMap::new(),
        };
        for name in names {
            if level.is_named(name) {
                level.add_folder(name);
            }
        }
        level
    }

    fn add_folder(&mut self, name: &str) {
        if self.spelling.is_none() {
            let key = name.split('=').next().unwrap_or_default();
            self.spelling = Some(key.to_owned());
        }
        let new_value = value(&self.new_column, name);
        let old_value = value(&self.old_column, name);
        self.by_new_value
            .entry(new_value)
            .or_default()
            .insert(name.to_owned());
        self.by_old_value
            .entry(old_value)
            .or_default()
            .insert(name.to_owned());
    }

    /// Whether `folder` is named for this level's column.
    fn is_named(&self, folder: &str) -> bool {
        PartitionValue::parse(folder).is_some_and(|value| is_named(&self.new_column, &value.column))
    }

    /// The name to use on this level for new rows that are bound for `folder`. If `is_strict`, this
    /// fails when the two types disagree on which folders have that value.
    fn place(&self, folder: &str, is_strict: bool) -> Result<String> {
        let none = BTreeSet::new();
        let equal_in_new_type = self
            .by_new_value
            .get(&value(&self.new_column, folder))
            .unwrap_or(&none);
        let equal_in_old_type = self
            .by_old_value
            .get(&value(&self.old_column, folder))
            .unwrap_or(&none);
        let mut disputed = equal_in_new_type.symmetric_difference(equal_in_old_type);
        if is_strict && let Some(disputed) = disputed.next() {
            return Err(self.ambiguity(folder, disputed));
        }

        // Of the names that the value has already, its own spelling comes first.
        let mut equal = equal_in_new_type.intersection(equal_in_old_type);
        let exact = equal.clone().find(|name| *name == folder);
        if let Some(existing) = exact.or(equal.next()) {
            return Ok(existing.clone());
        }
        let Some(spelling) = &self.spelling else {
            return Ok(folder.to_owned());
        };
        let (_, text) = folder.split_once('=').unwrap_or_default();
        Ok(format!("{spelling}={text}"))
    }

    /// The error for a `folder` that has the value of `disputed` in only one of the two types.
    fn ambiguity(&self, folder: &str, disputed: &str) -> Error {
        let new_type = sql_name(self.new_column.data_type());
        let old_type = sql_name(self.old_column.data_type());
        let why = match hive::zone_other_than_utc(self.old_column.data_type()) {
            Some(zone) => format!(
                "that name may be in UTC or in {zone}; set time_zone=UTC, and give the time that \
                 it shows"
            ),
            None => format!(
                "the column is {old_type} in the folder and {new_type} in these rows; cast it"
            ),
        };
        Error::refused(format!(
            "{folder} may or may not be the partition {disputed}, since {why}"
        ))
    }
}

/// The partition column `name` in the type that the output folder has for it. `new_type` is its
/// type in the new rows, and `inferred_type` is what the names of the folders suggest.
fn column_in_folder(
    destination: &Destination,
    name: &str,
    new_type: &DataType,
    inferred_type: Option<&DataType>,
    sample: Option<&FileInfo>,
) -> Field {
    let Some(inferred_type) = inferred_type else {
        return comparable(name, new_type);
    };

    // Spark spells an instant in its session's zone, and we do so only in UTC.
    if matches!(inferred_type, DataType::Timestamp(..))
        && let Some(zone) = hive::zone_other_than_utc(new_type)
        && !matches!(
            written_type(sample, name),
            Some(DataType::Timestamp(_, Some(_)))
        )
    {
        let in_zone = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into()));
        return Field::new(name, in_zone, true);
    }
    if destination.has_declared_types {
        return comparable(name, new_type);
    }

    let is_text_after_all = new_type.is_string()
        && !inferred_type.is_string()
        && written_type(sample, name).is_some_and(|written| written.is_string());
    if is_text_after_all {
        comparable(name, new_type)
    } else {
        comparable(name, inferred_type)
    }
}

/// The column in the type in which names are parsed for a comparison.
fn comparable(name: &str, data_type: &DataType) -> Field {
    let data_type = match data_type {
        DataType::Timestamp(..) => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
        }
        text if text.is_string() => DataType::Utf8View,
        other => other.clone(),
    };
    Field::new(name, data_type, true)
}

/// The value in the name of `folder`, in the type of `column`.
fn value(column: &Field, folder: &str) -> Value {
    let Some(text) = PartitionValue::parse(folder).and_then(|value| value.text) else {
        return Value::Null;
    };
    if let Some(zone) = hive::zone_other_than_utc(column.data_type()) {
        let instant = zone
            .parse::<Tz>()
            .and_then(|zone| string_to_datetime(&zone, &text));
        return match instant {
            Ok(instant) => Value::Of(instant.timestamp_micros().to_string()),
            Err(_) => Value::Unfit(text),
        };
    }
    let Ok(parsed) = hive::decode_value(column, Some(&text), true) else {
        return Value::Unfit(text);
    };
    if parsed.is_null(0) {
        return Value::Null;
    }
    match array_value_to_string(&parsed, 0) {
        Ok(zero) if zero == "-0.0" && column.data_type().is_floating() => Value::Of("0.0".into()),
        Ok(plain) => Value::Of(plain),
        Err(_) => Value::Unfit(text),
    }
}

/// The type that a partition column had when `part` was written, if the part says so.
fn written_type(part: Option<&FileInfo>, column: &str) -> Option<DataType> {
    #[cfg(feature = "parquet")]
    if let Some(part) = part {
        use crate::{Depth, DescribeRequest, InputFormat, Source, builtin::parquet::Parquet};
        let request = DescribeRequest {
            files: vec![Source::new(part.clone())],
            depth: Depth::Sample,
            given: None,
        };
        let columns = Parquet
            .describe(&request)
            .map(|description| hive::written_columns(&description.schema))
            .unwrap_or_default();
        return columns
            .iter()
            .find(|field| is_named(field, column))
            .map(|field| field.data_type().clone());
    }
    let _ = (part, column);
    None
}
