//! `spark.conf`: the settings that the engine follows, those that the client reads, and the user's own.

use std::collections::BTreeMap;

use fatwood_sql::Session;

use crate::error::{Result, unsupported};

/// The settings that only the client acts on, or that only tune Spark, with their defaults.
const DEFAULTS: [(&str, &str); 29] = [
    (
        "spark.connect.session.planCompression.defaultAlgorithm",
        "NONE",
    ),
    ("spark.connect.session.planCompression.threshold", "-1"),
    ("spark.sql.ansi.enabled", "true"),
    ("spark.sql.caseSensitive", "false"),
    ("spark.sql.connect.serverStacktrace.enabled", "false"),
    ("spark.sql.execution.arrow.maxRecordsPerBatch", "10000"),
    ("spark.sql.execution.arrow.pyspark.enabled", "true"),
    ("spark.sql.execution.arrow.pyspark.fallback.enabled", "true"),
    (
        "spark.sql.execution.arrow.pyspark.selfDestruct.enabled",
        "false",
    ),
    ("spark.sql.execution.arrow.useLargeVarTypes", "false"),
    (
        "spark.sql.execution.pandas.convertToArrowArraySafely",
        "true",
    ),
    ("spark.sql.execution.pandas.inferPandasDictAsMap", "false"),
    ("spark.sql.execution.pandas.structHandlingMode", "legacy"),
    ("spark.sql.execution.pyspark.binaryAsBytes", "true"),
    ("spark.sql.execution.pythonUDF.arrow.enabled", "true"),
    ("spark.sql.execution.pythonUDTF.arrow.enabled", "true"),
    ("spark.sql.pyspark.inferNestedDictAsStruct.enabled", "false"),
    ("spark.sql.pyspark.jvmStacktrace.enabled", "false"),
    (
        "spark.sql.pyspark.legacy.inferArrayTypeFromFirstElement.enabled",
        "false",
    ),
    (
        "spark.sql.pyspark.legacy.inferMapTypeFromFirstPair.enabled",
        "false",
    ),
    ("spark.sql.repl.eagerEval.enabled", "false"),
    ("spark.sql.repl.eagerEval.maxNumRows", "20"),
    ("spark.sql.repl.eagerEval.truncate", "20"),
    (
        "spark.sql.session.localRelationBatchOfChunksSizeBytes",
        "1073741824",
    ),
    ("spark.sql.session.localRelationCacheThreshold", "1048576"),
    ("spark.sql.session.localRelationChunkSizeBytes", "16777216"),
    ("spark.sql.session.localRelationChunkSizeRows", "100000"),
    ("spark.sql.session.localRelationSizeLimit", "3221225472"),
    // Spark takes it as a bound and then merges small partitions, as the engine does by itself.
    ("spark.sql.shuffle.partitions", "200"),
];

/// Settings that change answers, each with the only value that the server follows.
const FIXED: [(&str, &str); 4] = [
    ("spark.sql.mapKeyDedupPolicy", "EXCEPTION"),
    ("spark.sql.sources.default", "parquet"),
    ("spark.sql.timeType.enabled", "true"),
    ("spark.sql.timestampType", "TIMESTAMP_LTZ"),
];

/// The engine's settings that Spark has too.
const SHARED: [&str; 3] = [
    "spark.sql.session.timeZone",
    "spark.sql.sources.partitionOverwriteMode",
    "spark.sql.warehouse.dir",
];

/// The starts of the names of Spark's settings that describe a job, or that Python acts on.
const HARMLESS: [&str; 7] = [
    "spark.app.",
    "spark.executorEnv.",
    "spark.master",
    "spark.python.",
    "spark.sql.catalog",
    "spark.sql.extensions",
    "spark.submit.",
];

/// The values that have been set.
#[derive(Clone, Default)]
pub struct Config {
    values: BTreeMap<String, String>,
    /// The value that each of the engine's settings had before the client changed it.
    originals: BTreeMap<String, String>,
}

impl Config {
    /// Applies a setting of the server's, which the session goes back to if the client unsets it.
    pub fn start_with(&mut self, engine: &Session, key: &str, value: &str) -> Result<()> {
        if let Some(warning) = self.set(engine, key, value)? {
            engine.context().warn(warning);
        }
        self.originals.clear();
        Ok(())
    }

    /// Changes a setting. It gives a warning if Spark would act on the setting, and fatwood does not.
    pub fn set(&mut self, engine: &Session, key: &str, value: &str) -> Result<Option<String>> {
        if let Some((_, only)) = FIXED.iter().find(|(name, _)| *name == key)
            && !only.eq_ignore_ascii_case(value)
        {
            return unsupported(format!(
                "{key}={value}; fatwood always follows {key}={only}"
            ));
        }
        if let Some(before) = engine_value(engine, key) {
            engine.set(key, value)?;
            self.originals.entry(key.to_owned()).or_insert(before);
            return Ok(None);
        }

        let is_understood = match engine.fork().set(key, value) {
            // The engine refuses a value that would change its answers.
            Err(error) if error.to_string().starts_with("not supported") => return Err(error),
            outcome => outcome.is_ok(),
        };
        let is_known = is_understood
            || !key.starts_with("spark.")
            || default_of(key).is_some()
            || HARMLESS.iter().any(|start| key.starts_with(start));
        self.values.insert(key.to_owned(), value.to_owned());
        Ok((!is_known).then(|| format!("the setting {key} has no effect in fatwood")))
    }

    /// Gives a setting the value that it had when the session started.
    pub fn unset(&mut self, engine: &Session, key: &str) -> Result<()> {
        self.values.remove(key);
        match self.originals.remove(key) {
            Some(original) => engine.set(key, original),
            None => Ok(()),
        }
    }

    /// The value of a setting, or else its default.
    pub fn get(&self, engine: &Session, key: &str) -> Option<String> {
        engine_value(engine, key)
            .or_else(|| self.values.get(key).cloned())
            .or_else(|| default_of(key).map(str::to_owned))
    }

    /// Whether the client has given `key` a value.
    pub fn is_set(&self, key: &str) -> bool {
        self.values.contains_key(key) || self.originals.contains_key(key)
    }

    /// The settings that have been given a value.
    pub fn all(&self, engine: &Session) -> BTreeMap<String, String> {
        let shared = SHARED
            .iter()
            .filter_map(|key| Some((key.to_string(), engine.setting(key)?)));
        self.values.clone().into_iter().chain(shared).collect()
    }

    /// Whether a session acts on changes to `key`.
    pub fn is_modifiable(engine: &Session, key: &str) -> bool {
        engine.setting(key).is_some() || DEFAULTS.iter().any(|(name, _)| *name == key)
    }
}

/// The value of `key`, if it is a setting that the engine follows.
fn engine_value(engine: &Session, key: &str) -> Option<String> {
    if default_of(key).is_some() {
        return None;
    }
    engine.setting(key)
}

fn default_of(key: &str) -> Option<&'static str> {
    let (_, value) = DEFAULTS
        .iter()
        .chain(&FIXED)
        .find(|(name, _)| *name == key)?;
    Some(value)
}
