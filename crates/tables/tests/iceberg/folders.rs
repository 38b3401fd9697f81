//! Which metadata is read, and where the files are found.

use std::{fs, io::Write};

use fatwood_formats::Files;
use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use crate::{
    reading::{assert_fails, rows},
    table::{Table, field, ids},
};

/// A table whose version `n` has the rows 1 to `n`.
fn with_versions(count: i64) -> Table {
    let mut table = Table::new(&[field(1, "id", "long")]);
    for id in 1..=count {
        let file = table.data(vec![ids([id])]);
        table.commit(0, &[file]);
    }
    table
}

fn hint(table: &Table, text: &str) {
    fs::write(format!("{}/metadata/version-hint.text", table.root), text).unwrap();
}

/// Gives a version's metadata the name that a catalog would.
fn rename_as_catalog(table: &Table, version: u32) -> String {
    let folder = format!("{}/metadata", table.root);
    let path = format!("{folder}/0000{version}-abc.metadata.json");
    fs::rename(format!("{folder}/v{version}.metadata.json"), &path).unwrap();
    path
}

#[test]
fn the_last_committed_version_is_read_though_the_hint_lags() {
    let table = with_versions(11);
    assert_eq!(rows(&table.files()).len(), 11);
    hint(&table, "9\n");
    assert_eq!(rows(&table.files()).len(), 11);
    hint(&table, "12");
    assert_fails(&table.files(), "version-hint.text says \"12\"");
}

#[test]
fn the_folder_of_a_catalogs_table_is_not_guessed_at() {
    let table = with_versions(2);
    let first = rename_as_catalog(&table, 1);
    assert_fails(&table.files(), "does not say which");
    let second = rename_as_catalog(&table, 2);
    let message = assert_fails(&table.files(), "does not say which");
    assert!(
        message.ends_with(&format!("{second}\n  {first}")),
        "{message}"
    );

    assert_eq!(rows(&Files::new(&first)), ["1"]);
    let url = format!("file://{}", second.replace('%', "%25").replace(' ', "%20"));
    assert_eq!(rows(&Files::new(url)), ["1", "2"]);

    for text in ["2", "00002-abc", "00002-abc.metadata.json"] {
        hint(&table, text);
        assert_eq!(rows(&table.files()), ["1", "2"]);
    }
    hint(&table, "00001-abc");
    assert_fails(&table.files(), "does not say which");
}

#[test]
fn metadata_may_be_compressed() {
    for name in ["v2.gz.metadata.json", "v2.metadata.json.gz"] {
        let table = with_versions(2);
        let plain = format!("{}/metadata/v2.metadata.json", table.root);
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&fs::read(&plain).unwrap()).unwrap();
        fs::remove_file(plain).unwrap();
        let path = format!("{}/metadata/{name}", table.root);
        fs::write(&path, encoder.finish().unwrap()).unwrap();

        assert_eq!(rows(&table.files()), ["1", "2"]);
        assert_eq!(rows(&Files::new(path)), ["1", "2"]);
    }
}

#[test]
fn a_moved_table_is_read_where_it_lies_with_its_deletes() {
    let mut table = with_versions(0);
    let data = table.data(vec![ids([1, 2])]);
    let deletes = table.position_deletes(&[(&data, 0)]);
    table.commit(0, &[data, deletes]);

    // A copy of the metadata alone still names the table's files.
    let copy = format!("{} copy/metadata", table.root);
    fs::create_dir_all(&copy).unwrap();
    let copy = format!("{copy}/v1.metadata.json");
    fs::write(&copy, table.metadata.to_string()).unwrap();
    assert_eq!(rows(&Files::new(copy)), ["2"]);

    let moved = format!("{} moved", table.root);
    fs::rename(&table.root, &moved).unwrap();
    assert_eq!(rows(&Files::new(moved)), ["2"]);
}

#[test]
fn the_earliest_layout_of_version_1_is_read() {
    let mut table = with_versions(1);
    table.metadata = json!({
        "format-version": 1,
        "location": table.root,
        "schema": {"type": "struct", "fields": [field(1, "id", "long")]},
        "partition-spec": [],
        "current-snapshot-id": 5,
        "snapshots": [
            {"snapshot-id": 5, "timestamp-ms": 0, "manifests": [table.manifests[0]["manifest_path"]]},
        ],
    });
    table.save();
    assert_eq!(rows(&table.files()), ["1"]);
}
