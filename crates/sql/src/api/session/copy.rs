//! `COPY … TO`, which writes the rows of a query to a file or a folder.

use super::Run;
use crate::{Error, Result, SaveMode, home::at_home, parser::CopyTo};

impl Run<'_> {
    pub(super) fn copy(&self, copy: &CopyTo) -> Result<()> {
        let mut writer = self.query(&copy.query)?.write();
        for (key, value) in &copy.options {
            writer = match (key.as_str(), &*value.to_lowercase()) {
                // DuckDB's `json` has one record on each line.
                ("format", "json") => writer.format("jsonl"),
                ("format", name) => writer.format(name),
                ("overwrite", "true") => writer.mode(SaveMode::Overwrite),
                ("append", "true") => writer.mode(SaveMode::Append),
                ("overwrite" | "append", "false") => writer,
                ("overwrite" | "append", _) => {
                    return Err(Error::Plan(format!("{key} is true or false")));
                }
                _ => writer.option(key, value),
            };
        }

        let mut path = at_home(&copy.path);
        if !copy.partition_by.is_empty() && !path.ends_with('/') {
            path.push('/');
        }
        writer.partition_by(&copy.partition_by).save(path)
    }
}
