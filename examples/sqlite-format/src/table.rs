//! Finding a table and its columns. SQLite lets any column hold any type, so the values decide.

use std::sync::Arc;

use fatwood_formats::{
    Depth, Error, Result, Source,
    arrow_schema::{DataType, Field, Schema, SchemaRef},
    schema::stored,
};
use rusqlite::{Connection, OpenFlags, Params, types::FromSql};

use crate::failure;

const SAMPLED_ROWS: i64 = 1000;
/// A double holds every integer up to this.
pub const EXACT: u64 = 1 << 53;

pub struct Table {
    pub connection: Connection,
    /// As SQL, and always with the alias `t`: SQLite takes an unknown name in quotes for text,
    /// unless it is qualified.
    pub from: String,
    pub columns: Vec<Column>,
    /// The name of its row id, if it has one.
    pub row_id: Option<String>,
    /// It keeps a copy of a remote file.
    _file: Source,
}

pub struct Column {
    pub name: String,
    /// In upper case.
    pub declared: String,
    /// Whether it is the row id, which can hold nothing but integers.
    pub is_row_id: bool,
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn list<T: FromSql>(connection: &Connection, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
    connection
        .prepare(sql)
        .and_then(|mut query| query.query_map(parameters, |row| row.get(0))?.collect())
        .map_err(failure)
}

impl Table {
    pub fn open(file: &Source, wanted: Option<&str>) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let path = file.local_path()?.canonicalize()?;
        let connection = Connection::open_with_flags(&path, flags).map_err(failure)?;
        // SQLite would fill the rest of a last page with zeros, and read those as nulls.
        let page = list::<u32>(&connection, "SELECT * FROM pragma_page_size", [])?[0];
        if !path.metadata()?.len().is_multiple_of(page.into()) {
            return Err(Error::malformed("the file is truncated"));
        }
        let is_copy = file.local_path()?.as_os_str() != &*file.info().path;
        if is_copy
            && list::<String>(&connection, "SELECT * FROM pragma_journal_mode", [])? == ["wal"]
        {
            file.warn("only this file is read, so any changes that are still in its -wal file are left out");
        }
        let sql = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY 1";
        let names: Vec<String> = list(&connection, sql, [])?;
        let found = names.iter().find(|name| {
            wanted.map_or(names.len() == 1, |wanted| wanted.eq_ignore_ascii_case(name))
        });
        let name = found.ok_or_else(|| match names.is_empty() {
            true => Error::refused("the database has no table"),
            false => Error::refused(format!(
                "set the option table to one of {}",
                names.join(", ")
            )),
        })?;
        let facts =
            |what: &str| format!("SELECT {what} FROM pragma_table_xinfo(?1) WHERE hidden != 1");
        let texts = |what| list::<String>(&connection, &facts(what), [name]);
        let sql = "SELECT type = 'table' AND NOT wr FROM pragma_table_list(?1)";
        let has_row_id = list::<bool>(&connection, sql, [name])? == [true];
        // Any other primary key has an index.
        let is_row_id =
            "pk AND NOT EXISTS (SELECT * FROM pragma_index_list(?1) WHERE origin = 'pk')";
        let are_row_ids = list::<bool>(&connection, &facts(is_row_id), [name])?;
        let column = |((name, declared), is_row_id): (_, bool)| Column {
            name,
            declared,
            is_row_id: is_row_id && has_row_id,
        };
        let columns: Vec<Column> = texts("name")?
            .into_iter()
            .zip(texts("upper(type)")?)
            .zip(are_row_ids)
            .map(column)
            .collect();
        let is_free = |alias: &&str| {
            has_row_id
                && !columns
                    .iter()
                    .any(|column| column.name.eq_ignore_ascii_case(alias))
        };
        let row_id = ["_rowid_", "rowid", "oid"]
            .into_iter()
            .find(is_free)
            .map(|alias| format!("t.{alias}"));
        Ok(Self {
            from: format!("{} AS t", quoted(name)),
            connection,
            columns,
            row_id,
            _file: file.clone(),
        })
    }

    pub fn schema(&self, depth: Depth) -> Result<SchemaRef> {
        let limit = if depth == Depth::Whole {
            -1
        } else {
            SAMPLED_ROWS
        };
        let field = |column: &Column| {
            let sql = format!(
                "SELECT DISTINCT iif(typeof(v) = 'integer' AND v NOT BETWEEN -{EXACT} AND {EXACT}, 'large', typeof(v))
                 FROM (SELECT t.{0} AS v FROM {1} WHERE t.{0} IS NOT NULL LIMIT ?1)",
                quoted(&column.name),
                self.from
            );
            let kinds: Vec<String> = list(&self.connection, &sql, [limit])?;
            let are_among =
                |allowed: &[&str]| kinds.iter().all(|kind| allowed.contains(&kind.as_str()));
            let data_type = match () {
                () if kinds.is_empty() => column.declared_type(),
                () if are_among(&["integer", "large"]) => DataType::Int64,
                () if are_among(&["integer", "real"]) => DataType::Float64,
                () if kinds.contains(&"blob".into()) => DataType::Binary,
                () => DataType::Utf8View,
            };
            Ok(Field::new(&column.name, data_type, true))
        };
        Ok(Arc::new(Schema::new(
            self.columns.iter().map(field).collect::<Result<Vec<_>>>()?,
        )))
    }

    /// The first and the last.
    pub fn row_ids(&self) -> Result<Option<(i64, i64)>> {
        let Some(id) = &self.row_id else {
            return Ok(None);
        };
        let end = |end| {
            list::<Option<i64>>(
                &self.connection,
                &format!("SELECT {end}({id}) FROM {}", self.from),
                [],
            )
        };
        Ok(end("min")?[0].zip(end("max")?[0]))
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns
            .iter()
            .find(|column| column.name.eq_ignore_ascii_case(name))
    }
}

impl Column {
    /// For a column without values, by SQLite's rules of affinity.
    pub fn declared_type(&self) -> DataType {
        let has = |words: &[&str]| words.iter().any(|word| self.declared.contains(word));
        match () {
            () if has(&["INT"]) => DataType::Int64,
            () if self.is_text() => DataType::Utf8View,
            () if has(&["BLOB"]) => DataType::Binary,
            () if has(&["REAL", "FLOA", "DOUB"]) => DataType::Float64,
            () => DataType::Null,
        }
    }

    /// Whether SQLite stores and compares its values as text.
    pub fn is_text(&self) -> bool {
        !self.declared.contains("INT")
            && ["CHAR", "CLOB", "TEXT"]
                .iter()
                .any(|word| self.declared.contains(word))
    }
}

/// A column that has bytes in some file has bytes in all.
pub fn merge(files: &[Source], schemas: &[SchemaRef]) -> Result<SchemaRef> {
    let has_bytes = |name: &str| {
        schemas.iter().any(|schema| {
            schema
                .field_with_name(name)
                .is_ok_and(|field| *field.data_type() == DataType::Binary)
        })
    };
    let settle = |field: &Arc<Field>| match has_bytes(field.name()) {
        true => Arc::new(Field::new(field.name(), DataType::Binary, true)),
        false => field.clone(),
    };
    Ok(Arc::new(Schema::new(
        stored::merge(files, schemas)?
            .fields()
            .iter()
            .map(settle)
            .collect::<Vec<_>>(),
    )))
}
