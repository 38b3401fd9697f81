//! The large local data that a client has uploaded. It is kept on disk, under the hash that the client
//! has given it.

use std::{collections::HashMap, fs};

use fatwood_core::Context;
use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempPath};

use crate::error::{Result, invalid};

#[derive(Default)]
pub struct Artifacts(Mutex<HashMap<String, TempPath>>);

impl Artifacts {
    pub fn store(&self, context: &Context, hash: &str, bytes: &[u8]) -> Result<()> {
        let path = NamedTempFile::new_in(context.resources().scratch.path()?)?.into_temp_path();
        fs::write(&path, bytes)?;
        self.0.lock().insert(hash.to_owned(), path);
        Ok(())
    }

    pub fn has(&self, hash: &str) -> bool {
        self.0.lock().contains_key(hash)
    }

    pub fn read(&self, hash: &str) -> Result<Vec<u8>> {
        match self.0.lock().get(hash) {
            Some(path) => Ok(fs::read(path)?),
            None => Err(invalid(format!(
                "the local data {hash} has not been uploaded to this session"
            ))),
        }
    }
}
