//! A temporary local copy of a remote or compressed file.

use std::{
    fs, io,
    path::PathBuf,
    sync::{Arc, Mutex, Weak},
};

use tempfile::TempPath;

use crate::{Result, Source, panics::lock};

/// The copies that this process has made, for [`remove_copies`].
static COPIES: Mutex<Vec<Weak<TempPath>>> = Mutex::new(Vec::new());

/// The local copy of one file. The first reader that wants it makes it, and the others wait.
#[derive(Default)]
pub(super) struct LocalCopy(Mutex<Option<Arc<TempPath>>>);

impl LocalCopy {
    /// The path of the copy of `file`, which is made now if there is none.
    pub fn path(&self, file: &Source) -> Result<PathBuf> {
        let mut copy_path = lock(&self.0);
        if let Some(path) = &*copy_path {
            return Ok(path.to_path_buf());
        }

        let (mut copy, path) = tempfile::Builder::new()
            .prefix("fatwood-copy-")
            .tempfile()?
            .into_parts();
        let path = Arc::new(path);
        let mut copies = lock(&COPIES);
        copies.retain(|other| other.strong_count() > 0);
        copies.push(Arc::downgrade(&path));
        drop(copies);

        let mut content = io::BufReader::with_capacity(1 << 20, file.stream(0)?);
        io::copy(&mut content, &mut copy)?;
        Ok(copy_path.insert(path).to_path_buf())
    }
}

/// Removes all local copies, for a process that must exit without unwinding.
pub fn remove_copies() {
    let copies = lock(&COPIES);
    for path in copies.iter().filter_map(Weak::upgrade) {
        let _ = fs::remove_file(&*path);
    }
}
