//! Reading one data file in a task.

use std::sync::Arc;

use fatwood_formats::{Batches, ReadRequest, Result, Source, table};
use serde::{Deserialize, Serialize};

use super::{
    columns::{self, PartitionValue},
    deletes::Deletes,
};
use crate::data_file::DataFile;

/// What the manifests say of a data file.
#[derive(Serialize, Deserialize)]
pub(super) struct Notes {
    pub partition: Vec<PartitionValue>,
    pub deletes: Option<Deletes>,
}

/// Reads a range of a data file, without its deleted rows.
pub(super) fn read(file: &Source, request: &ReadRequest) -> Result<Batches> {
    let Notes { partition, deletes } = table::notes(file.info())?;
    let constants = columns::constants(file, &request.full_schema, &partition)?;
    let deleted = match deletes {
        Some(deletes) => Some(Arc::new(deletes.rows_of(
            file,
            &request.range,
            &partition,
        )?)),
        None => None,
    };
    DataFile { constants, deleted }.read(file, request)
}
