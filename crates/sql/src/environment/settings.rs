//! What `SET`, `--set` and `Session::set` change.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fatwood_execution::Codegen;
use fatwood_functions::{
    error::suggest,
    semantics::Tz,
    types::{UTC, Zone},
};

use crate::{
    Error, Result,
    catalog::Warehouse,
    logical::{Step, Strategy},
    parser::{Quotes, variables::HIVEVAR},
    planner::Rule,
    write::PartitionOverwriteMode,
};

/// The values of a session's settings. [`Session::set`](crate::Session::set) describes them.
#[derive(Clone)]
pub(crate) struct Settings {
    pub zone: Zone,
    pub quotes: Quotes,
    /// Whether a column without an alias is named as Spark names it, and not as it is written.
    pub has_spark_names: bool,
    /// The number of reduce tasks after each shuffle. `None` is `auto`.
    pub partitions: Option<usize>,
    /// The strategy of every join that allows it. `None` is `auto`.
    pub join_strategy: Option<Strategy>,
    /// The adaptive rules that are switched off.
    pub rules_off: BTreeSet<Rule>,
    pub codegen: Codegen,
    pub partition_overwrite_mode: PartitionOverwriteMode,
    /// Whether a table with transactions takes the new columns of rows that are matched by name.
    pub merges_schema: bool,
    /// Whether `VACUUM` refuses a retention that is shorter than the table's.
    pub checks_retention: bool,
    /// The most rows that a recursive query may give.
    pub recursion_rows: usize,
    pub warehouse: Option<Arc<Warehouse>>,
    /// Each setting's value as the user wrote it, or else its default, for `SET` to list.
    pub written: BTreeMap<&'static str, String>,
}

/// A setting's names, and its default value.
#[derive(Clone, Copy)]
struct KnownSetting {
    name: &'static str,
    /// Spark's name for the setting, in lower case. Empty if Spark has none.
    spark_name: &'static str,
    default: &'static str,
}

/// The settings other than the switches of adaptive rules.
const SETTINGS: [KnownSetting; 11] = [
    KnownSetting {
        name: "codegen",
        spark_name: "",
        default: Codegen::DEFAULT.name(),
    },
    KnownSetting {
        name: "unaliased_columns",
        spark_name: "",
        default: "written",
    },
    KnownSetting {
        name: "double_quotes",
        spark_name: "",
        default: "names",
    },
    KnownSetting {
        name: "join_strategy",
        spark_name: "",
        default: "auto",
    },
    KnownSetting {
        name: "merge_schema",
        spark_name: "spark.databricks.delta.schema.automerge.enabled",
        default: "off",
    },
    KnownSetting {
        name: "vacuum_retention_check",
        spark_name: "spark.databricks.delta.retentiondurationcheck.enabled",
        default: "on",
    },
    KnownSetting {
        name: "partition_overwrite_mode",
        spark_name: "spark.sql.sources.partitionoverwritemode",
        default: "static",
    },
    KnownSetting {
        name: "partitions",
        spark_name: "spark.sql.shuffle.partitions",
        default: "auto",
    },
    KnownSetting {
        name: "recursion_rows",
        spark_name: "spark.sql.cterecursionrowlimit",
        default: "100000000",
    },
    KnownSetting {
        name: "time_zone",
        spark_name: "spark.sql.session.timezone",
        default: "UTC",
    },
    KnownSetting {
        name: "warehouse",
        spark_name: "spark.sql.warehouse.dir",
        default: "",
    },
];

/// Every setting, including a switch for each adaptive rule.
fn known_settings() -> impl Iterator<Item = KnownSetting> {
    let switches = Rule::ALL.map(|(_, name)| KnownSetting {
        name,
        spark_name: "",
        default: "on",
    });
    SETTINGS.into_iter().chain(switches)
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            zone: UTC.into(),
            quotes: Quotes::Names,
            has_spark_names: false,
            partitions: None,
            join_strategy: None,
            rules_off: BTreeSet::new(),
            codegen: Codegen::DEFAULT,
            partition_overwrite_mode: PartitionOverwriteMode::Static,
            merges_schema: false,
            checks_retention: true,
            recursion_rows: 100_000_000,
            warehouse: None,
            written: known_settings()
                .map(|setting| (setting.name, setting.default.to_string()))
                .collect(),
        }
    }
}

/// The fewest edits that turn `key` into a setting's name, Spark's name for it, or the last word of
/// Spark's name. Case and punctuation are ignored.
fn distance_to_a_setting(key: &str) -> usize {
    let letters = |name: &str| {
        name.to_lowercase()
            .replace(|character: char| !character.is_alphanumeric(), "")
    };
    let names = known_settings().flat_map(|setting| {
        let last_word = setting
            .spark_name
            .rsplit('.')
            .find(|word| *word != "enabled")
            .unwrap_or(setting.name);
        [setting.name, setting.spark_name, last_word]
    });
    // A short word such as `dir` is too common to suggest that a setting was meant.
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
        if super::spark_settings::is_known(key) {
            return Ok(false);
        }
        let is_spark_or_hive_key = ["spark.", "hive."]
            .iter()
            .any(|prefix| key.to_lowercase().starts_with(prefix));
        let distance = distance_to_a_setting(key);
        let is_variable = if distance <= 1 {
            false
        } else if is_used {
            !is_spark_or_hive_key
        } else {
            is_shell && distance > 2 && !key.contains('.')
        };
        if is_variable {
            return Ok(true);
        }
        Err(Error::Plan(format!(
            "{unknown}. For a variable of this name, write SET {HIVEVAR}{key}"
        )))
    }

    /// The name of the setting that `key` stands for. `key` may be Spark's name, and in any case.
    pub fn find(key: &str) -> Result<&'static str> {
        let lowercase = key.to_lowercase();
        let setting = known_settings()
            .find(|setting| setting.name == lowercase || setting.spark_name == lowercase);
        match setting {
            // An empty key would match any setting for which Spark has no name.
            Some(setting) if !key.is_empty() => Ok(setting.name),
            _ => {
                let suggestion = suggest(key, known_settings().map(|setting| setting.name));
                Err(Error::Plan(format!("unknown setting '{key}'{suggestion}")))
            }
        }
    }

    /// Parses `value`, and gives it to the setting `key`.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let name = Self::find(key)?;
        let word = value.trim().to_lowercase();
        let invalid = |expected: &str| {
            Error::Plan(format!(
                "the setting {name}={value} is invalid: give {expected}"
            ))
        };

        let is_on = || match &*word {
            "on" | "true" => Ok(true),
            "off" | "false" => Ok(false),
            _ => Err(invalid("on or off")),
        };

        if let Some((rule, _)) = Rule::ALL.into_iter().find(|(_, known)| *known == name) {
            if is_on()? {
                self.rules_off.remove(&rule);
            } else {
                self.rules_off.insert(rule);
            }
            self.written.insert(name, value.to_owned());
            return Ok(());
        }

        match (name, &*word) {
            ("codegen", _) => self.codegen = Codegen::named(&word).map_err(invalid)?,
            ("unaliased_columns", "written" | "spark") => self.has_spark_names = word == "spark",
            ("unaliased_columns", _) => return Err(invalid("written or spark")),
            ("double_quotes", "names") => self.quotes = Quotes::Names,
            ("double_quotes", "text") => self.quotes = Quotes::Text,
            ("double_quotes", _) => return Err(invalid("names or text")),
            ("join_strategy", "auto") => self.join_strategy = None,
            ("join_strategy", _) => {
                let strategy = Strategy::named(&word)
                    .ok_or_else(|| invalid("auto, broadcast, shuffle_hash or merge"))?;
                self.join_strategy = Some(strategy);
            }
            ("partition_overwrite_mode", _) => {
                self.partition_overwrite_mode = PartitionOverwriteMode::parse(value)?
            }
            ("merge_schema", _) => self.merges_schema = is_on()?,
            ("vacuum_retention_check", _) => self.checks_retention = is_on()?,
            ("partitions", "auto") => self.partitions = None,
            ("partitions", _) => {
                let count = word.parse().map_err(|_| invalid("a number, or auto"))?;
                self.partitions = Some(Step::check(count)?);
            }
            ("recursion_rows", "-1") => self.recursion_rows = usize::MAX,
            ("recursion_rows", _) => {
                self.recursion_rows = word
                    .parse()
                    .map_err(|_| invalid("a number, or -1 for no limit"))?;
            }
            ("time_zone", "utc" | "z" | "gmt") => self.zone = UTC.into(),
            ("time_zone", _) => {
                // Arrow has no zone whose offset counts seconds.
                let zone = value.trim().parse::<Tz>().map(|zone| zone.to_string()).ok();
                let zone = zone.filter(|zone| zone.matches(':').count() < 2);
                self.zone = zone
                    .ok_or_else(|| invalid("a zone such as Europe/Oslo or +01:00"))?
                    .into();
            }
            // Only `warehouse` is left.
            (_, "") => return Err(invalid("a folder")),
            _ => self.warehouse = Some(Arc::new(Warehouse::open(value)?)),
        }
        self.written.insert(name, value.to_owned());
        Ok(())
    }
}
