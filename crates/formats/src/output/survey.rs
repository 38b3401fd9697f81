//! What is at an output's place already, and whether it may be replaced or added to.

use super::{Destination, Mode};
use crate::{
    Error, FileInfo, Result, codec, hive,
    storage::{self, Entry, Ledger, PENDING, STAGING, SUCCESS, beneath, in_parallel, is_hidden, join},
};

const EXISTS: &str =
    "the output already exists; overwrite it, or append to a folder (on the command line, --overwrite or --append)";

/// The contents of an output folder.
pub(super) struct Survey {
    pub ledger: Ledger,
    /// Live or dead, with their checksums and what a killed job has left. The ledger's own files are not among them.
    pub files: Vec<FileInfo>,
    /// Something that no engine's output holds. Folders of that kind are not looked into.
    stranger: Option<String>,
}

impl Survey {
    pub fn take(folder: &str) -> Result<Self> {
        let storage = storage::for_path(folder)?;
        let mut survey = Self { ledger: Ledger::load(&*storage, folder)?, files: Vec::new(), stranger: None };
        let mut level = vec![folder.to_owned()];
        while !level.is_empty() {
            let listed = in_parallel(&level, storage::is_remote(folder), |folder| storage.children(folder))?;
            for (above, children) in std::mem::take(&mut level).into_iter().zip(listed) {
                for (name, entry) in
                    children.into_iter().filter(|(name, _)| above != folder || ![SUCCESS, PENDING].contains(&&**name))
                {
                    let path = join(&above, &name);
                    let is_usual = match storage.settle(&path, entry)? {
                        Some(Entry::Folder)
                            if hive::is_partition(&name) || name == "_temporary" || path.contains("/_temporary/") =>
                        {
                            level.push(path.clone());
                            true
                        }
                        Some(Entry::File(file)) => {
                            survey.files.push(file);
                            is_usual(&name)
                        }
                        other => other.is_none(),
                    };
                    survey.stranger = survey.stranger.or((!is_usual).then_some(path));
                }
            }
        }
        Ok(survey)
    }

    /// Whether a reader would take `file` for data.
    pub fn is_data(&self, file: &FileInfo) -> bool {
        !beneath(&self.ledger.folder, &file.path).split('/').any(is_hidden) && self.ledger.is_live(file)
    }

    /// Whether it holds data, or the mark of a finished job.
    pub fn is_output(&self) -> bool {
        self.ledger.success.is_some() || self.files.iter().any(|file| self.is_data(file))
    }

    fn check_layout(&self, destination: &Destination, extension: &str) -> Result<()> {
        let is_empty = |file: &FileInfo| storage::file_name(&file.path).starts_with(&format!("part-{}-", super::EMPTY));
        let Some(first) = self.files.iter().find(|file| self.is_data(file) && !is_empty(file)) else { return Ok(()) };
        let keys: Vec<String> =
            hive::pairs_of_file(&self.ledger.folder, &first.path).into_iter().map(|(key, _)| key).collect();
        let format = |name: &str| codec::extension_and_codec(name).0.unwrap_or_default();
        let (theirs, ours) = (format(&first.path), format(&format!("part.{extension}")));
        if !keys.iter().map(|key| key.to_lowercase()).eq(destination.partition_by.iter().map(|key| key.to_lowercase()))
        {
            let layout =
                if keys.is_empty() { "not partitioned".into() } else { format!("partitioned by {}", keys.join(",")) };
            return Err(Error::refused(format!("the folder is {layout}, and what is added must be too")));
        }
        if theirs != ours && !theirs.is_empty() {
            return Err(Error::refused(format!(
                "the folder holds .{theirs} files, and these would be .{ours}; name its format"
            )));
        }
        Ok(())
    }
}

fn is_usual(name: &str) -> bool {
    ["part-", STAGING, "_started_", "_committed_"].iter().any(|start| name.starts_with(start))
        || name.ends_with(".crc")
        || matches!(name, SUCCESS | "_metadata" | "_common_metadata" | ".DS_Store")
}

/// Fails unless the output may be written. Says whether something is there. `survey` is taken if it is not given.
pub(super) fn check(destination: &Destination, extension: &str, survey: Option<&Survey>) -> Result<bool> {
    let Destination { path, mode, .. } = destination;
    let refuse = |why: &str| Err(Error::refused(why));
    let found =
        storage::for_path(path)?.entry(path.strip_suffix('/').filter(|bare| !bare.is_empty()).unwrap_or(path))?;
    match (found, destination.is_folder()) {
        (None, _) => return Ok(false),
        (Some(Entry::Folder), false) => return refuse("this is a folder; end the path with / to write parts into it"),
        (Some(Entry::File(_)), true) => return refuse("this is a file, not a folder"),
        (Some(Entry::File(_)), false) => return if *mode == Mode::Overwrite { Ok(true) } else { refuse(EXISTS) },
        (Some(Entry::Folder), true) => {}
    }
    let survey = match survey {
        Some(given) => given,
        None => &Survey::take(path)?,
    };
    match (mode, &survey.stranger) {
        (Mode::Append, Some(log)) if log.ends_with("_delta_log") || log.ends_with(".hoodie") => {
            refuse("this is a table with a log of its own")
        }
        (Mode::Append, _) => survey.check_layout(destination, extension).map(|()| true),
        (_, None) if !survey.is_output() => Ok(true),
        (Mode::Refuse, _) => refuse(EXISTS),
        (Mode::Overwrite, None) if survey.ledger.success.is_some() && destination.spares_other_partitions => {
            survey.check_layout(destination, extension).map(|()| true)
        }
        (Mode::Overwrite, None) if survey.ledger.success.is_some() => Ok(true),
        (Mode::Overwrite, stranger) => refuse(&format!(
            "the folder holds more than the output of an earlier job, so it will not be overwritten: {}",
            stranger.as_ref().map_or(format!("it has no {SUCCESS}"), |path| format!("it has {path}"))
        )),
    }
}
