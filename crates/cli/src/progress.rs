//! What the engine is doing, on a terminal's standard error, once it has taken half a second.

use std::{
    collections::HashSet,
    io::{self, IsTerminal, Write},
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use fatwood_core::{Context, Error, events::Event};
use indicatif::{DecimalBytes, HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use crate::display::{counted, printable};

const DELAY: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);
const STEPS: f64 = 1000.0;

static SCREEN: Mutex<Screen> = Mutex::new(Screen::Off);

enum Screen {
    Off,
    Waiting,
    Shown(ProgressBar),
}

/// Hears events, and shows them for one statement at a time.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    stages_done: usize,
    retries: usize,
    /// The latest, while it runs.
    stage: Option<Stage>,
}

struct Stage {
    id: u64,
    name: String,
    tasks: usize,
    started: Instant,
    done: HashSet<usize>,
    bytes: u64,
    rows: u64,
}

/// Dropping it clears the display.
pub struct Showing(Option<(Sender<()>, JoinHandle<()>)>);

impl Progress {
    pub fn hear(&self, event: &Event) {
        let state = &mut *self.0.lock();
        match event {
            Event::StageStarted {
                stage, name, tasks, ..
            } => {
                let name = printable(name);
                let started = Instant::now();
                let done = HashSet::new();
                state.stage = Some(Stage {
                    id: *stage,
                    name,
                    tasks: *tasks,
                    started,
                    done,
                    bytes: 0,
                    rows: 0,
                });
            }
            Event::TaskEnded {
                error: Some(error), ..
            } => state.retries += usize::from(!matches!(error, Error::Cancelled)),
            Event::TaskEnded { task, figures, .. } => {
                if let Some(stage) = state.stage.as_mut().filter(|stage| stage.id == task.stage) {
                    stage.done.insert(task.partition);
                    stage.bytes += figures.bytes_read + figures.remote_bytes_read;
                    stage.rows += figures.records_read + figures.shuffle_records_read;
                }
            }
            Event::StageEnded { stage, .. } => {
                state.stages_done += 1;
                state.stage.take_if(|latest| latest.id == *stage);
            }
            _ => {}
        }
    }

    pub fn show(&self, context: &Context) -> Showing {
        *self.0.lock() = State::default();
        if !io::stderr().is_terminal() {
            return Showing(None);
        }
        *SCREEN.lock() = Screen::Waiting;
        let progress = self.clone();
        let context = context.clone();
        let (stop, stopped) = mpsc::channel();
        let draw = move || {
            let started = Instant::now();
            let mut pause = DELAY;
            while stopped.recv_timeout(std::mem::replace(&mut pause, REDRAW))
                == Err(RecvTimeoutError::Timeout)
            {
                let (headline, figures, share) = progress.describe(&context);
                let mut screen = SCREEN.lock();
                if let Screen::Waiting = *screen {
                    *screen = Screen::Shown(ProgressBar::new(STEPS as u64).with_style(style()));
                }
                if let Screen::Shown(bar) = &*screen {
                    bar.set_message(format!(
                        "{:.1} s  {headline}",
                        started.elapsed().as_secs_f64()
                    ));
                    bar.set_prefix(figures);
                    bar.set_position((share * STEPS) as u64);
                    bar.tick();
                    // At the end of the line, an echoed `^C` would wrap, and the first line would
                    // never be cleared.
                    let _ = io::stderr().write_all(b"\r");
                }
            }
        };
        Showing(Some((stop, thread::spawn(draw))))
    }

    /// Two lines, and how much of the stage is done.
    fn describe(&self, context: &Context) -> (String, String, f64) {
        let running = context.running();
        let state = self.0.lock();
        let Some(stage) = &state.stage else {
            return (
                "reading the inputs' columns, planning or committing".into(),
                String::new(),
                0.0,
            );
        };
        let mut done = stage.done.len() as f64;
        let mut bytes = stage.bytes;
        let mut rows = stage.rows;
        for (_, figures, size) in running.iter().filter(|(task, ..)| task.stage == stage.id) {
            done += if *size > 0 {
                (figures.bytes_read as f64 / *size as f64).min(0.99)
            } else {
                0.0
            };
            (bytes, rows) = (
                bytes + figures.bytes_read,
                rows + figures.records_read + figures.shuffle_records_read,
            );
        }
        let share = (done / stage.tasks as f64).min(1.0);
        let seconds = stage.started.elapsed().as_secs_f64();
        let per_second = |amount: u64| (amount as f64 / seconds.max(0.001)) as u64;
        let mut figures = vec![format!("{}/{} tasks", stage.done.len(), stage.tasks)];
        figures.push(match bytes {
            0 => format!(
                "{} rows at {}/s",
                HumanCount(rows),
                HumanCount(per_second(rows))
            ),
            _ => format!(
                "{} at {}/s",
                DecimalBytes(bytes),
                DecimalBytes(per_second(bytes))
            ),
        });
        let left = Duration::try_from_secs_f64(seconds * (1.0 - share) / share);
        figures.extend(left.map(|left| format!("{:#} left", HumanDuration(left))));
        figures.extend((state.retries > 0).then(|| counted(state.retries, "retry", "retries")));
        let before = (state.stages_done > 0)
            .then(|| format!(" (after {})", counted(state.stages_done, "other", "others")));
        (
            format!(
                "stage {}{}: {}",
                stage.id,
                before.unwrap_or_default(),
                stage.name
            ),
            figures.join(" · "),
            share,
        )
    }
}

fn style() -> ProgressStyle {
    let template = match crate::display::may_colour() {
        true => "{spinner:.cyan} {wide_msg}\n  {bar:20.cyan/dim} {prefix}",
        false => "{spinner} {wide_msg}\n  {bar:20} {prefix}",
    };
    ProgressStyle::with_template(template)
        .expect("it is a valid template")
        .progress_chars("█▌░")
}

/// Clears the display until the next statement, since rows are about to use the terminal.
pub fn hide() {
    if let Screen::Shown(bar) = std::mem::replace(&mut *SCREEN.lock(), Screen::Off) {
        bar.finish_and_clear();
    }
}

/// Lets `print` write lines above the display.
pub fn above(print: impl FnOnce()) {
    if let Screen::Shown(bar) = &*SCREEN.lock() {
        bar.suspend(print)
    } else {
        print()
    }
}

impl Drop for Showing {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
            hide();
        }
    }
}
