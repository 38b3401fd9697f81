//! Apache Parquet, as an input and an output format. A row group belongs to the range that holds
//! its first byte.

mod checksums;
mod column;
mod dremio;
mod extremes;
mod fields;
mod file_writer;
mod footer;
mod hybrid;
mod intervals;
mod late;
mod page;
mod page_stream;
mod plain;
mod prune;
mod read;
mod recent;
mod repair;
mod snappy;
mod splice;
mod typed;
mod types;
mod variants;
mod write;

pub(crate) use footer::{schema, statistics};
use parquet::errors::ParquetError;
pub(crate) use read::read_with_positions;
pub use recent::forget_footers;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use splice::ParquetSplice;
pub use typed::TypedParquet;
pub(crate) use write::ParquetOutput;

use crate::{
    Batches, Cuts, DescribeRequest, Description, Error, InputFormat, ReadRequest, Result, Source,
};

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Parquet;

impl InputFormat for Parquet {
    const NAME: &str = "parquet";
    const EXTENSIONS: &[&str] = &["parquet", "parq", "pq"];
    const PROJECTS: bool = true;
    const TAKES_SCHEMA: bool = true;

    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        head.starts_with(b"PAR1")
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        footer::describe(request)
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        let mut starts: Vec<u64> = footer::of(file)?
            .metadata()
            .row_groups()
            .iter()
            .map(footer::first_byte)
            .collect();
        starts.sort_unstable();
        Ok(Cuts::At(starts.into_iter().skip(1).collect()))
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        read::read(file, request)
    }
}

/// Our error for one that the `parquet` crate met while reading.
fn from_parquet(error: ParquetError) -> Error {
    let reason = match error {
        ParquetError::External(cause) => match cause.downcast::<std::io::Error>() {
            Ok(io) => return (*io).into(),
            Err(other) => other.to_string(),
        },
        ParquetError::NYI(feature) => {
            return Error::refused(format!("not supported in Parquet: {feature}"));
        }
        other => other.to_string(),
    };
    Error::malformed(format!(
        "the file is truncated, corrupt or not Parquet ({reason})"
    ))
}
