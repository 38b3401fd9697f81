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
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use crate::{failure::Result, progress};

pub const EXIT_CODE: u8 = 130;
pub const PATIENCE: Duration = Duration::from_millis(400);

static COUNT: AtomicU64 = AtomicU64::new(0);
static IS_SHELL: AtomicBool = AtomicBool::new(false);
static IS_ENDING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static CONTEXT: Mutex<Option<Context>> = Mutex::new(None);

/// While it lives, an interrupt stops the context. Dropping it removes the context's files.
pub struct Watch(());

pub fn listen() -> Result {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    thread::spawn(move || {
        for signal in signals.forever() {
            let ends = signal != SIGINT || !IS_SHELL.load(SeqCst);
            let is_first_end = ends && !IS_ENDING.swap(true, SeqCst);
            COUNT.fetch_add(1, SeqCst);
            if is_first_end {
                thread::spawn(end);
            } else if ends {
                exit();
            }
        }
    });
    Ok(())
}

pub fn watch(context: &Context) -> Watch {
    *CONTEXT.lock() = Some(context.clone());
    Watch(())
}

/// From now on Ctrl-C is only [counted](count). It gives the flag that any other signal sets.
pub fn enter_shell() -> Arc<AtomicBool> {
    IS_SHELL.store(true, SeqCst);
    IS_ENDING.clone()
}

/// Of the signals so far.
pub fn count() -> u64 {
    COUNT.load(SeqCst)
}

pub fn is_ending() -> bool {
    IS_ENDING.load(SeqCst)
}

fn end() {
    CONTEXT.lock().iter().for_each(Context::stop);
    thread::sleep(PATIENCE);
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
    CONTEXT
        .lock()
        .iter()
        .for_each(|context| context.resources().scratch.remove());
}

impl Drop for Watch {
    fn drop(&mut self) {
        remove_scratch();
        let _context = CONTEXT.lock().take();
    }
}
