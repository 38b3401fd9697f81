//! `OPTIMIZE`, `VACUUM` and `DESCRIBE HISTORY`.

use std::{collections::BTreeMap, time::Duration};

use fatwood_formats::{Depth, FileInfo, table::Effect};

use super::{super::Run, Changing, FILE};
use crate::{
    Column, DataFrame, Error, Result,
    analyzer::Analyzer,
    parser::{Optimization, ast},
};

/// `OPTIMIZE` joins smaller files into those of about this size.
const FILE_BYTES: u64 = 256 << 20;

impl Run<'_> {
    /// Joins the small files of each partition, or sorts all its files. The rows stay the same.
    pub(in super::super) fn optimize(&self, optimization: &Optimization) -> Result<()> {
        let Optimization {
            table,
            condition,
            sort_by,
        } = optimization;
        let mut table = self.begin(table, "OPTIMIZE")?;
        let layout = table.layout(Effect::KeepsRows)?;
        let keys = table.definition()?.partition_by;
        let mut parts = Vec::new();
        for mut files in table.files_by_partition(&keys, condition.as_ref())? {
            if sort_by.is_empty() {
                files.retain(|file| file.size < FILE_BYTES / 2);
            }
            if files.len() > 1 || !sort_by.is_empty() {
                parts.extend(files);
            }
        }
        if parts.is_empty() {
            return Ok(());
        }

        let bytes: u64 = parts.iter().map(|part| part.size).sum();
        let mut rows = table.copy_of(&table.rows(Some(&parts))?)?;
        if !sort_by.is_empty() {
            rows = rows.sort(keys.iter().chain(sort_by).map(|name| Column::named(name)))?;
        } else if keys.is_empty() {
            rows = rows.coalesce(bytes.div_ceil(FILE_BYTES).max(1) as usize)?;
        } else {
            let tasks = self.environment.context.default_parallelism();
            rows = rows.repartition_by(tasks, keys.iter().map(|name| Column::named(name)))?;
        }
        table.write(rows, &layout)?;
        table.change.removed = parts;
        table.change.keeps_rows = true;
        table.commit("OPTIMIZE")
    }

    /// Deletes the files that no recent version needs, and lists them.
    pub(in super::super) fn vacuum(
        &self,
        name: &str,
        retention: Option<Duration>,
        is_dry_run: bool,
    ) -> Result<DataFrame> {
        let table = self.begin(name, "VACUUM")?;
        let is_checked = self.environment.settings.checks_retention;
        let paths = table.placed(table.transaction.vacuum(retention, is_checked, is_dry_run))?;
        self.listing(["path"], paths.into_iter().map(|path| [path]))
    }

    /// The changes to a table, with the newest first.
    pub(in super::super) fn history(&self, name: &str, limit: Option<usize>) -> Result<DataFrame> {
        let source = Analyzer::new(&self.environment, Default::default()).source_called(name)?;
        let has_no_history = || {
            self.check_exists(name)?;
            Err(Error::Plan(format!(
                "{name} keeps no history; DESCRIBE HISTORY needs a Delta or an Iceberg table"
            )))
        };
        let Some(source) = source else {
            return has_no_history();
        };
        let input = self
            .environment
            .open(&source.files, false, Depth::SomeFiles)?;
        let Some(snapshot) = input.snapshot() else {
            return has_no_history();
        };
        let history = snapshot
            .history()
            .map_err(|error| error.in_file(input.path()))?;
        let newest = history.slice(0, history.num_rows().min(limit.unwrap_or(usize::MAX)));
        self.session
            .create_data_frame_from_batches([newest], history.schema())
    }
}

impl Changing<'_> {
    /// The files of each partition that passes `condition`, which may name only the partition columns `keys`.
    fn files_by_partition(
        &self,
        keys: &[String],
        condition: Option<&ast::Expr>,
    ) -> Result<Vec<Vec<FileInfo>>> {
        let columns = keys
            .iter()
            .map(String::as_str)
            .chain([FILE])
            .map(Column::named);
        let mut files = self.rows(None)?.select(columns)?.distinct()?;
        if let Some(condition) = condition {
            files = files.filter(Column::leaf(condition.clone()))?;
        }

        let mut partition_of = BTreeMap::new();
        for row in files.collect()? {
            let values = (0..keys.len()).map(|key| row.text(key));
            partition_of.insert(
                row.get::<String>(keys.len())?,
                values.collect::<Result<Vec<_>>>()?,
            );
        }
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for part in self.parts()? {
            if let Some(partition) = partition_of.get(&part.path) {
                partitions.entry(partition).or_default().push(part);
            }
        }
        Ok(partitions.into_values().collect())
    }
}
