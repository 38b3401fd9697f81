//! Runs the tests that cross crates. An executor is a copy of the test's own binary, so each has
//! its own `main`.

pub mod store;

use std::{cell::Cell, collections::HashMap, panic, sync::Mutex, thread};

use fatwood_core::{Context, ContextBuilder, Error, events::Event};
use libtest_mimic::Arguments;
pub use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};

thread_local! {
    static IS_ON_CLUSTER: Cell<bool> = const { Cell::new(false) };
}

/// Gives the number of its own line, and the value of an expression that fits on that line.
#[macro_export]
macro_rules! with_line {
    ($value:expr) => {
        (line!(), $value)
    };
}

/// Lists a module's tests, as `trials()`. Those under `everywhere` run once on threads and once
/// across processes.
///
/// A test that is not listed is dead code, which CI refuses.
#[macro_export]
macro_rules! tests {
    ($($kind:ident: [$($test:ident),* $(,)?]),* $(,)?) => {
        pub fn trials() -> Vec<$crate::Trial> {
            let module = module_path!().split_once("::").map_or("", |(_, module)| module);
            let trials = [$($(
                $crate::$kind(format!("{module}::{}", stringify!($test)), $test),
            )*)*];
            trials.into_iter().flatten().collect()
        }
    };
}

/// What a test returns.
pub trait Verdict: 'static {
    /// `Ok` if the test has passed, and otherwise its error.
    fn passed(self) -> Result<(), Error>;
}

impl Verdict for () {
    fn passed(self) -> Result<(), Error> {
        Ok(())
    }
}

impl<E: Into<Error> + 'static> Verdict for Result<(), E> {
    fn passed(self) -> Result<(), Error> {
        self.map_err(Into::into)
    }
}

/// Two trials of a test that uses [`builder`]: one on a cluster, and one on threads.
pub fn everywhere<V: Verdict>(name: String, test: fn() -> V) -> Vec<Trial> {
    vec![
        trial(name.clone() + "::on_a_cluster", true, test),
        trial(name, false, test),
    ]
}

/// One trial of a test that chooses its own master, or that needs to share memory with its tasks.
pub fn once<V: Verdict>(name: String, test: fn() -> V) -> Vec<Trial> {
    vec![trial(name, false, test)]
}

/// One trial, ignored by default, of a test that needs the hosts that `.ci/hosts` sets up.
pub fn with_hosts<V: Verdict>(name: String, test: fn() -> V) -> Vec<Trial> {
    vec![trial(name, false, test).with_ignored_flag(true)]
}

fn trial<V: Verdict>(name: String, is_on_cluster: bool, test: fn() -> V) -> Trial {
    Trial::test(name, move || {
        IS_ON_CLUSTER.set(is_on_cluster);
        Ok(test().passed()?)
    })
}

/// Runs the tests, unless this process is to be an executor.
pub fn run(modules: impl IntoIterator<Item = fn() -> Vec<Trial>>) -> ! {
    // A task's panic comes back as an error, which some tests expect.
    let print = panic::take_hook();
    let is_task = || {
        thread::current()
            .name()
            .is_some_and(|name| name.starts_with("fatwood-") && name != "fatwood-net")
    };
    panic::set_hook(Box::new(move |panic| {
        if !is_task() {
            print(panic);
        }
    }));
    fatwood_cluster::init();

    let trials = modules
        .into_iter()
        .flat_map(|list_trials| list_trials())
        .collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}

/// Whether this is a test's run across processes.
pub fn is_on_cluster() -> bool {
    IS_ON_CLUSTER.get()
}

/// A builder with the master of this run.
pub fn builder() -> ContextBuilder {
    Context::builder().master(if is_on_cluster() {
        "local-cluster[3,2]"
    } else {
        "local"
    })
}

/// A builder for a cluster in which every `period`th task that succeeds has its executor killed,
/// `kills` times in all.
pub fn with_kills(period: usize, kills: usize) -> ContextBuilder {
    #[derive(Default)]
    struct State {
        /// The process id of each live executor.
        processes: HashMap<u32, u32>,
        successes: usize,
    }

    let state = Mutex::new(State::default());
    Context::builder()
        .master("local-cluster[3,2]")
        .attempts(30)
        .listener(move |event| {
            let mut state = state.lock().unwrap();
            match event {
                Event::ExecutorJoined {
                    executor, process, ..
                } => {
                    state.processes.insert(*executor, *process);
                }
                Event::ExecutorLost { executor, .. } => {
                    state.processes.remove(executor);
                }
                Event::TaskEnded {
                    task, error: None, ..
                } => {
                    state.successes += 1;
                    let is_kill_due =
                        state.successes % period == 0 && state.successes / period <= kills;
                    if is_kill_due && let Some(process) = state.processes.remove(&task.executor) {
                        kill_process(Pid::from_raw(process as i32).unwrap(), Signal::KILL).unwrap();
                    }
                }
                _ => {}
            }
        })
}

/// Whether an attempt was cancelled, as the slower of two is. On a busy machine, any task may
/// straggle.
pub fn was_cancelled(event: &Event) -> bool {
    matches!(
        event,
        Event::TaskEnded {
            error: Some(Error::Cancelled),
            ..
        }
    )
}
