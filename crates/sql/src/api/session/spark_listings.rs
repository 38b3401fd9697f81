//! The catalog as a Spark client sees it: `SHOW` and `DESCRIBE` with Spark's columns, and the facts
//! behind `spark.catalog`.

use arrow::array::StringArray;
use fatwood_formats::internal::folder_name;

use super::{Run, show::is_like, spark_client::is_global};
use crate::{
    Column, DataFrame, DataType, Result, Session,
    catalog::{Definition, database_key, split_key},
    functions::col,
    parser::{Command, GLOBAL_VIEWS, Shown, own_name},
};

/// What the catalog knows of a table or a view.
pub struct TableFacts {
    /// The name without that of its database.
    pub name: String,
    /// The database. `None` for a temporary view that is not a global one.
    pub database: Option<String>,
    /// `MANAGED`, `EXTERNAL`, `VIEW` or `TEMPORARY`.
    pub kind: &'static str,
    /// What `COMMENT` has said of it.
    pub comment: Option<String>,
    /// Where the files of an external table are.
    pub location: Option<String>,
    /// Whether `CACHE TABLE` has cached it.
    pub is_cached: bool,
}

/// What the catalog knows of one column.
pub struct ColumnFacts {
    /// The name as it is spelled.
    pub name: String,
    /// The type.
    pub data_type: DataType,
    /// What `COMMENT` has said of it.
    pub comment: Option<String>,
    /// Whether it is `NOT NULL`.
    pub is_required: bool,
    /// Whether the table is partitioned by it.
    pub is_partition: bool,
}

#[doc(hidden)]
impl Session {
    /// The facts of the table or view `name`, if there is one.
    pub fn table_facts(&self, name: &str) -> Result<Option<TableFacts>> {
        let environment = self.environment().refreshed()?;
        let is_cached = environment
            .cached
            .contains_key(&environment.full_name(name));
        if self.has_temporary_view(name) {
            let is_global = is_global(&name.to_lowercase());
            return Ok(Some(TableFacts {
                name: own_name(name).to_owned(),
                database: is_global.then(|| GLOBAL_VIEWS.to_owned()),
                kind: "TEMPORARY",
                comment: None,
                location: None,
                is_cached,
            }));
        }

        let (kind, notes, location) = match environment.definition(name) {
            Some(Definition::Table(table)) if table.is_managed => ("MANAGED", &table.notes, None),
            Some(Definition::Table(table)) => ("EXTERNAL", &table.notes, Some(&table.location)),
            Some(Definition::View(view)) => ("VIEW", &view.notes, None),
            _ => return Ok(None),
        };
        let key = environment.key_of(name);
        let (database, name) = split_key(&environment.catalog, &key);
        Ok(Some(TableFacts {
            name: name.to_owned(),
            database: Some(database.to_owned()),
            kind,
            comment: notes.comment.clone(),
            location: location.cloned(),
            is_cached,
        }))
    }

    /// The facts of each column of the table or view `name`.
    pub fn column_facts(&self, name: &str) -> Result<Vec<ColumnFacts>> {
        Run::new(self)?.column_facts(name)
    }

    /// What `COMMENT` has said of the database `name`.
    pub fn database_comment(&self, name: &str) -> Result<Option<String>> {
        let environment = self.environment().refreshed()?;
        environment.check_database(name)?;
        Ok(match environment.catalog.get(&database_key(name)) {
            Some(Definition::Database(notes)) => notes.comment.clone(),
            _ => None,
        })
    }
}

impl Run<'_> {
    /// The rows of `command`, if it is a listing whose columns differ in Spark.
    pub(super) fn list_as_spark(&self, command: &Command) -> Result<Option<DataFrame>> {
        let rows = match command {
            Command::Show(shown @ Shown::Databases(_)) => self.show(shown)?.to_df(["namespace"])?,
            Command::Show(Shown::Tables {
                only_views,
                database,
                like,
            }) => {
                let database = database.as_ref().unwrap_or(&self.environment.database);
                let mut rows = Vec::new();
                for [name, kind] in self.tables_in(database)? {
                    if !is_like(&name, like) || (*only_views && !kind.ends_with("view")) {
                        continue;
                    }
                    let is_temporary = kind == "temporary view";
                    let has_no_database = is_temporary && self.has_temporary_view(&name);
                    let namespace = if has_no_database { "" } else { database };
                    rows.push([namespace.to_lowercase(), name, is_temporary.to_string()]);
                }
                let name = if *only_views { "viewName" } else { "tableName" };
                self.listing(["namespace", name, "isTemporary"], rows)?
                    .with_column("isTemporary", col("isTemporary").cast("BOOLEAN"))?
            }
            Command::Show(Shown::Partitions(table)) => self.partitions_as_folders(table)?,
            Command::Describe {
                name,
                is_extended: false,
            } => {
                let rows = self.column_facts(name)?.into_iter().map(|column| {
                    let comment = column.comment.unwrap_or_default();
                    [column.name, column.data_type.simple_string(), comment]
                });
                let or_null = crate::functions::call("nullif", [col("comment"), Column::from("")]);
                self.listing(["col_name", "data_type", "comment"], rows)?
                    .with_column("comment", or_null)?
            }
            _ => return Ok(None),
        };
        Ok(Some(rows))
    }

    /// A row such as `year=2024/month=5` for each partition of `table`.
    fn partitions_as_folders(&self, table: &str) -> Result<DataFrame> {
        let partitions = self.show_partitions(table)?;
        let names = partitions.columns()?;
        let mut rows = Vec::new();
        for row in partitions.collect()? {
            let mut folders = Vec::new();
            for (position, name) in names.iter().enumerate() {
                let value = StringArray::from(vec![row.text(position)?]);
                folders.push(folder_name(name, &value, 0)?);
            }
            rows.push([folders.join("/")]);
        }
        self.listing(["partition"], rows)
    }

    fn column_facts(&self, name: &str) -> Result<Vec<ColumnFacts>> {
        let schema = self.table(name)?.schema()?;
        let table = match self.stored(name) {
            Some(Definition::Table(table)) => Some(self.as_it_is(table)?),
            _ => None,
        };
        let facts = schema.fields().iter().map(|field| {
            let folded = field.name().to_lowercase();
            let notes = table
                .as_ref()
                .and_then(|table| table.column_notes.get(&folded));
            let mut partitions = table.iter().flat_map(|table| &table.partition_by);
            ColumnFacts {
                name: field.name().to_owned(),
                data_type: field.data_type().clone(),
                comment: notes.and_then(|notes| notes.comment.clone()),
                is_required: notes.is_some_and(|notes| notes.is_required),
                is_partition: partitions.any(|key| key.to_lowercase() == folded),
            }
        });
        Ok(facts.collect())
    }
}
