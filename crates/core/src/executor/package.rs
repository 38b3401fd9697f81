//! Fetching and opening the package of a stage.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use fatwood_formats::internal::Library;
use fatwood_shuffle::{Codec, internal::decode_value};

use super::{Task, Work};
use crate::{
    Error, Result,
    protocol::{AnyStep, PackageContents, PluginReference, TaskDescription, Topic},
};

thread_local! {
    /// The steps so far of the package that this thread is opening. Serde passes no context, so a
    /// step finds its parents here.
    static UNPACKED_STEPS: RefCell<HashMap<u64, AnyStep>> = RefCell::default();
}

/// An earlier step of the package that this thread is opening.
pub(crate) fn unpacked_step(id: u64) -> Option<AnyStep> {
    UNPACKED_STEPS.with_borrow(|steps| steps.get(&id).cloned())
}

/// Asks the driver for the package of `task`, unless that came with its `description`, and for the
/// plugins that this process lacks.
pub(super) fn fetch_package(description: &TaskDescription, task: &Task) -> Result<Arc<dyn Work>> {
    let contents: PackageContents<Arc<dyn Work>> = match &description.package_bytes {
        Some(bytes) => decode_value(bytes, Codec::Compact)?,
        None => task.remote().ask_for(Topic::Package)?,
    };
    for plugin in &contents.plugins {
        load_plugin(plugin, task)?;
    }
    let work = open(contents);
    UNPACKED_STEPS.take();
    work
}

fn load_plugin(plugin: &PluginReference, task: &Task) -> Result<()> {
    Library::receive::<Error>(plugin.hash, || {
        let file = task.remote().ask(Topic::Values {
            attachment: plugin.attachment,
            range: 0..1,
        })?;
        let folder = task.resources().scratch.path()?.to_owned();
        Ok((file, folder))
    })?;
    Ok(())
}

fn open(contents: PackageContents<Arc<dyn Work>>) -> Result<Arc<dyn Work>> {
    for (id, sealed) in contents.steps {
        let step = sealed.open()?;
        UNPACKED_STEPS.with_borrow_mut(|steps| steps.insert(id, step));
    }
    contents.work.open()
}
