//! What a plan is analysed in: a snapshot of a session, and the side table by which the plan finds
//! that snapshot. Each step keeps the snapshot that it was written in, so no later change to the
//! session alters a DataFrame.

mod names;
mod settings;
mod side_table;
mod spark_settings;
mod table_function;
mod tables;
mod unresolved;

use std::{collections::BTreeMap, sync::Arc};

use arrow::{array::timezone::Tz, compute::kernels::cast_utils::string_to_datetime};
use fatwood_core::Context;
use fatwood_formats::{Depth, Files, Input, Registry};
use fatwood_functions::{
    error::suggest,
    library::{ForeignFunction, UserFunction},
    semantics::Typed,
};
pub(crate) use settings::Settings;
pub(crate) use side_table::{Chooser, SideTable, Transform};
pub(crate) use spark_settings::is_needless;
pub use table_function::{TableCall, TableFunction};
pub(crate) use unresolved::Unresolved;

use crate::{
    Error, Result,
    catalog::{self, Catalog, Definition, Function, Warehouse},
    parser::{GLOBAL_VIEWS, Variables, ast},
    planner::Planner,
};

/// A session's settings, views, functions, variables and catalog at one moment.
///
/// All names but those of variables are in lower case.
#[derive(Clone)]
pub(crate) struct Environment {
    pub context: Context,
    /// The context's formats, and the built-in table sources.
    pub formats: Arc<Registry>,
    pub settings: Settings,
    /// The format and the options that every input is offered.
    pub defaults: Files,
    /// The temporary views.
    pub views: BTreeMap<String, Unresolved>,
    /// The tables and views that `CACHE TABLE` has cached, by their [full names](Self::full_name).
    pub cached: BTreeMap<String, Unresolved>,
    /// The functions that the program has registered.
    pub functions: BTreeMap<String, UserFunction>,
    /// The functions that a Spark client has sent.
    pub foreign_functions: BTreeMap<String, ForeignFunction>,
    /// The functions of a Spark client that make rows.
    pub table_functions: BTreeMap<String, TableFunction>,
    /// The functions of `CREATE TEMPORARY FUNCTION`.
    pub temporary_functions: BTreeMap<String, Arc<Function>>,
    /// The variables of `DECLARE`.
    pub declared: BTreeMap<String, Declared>,
    /// The value of each `:name`.
    pub parameters: BTreeMap<String, ast::Expr>,
    pub variables: Variables,
    pub catalog: Arc<Catalog>,
    /// The database of the names that have none.
    pub database: String,
    /// Whether the session is the command line's, where an error names no line of Rust.
    pub is_command_line: bool,
    /// Whether the session is the shell's, where a script cannot show which variables its later
    /// statements use.
    pub is_shell: bool,
    /// Whether the session is a Spark client's. Its steps then follow Spark's rules for DataFrames,
    /// `SHOW` and `DESCRIBE` give Spark's columns, and an error names no line of Rust.
    pub is_spark_client: bool,
    /// The seed of the random values in new steps. Without it, each step has one of its own.
    pub draw_seed: Option<u64>,
    /// Whether the user has been told that a setting of Spark's has no effect.
    pub has_ignored_setting: bool,
}

/// The options of a table source that `VERSION AS OF` and `TIMESTAMP AS OF` set.
pub(crate) const VERSION_AS_OF: &str = "versionasof";
pub(crate) const TIMESTAMP_AS_OF: &str = "timestampasof";

/// A variable of `DECLARE`.
#[derive(Clone)]
pub(crate) struct Declared {
    /// A literal of the variable's type.
    pub value: Typed,
    /// What `SET VARIABLE name = DEFAULT` computes. Without it, that gives a null.
    pub default: Option<ast::Expr>,
}

impl Environment {
    pub fn new(context: Context) -> Self {
        let mut formats = context.formats().clone();
        fatwood_tables::register(&mut formats);
        Self {
            context,
            formats: Arc::new(formats),
            settings: Settings::default(),
            defaults: Files::default(),
            views: BTreeMap::new(),
            cached: BTreeMap::new(),
            functions: BTreeMap::new(),
            foreign_functions: BTreeMap::new(),
            table_functions: BTreeMap::new(),
            temporary_functions: BTreeMap::new(),
            declared: BTreeMap::new(),
            parameters: BTreeMap::new(),
            variables: Variables::new(),
            catalog: Arc::default(),
            database: catalog::DEFAULT_DATABASE.to_owned(),
            is_command_line: false,
            is_shell: false,
            is_spark_client: false,
            draw_seed: None,
            has_ignored_setting: false,
        }
    }

    /// The planner for this environment's context and settings.
    pub fn planner(&self) -> Planner {
        Planner {
            context: self.context.clone(),
            partitions: self.settings.partitions,
            join_strategy: self.settings.join_strategy,
            rules_off: self.settings.rules_off.clone(),
            codegen: self.settings.codegen,
            recursion_rows: self.settings.recursion_rows,
        }
    }

    /// This environment as a stored view sees it: without the default options, temporary views
    /// and functions, cached tables, declared variables and parameters, which end with the session.
    pub fn only_stored(&self) -> Arc<Self> {
        Arc::new(Self {
            defaults: Files::default(),
            views: BTreeMap::new(),
            cached: BTreeMap::new(),
            temporary_functions: BTreeMap::new(),
            declared: BTreeMap::new(),
            parameters: BTreeMap::new(),
            ..self.clone()
        })
    }

    /// This environment with another current database.
    pub fn using(mut self: Arc<Self>, database: &str) -> Arc<Self> {
        if self.database != database {
            database.clone_into(&mut Arc::make_mut(&mut self).database);
        }
        self
    }

    /// This environment with the warehouse's current catalog.
    pub fn refreshed(mut self: Arc<Self>) -> Result<Arc<Self>> {
        if let Some(warehouse) = self.settings.warehouse.clone() {
            Arc::make_mut(&mut self).catalog = warehouse.catalog()?;
        }
        Ok(self)
    }

    /// Sets a temporary view, and says whether it replaces a temporary view or a cached table.
    pub fn set_view(&mut self, name: &str, view: Unresolved) -> bool {
        let name = name.to_lowercase();
        let old_cache = self.cached.remove(&name);
        let old_view = self.views.insert(name, view);
        old_cache.is_some() || old_view.is_some()
    }

    /// The names of the tables and views, in lower case.
    pub fn table_names(&self) -> impl Iterator<Item = &String> {
        self.views.keys().chain(catalog::table_names(&self.catalog))
    }

    /// The function in SQL that has this name in lower case. A temporary one hides a stored one.
    pub fn sql_function(&self, name: &str) -> Option<&Function> {
        if let Some(temporary) = self.temporary_functions.get(name) {
            return Some(temporary);
        }
        match self
            .catalog
            .get(&catalog::function_key(&self.key_of(name)))?
        {
            Definition::Function(stored) => Some(stored),
            _ => None,
        }
    }

    /// The names of all the functions that a query may call.
    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        // A function that a Spark client sends with one call has a hidden name, which holds a NUL.
        let of_client = self
            .foreign_functions
            .keys()
            .chain(self.table_functions.keys());
        let registered = of_client.filter(|name| !name.contains('\0'));
        let own = self.functions.keys().chain(self.temporary_functions.keys());
        let own = own.chain(registered);
        let stored = self.catalog.keys().filter_map(|key| key.strip_prefix('\0'));
        // The closure shortens the `'static` lifetime to that of the other names.
        let built_in = fatwood_functions::library::names().map(|name| -> &str { name });
        built_in.chain(own.map(String::as_str)).chain(stored)
    }

    /// The error for a name that is neither a table nor a view.
    pub fn unknown_table(&self, name: &str) -> Error {
        if let Some((database, _)) = name.split_once('.')
            && !name.contains('/')
            && !database.eq_ignore_ascii_case(GLOBAL_VIEWS)
            && let Err(unknown) = self.check_database(database)
        {
            return unknown;
        }
        let suggestion = suggest(&self.key_of(name), self.table_names().map(String::as_str));
        let advice = if self.is_command_line {
            "name it with --table"
        } else {
            "make it a view"
        };
        Error::Plan(format!(
            "unknown table '{name}'; put a path in single quotes, or {advice}{suggestion}"
        ))
    }

    /// The warehouse, or an error that says how to name one.
    pub fn warehouse(&self) -> Result<&Warehouse> {
        let advice = if self.is_command_line {
            "--warehouse"
        } else {
            "the setting warehouse"
        };
        self.settings.warehouse.as_deref().ok_or_else(|| {
            Error::Plan(format!(
                "tables and lasting views are kept in a warehouse; name its folder with {advice}, \
                 or make a TEMPORARY VIEW or FUNCTION"
            ))
        })
    }

    /// Opens `files` as an input. With `takes_defaults`, the input is offered the session's default
    /// format and options.
    pub fn open(&self, files: &Files, takes_defaults: bool, depth: Depth) -> Result<Input> {
        let defaults = if takes_defaults {
            self.defaults.clone()
        } else {
            Files::default()
        };
        let files = match self.formats.source_for(files.path()) {
            Some(_) => files.clone(),
            None => self.context.spooled(files)?,
        };
        let (files, defaults) = (self.with_instant(files)?, self.with_instant(defaults)?);
        Ok(files.open_with_defaults(&self.formats, &defaults, depth)?)
    }

    /// Gives the time in the option `timestampAsOf` the session's zone, unless it names one.
    fn with_instant(&self, files: Files) -> Result<Files> {
        let Some(text) = files.option_value(TIMESTAMP_AS_OF) else {
            return Ok(files);
        };
        let instant = (self.settings.zone.parse::<Tz>())
            .and_then(|zone| string_to_datetime(&zone, text))
            .map_err(|_| {
                Error::Plan(format!("'{text}' is no time; write '2024-05-31 14:30:00'"))
            })?;
        Ok(files.option(TIMESTAMP_AS_OF, instant.to_rfc3339()))
    }
}
