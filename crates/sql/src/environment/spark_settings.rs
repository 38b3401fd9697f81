//! The settings of Spark and Hive that a script may have, and that fatwood has no use for.

use crate::{Error, Result};

/// The starts of the names of settings that only tune how Spark computes an answer.
const TUNING: [&str; 41] = [
    "hive.exec.dynamic.partition",
    "hive.exec.max.dynamic.partitions",
    "hive.exec.parallel",
    "hive.merge.",
    "spark.app.name",
    "spark.broadcast.",
    "spark.cores.max",
    "spark.databricks.delta.autocompact.",
    "spark.databricks.delta.optimizewrite.",
    "spark.default.parallelism",
    "spark.driver.",
    "spark.dynamicallocation.",
    "spark.eventlog.",
    "spark.executor.",
    "spark.io.compression.",
    "spark.kryo",
    "spark.kubernetes.",
    "spark.locality.",
    "spark.memory.",
    "spark.network.",
    "spark.rdd.compress",
    "spark.rpc.",
    "spark.scheduler.",
    "spark.serializer",
    "spark.shuffle.",
    "spark.speculation",
    "spark.sql.adaptive.",
    "spark.sql.autobroadcastjointhreshold",
    "spark.sql.broadcasttimeout",
    "spark.sql.cbo.",
    "spark.sql.codegen.",
    "spark.sql.files.maxpartitionbytes",
    "spark.sql.files.opencostinbytes",
    "spark.sql.inmemorycolumnarstorage.",
    "spark.sql.join.prefersortmergejoin",
    "spark.sql.optimizer.dynamicpartitionpruning.",
    "spark.sql.parquet.enablevectorizedreader",
    "spark.sql.parquet.filterpushdown",
    "spark.task.",
    "spark.ui.",
    "spark.yarn.",
];

/// The settings that change answers, each with the value that fatwood always follows.
const FIXED: [(&str, &str); 6] = [
    ("spark.sql.ansi.enabled", "true"),
    ("spark.sql.casesensitive", "false"),
    ("spark.sql.crossjoin.enabled", "true"),
    ("spark.sql.legacy.timeparserpolicy", "corrected"),
    ("spark.sql.mapkeydeduppolicy", "exception"),
    ("spark.sql.storeassignmentpolicy", "ansi"),
];

/// Whether `key` is one of these settings.
pub(super) fn is_known(key: &str) -> bool {
    let key = key.to_lowercase();
    TUNING.iter().any(|start| key.starts_with(start)) || FIXED.iter().any(|(name, _)| *name == key)
}

/// Whether giving `key` this `value` would change no answer. It fails if it would, in a way that fatwood
/// does not follow.
pub(crate) fn is_needless(key: &str, value: &str) -> Result<bool> {
    match FIXED
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(key))
    {
        Some((_, only)) if !only.eq_ignore_ascii_case(value.trim()) => Err(Error::Plan(format!(
            "not supported: {key}={value}; fatwood always follows {key}={only}"
        ))),
        _ => Ok(is_known(key)),
    }
}
