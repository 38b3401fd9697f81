//! The interactive shell, which `fatwood sql` starts on a terminal.

mod completion;
mod editor;
mod history;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use fatwood_core::internal::JobGroup;
use fatwood_sql::at_home;
use reedline::Signal;

use crate::{
    arguments::Job,
    failure::{Failure, Result},
    interrupt,
    job::Started,
    notices::tell,
    script::Script,
    statement_log::logged,
    stdout,
};

/// The name and the help of each command of the shell itself.
const COMMANDS: [(&str, &str); 8] = [
    (".tables", "List the tables and views"),
    (".schema", "TABLE or PATH: list its columns"),
    (
        ".format",
        "NAME: print rows as csv, json, markdown, vertical, or a table with all its rows. \
         With no name, go back",
    ),
    (".read", "FILE: run its statements"),
    (
        ".output",
        "FILE: write rows to a new file, as CSV unless .format says otherwise. With no file, go back",
    ),
    (".timer", "on or off: say how long each statement takes"),
    (
        ".help",
        "FUNCTION: show its signature and an example. With no name, show this",
    ),
    (".quit", "Leave, as Ctrl-D does"),
];

/// The state that lasts from one line to the next.
struct Shell {
    job: Job,
    started: Started,
    is_timed: bool,
}

/// Reads lines and runs them, until the user leaves or a signal ends the process.
pub fn run(job: Job, variables: &[(String, String)]) -> Result {
    if job.output.path.is_some() || job.explain {
        return Err(Failure::Usage(
            "-o and --explain need a query; the shell takes neither".into(),
        ));
    }
    let mut shell = Shell {
        started: job.start()?,
        job,
        is_timed: true,
    };
    shell.started.session.enter_shell();
    shell.started.define(variables)?;
    let mut editor =
        editor::new(shell.started.session.clone()).with_break_signal(interrupt::enter_shell());
    tell(concat!(
        "fatwood ",
        env!("CARGO_PKG_VERSION"),
        ". End a statement with ; and type .help for more."
    ));

    while !interrupt::is_ending() {
        let line = match editor.read_line(&editor::Prompt)? {
            Signal::Success(line) => line,
            Signal::CtrlC(_) => continue,
            _ => break,
        };
        // A history that cannot be saved is no reason to refuse a query.
        let _ = editor.sync_history();
        let outcome = match editor::command(&line) {
            Some((".quit" | ".exit" | "quit" | "exit" | r"\q", _)) => break,
            Some((name, argument)) => shell.command(name, argument),
            None if editor::is_blank(&line) => Ok(()),
            None => shell.script(&line, None),
        };
        if let Err(failure) = outcome {
            failure.report();
        }
    }
    Ok(())
}

impl Shell {
    /// Runs one of the shell's own [`COMMANDS`].
    fn command(&mut self, name: &str, argument: &str) -> Result {
        let unquoted = at_home(argument.trim_matches(['\'', '`', '"']));
        let in_file = |cause: io::Error| Failure::Job(format!("{unquoted}: {cause}"));
        match (name, argument) {
            (".help" | "help", "") => {
                for (name, about) in COMMANDS {
                    tell(&format!("{name:<9}{about}"));
                }
                tell(
                    "A path in single quotes is a table. \
                     Tab completes, Ctrl-R searches the history, and Ctrl-C cancels.",
                );
            }
            (".help", _) => self.print_help(&unquoted)?,
            (".tables", _) => self.script("SHOW TABLES", None)?,
            (".schema", "") => return Err(Failure::Usage("name a table or a path".into())),
            (".schema", _) => self.print_schema(&unquoted)?,
            (".read", "") => return Err(Failure::Usage("name a file of statements".into())),
            (".read", _) => {
                let text = fs::read_to_string(&unquoted).map_err(in_file)?;
                self.script(&text, Some(Path::new(&unquoted)))?;
            }
            (".output", "") => self.job.redirection = None,
            (".output", _) => {
                let file = File::create_new(&unquoted).map_err(in_file)?;
                self.job.redirection = Some(Arc::new(file));
            }
            (".format", "") => self.job.display.format = None,
            (".format", name) => {
                self.started.session.context().formats().output(name)?;
                self.job.display.format = Some(name.to_owned());
            }
            (".timer", "on" | "off") => self.is_timed = argument == "on",
            (".timer", _) => return Err(Failure::Usage("write .timer on or .timer off".into())),
            _ => {
                let known = COMMANDS.iter().map(|(name, _)| *name);
                return Err(Failure::unknown("command", name, known));
            }
        }
        Ok(())
    }

    /// Prints the help of a function as plain lines, which a table would cut short.
    fn print_help(&self, function: &str) -> Result {
        let statement = "DESCRIBE FUNCTION IDENTIFIER(:name)";
        let name = function.trim_end_matches(['(', ')']);
        let session = &self.started.session;
        for line in session.sql_params(statement, [("name", name)])?.collect()? {
            tell(&line.get::<String>(0)?);
        }
        Ok(())
    }

    /// Lists the columns of a table or a path.
    fn print_schema(&self, name: &str) -> Result {
        let session = &self.started.session;
        let rows = completion::open(session, name)?;
        let fields = rows.schema()?.fields().to_vec();
        let columns = fields
            .iter()
            .map(|field| (field.name(), field.data_type().to_string()));
        let listing = session.create_data_frame(columns, "column STRING, type STRING")?;
        let mut stdout = stdout::open()?;
        listing.write().format("table").stream_to(&mut stdout)?;
        Ok(stdout.flush()?)
    }

    /// Runs the statements of `text`, which may come from a `file`, until one fails or is cancelled.
    fn script(&self, text: &str, file: Option<&Path>) -> Result {
        let script = Script {
            text,
            file,
            has_spark_habits: self.job.spark,
        };
        let parsed = self.started.session.script(text);
        let statements = Arc::new(parsed.map_err(|error| script.unparsed(&error))?);
        for index in 0..statements.len() {
            let job = self.job.clone();
            let start = Instant::now();
            let all = statements.clone();
            let work = move || job.deliver_result(&all[index], &all[index].run()?);
            let outcome = self.started.with_progress(|| {
                let session = &self.started.session;
                logged(session, &statements[index], index, file, || {
                    self.cancellable(work)
                })
            });
            self.started.print_summary(start);

            let Some(outcome) = outcome else {
                tell("");
                tell("cancelled");
                break;
            };
            outcome.map_err(|failure| script.traced(failure, &statements, index))?;
            if self.is_timed {
                tell(&format!("{:.3} s", start.elapsed().as_secs_f64()));
            }
        }
        Ok(())
    }

    /// Runs `work` on another thread, and returns `None` if Ctrl-C cancels it. Work that does not
    /// stop is left behind, and can start no job.
    fn cancellable(&self, work: impl FnOnce() -> Result + Send + 'static) -> Option<Result> {
        let group = Arc::new(JobGroup::new(self.started.session.context()));
        let signals_before = interrupt::count();
        let is_interrupted = || interrupt::count() != signals_before;

        let thread_group = group.clone();
        let (sender, receiver) = mpsc::channel();
        let run = move || sender.send(Failure::catching(|| thread_group.run(work)));
        if let Err(cause) = thread::Builder::new().stack_size(8 << 20).spawn(run) {
            return Some(Err(cause.into()));
        }

        while !is_interrupted() {
            match receiver.recv_timeout(Duration::from_millis(20)) {
                Ok(Err(_)) if is_interrupted() => return None,
                Ok(outcome) => return Some(outcome),
                Err(_) => {}
            }
        }

        // Work that succeeds in spite of the interrupt is not reported as cancelled.
        group.cancel();
        match receiver.recv_timeout(interrupt::GRACE_PERIOD) {
            Ok(Ok(())) => Some(Ok(())),
            _ => None,
        }
    }
}
