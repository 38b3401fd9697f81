//! A table's protocol: the features that it needs, which of those we have, and the properties that turn
//! them on.

use std::collections::BTreeSet;

use delta_kernel::table_properties::TableProperties;
use fatwood_formats::{Error, Result, table::Effect};

use super::{
    actions::{Metadata, Protocol},
    retention,
    schema::{self, Column, Mapping},
};

pub(super) const MAPPING_MODE: &str = "delta.columnMapping.mode";
pub(super) const LAST_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
/// What the name of a property starts with that holds a `CHECK` constraint.
pub(super) const CONSTRAINT: &str = "delta.constraints.";
pub(super) const COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
pub(super) const CHECKPOINT_INTERVAL: &str = "delta.checkpointInterval";
const APPEND_ONLY: &str = "delta.appendOnly";
const CHANGE_FEED: &str = "delta.enableChangeDataFeed";
const DELETION_VECTORS: &str = "delta.enableDeletionVectors";

/// The keys in a column's metadata that hold an expression.
const GENERATION: &str = "delta.generationExpression";
pub(super) const INVARIANT: &str = "delta.invariants";

/// The versions of the protocol that list their features by name.
const LISTING_READER: u32 = 3;
const LISTING_WRITER: u32 = 7;

/// The features that readers must have, and that we have for reading and for writing.
const FOR_READERS: [&str; 11] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

/// The features that only writers must have, and that we have unless a column [uses](COLUMN_FEATURES) one.
const FOR_WRITERS: [&str; 9] = [
    "allowColumnDefaults",
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "domainMetadata",
    "generatedColumns",
    "identityColumns",
    "inCommitTimestamp",
    "invariants",
];

/// The features that we lack, each with the key in a column's metadata that uses it.
const COLUMN_FEATURES: [(&str, &str); 3] = [
    ("allowColumnDefaults", "CURRENT_DEFAULT"),
    ("generatedColumns", GENERATION),
    ("identityColumns", "delta.identity.start"),
];

/// The features that an older protocol implies, each with its first writer version.
const IMPLIED: [(&str, u32); 7] = [
    ("appendOnly", 2),
    ("invariants", 2),
    ("checkConstraints", 3),
    ("changeDataFeed", 4),
    ("generatedColumns", 4),
    ("columnMapping", 5),
    ("identityColumns", 6),
];

/// The properties of Delta's that a statement may set, beside constraints.
const SETTABLE: [&str; 16] = [
    APPEND_ONLY,
    CHANGE_FEED,
    CHECKPOINT_INTERVAL,
    DELETION_VECTORS,
    MAPPING_MODE,
    "delta.autoOptimize.autoCompact",
    "delta.autoOptimize.optimizeWrite",
    "delta.dataSkippingNumIndexedCols",
    "delta.dataSkippingStatsColumns",
    retention::DELETED_FILES,
    "delta.enableExpiredLogCleanup",
    "delta.logRetentionDuration",
    "delta.minReaderVersion",
    "delta.minWriterVersion",
    "delta.setTransactionRetentionDuration",
    "delta.targetFileSize",
];

fn lacking(feature: &str, purpose: &str) -> Error {
    Error::refused(format!(
        "{purpose} this Delta table needs the feature {feature}, which fatwood does not have"
    ))
}

/// Fails if reading needs a feature that we lack.
pub(super) fn check_readable(protocol: &Protocol) -> Result<()> {
    if protocol.min_reader_version > LISTING_READER {
        let version = protocol.min_reader_version;
        return Err(lacking(&format!("of reader version {version}"), "reading"));
    }
    let mut features = protocol.reader_features.iter().flatten();
    match features.find(|name| !FOR_READERS.contains(&name.as_str())) {
        Some(feature) => Err(lacking(feature, "reading")),
        None => Ok(()),
    }
}

/// Fails if any change to the table needs a feature that we lack.
pub(super) fn check_writable(protocol: &Protocol) -> Result<()> {
    if protocol.min_writer_version > LISTING_WRITER {
        let version = protocol.min_writer_version;
        return Err(lacking(&format!("of writer version {version}"), "changing"));
    }
    let is_known = |name: &str| FOR_READERS.contains(&name) || FOR_WRITERS.contains(&name);
    match protocol
        .writer_features
        .iter()
        .flatten()
        .find(|name| !is_known(name))
    {
        Some(feature) => Err(lacking(feature, "changing")),
        None => Ok(()),
    }
}

/// Fails if the table does not allow a change with this effect, or if that needs a feature that we lack.
pub(super) fn check_effect(metadata: &Metadata, columns: &[Column], effect: Effect) -> Result<()> {
    if effect == Effect::KeepsRows {
        return Ok(());
    }
    if effect != Effect::AddsRows && is_on(metadata, APPEND_ONLY) {
        return Err(Error::refused(format!(
            "the table has {APPEND_ONLY}, so no row may be changed or removed"
        )));
    }
    if effect == Effect::ChangesRows && is_on(metadata, CHANGE_FEED) {
        return Err(lacking("changeDataFeed", "updating or deleting rows of"));
    }
    let is_used = |key: &str| {
        columns
            .iter()
            .any(|column| column.metadata.contains_key(key))
    };
    match COLUMN_FEATURES.iter().find(|(_, key)| is_used(key)) {
        Some((feature, _)) => Err(lacking(feature, "writing rows to")),
        None => Ok(()),
    }
}

/// Fails if a column may be named by an expression that we cannot rewrite, and is about to lose its name.
pub(super) fn check_names_may_change(columns: &[Column]) -> Result<()> {
    for (feature, key) in [("generatedColumns", GENERATION), ("invariants", INVARIANT)] {
        if columns
            .iter()
            .any(|column| column.metadata.contains_key(key))
        {
            return Err(lacking(feature, "renaming or dropping a column of"));
        }
    }
    Ok(())
}

/// Whether a property is `true`.
pub(super) fn is_on(metadata: &Metadata, key: &str) -> bool {
    let value = metadata.configuration.get(key);
    value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Whether older files have the column in a narrower type.
pub(super) fn is_widened(column: &Column) -> bool {
    column.metadata.contains_key("delta.typeChanges")
}

/// The column mapping that the properties ask for.
pub(super) fn wanted_mapping(metadata: &Metadata) -> Result<Mapping> {
    let mode = metadata.configuration.get(MAPPING_MODE);
    match mode.map(|mode| mode.to_lowercase()).as_deref() {
        None | Some("none") => Ok(Mapping::None),
        Some("name") => Ok(Mapping::Name),
        Some("id") => Ok(Mapping::Id),
        Some(other) => Err(Error::refused(format!(
            "{MAPPING_MODE} is {other}, and must be none, name or id"
        ))),
    }
}

/// The column mapping that is in force. Without the feature, the property means nothing.
pub(super) fn mapping(protocol: &Protocol, metadata: &Metadata) -> Result<Mapping> {
    if protocol.min_reader_version == 2 || of(protocol).contains("columnMapping") {
        wanted_mapping(metadata)
    } else {
        Ok(Mapping::None)
    }
}

/// A property's name in Delta's own letter case. It fails for one of Delta's that a statement may not set.
pub(super) fn settable_property(key: &str) -> Result<String> {
    let folded = key.to_lowercase();
    if folded.starts_with(CONSTRAINT) {
        return Ok(folded);
    }
    match SETTABLE
        .iter()
        .find(|known| known.eq_ignore_ascii_case(key))
    {
        Some(known) => Ok((*known).to_owned()),
        None if folded.starts_with("delta.") => Err(Error::refused(format!(
            "fatwood cannot set or unset the property {key}"
        ))),
        None => Ok(key.to_owned()),
    }
}

/// The new value of a property as the log keeps it. A version of the protocol is not kept, since that follows
/// from the features that the table uses.
pub(super) fn stored_value(key: &str, value: &str) -> Result<Option<String>> {
    if ["delta.minReaderVersion", "delta.minWriterVersion"].contains(&key) {
        return Ok(None);
    }
    let invalid = || Error::refused(format!("'{value}' is no value of the property {key}"));
    let is_known_to_kernel = key.starts_with("delta.") && !key.starts_with(CONSTRAINT);
    if is_known_to_kernel && key.ends_with("RetentionDuration") {
        let length = retention::parse(value).ok_or_else(invalid)?;
        return Ok(Some(retention::spell(length)));
    }
    let parsed = TableProperties::from([(key, value)]);
    if is_known_to_kernel && !parsed.unknown_properties.is_empty() {
        return Err(invalid());
    }
    Ok(Some(value.to_owned()))
}

/// The features that a protocol lists or implies.
fn of(protocol: &Protocol) -> BTreeSet<&str> {
    if let Some(features) = &protocol.writer_features {
        return features.iter().map(String::as_str).collect();
    }
    let mut implied = BTreeSet::new();
    for (name, since) in IMPLIED {
        if since <= protocol.min_writer_version {
            implied.insert(name);
        }
    }
    if protocol.min_reader_version < 2 {
        implied.remove("columnMapping");
    }
    implied
}

/// The features that a table with this metadata uses.
fn needed(metadata: &Metadata) -> Result<BTreeSet<&'static str>> {
    let mut columns = schema::parse(&metadata.schema_string)?;
    let has_required = columns.iter().any(|column| !column.nullable);
    // Without their names and metadata, only types are left as text.
    schema::visit_all(&mut columns, &mut |column| {
        column.name.clear();
        column.metadata.clear();
    });
    let types = schema::to_text(&columns)?;

    let mut keys = metadata.configuration.keys();
    let uses = [
        ("appendOnly", is_on(metadata, APPEND_ONLY)),
        ("changeDataFeed", is_on(metadata, CHANGE_FEED)),
        (
            "checkConstraints",
            keys.any(|key| key.starts_with(CONSTRAINT)),
        ),
        ("columnMapping", wanted_mapping(metadata)? != Mapping::None),
        ("deletionVectors", is_on(metadata, DELETION_VECTORS)),
        ("invariants", has_required),
        ("timestampNtz", types.contains("\"timestamp_ntz\"")),
        ("variantType", types.contains("\"variant\"")),
    ];
    Ok(uses
        .into_iter()
        .filter_map(|(name, is_used)| is_used.then_some(name))
        .collect())
}

/// The least protocol that has all of the `old` one, and all that `metadata` uses.
pub(super) fn protocol_for(old: Option<&Protocol>, metadata: &Metadata) -> Result<Protocol> {
    let mut protocol = old.cloned().unwrap_or(Protocol {
        min_reader_version: 1,
        min_writer_version: 2,
        reader_features: None,
        writer_features: None,
    });
    let present = BTreeSet::from_iter(of(&protocol).into_iter().map(str::to_owned));
    let mut missing = needed(metadata)?;
    missing
        .retain(|name| !present.contains(*name) && !present.contains(&format!("{name}-preview")));
    if missing.is_empty() {
        return Ok(protocol);
    }

    let since = |name: &&str| Some(IMPLIED.iter().find(|(known, _)| known == name)?.1);
    let versions: Option<Vec<u32>> = missing.iter().map(since).collect();
    if let (Some(versions), None) = (versions, &protocol.writer_features) {
        protocol.min_writer_version = versions
            .into_iter()
            .fold(protocol.min_writer_version, u32::max);
        if missing.contains("columnMapping") {
            protocol.min_reader_version = 2;
        }
        return Ok(protocol);
    }

    let mut all = present;
    all.extend(missing.into_iter().map(str::to_owned));
    let for_readers = all
        .iter()
        .filter(|name| FOR_READERS.contains(&name.as_str()));
    let for_readers = BTreeSet::from_iter(for_readers.cloned());
    if !for_readers.is_empty() {
        protocol.min_reader_version = LISTING_READER;
        protocol.reader_features = Some(for_readers);
    }
    protocol.min_writer_version = LISTING_WRITER;
    protocol.writer_features = Some(all);
    Ok(protocol)
}
