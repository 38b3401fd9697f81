//! Older snapshots, by id, name and time.

use serde_json::json;

use crate::{
    reading::{assert_fails, lines, open, rows},
    table::{Table, field, ids, woods},
};

/// A table of two snapshots, whose column `wood` came with the second.
fn evolved() -> Table {
    let mut table = Table::new(&[field(1, "id", "long")]);
    let first = table.data(vec![ids([1])]);
    table.commit(0, &[first]);
    table.evolve(&[field(1, "id", "long"), field(2, "wood", "string")]);
    table.metadata["refs"] = json!({
        "audit": {"snapshot-id": 1, "type": "tag"},
        "trial": {"snapshot-id": 1, "type": "branch"},
    });
    let second = table.data(vec![ids([2]), woods(&[Some("oak")])]);
    table.commit(0, &[second]);
    table
}

#[test]
fn a_snapshot_has_its_own_schema_and_a_branch_the_tables() {
    let table = evolved();
    let latest = &["1 null", "2 oak"][..];
    for (option, value, expected) in [
        ("versionAsOf", "1", &["1"][..]),
        ("versionAsOf", "audit", &["1"]),
        ("versionAsOf", "trial", &["1 null"]),
        ("versionAsOf", "main", latest),
        ("snapshot-id", "1", &["1"]),
        ("tag", "audit", &["1"]),
        ("branch", "trial", &["1 null"]),
        ("as-of-timestamp", "1999", &["1"]),
        ("as-of-timestamp", "2000", latest),
        ("timestampAsOf", "1970-01-01T01:00:01.5+01:00", &["1"]),
        ("timestampAsOf", "1970-01-01 00:00:01", &["1"]),
        ("timestampAsOf", "1970-01-02", latest),
    ] {
        assert_eq!(
            rows(&table.files().option(option, value)),
            expected,
            "{value}"
        );
    }
}

#[test]
fn what_the_table_lacks_is_named() {
    let table = evolved();
    for (option, value, words) in [
        ("versionAsOf", "3", "no snapshot 3"),
        ("versionAsOf", "old", "it has main, audit, trial"),
        (
            "timestampAsOf",
            "1970-01-01",
            "starts at 1970-01-01 00:00:01 UTC",
        ),
        ("timestampAsOf", "noon", "timestampAsOf=noon is invalid"),
    ] {
        assert_fails(&table.files().option(option, value), words);
    }
    let both = table
        .files()
        .option("tag", "audit")
        .option("snapshot-id", 1);
    assert_fails(&both, "only one");
}

#[test]
fn a_rollback_shows_in_times_and_in_the_history() {
    let mut table = evolved();
    table.metadata["current-snapshot-id"] = 1.into();
    let log = table.metadata["snapshot-log"].as_array_mut().unwrap();
    log.push(json!({"snapshot-id": 1, "timestamp-ms": 3000}));
    table.save();
    assert_eq!(rows(&table.files().option("as-of-timestamp", 3500)), ["1"]);

    let input = open(&table.files()).unwrap();
    let history = input.snapshot().unwrap().history().unwrap();
    let expected = [
        "2 1970-01-01T00:00:02Z append 1 false {operation: append}",
        "1 1970-01-01T00:00:01Z append null true {operation: append}",
    ];
    assert_eq!(lines(&[history]), expected);
}
