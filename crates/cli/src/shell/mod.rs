//! `fatwood sql` on a terminal.

mod completion;
mod editor;

use std::{
    io::Write,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use fatwood_core::internal::JobGroup;
use reedline::Signal;

use crate::{
    arguments::Job,
    failure::{Failure, Result},
    interrupt,
    job::Started,
    notices::tell,
    sql,
};

const COMMANDS: [(&str, &str); 6] = [
    (".tables", "List the tables and views"),
    (".schema", "TABLE or PATH: list its columns"),
    (
        ".format",
        "NAME: print rows as csv, json, markdown, or a table with all its rows. With no name, go back",
    ),
    (".timer", "on or off: say how long each statement takes"),
    (".help", "Show this"),
    (".quit", "Leave, as Ctrl-D does"),
];

struct Shell {
    job: Job,
    started: Started,
    is_timed: bool,
}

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
            None => shell.script(&line),
        };
        outcome.err().map(Failure::report);
    }
    Ok(())
}

impl Shell {
    fn command(&mut self, name: &str, argument: &str) -> Result {
        match (name, argument) {
            (".help" | "help", _) => {
                COMMANDS
                    .iter()
                    .for_each(|(name, about)| tell(&format!("{name:<9}{about}")));
                tell(
                    "A path in single quotes is a table. Tab completes, Ctrl-R searches the history, and Ctrl-C cancels.",
                );
            }
            (".tables", _) => self.script("SHOW TABLES")?,
            (".schema", "") => return Err(Failure::Usage("name a table or a path".into())),
            (".schema", name) => {
                let rows =
                    completion::open(&self.started.session, name.trim_matches(['\'', '`', '"']))?;
                let fields = rows.schema()?.fields().to_vec();
                let columns = fields
                    .iter()
                    .map(|field| (field.name(), field.data_type().to_string()));
                let listing = self
                    .started
                    .session
                    .create_data_frame(columns, "column STRING, type STRING")?;
                let mut stdout = crate::stdout::open()?;
                listing.write().format("table").stream_to(&mut stdout)?;
                stdout.flush()?;
            }
            (".format", "") => self.job.display.format = None,
            (".format", name) => {
                self.started.session.context().formats().output(name)?;
                self.job.display.format = Some(name.to_owned());
            }
            (".timer", "on" | "off") => self.is_timed = argument == "on",
            (".timer", _) => return Err(Failure::Usage("write .timer on or .timer off".into())),
            _ => {
                return Err(Failure::unknown(
                    "command",
                    name,
                    COMMANDS.iter().map(|command| command.0),
                ));
            }
        }
        Ok(())
    }

    fn script(&self, text: &str) -> Result {
        for statement in self.started.session.script(text)? {
            let job = self.job.clone();
            let start = Instant::now();
            let outcome = self.started.watched(|| {
                self.cancellable(move || sql::answer(&statement, &statement.run()?, &job))
            });
            self.started.sum_up(start);
            match outcome {
                Some(outcome) => outcome?,
                None => {
                    tell("");
                    tell("cancelled");
                    break;
                }
            }
            self.is_timed
                .then(|| tell(&format!("{:.3} s", start.elapsed().as_secs_f64())));
        }
        Ok(())
    }

    /// `None` after Ctrl-C. Work that does not stop is left behind, and can start no job.
    fn cancellable(&self, work: impl FnOnce() -> Result + Send + 'static) -> Option<Result> {
        let group = Arc::new(JobGroup::new(self.started.session.context()));
        let signals = interrupt::count();
        let entered = group.clone();
        let (done, outcome) = mpsc::channel();
        let run = move || done.send(Failure::catching(|| entered.run(work)));
        if let Err(cause) = thread::Builder::new().stack_size(8 << 20).spawn(run) {
            return Some(Err(cause.into()));
        }
        while interrupt::count() == signals {
            if let Ok(outcome) = outcome.recv_timeout(Duration::from_millis(20)) {
                return Some(outcome)
                    .filter(|outcome| outcome.is_ok() || interrupt::count() == signals);
            }
        }
        group.cancel();
        outcome
            .recv_timeout(interrupt::PATIENCE)
            .ok()
            .filter(Result::is_ok)
    }
}
