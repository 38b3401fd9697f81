//! The libraries that formats have been loaded from, and how a loaded format is found again in
//! another process.

use std::{path::Path, sync::Mutex};

use serde::{Deserialize, Serialize};

use super::{AnyInput, AnyOutput};
use crate::{Error, Result, panics::lock};

/// A [plugin](crate::plugin) that this process has loaded, seen only as a set of formats.
pub(crate) trait FormatLibrary: Sync {
    /// The path from which the library was loaded.
    fn path(&self) -> &Path;
    /// The hash of the library's file, if that has been computed or received.
    fn known_hash(&self) -> Option<u64>;
    /// Whether the library has an input or an output format of this name.
    fn has(&self, name: &str) -> bool;
    /// The library's input formats, with no options set.
    fn inputs(&'static self) -> Vec<AnyInput>;
    /// The library's output formats.
    fn outputs(&'static self) -> Vec<AnyOutput>;
}

/// The libraries in which an [`Address`] is looked up. They are static, since serde passes no
/// context.
static ADDRESSABLE: Mutex<Vec<&'static dyn FormatLibrary>> = Mutex::new(Vec::new());

/// Lets an [`Address`] find the formats of `library`, for the life of the process.
pub(crate) fn make_addressable(library: &'static dyn FormatLibrary) {
    lock(&ADDRESSABLE).push(library);
}

/// A library's hash, and the name of one of its formats.
#[derive(Serialize, Deserialize)]
pub(crate) struct Address(u64, String);

impl Address {
    pub fn new(library_hash: u64, format_name: &str) -> Self {
        Self(library_hash, format_name.to_owned())
    }

    /// The input format at this address, if its library is in this process.
    pub fn input(&self) -> Result<AnyInput> {
        self.library()?
            .inputs()
            .into_iter()
            .find(|format| format.about().name == self.name())
            .ok_or_else(|| self.missing())
    }

    /// The output format at this address, if its library is in this process.
    pub fn output(&self) -> Result<AnyOutput> {
        self.library()?
            .outputs()
            .into_iter()
            .find(|format| format.about().name == self.name())
            .ok_or_else(|| self.missing())
    }

    fn library(&self) -> Result<&'static dyn FormatLibrary> {
        let Self(hash, _) = self;
        lock(&ADDRESSABLE)
            .iter()
            .copied()
            .find(|library| library.known_hash() == Some(*hash))
            .ok_or_else(|| self.missing())
    }

    fn name(&self) -> &str {
        &self.1
    }

    fn missing(&self) -> Error {
        Error::refused(format!(
            "the plugin {} has not reached this process",
            self.name()
        ))
    }
}
