//! What a file's name says: whether it is data, and whether an engine wrote it as a part of an
//! output.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use crate::codec::Codec;

/// The empty file that marks a finished output.
pub(crate) const SUCCESS: &str = "_SUCCESS";
/// The folder inside an output that holds its [journal](crate::journal).
pub(crate) const JOURNAL: &str = "_fatwood";
/// The folder inside an output of [version 1](crate::journal::legacy) that holds a marker for each
/// job that has not committed.
pub(crate) const PENDING: &str = "_pending";
/// The folder inside the output of a Spark stream that holds its log.
pub(crate) const SPARK_STREAM_LOG: &str = "_spark_metadata";
/// What stands in place of the number in the name of a part that has no rows, and only keeps a
/// schema.
pub(crate) const EMPTY: &str = "empty";

pub(crate) const JOB_ID_LENGTH: usize = 12;
pub(crate) const ATTEMPT_ID_LENGTH: usize = 6;
/// The id of a job that writes to a table is longer, which tells its files from those of a plain folder.
pub(crate) const TABLE_JOB_ID_LENGTH: usize = 16;

/// Whether a folder's `name` has the form `column=value`.
pub(crate) fn is_partition(name: &str) -> bool {
    name.find('=').is_some_and(|position| position > 0)
}

/// Whether readers pass over this name, as they do markers, checksums, editors' leftovers and
/// unfinished copies. `_id=3` and `kind=a.tmp` are partition folders, and are not hidden.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || (!is_partition(name) && (name.starts_with('_') || is_unfinished(name)))
}

/// Whether a file of this name is no data, even if the name looks like that of a partition folder.
pub(crate) fn is_unfinished(name: &str) -> bool {
    const ENDINGS: [&str; 7] = [
        ".tmp",
        "._copying_",
        "~",
        ".crdownload",
        ".partial",
        ".inprogress",
        "_$folder$",
    ];
    let name = name.to_lowercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
        || matches!(&*name, "thumbs.db" | "desktop.ini")
}

/// Whether engines and file managers leave a hidden file of this name beside an output's parts.
pub(crate) fn is_side_file(name: &str) -> bool {
    name.starts_with("_started_")
        || name.starts_with("_committed_")
        || (name.starts_with('.') && name.ends_with(".crc"))
        || name.ends_with("_$folder$")
        || matches!(
            name,
            SUCCESS | "_metadata" | "_common_metadata" | ".DS_Store"
        )
}

/// Whether a name that starts with `_` is one under which an engine keeps its own records.
pub(crate) fn is_bookkeeping(name: &str) -> bool {
    let starts = [
        JOURNAL,
        PENDING,
        "_set-aside",
        "_temporary",
        SPARK_STREAM_LOG,
    ];
    is_side_file(name) || is_unfinished(name) || starts.iter().any(|start| name.starts_with(start))
}

/// A random id of lower-case letters and digits. It does not follow a seed that the program has
/// set.
pub(crate) fn random_id(length: usize) -> String {
    use std::hash::{BuildHasher, RandomState};
    let mut random = fastrand::Rng::with_seed(RandomState::new().hash_one(()));
    std::iter::repeat_with(|| random.digit(36))
        .take(length)
        .collect()
}

/// `name` without a last extension that names a codec.
pub(crate) fn without_compression(name: &str) -> &str {
    match name.rsplit_once('.') {
        Some((rest, suffix)) if Codec::named(suffix).is_some() => rest,
        _ => name,
    }
}

/// The fields of the name of one of our parts: `part-NUMBER-JOB-ATTEMPT.EXTENSION`.
pub(crate) struct PartName<'a> {
    pub number: &'a str,
    pub job: &'a str,
}

impl<'a> PartName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (stem, extension) = without_compression(name)
            .strip_prefix("part-")?
            .split_once('.')?;
        let [number, job, attempt] = stem.split('-').collect::<Vec<_>>().try_into().ok()?;

        let is_id = |text: &str, length: usize| {
            text.len() == length
                && text
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        };
        let is_number = number == EMPTY
            || (number.len() >= 5 && number.bytes().all(|byte| byte.is_ascii_digit()));
        let is_extension = extension
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let fits = is_number
            && is_id(job, JOB_ID_LENGTH)
            && is_id(attempt, ATTEMPT_ID_LENGTH)
            && is_extension;
        fits.then_some(Self { number, job })
    }
}

/// Whether `name` is that of one of our parts that has no rows.
pub(crate) fn is_empty_part(name: &str) -> bool {
    PartName::parse(name).is_some_and(|part| part.number == EMPTY)
}

/// Whether the whole name fits the pattern of a known engine's parts.
pub(crate) fn is_part(name: &str) -> bool {
    static NUMBERED: LazyLock<Regex> = LazyLock::new(|| {
        parts_named(&[
            // Hadoop and Spark's RDDs; Hive.
            r"part-([mr]-)?\d{5,}",
            r"\d{6}_\d+(_copy_\d+)?",
            // pyarrow and Dask; DuckDB; Polars. Longer numbers are more likely a person's years or
            // dates.
            r"part[-.]\d{1,3}",
            r"data_\d{1,3}",
            r"0|0000[0-9a-f]{4}",
            // Our earliest checkpoints.
            r"part-\d{5}-[0-9A-Za-z]{6}\.rdd",
        ])
    });
    is_unique_part(name) || is_table_part(name) || NUMBERED.is_match(name.as_bytes())
}

/// Whether `name` is that of a file that we have written for a table's transaction.
pub(crate) fn is_table_part(name: &str) -> bool {
    let pieces = Vec::from_iter(name.trim_end_matches(".parquet").split('-'));
    matches!(
        pieces[..],
        ["part", _, job, attempt] if job.len() == TABLE_JOB_ID_LENGTH && attempt.len() == ATTEMPT_ID_LENGTH
    )
}

/// Whether `name` is that of a part, with a random id that no other file will ever have.
pub(crate) fn is_unique_part(name: &str) -> bool {
    static RANDOM: LazyLock<Regex> = LazyLock::new(|| {
        parts_named(&[
            // Spark, with its buckets and Databricks' task ids, and Flink.
            r"part-([mr]-)?\d{5,}-(tid-\d+-)?UUID([-_]\d+)*([-.]c\d{3,})?",
            r"part-UUID-\d+",
            // pyarrow's `write_to_dataset`; DuckDB's appends; Trino and Athena; Glue.
            r"[0-9a-f]{32}-\d+",
            r"data_UUID",
            r"\d{8}_\d{6}_\d{5}_[0-9a-z]{5}[-_](UUID|bucket-\d+)",
            r"run-\d+-part-(block-\d+-)?r-\d{5,}(-snappy|-uncompressed)?",
        ])
    });
    PartName::parse(name).is_some() || RANDOM.is_match(name.as_bytes())
}

/// Matches one of the `stems`, followed by the extensions of formats and codecs.
fn parts_named(stems: &[&str]) -> Regex {
    const UUID: &str = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
    const FORMATS: &str = "parquet|orc|avro|arrow|feather|ipc|csv|tsv|json|jsonl|ndjson|txt";
    const CODECS: &str = "gz|gzip|zst|zstd|bz2|xz|lz4|lz4raw|lz4hadoop|lzo|br|snappy|deflate|zlib";
    let stems = stems.join("|").replace("UUID", UUID);
    let pattern = format!(r"^({stems})(\.({FORMATS}|{CODECS}))*$");
    RegexBuilder::new(&pattern)
        .unicode(false)
        .build()
        .expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_known_by_its_whole_name() {
        for name in [
            "part-00000-cwwqbg2682sd-4xhewr.fastq.gz",
            "part-empty-cwwqbg2682sd-4xhewr.parquet",
            "part-00003-5a1f0c52-3d0e-4a0b-9d7e-0f6f4f1f2a11-c000.snappy.parquet",
            "part-00003-5a1f0c52-3d0e-4a0b-9d7e-0f6f4f1f2a11_00007.c000.csv.gz",
            "part-00000-tid-4411-5a1f0c52-3d0e-4a0b-9d7e-0f6f4f1f2a11-12-1-c000.json",
            "part-r-00000",
            "000000_0_copy_1",
            "part-0.parquet",
            "part.12.parquet",
            "data_0.csv",
            "00000000.parquet",
            "5a1f0c523d0e4a0b9d7e0f6f4f1f2a11-0.parquet",
        ] {
            assert!(is_part(name), "{name}");
        }
        for name in [
            "part-numbers.xlsx",
            "part-00000.xlsx",
            "part-2024.csv",
            "part-00000-notes.txt",
            "part-00000-cwwqbg2682sd-4xhewr (copy).parquet",
            "part-00000-cwwqbg2682sd-4xhewr.parquet.bak",
            "data_2024.csv",
            "20240131.parquet",
            "my-part-00000",
        ] {
            assert!(!is_part(name), "{name}");
        }
    }
}
