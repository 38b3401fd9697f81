//! `fatwood report`: an event log as one page. It has no script and loads nothing, and every text
//! in it is escaped.

mod findings;
mod graph;
mod legend;
mod lines;
mod log;
mod operators;
mod page;
mod shown;
mod statements;
mod timeline;

use std::io::{self, IsTerminal, Write};

use fatwood_core::formats::internal::{Destination, Mode, StagedOutput};
use maud::{Markup, html};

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

/// The share that `part` has of `whole`, as a bar and a percentage.
fn share(part: f64, whole: f64) -> Markup {
    let percent = (100.0 * part / whole.max(1e-9)).clamp(0.0, 100.0);
    html! {
        span.share { span style=(format!("width: {percent:.0}%")) {} }
        span.percent { (format!("{percent:.0}%")) }
    }
}

/// The first `length` characters of `text`, with a mark if there are more.
fn shortened(text: &str, length: usize) -> String {
    match text.char_indices().nth(length) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
