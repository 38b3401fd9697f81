//! Cutting `fatwood run`'s words at each `then`. The command's own options may stand anywhere among
//! them.

use std::{ffi::OsString, path::Path};

use clap::{Arg, Command, CommandFactory, Parser, ValueEnum};

use super::verbs::{Kind, Verb};
use crate::{
    arguments::Arguments,
    failure::{Failure, Result},
};

/// Verbs whose words are not SQL, so that one which starts with a dash is an option.
const LITERAL: [&str; 5] = ["exec", "grep", "join", "parse", "union"];

/// Leaves in `words` a command line without verbs, and gives those with their names. Help and bad
/// usage end the process.
pub fn take_verbs(words: &mut Vec<OsString>) -> Result<Vec<(String, Verb)>> {
    if words.get(1).is_none_or(|command| command != "run") {
        return Ok(Vec::new());
    }
    let mut all = Arguments::command();
    let verbs = Verb::command();
    all.build();
    let run = all.find_subcommand("run").expect("it is a command");
    let text = |word: OsString| {
        word.into_string()
            .map_err(|word| Failure::Usage(format!("{word:?} is not UTF-8")))
    };
    let mut rest = words
        .split_off(2)
        .into_iter()
        .map(text)
        .collect::<Result<Vec<_>>>()?
        .into_iter();
    let mut parts = vec![Vec::<String>::new()];
    let mut is_literal = false;
    while let Some(word) = rest.next() {
        let own = find_option(run, &word).filter(|option| !is_literal && option.get_id() != "help");
        if word == "then" {
            parts.push(Vec::new());
            is_literal = false;
        } else if let Some(option) = own {
            let is_bare = if word.starts_with("--") {
                !word.contains('=')
            } else {
                word.len() == 2
            };
            let value = (is_bare && option.get_action().takes_values())
                .then(|| rest.next())
                .flatten();
            words.extend([word].into_iter().chain(value).map(OsString::from));
        } else {
            is_literal |= word == "--";
            parts.last_mut().expect("there is one").push(word);
        }
    }
    let inputs = parts.remove(0);
    if let Some(verb) = inputs
        .iter()
        .find(|word| verbs.find_subcommand(word).is_some() && !Path::new(word).exists())
    {
        inputs
            .iter()
            .any(|word| word == "--help" || word == "-h")
            .then(|| Verb::parse_from(["then", verb, "--help"]));
        return Err(Failure::Usage(format!(
            "there is no file '{verb}'; for the verb, write an input and `then {verb}`"
        )));
    }
    words.extend(inputs.into_iter().map(OsString::from));
    parts
        .into_iter()
        .map(|part| parse(part, run, &verbs))
        .collect()
}

fn parse(mut words: Vec<String>, run: &Command, verbs: &Command) -> Result<(String, Verb)> {
    let name = words
        .first()
        .ok_or_else(|| Failure::Usage("a verb must follow each `then`".into()))?;
    let name = name.to_lowercase().replace('_', "-");
    let known = || verbs.get_subcommands().map(Command::get_name);
    let verb = verbs
        .find_subcommand(&name)
        .ok_or_else(|| Failure::unknown("verb", &words[0], known()))?;
    for word in words[1..].iter_mut().take_while(|word| *word != "--") {
        if let Some(kind) = word
            .strip_prefix("--")
            .filter(|kind| name == "join" && Kind::from_str(kind, true).is_ok())
        {
            *word = format!("--kind={kind}");
        }
        if let Some(long) = word
            .strip_prefix("--")
            .filter(|_| word != "--help" && find_option(verb, word).is_none())
        {
            let known = verb
                .get_arguments()
                .chain(run.get_arguments())
                .filter_map(Arg::get_long);
            let known: Vec<String> = known.map(|long| format!("--{long}")).collect();
            let long = long.split('=').next().unwrap_or_default();
            let flag = format!("--{long}");
            let unknown = || Failure::unknown("option", &flag, known.iter().map(String::as_str));
            return Err(
                Failure::format_option(&flag, &crate::formats::known()).unwrap_or_else(unknown)
            );
        }
        let is_flag = word.starts_with("--")
            || word == "-h"
            || (find_option(verb, word).is_some() && word.len() == 2);
        if word.starts_with('-') && !is_flag && !LITERAL.contains(&verb.get_name()) {
            // So `-1` and `-km` reach the verb, which trims them.
            word.insert(0, ' ');
        }
    }
    words[0] = name;
    Ok((
        verb.get_name().to_owned(),
        Verb::parse_from(["then".to_owned()].into_iter().chain(words)),
    ))
}

fn find_option<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let dashed = word.strip_prefix('-')?;
    command
        .get_arguments()
        .find(|option| match dashed.strip_prefix('-') {
            Some(long) => option.get_long() == long.split('=').next(),
            // `-oPATH` is an option, and `-odd * 2` is not.
            None => {
                option
                    .get_short()
                    .is_some_and(|short| dashed.starts_with(short))
                    && !dashed.contains(' ')
            }
        })
}
