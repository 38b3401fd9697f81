//! What `sql`, `run` and the shell share: a session that is set up and watched, and the delivery of
//! its rows.

use std::{
    env,
    io::{BufWriter, Write},
    time::Instant,
};

use fatwood_sql::{DataFrame, Session, Statement};

use crate::{
    arguments::Job,
    failure::{Failure, Result},
    interrupt::{self, Watch},
    notices::Notices,
    progress::Progress,
    stats::Stats,
    stdout,
    text::printable_lines,
};

/// A session that is set up as the flags say, with the listeners that report on its work.
pub struct Started {
    pub session: Session,
    progress: Progress,
    notices: Notices,
    stats: Option<Stats>,
    _watch: Watch,
}

impl Job {
    /// Builds the context and the session.
    pub fn start(&self) -> Result<Started> {
        let progress = Progress::default();
        let notices = Notices::default();
        let stats = self.stats.then(Stats::new);

        let is_for_file = self.output.path.is_some();
        let mut builder = self.engine.builder(&self.display, is_for_file)?;
        builder = builder.listener(notices.listener());
        builder = builder.listener({
            let progress = progress.clone();
            let stats = stats.clone();
            move |event| {
                progress.on_event(event);
                if let Some(stats) = &stats {
                    stats.on_event(event);
                }
            }
        });
        if let Some(path) = &self.event_log {
            builder = builder.event_log(path);
        }
        let context = builder.build()?;

        let _watch = interrupt::watch(&context);
        let session = self.input.session(context, &self.table, &self.param)?;
        for (key, value) in self.settings()? {
            session
                .set(&key, value)
                .map_err(|error| Failure::Usage(error.to_string()))?;
        }
        Ok(Started {
            session,
            progress,
            notices,
            stats,
            _watch,
        })
    }

    /// The key and the value of each setting that the flags change. A later one wins.
    fn settings(&self) -> Result<Vec<(String, String)>> {
        let mut settings = Vec::new();
        if self.spark {
            settings.push(("double_quotes".to_owned(), "text".to_owned()));
            settings.push(("unaliased_columns".to_owned(), "spark".to_owned()));
            settings.push(("time_zone".to_owned(), zone_of_machine()?));
        }
        settings.extend(self.set.clone());
        if let Some(count) = self.partitions {
            settings.push(("partitions".to_owned(), count.to_string()));
        }
        if let Some(warehouse) = &self.warehouse {
            settings.push(("warehouse".to_owned(), warehouse.clone()));
        }
        Ok(settings)
    }

    /// Writes `rows` to the output, or to standard output. With `--explain`, it prints their plan.
    pub fn deliver(&self, rows: &DataFrame) -> Result {
        let mut stdout = stdout::open()?;
        if self.explain {
            stdout.write_all(printable_lines(&rows.explain()?).as_bytes())?;
        } else if let Some(path) = &self.output.path {
            let format = self.display.format.as_deref();
            self.output.writer(rows, format).save_exactly(path)?;
        } else if let Some(file) = &self.redirection {
            let format = self.display.format.as_deref();
            let mut sink = BufWriter::new(&**file);
            self.output.writer(rows, format).stream_to(&mut sink)?;
        } else {
            let format = Some(self.display.stdout_format()?);
            self.output.writer(rows, format).stream_to(&mut stdout)?;
        }
        Ok(stdout.flush()?)
    }

    /// Delivers the `rows` that `statement` gave, if it has any. The plan from an `EXPLAIN` is
    /// printed as plain text.
    pub fn deliver_result(&self, statement: &Statement, rows: &DataFrame) -> Result {
        if statement.is_explain() {
            let mut stdout = stdout::open()?;
            let plan = rows.collect()?[0].get::<String>(0)?;
            stdout.write_all(printable_lines(&plan).as_bytes())?;
            stdout.flush()?;
        } else if statement.has_rows() && (statement.is_query() || !rows.columns()?.is_empty()) {
            self.deliver(rows)?;
        }
        Ok(())
    }
}

/// The name of the machine's time zone. As for a JVM, `TZ` comes first.
pub fn zone_of_machine() -> Result<String> {
    match env::var("TZ") {
        Ok(name) if !name.is_empty() => Ok(name.trim_start_matches(':').to_owned()),
        _ => iana_time_zone::get_timezone().map_err(|cause| {
            Failure::Usage(format!(
                "cannot tell the machine's time zone ({cause}); set TZ"
            ))
        }),
    }
}

impl Started {
    /// Gives each variable of `--define` its value.
    pub fn define(&self, variables: &[(String, String)]) -> Result {
        for (name, value) in variables {
            self.session
                .define(name, value)
                .map_err(|error| Failure::Usage(error.to_string()))?;
        }
        Ok(())
    }

    /// Shows progress during `work`.
    pub fn with_progress<R>(&self, work: impl FnOnce() -> R) -> R {
        let _showing = self.progress.show(self.session.context());
        work()
    }

    /// Prints how many records were skipped since the last call, and any `--stats`. `start` is when
    /// that work began.
    pub fn print_summary(&self, start: Instant) {
        self.notices.print_rejects();
        if let Some(stats) = &self.stats {
            stats.print(start.elapsed());
        }
    }
}
