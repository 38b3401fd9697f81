//! Help for verbs, shell completions and the man page, all made from the grammar.

use std::io::Write;

use clap::{Arg, ArgAction, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::{
    arguments::{Arguments, Display, verbs::Verb},
    failure::{Failure, Result},
    stdout,
};

/// Prints the help of the program, a command or a verb. The last topic counts, so `help run sql` is
/// about the verb.
pub fn help(topics: &[String]) -> Result {
    let program = built::<Arguments>();
    let verbs = built::<Verb>();
    let mut subject = match topics {
        [] => program,
        [name] if let Some(command) = program.find_subcommand(name) => {
            let name = command.get_name();
            if verbs.find_subcommand(name).is_some() {
                let advice = format!("For the verb, see `fatwood help run {name}`.");
                command.clone().before_help(advice)
            } else {
                command.clone()
            }
        }
        [.., name] => {
            let Some(verb) = verbs.find_subcommand(name) else {
                let known = program.get_subcommands().chain(verbs.get_subcommands());
                return Err(Failure::unknown(
                    "command or verb",
                    name,
                    known.map(Command::get_name),
                ));
            };
            verb.clone()
        }
    };
    let help = subject.render_long_help().to_string();
    Ok(stdout::print(help.as_bytes())?)
}

/// Prints the script that makes `shell` complete commands, verbs, options and formats.
pub fn completions(shell: Shell) -> Result {
    let verbs: Vec<Command> = Verb::command().get_subcommands().cloned().collect();
    // The generators know no `then`. Bash offers files when no listed word fits, and the others
    // offer only what is listed.
    let mut program = Arguments::command().mut_subcommand("run", |run| {
        if shell == Shell::Bash {
            with_verbs_as_inputs(run, &verbs)
        } else {
            let then = Command::new("then").about("Start a verb");
            run.subcommand(then.subcommands(verbs.clone()))
        }
    });

    let registry = Display { format: None }.registry(true)?;
    let formats: Vec<&str> = registry
        .outputs()
        .map(|format| leak(&format.about().name))
        .collect();
    for name in ["run", "sql"] {
        program = program.mut_subcommand(name, |command| {
            command.mut_arg("format", |format| format.value_parser(formats.clone()))
        });
    }

    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, "fatwood", &mut script);
    Ok(stdout::print(&script)?)
}

/// Lists the verbs and `then` as possible inputs of `run`, and gives it the verbs' long options.
fn with_verbs_as_inputs(run: Command, verbs: &[Command]) -> Command {
    let mut words: Vec<&str> = verbs.iter().map(|verb| leak(verb.get_name())).collect();
    words.push("then");
    let inputs = Arg::new("inputs")
        .action(ArgAction::Append)
        .value_parser(words);

    let mut options: Vec<&Arg> = verbs
        .iter()
        .flat_map(Command::get_arguments)
        .filter(|argument| argument.get_long().is_some())
        .collect();
    options.sort_by_key(|option| option.get_long());
    options.dedup_by_key(|option| option.get_long());
    let bare_options = options.into_iter().map(|option| {
        let long = leak(option.get_long().unwrap_or_default());
        Arg::new(long)
            .long(long)
            .action(option.get_action().clone())
            .value_parser(option.get_value_parser().clone())
    });
    run.mut_arg("inputs", |_| inputs).args(bare_options)
}

/// Prints one man page, with a section for each command and each verb.
pub fn man_page() -> Result {
    let program = built::<Arguments>();
    let verbs = built::<Verb>();
    let mut page = Vec::new();
    let man = Man::new(program.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    for (heading, parent) in [("COMMANDS", &program), ("VERBS", &verbs)] {
        writeln!(page, ".SH {heading}")?;
        for command in parent.get_subcommands() {
            write_subsection(&mut page, command)?;
        }
    }
    Ok(stdout::print(&page)?)
}

/// Adds the synopsis, description, options and example of a command or a verb to the man page.
fn write_subsection(page: &mut Vec<u8>, command: &Command) -> Result {
    let man = Man::new(command.clone());
    let mut sections = Vec::new();
    man.render_synopsis_section(&mut sections)?;
    man.render_description_section(&mut sections)?;
    man.render_options_section(&mut sections)?;

    writeln!(page, ".SS {}", command.get_name())?;
    for line in String::from_utf8_lossy(&sections).lines() {
        // Inside a subsection, a section's heading becomes a break between paragraphs.
        let line = if line.starts_with(".SH") { ".PP" } else { line };
        writeln!(page, "{line}")?;
    }

    let after_help = command
        .get_after_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    let example = after_help
        .lines()
        .find(|line| line.starts_with("Example:"))
        .unwrap_or_default();
    let escaped = example
        .replace('\\', r"\e")
        .replace('-', r"\-")
        .replace('\'', r"\(aq");
    Ok(writeln!(page, ".PP\n{escaped}")?)
}

/// The grammar of `T`, with all that clap adds to it, such as `--help`.
fn built<T: CommandFactory>() -> Command {
    let mut command = T::command();
    command.build();
    command
}

/// A copy of `name` that lives for ever, as clap needs.
fn leak(name: &str) -> &'static str {
    name.to_owned().leak()
}
