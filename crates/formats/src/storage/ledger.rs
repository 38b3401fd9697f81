//! Which files of an output folder are data.
//!
//! A job that writes straight into a folder first makes `_pending/JOB`. Its parts are named `part-NUMBER-JOB-…`. It commits
//! by replacing `_SUCCESS`, which holds a [`Manifest`] as JSON, and only then deletes what is dead. Any file that no
//! rule here excludes is data, so that another program may add some.
//!
//! The manifest's version is that of the whole folder. It covers the names of parts and markers, and how a file's
//! [version](FileInfo::version) is spelled, since `replaced` stores that.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use serde::{Deserialize, Serialize};

use super::{Entry, FileInfo, Storage, beneath, join};
use crate::{Error, Result};

pub(crate) const SUCCESS: &str = "_SUCCESS";
pub(crate) const PENDING: &str = "_pending";
const VERSION: u32 = 1;

/// Its paths are relative to the folder.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The version. Other engines write other JSON into `_SUCCESS`, or nothing.
    fatwood: u32,
    /// The parts that have been committed.
    pub files: BTreeSet<String>,
    /// The jobs whose other parts are dead.
    pub jobs: BTreeSet<String>,
    /// The files that an overwrite has replaced, and may not have deleted yet, each with its version.
    pub replaced: BTreeMap<String, String>,
}

impl Default for Manifest {
    fn default() -> Self {
        Self { fatwood: VERSION, files: BTreeSet::new(), jobs: BTreeSet::new(), replaced: BTreeMap::new() }
    }
}

impl Manifest {
    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it holds only text")
    }

    /// With the file that it was read from. Another job's commit may replace that at any moment.
    fn load(storage: &dyn Storage, path: &str) -> Result<(Option<FileInfo>, Self)> {
        let find =
            || Ok::<_, Error>(if let Some(Entry::File(file)) = storage.entry(path)? { Some(file) } else { None });
        let mut found = find()?;
        while let Some(file) = found.as_ref().filter(|file| file.size > 0) {
            match storage.open(file).and_then(|object| Self::decode(&object.request(0..file.size)()?)) {
                Ok(manifest) => return Ok((found, manifest)),
                Err(error) => {
                    if mem::replace(&mut found, find()?) == found {
                        return Err(error);
                    }
                }
            }
        }
        Ok((found, Self::default()))
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            fatwood: u32,
        }
        let damaged = |cause| Error::malformed(format!("the list of the output's files is damaged ({cause})"));
        match serde_json::from_slice(bytes) {
            Ok(Versioned { fatwood: VERSION }) => serde_json::from_slice(bytes).map_err(damaged),
            Ok(Versioned { fatwood }) => {
                Err(Error::refused(format!("this output has version {fatwood}; upgrade fatwood")))
            }
            Err(cause) if bytes.starts_with(b"{\"fatwood\"") => Err(damaged(cause)),
            Err(_) => Ok(Self::default()),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Ledger {
    pub folder: String,
    pub success: Option<FileInfo>,
    pub manifest: Manifest,
    pub pending: BTreeSet<String>,
}

/// The job that a part's name claims.
pub(crate) fn job_of(path: &str) -> Option<&str> {
    path.rsplit('/').next()?.strip_prefix("part-")?.split(['-', '.']).nth(1)
}

impl Ledger {
    /// The markers come first: a job that commits and unmarks itself in between is then in the manifest.
    pub fn load(storage: &dyn Storage, folder: &str) -> Result<Self> {
        let pending = storage.children(&join(folder, PENDING))?.into_iter().map(|(job, _)| job).collect();
        let path = join(folder, SUCCESS);
        let (success, manifest) = Manifest::load(storage, &path).map_err(|error| error.in_file(path))?;
        Ok(Self { folder: folder.to_owned(), success, manifest, pending })
    }

    /// For a file beneath the folder.
    pub fn is_live(&self, file: &FileInfo) -> bool {
        let (Manifest { files, jobs, replaced, .. }, name) = (&self.manifest, beneath(&self.folder, &file.path));
        let is_marked = job_of(name).is_some_and(|job| jobs.contains(job) || self.pending.contains(job));
        files.contains(name) || !(is_marked || replaced.get(name) == Some(&file.version))
    }

    /// Makes it good for files that were listed after it was loaded. What has been written since then does not count.
    pub fn catch_up(&mut self, storage: &dyn Storage) -> Result<()> {
        let now = Self::load(storage, &self.folder)?;
        let has_replaced_more = now.manifest.replaced.keys().any(|name| !self.manifest.replaced.contains_key(name));
        if has_replaced_more || !now.manifest.files.is_superset(&self.manifest.files) {
            return Err(Error::refused("the folder was overwritten while it was being listed; run the job again")
                .in_file(&self.folder));
        }
        self.pending.extend(now.pending.into_iter().chain(now.manifest.jobs));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn it_loads_while_other_jobs_mark_and_commit() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, storage) = (folder.path().to_str().unwrap(), crate::storage::for_path("").unwrap());
        let work = |job: &str| {
            let marker = join(&join(folder, PENDING), job);
            for _ in 0..100 {
                storage.create(&marker).unwrap().finish().unwrap();
                let Ledger { mut manifest, success, .. } = Ledger::load(&*storage, folder).unwrap();
                manifest.jobs.insert(manifest.jobs.len().to_string());
                storage.replace(&join(folder, SUCCESS), manifest.encode(), success.as_ref()).unwrap();
                storage.delete(folder, vec![marker.clone()]).unwrap();
            }
        };
        thread::scope(|scope| {
            let jobs = ["a", "b"].map(|job| scope.spawn(move || work(job)));
            while !jobs.iter().all(|job| job.is_finished()) {
                Ledger::load(&*storage, folder).unwrap();
            }
        });
        assert!(Ledger::load(&*storage, folder).unwrap().manifest.jobs.len() >= 100);
    }
}
