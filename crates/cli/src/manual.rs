//! Help for verbs, shell completions and the man page, all made from the grammar.

use std::io::Write;

use clap::{Arg, ArgAction, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::{
    arguments::Arguments,
    failure::{Failure, Result},
    run::Verb,
    stdout,
};

/// What `fatwood run --help` ends with.
pub fn verb_list() -> String {
    let verbs = Verb::command();
    let line = |verb: &Command| {
        format!(
            "  {:<12} {}\n",
            verb.get_name(),
            verb.get_about().unwrap_or_default()
        )
    };
    format!(
        "Verbs:\n{}\nExpressions are SQL. `fatwood help VERB` says more about each.\n\n\
         Example: fatwood run samples/ then filter 'km > 5' then count-by city then head 2",
        verbs.get_subcommands().map(line).collect::<String>()
    )
}

/// Of the program, a command or a verb. The last topic counts, so `help run sql` is about the verb.
pub fn help(topics: &[String]) -> Result {
    let mut all = Arguments::command();
    let mut verbs = Verb::command();
    [&mut all, &mut verbs].into_iter().for_each(Command::build);
    let mut chosen = match topics {
        [] => all,
        [command] if let Some(command) = all.find_subcommand(command) => {
            let is_verb_too = verbs.find_subcommand(command.get_name()).is_some();
            let advice = is_verb_too.then(|| {
                format!(
                    "For the verb, see `fatwood help run {}`.",
                    command.get_name()
                )
            });
            advice
                .into_iter()
                .fold(command.clone(), Command::before_help)
        }
        [.., verb] => verbs.find_subcommand(verb).cloned().ok_or_else(|| {
            let known = all
                .get_subcommands()
                .chain(verbs.get_subcommands())
                .map(Command::get_name);
            Failure::unknown("command or verb", verb, known)
        })?,
    };
    print(chosen.render_long_help().to_string().as_bytes())
}

pub fn completions(shell: Shell) -> Result {
    let verbs: Vec<Command> = Verb::command().get_subcommands().cloned().collect();
    // The generators know no `then`. Bash offers files when no listed word fits, and the others
    // offer only what is listed.
    let mut command = Arguments::command().mut_subcommand("run", |run| match shell {
        Shell::Bash => {
            let words = verbs
                .iter()
                .map(|verb| &*verb.get_name().to_owned().leak())
                .chain(["then"]);
            let mut options: Vec<&Arg> = verbs
                .iter()
                .flat_map(Command::get_arguments)
                .filter(|own| own.get_long().is_some())
                .collect();
            options.sort_by_key(|option| option.get_long());
            options.dedup_by_key(|option| option.get_long());
            let bare = |option: &Arg| {
                let long = &*option.get_long().unwrap_or_default().to_owned().leak();
                Arg::new(long)
                    .long(long)
                    .action(option.get_action().clone())
                    .value_parser(option.get_value_parser().clone())
            };
            let inputs = Arg::new("inputs")
                .action(ArgAction::Append)
                .value_parser(Vec::from_iter(words));
            run.mut_arg("inputs", |_| inputs)
                .args(options.into_iter().map(bare))
        }
        _ => run.subcommand(
            Command::new("then")
                .about("Start a verb")
                .subcommands(verbs.clone()),
        ),
    });
    let registry = crate::arguments::Display { format: None }.registry(true)?;
    let formats = Vec::from_iter(
        registry
            .outputs()
            .map(|format| &*format.about().name.clone().leak()),
    );
    for name in ["run", "sql"] {
        command = command.mut_subcommand(name, |own| {
            own.mut_arg("format", |format| format.value_parser(formats.clone()))
        });
    }
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "fatwood", &mut script);
    print(&script)
}

/// One page, with a section for each command and each verb.
pub fn man_page() -> Result {
    let mut all = Arguments::command();
    let mut verbs = Verb::command();
    let mut page = Vec::new();
    [&mut all, &mut verbs].into_iter().for_each(Command::build);
    let top = Man::new(all.clone());
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    for (heading, parent) in [("COMMANDS", &all), ("VERBS", &verbs)] {
        writeln!(page, ".SH {heading}")?;
        for part in parent.get_subcommands() {
            let man = Man::new(part.clone());
            let mut text = Vec::new();
            man.render_synopsis_section(&mut text)?;
            man.render_description_section(&mut text)?;
            man.render_options_section(&mut text)?;
            writeln!(page, ".SS {}", part.get_name())?;
            for line in String::from_utf8_lossy(&text).lines() {
                writeln!(
                    page,
                    "{}",
                    if line.starts_with(".SH") { ".PP" } else { line }
                )?;
            }
            let after = part
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default();
            let example = after
                .lines()
                .find(|line| line.starts_with("Example:"))
                .unwrap_or_default();
            writeln!(
                page,
                ".PP\n{}",
                example
                    .replace('\\', r"\e")
                    .replace('-', r"\-")
                    .replace('\'', r"\(aq")
            )?;
        }
    }
    print(&page)
}

fn print(text: &[u8]) -> Result {
    let mut stdout = stdout::open()?;
    Ok(stdout.write_all(text).and_then(|()| stdout.flush())?)
}
