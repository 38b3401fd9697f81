//! Which of a folder's partitions are those of some new rows. Values are compared in their column's
//! type.

use std::collections::{BTreeSet, HashMap, HashSet};

use arrow_array::timezone::Tz;
use arrow_cast::{display::array_value_to_string, parse::string_to_datetime};
use arrow_schema::{DataType, Field, TimeUnit};

use super::{Destination, Mode};
use crate::{
    Error, FileInfo, Result, hive,
    schema::{is_named, sql_name},
};

/// The partitions that a folder has, as a write that keeps some of them sees them.
pub(super) struct Partitions {
    /// One for each level of folders.
    levels: Vec<Level>,
    /// Whether a value that may or may not be one of the folder's is an error.
    is_strict: bool,
}

struct Level {
    /// The column in the type of the new rows.
    ours: Field,
    /// The column in the type that the folder has.
    theirs: Field,
    /// The column's name as the folder spells it.
    spelling: Option<String>,
    /// The names of the folders on this level, by their value in each of the two types.
    by_our_value: HashMap<Value, BTreeSet<String>>,
    by_their_value: HashMap<Value, BTreeSet<String>>,
}

/// A partition's value in some type. Equal values are equal here, however they were spelled.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Value {
    Null,
    Of(String),
    /// Text that is no value of that type.
    Unfit(String),
}

/// The partitions whose files an overwrite replaces.
pub(super) struct Scope {
    /// Some levels, each with the value that it must have.
    fixed: Vec<(usize, Value)>,
    /// If only the partitions that get rows are replaced, those.
    written: Option<HashSet<Vec<Value>>>,
}

impl Partitions {
    /// `folders` are the relative paths of those that hold data, `sample` is a file in one, and
    /// `types` are those of the new rows' partition columns.
    pub fn new(
        destination: &Destination,
        types: &[DataType],
        folders: &BTreeSet<&str>,
        sample: Option<&FileInfo>,
    ) -> Self {
        let inferred = hive::describe(folders.iter().map(|folder| hive::pairs("", folder)));
        let mut levels = Vec::new();
        for (depth, (name, data_type)) in destination.partition_by.iter().zip(types).enumerate() {
            let ours = comparable(name, data_type);
            let found = inferred
                .iter()
                .find(|field| is_named(field, name))
                .map(Field::data_type);
            let was_written_as =
                |fits: fn(&DataType) -> bool| written_type(sample, name).as_ref().is_some_and(fits);
            let theirs = match found {
                // Spark spells an instant in its session's zone, and we do so only in UTC.
                Some(DataType::Timestamp(..))
                    if let Some(zone) = hive::zone_other_than_utc(data_type)
                        && !was_written_as(|written| {
                            matches!(written, DataType::Timestamp(_, Some(_)))
                        }) =>
                {
                    Field::new(
                        name,
                        DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into())),
                        true,
                    )
                }
                _ if destination.has_declared_types => ours.clone(),
                Some(found)
                    if data_type.is_string()
                        && !found.is_string()
                        && was_written_as(DataType::is_string) =>
                {
                    ours.clone()
                }
                Some(found) => comparable(name, found),
                None => ours.clone(),
            };
            let names = folders
                .iter()
                .filter_map(|folder| folder.split('/').nth(depth));
            levels.push(Level::new(ours, theirs, names.collect()));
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
            fixed.push((depth, value(&self.levels[depth].ours, name)));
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
        let has_fixed = scope
            .fixed
            .iter()
            .all(|(depth, value)| values.get(*depth).map_or(is_above, |own| own == value));
        has_fixed
            && scope.written.as_ref().is_none_or(|written| {
                written.contains(&values)
                    || (is_above && written.iter().any(|own| own.starts_with(&values)))
            })
    }

    /// The values at the start of a relative path, for as long as it follows the levels.
    fn values(&self, path: &str) -> Vec<Value> {
        let names = self
            .levels
            .iter()
            .zip(path.split('/'))
            .take_while(|(level, name)| level.is_named(name));
        names
            .map(|(level, name)| value(&level.ours, name))
            .collect()
    }
}

impl Level {
    fn new(ours: Field, theirs: Field, names: BTreeSet<&str>) -> Self {
        let (spelling, by_our_value, by_their_value) = Default::default();
        let mut level = Self {
            ours,
            theirs,
            spelling,
            by_our_value,
            by_their_value,
        };
        for name in names {
            if level.is_named(name) {
                level
                    .spelling
                    .get_or_insert_with(|| name.split('=').next().unwrap_or_default().to_owned());
                level
                    .by_our_value
                    .entry(value(&level.ours, name))
                    .or_default()
                    .insert(name.to_owned());
                level
                    .by_their_value
                    .entry(value(&level.theirs, name))
                    .or_default()
                    .insert(name.to_owned());
            }
        }
        level
    }

    fn is_named(&self, folder: &str) -> bool {
        hive::pair(folder).is_some_and(|(key, _)| is_named(&self.ours, &key))
    }

    fn place(&self, folder: &str, is_strict: bool) -> Result<String> {
        let none = BTreeSet::new();
        let same_for_us = self
            .by_our_value
            .get(&value(&self.ours, folder))
            .unwrap_or(&none);
        let same_for_them = self
            .by_their_value
            .get(&value(&self.theirs, folder))
            .unwrap_or(&none);
        if is_strict && let Some(disputed) = same_for_us.symmetric_difference(same_for_them).next()
        {
            let [ours, theirs] =
                [&self.ours, &self.theirs].map(|field| sql_name(field.data_type()));
            let why = match hive::zone_other_than_utc(self.theirs.data_type()) {
                Some(zone) => {
                    format!(
                        "that name may be in UTC or in {zone}; set time_zone=UTC, and give the time that it shows"
                    )
                }
                None => format!(
                    "the column is {theirs} in the folder and {ours} in these rows; cast it"
                ),
            };
            return Err(Error::refused(format!(
                "{folder} may or may not be the partition {disputed}, since {why}"
            )));
        }
        let mut same = same_for_us.intersection(same_for_them);
        Ok(
            match (
                same.clone().find(|name| *name == folder).or(same.next()),
                &self.spelling,
            ) {
                (Some(known), _) => known.clone(),
                (None, Some(spelling)) => format!(
                    "{spelling}={}",
                    folder.split_once('=').unwrap_or_default().1
                ),
                (None, None) => folder.to_owned(),
            },
        )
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

fn value(column: &Field, folder: &str) -> Value {
    let Some((_, Some(text))) = hive::pair(folder) else {
        return Value::Null;
    };
    if let Some(zone) = hive::zone_other_than_utc(column.data_type()) {
        let instant = zone
            .parse::<Tz>()
            .and_then(|zone| string_to_datetime(&zone, &text));
        return instant.map_or(Value::Unfit(text), |instant| {
            Value::Of(instant.timestamp_micros().to_string())
        });
    }
    let Ok(parsed) = hive::value(column, Some(&text), true) else {
        return Value::Unfit(text);
    };
    match array_value_to_string(&parsed, 0) {
        _ if parsed.is_null(0) => Value::Null,
        Ok(zero) if zero == "-0.0" && column.data_type().is_floating() => Value::Of("0.0".into()),
        Ok(plain) => Value::Of(plain),
        Err(_) => Value::Unfit(text),
    }
}

/// The type that a partition column had when `part` was written, if that says so.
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
            .map(|found| hive::written_columns(&found.schema))
            .unwrap_or_default();
        return columns
            .iter()
            .find(|field| is_named(field, column))
            .map(|field| field.data_type().clone());
    }
    let _ = (part, column);
    None
}
