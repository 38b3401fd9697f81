//! Turns parsed arguments into the engine's objects: a context, a session, a writer or an executor.

use fatwood_cluster::internal::{Options, serve};
use fatwood_core::{Context, ContextBuilder, Files, formats::Registry};
use fatwood_sql::{DataFrame, SaveMode, Session, Writer};

use crate::{
    arguments::{Display, Engine, Executor, Input, Output},
    failure::{Failure, Result},
};

impl Engine {
    /// A context builder with these flags applied. `is_for_file` says whether the rows go to a
    /// file, and not to standard output.
    pub fn builder(&self, display: &Display, is_for_file: bool) -> Result<ContextBuilder> {
        Ok(self.builder_with(display.registry(is_for_file)?))
    }

    /// A context builder with these flags applied, and with these `formats`.
    pub fn builder_with(&self, formats: Registry) -> ContextBuilder {
        let mut builder = Context::builder().formats(formats);
        if let Some(master) = &self.master {
            builder = builder.master(master);
        }
        if let Some(timeout) = self.executor_timeout {
            builder = builder.executor_timeout(timeout);
        }
        if let Some(timeout) = self.executor_wait {
            builder = builder.executor_wait(timeout);
        }
        if let Some(bytes) = self.memory {
            builder = builder.memory(bytes);
        }
        if let Some(folder) = &self.local_dir {
            builder = builder.local_dir(folder);
        }
        if let Some(bytes) = self.split_size {
            builder = builder.split_size(bytes);
        }
        builder
    }
}

impl Executor {
    /// Runs tasks until the driver is gone, and ends the process.
    pub fn serve(self) -> Result {
        let Self {
            driver,
            credentials,
            threads,
            memory,
            local_dir,
            executor_wait,
        } = self;
        serve(Ok(Options {
            driver,
            credentials,
            threads,
            memory,
            local_dir,
            executor_wait,
        }))
    }
}

impl Input {
    /// A session that reads inputs as these flags say. `tables` has the name and the path of each
    /// `--table`, and `parameters` the name and the value of each `--param`.
    pub fn session(
        &self,
        context: Context,
        tables: &[(String, String)],
        parameters: &[(String, String)],
    ) -> Result<Session> {
        let session = Session::new(context);
        let mut defaults = Files::default();
        if let Some(format) = &self.input_format {
            crate::formats::known()
                .input(format)
                .map_err(|error| Failure::Usage(error.to_string()))?;
            defaults = defaults.format(format);
        }

        // A plain key is for every input, and `TABLE.KEY` is for one table.
        let options = self.options();
        for (key, value) in &options {
            let Some((table, _)) = key.rsplit_once('.') else {
                defaults = defaults.option(key, value);
                continue;
            };
            if !tables.iter().any(|(name, _)| name == table) {
                return Err(Failure::Usage(format!(
                    "no --table is named {table}, as {key} needs"
                )));
            }
        }
        session.set_defaults(defaults, parameters)?;

        for (position, (name, path)) in tables.iter().enumerate() {
            let earlier_tables = &tables[..position];
            if earlier_tables.iter().any(|(earlier, _)| earlier == name) {
                return Err(Failure::Usage(format!("--table {name} is given twice")));
            }
            let mut files = Files::new(path);
            for (key, value) in &options {
                if let Some((table, key)) = key.rsplit_once('.')
                    && table == name
                {
                    files = files.option(key, value);
                }
            }
            session.register_files(name, files);
        }
        Ok(session)
    }

    /// The key and the value of each `--option`, and of each `--schema`, which is short for the
    /// option `schema`.
    fn options(&self) -> Vec<(String, String)> {
        let mut options = self.option.clone();
        for schema in &self.schema {
            match schema.split_once('=') {
                // After a quote, the equals sign may be part of a column's name.
                Some((table, columns)) if !table.contains(['`', '"']) => {
                    let key = format!("{}.schema", table.trim().to_lowercase());
                    options.push((key, columns.to_owned()));
                }
                _ => options.push(("schema".to_owned(), schema.clone())),
            }
        }
        options
    }
}

impl Output {
    /// A writer of `rows` with these flags applied.
    pub fn writer(&self, rows: &DataFrame, format: Option<&str>) -> Writer {
        let mode = if self.overwrite {
            SaveMode::Overwrite
        } else if self.append {
            SaveMode::Append
        } else if self.overwrite_partitions {
            SaveMode::OverwritePartitions
        } else {
            SaveMode::ErrorIfExists
        };
        let partition_columns = self.partition_by.iter().map(|name| name.trim());
        let mut writer = rows.write().mode(mode).partition_by(partition_columns);
        if let Some(format) = format {
            writer = writer.format(format);
        }
        for (key, value) in &self.output_option {
            writer = writer.option(key, value);
        }
        writer
    }
}
