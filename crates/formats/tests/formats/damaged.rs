//! A damaged or ambiguous file is an error that names its cause and its place, however it is split.

use std::{fs, io::Write, sync::Arc, thread, time::Duration};

use fatwood_formats::Scan;

use crate::folder::{Folder, gzip, rows};

#[test]
fn each_error_names_its_place() {
    let rows = "1,oak\n".repeat(20);
    let packed = gzip(&format!("id,wood\n{rows}"));
    let cases: [(&str, Vec<u8>, &str); 9] = [
        (
            "a.csv",
            format!("id,wood\n{rows}2,elm,extra\n{rows}").into(),
            "a.csv, line 22: expected 2 fields",
        ),
        (
            "a.csv",
            format!("id,wood\n1,\"two\nlines\"\n{rows}2\n").into(),
            "a.csv, line 24: expected 2 fields",
        ),
        (
            "a.csv",
            format!("id,wood\n{rows}2,\"elm\n{rows}").into(),
            "a.csv, line 22: a quote opens here",
        ),
        (
            "a.csv",
            b"id,wood\n1,oak\n2,\xe9lm\n".into(),
            "a.csv, line 3: the text is not valid UTF-8",
        ),
        (
            "a.csv",
            "day\n01/02/2024\n".into(),
            "a.csv, line 2: '01/02/2024' in column day could be day first",
        ),
        (
            "a.csv.gz",
            packed[..packed.len() - 12].into(),
            "a.csv.gz: the file is truncated",
        ),
        (
            "a.jsonl",
            "{\"id\":1}\n{\"id\":2\n".into(),
            "a.jsonl, line 2: the JSON record is truncated",
        ),
        (
            "a.json",
            "[{\"id\":1},\n".into(),
            "its array is never closed",
        ),
        (
            "a.parquet",
            "PAR1 and no more".into(),
            "a.parquet: the file is truncated, corrupt or not Parquet",
        ),
    ];
    for (name, content, expected) in cases {
        let message = Folder::with(&[(name, content)])
            .table(name)
            .unwrap_err()
            .to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_file_that_changes_after_it_was_listed_is_not_mixed() {
    let folder = Folder::with(&[("a.csv", "id\n1\n2\n")]);
    let input = folder.open("a.csv").unwrap();
    fs::write(folder.path("a.csv"), "id\n3\n").unwrap();
    let error = rows(&input, 100, &Scan::default()).unwrap_err();
    assert!(error.to_string().contains("changed"), "{error}");
}

#[test]
fn a_longer_file_in_the_place_of_a_listed_one_is_not_taken_for_growth() {
    let folder = Folder::with(&[("a.csv", "id\n1\n2\n")]);
    let input = folder.open("a.csv").unwrap();
    // A file's times are those of the kernel's last tick.
    thread::sleep(Duration::from_millis(20));
    fs::remove_file(folder.path("a.csv")).unwrap();
    fs::write(folder.path("a.csv"), "id\n3\n4\n5\n").unwrap();
    let error = rows(&input, 100, &Scan::default()).unwrap_err();
    assert!(error.to_string().contains("changed"), "{error}");
}

#[test]
fn a_file_that_has_grown_is_read_up_to_its_listed_size() {
    let folder = Folder::with(&[("a.csv", "id\n1\n2\n")]);
    let input = folder.open("a.csv").unwrap();
    let mut file = fs::File::options()
        .append(true)
        .open(folder.path("a.csv"))
        .unwrap();
    file.write_all(b"3\n").unwrap();
    assert_eq!(rows(&input, 100, &Scan::default()).unwrap(), [["1"], ["2"]]);
}

#[test]
fn a_file_that_is_rewritten_in_place_is_not_taken_for_growth() {
    let folder = Folder::with(&[("a.csv", "id\n1\n2\n")]);
    let input = folder.open("a.csv").unwrap();
    fs::write(folder.path("a.csv"), "id\n3\n4\n5\n").unwrap();
    let error = rows(&input, 100, &Scan::default()).unwrap_err();
    assert!(error.to_string().contains("changed"), "{error}");
}

#[test]
fn an_arrow_stream_that_is_cut_anywhere_is_an_error() {
    let numbers = Arc::new(arrow_array::Int32Array::from(vec![1, 2]));
    let batch = arrow_array::RecordBatch::try_from_iter([("n", numbers as _)]).unwrap();
    let mut writer = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    writer.write(&batch).unwrap();
    let stream = writer.into_inner().unwrap();
    assert_eq!(
        Folder::with(&[("a.arrow", &stream)])
            .table("a.arrow")
            .unwrap(),
        "n INT|1|2|1|2"
    );
    for length in 1..stream.len() {
        assert!(
            Folder::with(&[("a.arrow", &stream[..length])])
                .table("a.arrow")
                .is_err(),
            "at {length}"
        );
    }
}
