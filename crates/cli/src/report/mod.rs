//! `fatwood report`: an event log as one page. It has no script and loads nothing, and every text
//! in it is escaped.

mod findings;
mod graph;
mod lines;
mod log;
mod page;
mod shown;
mod timeline;

use std::io::{self, IsTerminal, Write};

use fatwood_core::formats::internal::{Destination, Mode, StagedOutput};

use self::log::Log;
use crate::{
    arguments::Report,
    failure::{Failure, Result},
    stdout,
};

pub fn run(arguments: Report) -> Result {
    let Report {
        log: log_path,
        output,
        overwrite,
    } = arguments;
    if output.is_none() && io::stdout().is_terminal() {
        return Err(Failure::Usage(
            "name the page with -o, such as -o report.html".into(),
        ));
    }
    if output.as_ref().is_some_and(|path| path.ends_with('/')) {
        return Err(Failure::Usage(
            "a report is one file, such as report.html".into(),
        ));
    }

    let title = log_path.file_name().unwrap_or_default().to_string_lossy();
    let log = Log::read(&log_path)
        .map_err(|why| Failure::Job(format!("{}: {why}", log_path.display())))?;
    let page = page::render(&title, &log).into_string();
    match output {
        Some(path) => save(&page, path, overwrite),
        None => Ok(stdout::print(page.as_bytes())?),
    }
}

/// Writes the page to `path`, staged and committed as any other output is.
fn save(page: &str, path: String, overwrite: bool) -> Result {
    let mode = if overwrite {
        Mode::Overwrite
    } else {
        Mode::Refuse
    };
    let destination = Destination {
        path,
        mode,
        ..Destination::default()
    };
    let staged = StagedOutput::create(destination, "html", None)?;
    let mut part = staged.only_part()?;
    part.write_all(page.as_bytes())?;
    Ok(staged.commit(vec![part.finish()?])?)
}

/// Spells a number of seconds in the unit that suits it, such as `35 ms` or `2.5 min`.
fn duration(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..120.0 => format!("{seconds:.2} s"),
        _ => format!("{:.1} min", seconds / 60.0),
    }
}
