//! From arguments to a session.

use fatwood_core::{Context, ContextBuilder, Files};
use fatwood_sql::Session;

use crate::{
    arguments::{Display, Engine, Input},
    failure::{Failure, Result},
};

impl Engine {
    pub fn builder(&self, display: &Display) -> Result<ContextBuilder> {
        let mut builder = Context::builder().formats(display.registry()?);
        if let Some(threads) = self.master.and_then(|master| master.threads) {
            builder = builder.threads(threads.get());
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
