//! `fatwood report`: an event log as one page. It has no script and loads nothing, and every text
//! in it is escaped.

mod findings;
mod graph;
mod lines;
mod log;
mod page;
mod timeline;

use std::io::{self, IsTerminal, Write};

use fatwood_core::formats::internal::{Destination, Mode, StagedOutput};

use crate::{
    arguments::Report,
    failure::{Failure, Result},
    stdout,
};

pub fn run(
    Report {
        log,
        output,
        overwrite,
    }: Report,
) -> Result {
    if output.is_none() && io::stdout().is_terminal() {
        return Err(Failure::Usage(
            "name the page with -o, such as -o report.html".into(),
        ));
    } else if output.as_ref().is_some_and(|path| path.ends_with('/')) {
        return Err(Failure::Usage(
            "a report is one file, such as report.html".into(),
        ));
    }
    let title = log.file_name().unwrap_or_default().to_string_lossy();
    let read =
        log::Log::read(&log).map_err(|why| Failure::Job(format!("{}: {why}", log.display())))?;
    let page = page::render(&title, &read).into_string();
    let Some(path) = output else {
        let mut stdout = stdout::open()?;
        return Ok(stdout
            .write_all(page.as_bytes())
            .and_then(|()| stdout.flush())?);
    };
    let mode = if overwrite {
        Mode::Overwrite
    } else {
        Mode::Refuse
    };
    let staged = StagedOutput::create(
        Destination {
            path,
            mode,
            ..Destination::default()
        },
        "html",
        None,
    )?;
    let mut part = staged.only_part()?;
    part.write_all(page.as_bytes())?;
    Ok(staged.commit(vec![part.finish()?])?)
}

fn seconds(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..120.0 => format!("{seconds:.2} s"),
        _ => format!("{:.1} min", seconds / 60.0),
    }
}
