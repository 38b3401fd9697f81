//! Which files a path names, and how they become splits.

use crate::folder::Folder;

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
    let folder = Folder::with(&[("1.txt", "a"), ("2.txt", "b"), ("3.txt", &large), ("4.txt.gz", &large)]);
    let splits = folder.open("").unwrap().splits(100_000).unwrap();
    let shapes: Vec<_> = splits.iter().map(|split| (split.ranges.len(), split.size())).collect();
    assert_eq!(shapes, [(2, 2), (1, 83_333), (1, 83_333), (1, 83_334), (1, 250_000)]);
}
