//! Ctrl-C cancels the job, so that its files are removed. A second one ends the process at once.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use fatwood_core::Context;

use crate::failure::Result;

pub const EXIT_CODE: u8 = 130;

static HAS_HAPPENED: AtomicBool = AtomicBool::new(false);
static CONTEXT: Mutex<Option<Context>> = Mutex::new(None);

/// While it lives, an interrupt stops the context. Dropping it removes the context's files.
pub struct Watch(());

pub fn watch(context: &Context) -> Result<Watch> {
    *CONTEXT.lock()? = Some(context.clone());
    ctrlc::set_handler(|| {
        if HAS_HAPPENED.swap(true, SeqCst) {
            remove_files();
            std::process::exit(EXIT_CODE.into());
        }
        CONTEXT.lock().iter().flat_map(|context| context.iter()).for_each(Context::stop);
    })?;
    Ok(Watch(()))
}

pub fn has_happened() -> bool {
    HAS_HAPPENED.load(SeqCst)
}

fn remove_files() {
    if let Some(context) = CONTEXT.lock().ok().and_then(|mut context| context.take()) {
        context.resources().scratch.remove();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        remove_files();
    }
}
