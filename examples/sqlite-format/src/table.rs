//! Finding a table and its columns. SQLite lets any column hold any type, so the values decide.

use std::{ops::RangeInclusive, sync::Arc};

use fatwood_formats::{
    Depth, Error, Result, Source,
    arrow_schema::{DataType, Field, Schema, SchemaRef},
    schema::stored,
};
use rusqlite::{Connection, OpenFlags, Params, types::FromSql};

use crate::classify_error;

/// How many of a column's values decide its type, unless the engine asks to look at all.
const SAMPLED_ROWS: i64 = 1000;
/// The `LIMIT` that SQLite takes to mean all rows.
pub const NO_LIMIT: i64 = -1;
/// A double holds every integer up to this.
pub const MAX_EXACT_INTEGER: u64 = 1 << 53;

/// A table or a view, with an open connection to its database.
pub struct Table {
    pub connection: Connection,
    /// The table as SQL for a `FROM` clause, always with the alias `t`: SQLite takes an unknown
    /// name in quotes for text, unless it is qualified.
    pub from: String,
    pub columns: Vec<Column>,
    /// The SQL for the row id, if the table has one.
    pub row_id: Option<String>,
    /// The local copy of a remote file lasts as long as this handle.
    _file: Source,
}

impl Table {
    /// Opens the table or view named `wanted`, or the only one if none is named.
    pub fn open(file: &Source, wanted: Option<&str>) -> Result<Self> {
        let connection = connect(file)?;
        let name = choose_table(&connection, wanted)?;

        let sql = "SELECT type = 'table' AND NOT wr FROM pragma_table_list(?1)";
        let has_row_id = query_column::<bool>(&connection, sql, [&name])? == [true];
        let columns = read_columns(&connection, &name, has_row_id)?;
        let row_id = if has_row_id {
            row_id_sql(&columns)
        } else {
            None
        };

        Ok(Self {
            from: format!("{} AS t", quoted(&name)),
            connection,
            columns,
            row_id,
            _file: file.clone(),
        })
    }

    /// Infers the type of each column, from a sample of its values or from all.
    pub fn schema(&self, depth: Depth) -> Result<SchemaRef> {
        let limit = if depth == Depth::Whole {
            NO_LIMIT
        } else {
            SAMPLED_ROWS
        };
        let mut fields = Vec::new();
        for column in &self.columns {
            let data_type = self.infer_type(column, limit)?;
            fields.push(Field::new(&column.name, data_type, true));
        }
        Ok(Arc::new(Schema::new(fields)))
    }

    /// The type that holds the first `limit` values of a column, not counting nulls.
    fn infer_type(&self, column: &Column, limit: i64) -> Result<DataType> {
        // The kind of a value is its SQLite type, or `large` for an integer too large for a double.
        let sql = format!(
            "SELECT DISTINCT iif(typeof(v) = 'integer' \
                 AND v NOT BETWEEN -{MAX_EXACT_INTEGER} AND {MAX_EXACT_INTEGER}, 'large', typeof(v))
                 FROM (SELECT {column} AS v FROM {table} WHERE {column} IS NOT NULL LIMIT ?1)",
            column = column.sql(),
            table = self.from
        );
        let kinds: Vec<String> = query_column(&self.connection, &sql, [limit])?;
        let are_among =
            |allowed: &[&str]| kinds.iter().all(|kind| allowed.contains(&kind.as_str()));

        Ok(if kinds.is_empty() {
            column.affinity_type()
        } else if are_among(&["integer", "large"]) {
            DataType::Int64
        } else if are_among(&["integer", "real"]) {
            DataType::Float64
        } else if kinds.iter().any(|kind| kind == "blob") {
            DataType::Binary
        } else {
            DataType::Utf8View
        })
    }

    /// The lowest to the highest row id, or `None` if the table is empty or has no row ids.
    pub fn row_id_range(&self) -> Result<Option<RangeInclusive<i64>>> {
        let Some(row_id) = &self.row_id else {
            return Ok(None);
        };
        let aggregate = |function: &str| -> Result<Option<i64>> {
            let sql = format!("SELECT {function}({row_id}) FROM {}", self.from);
            Ok(query_column(&self.connection, &sql, [])?[0])
        };
        let lowest = aggregate("min")?;
        let highest = aggregate("max")?;
        Ok(lowest
            .zip(highest)
            .map(|(lowest, highest)| lowest..=highest))
    }

    /// The column with this name. Case is ignored, as in SQLite.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns
            .iter()
            .find(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// Whether the database is known to store its text as UTF-8.
    pub fn is_utf_8(&self) -> bool {
        self.connection
            .pragma_query_value(None, "encoding", |row| row.get::<_, String>(0))
            .is_ok_and(|encoding| encoding == "UTF-8")
    }
}

/// A column, as its table declares it.
pub struct Column {
    pub name: String,
    /// The declared type, in upper case.
    declared_type: String,
    /// Whether the column is the row id, which can hold nothing but integers.
    pub is_row_id: bool,
}

impl Column {
    /// The column's name in a query, qualified with the alias of [`Table::from`].
    pub fn sql(&self) -> String {
        format!("t.{}", quoted(&self.name))
    }

    /// Whether SQLite stores and compares the column's values as text.
    pub fn is_text(&self) -> bool {
        !self.declares_any(&["INT"]) && self.declares_any(&["CHAR", "CLOB", "TEXT"])
    }

    /// The type of a column without values, by SQLite's rules of affinity.
    fn affinity_type(&self) -> DataType {
        if self.declares_any(&["INT"]) {
            DataType::Int64
        } else if self.is_text() {
            DataType::Utf8View
        } else if self.declares_any(&["BLOB"]) {
            DataType::Binary
        } else if self.declares_any(&["REAL", "FLOA", "DOUB"]) {
            DataType::Float64
        } else {
            DataType::Null
        }
    }

    /// Whether the declared type contains any of `words`.
    fn declares_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.declared_type.contains(word))
    }
}

/// Merges the schemas of several files. A column that is binary in some file is binary in all.
pub fn merge_schemas(files: &[Source], schemas: &[SchemaRef]) -> Result<SchemaRef> {
    let merged = stored::merge(files, schemas)?;
    let mut fields = Vec::new();
    for field in merged.fields() {
        let is_binary_somewhere = schemas
            .iter()
            .filter_map(|schema| schema.field_with_name(field.name()).ok())
            .any(|in_file| *in_file.data_type() == DataType::Binary);
        if is_binary_somewhere {
            fields.push(Arc::new(Field::new(field.name(), DataType::Binary, true)));
        } else {
            fields.push(field.clone());
        }
    }
    Ok(Arc::new(Schema::new(fields)))
}

/// Opens a database for reading, and refuses one that is truncated.
fn connect(file: &Source) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let path = file.local_path()?.canonicalize()?;
    let connection = Connection::open_with_flags(&path, flags).map_err(classify_error)?;

    // SQLite would fill the rest of a last page with zeros, and read those as nulls.
    let page_size = query_column::<u32>(&connection, "SELECT * FROM pragma_page_size", [])?[0];
    if !path.metadata()?.len().is_multiple_of(page_size.into()) {
        return Err(Error::malformed("the file is truncated"));
    }

    let is_copy = file.local_path()?.as_os_str() != &*file.info().path;
    if is_copy {
        let sql = "SELECT * FROM pragma_journal_mode";
        if query_column::<String>(&connection, sql, [])? == ["wal"] {
            file.warn(
                "only this file is read, so any changes that are still in its -wal file are left \
                 out",
            );
        }
    }
    Ok(connection)
}

/// The name of the table or view to read: `wanted` as the database spells it, or else the only one.
fn choose_table(connection: &Connection, wanted: Option<&str>) -> Result<String> {
    let sql = "SELECT name FROM sqlite_schema \
               WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY 1";
    let names: Vec<String> = query_column(connection, sql, [])?;
    if names.is_empty() {
        return Err(Error::refused("the database has no table"));
    }

    let chosen = match wanted {
        Some(wanted) => names.iter().find(|name| name.eq_ignore_ascii_case(wanted)),
        None if names.len() == 1 => names.first(),
        None => None,
    };
    chosen.cloned().ok_or_else(|| {
        let choices = names.join(", ");
        Error::refused(format!("set the option table to one of {choices}"))
    })
}

/// Asks SQLite for the columns of a table, other than the hidden ones of a virtual table.
fn read_columns(connection: &Connection, table: &str, has_row_id: bool) -> Result<Vec<Column>> {
    let select =
        |what: &str| format!("SELECT {what} FROM pragma_table_xinfo(?1) WHERE hidden != 1");
    // A primary key that is not the row id has an index.
    let is_unindexed_key =
        "pk AND NOT EXISTS (SELECT * FROM pragma_index_list(?1) WHERE origin = 'pk')";
    let unindexed_keys: Vec<bool> = query_column(connection, &select(is_unindexed_key), [table])?;
    let names: Vec<String> = query_column(connection, &select("name"), [table])?;
    let types: Vec<String> = query_column(connection, &select("upper(type)"), [table])?;

    let mut columns = Vec::new();
    for ((name, declared_type), is_unindexed_key) in
        names.into_iter().zip(types).zip(unindexed_keys)
    {
        columns.push(Column {
            name,
            declared_type,
            is_row_id: has_row_id && is_unindexed_key,
        });
    }
    Ok(columns)
}

/// The SQL for a table's row id, by the first of SQLite's names for it that no column has taken.
fn row_id_sql(columns: &[Column]) -> Option<String> {
    for alias in ["_rowid_", "rowid", "oid"] {
        let is_taken = columns
            .iter()
            .any(|column| column.name.eq_ignore_ascii_case(alias));
        if !is_taken {
            return Some(format!("t.{alias}"));
        }
    }
    None
}

/// Runs a query, and returns the first value of each row.
fn query_column<T: FromSql>(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
) -> Result<Vec<T>> {
    let mut statement = connection.prepare(sql).map_err(classify_error)?;
    let values = statement
        .query_map(parameters, |row| row.get(0))
        .map_err(classify_error)?;
    values.map(|value| value.map_err(classify_error)).collect()
}

/// A name as a quoted SQL identifier.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
