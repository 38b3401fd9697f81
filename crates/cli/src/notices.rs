//! What the user is told on standard error, unasked.

use std::{collections::BTreeMap, io::Write, sync::Arc};

use fatwood_core::events::Event;
use parking_lot::Mutex;

use crate::{
    progress,
    text::{counted, printable},
};

/// Prints warnings and writes as they happen, and counts skipped records for a summary at the end.
#[derive(Default)]
pub struct Notices {
    /// The number of records in each rejects file.
    reject_counts: Arc<Mutex<BTreeMap<String, u64>>>,
}

impl Notices {
    pub fn listener(&self) -> impl Fn(&Event) + Send + Sync + use<> {
        let counts = self.reject_counts.clone();
        move |event| match event {
            Event::Listening {
                address,
                credentials,
                ..
            } => {
                tell(&format!(
                    "waiting for: fatwood executor --driver {address} --credentials {}",
                    credentials.display()
                ));
            }
            Event::ExecutorLost { executor, why, .. } => {
                tell(&format!("warning: executor {executor} was lost: {why}"))
            }
            Event::ExecutorSetAside { executor, .. } => {
                tell(&format!(
                    "warning: executor {executor} keeps failing or cannot be reached, \
                     and is set aside"
                ));
            }
            Event::Warning { message, .. } => tell(&format!("warning: {message}")),
            Event::RecordsRejected {
                rejects, records, ..
            } => {
                counts.lock().insert(rejects.clone(), *records);
            }
            Event::RowsWritten {
                target,
                rows,
                files,
                ..
            } => {
                let rows = counted(*rows as usize, "row", "rows");
                let files = counted(*files, "file", "files");
                tell(&format!("wrote {rows} in {files} to {target}"));
            }
            _ => {}
        }
    }

    /// Prints a warning for each rejects file that has been written since the last call.
    pub fn print_rejects(&self) {
        for (rejects, count) in std::mem::take(&mut *self.reject_counts.lock()) {
            let records = if count == 1 { "record" } else { "records" };
            tell(&format!(
                "warning: skipped {count} malformed {records}; see {rejects}"
            ));
        }
    }
}

/// Prints a line on standard error, above any progress display.
pub fn tell(line: &str) {
    progress::above(|| {
        let _ = writeln!(std::io::stderr(), "{}", printable(line));
    });
}
