//! What `sql`, `run` and the shell share: a session that is set up and watched, and the delivery of
//! its rows.

use std::{io::Write, time::Instant};

use fatwood_sql::{DataFrame, Session};

use crate::{
    arguments::Job,
    display::printable_lines,
    failure::{Failure, Result},
    interrupt::{self, Watch},
    notices::Notices,
    progress::Progress,
    stats::Stats,
    stdout,
};

pub struct Started {
    pub session: Session,
    progress: Progress,
    notices: Notices,
    stats: Option<Stats>,
    _watch: Watch,
}

impl Job {
    pub fn start(&self) -> Result<Started> {
        let progress = Progress::default();
        let notices = Notices::default();
        let stats = self.stats.then(Stats::new);
        let hearers = (progress.clone(), stats.clone());
        let builder = self
            .engine
            .builder(&self.display, self.output.path.is_some())?
            .listener(notices.listener());
        let builder = builder.listener(move |event| {
            hearers.0.hear(event);
            hearers.1.iter().for_each(|stats| stats.hear(event));
        });
        let context = self
            .event_log
            .iter()
            .fold(builder, |builder, path| builder.event_log(path))
            .build()?;
        let _watch = interrupt::watch(&context);
        let session = self.input.session(context, &self.table, &self.param)?;
        let flags = [
            ("partitions", self.partitions.map(|count| count.to_string())),
            ("warehouse", self.warehouse.clone()),
        ];
        let flags = flags
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?)));
        for (key, value) in self.set.iter().cloned().chain(flags) {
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

    pub fn deliver(&self, rows: &DataFrame) -> Result {
        let mut stdout = stdout::open()?;
        let writer = |format| self.output.writer(rows, format);
        match &self.output.path {
            _ if self.explain => stdout.write_all(printable_lines(&rows.explain()?).as_bytes())?,
            Some(path) => writer(self.display.format.as_deref()).save_exactly(path)?,
            None => writer(Some(self.display.stdout_format()?)).stream_to(&mut stdout)?,
        }
        Ok(stdout.flush()?)
    }
}

impl Started {
    pub fn define(&self, variables: &[(String, String)]) -> Result {
        let defined = variables
            .iter()
            .try_for_each(|(name, value)| self.session.define(name, value));
        defined.map_err(|error| Failure::Usage(error.to_string()))
    }

    /// Shows progress during `work`.
    pub fn watched<R>(&self, work: impl FnOnce() -> R) -> R {
        let _showing = self.progress.show(self.session.context());
        work()
    }

    /// Tells what has been skipped, and any figures, since `start`, which was after the last call.
    pub fn sum_up(&self, start: Instant) {
        self.notices.sum_up();
        self.stats
            .iter()
            .for_each(|stats| stats.print(start.elapsed()));
    }
}
