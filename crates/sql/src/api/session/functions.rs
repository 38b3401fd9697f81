//! Creating, dropping and describing functions.

use std::sync::Arc;

use fatwood_formats::internal::Folder;
use fatwood_functions::library;

use super::{Run, declared::check_distinct};
use crate::{
    DataFrame, Error, Result,
    analyzer::{Analyzer, unknown_function},
    catalog::{Definition, Function, function_key},
    parser::{NewFunction, Returns},
};

impl Run<'_> {
    /// Runs `CREATE FUNCTION`.
    pub(super) fn create_function(&self, new: &NewFunction) -> Result<()> {
        let name = new.name.to_lowercase();
        if library::names().any(|known| known == name) || ["range", "read"].contains(&&*name) {
            return Err(Error::Plan(format!(
                "{name} is a built-in function; choose another name"
            )));
        }
        check_signature(new)?;
        let function = Function {
            parameters: new.parameters.clone(),
            returns: new.returns.clone(),
            sql: new.body.clone(),
            double_quotes: self.environment.settings.quotes,
            folder: Folder::absolute(".")?,
            database: self.environment.database.clone(),
        };
        let may_replace = || match (new.if_not_exists, new.or_replace) {
            (false, false) => Err(Error::Plan(format!(
                "the function {name} already exists; write CREATE OR REPLACE"
            ))),
            (if_not_exists, _) => Ok(!if_not_exists),
        };

        // The function is tried where it is already in place, so that one that would call itself is refused.
        let mut trial = self.environment.clone();
        if new.is_temporary {
            let functions = &mut Arc::make_mut(&mut trial).temporary_functions;
            let function = Arc::new(function);
            if functions.insert(name.clone(), function.clone()).is_some() && !may_replace()? {
                return Ok(());
            }
            Analyzer::new(&trial, Default::default()).check_function(&name)?;
            self.session
                .change(|environment| environment.temporary_functions.insert(name, function));
            self.session.recache();
            return Ok(());
        }

        self.environment.warehouse()?;
        let key = function_key(&self.environment.key_of(&name));
        let stored = Definition::Function(function);
        trial = trial.only_stored();
        Arc::make_mut(&mut Arc::make_mut(&mut trial).catalog).insert(key.clone(), stored.clone());
        Analyzer::new(&trial, Default::default()).check_function(&name)?;
        self.transact(|transaction| {
            transaction.change(&key, |old| match old {
                Some(old) if !may_replace()? => Ok(Some(old.clone())),
                _ => Ok(Some(stored.clone())),
            })
        })
    }

    /// Runs `DROP FUNCTION`.
    pub(super) fn drop_function(
        &self,
        name: &str,
        is_temporary: bool,
        if_exists: bool,
    ) -> Result<()> {
        let name = name.to_lowercase();
        let key = function_key(&self.environment.key_of(&name));
        if is_temporary && self.environment.temporary_functions.contains_key(&name) {
            self.session
                .change(|environment| environment.temporary_functions.remove(&name));
            self.session.recache();
        } else if !is_temporary && self.environment.catalog.contains_key(&key) {
            self.transact(|transaction| transaction.change(&key, |_| Ok(None)))?;
        } else if !if_exists {
            let kind = if is_temporary { "temporary" } else { "stored" };
            return Err(Error::Plan(format!("there is no {kind} function '{name}'")));
        }
        Ok(())
    }

    /// Runs `DESCRIBE FUNCTION`, which gives lines of text.
    pub(super) fn describe_function(&self, name: &str) -> Result<DataFrame> {
        let name = name.to_lowercase();
        let environment = &self.environment;
        let lines = if environment.functions.contains_key(&name) {
            vec![format!("{name}(…), which the program has registered")]
        } else if let Some(function) = environment.sql_function(&name) {
            vec![spelled(&name, function)]
        } else if let Some(help) = library::help::find(&name) {
            let example = format!("> {}", help.example);
            let mut lines: Vec<&str> = help.signatures;
            lines.extend([help.description, &example]);
            lines.extend(help.rows);
            lines.into_iter().map(str::to_owned).collect()
        } else {
            return Err(unknown_function(&name, environment));
        };
        self.listing(["function_desc"], lines.into_iter().map(|line| [line]))
    }
}

/// Fails if names are repeated, or if a parameter without a default follows one that has one.
fn check_signature(new: &NewFunction) -> Result<()> {
    check_distinct(&Vec::from_iter(
        new.parameters
            .iter()
            .map(|parameter| parameter.name.clone()),
    ))?;
    if let Returns::Table(columns) = &new.returns {
        check_distinct(&Vec::from_iter(
            columns.iter().map(|(name, _)| name.clone()),
        ))?;
    }
    if !new
        .parameters
        .is_sorted_by_key(|parameter| parameter.default.is_some())
    {
        return Err(Error::Plan(
            "the parameters that have a DEFAULT must come last".into(),
        ));
    }
    Ok(())
}

/// The function's definition, as it follows `CREATE FUNCTION`.
fn spelled(name: &str, function: &Function) -> String {
    let mut parameters = Vec::new();
    for parameter in &function.parameters {
        let default = parameter
            .default
            .as_ref()
            .map(|value| format!(" DEFAULT {value}"));
        parameters.push(format!(
            "{} {}{}",
            parameter.name,
            parameter.data_type,
            default.unwrap_or_default()
        ));
    }
    let returns = match &function.returns {
        Returns::Value(None) => String::new(),
        Returns::Value(Some(data_type)) => format!(" RETURNS {data_type}"),
        Returns::Table(columns) if columns.is_empty() => " RETURNS TABLE".into(),
        Returns::Table(columns) => {
            let columns = columns
                .iter()
                .map(|(name, data_type)| format!("{name} {data_type}"));
            format!(" RETURNS TABLE ({})", Vec::from_iter(columns).join(", "))
        }
    };
    format!(
        "{name}({}){returns} RETURN {}",
        parameters.join(", "),
        function.sql
    )
}
