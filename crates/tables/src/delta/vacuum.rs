//! `VACUUM`: deleting the data files that no recent version needs.

use std::{
    collections::{BTreeSet, HashSet},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use delta_kernel::{
    FilteredEngineData,
    actions::{LOG_REMOVE_SCHEMA, deletion_vector::DeletionVectorDescriptor},
};
use fatwood_formats::{Error, Result, table::store};

use super::{
    actions::{Action, DeletionVector, recast},
    engine::{Stores, from_kernel, milliseconds, path_of},
    log::{LOG_FOLDER, parse_rows},
    retention,
    snapshot::DeltaSnapshot,
};

const HOUR: Duration = Duration::from_secs(3600);
/// The folder of a change data feed. Only the commit that has written such a file names it.
const CHANGES_FOLDER: &str = "_change_data";

/// The files in the table's folder that are older than the retention, and that no version within it needs.
pub(super) fn needless_files(
    table: &DeltaSnapshot,
    retention: Option<Duration>,
    is_checked: bool,
) -> Result<Vec<String>> {
    let own = retention::of_deleted_files(&table.metadata)?;
    let retention = retention.unwrap_or(own);
    if is_checked && retention < own {
        let hours = own.div_duration_f64(HOUR);
        return Err(Error::refused(format!(
            "the table keeps deleted files for {hours} hours, since running readers and writers may \
             need them; if none does, first SET vacuum_retention_check = off"
        )));
    }

    let cutoff = SystemTime::now()
        .checked_sub(retention)
        .unwrap_or(UNIX_EPOCH);
    let needed = needed_names(table, milliseconds(cutoff))?;
    let folder = table.log.folder();
    let is_visited = |name: &str| {
        !name.starts_with(['_', '.'])
            || name.contains('=')
            || name == CHANGES_FOLDER
            || is_data(name)
    };
    let mut paths = Vec::new();
    for file in store::files_beneath(&folder, &is_visited)? {
        let name = name_of(&file.path);
        let is_old = store::modified(&file).is_some_and(|modified| modified <= cutoff);
        if is_data(name) && is_old && !needed.contains(name) {
            paths.push(file.path);
        }
    }

    for other in inner_tables(&folder, &paths)? {
        paths.retain(|path| !path.starts_with(&other));
    }
    paths.sort();
    Ok(paths)
}

/// Whether a file is of a kind that writers of a table make. Any other is left alone.
fn is_data(name: &str) -> bool {
    let is_vector = name.starts_with("deletion_vector_") && name.ends_with(".bin");
    is_vector || name.ends_with(".parquet") || store::is_unfinished(name)
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The names of the files that the table has had since `cutoff`. A log may spell a file's folder in many ways,
/// so only its own name is compared.
fn needed_names(table: &DeltaSnapshot, cutoff: i64) -> Result<HashSet<String>> {
    let mut names = HashSet::new();
    let mut keep = |path: &str, vector: &Option<DeletionVector>| -> Result<()> {
        names.insert(name_of(&table.log.resolve(path)?).to_owned());
        if let Some(vector) = vector {
            let vector: DeletionVectorDescriptor = recast(vector)?;
            let url = vector.absolute_path(&table.log.root).map_err(from_kernel)?;
            names.extend(url.map(|url| name_of(&path_of(&url)).to_owned()));
        }
        Ok(())
    };

    for file in table.files()? {
        keep(&file.add.path, &file.add.deletion_vector)?;
    }
    let mut keep_if_recent = |actions: Vec<Action>| -> Result<()> {
        for remove in actions.into_iter().filter_map(|action| action.remove) {
            if remove.deletion_timestamp.is_none_or(|time| time > cutoff) {
                keep(&remove.path, &remove.deletion_vector)?;
            }
        }
        Ok(())
    };
    let segment = table.state.log_segment();
    let batches = segment.read_actions(&Stores, LOG_REMOVE_SCHEMA.clone());
    for batch in batches.map_err(from_kernel)? {
        let rows = FilteredEngineData::with_all_rows_selected(batch.map_err(from_kernel)?.actions);
        keep_if_recent(parse_rows(rows)?)?;
    }

    // A checkpoint has forgotten the files that were removed before the retention of its own time.
    for (version, file) in table.log.commits()? {
        let is_in_checkpoint = segment
            .checkpoint_version
            .is_some_and(|last| version <= last);
        let is_recent = store::modified(&file).is_none_or(|time| milliseconds(time) > cutoff);
        if is_in_checkpoint && is_recent {
            keep_if_recent(table.log.read_commit(version)?.unwrap_or_default())?;
        }
    }
    Ok(names)
}

/// The folders beneath `folder` that hold one of `paths`, and are Delta tables themselves. Each ends in a slash.
fn inner_tables(folder: &str, paths: &[String]) -> Result<Vec<String>> {
    let mut above = BTreeSet::new();
    for path in paths {
        let ends = path.match_indices('/').map(|(slash, _)| slash);
        above.extend(
            ends.filter(|&slash| slash > folder.len())
                .map(|slash| &path[..=slash]),
        );
    }
    let above = Vec::from_iter(
        above
            .into_iter()
            .filter(|inner| !name_of(inner.trim_end_matches('/')).contains('=')),
    );
    let tables = store::in_parallel(&above, folder, |inner| {
        let log = store::files_in(&format!("{inner}{LOG_FOLDER}"), &|_| true)?;
        Ok((!log.is_empty()).then(|| (*inner).to_owned()))
    })?;
    Ok(tables.into_iter().flatten().collect())
}
