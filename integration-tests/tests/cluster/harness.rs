//! A cluster whose events a test can wait for, whose executors it can signal, and whose tasks it
//! can hold up.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    ops::Deref,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use fatwood_core::{
    ContextBuilder,
    events::{Event, TaskFigures, TaskInfo, TaskKind},
    prelude::*,
};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

/// An executor timeout: long enough for a busy machine's executors not to be given up, and short
/// enough to wait for.
pub const SILENCE: Duration = Duration::from_secs(4);

/// Makes the command that runs executor number `n`, up to the name of the binary.
pub type Prefix = fn(usize) -> Command;

/// A context that records its events, with a folder for scratch files and gates.
pub struct Cluster {
    context: Context,
    events: Arc<Mutex<Vec<Event>>>,
    fleet: Arc<Mutex<Fleet>>,
    pub folder: TempDir,
}

/// Where an executor runs.
pub struct Executor {
    pub process: u32,
    pub host: String,
}

/// An attempt that has succeeded.
pub struct Success {
    pub task: TaskInfo,
    pub figures: TaskFigures,
}

/// The executors that the test starts itself, and that nothing restarts.
#[derive(Default)]
struct Fleet {
    /// What an executor needs to reach the driver.
    arguments: Vec<String>,
    children: Vec<Child>,
}

impl Cluster {
    pub fn on(master: &str) -> Self {
        Self::with(master, |builder| builder)
    }

    pub fn with(master: &str, set_up: impl FnOnce(ContextBuilder) -> ContextBuilder) -> Self {
        Self::start(master, 0, on_this_host, set_up)
    }

    /// Starts a cluster on `master`. With `listen://`, it starts so many `executors` itself, and
    /// waits until they have joined.
    pub fn start(
        master: &str,
        executors: usize,
        prefix: Prefix,
        set_up: impl FnOnce(ContextBuilder) -> ContextBuilder,
    ) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let events = Arc::<Mutex<Vec<_>>>::default();
        let fleet = Arc::default();
        let heard = events.clone();
        let weak_fleet = Arc::<Mutex<Fleet>>::downgrade(&fleet);
        let builder = Context::builder()
            .master(master)
            .local_dir(folder.path().join("scratch"))
            .listener(move |event| {
                if let Event::Listening {
                    address,
                    credentials,
                    ..
                } = event
                    && let Some(fleet) = weak_fleet.upgrade()
                {
                    let mut fleet = fleet.lock().unwrap();
                    fleet.arguments = vec![
                        format!("--driver={address}"),
                        format!("--credentials={}", credentials.display()),
                    ];
                    for _ in 0..executors {
                        fleet.add(prefix, &[]);
                    }
                }
                heard.lock().unwrap().push(event.clone());
            });
        let cluster = Self {
            context: set_up(builder).build().unwrap(),
            events,
            fleet,
            folder,
        };
        wait_until(|| cluster.joined().len() >= executors);
        cluster
    }

    /// A driver on loopback, with so many executors that nothing restarts.
    pub fn listening(
        executors: usize,
        set_up: impl FnOnce(ContextBuilder) -> ContextBuilder,
    ) -> Self {
        Self::start("listen://127.0.0.1:0", executors, on_this_host, |builder| {
            set_up(builder.threads(2))
        })
    }

    /// Starts one more executor, and gives its number once it has joined.
    pub fn add_executor(&self, arguments: &[&str]) -> u32 {
        let before = self.joined().len();
        self.fleet.lock().unwrap().add(on_this_host, arguments);
        wait_until(|| self.joined().len() > before);
        before as u32
    }

    /// Drops the context, and keeps its folder.
    pub fn end(self) -> TempDir {
        self.folder
    }

    /// What `pick` makes of each event so far.
    pub fn events<T>(&self, pick: impl FnMut(&Event) -> Option<T>) -> Vec<T> {
        self.events
            .lock()
            .unwrap()
            .iter()
            .filter_map(pick)
            .collect()
    }

    /// Each executor that has ever joined, by its number.
    pub fn joined(&self) -> BTreeMap<u32, Executor> {
        BTreeMap::from_iter(self.events(|event| match event {
            Event::ExecutorJoined {
                executor,
                process,
                host,
                ..
            } => Some((
                *executor,
                Executor {
                    process: *process,
                    host: host.clone(),
                },
            )),
            _ => None,
        }))
    }

    /// The executors that have been lost.
    pub fn lost(&self) -> BTreeSet<u32> {
        let lost = |event: &Event| {
            if let Event::ExecutorLost { executor, .. } = event {
                Some(*executor)
            } else {
                None
            }
        };
        BTreeSet::from_iter(self.events(lost))
    }

    /// The executors that have been set aside.
    pub fn set_aside(&self) -> Vec<u32> {
        self.events(|event| {
            if let Event::ExecutorSetAside { executor, .. } = event {
                Some(*executor)
            } else {
                None
            }
        })
    }

    pub fn successes(&self) -> Vec<Success> {
        self.events(|event| match event {
            Event::TaskEnded {
                task,
                figures,
                error: None,
                ..
            } => Some(Success {
                task: task.clone(),
                figures: *figures,
            }),
            _ => None,
        })
    }

    /// The attempts that have started.
    pub fn started(&self) -> Vec<TaskInfo> {
        self.events(|event| {
            if let Event::TaskStarted { task, .. } = event {
                Some(task.clone())
            } else {
                None
            }
        })
    }

    pub fn signal(&self, executor: u32, signal: Signal) {
        let process = self.joined()[&executor].process;
        kill_process(Pid::from_raw(process as i32).unwrap(), signal).unwrap();
    }

    /// An executor that holds the output of a map task.
    pub fn a_holder(&self) -> u32 {
        self.successes()
            .iter()
            .find(|success| success.task.kind == TaskKind::Map)
            .unwrap()
            .task
            .executor
    }

    /// A closed gate.
    pub fn gate(&self, name: &str) -> Gate {
        let gate = Gate(self.folder.path().join(name));
        fs::create_dir(&gate.0).unwrap();
        gate
    }

    /// Asserts that some task succeeded twice, and that each time one did, the earlier output was
    /// on one of `lost`.
    pub fn assert_only_lost_work_ran_again(&self, lost: &BTreeSet<u32>) {
        let mut by_task = BTreeMap::<_, Vec<u32>>::new();
        for Success { task, .. } in self.successes() {
            by_task
                .entry((task.stage, task.partition))
                .or_default()
                .push(task.executor);
        }
        let replaced: Vec<u32> = by_task
            .values()
            .flat_map(|runs| &runs[..runs.len() - 1])
            .copied()
            .collect();
        assert!(
            !replaced.is_empty() && replaced.iter().all(|executor| lost.contains(executor)),
            "{lost:?} {by_task:?}"
        );
    }
}

impl Deref for Cluster {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

/// The [`Prefix`] that runs an executor on this host, as it is.
fn on_this_host(_: usize) -> Command {
    Command::new("env")
}

impl Fleet {
    fn add(&mut self, prefix: Prefix, arguments: &[&str]) {
        let mut command = prefix(self.children.len());
        command
            .arg(env::current_exe().unwrap())
            .arg("--fatwood-executor")
            .args(&self.arguments)
            .args(arguments);
        self.children
            .push(command.stdin(Stdio::null()).spawn().unwrap());
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for child in &mut self.children {
            if child.kill().is_ok() {
                let _ = child.wait();
            }
        }
    }
}

/// A place where tasks wait, in whatever process they run. It is a folder, in which each waiting
/// task leaves a file, and which is renamed to open the gate.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gate(PathBuf);

impl Gate {
    /// Waits, in the task of `partition`, until the gate is open.
    pub fn pass(&self, partition: usize) {
        if fs::write(self.0.join(partition.to_string()), "").is_ok() {
            wait_until(|| !self.0.exists());
        }
    }

    /// Waits until the tasks of `count` partitions have come to the gate.
    pub fn await_tasks(&self, count: usize) {
        wait_until(|| fs::read_dir(&self.0).unwrap().count() >= count);
    }

    pub fn open(&self) {
        fs::rename(&self.0, self.0.with_extension("open")).unwrap();
    }
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < Duration::from_secs(120),
            "it never came about"
        );
        thread::sleep(Duration::from_millis(5));
    }
}

/// A job of 12 map tasks and 6 reduce tasks. The later half of its map tasks wait at one gate. Its
/// reduce tasks wait at another, once they have read their first record.
pub struct Sums {
    pub rdd: Rdd<i64>,
    pub mapping: Gate,
    pub fetching: Gate,
}

impl Sums {
    const NUMBERS: i64 = 240_000;

    pub fn new(cx: &Cluster) -> Self {
        let mapping = cx.gate("mapping");
        let fetching = cx.gate("fetching");
        let numbers = cx
            .range(0..Self::NUMBERS, 12)
            .filter_with(mapping.clone(), |gate, n| {
                let per_partition = Self::NUMBERS / 12;
                if *n >= Self::NUMBERS / 2 && n % per_partition == 0 {
                    gate.pass((n / per_partition) as usize);
                }
                true
            });
        let placed = numbers
            .map(|n| (n, n * 3))
            .partition_by(HashPartitioner::new(6));
        let rdd = placed.map_partitions_with(fetching.clone(), |gate, mut pairs| {
            let first = pairs.next();
            gate.pass(pairs.index());
            let all = first.into_iter().chain(pairs);
            [all.map(|(key, value)| key + value).sum()]
        });
        Self {
            rdd,
            mapping,
            fetching,
        }
    }

    /// Runs the job while `meddle` runs, and checks its answer.
    pub fn check(&self, meddle: impl FnOnce()) {
        let sums = self.rdd.spawn(|rdd| rdd.collect());
        meddle();
        assert_eq!(
            sums.wait().unwrap().iter().sum::<i64>(),
            (0..Self::NUMBERS).map(|n| n * 4).sum::<i64>()
        );
    }
}

/// Sets a budget so small that a reducer has only a few blocks in flight.
pub fn with_little_memory(builder: ContextBuilder) -> ContextBuilder {
    builder.memory(400_000)
}
