//! An executor's arguments.

use std::{ffi::OsString, num::NonZero, path::PathBuf, time::Duration};

use super::Ending;
use crate::EXECUTOR_FLAG;

/// What is left out is the driver's choice, or else follows from the machine.
#[derive(Default)]
pub struct Options {
    /// Its host and port.
    pub driver: String,
    /// The file with the job's secret. With `-` it is the first line of standard input, whose end
    /// ends the executor.
    pub credentials: Option<PathBuf>,
    /// How many tasks run at once.
    pub threads: Option<NonZero<usize>>,
    /// The memory budget.
    pub memory: Option<u64>,
    /// Where shuffle and spill files go.
    pub local_dir: Option<PathBuf>,
    /// How long to wait for the driver.
    pub executor_wait: Option<Duration>,
}

impl Options {
    pub(super) fn has_launcher(&self) -> bool {
        self.credentials.as_deref() == Some("-".as_ref())
    }

    pub(crate) fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Self, Ending> {
        Self::read(arguments).ok_or_else(|| {
            Ending::Usage(format!(
                "expected {EXECUTOR_FLAG} --driver HOST:PORT [--credentials FILE] [--threads N] [--memory SIZE] \
                 [--local-dir DIR] [--executor-wait SECONDS]"
            ))
        })
    }

    fn read(mut arguments: impl Iterator<Item = OsString>) -> Option<Self> {
        let mut options = Self::default();
        while let Some(name) = arguments.next() {
            let name = name.to_str()?;
            let (name, value) = match name.split_once('=') {
                Some((name, value)) => (name, value.into()),
                None => (name, arguments.next()?),
            };
            match (name, value.to_str()) {
                ("--credentials", _) => options.credentials = Some(value.into()),
                ("--local-dir", _) => options.local_dir = Some(value.into()),
                ("--driver", text) => options.driver = text?.to_owned(),
                ("--threads", text) => options.threads = Some(text?.parse().ok()?),
                ("--memory", text) => {
                    options.memory = Some(fatwood_core::internal::parse_size(text?).ok()?)
                }
                ("--executor-wait", text) => {
                    options.executor_wait =
                        Some(Duration::try_from_secs_f64(text?.parse().ok()?).ok()?)
                }
                _ => return None,
            }
        }
        (!options.driver.is_empty()).then_some(options)
    }
}
