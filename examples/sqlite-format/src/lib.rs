//! A table or a view in a SQLite file. Tasks share a table by row id, and SQLite chooses the
//! columns and filters the rows.
//!
//! Each task reads on its own, so nothing should write to the database during a job.

mod filter;
mod rows;
mod table;

use std::{iter, sync::mpsc, thread};

use fatwood_formats::{
    Batches, Cuts, DescribeRequest, Description, Error, ErrorKind, InputFormat, ReadRequest,
    Result, Source,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::table::Table;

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
        let schemas = request.each_file(|file| self.open(file)?.schema(request.depth))?;
        let schema = table::merge_schemas(&request.files, &schemas)?;
        Ok(Description::new(schema))
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        let Some(row_ids) = self.open(file)?.row_id_range()? else {
            return Ok(Cuts::Nowhere);
        };
        let first_key = row_id_to_key(*row_ids.start());
        let last_key = row_id_to_key(*row_ids.end());
        Ok(Cuts::Keys(first_key..last_key.saturating_add(1)))
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let table = self.open(file)?;
        let request = request.clone();

        // SQLite's rows borrow their connection, so a thread holds both. It sends each batch, and
        // then either `Ok(None)` or an error.
        let (sender, receiver) = mpsc::sync_channel(1);
        thread::Builder::new().spawn(move || {
            let send_batch = |batch| sender.send(Ok(Some(batch))).is_ok();
            let outcome = rows::read(&table, &request, send_batch);
            // Sending fails only if nobody wants the batches any more.
            let _ = sender.send(outcome.map(|()| None));
        })?;

        let batches = iter::from_fn(move || match receiver.recv() {
            Ok(message) => message.transpose(),
            Err(_) => Some(Err(Error::refused("the reader has died"))),
        });
        Ok(Box::new(batches.fuse()))
    }

    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        head.starts_with(b"SQLite format 3\0")
    }
}

impl Sqlite {
    /// Opens the table or view of `file` that the options name.
    fn open(&self, file: &Source) -> Result<Table> {
        Table::open(file, self.table.as_deref())
    }
}

/// Row ids are signed and the keys of splits are not. Flipping this bit turns one into the other,
/// and keeps their order.
const SIGN_BIT: u64 = 1 << 63;

fn row_id_to_key(row_id: i64) -> u64 {
    row_id.cast_unsigned() ^ SIGN_BIT
}

fn key_to_row_id(key: u64) -> i64 {
    (key ^ SIGN_BIT).cast_signed()
}

/// Gives an error from SQLite its kind, which decides whether the engine tries again.
fn classify_error(error: rusqlite::Error) -> Error {
    use rusqlite::ErrorCode::{DatabaseBusy, DatabaseCorrupt, DatabaseLocked, NotADatabase};

    match error.sqlite_error_code() {
        Some(DatabaseBusy | DatabaseLocked) => Error::new(ErrorKind::Transient, error),
        Some(DatabaseCorrupt | NotADatabase) => Error::malformed(error),
        _ => Error::refused(error),
    }
}
