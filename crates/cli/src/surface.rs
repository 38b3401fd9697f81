//! What scripts may rely on is recorded in `surface/command-line.txt`: commands, verbs, flags,
//! formats with their options, settings and SQL functions.

use std::{collections::BTreeSet, fs};

use clap::{Arg, Command, CommandFactory};
use fatwood_core::formats::internal::{About, InputOptions, OutputOptions, options_of};
use fatwood_sql::Session;

use crate::arguments::{Arguments, Display, verbs::Verb};

const RECORD: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../surface/command-line.txt"
);
const CHANGELOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../CHANGELOG.md");

#[test]
fn nothing_is_removed_changed_or_added_unawares() {
    let mut lines = BTreeSet::new();
    lines.extend(grammar_lines("command", Arguments::command()));
    lines.extend(grammar_lines("verb", Verb::command()));
    lines.extend(all_format_lines());
    lines.extend(session_lines());

    let record = fs::read_to_string(RECORD).unwrap();
    let mut recorded: BTreeSet<String> = record.lines().map(str::to_owned).collect();
    if std::env::var_os("FATWOOD_RECORD").is_some() {
        recorded.extend(lines.iter().cloned());
        let text: String = recorded.iter().flat_map(|line| [line, "\n"]).collect();
        fs::write(RECORD, text).unwrap();
    }

    let changelog = fs::read_to_string(CHANGELOG).unwrap();
    let is_in_changelog = |line: &str| {
        let entry = format!("- Removed: `{line}`");
        changelog.lines().any(|listed| listed == entry)
    };
    let removed = recorded
        .difference(&lines)
        .filter(|line| !is_in_changelog(line));
    assert_eq!(
        Vec::from_iter(removed),
        [""; 0],
        "these are removed or changed, and CHANGELOG.md does not say so"
    );
    assert_eq!(
        Vec::from_iter(lines.difference(&recorded)),
        [""; 0],
        "keep these for good with surface/check --record"
    );
}

/// The record's lines for each subcommand of `parent`. `kind` is `command` or `verb`.
fn grammar_lines(kind: &str, mut parent: Command) -> Vec<String> {
    parent.build();
    let mut lines = Vec::new();
    for command in parent.get_subcommands() {
        let prefix = format!("{kind} {}", command.get_name());
        lines.push(prefix.clone());
        for alias in command.get_all_aliases() {
            lines.push(format!("{prefix}, or {alias}"));
        }
        for argument in command.get_arguments() {
            lines.extend(argument_lines(&prefix, argument));
        }
    }
    lines
}

/// The record's lines for an argument: its action, other names, defaults and possible values.
fn argument_lines(prefix: &str, argument: &Arg) -> Vec<String> {
    let name = match argument.get_long() {
        Some(long) => format!("{prefix} --{long}"),
        None => format!(
            "{prefix} argument {}",
            argument.get_index().unwrap_or_default()
        ),
    };
    let required = if argument.is_required_set() {
        ", required"
    } else {
        ""
    };
    let mut lines = vec![format!("{name}: {:?}{required}", argument.get_action())];
    if let Some(short) = argument.get_short() {
        lines.push(format!("{name}, or -{short}"));
    }
    for alias in argument.get_all_aliases().unwrap_or_default() {
        lines.push(format!("{name}, or --{alias}"));
    }
    if argument.get_action().takes_values() {
        for value in argument.get_default_values() {
            lines.push(format!("{name} is {value:?}"));
        }
        for choice in argument.get_possible_values() {
            for spelling in choice.get_name_and_aliases() {
                lines.push(format!("{name} may be {spelling}"));
            }
        }
    }
    lines
}

/// The record's lines for every format, and for the options that any format takes.
fn all_format_lines() -> Vec<String> {
    let Ok(formats) = (Display { format: None }).registry(false) else {
        panic!("the formats clash")
    };
    let mut lines = Vec::new();
    for input in formats.inputs() {
        lines.extend(format_lines("read", input.about()));
    }
    for output in formats.outputs() {
        lines.extend(format_lines("write", output.about()));
    }
    for (direction, options) in [
        ("read", options_of(&InputOptions::default())),
        ("write", options_of(&OutputOptions::default())),
    ] {
        let any = About {
            name: "any".into(),
            options,
            ..About::default()
        };
        lines.extend(format_lines(direction, &any));
    }
    lines
}

/// The record's lines for one format. `direction` is `read` or `write`.
fn format_lines(direction: &str, about: &About) -> Vec<String> {
    let prefix = format!("{direction} {}", about.name);
    let mut lines = vec![prefix.clone()];
    for extension in &about.extensions {
        lines.push(format!("{prefix} .{extension}"));
    }
    for option in &about.options {
        let default = option.default.as_deref().unwrap_or("");
        lines.push(format!("{prefix} {}={default}", option.name));
    }
    lines
}

/// The record's lines for the settings and the SQL functions.
fn session_lines() -> Vec<String> {
    let session = Session::local().unwrap();
    let settings = session
        .sql("SET")
        .unwrap()
        .as_dataset::<(String, String)>()
        .unwrap()
        .collect()
        .unwrap();
    let mut lines = Vec::new();
    for (name, default) in settings {
        lines.push(format!("setting {name}={default}"));
    }
    for name in session.function_names() {
        lines.push(format!("function {name}"));
    }
    lines
}
