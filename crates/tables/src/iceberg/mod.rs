//! Reading Apache Iceberg tables of format versions 1 and 2.
//!
//! The driver finds the table's [`metadata`] in a [`folder`] or a [`rest`] catalog, and chooses a snapshot
//! from its [`history`]. That snapshot's [`manifests`] name the data files and the delete files. Each data
//! file that [`pruning`] leaves becomes a [`part`], whose notes name the [`deletes`] that apply to it. A
//! task turns those into the positions of deleted rows, and reads the rest.

mod columns;
mod deletes;
mod folder;
mod history;
mod literal;
mod locations;
mod manifests;
mod metadata;
mod part;
mod pruning;
mod rest;
mod snapshot;
mod transform;
mod types;

use std::sync::Arc;

use fatwood_formats::{
    Batches, Cuts, ReadRequest, Result, Source,
    table::{Snapshot, TableSource, parquet, store},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::{
    history::TimeTravel,
    metadata::Metadata,
    snapshot::{IcebergSnapshot, Origin},
};

/// The table source `iceberg`. No option holds a secret, since options are shown and stored.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Iceberg {
    #[serde(flatten)]
    time_travel: TimeTravel,
    /// The warehouse to ask a REST catalog for
    warehouse: Option<String>,
}

impl TableSource for Iceberg {
    const NAME: &str = "iceberg";
    const SCHEMES: &[&str] = &rest::SCHEMES;
    const SUFFIXES: &[&str] = &folder::METADATA_SUFFIXES;
    const PROJECTS: bool = true;

    fn open(&self, location: &str) -> Result<Arc<dyn Snapshot>> {
        if rest::is_catalog_url(location) {
            let metadata = rest::load_table(location, self.warehouse.as_deref())?;
            let url = rest::remote_url(location);
            let origin = url
                .as_deref()
                .map_or(Origin::LocalCatalog, Origin::RemoteCatalog);
            let snapshot = IcebergSnapshot::load(metadata, origin, &self.time_travel)?;
            return Ok(Arc::new(snapshot));
        }

        let path = folder::current_metadata(&store::absolute(location)?)?;
        let metadata = Metadata::read(&path).map_err(|error| error.in_file(&path))?;
        let snapshot = IcebergSnapshot::load(metadata, Origin::File(&path), &self.time_travel)?;
        Ok(Arc::new(snapshot))
    }

    fn cuts(&self, part: &Source) -> Result<Cuts> {
        parquet::cuts(part)
    }

    fn read(&self, part: &Source, request: &ReadRequest) -> Result<Batches> {
        part::read(part, request)
    }
}
