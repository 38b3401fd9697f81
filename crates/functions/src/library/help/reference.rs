//! The manual's page of functions.

use super::{Help, all};
use crate::library::{FAMILIES, HIGHER_ORDER};

const INTRODUCTION: &str = "\
# Functions

These are the built-in functions of [SQL](sql.md), which DataFrames reach through `call`. `DESCRIBE FUNCTION name` shows the same help, as
`.help name` does in the shell. Brackets mark what may be left out, and `...` what may be repeated. Most functions give a null if an argument is null.
Each example is followed by its rows, in the time zone UTC.

<!-- This page is generated from crates/functions/src/library/help. -->
";

const WITH_LAMBDAS: &str = "With a lambda";
const SPECIAL_FORMS: &str = "Structs, groups and files";

/// The help of all functions as Markdown, with a section for each family.
pub fn reference() -> String {
    let mut entries: Vec<Help> = all().collect();
    entries.sort_by_key(|help| help.names()[0]);

    let mut contents = String::new();
    let mut sections = String::new();
    let families = FAMILIES.iter().map(|(title, ..)| *title);
    for title in families.chain([WITH_LAMBDAS, SPECIAL_FORMS]) {
        let anchor = title.to_lowercase().replace(',', "").replace(' ', "-");
        contents += &format!("- [{title}](#{anchor})\n");
        sections += &format!("\n## {title}\n");
        for help in &entries {
            if family_of(help.names()[0]) == title {
                sections += &entry(help);
            }
        }
    }
    format!("{INTRODUCTION}\n{contents}{sections}")
}

/// The title of the section that lists the function `name`.
fn family_of(name: &str) -> &'static str {
    for (title, _, table) in FAMILIES {
        let mut names = table.iter().flat_map(|(names, ..)| names.split(' '));
        if names.any(|known| known == name) {
            return title;
        }
    }
    if HIGHER_ORDER.contains(&name) {
        WITH_LAMBDAS
    } else {
        SPECIAL_FORMS
    }
}

fn entry(help: &Help) -> String {
    let names = help.names().join(", ");
    let signatures = help.signatures.join("`, `");
    let rows = help.rows.join("\n-- ");
    let Help {
        description,
        example,
        ..
    } = help;
    format!("\n### {names}\n\n`{signatures}`: {description}\n\n```sql\n{example}\n-- {rows}\n```\n")
}
