//! Where an output goes, and with which options.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Options, Result,
    any_format::AnyOutput,
    codec::{self, Codec},
    format::configured,
    paths::without_file_scheme,
    storage::{self, Entry},
};

const COMPRESSION: &str = "compression";

/// The options that every file has.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct OutputOptions {
    /// gzip, zstd, bzip2, xz, lz4 or none. Without it, the file's extension decides
    compression: Option<String>,
}

/// What to do about an output that exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Mode {
    #[default]
    Refuse,
    Overwrite,
    Append,
}

/// Where and how to write.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    /// One file, or a folder of parts if it ends in `/`.
    pub path: String,
    /// What to do if the output exists.
    pub mode: Mode,
    /// The columns that become folders.
    pub partition_by: Vec<String>,
    /// If there are any, an overwrite replaces only the files in partitions with all these values,
    /// each spelled as a folder.
    pub only_in: Vec<String>,
    /// Whether an overwrite replaces only the files in the folders that it writes to.
    pub spares_other_partitions: bool,
    /// Whether the partition columns have the rows' types in the folder too, as a table's have.
    pub has_declared_types: bool,
    /// The format's options, and the option `compression`.
    pub options: Options,
}

impl Destination {
    /// A destination at `path`, which is a file if it has an extension, and otherwise a folder.
    pub fn new(path: &Path) -> Self {
        let text = without_file_scheme(&path.to_string_lossy()).into_owned();
        let slash = if path.extension().is_none() && !text.ends_with('/') {
            "/"
        } else {
            ""
        };
        Self {
            path: format!("{text}{slash}"),
            ..Self::default()
        }
    }

    /// Whether a file is there, or a folder with data or a finished job.
    ///
    /// Like a write, it first finishes or undoes a killed one.
    pub fn is_taken(&self) -> Result<bool> {
        let storage = storage::for_path(&self.path)?;
        match storage.entry(self.path.trim_end_matches('/'))? {
            Some(Entry::Folder) => super::inside::is_taken(&self.path),
            Some(Entry::File(_)) => Ok(true),
            None => Ok(false),
        }
    }

    /// Whether some files of an earlier output may stay.
    pub(super) fn keeps_some(&self) -> bool {
        self.mode == Mode::Append || !self.only_in.is_empty() || self.spares_other_partitions
    }

    /// Whether the output is a folder, which takes many parts.
    pub fn is_folder(&self) -> bool {
        self.path.ends_with('/')
    }

    /// Fails if an option is set that `format` does not know.
    pub fn check_options(&self, format: Option<&AnyOutput>) -> Result<()> {
        let mut known: Vec<&str> = format
            .into_iter()
            .flat_map(|format| &format.about().options)
            .map(|option| &*option.name)
            .collect();
        if !self.path.is_empty() {
            known.push(COMPRESSION);
        }
        known.sort_unstable();
        known.dedup();

        match self.options.keys().find(|key| !known.contains(key)) {
            None => Ok(()),
            Some(key) => Err(Error::refused(format!(
                "the output does not know the option '{key}'; its options are: {}",
                known.join(", ")
            ))),
        }
    }

    /// The codec with which whole files are compressed, if any. A format that has the option
    /// `compression` compresses by itself, and gets none.
    pub(super) fn codec(&self, format: Option<&AnyOutput>) -> Result<Option<Codec>> {
        let (_, by_extension) = codec::extension_and_codec(&self.path);
        if let Some(format) = format.map(AnyOutput::about)
            && format.has_option(COMPRESSION)
        {
            if by_extension.is_some() {
                return Err(Error::refused(format!(
                    "{} is compressed inside; leave that extension out, and use the option \
                     compression",
                    format.name
                )));
            }
            return Ok(None);
        }

        let Some(name) = configured(&OutputOptions::default(), &self.options)?.compression else {
            return Ok(by_extension);
        };
        let codec = Codec::named(name.trim()).filter(|codec| codec.is_written());
        if codec.is_none() && !name.trim().eq_ignore_ascii_case("none") {
            return Err(Error::refused(format!(
                "option compression={name} is invalid: give gzip, zstd, bzip2, xz, lz4 or none"
            )));
        }
        Ok(codec)
    }
}
