//! What the user is told on standard error, unasked.

use std::{collections::BTreeMap, io::Write, sync::Arc};

use fatwood_core::events::Event;
use parking_lot::Mutex;

use crate::display::printable;

/// It keeps the number of records in each rejects file.
#[derive(Default)]
pub struct Notices(Arc<Mutex<BTreeMap<String, u64>>>);

impl Notices {
    pub fn listener(&self) -> impl Fn(&Event) + Send + Sync + use<> {
        let counts = self.0.clone();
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
                    "warning: executor {executor} keeps failing or cannot be reached, and is set aside"
                ));
            }
            Event::Warning { message, .. } => tell(&format!("warning: {message}")),
            Event::RecordsRejected {
                rejects, records, ..
            } => {
                counts.lock().insert(rejects.clone(), *records);
            }
            _ => {}
        }
    }

    pub fn sum_up(&self) {
        for (rejects, count) in std::mem::take(&mut *self.0.lock()) {
            let records = if count == 1 { "record" } else { "records" };
            tell(&format!(
                "warning: skipped {count} malformed {records}; see {rejects}"
            ));
        }
    }
}

pub fn tell(line: &str) {
    crate::progress::above(|| _ = writeln!(std::io::stderr(), "{}", printable(line)));
}
