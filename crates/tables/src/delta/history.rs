//! The rows of `DESCRIBE HISTORY`, under the names that Spark gives them.

use std::sync::Arc;

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, Field, Schema, TimeUnit},
    json::ReaderBuilder,
};
use fatwood_formats::{FileInfo, Result, schema::map_of, table::store};
use serde_json::{Map, Value, json};

use super::{engine::milliseconds, log::Log};

/// One row for each commit up to `last` that the log still has, with the newest first.
pub(super) fn of(log: &Log, last: u64) -> Result<RecordBatch> {
    let mut commits = log.commits()?;
    commits.retain(|(version, _)| *version <= last);
    commits.reverse();
    let rows = store::in_parallel(&commits, &log.folder(), |(version, file)| {
        row(log, *version, file)
    })?;

    let texts = || map_of(DataType::Utf8, DataType::Utf8);
    let columns = [
        ("version", DataType::Int64),
        (
            "timestamp",
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        ),
        ("operation", DataType::Utf8),
        ("operationParameters", texts()),
        ("readVersion", DataType::Int64),
        ("isBlindAppend", DataType::Boolean),
        ("operationMetrics", texts()),
        ("userMetadata", DataType::Utf8),
        ("engineInfo", DataType::Utf8),
    ];
    let columns = columns.map(|(name, data_type)| Field::new(name, data_type, true));
    let schema = Arc::new(Schema::new(columns.to_vec()));
    let mut decoder = ReaderBuilder::new(schema.clone()).build_decoder()?;
    decoder.serialize(&rows)?;
    Ok(decoder
        .flush()?
        .unwrap_or_else(|| RecordBatch::new_empty(schema)))
}

/// A writer may put anything into a commit's information, so each value is taken only if it fits.
fn row(log: &Log, version: u64, file: &FileInfo) -> Result<Value> {
    let actions = log.read_commit(version)?.unwrap_or_default();
    let info = actions
        .into_iter()
        .find_map(|action| action.commit_info)
        .unwrap_or_default();
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let texts = |key: &str| {
        let pairs = info[key].as_object()?.iter();
        Some(Map::from_iter(
            pairs.map(|(name, value)| (name.clone(), text(value).into())),
        ))
    };
    // This is the time that `TIMESTAMP AS OF` goes by.
    let time = (info["inCommitTimestamp"].as_i64()).or(store::modified(file).map(milliseconds));
    Ok(json!({
        "version": version,
        "timestamp": time.map(|time| time.saturating_mul(1000)),
        "operation": info["operation"].as_str(),
        "operationParameters": texts("operationParameters"),
        "readVersion": info["readVersion"].as_i64(),
        "isBlindAppend": info["isBlindAppend"].as_bool(),
        "operationMetrics": texts("operationMetrics"),
        "userMetadata": info["userMetadata"].as_str(),
        "engineInfo": info["engineInfo"].as_str(),
    }))
}
