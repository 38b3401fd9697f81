//! An executor's arguments.

use std::{ffi::OsString, num::NonZero, path::PathBuf, time::Duration};

use super::Ending;
use crate::launch::EXECUTOR_FLAG;

/// An executor's arguments. What is left out is the driver's choice, or else follows from the
/// machine.
#[derive(Default)]
pub struct Options {
    /// The driver's host and port.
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
    /// Whether a launcher started this executor, and passes it the secret on standard input.
    pub(super) fn has_launcher(&self) -> bool {
        self.credentials.as_deref() == Some("-".as_ref())
    }

    /// Parses the arguments that follow [`EXECUTOR_FLAG`].
    pub(crate) fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Self, Ending> {
        Self::read(arguments).ok_or_else(|| {
            Ending::Usage(format!(
                "expected {EXECUTOR_FLAG} --driver HOST:PORT [--credentials FILE] [--threads N] \
                 [--memory SIZE] [--local-dir DIR] [--executor-wait SECONDS]"
            ))
        })
    }

    /// Reads arguments of the form `--name value` or `--name=value`. `None` if any is wrong, or
    /// `--driver` is missing.
    fn read(mut arguments: impl Iterator<Item = OsString>) -> Option<Self> {
        let mut options = Self::default();
        while let Some(name) = arguments.next() {
            let name = name.to_str()?;
            let (name, value) = match name.split_once('=') {
                Some((name, value)) => (name, value.into()),
                None => (name, arguments.next()?),
            };
            match name {
                "--credentials" => options.credentials = Some(value.into()),
                "--local-dir" => options.local_dir = Some(value.into()),
                "--driver" => options.driver = value.into_string().ok()?,
                "--threads" => options.threads = Some(value.to_str()?.parse().ok()?),
                "--memory" => {
                    let bytes = fatwood_core::internal::parse_size(value.to_str()?).ok()?;
                    options.memory = Some(bytes);
                }
                "--executor-wait" => {
                    let seconds = value.to_str()?.parse().ok()?;
                    options.executor_wait = Some(Duration::try_from_secs_f64(seconds).ok()?);
                }
                _ => return None,
            }
        }
        (!options.driver.is_empty()).then_some(options)
    }
}
