//! The manual's list of functions is made from the tables. With `FATWOOD_RECORD=1`, the test here
//! writes it.

use std::{env, fs};

use super::{FAMILIES, HIGHER_ORDER, SPECIAL_FORMS};

const LINE_WIDTH: usize = 120;

/// One item of the list, wrapped into lines.
fn item(title: &str, mut names: Vec<&str>) -> String {
    names.retain(|name| !name.starts_with('#'));
    names.sort_unstable();

    let mut lines = vec![format!("- **{title}:**")];
    for name in names {
        let word = format!(" `{name}`");
        if lines[lines.len() - 1].len() + word.len() > LINE_WIDTH {
            lines.push(" ".into());
        }
        let last = lines.len() - 1;
        lines[last] += &word;
    }
    lines.join("\n") + "\n"
}

#[test]
fn the_manual_lists_every_function() {
    let mut list = String::new();
    for (title, _, table) in FAMILIES {
        let names = table.iter().flat_map(|(names, ..)| names.split(' '));
        list += &item(title, names.collect());
    }
    list += &item("With a lambda", HIGHER_ORDER.into());
    list += &item("Structs, groups and files", SPECIAL_FORMS.into());

    // Cargo runs a test in its crate's folder.
    let path = "../../docs/sql.md";
    let manual = fs::read_to_string(path).unwrap();
    let (before, rest) = manual.split_once("## Functions\n\n").unwrap();
    let (listed, after) = rest.split_once("\n## ").unwrap();
    if env::var_os("FATWOOD_RECORD").is_some() {
        fs::write(path, format!("{before}## Functions\n\n{list}\n## {after}")).unwrap();
    } else {
        assert!(
            listed == list,
            "docs/sql.md is out of date; run this test with FATWOOD_RECORD=1"
        );
    }
}
