//! Where a session finds the files of a table of its catalog.

use fatwood_formats::{Files, internal::AnyInput};

use super::Environment;
use crate::{
    Result,
    catalog::{Table, has_database},
    plan::FileSource,
};

impl Environment {
    /// The full path of a table's files.
    pub fn path_of(&self, table: &Table) -> Result<String> {
        Ok(if table.is_managed {
            self.warehouse()?.path_of(&table.location)
        } else {
            table.location.clone()
        })
    }

    /// A table's path with one `/` at its end, as a writer takes a folder's.
    pub fn folder_of(&self, table: &Table) -> Result<String> {
        let path = self.path_of(table)?;
        Ok(format!("{}/", path.trim_end_matches('/')))
    }

    /// The table source and the path in a name such as ``delta.`/data/events` ``, which the parser has joined
    /// with a dot. A database hides a source of its name.
    pub fn table_source_and_path<'a>(&self, name: &'a str) -> Option<(&'a str, &'a str)> {
        let (source, path) = name.split_once('.')?;
        let is_table_source = self.formats.input(source).ok()?.about().is_table;
        (is_table_source && !has_database(&self.catalog, source)).then_some((source, path))
    }

    /// The table source that `files` name, or whose table is at their path. `None` for plain files.
    pub fn table_source(&self, files: &Files) -> Result<Option<AnyInput>> {
        let path = files.path();
        let named = files.named_format().map(|name| self.formats.input(name));
        let source = (self.formats.source_for(path))
            .or(named.transpose()?)
            .or_else(|| self.formats.table_source_for(path))
            .or_else(|| self.formats.table_source_at(path));
        Ok(source.filter(|source| source.about().is_table))
    }

    /// The files of the table `name` as an input, with those of its options that the format's
    /// reader has.
    pub fn source_of(&self, name: &str, table: &Table) -> Result<FileSource> {
        let format = self.formats.input(&table.format)?;
        let mut files = Files::new(self.path_of(table)?).format(&table.format);
        // A table source knows its own columns, which others may have changed.
        if !format.about().is_table {
            files = files.schema(&table.schema);
        }
        for (key, value) in &table.options {
            if format.about().has_option(key) {
                files = files.option(key, value);
            }
        }

        let counted = table.statistics.map(|size| (size.rows, size.bytes));
        Ok(FileSource {
            files,
            table: Some(name.to_lowercase()),
            takes_defaults: false,
            counted,
        })
    }
}
