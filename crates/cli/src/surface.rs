//! What scripts may rely on is recorded in `surface/command-line.txt`: commands, verbs, flags,
//! formats with their options, settings and SQL functions.

use std::collections::BTreeSet;

use clap::{Command, CommandFactory};
use fatwood_core::formats::internal::{About, InputOptions, OutputOptions, options_of};
use fatwood_sql::Session;

use crate::{
    arguments::{Arguments, Display},
    run::Verb,
};

fn grammar(kind: &str, mut parent: Command) -> Vec<String> {
    parent.build();
    let mut lines = Vec::new();
    for command in parent.get_subcommands() {
        let place = format!("{kind} {}", command.get_name());
        lines.push(place.clone());
        lines.extend(
            command
                .get_all_aliases()
                .map(|alias| format!("{place}, or {alias}")),
        );
        for argument in command.get_arguments() {
            let name = match (argument.get_long(), argument.get_index()) {
                (Some(long), _) => format!("{place} --{long}"),
                (_, position) => format!("{place} argument {}", position.unwrap_or_default()),
            };
            let need = if argument.is_required_set() {
                ", required"
            } else {
                ""
            };
            lines.push(format!("{name}: {:?}{need}", argument.get_action()));
            lines.extend(
                argument
                    .get_short()
                    .map(|short| format!("{name}, or -{short}")),
            );
            lines.extend(
                argument
                    .get_all_aliases()
                    .into_iter()
                    .flatten()
                    .map(|alias| format!("{name}, or --{alias}")),
            );
            if argument.get_action().takes_values() {
                lines.extend(
                    argument
                        .get_default_values()
                        .iter()
                        .map(|value| format!("{name} is {value:?}")),
                );
                let choices = argument.get_possible_values();
                let choices = choices
                    .iter()
                    .flat_map(|choice| choice.get_name_and_aliases());
                lines.extend(choices.map(|choice| format!("{name} may be {choice}")));
            }
        }
    }
    lines
}

fn format(
    way: &str,
    About {
        name,
        extensions,
        options,
        ..
    }: &About,
) -> Vec<String> {
    let extensions = extensions
        .iter()
        .map(|extension| format!("{way} {name} .{extension}"));
    let options = options.iter().map(|option| {
        format!(
            "{way} {name} {}={}",
            option.name,
            option.default.as_deref().unwrap_or("")
        )
    });
    extensions
        .chain(options)
        .chain([format!("{way} {name}")])
        .collect()
}

#[test]
fn nothing_is_removed_changed_or_added_unawares() {
    let mut lines = BTreeSet::from_iter(
        [
            grammar("command", Arguments::command()),
            grammar("verb", Verb::command()),
        ]
        .concat(),
    );
    let Ok(formats) = (Display { format: None }).registry(false) else {
        panic!("the formats clash")
    };
    lines.extend(
        formats
            .inputs()
            .flat_map(|input| format("read", input.about())),
    );
    lines.extend(
        formats
            .outputs()
            .flat_map(|output| format("write", output.about())),
    );
    for (way, options) in [
        ("read", options_of(&InputOptions::default())),
        ("write", options_of(&OutputOptions::default())),
    ] {
        lines.extend(format(
            way,
            &About {
                name: "any".into(),
                options,
                ..About::default()
            },
        ));
    }
    let session = Session::local().unwrap();
    let settings = session
        .sql("SET")
        .unwrap()
        .as_dataset::<(String, String)>()
        .unwrap()
        .collect()
        .unwrap();
    lines.extend(
        settings
            .into_iter()
            .map(|(name, default)| format!("setting {name}={default}")),
    );
    lines.extend(
        session
            .function_names()
            .into_iter()
            .map(|name| format!("function {name}")),
    );

    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../surface/command-line.txt"
    );
    let mut recorded = BTreeSet::from_iter(
        std::fs::read_to_string(path)
            .unwrap()
            .lines()
            .map(str::to_owned),
    );
    if std::env::var_os("FATWOOD_RECORD").is_some() {
        recorded.extend(lines.iter().cloned());
        std::fs::write(
            path,
            String::from_iter(recorded.iter().flat_map(|line| [line, "\n"])),
        )
        .unwrap();
    }
    let changelog =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../CHANGELOG.md"))
            .unwrap();
    let is_listed = |line: &&String| {
        changelog
            .lines()
            .any(|listed| listed == format!("- Removed: `{line}`"))
    };
    let removed = recorded.difference(&lines).filter(|line| !is_listed(line));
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
