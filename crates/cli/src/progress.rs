//! What the engine is doing, on a terminal's standard error, once it has taken half a second.

use std::{
    collections::HashSet,
    io::{self, IsTerminal, Write},
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use fatwood_core::{Context, Error, events::Event};
use indicatif::{DecimalBytes, HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use crate::text::{counted, may_colour, printable};

/// How long work runs before anything is shown.
const DELAY: Duration = Duration::from_millis(500);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
/// The position of a full bar.
const BAR_STEPS: f64 = 1000.0;

static SCREEN: Mutex<Screen> = Mutex::new(Screen::Off);

/// Follows the engine's events, and shows them for one statement at a time.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<State>>);

/// What the current statement has done so far.
#[derive(Default)]
struct State {
    stages_done: usize,
    retries: usize,
    /// The stage that started last, while it runs.
    stage: Option<Stage>,
}

/// A running stage, with the totals of its finished tasks.
struct Stage {
    id: u64,
    name: String,
    tasks: usize,
    started: Instant,
    finished_partitions: HashSet<usize>,
    bytes: u64,
    rows: u64,
}

/// What the terminal shows.
enum Screen {
    /// Nothing may be drawn until the next statement.
    Off,
    /// The bar appears at the next redraw.
    Waiting,
    Shown(ProgressBar),
}

/// The content of the display at one moment.
struct Frame {
    /// The first line, which names the stage.
    headline: String,
    /// The text beside the bar.
    figures: String,
    /// How much of the stage is done, from 0 to 1.
    share: f64,
}

/// A guard that keeps the display up to date. Dropping it clears the display.
pub struct Showing(Option<DrawingThread>);

/// The thread that redraws the display, until `stop` is dropped.
struct DrawingThread {
    stop: Sender<()>,
    handle: JoinHandle<()>,
}

impl Progress {
    pub fn on_event(&self, event: &Event) {
        let state = &mut *self.0.lock();
        match event {
            Event::StageStarted {
                stage, name, tasks, ..
            } => {
                state.stage = Some(Stage {
                    id: *stage,
                    name: printable(name),
                    tasks: *tasks,
                    started: Instant::now(),
                    finished_partitions: HashSet::new(),
                    bytes: 0,
                    rows: 0,
                });
            }
            Event::TaskEnded {
                error: Some(Error::Cancelled),
                ..
            } => {}
            Event::TaskEnded { error: Some(_), .. } => state.retries += 1,
            Event::TaskEnded { task, figures, .. } => {
                if let Some(stage) = &mut state.stage
                    && stage.id == task.stage
                {
                    stage.finished_partitions.insert(task.partition);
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

    /// Starts the display for a new statement, if standard error is a terminal.
    pub fn show(&self, context: &Context) -> Showing {
        *self.0.lock() = State::default();
        if !io::stderr().is_terminal() {
            return Showing(None);
        }
        *SCREEN.lock() = Screen::Waiting;
        let progress = self.clone();
        let context = context.clone();
        let (stop, stopped) = mpsc::channel();
        let handle = thread::spawn(move || progress.draw_until(&stopped, &context));
        Showing(Some(DrawingThread { stop, handle }))
    }

    fn draw_until(&self, stopped: &Receiver<()>, context: &Context) {
        let started = Instant::now();
        let mut pause = DELAY;
        while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            pause = REDRAW_INTERVAL;
            let frame = self.frame(context);
            let mut screen = SCREEN.lock();
            if let Screen::Waiting = *screen {
                *screen = Screen::Shown(ProgressBar::new(BAR_STEPS as u64).with_style(style()));
            }
            if let Screen::Shown(bar) = &*screen {
                let seconds = started.elapsed().as_secs_f64();
                bar.set_message(format!("{seconds:.1} s  {}", frame.headline));
                bar.set_prefix(frame.figures);
                bar.set_position((frame.share * BAR_STEPS) as u64);
                bar.tick();
                // At the end of the line, an echoed `^C` would wrap, and the first line would never
                // be cleared.
                let _ = io::stderr().write_all(b"\r");
            }
        }
    }

    fn frame(&self, context: &Context) -> Frame {
        let running = context.running();
        let state = self.0.lock();
        let Some(stage) = &state.stage else {
            return Frame {
                headline: "reading the inputs' columns, planning or committing".into(),
                figures: String::new(),
                share: 0.0,
            };
        };

        // A running task counts for the part of its input that it has read.
        let finished_tasks = stage.finished_partitions.len();
        let mut tasks_done = finished_tasks as f64;
        let mut bytes = stage.bytes;
        let mut rows = stage.rows;
        for attempt in &running {
            if attempt.task.stage != stage.id {
                continue;
            }
            let figures = &attempt.figures;
            if attempt.bytes_in_splits > 0 {
                let share_read = figures.bytes_read as f64 / attempt.bytes_in_splits as f64;
                tasks_done += share_read.min(0.99);
            }
            bytes += figures.bytes_read;
            rows += figures.records_read + figures.shuffle_records_read;
        }
        let share = (tasks_done / stage.tasks as f64).min(1.0);

        let seconds = stage.started.elapsed().as_secs_f64();
        let per_second = |amount: u64| (amount as f64 / seconds.max(0.001)) as u64;
        let mut figures = vec![format!("{finished_tasks}/{} tasks", stage.tasks)];
        if bytes == 0 {
            let rate = HumanCount(per_second(rows));
            figures.push(format!("{} rows at {rate}/s", HumanCount(rows)));
        } else {
            let rate = DecimalBytes(per_second(bytes));
            figures.push(format!("{} at {rate}/s", DecimalBytes(bytes)));
        }
        if let Ok(time_left) = Duration::try_from_secs_f64(seconds * (1.0 - share) / share) {
            figures.push(format!("{:#} left", HumanDuration(time_left)));
        }
        if state.retries > 0 {
            figures.push(counted(state.retries, "retry", "retries"));
        }

        let earlier_stages = match state.stages_done {
            0 => String::new(),
            count => format!(" (after {})", counted(count, "other", "others")),
        };
        Frame {
            headline: format!("stage {}{earlier_stages}: {}", stage.id, stage.name),
            figures: figures.join(" · "),
            share,
        }
    }
}

fn style() -> ProgressStyle {
    let template = if may_colour() {
        "{spinner:.cyan} {wide_msg}\n  {bar:20.cyan/dim} {prefix}"
    } else {
        "{spinner} {wide_msg}\n  {bar:20} {prefix}"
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
        if let Some(DrawingThread { stop, handle }) = self.0.take() {
            drop(stop);
            let _ = handle.join();
            hide();
        }
    }
}
