//! From arguments to a session, or to an executor.

use std::io::Write;

use fatwood_cluster::internal::{Options, serve};
use fatwood_core::{
    Context, ContextBuilder, Files,
    events::Event,
    internal::{Master, MasterKind},
};
use fatwood_sql::Session;

use crate::{
    arguments::{Display, Engine, Executor, Input},
    display::printable,
    failure::{Failure, Result},
};

impl Engine {
    pub fn builder(&self, display: &Display) -> Result<ContextBuilder> {
        let mut builder = Context::builder().formats(display.registry()?);
        let master = self.master.clone().or_else(|| std::env::var("FATWOOD_MASTER").ok());
        if master.and_then(|master| master.parse().ok()).is_some_and(|master: Master| master.kind != MasterKind::Local)
        {
            builder = builder.listener(tell_of_executors);
        }
        if let Some(master) = &self.master {
            builder = builder.master(master);
        }
        if let Some(timeout) = self.executor_timeout {
            builder = builder.executor_timeout(timeout);
        }
        if let Some(timeout) = self.join_timeout {
            builder = builder.join_timeout(timeout);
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

fn tell_of_executors(event: &Event) {
    let line = match event {
        Event::Listening { address, credentials, .. } => {
            format!("waiting for: fatwood executor --driver {address} --credentials {}", credentials.display())
        }
        Event::ExecutorLost { executor, why, .. } => format!("warning: executor {executor} was lost: {why}"),
        Event::ExecutorSetAside { executor, .. } => {
            format!("warning: executor {executor} keeps failing or cannot be reached, and is set aside")
        }
        _ => return,
    };
    let _ = writeln!(std::io::stderr(), "{}", printable(&line));
}

impl Executor {
    pub fn serve(self) -> Result {
        let Self { driver, credentials, threads, memory, local_dir, join_timeout } = self;
        serve(Ok(Options { driver, credentials, threads, memory, local_dir, join_timeout }))
    }
}

impl Input {
    pub fn session(&self, context: Context, tables: &[(String, String)]) -> Result<Session> {
        let mut session = Session::new(context);
        if let Some(format) = &self.input_format {
            session.context().formats().input(format).map_err(|error| Failure::Usage(error.to_string()))?;
            session = session.with_input_format(format);
        }
        for (key, value) in &self.option {
            match key.rsplit_once('.') {
                None => session = session.with_option(key, value),
                Some((table, _)) if tables.iter().any(|(name, _)| name == table) => {}
                Some((table, _)) => return Err(Failure::Usage(format!("--option {key}: no --table is named {table}"))),
            }
        }
        for (position, (name, path)) in tables.iter().enumerate() {
            if tables[..position].iter().any(|(earlier, _)| earlier == name) {
                return Err(Failure::Usage(format!("--table {name} is given twice")));
            }
            let own = self.option.iter().filter_map(|(key, value)| {
                key.rsplit_once('.').filter(|(table, _)| table == name).map(|(_, key)| (key, value))
            });
            session =
                session.with_table(name, own.fold(Files::new(path), |table, (key, value)| table.option(key, value)));
        }
        Ok(session)
    }
}
