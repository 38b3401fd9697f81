//! From arguments to a session, a writer or an executor.

use fatwood_cluster::internal::{Options, serve};
use fatwood_core::{Context, ContextBuilder, Files};
use fatwood_sql::{DataFrame, SaveMode, Session, Writer};

use crate::{
    arguments::{Display, Engine, Executor, Input, Output},
    failure::{Failure, Result},
};

impl Engine {
    pub fn builder(&self, display: &Display, is_for_file: bool) -> Result<ContextBuilder> {
        let mut builder = Context::builder().formats(display.registry(is_for_file)?);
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
        Ok(builder)
    }
}

impl Executor {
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
    pub fn session(
        &self,
        context: Context,
        tables: &[(String, String)],
        parameters: &[(String, String)],
    ) -> Result<Session> {
        let session = Session::new(context);
        let mut defaults = Files::default();
        if let Some(format) = &self.input_format {
            session
                .context()
                .formats()
                .input(format)
                .map_err(|error| Failure::Usage(error.to_string()))?;
            defaults = defaults.format(format);
        }
        let options = self.options();
        for (key, value) in &options {
            match key.rsplit_once('.') {
                None => defaults = defaults.option(key, value),
                Some((table, _)) if tables.iter().any(|(name, _)| name == table) => {}
                Some((table, _)) => {
                    return Err(Failure::Usage(format!(
                        "no --table is named {table}, as {key} needs"
                    )));
                }
            }
        }
        session.set_defaults(defaults, parameters)?;
        for (position, (name, path)) in tables.iter().enumerate() {
            if tables[..position]
                .iter()
                .any(|(earlier, _)| earlier == name)
            {
                return Err(Failure::Usage(format!("--table {name} is given twice")));
            }
            let own = options.iter().filter_map(|(key, value)| {
                key.rsplit_once('.')
                    .filter(|(table, _)| table == name)
                    .map(|(_, key)| (key, value))
            });
            session.register_files(
                name,
                own.fold(Files::new(path), |table, (key, value)| {
                    table.option(key, value)
                }),
            );
        }
        Ok(session)
    }

    /// `--schema` is short for the option `schema`.
    fn options(&self) -> Vec<(String, String)> {
        let as_option = |text: &String| match text
            .split_once('=')
            .filter(|(table, _)| !table.contains(['`', '"']))
        {
            Some((table, columns)) => (
                format!("{}.schema", table.trim().to_lowercase()),
                columns.to_owned(),
            ),
            None => ("schema".to_owned(), text.clone()),
        };
        self.option
            .iter()
            .cloned()
            .chain(self.schema.iter().map(as_option))
            .collect()
    }
}

impl Output {
    pub fn writer(&self, rows: &DataFrame, format: Option<&str>) -> Writer {
        let mode = match (self.overwrite, self.append) {
            (true, _) => SaveMode::Overwrite,
            (_, true) => SaveMode::Append,
            _ if self.overwrite_partitions => SaveMode::OverwritePartitions,
            _ => SaveMode::ErrorIfExists,
        };
        let writer = rows
            .write()
            .mode(mode)
            .partition_by(self.partition_by.iter().map(|name| name.trim()));
        let writer = format.into_iter().fold(writer, Writer::format);
        self.output_option
            .iter()
            .fold(writer, |writer, (key, value)| writer.option(key, value))
    }
}
