//! What the driver asks the server about the table or the query that is to be read.

use std::collections::HashSet;

use fatwood_formats::{Error, Result};
use tokio_postgres::types::Kind;

use super::{
    connection::{Connection, failure},
    quoting::identifier,
    types::{Column, Rules},
};

/// What the user asks for.
pub(super) enum Subject {
    /// A table or a view, by its name as PostgreSQL's SQL spells it.
    Table(String),
    Query(String),
}

/// A table, a view or a query.
pub(super) struct Relation {
    /// What follows `FROM` to read it.
    pub from: String,
    /// Its number in the server's catalog, unless it is a query.
    oid: Option<u32>,
}

/// The storage of a table whose rows all lie in the server's own pages.
pub(super) struct Heap {
    pub bytes: u64,
    /// The pages of the table, or of its largest partition or child.
    pub pages: u64,
    /// The table with its partitions and children, if it can have any.
    pub members: Option<Vec<u32>>,
    /// Whether policies choose the rows that the user sees.
    pub has_row_security: bool,
}

/// What the server's planner expects of a query.
pub(super) struct Estimate {
    pub rows: u64,
    pub uses_index: bool,
}

/// The table with the OID `$1`, and all its partitions and children.
const MEMBERS: &str = "
    WITH RECURSIVE members(oid) AS (
        SELECT $1::pg_catalog.oid
        UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN members ON inhparent = members.oid
    )
    SELECT oid,
        relkind = 'p' OR relkind IN ('r', 'm') AND relam IN (0, 2) AS is_heap,
        relkind = 'p' OR relhassubclass AS is_parent,
        coalesce(pg_catalog.pg_relation_size(oid), 0) AS bytes
    FROM members JOIN pg_catalog.pg_class USING (oid)";

impl Relation {
    pub fn find(connection: &Connection, subject: &Subject) -> Result<Self> {
        match subject {
            Subject::Table(name) => Self::of_table(connection, name),
            Subject::Query(query) => {
                let query =
                    query.trim_end_matches(|last: char| last == ';' || last.is_whitespace());
                // Only one whole statement can be prepared, so this one cannot reach out of its parentheses.
                connection
                    .wait(connection.client().prepare(query))
                    .map_err(failure)?;
                Ok(Self {
                    from: format!("(\n{query}\n) AS query"),
                    oid: None,
                })
            }
        }
    }

    fn of_table(connection: &Connection, name: &str) -> Result<Self> {
        let sql = "SELECT class.oid, nspname::text, relname::text
            FROM pg_catalog.pg_class class JOIN pg_catalog.pg_namespace space ON space.oid = relnamespace
            WHERE class.oid = pg_catalog.to_regclass($1)";
        let Some(row) = connection.query(sql, &[&name])?.pop() else {
            return Err(Error::refused(format!(
                "the database has no table or view {name}; a name with capitals goes in double quotes"
            )));
        };
        let schema = identifier(row.try_get(1).map_err(failure)?);
        let table = identifier(row.try_get(2).map_err(failure)?);
        Ok(Self {
            from: format!("{schema}.{table}"),
            oid: Some(row.try_get(0).map_err(failure)?),
        })
    }

    pub fn columns(&self, connection: &Connection, rules: &Rules) -> Result<Vec<Column>> {
        let sql = format!("SELECT * FROM {}", self.from);
        let statement = connection
            .wait(connection.client().prepare(&sql))
            .map_err(failure)?;

        let mut names = HashSet::new();
        let mut columns = Vec::new();
        for described in statement.columns() {
            if !names.insert(described.name()) {
                return Err(Error::refused(format!(
                    "the query has two columns called {}; rename one with AS",
                    described.name()
                )));
            }
            let dimensions = declared_dimensions(connection, described)?;
            columns.push(Column::new(described, dimensions, rules));
        }
        Ok(columns)
    }

    /// The relation's storage, if it has pages of its own and the user may ask for rows by their places.
    pub fn heap(&self, connection: &Connection) -> Result<Option<Heap>> {
        let Some(oid) = self.oid else {
            return Ok(None);
        };
        let sql = "SELECT pg_catalog.has_table_privilege($1::pg_catalog.oid, 'SELECT'),
            pg_catalog.row_security_active($1::pg_catalog.oid),
            pg_catalog.current_setting('block_size')::pg_catalog.int8";
        let row = connection.query_one(sql, &[&oid])?;
        // A right to some columns is none to `ctid`.
        if !row.try_get(0).map_err(failure)? {
            return Ok(None);
        }
        let page_bytes: i64 = row.try_get(2).map_err(failure)?;

        let mut heap = Heap {
            bytes: 0,
            pages: 0,
            members: None,
            has_row_security: row.try_get(1).map_err(failure)?,
        };
        let mut members = Vec::new();
        let mut is_parent = false;
        for member in connection.query(MEMBERS, &[&oid])? {
            if !member.try_get("is_heap").map_err(failure)? {
                return Ok(None);
            }
            let bytes: i64 = member.try_get("bytes").map_err(failure)?;
            heap.bytes += bytes as u64;
            heap.pages = heap.pages.max((bytes / page_bytes.max(1)) as u64);
            is_parent |= member.try_get::<_, bool>("is_parent").map_err(failure)?;
            members.push(member.try_get("oid").map_err(failure)?);
        }
        heap.members = is_parent.then_some(members);
        Ok(Some(heap))
    }

    /// Plans a query for the rows that pass `condition`. Until the transaction ends, that locks every table
    /// and partition in the plan against being emptied, rewritten or altered.
    pub fn plan(&self, connection: &Connection, condition: &str) -> Result<Estimate> {
        let sql = format!("EXPLAIN SELECT FROM {} WHERE {condition}", self.from);
        let rows = connection.query(&sql, &[])?;
        let lines = rows.iter().map(|row| row.try_get(0).map_err(failure));
        let lines: Vec<&str> = lines.collect::<Result<_>>()?;

        // The first line ends like `(cost=0.00..35.50 rows=2550 width=0)`.
        let rows = lines
            .first()
            .and_then(|line| line.rsplit_once(" rows=")?.1.split(' ').next())
            .and_then(|rows| rows.parse::<f64>().ok());
        Ok(Estimate {
            rows: rows.unwrap_or_default() as u64,
            uses_index: lines.iter().any(|line| line.contains("Index Cond: ")),
        })
    }
}

/// How many dimensions the arrays of a table's column are declared with, or else 0.
fn declared_dimensions(connection: &Connection, column: &tokio_postgres::Column) -> Result<i32> {
    let (Kind::Array(_), Some(table), Some(number)) = (
        column.type_().kind(),
        column.table_oid(),
        column.column_id(),
    ) else {
        return Ok(0);
    };
    let sql = "SELECT attndims::pg_catalog.int4 FROM pg_catalog.pg_attribute
        WHERE attrelid = $1 AND attnum = $2";
    let row = connection.query_one(sql, &[&table, &number])?;
    row.try_get(0).map_err(failure)
}
