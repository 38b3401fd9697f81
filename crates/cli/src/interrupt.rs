//! Ctrl-C cancels the job, so that it removes its files. Work that cannot be cancelled, such as
//! waiting on a pipe, gets a moment to end, and then the files are removed from here. In the shell
//! it only cancels the statement.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use fatwood_core::{
    Context,
    formats::internal::{abandon_outputs, remove_copies},
};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use crate::{failure::Result, progress};

/// The exit code after a signal.
pub const EXIT_CODE: u8 = 130;
/// How long cancelled work gets to end by itself.
pub const GRACE_PERIOD: Duration = Duration::from_millis(400);

static SIGNAL_COUNT: AtomicU64 = AtomicU64::new(0);
static IS_SHELL: AtomicBool = AtomicBool::new(false);
static IS_ENDING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// The context that is being watched.
static CONTEXT: Mutex<Option<Context>> = Mutex::new(None);

/// The process of the script that `submit` is waiting for.
static SCRIPT: Mutex<Option<Pid>> = Mutex::new(None);

/// A guard during whose life an interrupt stops the context. Dropping it removes the context's
/// files.
pub struct Watch(());

/// Starts the thread that handles signals. The first that ends the process lets it clean up, and a
/// second ends it at once.
pub fn listen() -> Result {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    thread::spawn(move || {
        for signal in signals.forever() {
            if pass_on(signal) {
                continue;
            }
            let ends_process = signal != SIGINT || !IS_SHELL.load(SeqCst);
            let is_first_end = ends_process && !IS_ENDING.swap(true, SeqCst);
            SIGNAL_COUNT.fetch_add(1, SeqCst);
            if is_first_end {
                thread::spawn(end);
            } else if ends_process {
                exit();
            }
        }
    });
    Ok(())
}

/// Runs `wait`, during which the first signal goes to the process `script` and cancels its jobs. So the
/// script can clean up. A later signal ends it.
pub fn passing_on<R>(script: u32, wait: impl FnOnce() -> R) -> R {
    *SCRIPT.lock() = Pid::from_raw(script as i32);
    let outcome = wait();
    *SCRIPT.lock() = None;
    outcome
}

/// Sends `signal` to the script if there is one, and says whether that is all to do about it.
fn pass_on(signal: i32) -> bool {
    let Some(script) = *SCRIPT.lock() else {
        return false;
    };
    let is_first = SIGNAL_COUNT.fetch_add(1, SeqCst) == 0;
    let passed = if is_first {
        Signal::from_named_raw(signal)
    } else {
        None
    };
    // The script may have ended just now.
    let _ = kill_process(script, passed.unwrap_or(Signal::KILL));
    if let Some(context) = &*CONTEXT.lock() {
        context.cancel_all();
    }
    true
}

/// Makes `context` the one that an interrupt stops.
pub fn watch(context: &Context) -> Watch {
    *CONTEXT.lock() = Some(context.clone());
    Watch(())
}

/// Makes Ctrl-C only raise the [`count`], and not end the process. Returns the flag that any other
/// signal sets.
pub fn enter_shell() -> Arc<AtomicBool> {
    IS_SHELL.store(true, SeqCst);
    IS_ENDING.clone()
}

/// How many signals have arrived.
pub fn count() -> u64 {
    SIGNAL_COUNT.load(SeqCst)
}

/// Whether a signal has asked the process to end.
pub fn is_ending() -> bool {
    IS_ENDING.load(SeqCst)
}

/// Stops the job, and ends the process after the grace period, without the job's files.
fn end() {
    if let Some(context) = &*CONTEXT.lock() {
        context.stop();
    }
    thread::sleep(GRACE_PERIOD);
    abandon_outputs();
    remove_copies();
    exit();
}

fn exit() -> ! {
    progress::hide();
    remove_scratch();
    std::process::exit(EXIT_CODE.into())
}

fn remove_scratch() {
    if let Some(context) = &*CONTEXT.lock() {
        context.resources().scratch.remove();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        remove_scratch();
        // With a name, the context is dropped after the lock has been released.
        let _context = CONTEXT.lock().take();
    }
}
