//! Whether a write may go into a folder as that is now, and which files it then adds and removes.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::Path,
};

use arrow_schema::DataType;

use super::{
    Destination, EXISTS, Mode, Part,
    listing::{OutputListing, TEMPORARY},
    partitions::Partitions,
};
use crate::{
    Error, FileInfo, Result, codec, hive,
    journal::Record,
    paths::{file_name, is_remote, join, parent, url},
    storage::{
        Move, check_writable, copy_permissions, is_link,
        names::{is_empty_part, is_part, is_side_file, is_unique_part},
    },
};

/// One write to a folder.
pub(super) struct Plan<'a> {
    pub destination: &'a Destination,
    /// The extension of the new parts.
    pub extension: &'a str,
    /// What is in the folder.
    pub listing: &'a OutputListing,
}

/// What a job has ready for its commit.
pub(super) struct StagedParts<'a> {
    pub parts: &'a [Part],
    /// The relative path of the folder in which the parts are staged.
    pub staging: &'a str,
    pub partition_types: &'a [DataType],
    /// The relative paths of the data files that the job knows of. It replaces no other.
    pub known: &'a HashSet<String>,
}

/// What an overwrite takes away.
#[derive(Default)]
struct Replaced<'a> {
    files: Vec<&'a FileInfo>,
    other_folders: Vec<&'a String>,
}

impl<'a> Plan<'a> {
    /// Fails if the write cannot succeed, as far as that can be told before there are any rows.
    pub fn check(&self) -> Result<()> {
        if self.destination.mode == Mode::Refuse {
            if self.listing.is_output() {
                return Err(Error::refused(EXISTS));
            }
            Ok(())
        } else if self.destination.keeps_some() {
            self.check_layout()
        } else {
            self.check_replaceable(&self.replaced(|_| true))
        }
    }

    /// The record that commits the `staged` parts. Fails if the folder may not be changed like
    /// that.
    pub fn record(&self, staged: &StagedParts) -> Result<Record> {
        self.check()?;
        let Self {
            destination,
            listing,
            ..
        } = *self;
        let (empty, parts): (Vec<&Part>, Vec<&Part>) = staged
            .parts
            .iter()
            .partition(|part| is_empty_part(&part.name));
        let written: BTreeSet<&str> = parts.iter().map(|part| parent(&part.name)).collect();

        // For each folder that the parts name, the folder of the output in which they will lie.
        let mut places: BTreeMap<&str, String> = written
            .iter()
            .map(|folder| (*folder, folder.to_string()))
            .collect();
        let replaced = if !destination.keeps_some() {
            self.replaced(|_| destination.mode == Mode::Overwrite)
        } else if destination.partition_by.is_empty() {
            Replaced::default()
        } else {
            let folders = self
                .files_with_rows()
                .map(|file| parent(listing.name(file)))
                .collect();
            let sample = self.files_with_rows().next();
            let partitions = Partitions::new(destination, staged.partition_types, &folders, sample);
            for (folder, place) in &mut places {
                *place = partitions.place(folder)?;
            }
            let scope = partitions.scope(destination, &written)?;
            self.replaced(|path| {
                destination.mode == Mode::Overwrite && partitions.is_inside(&scope, path)
            })
        };
        self.check_replaceable(&replaced)?;
        let replaced_data = replaced.files.iter().filter(|file| listing.is_data(file));
        check_known(replaced_data.map(|file| listing.name(file)), staged.known)?;

        let mut record = Record::new();
        for file in &replaced.files {
            if self.is_ours_to_delete(file) {
                self.remove(file, &mut record);
            }
        }
        let staged_path = |part: &Part| join(staged.staging, &part.staged);
        for part in &parts {
            let to = join(&places[parent(&part.name)], file_name(&part.name));
            check_length(&join(&listing.folder, &to))?;
            record.add.push(Move {
                from: staged_path(part),
                to,
            });
        }
        let empty_part = empty.first().map(|part| Move {
            from: staged_path(part),
            to: part.name.clone(),
        });
        self.keep_schema(&mut record, empty_part);

        if !is_remote(&listing.folder) {
            self.prepare_locally(&record, &replaced)?;
        }
        Ok(record)
    }

    /// The data files that may have rows.
    fn files_with_rows(&self) -> impl Iterator<Item = &'a FileInfo> {
        self.listing
            .data()
            .filter(|file| !is_empty_part(file_name(&file.path)))
    }

    /// The files and folders whose relative paths `is_inside` accepts.
    fn replaced(&self, is_inside: impl Fn(&str) -> bool) -> Replaced<'a> {
        let listing = self.listing;
        Replaced {
            files: listing
                .files
                .iter()
                .filter(|file| is_inside(listing.name(file)))
                .collect(),
            other_folders: listing
                .other_folders
                .iter()
                .filter(|folder| is_inside(folder))
                .collect(),
        }
    }

    /// Whether an overwrite may delete `file`. A hidden file that no engine has made stays where it
    /// is.
    fn is_ours_to_delete(&self, file: &FileInfo) -> bool {
        let is_temporary = self
            .listing
            .name(file)
            .split('/')
            .any(|name| name == TEMPORARY);
        self.listing.is_data(file) || is_side_file(file_name(&file.path)) || is_temporary
    }

    /// Adds `file` to the files that `record` removes.
    fn remove(&self, file: &FileInfo, record: &mut Record) {
        let version = (!is_unique_part(file_name(&file.path))).then(|| file.version.clone());
        record
            .remove
            .insert(self.listing.name(file).to_owned(), version);
    }

    /// Adds the `empty` part to a folder that would have no data, so that it keeps a schema.
    ///
    /// Beside partitions such a part is removed, since it has their columns inside it and not in
    /// its path, and other engines then refuse the folder.
    fn keep_schema(&self, record: &mut Record, empty: Option<Move>) {
        let stays = |file: &FileInfo| !record.remove.contains_key(self.listing.name(file));
        if record.add.is_empty() && !self.listing.data().any(stays) {
            record.add.extend(empty);
            return;
        }

        let partition_levels = self.destination.partition_by.len();
        let has_partitions =
            partition_levels > 0 && (!record.add.is_empty() || self.files_with_rows().any(stays));
        if has_partitions {
            for file in self.listing.data() {
                let depth = self.listing.name(file).matches('/').count();
                if is_empty_part(file_name(&file.path)) && depth < partition_levels {
                    self.remove(file, record);
                }
            }
        }
    }

    /// Fails unless the new parts have the partition columns and the format of the files that stay.
    fn check_layout(&self) -> Result<()> {
        // A stray file says less about the folder than a part does.
        let first = self
            .files_with_rows()
            .find(|file| is_part(file_name(&file.path)))
            .or_else(|| self.files_with_rows().next());
        let Some(first) = first else { return Ok(()) };

        let keys: Vec<String> = hive::partition_values_of_file(&self.listing.folder, &first.path)
            .into_iter()
            .map(|value| value.column)
            .collect();
        let lower = |keys: &[String]| Vec::from_iter(keys.iter().map(|key| key.to_lowercase()));
        if lower(&keys) != lower(&self.destination.partition_by) {
            let layout = if keys.is_empty() {
                "not partitioned".into()
            } else {
                format!("partitioned by {}", keys.join(","))
            };
            return Err(Error::refused(format!(
                "the folder is {layout}, and what is added must be too"
            )));
        }

        let format = |name: &str| codec::extension_and_codec(name).0.unwrap_or_default();
        let old_format = format(&first.path);
        let new_format = format(&format!("part.{}", self.extension));
        if old_format != new_format && !old_format.is_empty() {
            return Err(Error::refused(format!(
                "the folder holds .{old_format} files, and these would be .{new_format}; name its \
                 format"
            )));
        }
        Ok(())
    }

    /// Fails if an overwrite would take away data that is not an engine's part, or a folder that
    /// has not been looked into.
    fn check_replaceable(&self, replaced: &Replaced) -> Result<()> {
        let foreign_file = replaced
            .files
            .iter()
            .find(|file| self.listing.is_data(file) && !is_part(file_name(&file.path)))
            .map(|file| self.listing.name(file));
        let foreign_folder = replaced.other_folders.first().map(|folder| folder.as_str());
        let Some(foreign) = foreign_file.or(foreign_folder) else {
            return Ok(());
        };

        let path = join(&self.destination.path, foreign);
        let what = if is_link(&path) {
            "a link"
        } else {
            "not a part that an engine has written"
        };
        Err(Error::refused(format!(
            "the folder will not be overwritten, since {path} is {what}; move that away"
        )))
    }

    /// Checks that the local folders which `record` changes are writable, since a record that
    /// cannot be carried out would block the folder. Then gives the new parts the permissions of
    /// those that they replace.
    fn prepare_locally(&self, record: &Record, replaced: &Replaced) -> Result<()> {
        let folder = &self.listing.folder;
        let changed = record
            .add
            .iter()
            .map(|moved| &moved.to)
            .chain(record.remove.keys());
        for inner in BTreeSet::from_iter(changed.map(|name| parent(name))) {
            check_writable(&join(folder, inner))?;
        }

        // For each folder, a replaced file whose permissions the new parts there get.
        let models: BTreeMap<&str, &str> = replaced
            .files
            .iter()
            .filter(|file| self.listing.is_data(file))
            .map(|file| (parent(self.listing.name(file)), &*file.path))
            .collect();
        for Move { from, to } in &record.add {
            if let Some(model) = models.get(parent(to)).or(models.values().next()) {
                copy_permissions(Path::new(model), Path::new(&join(folder, from)))?;
            }
        }
        Ok(())
    }
}

/// Fails if a data file that is to be replaced is not `known`. Its rows would be lost, although
/// their job has succeeded.
pub(super) fn check_known<'a>(
    mut replaced: impl Iterator<Item = &'a str>,
    known: &HashSet<String>,
) -> Result<()> {
    match replaced.find(|name| !known.contains(*name) && !is_empty_part(file_name(name))) {
        Some(name) => Err(Error::refused(format!(
            "another job has written {name} since this one began, so nothing has been replaced; \
             run this one again"
        ))),
        None => Ok(()),
    }
}

/// Fails if `path` is too long for its storage, since a part could never be moved there.
fn check_length(path: &str) -> Result<()> {
    let (name, limit) = match url(path) {
        Some((_, rest)) => (rest.split_once('/').map_or(rest, |(_, key)| key), 1024),
        None => (path, 4095),
    };
    if name.len() > limit {
        return Err(Error::refused(format!(
            "the values of a partition make its path longer than {limit} bytes"
        )));
    }
    Ok(())
}
