//! The formats of this run: those that are linked, and the plugins that the user has named.

use std::{
    env::{self, consts::DLL_EXTENSION},
    fs,
    path::PathBuf,
    sync::OnceLock,
};

use crate::{
    Registry,
    failure::{Failure, Result},
};

const VARIABLE: &str = "FATWOOD_PLUGIN_PATH";

static FORMATS: OnceLock<Registry> = OnceLock::new();

pub fn settle(mut formats: Registry, named: &[PathBuf]) -> Result {
    let listed = env::var_os(VARIABLE).unwrap_or_default();
    // In a shell's PATH an empty entry is the working folder. Here it is nothing.
    for entry in env::split_paths(&listed).filter(|entry| !entry.as_os_str().is_empty()) {
        for library in libraries(entry)? {
            formats
                .load_plugin(library)
                .map_err(|error| Failure::Job(format!("{VARIABLE}: {error}")))?;
        }
    }
    for library in named {
        formats.load_plugin(library)?;
    }
    FORMATS.get_or_init(|| formats);
    Ok(())
}

pub fn known() -> Registry {
    FORMATS.get().cloned().unwrap_or_default()
}

/// The file, or the libraries in the folder.
fn libraries(entry: PathBuf) -> Result<Vec<PathBuf>> {
    if !entry.is_dir() {
        return Ok(vec![entry]);
    }
    let paths = fs::read_dir(&entry).and_then(|files| files.map(|file| Ok(file?.path())).collect());
    let mut paths: Vec<PathBuf> =
        paths.map_err(|error| Failure::Job(format!("{VARIABLE}: {}: {error}", entry.display())))?;
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == DLL_EXTENSION)
    });
    paths.sort();
    Ok(paths)
}
