//! A session at one moment. A DataFrame keeps the one that it was made in, so no later change alters it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use datafusion::arrow::array::timezone::Tz;
use fatwood_core::Context;
use fatwood_formats::{Depth, Files, Input};

use crate::{
    Error, Result,
    catalog::{Catalog, Warehouse},
    compile::Rule,
    error::suggest,
    library::UserFunction,
    operators::Codegen,
    plan::{Step, Strategy},
    resolve::Node,
    syntax::{Quotes, ast},
    types::canonical::{UTC, Zone},
};

/// All names are in lower case.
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
    pub catalog: Arc<Catalog>,
    /// There an error names no line of Rust.
    pub is_command_line: bool,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub zone: Zone,
    pub quotes: Quotes,
    pub partitions: Option<usize>,
    pub join_strategy: Option<Strategy>,
    pub rules_off: BTreeSet<Rule>,
    pub codegen: Codegen,
    warehouse: Option<Arc<Warehouse>>,
    /// As they were set.
    pub written: BTreeMap<&'static str, String>,
}

/// Each one's name, Spark's name for it, and its default.
const SETTINGS: [(&str, &str, &str); 6] = [
    ("codegen", "", Codegen::DEFAULT.name()),
    ("double_quotes", "", "names"),
    ("join_strategy", "", "auto"),
    ("partitions", "spark.sql.shuffle.partitions", "auto"),
    ("time_zone", "spark.sql.session.timezone", "UTC"),
    ("warehouse", "spark.sql.warehouse.dir", ""),
];

fn settings() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    SETTINGS.into_iter().chain(Rule::ALL.map(|(_, name)| (name, "", "on")))
}

impl Environment {
    pub fn new(context: Context) -> Self {
        let (defaults, views, cached, functions, parameters, catalog) = Default::default();
        let written = settings().map(|(name, _, default)| (name, default.to_string())).collect();
        let settings = Settings {
            zone: UTC.into(),
            quotes: Quotes::Names,
            partitions: None,
            join_strategy: None,
            rules_off: BTreeSet::new(),
            codegen: Codegen::DEFAULT,
            warehouse: None,
            written,
        };
        Self { context, settings, defaults, views, cached, functions, parameters, catalog, is_command_line: false }
    }

    /// As a stored view sees it: without what ends with the session.
    pub fn only_stored(&self) -> Arc<Self> {
        let (defaults, views, cached, parameters) = Default::default();
        Arc::new(Self { defaults, views, cached, parameters, ..self.clone() })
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
        let known = suggest(&name.to_lowercase(), self.views.keys().chain(self.catalog.keys()).map(String::as_str));
        let naming = if self.is_command_line { "name it with --table" } else { "make it a view" };
        Error::Plan(format!("unknown table '{name}'; put a path in single quotes, or {naming}{known}"))
    }

    pub fn warehouse(&self) -> Result<&Warehouse> {
        let naming = if self.is_command_line { "--warehouse" } else { "the setting warehouse" };
        self.settings.warehouse.as_deref().ok_or_else(|| {
            Error::Plan(format!(
                "tables and lasting views are kept in a warehouse; name its folder with {naming}, or make a TEMPORARY VIEW"
            ))
        })
    }

    pub fn open(&self, files: &Files, takes_defaults: bool, depth: Depth) -> Result<Input> {
        let defaults = if takes_defaults { self.defaults.clone() } else { Files::default() };
        Ok(self.context.spooled(files)?.open_with_defaults(self.context.formats(), &defaults, depth)?)
    }
}

impl Settings {
    pub fn find(key: &str) -> Result<&'static str> {
        let found =
            settings().find(|(name, spark, _)| !key.is_empty() && [name, spark].contains(&&&*key.to_lowercase()));
        found.map(|found| found.0).ok_or_else(|| {
            Error::Plan(format!("unknown setting '{key}'{}", suggest(key, settings().map(|known| known.0))))
        })
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (name, word) = (Self::find(key)?, value.trim().to_lowercase());
        let invalid = |expected: &str| Error::Plan(format!("the setting {name}={value} is invalid: give {expected}"));
        match (name, &*word) {
            _ if let Some((rule, _)) = Rule::ALL.into_iter().find(|(_, known)| *known == name) => match &*word {
                "on" | "true" => _ = self.rules_off.remove(&rule),
                "off" | "false" => _ = self.rules_off.insert(rule),
                _ => return Err(invalid("on or off")),
            },
            ("codegen", _) => self.codegen = Codegen::named(&word).map_err(invalid)?,
            ("double_quotes", "names") => self.quotes = Quotes::Names,
            ("double_quotes", "text") => self.quotes = Quotes::Text,
            ("double_quotes", _) => return Err(invalid("names or text")),
            ("join_strategy", "auto") => self.join_strategy = None,
            ("join_strategy", _) => {
                self.join_strategy =
                    Some(Strategy::named(&word).ok_or_else(|| invalid("auto, broadcast, shuffle_hash or merge"))?)
            }
            ("partitions", "auto") => self.partitions = None,
            ("partitions", _) => {
                self.partitions = Some(Step::check(word.parse().map_err(|_| invalid("a number, or auto"))?)?)
            }
            ("time_zone", "utc" | "z" | "gmt") => self.zone = UTC.into(),
            ("time_zone", _) => {
                self.zone = value
                    .trim()
                    .parse::<Tz>()
                    .map(|_| value.trim().into())
                    .map_err(|_| invalid("a zone such as Europe/Oslo or +01:00"))?
            }
            (_, "") => return Err(invalid("a folder")),
            _ => self.warehouse = Some(Arc::new(Warehouse::open(value)?)),
        }
        self.written.insert(name, value.to_owned());
        Ok(())
    }
}
