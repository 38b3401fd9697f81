//! Which files a path names, and how they become splits.

use fatwood_formats::{Depth, Files, Registry};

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
    for (path, expected) in [
        ("in", "|1|2"),
        ("in/*.csv", "|1"),
        ("**/*.csv", "|1|2"),
        ("in/*/b*", "|2"),
    ] {
        assert_eq!(folder.table(path).unwrap(), format!("n BIGINT{expected}"));
    }
    for (path, expected) in [
        ("out", "no such file"),
        ("in/*.tsv", "no file matches"),
        ("", "different formats"),
    ] {
        let message = folder.table(path).unwrap_err().to_string();
        assert!(message.contains(expected), "{path}");
    }
}

#[test]
fn links_back_to_a_folder_are_not_followed_again() {
    let folder = Folder::with(&[("in/a.csv", "n\n1\n"), ("in/deep/b.csv", "n\n2\n")]);
    for (link, target) in [("in/x", "."), ("in/y", "."), ("in/deep/up", "..")] {
        std::os::unix::fs::symlink(target, folder.path(link)).unwrap();
    }
    for path in ["in", "in/**/*.csv"] {
        assert_eq!(folder.table(path).unwrap(), "n BIGINT|1|2");
    }
}

#[test]
fn large_files_are_cut_and_small_ones_packed() {
    let large = "line\n".repeat(50_000);
    let packed = gzip("line\n").repeat(10_000);
    let folder = Folder::with(&[
        ("1.txt", &b"a"[..]),
        ("2.txt", b"b"),
        ("3.txt", large.as_bytes()),
        ("4.txt.gz", &packed),
    ]);
    let splits = folder.open("").unwrap().splits(100_000).unwrap();
    let shapes: Vec<_> = splits
        .iter()
        .map(|split| (split.ranges.len(), split.size()))
        .collect();
    assert_eq!(
        shapes,
        [
            (2, 2),
            (1, 83_333),
            (1, 83_333),
            (1, 83_334),
            (1, packed.len() as u64)
        ]
    );
}

#[test]
fn partition_folders_are_typed_columns() {
    let folder = Folder::with(&[
        ("in/year=2024/zip=0150/city=a%2Fb/1.csv", "n\n1\n"),
        (
            "in/year=__HIVE_DEFAULT_PARTITION__/zip=7/city=x y/1.csv",
            "n\n2\n",
        ),
    ]);
    assert_eq!(
        folder.table("in").unwrap(),
        "n BIGINT,year BIGINT,zip STRING,city STRING|1,2024,0150,a/b|2,,7,x y"
    );
}

#[test]
fn tables_with_logs_of_their_own_are_refused_by_name() {
    for (log, kind) in [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/x", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ] {
        let folder = Folder::with(&[(&format!("t/{log}"), "{}"), ("t/a.csv", "n\n1\n")]);
        assert!(folder.table("t").unwrap_err().to_string().contains(kind));
    }
}

/// The record of a commit that removes every part stands, and has not been carried out.
#[test]
fn partitions_that_were_put_off_are_not_taken_for_empty_once_the_folder_is_being_removed() {
    let parts = ["k=1/a.csv", "k=2/a.csv", "k=3/a.csv"];
    let folder = Folder::with(&[
        ("_SUCCESS", ""),
        (parts[0], "n\n1\n"),
        (parts[1], "n\n2\n"),
        (parts[2], "n\n3\n"),
    ]);
    let files = Files::new(folder.path(""));
    let input = files
        .open_with_defaults(&Registry::default(), &Files::default(), Depth::SomeFiles)
        .unwrap();

    let removed = parts.map(|part| format!(r#""{part}":null"#)).join(",");
    let record = format!(r#"{{"fatwood":2,"add":[],"remove":{{{removed}}},"is_last":true}}"#);
    std::fs::create_dir(folder.path("_fatwood")).unwrap();
    std::fs::write(folder.path("_fatwood/jobjobjobjob-0.0.claim"), "").unwrap();
    std::fs::write(folder.path("_fatwood/jobjobjobjob-0.0.outcome"), record).unwrap();
    let error = input.narrowed(None).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("overwritten while it was being listed"),
        "{error}"
    );
}

#[test]
fn only_the_files_that_a_spark_stream_has_committed_are_read() {
    let entry = |name: &str| {
        format!(r#"{{"path":"file:///elsewhere/out/{name}","size":4,"action":"add"}}"#)
    };
    let folder = Folder::with(&[
        (
            "out/_spark_metadata/0",
            format!("v1\n{}", entry("part-a.csv")),
        ),
        (
            "out/_spark_metadata/1",
            format!("v1\n{}", entry("part-c.csv")),
        ),
        ("out/part-a.csv", "n\n1\n".into()),
        ("out/part-b.csv", "n\n2\n".into()),
        ("out/part-c.csv", "n\n3\n".into()),
    ]);
    assert_eq!(folder.table("out").unwrap(), "n BIGINT|1|3");
}
