//! Which files a path names, and how they become splits.

use crate::folder::{Folder, gzip};

#[test]
fn folders_and_globs_skip_what_is_not_data() {
    let folder = Folder::with(&[
        ("in/a.csv", "n\n1\n"),
        ("in/deep/b #2.csv", "n\n2\n"),
        ("in/.a.csv.crc", "x"),
        ("in/_SUCCESS", ""),
        ("in/_temporary/c.csv", "n\n3\n"),
        ("in/d.csv.tmp", "n\n4\n"),
        ("notes.txt", "x"),
    ]);
    for (path, expected) in [("in", "|1|2"), ("in/*.csv", "|1"), ("**/*.csv", "|1|2"), ("in/*/b*", "|2")] {
        assert_eq!(folder.table(path).unwrap(), format!("n BIGINT{expected}"));
    }
    for (path, expected) in [("out", "no such file"), ("in/*.tsv", "no file matches"), ("", "different formats")] {
        assert!(folder.table(path).unwrap_err().to_string().contains(expected), "{path}");
    }
}

#[test]
fn large_files_are_cut_and_small_ones_packed() {
    let large = "line\n".repeat(50_000);
    let packed = gzip("line\n").repeat(10_000);
    let folder =
        Folder::with(&[("1.txt", &b"a"[..]), ("2.txt", b"b"), ("3.txt", large.as_bytes()), ("4.txt.gz", &packed)]);
    let splits = folder.open("").unwrap().splits(100_000).unwrap();
    let shapes: Vec<_> = splits.iter().map(|split| (split.ranges.len(), split.size())).collect();
    assert_eq!(shapes, [(2, 2), (1, 83_333), (1, 83_333), (1, 83_334), (1, packed.len() as u64)]);
}

#[test]
fn partition_folders_are_typed_columns() {
    let folder = Folder::with(&[
        ("in/year=2024/zip=0150/city=a%2Fb/1.csv", "n\n1\n"),
        ("in/year=__HIVE_DEFAULT_PARTITION__/zip=7/city=x y/1.csv", "n\n2\n"),
    ]);
    assert_eq!(folder.table("in").unwrap(), "n BIGINT,year BIGINT,zip STRING,city STRING|1,2024,0150,a/b|2,,7,x y");
}

#[test]
fn tables_with_logs_of_their_own_are_refused_by_name() {
    for (log, kind) in [("_delta_log/0.json", "Delta"), (".hoodie/x", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")]
    {
        let folder = Folder::with(&[(&format!("t/{log}"), "{}"), ("t/a.csv", "n\n1\n")]);
        assert!(folder.table("t").unwrap_err().to_string().contains(kind));
    }
}
