//! `spark.catalog`. Most calls are statements, whose names are quoted.

use std::collections::BTreeMap;

use fatwood_functions::library::{self, CATALOG};
use fatwood_sql::{
    DataFrame, Schema, Session,
    internal::{TableFacts, in_backticks, in_quotes, is_like},
};

use super::{Options, Translator};
use crate::{
    data::{
        names::{are_alike, plain, quoted},
        types::columns_of,
    },
    error::{Result, invalid},
    protocol::{
        Encoded,
        catalog::{Catalog, CatalogKind, FunctionIn, Listing, TableIn},
        required,
        types::DataType,
    },
};

const DATABASE: &str = "name STRING, catalog STRING, description STRING, locationUri STRING";
const TABLE: &str = "name STRING, catalog STRING, namespace ARRAY<STRING>, description STRING, tableType STRING, isTemporary BOOLEAN";
const FUNCTION: &str = "name STRING, catalog STRING, namespace ARRAY<STRING>, description STRING, className STRING, isTemporary BOOLEAN";
const COLUMN: &str = "name STRING, description STRING, dataType STRING, nullable BOOLEAN, isPartition BOOLEAN, \
                      isBucket BOOLEAN, isCluster BOOLEAN";

/// A table to make.
#[derive(Default)]
pub struct NewTable {
    pub name: String,
    pub path: Option<String>,
    pub format: Option<String>,
    pub comment: Option<String>,
    pub columns: Schema,
    pub partition_by: Vec<String>,
    pub options: Options,
    pub properties: BTreeMap<String, String>,
    pub or_replace: bool,
    pub if_not_exists: bool,
    /// The rows to fill it with.
    pub rows: Option<DataFrame>,
}

/// Runs `CREATE TABLE`.
pub fn create_table(session: &Session, mut table: NewTable) -> Result<()> {
    const ROWS: &str = "fatwood_new_rows";
    let mut words = vec![format!(
        "CREATE {}TABLE {}{}",
        if table.or_replace { "OR REPLACE " } else { "" },
        if table.if_not_exists {
            "IF NOT EXISTS "
        } else {
            ""
        },
        quoted(&table.name)
    )];
    if !table.columns.fields().is_empty() {
        words.push(format!("({})", table.columns));
    }
    words.extend(
        table
            .format
            .map(|format| format!("USING {}", in_backticks(&format))),
    );
    let path = table.path.or(table.options.take(&["path"]));
    words.extend(pairs("OPTIONS", table.options.rest()));
    if !table.partition_by.is_empty() {
        let names = Vec::from_iter(table.partition_by.iter().map(|name| in_backticks(name)));
        words.push(format!("PARTITIONED BY ({})", names.join(", ")));
    }
    words.extend(path.map(|path| format!("LOCATION {}", in_quotes(&path))));
    words.extend(
        table
            .comment
            .map(|comment| format!("COMMENT {}", in_quotes(&comment))),
    );
    words.extend(pairs("TBLPROPERTIES", table.properties.iter()));
    words.extend(
        table
            .rows
            .as_ref()
            .map(|_| format!("AS SELECT * FROM {ROWS}")),
    );

    let views = Vec::from_iter(table.rows.map(|rows| (ROWS.to_owned(), rows)));
    let no_parameters: [(&str, i32); 0] = [];
    session.script(&words.join(" "))?[0]
        .run_with(no_parameters, &views)
        .map(drop)
}

/// A clause such as `OPTIONS ('a' = 'b')`, unless there is no pair.
fn pairs<'a>(
    keyword: &str,
    pairs: impl Iterator<Item = (&'a String, &'a String)>,
) -> Option<String> {
    let spelled = Vec::from_iter(
        pairs.map(|(key, value)| format!("{} = {}", in_quotes(key), in_quotes(value))),
    );
    (!spelled.is_empty()).then(|| format!("{keyword} ({})", spelled.join(", ")))
}

impl Translator<'_> {
    pub fn catalog(&mut self, call: Catalog, encoded: &Encoded) -> Result<DataFrame> {
        use CatalogKind::*;
        let engine = &self.client.engine;
        let text = |text: &str| engine.create_data_frame([text], "value STRING");
        let truth = |truth: bool| engine.create_data_frame([truth], "value BOOLEAN");
        let if_exists = |is_wanted: bool| if is_wanted { "IF EXISTS" } else { "" };

        let statement = match required(call.kind, "a call of the catalog")? {
            CurrentCatalog(_) => return text(CATALOG),
            SetCurrentCatalog(catalog) if are_alike(&catalog.catalog_name, CATALOG) => {
                return text(CATALOG);
            }
            SetCurrentCatalog(catalog) => {
                return Err(invalid(format!(
                    "unknown catalog '{}'; the only one is {CATALOG}",
                    catalog.catalog_name
                )));
            }
            ListCatalogs(like) => {
                let is_listed = like
                    .pattern
                    .is_none_or(|pattern| is_like(CATALOG, &Some(pattern)));
                let rows = is_listed.then_some((CATALOG, None::<&str>));
                return engine.create_data_frame(rows, "name STRING, description STRING");
            }
            CurrentDatabase(_) => return text(&engine.current_database()),
            ListDatabases(like) => {
                return databases(
                    engine,
                    &names_shown(engine, "DATABASES", None, like.pattern, 0)?,
                );
            }
            GetDatabase(database) => return databases(engine, &[plain(&database.db_name)]),
            DatabaseExists(database) => {
                return truth(engine.database_comment(&plain(&database.db_name)).is_ok());
            }
            ListTables(listing) => return list_tables(engine, "TABLES", listing),
            ListViews(listing) => return list_tables(engine, "VIEWS", listing),
            GetTable(table) => return tables(engine, vec![existing(engine, &full_name(table))?]),
            TableExists(table) => return truth(engine.table_facts(&full_name(table))?.is_some()),
            IsCached(table) => {
                return truth(existing(engine, &plain(&table.table_name))?.is_cached);
            }
            ListColumns(table) => return columns(engine, &full_name(table)),
            ListFunctions(listing) => {
                return functions(
                    engine,
                    names_shown(engine, "FUNCTIONS", None, listing.pattern, 0)?,
                );
            }
            GetFunction(function) => {
                let name = function.function_name.clone();
                let found = function_named(engine, function)?;
                return functions(
                    engine,
                    vec![found.ok_or_else(|| invalid(format!("unknown function '{name}'")))?],
                );
            }
            FunctionExists(function) => return truth(function_named(engine, function)?.is_some()),
            DropTempView(view) => return truth(engine.drop_temp_view(&plain(&view.view_name))),
            DropGlobalTempView(view) => {
                return truth(
                    engine.drop_temp_view(&format!("global_temp.{}", plain(&view.view_name))),
                );
            }
            CreateTable(new) => {
                let table = NewTable {
                    name: new.table_name,
                    path: new.path,
                    format: new.source,
                    comment: new.description,
                    options: Options::new(new.options),
                    ..NewTable::default()
                };
                return self.create_once(table, new.schema.as_deref(), encoded);
            }
            CreateExternalTable(new) => {
                let table = NewTable {
                    name: new.table_name,
                    path: new.path,
                    format: new.source,
                    options: Options::new(new.options),
                    ..NewTable::default()
                };
                return self.create_once(table, new.schema.as_deref(), encoded);
            }
            // Each query lists its files, so only cached tables have anything to refresh.
            RefreshByPath(_) => {
                engine.refresh_cached_tables();
                return truth(true);
            }
            RecoverPartitions(table) | RefreshTable(table) => {
                format!("REFRESH TABLE {}", quoted(&table.table_name))
            }
            CacheTable(table) => format!("CACHE LAZY TABLE {}", quoted(&table.table_name)),
            UncacheTable(table) => format!("UNCACHE TABLE {}", quoted(&table.table_name)),
            ClearCache(_) => {
                self.client.frames.lock().cached.clear();
                "CLEAR CACHE".to_owned()
            }
            SetCurrentDatabase(database) => format!("USE {}", quoted(&database.db_name)),
            CreateDatabase(new) => format!(
                "CREATE DATABASE {} {} {}",
                if new.if_not_exists {
                    "IF NOT EXISTS"
                } else {
                    ""
                },
                quoted(&new.db_name),
                pairs("WITH DBPROPERTIES", new.properties.iter()).unwrap_or_default()
            ),
            DropDatabase(old) => {
                let cascade = if old.cascade { "CASCADE" } else { "" };
                format!(
                    "DROP DATABASE {} {} {cascade}",
                    if_exists(old.if_exists),
                    quoted(&old.db_name)
                )
            }
            DropTable(old) => format!(
                "DROP TABLE {} {}",
                if_exists(old.if_exists),
                quoted(&old.table_name)
            ),
            DropView(old) => format!(
                "DROP VIEW {} {}",
                if_exists(old.if_exists),
                quoted(&old.view_name)
            ),
            TruncateTable(table) => format!("TRUNCATE TABLE {}", quoted(&table.table_name)),
            AnalyzeTable(table) => format!(
                "ANALYZE TABLE {} COMPUTE STATISTICS",
                quoted(&table.table_name)
            ),
            ListPartitions(table) => format!("SHOW PARTITIONS {}", quoted(&table.table_name)),
            GetTableProperties(table) => {
                format!("SHOW TBLPROPERTIES {}", quoted(&table.table_name))
            }
            GetCreateTableString(table) => {
                format!("SHOW CREATE TABLE {}", quoted(&table.table_name))
            }
        };
        self.client.frames.lock().changes += 1;
        engine.sql(&statement)
    }

    /// Makes a table, and gives its rows. The client sends the same call again whenever it uses those.
    fn create_once(
        &self,
        mut table: NewTable,
        columns: Option<&DataType>,
        call: &Encoded,
    ) -> Result<DataFrame> {
        let engine = &self.client.engine;
        let name = plain(&table.name);
        if !self.client.frames.lock().named.contains_key(call) {
            if columns.is_some() {
                table.columns = columns_of(columns)?;
            }
            create_table(engine, table)?;
            let rows = engine.table(&name)?.recorded()?;
            self.client
                .frames
                .lock()
                .named
                .insert(Encoded::copy_from_slice(call), rows);
        }
        engine.table(&name)
    }
}

/// The names in one column of `SHOW what IN database LIKE pattern`.
fn names_shown(
    engine: &Session,
    what: &str,
    database: Option<&str>,
    pattern: Option<String>,
    column: usize,
) -> Result<Vec<String>> {
    let mut words = vec![format!("SHOW {what}")];
    words.extend(database.map(|database| format!("IN {}", quoted(database))));
    words.extend(pattern.map(|pattern| format!("LIKE {}", in_quotes(&pattern))));
    engine
        .sql(&words.join(" "))?
        .collect()?
        .iter()
        .map(|row| row.get(column))
        .collect()
}

fn databases(engine: &Session, names: &[String]) -> Result<DataFrame> {
    let warehouse = engine.setting("warehouse");
    let mut rows = Vec::new();
    for name in names {
        let usual = if name == "default" {
            "default database"
        } else {
            ""
        };
        let comment = engine
            .database_comment(name)?
            .unwrap_or_else(|| usual.to_owned());
        rows.push((name, CATALOG, comment, &warehouse));
    }
    engine.create_data_frame(rows, DATABASE)
}

fn full_name(table: TableIn) -> String {
    match table.db_name {
        Some(database) => format!("{}.{}", plain(&database), plain(&table.table_name)),
        None => plain(&table.table_name),
    }
}

fn existing(engine: &Session, name: &str) -> Result<TableFacts> {
    engine
        .table_facts(name)?
        .ok_or_else(|| invalid(format!("unknown table '{name}'")))
}

fn list_tables(engine: &Session, what: &str, listing: Listing) -> Result<DataFrame> {
    let database = listing
        .db_name
        .map_or_else(|| engine.current_database(), |name| plain(&name));
    let mut found = Vec::new();
    let mut names = names_shown(engine, what, Some(&database), listing.pattern, 1)?;
    names.sort();
    names.dedup();
    for name in names {
        found.extend(engine.table_facts(&format!("{database}.{name}"))?);
        if engine.has_temporary_view(&name) {
            found.extend(engine.table_facts(&name)?);
        }
    }
    found.sort_by_key(|table| table.database.is_none());
    tables(engine, found)
}

fn tables(engine: &Session, tables: Vec<TableFacts>) -> Result<DataFrame> {
    let rows = tables.into_iter().map(|table| {
        let is_temporary = table.kind == "TEMPORARY";
        let catalog = (!is_temporary).then_some(CATALOG);
        (
            table.name,
            catalog,
            Vec::from_iter(table.database),
            table.comment,
            table.kind,
            is_temporary,
        )
    });
    engine.create_data_frame(rows, TABLE)
}

fn columns(engine: &Session, table: &str) -> Result<DataFrame> {
    let rows = engine.column_facts(table)?.into_iter().map(|column| {
        let data_type = column.data_type.simple_string();
        (
            column.name,
            column.comment,
            data_type,
            !column.is_required,
            column.is_partition,
            false,
            false,
        )
    });
    engine.create_data_frame(rows, COLUMN)
}

/// The name under which the session lists `function`, if it has that.
fn function_named(engine: &Session, function: FunctionIn) -> Result<Option<String>> {
    let name = full_name(TableIn {
        table_name: function.function_name,
        db_name: function.db_name,
    });
    let name = name.strip_prefix("default.").unwrap_or(&name);
    Ok(names_shown(engine, "FUNCTIONS", None, None, 0)?
        .into_iter()
        .find(|known| are_alike(known, name)))
}

fn functions(engine: &Session, names: Vec<String>) -> Result<DataFrame> {
    let rows = names.into_iter().map(|name| {
        let description = library::help::find(&name).map(|help| help.description);
        (name, None::<&str>, None::<Vec<&str>>, description, "", true)
    });
    engine.create_data_frame(rows, FUNCTION)
}
