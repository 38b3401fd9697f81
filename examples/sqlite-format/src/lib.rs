//! A table or a view in a SQLite file. Tasks share a table by row id, and SQLite chooses the
//! columns and filters the rows.
//!
//! Each task reads on its own, so nothing should write to the database during a job.

mod filter;
mod rows;
mod table;

use std::{iter, sync::mpsc, thread};

use fatwood_formats::{
    Batches, Cuts, DescribeRequest, Description, Error, InputFormat, ReadRequest, Result, Source,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use table::Table;

/// Reads SQLite.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Sqlite {
    /// The table or view. It may be left out if there is only one
    table: Option<String>,
}

fatwood_formats::export_plugin!(inputs: [Sqlite::default()]);

impl InputFormat for Sqlite {
    const NAME: &str = "sqlite";
    const EXTENSIONS: &[&str] = &["sqlite", "sqlite3", "db"];
    const PROJECTS: bool = true;

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        let schemas = request
            .each_file(|file| Table::open(file, self.table.as_deref())?.schema(request.depth))?;
        Ok(Description::new(table::merge(&request.files, &schemas)?))
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        let ids = Table::open(file, self.table.as_deref())?.row_ids()?;
        Ok(ids.map_or(Cuts::Nowhere, |(first, last)| {
            Cuts::Keys(key(first)..key(last).saturating_add(1))
        }))
    }

    /// SQLite's rows borrow their connection, so a thread holds both.
    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let table = Table::open(file, self.table.as_deref())?;
        let request = request.clone();
        let (sender, receiver) = mpsc::sync_channel(1);
        thread::Builder::new().spawn(move || {
            let outcome = rows::read(&table, &request, |batch| {
                sender.send(Ok(Some(batch))).is_ok()
            });
            let _ = sender.send(outcome.map(|()| None));
        })?;
        let next = move || {
            receiver
                .recv()
                .unwrap_or_else(|_| Err(Error::refused("the reader has died")))
                .transpose()
        };
        Ok(Box::new(iter::from_fn(next).fuse()))
    }

    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        head.starts_with(b"SQLite format 3\0")
    }
}

/// Row ids may be negative. Keys are in the same order.
fn key(row_id: i64) -> u64 {
    row_id.cast_unsigned() ^ 1 << 63
}

fn row_id(key: u64) -> i64 {
    (key ^ 1 << 63).cast_signed()
}

fn failure(error: rusqlite::Error) -> Error {
    use rusqlite::ErrorCode::*;
    match error.sqlite_error_code() {
        Some(DatabaseBusy | DatabaseLocked) => {
            Error::new(fatwood_formats::ErrorKind::Transient, error)
        }
        Some(DatabaseCorrupt | NotADatabase) => Error::malformed(error),
        _ => Error::refused(error),
    }
}
