//! Delta Lake tables.
//!
//! `delta_kernel` replays the log and writes checkpoints, through an [`engine`] that uses our own stores.
//! The data files go through our Parquet scan. A [`transaction`] writes its commit by itself, since it
//! must check for [`conflicts`] and may change the table's metadata.

mod actions;
mod conflicts;
mod definition;
mod engine;
mod features;
mod history;
mod log;
mod retention;
mod schema;
mod snapshot;
mod statistics;
mod transaction;
mod vacuum;
mod values;

use std::sync::Arc;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::Utc;
use fatwood_formats::{
    Batches, Cuts, Error, ReadRequest, Result, Source,
    table::{self, Snapshot, TableSource, Transaction, parquet},
};
use log::Log;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use snapshot::{DeltaSnapshot, PartNotes};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Delta {
    /// Read this version of the table. Without it: the latest
    version_as_of: Option<u64>,
    /// Read the table as it was at this time, such as 2024-05-31 14:30:00
    timestamp_as_of: Option<String>,
}

impl TableSource for Delta {
    const NAME: &str = "delta";
    const PROJECTS: bool = true;

    fn open(&self, location: &str) -> Result<Arc<dyn Snapshot>> {
        let log = Log::at(location)?;
        let version = match (self.version_as_of, &self.timestamp_as_of) {
            (version, None) => version,
            (None, Some(time)) => {
                let instant = string_to_datetime(&Utc, time).map_err(Error::refused)?;
                Some(log.version_at(instant.timestamp_millis())?)
            }
            (Some(_), Some(_)) => {
                return Err(Error::refused("give a version or a time, and not both"));
            }
        };
        let snapshot = DeltaSnapshot::load(&log, version)?;
        Ok(Arc::new(snapshot.ok_or_else(log::no_table)?))
    }

    fn cuts(&self, part: &Source) -> Result<Cuts> {
        parquet::cuts(part)
    }

    fn read(&self, part: &Source, request: &ReadRequest) -> Result<Batches> {
        let notes: PartNotes = table::notes(part.info())?;
        let file = part.memo(|| notes.data_file(&request.full_schema))?;
        file.read(part, request)
    }

    fn begin(&self, location: &str) -> Result<Box<dyn Transaction>> {
        if self.version_as_of.is_some() || self.timestamp_as_of.is_some() {
            return Err(Error::refused("an older version cannot be changed"));
        }
        let transaction = transaction::DeltaTransaction::begin(Log::at(location)?)?;
        Ok(Box::new(transaction))
    }
}
