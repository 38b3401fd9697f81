//! Cutting `fatwood run`'s words at each `then`. The command's own options may stand anywhere among
//! them.

use std::{ffi::OsString, path::Path};

use clap::{Arg, Command, CommandFactory, Parser, ValueEnum};

use super::Step;
use crate::{
    arguments::{
        Arguments,
        verbs::{JoinKind, Verb},
    },
    failure::{Failure, Result},
    formats,
};

/// The verbs whose words are not SQL, so that a word which starts with a dash is an option.
const NON_SQL_VERBS: [&str; 5] = ["exec", "grep", "join", "parse", "union"];

/// Takes the verbs out of the command line in `words`, and parses them. Help and bad usage end the
/// process.
pub fn take_verbs(words: &mut Vec<OsString>) -> Result<Vec<Step>> {
    if words.get(1).is_none_or(|command| command != "run") {
        return Ok(Vec::new());
    }
    let mut program = Arguments::command();
    program.build();
    let run = program.find_subcommand("run").expect("it is a command");
    let verbs = Verb::command();

    let run_words = words
        .split_off(2)
        .into_iter()
        .map(into_utf8)
        .collect::<Result<_>>()?;
    let parts = Parts::cut(run_words, run);
    refuse_verb_as_input(&parts.inputs, &verbs)?;
    words.extend(parts.options.into_iter().map(OsString::from));
    words.extend(parts.inputs.into_iter().map(OsString::from));
    parts
        .verbs
        .into_iter()
        .map(|words| parse_verb(words, run, &verbs))
        .collect()
}

fn into_utf8(word: OsString) -> Result<String> {
    word.into_string()
        .map_err(|word| Failure::Usage(format!("{word:?} is not UTF-8")))
}

/// The words after `fatwood run`, sorted by what they belong to.
#[derive(Default)]
struct Parts {
    /// The options of `run` itself, with their values.
    options: Vec<String>,
    /// The other words before the first `then`.
    inputs: Vec<String>,
    /// The other words after each `then`.
    verbs: Vec<Vec<String>>,
}

impl Parts {
    fn cut(words: Vec<String>, run: &Command) -> Self {
        let mut parts = Self::default();
        // From `--` to the next `then`, no word is an option.
        let mut is_after_dashes = false;
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            if word == "then" {
                parts.verbs.push(Vec::new());
                is_after_dashes = false;
            } else if !is_after_dashes
                && let Some(option) = find_option(run, &word)
                && option.get_id() != "help"
            {
                let holds_value = if word.starts_with("--") {
                    word.contains('=')
                } else {
                    word.len() != 2
                };
                parts.options.push(word);
                if option.get_action().takes_values() && !holds_value {
                    parts.options.extend(words.next());
                }
            } else {
                is_after_dashes |= word == "--";
                match parts.verbs.last_mut() {
                    Some(verb_words) => verb_words.push(word),
                    None => parts.inputs.push(word),
                }
            }
        }
        parts
    }
}

/// Fails if an input is the name of a verb, and of no file.
fn refuse_verb_as_input(inputs: &[String], verbs: &Command) -> Result {
    let is_verb = |word: &str| verbs.find_subcommand(word).is_some() && !Path::new(word).exists();
    let Some(verb) = inputs.iter().find(|word| is_verb(word)) else {
        return Ok(());
    };
    if inputs.iter().any(|word| word == "--help" || word == "-h") {
        // This prints the verb's help, and ends the process.
        Verb::parse_from(["then", verb, "--help"]);
    }
    Err(Failure::Usage(format!(
        "there is no file '{verb}'; for the verb, write an input and `then {verb}`"
    )))
}

/// Parses the words after one `then`.
fn parse_verb(mut words: Vec<String>, run: &Command, verbs: &Command) -> Result<Step> {
    let Some(typed_name) = words.first() else {
        return Err(Failure::Usage("a verb must follow each `then`".into()));
    };
    let name = typed_name.to_lowercase().replace('_', "-");
    let Some(verb) = verbs.find_subcommand(&name) else {
        let known = verbs.get_subcommands().map(Command::get_name);
        return Err(Failure::unknown("verb", typed_name, known));
    };

    for word in words[1..].iter_mut().take_while(|word| *word != "--") {
        // `--left` is short for `--kind=left`.
        if name == "join"
            && let Some(kind) = word.strip_prefix("--")
            && JoinKind::from_str(kind, true).is_ok()
        {
            *word = format!("--kind={kind}");
        }

        let is_option = find_option(verb, word).is_some();
        if word.starts_with("--") {
            if !is_option && word != "--help" {
                return Err(unknown_option(word, verb, run));
            }
        } else if word.starts_with('-') {
            let is_short_flag = word == "-h" || (is_option && word.len() == 2);
            if !is_short_flag && !NON_SQL_VERBS.contains(&verb.get_name()) {
                // The space hides the dash from clap, so `-1` and `-km` reach the verb, which trims
                // them.
                word.insert(0, ' ');
            }
        }
    }

    words[0] = name;
    words.insert(0, "then".to_owned());
    Ok(Step {
        name: verb.get_name().to_owned(),
        verb: Verb::parse_from(words),
    })
}

/// The failure for a long option that neither `verb` nor `run` has.
fn unknown_option(word: &str, verb: &Command, run: &Command) -> Failure {
    let flag = word.split_once('=').map_or(word, |(flag, _)| flag);
    if let Some(failure) = Failure::format_option(flag, &formats::known()) {
        return failure;
    }
    let known: Vec<String> = verb
        .get_arguments()
        .chain(run.get_arguments())
        .filter_map(Arg::get_long)
        .map(|long| format!("--{long}"))
        .collect();
    Failure::unknown("option", flag, known.iter().map(String::as_str))
}

/// The option of `command` that `word` names, in its long or its short form.
fn find_option<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let mut options = command.get_arguments();
    if let Some(rest) = word.strip_prefix("--") {
        let long = rest.split_once('=').map_or(rest, |(long, _)| long);
        return options.find(|option| option.get_long() == Some(long));
    }

    // `-oPATH` is an option, and `-odd * 2` is not.
    if word.contains(' ') {
        return None;
    }
    let short = word.strip_prefix('-')?.chars().next()?;
    options.find(|option| option.get_short() == Some(short))
}
