//! Writing straight into a folder, by the rules of its [ledger](crate::storage::Ledger).

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Destination, Mode,
    survey::{self, Survey},
};
use crate::{
    Error, FileInfo, Result,
    storage::{self, Folder, Ledger, Manifest, PENDING, SUCCESS, Storage, beneath, job_of, join},
};

/// Each is lost only to another job that has committed.
const TRIES: usize = 50;

pub(super) struct Marked {
    storage: Arc<dyn Storage>,
    pub folder: String,
    job: String,
    /// Until it may have committed, dropping it removes its parts.
    is_revocable: bool,
}

impl Marked {
    pub fn start(path: &str, job: &str) -> Result<Self> {
        // Tasks may have another working folder.
        let folder = Folder::absolute(path)?;
        let marked = Self { storage: storage::for_path(path)?, folder, job: job.to_owned(), is_revocable: true };
        marked.storage.create(&marked.marker(job))?.finish()?;
        Ok(marked)
    }

    pub fn commit(mut self, destination: &Destination, extension: &str, parts: Vec<String>) -> Result<()> {
        for _ in 0..TRIES {
            let survey = Survey::take(&self.folder)?;
            let Ledger { manifest, success, .. } = &survey.ledger;
            // An answer may have been lost, and the retry then refused.
            if manifest.files.contains(&parts[0]) {
                return self.tidy(&survey, manifest);
            }
            self.is_revocable = true;
            if manifest.jobs.contains(&self.job) || !survey.ledger.pending.contains(&self.job) {
                return Err(Error::refused("another job has overwritten the folder in the meantime"));
            }
            survey::check(destination, extension, Some(&survey))?;
            let manifest = self.next_manifest(&survey, destination, &parts);
            self.is_revocable = false;
            let unsure = |error| {
                Error::refused(format!("the commit failed, and the output is either the old or the new one: {error}"))
            };
            if self
                .storage
                .replace(&join(&self.folder, SUCCESS), manifest.encode(), success.as_ref())
                .map_err(unsure)?
            {
                return self.tidy(&survey, &manifest);
            }
        }
        Err(Error::refused("other jobs keep changing the folder; run this one again"))
    }

    fn next_manifest(
        &self,
        Survey { ledger, files, .. }: &Survey,
        destination: &Destination,
        parts: &[String],
    ) -> Manifest {
        let mut manifest = ledger.manifest.clone();
        let present = files.iter().map(|file| (self.name(file), file));
        if destination.keeps_some() {
            let folder = |name: &str| name.rsplit_once('/').map(|(folder, _)| folder.to_owned());
            let written: BTreeSet<_> = parts.iter().map(|part| folder(part)).collect();
            let is_replaced = |name: &str| {
                let is_inside = destination.only_in.iter().all(|folder| name.split('/').any(|own| own == folder))
                    && (!destination.spares_other_partitions || written.contains(&folder(name)));
                destination.mode == Mode::Overwrite
                    && is_inside
                    && job_of(name)
                        .is_none_or(|job| !ledger.pending.contains(job) || ledger.manifest.jobs.contains(job))
            };
            manifest.files.retain(|name| !is_replaced(name));
            let left =
                present.filter(|(name, file)| is_replaced(name) || manifest.replaced.get(*name) == Some(&file.version));
            manifest.replaced = left.map(|(name, file)| (name.to_owned(), file.version.clone())).collect();
        } else {
            // It outdates the jobs that have not committed, whether they are dead or still running.
            manifest.jobs.extend(ledger.pending.iter().cloned());
            let with_files: BTreeSet<&str> = files.iter().filter_map(|file| job_of(&file.path)).collect();
            manifest.jobs.retain(|job| with_files.contains(&**job) || ledger.pending.contains(job));
            manifest.files.clear();
            let old = present.filter(|(name, _)| job_of(name) != Some(&self.job));
            manifest.replaced = old.map(|(name, file)| (name.to_owned(), file.version.clone())).collect();
        }
        manifest.files.extend(parts.iter().cloned());
        manifest.jobs.insert(self.job.clone());
        manifest
    }

    /// Deletes what `manifest` has made dead, and then the markers that it makes needless.
    fn tidy(&self, Survey { ledger, files, .. }: &Survey, manifest: &Manifest) -> Result<()> {
        let now = Ledger { manifest: manifest.clone(), pending: Default::default(), ..ledger.clone() };
        let dead = files.iter().filter(|file| !now.is_live(file)).map(|file| file.path.clone());
        let markers = ledger.pending.intersection(&manifest.jobs).map(|job| self.marker(job));
        let deleted = self
            .storage
            .delete(&self.folder, dead.collect())
            .and_then(|()| self.storage.delete(&self.folder, markers.collect()));
        deleted.map_err(|error| {
            Error::refused(format!("the output is committed, but other engines may see old parts beside it: {error}"))
        })
    }

    fn revoke(&self) -> Result<()> {
        let own = Survey::take(&self.folder)?.files.into_iter().filter(|file| job_of(&file.path) == Some(&self.job));
        self.storage.delete(&self.folder, own.map(|file| file.path).collect())?;
        self.storage.delete(&self.folder, vec![self.marker(&self.job)])
    }

    fn marker(&self, job: &str) -> String {
        join(&join(&self.folder, PENDING), job)
    }

    fn name<'a>(&self, file: &'a FileInfo) -> &'a str {
        beneath(&self.folder, &file.path)
    }
}

impl Drop for Marked {
    fn drop(&mut self) {
        // If that fails, the marker stays, and so the parts stay hidden.
        let _ = self.is_revocable.then(|| self.revoke());
    }
}
