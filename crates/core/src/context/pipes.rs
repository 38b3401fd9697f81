//! The pipes that a context has read, such as standard input. Each is copied to the scratch folder.

use std::collections::HashMap;

use fatwood_formats::{Files, internal::PipeCopy};

use super::Context;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Pipes {
    /// The copy of each pipe, by the pipe's path.
    copies: HashMap<String, PipeCopy>,
    /// Whether a new pipe is copied only as far as it has come, and not to its end.
    is_in_steps: bool,
}

#[doc(hidden)]
impl Context {
    /// `files` in a form that can be read more than once: a pipe is copied to the scratch folder.
    pub fn spooled(&self, files: &Files) -> Result<Files> {
        if self.formats().source_for(files.path()).is_some() {
            return Ok(files.clone());
        }
        let mut pipes = self.0.pipes.lock();
        if !pipes.copies.contains_key(files.path()) {
            let name = format!("pipe-{}", pipes.copies.len());
            let place = || Ok::<_, Error>(self.resources().scratch.path()?.join(name));
            if let Some(copy) = files.copy_pipe(place, pipes.is_in_steps)? {
                pipes.copies.insert(files.path().to_owned(), copy);
            }
        }
        match pipes.copies.get(files.path()) {
            Some(copy) => Ok(files.clone().with_copy(copy.path())),
            None => Ok(files.clone()),
        }
    }

    /// Says whether the pipes that are opened from now on are copied in steps. An input then has only
    /// the lines that were there when it was opened.
    pub fn copy_pipes_in_steps(&self, is_in_steps: bool) {
        self.0.pipes.lock().is_in_steps = is_in_steps;
    }

    /// Whether some pipe has not been copied to its end.
    pub fn has_open_pipe(&self) -> bool {
        let pipes = self.0.pipes.lock();
        pipes.copies.values().any(|copy| !copy.is_whole())
    }

    /// Waits for more of each open pipe, and copies it.
    pub fn copy_more_of_pipes(&self) -> Result<()> {
        for copy in self.0.pipes.lock().copies.values_mut() {
            copy.step()?;
        }
        Ok(())
    }
}
