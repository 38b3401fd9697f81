//! What a task is told of a table, and the statements with which it reads its range.

use std::ops::Range;

use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::SchemaRef,
};
use fatwood_formats::{Batches, Cuts, Error, ReadRequest, Result};
use serde::{Deserialize, Serialize};
use tokio_postgres::error::SqlState;

use super::{
    connection::{Connection, failure},
    copy::{BATCH_ROWS, Rows},
    filter::Filter,
    quoting::literal,
    server::Server,
    types::Column,
};

/// The notes of a table's one part.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Scan {
    pub server: Server,
    /// The name under which the driver has exported its snapshot.
    pub snapshot: String,
    /// What follows `FROM`.
    pub from: String,
    pub columns: Vec<Column>,
    pub is_utf8: bool,
    /// The OIDs of a parent table and its partitions or children. No lock keeps another from being attached
    /// later, with rows that the snapshot sees.
    pub members: Option<Vec<u32>>,
    pub order: Order,
    /// How the table is divided, unless one task reads it.
    pub ranges: Option<Ranges>,
}

/// What makes a second attempt give its rows in the order of the first.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Order {
    /// The server may use no index, so rows come as they lie in the pages.
    Stored,
    /// The server finds the rows as it likes, and sorts them by where they lie.
    Sorted,
    /// The rows of a view or a query lie nowhere. They come in the order of the server's plan.
    Planned,
}

/// A table's pages in ranges of equal length, whose numbers are the keys by which the engine cuts it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Ranges {
    pages: u64,
    count: u64,
}

impl Ranges {
    pub fn new(pages: u64, max_count: u32) -> Self {
        Self {
            pages,
            count: pages.clamp(1, max_count.into()),
        }
    }

    /// The conditions on a row that lies in the ranges with these `keys`. The outer two have no outer bound.
    fn conditions(self, keys: &Range<u64>) -> Vec<String> {
        let start_of = |key: u64| {
            let page = self.pages * key / self.count;
            format!("'({page},0)'::pg_catalog.tid")
        };
        let mut conditions = Vec::new();
        if keys.start > 0 {
            conditions.push(format!("ctid >= {}", start_of(keys.start)));
        }
        if keys.end < self.count {
            conditions.push(format!("ctid < {}", start_of(keys.end)));
        }
        conditions
    }
}

impl Scan {
    pub fn cuts(&self) -> Cuts {
        match self.ranges {
            Some(ranges) => Cuts::Keys(0..ranges.count),
            None => Cuts::Nowhere,
        }
    }

    pub fn filter(&self) -> Filter<'_> {
        Filter {
            columns: &self.columns,
            is_utf8: self.is_utf8,
        }
    }

    pub fn read(&self, request: &ReadRequest) -> Result<Batches> {
        let mut columns = Vec::new();
        for field in request.schema.fields() {
            let name = field.name();
            let Some(column) = self.columns.iter().find(|column| column.name == *name) else {
                return Err(Error::refused(format!("there is no column {name}")));
            };
            columns.push(column.clone());
        }

        let connection = self.begin()?;
        let query = self.query(&columns, request);
        let schema = request.schema.clone();
        if columns.is_empty() {
            return count(connection, &query, schema);
        }
        Ok(Box::new(Rows::start(connection, &query, columns, schema)?))
    }

    /// A connection whose transaction sees what the driver's snapshot does.
    fn begin(&self) -> Result<Connection> {
        // A scan that joins another midway, or has several workers, gives its rows in any order.
        let mut statements = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
            SET TRANSACTION SNAPSHOT {};
            SET LOCAL lock_timeout = '{}s';
            SET LOCAL synchronize_seqscans = off;
            SET LOCAL max_parallel_workers_per_gather = 0;
            SET LOCAL extra_float_digits = 3;
            SET LOCAL DateStyle = ISO;",
            literal(&self.snapshot),
            self.server.lock_timeout_seconds
        );
        if self.order == Order::Stored {
            statements += "SET LOCAL enable_indexscan = off;
                SET LOCAL enable_indexonlyscan = off;
                SET LOCAL enable_bitmapscan = off;
                SET LOCAL enable_seqscan = on;";
        }

        let connection = Connection::open(&self.server)?;
        let outcome = connection.wait(connection.client().batch_execute(&statements));
        outcome.map_err(|error| {
            if is_of_lost_snapshot(&error) {
                Error::refused(
                    "the server no longer has the snapshot that the query started with, since the \
                     connection that held it was lost, or the host stands for several servers; run \
                     the query again",
                )
            } else {
                failure(error)
            }
        })?;
        Ok(connection)
    }

    /// The query for `columns` of the rows that `request` asks for.
    fn query(&self, columns: &[Column], request: &ReadRequest) -> String {
        let mut conditions = Vec::new();
        if let Some(ranges) = self.ranges {
            conditions.extend(ranges.conditions(&request.range));
        }
        if let Some(members) = &self.members {
            let oids: Vec<String> = members.iter().map(u32::to_string).collect();
            let oids = oids.join(",");
            conditions.push(format!("tableoid = ANY ('{{{oids}}}'::pg_catalog.oid[])"));
        }
        if let Some(predicate) = &request.predicate {
            conditions.extend(self.filter().condition(predicate));
        }

        let values: Vec<&str> = columns.iter().map(|column| &*column.expression).collect();
        let mut query = format!("SELECT {} FROM {}", values.join(", "), self.from);
        if !conditions.is_empty() {
            query += &format!(" WHERE {}", conditions.join(" AND "));
        }
        if self.order == Order::Sorted && !columns.is_empty() {
            query += " ORDER BY tableoid, ctid";
        }
        if let Some(limit) = request.limit.and_then(|limit| i64::try_from(limit).ok()) {
            query += &format!(" LIMIT {limit}");
        }
        query
    }
}

fn is_of_lost_snapshot(error: &tokio_postgres::Error) -> bool {
    // Which of these it is depends on the version, and on when the exporting session has ended.
    let codes = [
        SqlState::INVALID_PARAMETER_VALUE,
        SqlState::UNDEFINED_OBJECT,
        SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
    ];
    let is_of_import = |routine: &str| routine.contains("Snapshot");
    error.as_db_error().is_some_and(|report| {
        codes.contains(report.code()) && report.routine().is_none_or(is_of_import)
    })
}

/// Batches without columns, with as many rows as `query` has. The server counts them.
fn count(connection: Connection, query: &str, schema: SchemaRef) -> Result<Batches> {
    let sql = format!("SELECT pg_catalog.count(*) FROM ({query}) AS counted");
    let rows: i64 = connection
        .query_one(&sql, &[])?
        .try_get(0)
        .map_err(failure)?;
    connection.close();

    let rows = rows as usize;
    Ok(Box::new((0..rows).step_by(BATCH_ROWS).map(move |start| {
        let options = RecordBatchOptions::new().with_row_count(Some(BATCH_ROWS.min(rows - start)));
        let batch = RecordBatch::try_new_with_options(schema.clone(), Vec::new(), &options);
        Ok(batch?)
    })))
}
