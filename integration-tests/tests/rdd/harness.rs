//! A context whose attempts and scratch files a test can see and damage.

use std::{
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use fatwood_core::{
    Context, ContextBuilder,
    events::{Event, TaskFigures, TaskInfo},
};
use tempfile::TempDir;

/// A context that records its attempts, and has a folder of its own for scratch files.
pub struct Watched {
    context: Context,
    attempts: Arc<Mutex<Vec<Attempt>>>,
    pub folder: Arc<TempDir>,
}

/// An attempt at a task that has ended.
#[derive(Debug)]
pub struct Attempt {
    pub task: TaskInfo,
    pub figures: TaskFigures,
    pub has_failed: bool,
}

impl Watched {
    pub fn new() -> Self {
        Self::with(|builder, _| builder)
    }

    /// A context on this run's master, which `set_up` adjusts. `set_up` is also given the folder
    /// that will hold the scratch files.
    pub fn with(set_up: impl FnOnce(ContextBuilder, &Path) -> ContextBuilder) -> Self {
        Self::on(integration_tests::builder(), set_up)
    }

    /// A context from `builder`, which `set_up` adjusts as it does for [`Self::with`].
    pub fn on(
        builder: ContextBuilder,
        set_up: impl FnOnce(ContextBuilder, &Path) -> ContextBuilder,
    ) -> Self {
        let folder = Arc::new(tempfile::tempdir().unwrap());
        let attempts = Arc::<Mutex<Vec<Attempt>>>::default();
        let heard = attempts.clone();
        let is_on_cluster = integration_tests::is_on_cluster();
        let builder = builder
            .threads(2)
            .memory(1 << 30)
            .local_dir(folder.path())
            .listener(move |event| {
                if let Event::TaskEnded {
                    task,
                    figures,
                    error,
                    ..
                } = event
                    && !(is_on_cluster && integration_tests::was_cancelled(event))
                {
                    heard.lock().unwrap().push(Attempt {
                        task: task.clone(),
                        figures: *figures,
                        has_failed: error.is_some(),
                    });
                }
            });
        Self {
            context: set_up(builder, folder.path()).build().unwrap(),
            attempts,
            folder,
        }
    }

    /// The attempts that have ended since the last call.
    pub fn attempts(&self) -> Vec<Attempt> {
        std::mem::take(&mut self.attempts.lock().unwrap())
    }

    /// How many attempts each stage has had since the last call, in the order of the stages.
    pub fn attempts_by_stage(&self) -> Vec<usize> {
        let mut stages: Vec<u64> = self
            .attempts()
            .iter()
            .map(|attempt| attempt.task.stage)
            .collect();
        stages.sort_unstable();
        stages.chunk_by(PartialEq::eq).map(<[u64]>::len).collect()
    }

    pub fn block_files(&self) -> Vec<PathBuf> {
        block_files(self.folder.path())
    }
}

impl Deref for Watched {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

/// Whether a condition holds. On a cluster it waits up to 30 seconds for that, since executors free
/// what has been dropped a moment later.
pub fn eventually(condition: impl Fn() -> bool) -> bool {
    if integration_tests::is_on_cluster() {
        for _ in 0..3000 {
            if condition() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
    condition()
}

/// The files of blocks in the scratch folders under `parent`.
pub fn block_files(parent: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let files = entries(parent).flat_map(|scratch| entries(&scratch));
    files
        .filter(|file| {
            file.file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .starts_with("blocks-")
        })
        .collect()
}

/// Changes one byte, at this fraction of the file's length.
pub fn corrupt(file: &Path, at: f64) {
    use std::os::unix::fs::FileExt;
    // The file may have been freed, or be empty so far.
    let Ok(file) = fs::File::options().read(true).write(true).open(file) else {
        return;
    };
    let mut byte = [0];
    let at = (file.metadata().unwrap().len() as f64 * at) as u64;
    if file.read_exact_at(&mut byte, at).is_ok() {
        file.write_all_at(&[byte[0].wrapping_add(101)], at).unwrap();
    }
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
