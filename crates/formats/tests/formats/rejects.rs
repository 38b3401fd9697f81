//! The rejects file lists what the last run has skipped, and nothing else is replaced or removed in
//! its name.

use std::fs;

use fatwood_formats::{
    Result, Scan,
    internal::{Notebook, Notes, Piece},
};

use crate::folder::Folder;

/// A folder with `good.csv`, and `bad.csv`, whose last line is `with_fault`. Its rejects file is
/// `bad.jsonl`.
fn folder(with_fault: &str) -> Folder {
    let folder = Folder::with(&[
        ("good.csv", "a,b\n1,2\n"),
        ("bad.csv", &format!("a,b\n1,2\n3,4\n{with_fault}\n")),
    ]);
    let rejects = folder.path("bad.jsonl");
    folder.option("rejects", &rejects)
}

/// Reads the file `name` as one job of `run`, and publishes what the job has noted.
fn read(folder: &Folder, name: &str, run: &mut Notes) -> Result<()> {
    let input = folder.open(name)?;
    let notebook = Notebook::default();
    for split in input.splits(u64::MAX)? {
        let piece = Piece {
            input: input.reading().clone(),
            split,
            notebook: Some(notebook.clone()),
        };
        for batch in piece.read(&Scan::default()) {
            batch?;
        }
    }
    run.publish(vec![notebook.take()])?;
    Ok(())
}

#[test]
fn it_outlasts_its_own_run_and_a_look_at_it_but_not_a_clean_run() {
    let folder = folder("5");
    let mut first = Notes::default();
    let exists = || fs::exists(folder.path("bad.jsonl")).unwrap();
    for name in ["good.csv", "bad.csv", "good.csv"] {
        read(&folder, name, &mut first).unwrap();
    }
    read(&folder, "bad.jsonl", &mut Notes::default()).unwrap();
    assert!(exists());
    read(&folder, "good.csv", &mut Notes::default()).unwrap();
    assert!(!exists());
}

#[test]
fn one_that_starts_with_a_long_record_is_known_again() {
    // One of the two has a character across the end of what is looked at.
    for start in ["", "x"] {
        let folder = folder(&format!("{start}{}", "é".repeat(40_000)));
        for _ in 0..2 {
            read(&folder, "bad.csv", &mut Notes::default()).unwrap();
        }
    }
}

#[test]
fn another_file_of_its_name_is_left_alone() {
    let folder = folder("5");
    let theirs = "{\"file\":\"a.rs\",\"line\":1}\n";
    fs::write(folder.path("bad.jsonl"), theirs).unwrap();
    read(&folder, "good.csv", &mut Notes::default()).unwrap();
    let error = read(&folder, "bad.csv", &mut Notes::default()).unwrap_err();
    assert!(
        error.to_string().contains("not an earlier rejects file"),
        "{error}"
    );
    assert_eq!(
        fs::read_to_string(folder.path("bad.jsonl")).unwrap(),
        theirs
    );
}
