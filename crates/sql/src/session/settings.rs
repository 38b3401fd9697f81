//! What `SET`, `--set` and `Session::set` change.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    Error, Result,
    catalog::Warehouse,
    compile::Rule,
    error::suggest,
    operators::Codegen,
    plan::{Step, Strategy},
    semantics::Tz,
    syntax::{Quotes, variables::HIVEVAR},
    types::canonical::{UTC, Zone},
    write::PartitionOverwriteMode,
};

#[derive(Clone)]
pub(crate) struct Settings {
    pub zone: Zone,
    pub quotes: Quotes,
    pub partitions: Option<usize>,
    pub join_strategy: Option<Strategy>,
    pub rules_off: BTreeSet<Rule>,
    pub codegen: Codegen,
    pub partition_overwrite_mode: PartitionOverwriteMode,
    pub warehouse: Option<Arc<Warehouse>>,
    /// As they were set.
    pub written: BTreeMap<&'static str, String>,
}

/// Each one's name, Spark's name for it, and its default.
const SETTINGS: [(&str, &str, &str); 7] = [
    ("codegen", "", Codegen::DEFAULT.name()),
    ("double_quotes", "", "names"),
    ("join_strategy", "", "auto"),
    (
        "partition_overwrite_mode",
        "spark.sql.sources.partitionoverwritemode",
        "static",
    ),
    ("partitions", "spark.sql.shuffle.partitions", "auto"),
    ("time_zone", "spark.sql.session.timezone", "UTC"),
    ("warehouse", "spark.sql.warehouse.dir", ""),
];

fn settings() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    SETTINGS
        .into_iter()
        .chain(Rule::ALL.map(|(_, name)| (name, "", "on")))
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            zone: UTC.into(),
            quotes: Quotes::Names,
            partitions: None,
            join_strategy: None,
            rules_off: BTreeSet::new(),
            codegen: Codegen::DEFAULT,
            partition_overwrite_mode: PartitionOverwriteMode::Static,
            warehouse: None,
            written: settings()
                .map(|(name, _, default)| (name, default.to_string()))
                .collect(),
        }
    }
}

/// The fewest edits that turn `key` into a setting's name, or into the last word of Spark's. Case
/// and punctuation aside.
fn distance_to_a_setting(key: &str) -> usize {
    let letters = |name: &str| {
        name.to_lowercase()
            .replace(|character: char| !character.is_alphanumeric(), "")
    };
    let names = settings()
        .flat_map(|(name, spark, _)| [name, spark, spark.rsplit('.').next().unwrap_or(name)]);
    // A short word such as `dir` is anybody's.
    let distances = names
        .filter(|name| name.len() > 6)
        .map(|name| strsim::damerau_levenshtein(&letters(key), &letters(name)));
    distances.min().unwrap_or(usize::MAX)
}

impl Settings {
    /// Whether `SET key = …` defines a variable. It is an error if the key is no setting and may
    /// have been meant for one.
    ///
    /// A variable is used somewhere in its script. In the shell that cannot be known, so any plain
    /// name will do there.
    pub fn is_variable(key: &str, is_used: bool, is_shell: bool) -> Result<bool> {
        let Err(unknown) = Self::find(key) else {
            return Ok(false);
        };
        let is_sparks = ["spark.", "hive."]
            .iter()
            .any(|prefix| key.to_lowercase().starts_with(prefix));
        let is_variable = match distance_to_a_setting(key) {
            0 | 1 => false,
            _ if is_used => !is_sparks,
            distance => is_shell && distance > 2 && !key.contains('.'),
        };
        if is_variable {
            return Ok(true);
        }
        Err(Error::Plan(format!(
            "{unknown}. For a variable of this name, write SET {HIVEVAR}{key}"
        )))
    }

    pub fn find(key: &str) -> Result<&'static str> {
        let found = settings().find(|(name, spark, _)| {
            !key.is_empty() && [name, spark].contains(&&&*key.to_lowercase())
        });
        found.map(|found| found.0).ok_or_else(|| {
            Error::Plan(format!(
                "unknown setting '{key}'{}",
                suggest(key, settings().map(|known| known.0))
            ))
        })
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let name = Self::find(key)?;
        let word = value.trim().to_lowercase();
        let invalid = |expected: &str| {
            Error::Plan(format!(
                "the setting {name}={value} is invalid: give {expected}"
            ))
        };
        match (name, &*word) {
            _ if let Some((rule, _)) = Rule::ALL.into_iter().find(|(_, known)| *known == name) => {
                match &*word {
                    "on" | "true" => _ = self.rules_off.remove(&rule),
                    "off" | "false" => _ = self.rules_off.insert(rule),
                    _ => return Err(invalid("on or off")),
                }
            }
            ("codegen", _) => self.codegen = Codegen::named(&word).map_err(invalid)?,
            ("double_quotes", "names") => self.quotes = Quotes::Names,
            ("double_quotes", "text") => self.quotes = Quotes::Text,
            ("double_quotes", _) => return Err(invalid("names or text")),
            ("join_strategy", "auto") => self.join_strategy = None,
            ("join_strategy", _) => {
                self.join_strategy = Some(
                    Strategy::named(&word)
                        .ok_or_else(|| invalid("auto, broadcast, shuffle_hash or merge"))?,
                )
            }
            ("partition_overwrite_mode", _) => {
                self.partition_overwrite_mode = PartitionOverwriteMode::parse(value)?
            }
            ("partitions", "auto") => self.partitions = None,
            ("partitions", _) => {
                self.partitions = Some(Step::check(
                    word.parse().map_err(|_| invalid("a number, or auto"))?,
                )?)
            }
            ("time_zone", "utc" | "z" | "gmt") => self.zone = UTC.into(),
            ("time_zone", _) => {
                // Arrow has no zone whose offset counts seconds.
                let name = value.trim().parse::<Tz>().map(|zone| zone.to_string()).ok();
                let name = name.filter(|name| name.matches(':').count() < 2);
                self.zone = name
                    .ok_or_else(|| invalid("a zone such as Europe/Oslo or +01:00"))?
                    .into();
            }
            (_, "") => return Err(invalid("a folder")),
            _ => self.warehouse = Some(Arc::new(Warehouse::open(value)?)),
        }
        self.written.insert(name, value.to_owned());
        Ok(())
    }
}
