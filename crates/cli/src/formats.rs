//! The formats of this run: those that are linked, and the plugins that the user has named.

use std::{
    env::{self, consts::DLL_EXTENSION},
    fs,
    path::PathBuf,
    sync::OnceLock,
};

use fatwood_core::formats::Registry;

use crate::failure::{Failure, Result};

const PATH_VARIABLE: &str = "FATWOOD_PLUGIN_PATH";

static FORMATS: OnceLock<Registry> = OnceLock::new();

/// Loads the libraries of `FATWOOD_PLUGIN_PATH` and then `plugins` into `formats`, and keeps the
/// result for [`known`].
pub fn init(mut formats: Registry, plugins: &[PathBuf]) -> Result {
    let plugin_path = env::var_os(PATH_VARIABLE).unwrap_or_default();
    // In a shell's PATH an empty entry is the working folder. Here it is nothing.
    for entry in env::split_paths(&plugin_path).filter(|entry| !entry.as_os_str().is_empty()) {
        for library in libraries(entry)? {
            formats
                .load_plugin(library)
                .map_err(|error| Failure::Job(format!("{PATH_VARIABLE}: {error}")))?;
        }
    }
    for library in plugins {
        formats.load_plugin(library)?;
    }
    FORMATS.get_or_init(|| formats);
    Ok(())
}

/// The formats of this run. Before [`init`], they are the built-in ones.
pub fn known() -> Registry {
    let mut formats = FORMATS.get().cloned().unwrap_or_default();
    fatwood_sql::add_table_sources(&mut formats);
    formats
}

/// The libraries that an entry of the plugin path stands for: the file itself, or those in the
/// folder.
fn libraries(entry: PathBuf) -> Result<Vec<PathBuf>> {
    if !entry.is_dir() {
        return Ok(vec![entry]);
    }
    let paths = fs::read_dir(&entry).and_then(|files| files.map(|file| Ok(file?.path())).collect());
    let mut paths: Vec<PathBuf> = paths
        .map_err(|error| Failure::Job(format!("{PATH_VARIABLE}: {}: {error}", entry.display())))?;
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == DLL_EXTENSION)
    });
    paths.sort();
    Ok(paths)
}
