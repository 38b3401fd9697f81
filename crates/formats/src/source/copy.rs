//! A temporary local copy of a remote or compressed file.

use std::{
    fs, io,
    path::PathBuf,
    sync::{Arc, Mutex, Weak},
};

use tempfile::TempPath;

use crate::{Result, Source, panics::lock};

static COPIES: Mutex<Vec<Weak<TempPath>>> = Mutex::new(Vec::new());

/// The first reader that wants it makes it, and the others wait.
#[derive(Default)]
pub(super) struct LocalCopy(Mutex<Option<Arc<TempPath>>>);

impl LocalCopy {
    pub fn path(&self, file: &Source) -> Result<PathBuf> {
        let mut made = lock(&self.0);
        if let Some(path) = &*made {
            return Ok(path.to_path_buf());
        }
        let (mut copy, path) = tempfile::Builder::new()
            .prefix("fatwood-copy-")
            .tempfile()?
            .into_parts();
        let path = Arc::new(path);
        let mut all = lock(&COPIES);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&path));
        drop(all);
        io::copy(
            &mut io::BufReader::with_capacity(1 << 20, file.stream(0)?),
            &mut copy,
        )?;
        Ok(made.insert(path).to_path_buf())
    }
}

/// For a process that must exit without unwinding.
pub fn remove_copies() {
    let all = lock(&COPIES);
    all.iter()
        .filter_map(Weak::upgrade)
        .for_each(|path| drop(fs::remove_file(&*path)));
}
