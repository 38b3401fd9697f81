//! The new files of a table's transaction. They are written in their final places, and are no part of the
//! table until its log names them.

use arrow_schema::Field;

use super::{Part, PartWriter};
use crate::{
    Error, Options, Result, hive,
    paths::{is_remote, join},
    storage::names::{TABLE_JOB_ID_LENGTH, random_id},
    table::{Layout, NewFile, store},
};

impl PartWriter {
    /// A writer of Parquet parts into the folder of a table, which is made if it is missing.
    pub fn for_table(layout: &Layout, options: Options) -> Result<Self> {
        let folder = &layout.folder;
        if !is_remote(folder) {
            std::fs::create_dir_all(folder).map_err(|error| Error::from(error).in_file(folder))?;
        }
        Ok(Self {
            target: folder.clone(),
            folder: folder.clone(),
            job: random_id(TABLE_JOB_ID_LENGTH),
            extension: "parquet".into(),
            codec: None,
            options,
            is_staged: false,
        })
    }

    /// The finished `parts` as a transaction takes them. `keys` are the columns that became folders.
    pub fn new_files(&self, parts: &[Part], keys: &[Field]) -> Result<Vec<NewFile>> {
        let files = store::in_parallel(parts, &self.folder, |part| {
            let path = join(&self.folder, &part.name);
            let file = store::find(&path)?
                .ok_or_else(|| Error::refused("the new file is gone").in_file(&path))?;
            let values = hive::partition_values_of_file(&self.folder, &path);
            let value = |key: &Field| {
                let text = hive::value_of(&values, key.name()).and_then(Option::as_deref);
                hive::decode_value(key, text, true)
            };
            Ok(NewFile {
                name: part.name.clone(),
                file,
                partition: keys.iter().map(value).collect::<Result<_>>()?,
            })
        })?;
        store::sync(&self.folder, files.iter().map(|new| &*new.file.path))?;
        Ok(files)
    }

    /// Removes all that this writer has written, which no commit may name.
    pub fn remove_files(&self) -> Result<()> {
        let job = format!("-{}-", self.job);
        let is_wanted = |name: &str| name.contains('=') || name.contains(&job);
        let files = store::files_beneath(&self.folder, &is_wanted)?.into_iter();
        let own = files
            .map(|file| file.path)
            .filter(|path| path.contains(&job));
        store::delete(&self.folder, own.collect())
    }
}
