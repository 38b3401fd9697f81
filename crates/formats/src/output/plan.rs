//! Whether a write may go into a folder as that is now, and which files it then adds and removes.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::Path,
};

use arrow_schema::DataType;

use super::{
    Destination, EXISTS, Mode, Part,
    partitions::Partitions,
    survey::{Survey, TEMPORARY},
};
use crate::{
    Error, FileInfo, Result, codec, hive,
    journal::Record,
    storage::{
        Move, check_writable, copy_permissions, file_name, is_link, is_remote, join,
        names::{is_empty_part, is_part, is_side_file, is_unique_part},
        parent, url,
    },
};

/// One write to a folder.
pub(super) struct Plan<'a> {
    pub destination: &'a Destination,
    pub extension: &'a str,
    pub survey: &'a Survey,
}

/// What a job has ready for its commit.
pub(super) struct Ready<'a> {
    pub parts: &'a [Part],
    /// The relative path of the folder in which they are staged.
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
    /// Fails for what can be told before there are any rows.
    pub fn check(&self) -> Result<()> {
        match self.destination.mode {
            Mode::Refuse if self.survey.is_output() => Err(Error::refused(EXISTS)),
            Mode::Refuse => Ok(()),
            _ if self.destination.keeps_some() => self.check_layout(),
            _ => self.check_replaceable(&self.replaced(|_| true)),
        }
    }

    pub fn record(&self, ready: &Ready) -> Result<Record> {
        self.check()?;
        let Self {
            destination,
            survey,
            ..
        } = *self;
        let (empty, parts): (Vec<&Part>, Vec<&Part>) = ready
            .parts
            .iter()
            .partition(|part| is_empty_part(&part.name));
        let written: BTreeSet<&str> = parts.iter().map(|part| parent(&part.name)).collect();

        let mut places: BTreeMap<&str, String> = written
            .iter()
            .map(|folder| (*folder, folder.to_string()))
            .collect();
        let replaced = if !destination.keeps_some() {
            self.replaced(|_| destination.mode == Mode::Overwrite)
        } else if destination.partition_by.is_empty() {
            Replaced::default()
        } else {
            let folders = self.rows().map(|file| parent(survey.name(file))).collect();
            let partitions = Partitions::new(
                destination,
                ready.partition_types,
                &folders,
                self.rows().next(),
            );
            for (folder, place) in &mut places {
                *place = partitions.place(folder)?;
            }
            let scope = partitions.scope(destination, &written)?;
            self.replaced(|path| {
                destination.mode == Mode::Overwrite && partitions.is_inside(&scope, path)
            })
        };
        self.check_replaceable(&replaced)?;
        let replaced_data = replaced.files.iter().filter(|file| survey.is_data(file));
        check_known(replaced_data.map(|file| survey.name(file)), ready.known)?;

        let mut record = Record::new();
        for file in replaced
            .files
            .iter()
            .filter(|file| self.is_ours_to_delete(file))
        {
            self.remove(file, &mut record);
        }
        let staged = |part: &Part| join(ready.staging, &part.staged);
        for part in &parts {
            let to = join(&places[parent(&part.name)], file_name(&part.name));
            check_length(&join(&survey.folder, &to))?;
            record.add.push(Move {
                from: staged(part),
                to,
            });
        }
        self.keep_schema(
            &mut record,
            empty.first().map(|part| Move {
                from: staged(part),
                to: part.name.clone(),
            }),
        );
        if !is_remote(&survey.folder) {
            self.prepare_locally(&record, &replaced)?;
        }
        Ok(record)
    }

    /// The data files that may have rows.
    fn rows(&self) -> impl Iterator<Item = &'a FileInfo> {
        self.survey
            .data()
            .filter(|file| !is_empty_part(file_name(&file.path)))
    }

    fn replaced(&self, is_inside: impl Fn(&str) -> bool) -> Replaced<'a> {
        let survey = self.survey;
        Replaced {
            files: survey
                .files
                .iter()
                .filter(|file| is_inside(survey.name(file)))
                .collect(),
            other_folders: survey
                .other_folders
                .iter()
                .filter(|folder| is_inside(folder))
                .collect(),
        }
    }

    /// A hidden file that no engine has made stays where it is.
    fn is_ours_to_delete(&self, file: &FileInfo) -> bool {
        self.survey.is_data(file)
            || is_side_file(file_name(&file.path))
            || self
                .survey
                .name(file)
                .split('/')
                .any(|name| name == TEMPORARY)
    }

    fn remove(&self, file: &FileInfo, record: &mut Record) {
        let version = (!is_unique_part(file_name(&file.path))).then(|| file.version.clone());
        record
            .remove
            .insert(self.survey.name(file).to_owned(), version);
    }

    /// A folder without data gets the `empty` part. Beside partitions that part has to go, since it
    /// has their columns inside it and not in its path, and other engines then refuse the folder.
    fn keep_schema(&self, record: &mut Record, empty: Option<Move>) {
        let stays = |file: &&FileInfo| !record.remove.contains_key(self.survey.name(file));
        if record.add.is_empty() && !self.survey.data().any(|file| stays(&file)) {
            record.add.extend(empty);
        } else if !self.destination.partition_by.is_empty()
            && (!record.add.is_empty() || self.rows().any(|file| stays(&file)))
        {
            let is_needless = |file: &&FileInfo| {
                let depth = self.survey.name(file).matches('/').count();
                is_empty_part(file_name(&file.path)) && depth < self.destination.partition_by.len()
            };
            self.survey
                .data()
                .filter(is_needless)
                .for_each(|file| self.remove(file, record));
        }
    }

    fn check_layout(&self) -> Result<()> {
        // A stray file says less about the folder than a part does.
        let first = self
            .rows()
            .find(|file| is_part(file_name(&file.path)))
            .or_else(|| self.rows().next());
        let Some(first) = first else { return Ok(()) };
        let keys: Vec<String> = hive::pairs_of_file(&self.survey.folder, &first.path)
            .into_iter()
            .map(|(key, _)| key)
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
        let theirs = format(&first.path);
        let ours = format(&format!("part.{}", self.extension));
        if theirs != ours && !theirs.is_empty() {
            return Err(Error::refused(format!(
                "the folder holds .{theirs} files, and these would be .{ours}; name its format"
            )));
        }
        Ok(())
    }

    fn check_replaceable(&self, replaced: &Replaced) -> Result<()> {
        let is_stranger =
            |file: &&&FileInfo| self.survey.is_data(file) && !is_part(file_name(&file.path));
        let file = replaced
            .files
            .iter()
            .find(is_stranger)
            .map(|file| self.survey.name(file));
        let Some(stranger) = file.or(replaced.other_folders.first().map(|folder| folder.as_str()))
        else {
            return Ok(());
        };
        let path = join(&self.destination.path, stranger);
        let what = if is_link(&path) {
            "a link"
        } else {
            "not a part that an engine has written"
        };
        Err(Error::refused(format!(
            "the folder will not be overwritten, since {path} is {what}; move that away"
        )))
    }

    /// A record that cannot be carried out would block the folder, so what may prevent that is
    /// looked for first. New parts get the permissions of those that they replace.
    fn prepare_locally(&self, record: &Record, replaced: &Replaced) -> Result<()> {
        let folder = &self.survey.folder;
        let changed = record
            .add
            .iter()
            .map(|moved| &moved.to)
            .chain(record.remove.keys());
        for inner in BTreeSet::from_iter(changed.map(|name| parent(name))) {
            check_writable(&join(folder, inner))?;
        }
        let old = replaced
            .files
            .iter()
            .filter(|file| self.survey.is_data(file));
        let models: BTreeMap<&str, &str> = old
            .map(|file| (parent(self.survey.name(file)), &*file.path))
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
            "another job has written {name} since this one began, so nothing has been replaced; run this one again"
        ))),
        None => Ok(()),
    }
}

/// A part whose path storage refuses could never be moved to its place.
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
