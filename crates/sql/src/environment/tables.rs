//! Where a session finds the files of a table of its catalog.

use fatwood_formats::Files;

use super::Environment;
use crate::{Result, catalog::Table, plan::FileSource};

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

    /// The files of the table `name` as an input, with those of its options that the format's
    /// reader has.
    pub fn source_of(&self, name: &str, table: &Table) -> Result<FileSource> {
        let format = self.context.formats().input(&table.format)?;
        let mut files = Files::new(self.path_of(table)?)
            .format(&table.format)
            .schema(&table.schema);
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
