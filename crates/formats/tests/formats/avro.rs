//! Avro files, made here byte by byte from the specification.

use crate::{
    folder::{Folder, Rows},
    split_law::check,
};

const SYNC: &[u8; 16] = b"0123456789abcdef";
const SCHEMA: &str = concat!(
    r#"{"type":"record","name":"r","fields":["#,
    r#"{"name":"id","type":"long"},{"name":"wood","type":["null","string"]}]}"#
);

/// Avro's `long`, a zigzag varint, for a number that needs at most two bytes.
fn long(number: usize) -> Vec<u8> {
    match 2 * number {
        zigzag @ ..128 => vec![zigzag as u8],
        zigzag => vec![zigzag as u8 | 0x80, (zigzag >> 7) as u8],
    }
}

/// Avro's `bytes`: the length, and then the content.
fn bytes(content: &[u8]) -> Vec<u8> {
    [&long(content.len()), content].concat()
}

/// An Avro file, and what it holds.
pub struct Container {
    pub file: Vec<u8>,
    /// The offsets at which the header and each block end.
    ends: Vec<usize>,
    rows: Rows,
}

/// A file of four blocks, each compressed by `pack`, whose header names `codec`.
pub fn container(codec: &str, pack: fn(&[u8]) -> Vec<u8>) -> Container {
    let metadata = ["avro.schema", SCHEMA, "avro.codec", codec]
        .map(|text| bytes(text.as_bytes()))
        .concat();
    let mut file = [&b"Obj\x01"[..], &long(2), &metadata, &long(0), SYNC].concat();
    let mut ends = vec![file.len()];
    let mut rows = Rows::new();
    for count in [2, 1, 0, 3] {
        let mut block = Vec::new();
        for id in rows.len()..rows.len() + count {
            let wood = "é".repeat(id);
            block.extend(long(id));
            // A union's value starts with the number of its branch.
            if id == 0 {
                block.extend(long(0));
            } else {
                block.extend(long(1));
                block.extend(bytes(wood.as_bytes()));
            }
            rows.push(vec![id.to_string(), wood]);
        }
        file.extend([&long(count), &bytes(&pack(&block)), &SYNC[..]].concat());
        ends.push(file.len());
    }
    Container { file, ends, rows }
}

#[test]
fn the_split_law_holds_with_each_codec() {
    let snappy = |block: &[u8]| {
        [
            snap::raw::Encoder::new().compress_vec(block).unwrap(),
            crc32fast::hash(block).to_be_bytes().into(),
        ]
        .concat()
    };
    let zstd = |block: &[u8]| zstd::encode_all(block, 1).unwrap();
    for Container { file, rows, .. } in [
        container("null", <[u8]>::to_vec),
        container("snappy", snappy),
        container("zstandard", zstd),
    ] {
        check("a.avro", &file, &rows);
    }
}

#[test]
fn a_file_that_is_cut_inside_a_block_is_an_error() {
    let Container { file, ends, .. } = container("null", <[u8]>::to_vec);
    for length in (1..file.len()).filter(|length| !ends.contains(length)) {
        assert!(
            Folder::with(&[("a.avro", &file[..length])])
                .table("a.avro")
                .is_err(),
            "at {length}"
        );
    }
}

/// The table of a file that has one field of this type, and one block of `count` records.
fn table_of(field_type: &str, notes: &[(&str, &str)], count: usize, block: &[u8]) -> String {
    let schema =
        format!(r#"{{"type":"record","name":"r","fields":[{{"name":"v","type":{field_type}}}]}}"#);
    let mut file = [&b"Obj\x01"[..], &long(1 + notes.len())].concat();
    for (key, value) in [("avro.schema", &*schema)].iter().chain(notes) {
        file.extend([bytes(key.as_bytes()), bytes(value.as_bytes())].concat());
    }
    file.extend([&long(0), &SYNC[..], &long(count), &bytes(block), SYNC].concat());
    Folder::with(&[("a.avro", file)]).table("a.avro").unwrap()
}

#[test]
fn a_union_is_its_wider_number_or_else_a_struct() {
    let numbers = [long(0), long(7), long(1), long(8)].concat();
    assert_eq!(
        table_of(r#"["int","long"]"#, &[], 2, &numbers),
        "v BIGINT|7|8"
    );
    let mixed = [long(0), long(7), long(1), bytes(b"oak")].concat();
    assert_eq!(
        table_of(r#"["int","string"]"#, &[], 2, &mixed),
        "v STRUCT<member0: INT, member1: STRING>|{member0: 7, member1: }|{member0: , member1: oak}"
    );
}

#[test]
fn a_uuid_is_text() {
    let uuid = "123e4567-e89b-12d3-a456-426614174000";
    let found = table_of(
        r#"{"type":"string","logicalType":"uuid"}"#,
        &[],
        1,
        &bytes(uuid.as_bytes()),
    );
    assert_eq!(found, format!("v STRING|{uuid}"));
}

#[test]
fn a_date_in_sparks_legacy_calendar_keeps_its_fields() {
    // 4 October 1582, the last Julian day, is day -141,428. These bytes are that number's zigzag
    // varint.
    let day = [0xE7, 0xA1, 0x11];
    let date = r#"{"type":"int","logicalType":"date"}"#;
    assert_eq!(
        table_of(date, &[("org.apache.spark.version", "2.4.8")], 1, &day),
        "v DATE|1582-10-04"
    );
    assert_eq!(
        table_of(date, &[("org.apache.spark.version", "3.5.0")], 1, &day),
        "v DATE|1582-10-14"
    );
}
