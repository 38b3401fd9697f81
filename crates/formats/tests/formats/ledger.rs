//! An output folder of version 1. It is spelled out here, and must be read for ever.

use std::{fs, io::Write, os::unix::fs::MetadataExt};

use fatwood_formats::{
    Result,
    internal::{Destination, Mode, StagedOutput},
};

use crate::folder::Folder;

/// A folder with the output `out` in version 1. Only the files with the rows 1 and 4 are live.
fn version_1() -> Folder {
    let folder = Folder::with(&[
        ("out/_pending/killed", ""),
        ("out/part-00000-done-a.csv", "n\n1\n"),
        ("out/part-00000-done-loser.csv", "n\n2\n"),
        ("out/part-00000-killed-a.csv", "n\n3\n"),
        ("out/theirs.csv", "n\n4\n"),
        ("out/old.csv", "n\n5\n"),
    ]);
    let old = fs::metadata(folder.path("out/old.csv")).unwrap();
    let version = format!(
        "{}-{}-{}.{}",
        old.ino(),
        old.len(),
        old.mtime(),
        old.mtime_nsec()
    );
    let success = concat!(
        r#"{"fatwood":1,"files":["part-00000-done-a.csv"],"jobs":["done"],"#,
        r#""replaced":{"old.csv":"OLD","theirs.csv":"1-4-0.0"}}"#
    );
    fs::write(
        folder.path("out/_SUCCESS"),
        success.replace("OLD", &version),
    )
    .unwrap();
    folder
}

/// Commits one part, with the row 6, to `out`.
fn write_part(folder: &Folder, mode: Mode) -> Result<()> {
    let destination = Destination {
        path: folder.path("out/"),
        mode,
        ..Destination::default()
    };
    let output = StagedOutput::create(destination, "csv", None)?;
    let mut part = output.writer().open(1, "")?;
    part.write_all(b"n\n6\n")?;
    output.commit(vec![part.finish()?])
}

#[test]
fn only_the_committed_parts_of_version_1_are_read_and_more_can_be_appended() {
    let folder = version_1();
    assert_eq!(folder.table("out").unwrap(), "n BIGINT|1|4");
    write_part(&folder, Mode::Append).unwrap();
    assert_eq!(folder.table("out").unwrap(), "n BIGINT|1|6|4");
    assert_eq!(fs::read(folder.path("out/_SUCCESS")).unwrap(), b"");
    // The replaced file is deleted, and the two whose names are not quite those of parts are kept.
    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), 4);
    assert_eq!(
        fs::read_dir(folder.path("_set-aside/out")).unwrap().count(),
        2
    );
}

#[test]
fn a_newer_version_is_neither_read_nor_changed() {
    let folder = Folder::with(&[
        ("out/_SUCCESS", r#"{"fatwood":3}"#),
        ("out/part-00000-new-a.csv", "n\n1\n"),
    ]);
    let errors = [
        write_part(&folder, Mode::Append).unwrap_err(),
        write_part(&folder, Mode::Overwrite).unwrap_err(),
        folder.table("out").unwrap_err(),
    ];
    for error in errors {
        assert!(
            error
                .to_string()
                .contains("this output has version 3; upgrade fatwood"),
            "{error}"
        );
    }
    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), 2);
}
