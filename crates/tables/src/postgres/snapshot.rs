//! The driver's transaction, which holds a snapshot and the locks for as long as tasks may read.
//!
//! `TRUNCATE` and a rewrite of a table hide its rows even from an older snapshot, so the locks must come
//! first. That is why the transaction is `READ COMMITTED`: a stricter one would have its snapshot from its
//! first statement on.

use std::sync::Arc;

use arrow::datatypes::{Fields, Schema};
use fatwood_formats::{
    Description, Error, FileInfo, Predicate, Result,
    table::{Snapshot, share},
};

use super::{
    Postgres,
    connection::{Connection, failure},
    relation::{Relation, Subject},
    scan::{Order, Ranges, Scan},
    server::Server,
    types::{Column, Rules},
};

/// The first version that exports snapshots on a standby too.
const OLDEST_VERSION: i32 = 10_00_00;
/// The first version that reads a range of pages without scanning the rest.
const RANGE_SCAN_VERSION: i32 = 14_00_00;

const DEFAULT_MAX_TASKS: u32 = 32;
/// The most rows that one task looks up in an index, in place of a scan by many.
const MAX_LOOKUP_ROWS: u64 = 100_000;
/// A guess at the size of a value, for what has no pages to count.
const VALUE_BYTES: u64 = 16;

const FACTS: &str = "SELECT pg_catalog.current_setting('server_version_num')::pg_catalog.int4,
    pg_catalog.current_setting('server_encoding') = 'UTF8',
    pg_catalog.scale(0::pg_catalog.money::pg_catalog.numeric)";

/// A table or a query, at the moment at which its snapshot was exported.
pub(super) struct Exported {
    /// The connection, which only dropping takes.
    connection: Option<Connection>,
    relation: Relation,
    /// How all the rows are read.
    scan: Scan,
    /// The name of the one part, which has no password.
    label: String,
    rows: u64,
    bytes: u64,
}

impl Exported {
    pub fn take(
        server: Server,
        subject: &Subject,
        settings: &Postgres,
        label: String,
    ) -> Result<Self> {
        let connection = Connection::open(&server)?;
        connection.execute(&format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY;
            SET LOCAL idle_in_transaction_session_timeout = 0;
            SET LOCAL max_parallel_workers_per_gather = 0;
            SET LOCAL lock_timeout = '{}s'",
            server.lock_timeout_seconds
        ))?;
        let facts = connection.query_one(FACTS, &[])?;
        let version: i32 = facts.try_get(0).map_err(failure)?;
        if version < OLDEST_VERSION {
            return Err(Error::refused("the server is older than PostgreSQL 10"));
        }
        let money_scale: i32 = facts.try_get(2).map_err(failure)?;
        let rules = Rules {
            wide_numeric: settings.numeric.unwrap_or_default(),
            money_scale: money_scale.clamp(0, 19) as u8,
        };

        let relation = Relation::find(&connection, subject)?;
        let rows = relation.plan(&connection, "true")?.rows;
        let columns = relation.columns(&connection, &rules)?;
        let exported = connection.query_one("SELECT pg_catalog.pg_export_snapshot()", &[])?;
        let heap = relation.heap(&connection)?;

        let mut bytes = rows.saturating_mul(VALUE_BYTES * columns.len() as u64);
        let mut scan = Scan {
            server,
            snapshot: exported.try_get(0).map_err(failure)?,
            from: relation.from.clone(),
            columns,
            is_utf8: facts.try_get(1).map_err(failure)?,
            members: None,
            order: Order::Planned,
            ranges: None,
        };
        if let Some(heap) = heap {
            bytes = heap.bytes;
            scan.members = heap.members;
            // A policy may need indexes, and may turn the scan into a join.
            scan.order = if heap.has_row_security {
                Order::Sorted
            } else {
                Order::Stored
            };
            if version >= RANGE_SCAN_VERSION {
                let max_tasks = settings.max_tasks.map_or(DEFAULT_MAX_TASKS, u32::from);
                scan.ranges = Some(Ranges::new(heap.pages, max_tasks));
            }
        }
        Ok(Self {
            connection: Some(connection),
            relation,
            scan,
            label,
            rows,
            bytes,
        })
    }

    /// About how many rows pass `predicate`, if they are few and an index finds them.
    fn rows_to_look_up(&self, predicate: &Predicate) -> Result<Option<u64>> {
        let condition = self.scan.filter().condition(predicate);
        let (Some(connection), Some(condition)) = (&self.connection, condition) else {
            return Ok(None);
        };
        let estimate = self.relation.plan(connection, &condition)?;
        let is_lookup = estimate.uses_index && estimate.rows <= MAX_LOOKUP_ROWS;
        Ok(is_lookup.then_some(estimate.rows))
    }
}

impl Snapshot for Exported {
    fn description(&self) -> Result<Description> {
        let fields: Fields = self.scan.columns.iter().map(Column::field).collect();
        let mut description = Description::new(Arc::new(Schema::new(fields)));
        description.rows = Some(self.rows);
        Ok(description)
    }

    fn parts(&self, predicate: Option<&Predicate>) -> Result<Vec<FileInfo>> {
        if let Some(predicate) = predicate
            && self.scan.order != Order::Planned
            && let Some(rows) = self.rows_to_look_up(predicate)?
        {
            let lookup = Scan {
                order: Order::Sorted,
                ranges: None,
                ..self.scan.clone()
            };
            let bytes = rows.saturating_mul(self.bytes / self.rows.max(1));
            return Ok(vec![share(&self.label, bytes, &lookup)?]);
        }
        Ok(vec![share(&self.label, self.bytes, &self.scan)?])
    }

    fn is_repeatable(&self) -> bool {
        self.scan.order != Order::Planned
    }
}

impl Drop for Exported {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.close();
        }
    }
}
