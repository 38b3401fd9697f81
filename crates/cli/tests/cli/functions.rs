//! The help of the built-in functions: that each has some, that its example gives the rows shown,
//! and that the manual has the same.

use std::{collections::BTreeSet, env, fs, path::Path};

use fatwood_sql::{function_help, prelude::*};

use crate::shell::Shell;

#[test]
fn every_function_has_one_help() {
    let mut without_help = Session::local().unwrap().function_names();
    let mut surplus = BTreeSet::new();
    for name in function_help::all().flat_map(|help| help.names()) {
        if !without_help.remove(name) {
            surplus.insert(name);
        }
    }
    assert!(
        without_help.is_empty(),
        "no file listed in library/help/mod.rs has {without_help:?}"
    );
    assert!(
        surplus.is_empty(),
        "{surplus:?} are no functions, or have two blocks of help"
    );
}

#[test]
fn every_example_gives_its_rows() {
    let session = Session::local().unwrap();
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../samples");
    let mut faults = Vec::new();
    for help in function_help::all() {
        let example = help.example;
        let query = example.replace("`samples/", &format!("`{}/", samples.display()));
        match rows_as_text(&session, &query) {
            Ok(rows) if rows == help.rows => {}
            outcome => faults.push(format!("{example} gives {outcome:?}")),
        }
        if !help.names().iter().any(|name| example.contains(name)) {
            faults.push(format!("{example} does not call {}", help.names()[0]));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The rows of `query`, as the help shows them.
fn rows_as_text(session: &Session, query: &str) -> Result<Vec<String>> {
    let rows = session.sql(query)?;
    let width = rows.columns()?.len();
    let names: Vec<String> = (0..width).map(|position| format!("c{position}")).collect();
    let texts = names.iter().map(|name| col(name).cast("STRING"));

    let mut lines = Vec::new();
    for row in rows.to_df(&names)?.select(texts)?.collect()? {
        let mut cells = Vec::new();
        for position in 0..width {
            let cell: Option<String> = row.get(position)?;
            cells.push(cell.unwrap_or_else(|| "NULL".into()));
        }
        lines.push(cells.join(" | "));
    }
    Ok(lines)
}

#[test]
fn the_manual_has_the_help() {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/functions.md");
    if env::var_os("FATWOOD_RECORD").is_some() {
        fs::write(&page, function_help::reference()).unwrap();
    }
    assert!(
        fs::read_to_string(page).unwrap() == function_help::reference(),
        "docs/functions.md is out of date; run this test with FATWOOD_RECORD=1"
    );
}

#[test]
fn describe_function_finds_any_name_of_a_function() {
    let shell = Shell::new();
    for statement in ["DESCRIBE FUNCTION lower", "DESC FUNCTION EXTENDED LCASE"] {
        assert_eq!(
            shell.output(&format!("fatwood sql '{statement}' --format text")),
            "lower(text)\nlcase(text)\nThe text in small letters.\n\
             > SELECT lower('Red OAK')\nred oak\n"
        );
    }
}
