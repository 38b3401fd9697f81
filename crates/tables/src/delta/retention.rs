//! The properties that say for how long something is kept.
//!
//! Spark takes `30 days` and `INTERVAL 1 WEEK 2 DAYS`. The kernel reads only `interval N unit` in lower case,
//! and silently takes its default or the first unit of anything else.

use std::time::Duration;

use fatwood_formats::{Error, Result};

use super::actions::Metadata;

pub(super) const DELETED_FILES: &str = "delta.deletedFileRetentionDuration";
const DEFAULT_FOR_DELETED_FILES: Duration = Duration::from_secs(7 * 24 * 3600);

/// For how long the table keeps the files that it no longer has.
pub(super) fn of_deleted_files(metadata: &Metadata) -> Result<Duration> {
    let Some(text) = metadata.configuration.get(DELETED_FILES) else {
        return Ok(DEFAULT_FOR_DELETED_FILES);
    };
    parse(text).ok_or_else(|| {
        Error::refused(format!(
            "'{text}' is no value of the property {DELETED_FILES}; set it to one such as '7 days'"
        ))
    })
}

/// A length of time as Spark spells it. Months and years have no fixed length, and are not allowed.
pub(super) fn parse(text: &str) -> Option<Duration> {
    let text = text.to_lowercase();
    let words = Vec::from_iter(text.split_whitespace());
    let words = words.strip_prefix(&["interval"]).unwrap_or(&words);
    let (pairs @ [_, ..], []) = words.as_chunks::<2>() else {
        return None;
    };
    let mut total = Duration::ZERO;
    for [number, unit] in pairs {
        let seconds = match unit.strip_suffix('s').unwrap_or(unit) {
            "week" => 7.0 * 24.0 * 3600.0,
            "day" => 24.0 * 3600.0,
            "hour" => 3600.0,
            "minute" => 60.0,
            "second" => 1.0,
            "millisecond" => 1e-3,
            "microsecond" => 1e-6,
            _ => return None,
        };
        let part = Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()?;
        total = total.checked_add(part)?;
    }
    Some(total)
}

/// `length` in a spelling that every engine reads, rounded up to a second.
pub(super) fn spell(length: Duration) -> String {
    let seconds = length.as_secs() + u64::from(length.subsec_nanos() > 0);
    for (unit, size) in [("days", 24 * 3600), ("hours", 3600), ("minutes", 60)] {
        if seconds.is_multiple_of(size) {
            return format!("interval {} {unit}", seconds / size);
        }
    }
    format!("interval {seconds} seconds")
}

/// Whether the kernel keeps the tombstones of deleted files for as long as the table asks. If it does not, its
/// checkpoint would let a later `VACUUM` delete those files early.
pub(super) fn is_known_to_kernel(metadata: &Metadata) -> bool {
    let properties = delta_kernel::table_properties::TableProperties::from(&metadata.configuration);
    let known = properties.deleted_file_retention_duration;
    of_deleted_files(metadata).is_ok_and(|own| own <= known.unwrap_or(DEFAULT_FOR_DELETED_FILES))
}
