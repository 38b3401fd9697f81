//! What cannot be read is refused by name.

use std::fs;

use serde_json::json;

use crate::{
    reading::assert_fails,
    table::{Table, field, ids, with},
};

#[test]
fn features_of_the_table() {
    let encrypted = json!({"properties": {"encryption.key-id": "k"}});
    for (change, words) in [
        (
            json!({"format-version": 3, "schemas": 0}),
            "format version 3",
        ),
        (encrypted, "encryption"),
        (json!({"current-schema-id": 9}), "lacks the schema 9"),
        (
            json!({"snapshots": 7}),
            "v1.metadata.json: this is not Iceberg metadata",
        ),
    ] {
        let mut table = Table::simple();
        table.metadata = with(table.metadata.clone(), change);
        table.save();
        assert_fails(&table.files(), words);
    }
}

#[test]
fn features_of_a_column() {
    let mut deep = json!("int");
    for id in 3..200 {
        deep = json!({"type": "list", "element-id": id, "element": deep});
    }
    for (column, words) in [
        (
            field(2, "b", "variant"),
            "column b has the Iceberg type variant",
        ),
        (field(2, "b", "decimal(39,0)"), "type decimal(39,0)"),
        (
            with(field(2, "b", "int"), json!({"initial-default": 0})),
            "default values",
        ),
        (field(2, "A", "int"), "differ only in case"),
        (field(2, "b", deep), "recursion limit"),
    ] {
        let mut table = Table::new(&[field(1, "a", "int"), column]);
        table.save();
        assert_fails(&table.files(), words);
    }
}

#[test]
fn features_of_a_file() {
    for (change, words) in [
        (json!({"file_format": "orc"}), "ORC files"),
        (json!({"file_format": "AVRO"}), "AVRO files"),
        (
            json!({"file_format": "PUFFIN", "content": 1}),
            "deletion vectors",
        ),
        (json!({"key_metadata": [1]}), "encryption"),
        (
            json!({"record_count": -1}),
            "record_count is missing or invalid",
        ),
        (json!({"content": 2}), "names no column"),
    ] {
        let mut table = Table::simple();
        let file = with(table.data(vec![ids([1])]), change);
        table.commit(0, &[file]);
        assert_fails(&table.files(), words);
    }
}

#[test]
fn a_manifest_that_has_lost_its_end() {
    let mut table = Table::simple();
    let files = [table.data(vec![ids([1])]), table.data(vec![ids([2])])];
    table.commit(0, &files);
    let url = table.manifests[0]["manifest_path"].as_str().unwrap();
    let path = url.strip_prefix("file:").unwrap();
    let content = fs::read(path).unwrap();

    // The second cut leaves a valid file of the first block.
    let first_block_end = content[..content.len() - 1]
        .windows(16)
        .rposition(|window| content.ends_with(window))
        .unwrap();
    for length in [content.len() - 5, first_block_end + 16] {
        fs::write(path, &content[..length]).unwrap();
        assert_fails(&table.files(), path);
    }
}
