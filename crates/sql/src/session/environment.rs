//! A session at one moment. A DataFrame keeps the one that it was made in, so no later change
//! alters it.

use std::{collections::BTreeMap, sync::Arc};

use fatwood_core::Context;
use fatwood_formats::{Depth, Files, Input};

use super::settings::Settings;
use crate::{
    Error, Result,
    catalog::{Catalog, Warehouse},
    error::suggest,
    library::UserFunction,
    resolve::Node,
    syntax::{Variables, ast},
};

/// All names but those of variables are in lower case.
#[derive(Clone)]
pub(crate) struct Environment {
    pub context: Context,
    pub settings: Settings,
    /// The format and the options that every input is offered.
    pub defaults: Files,
    pub views: BTreeMap<String, Node>,
    pub cached: BTreeMap<String, Node>,
    pub functions: BTreeMap<String, UserFunction>,
    pub parameters: BTreeMap<String, ast::Expr>,
    pub variables: Variables,
    pub catalog: Arc<Catalog>,
    /// There an error names no line of Rust.
    pub is_command_line: bool,
    /// There a script cannot show which variables its later statements use.
    pub is_shell: bool,
}

impl Environment {
    pub fn new(context: Context) -> Self {
        Self {
            context,
            settings: Settings::default(),
            defaults: Files::default(),
            views: BTreeMap::new(),
            cached: BTreeMap::new(),
            functions: BTreeMap::new(),
            parameters: BTreeMap::new(),
            variables: Variables::new(),
            catalog: Arc::default(),
            is_command_line: false,
            is_shell: false,
        }
    }

    /// As a stored view sees it: without what ends with the session.
    pub fn only_stored(&self) -> Arc<Self> {
        let (defaults, views, cached, parameters) = Default::default();
        Arc::new(Self {
            defaults,
            views,
            cached,
            parameters,
            ..self.clone()
        })
    }

    /// With the catalog as it is now.
    pub fn refreshed(mut self: Arc<Self>) -> Result<Arc<Self>> {
        if let Some(warehouse) = self.settings.warehouse.clone() {
            Arc::make_mut(&mut self).catalog = warehouse.catalog()?;
        }
        Ok(self)
    }

    /// Says whether it replaces a temporary view or a cached table.
    pub fn set_view(&mut self, name: &str, view: Node) -> bool {
        let name = name.to_lowercase();
        self.cached.remove(&name).is_some() | self.views.insert(name, view).is_some()
    }

    pub fn unknown_table(&self, name: &str) -> Error {
        let known = suggest(
            &name.to_lowercase(),
            self.views
                .keys()
                .chain(self.catalog.keys())
                .map(String::as_str),
        );
        let naming = if self.is_command_line {
            "name it with --table"
        } else {
            "make it a view"
        };
        Error::Plan(format!(
            "unknown table '{name}'; put a path in single quotes, or {naming}{known}"
        ))
    }

    pub fn warehouse(&self) -> Result<&Warehouse> {
        let naming = if self.is_command_line {
            "--warehouse"
        } else {
            "the setting warehouse"
        };
        self.settings.warehouse.as_deref().ok_or_else(|| {
            Error::Plan(format!(
                "tables and lasting views are kept in a warehouse; name its folder with {naming}, or make a TEMPORARY VIEW"
            ))
        })
    }

    pub fn open(&self, files: &Files, takes_defaults: bool, depth: Depth) -> Result<Input> {
        let defaults = if takes_defaults {
            self.defaults.clone()
        } else {
            Files::default()
        };
        Ok(self.context.spooled(files)?.open_with_defaults(
            self.context.formats(),
            &defaults,
            depth,
        )?)
    }
}
