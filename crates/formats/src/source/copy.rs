//! A temporary local copy of a remote or compressed file.

use std::{
    fs, io,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use tempfile::TempPath;

use crate::{Result, Source};

static COPIES: Mutex<Vec<Weak<TempPath>>> = Mutex::new(Vec::new());

/// The first reader that wants it makes it, and the others wait.
#[derive(Default)]
pub(super) struct LocalCopy(Mutex<Option<Arc<TempPath>>>);

impl LocalCopy {
    pub fn path(&self, file: &Source) -> Result<PathBuf> {
        let mut made = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(path) = &*made {
            return Ok(path.to_path_buf());
        }
        let (mut copy, path) = tempfile::Builder::new().prefix("fatwood-copy-").tempfile()?.into_parts();
        let (path, mut all) = (Arc::new(path), COPIES.lock().unwrap_or_else(PoisonError::into_inner));
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&path));
        drop(all);
        io::copy(&mut io::BufReader::with_capacity(1 << 20, file.stream(0)?), &mut copy)?;
        Ok(made.insert(path).to_path_buf())
    }
}

/// For a process that must exit without unwinding.
pub fn remove_copies() {
    let all = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
    all.iter().filter_map(Weak::upgrade).for_each(|path| drop(fs::remove_file(&*path)));
}
