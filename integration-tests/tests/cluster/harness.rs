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

/// Long enough for a busy machine's executors not to be given up, and short enough to wait for.
pub const SILENCE: Duration = Duration::from_secs(4);

/// Makes the command that runs executor number `n`, up to the name of the binary.
pub type Prefix = fn(usize) -> Command;

pub struct Cluster {
    context: Context,
    events: Arc<Mutex<Vec<Event>>>,
    fleet: Arc<Mutex<Fleet>>,
    pub folder: TempDir,
}

/// The executors that the test starts itself, and that nothing restarts.
#[derive(Default)]
struct Fleet {
    arguments: Vec<String>,
    children: Vec<Child>,
}

impl Cluster {
    pub fn on(master: &str) -> Self {
        Self::with(master, |builder| builder)
    }

    pub fn with(master: &str, set_up: impl FnOnce(ContextBuilder) -> ContextBuilder) -> Self {
        Self::start(master, 0, plainly, set_up)
    }

    /// With `listen://`, it starts `executors` itself.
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
        let started = Arc::<Mutex<Fleet>>::downgrade(&fleet);
        let builder = Context::builder()
            .master(master)
            .local_dir(folder.path().join("scratch"))
            .listener(move |event| {
                if let (
                    Event::Listening {
                        address,
                        credentials,
                        ..
                    },
                    Some(fleet),
                ) = (event, started.upgrade())
                {
                    let mut fleet = fleet.lock().unwrap();
                    fleet.arguments = vec![
                        format!("--driver={address}"),
                        format!("--credentials={}", credentials.display()),
                    ];
                    (0..executors).for_each(|_| fleet.add(prefix, &[]));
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

    pub fn listening(
        executors: usize,
        set_up: impl FnOnce(ContextBuilder) -> ContextBuilder,
    ) -> Self {
        Self::start("listen://127.0.0.1:0", executors, plainly, |builder| {
            set_up(builder.threads(2))
        })
    }

    /// Starts one more, and gives its number once it has joined.
    pub fn add_executor(&self, arguments: &[&str]) -> u32 {
        let before = self.joined().len();
        self.fleet.lock().unwrap().add(plainly, arguments);
        wait_until(|| self.joined().len() > before);
        before as u32
    }

    /// Drops the context, and keeps its folder.
    pub fn end(self) -> TempDir {
        self.folder
    }

    pub fn events<T>(&self, pick: impl FnMut(&Event) -> Option<T>) -> Vec<T> {
        self.events
            .lock()
            .unwrap()
            .iter()
            .filter_map(pick)
            .collect()
    }

    /// Each executor's process and host.
    pub fn joined(&self) -> BTreeMap<u32, (u32, String)> {
        BTreeMap::from_iter(self.events(|event| match event {
            Event::ExecutorJoined {
                executor,
                process,
                host,
                ..
            } => Some((*executor, (*process, host.clone()))),
            _ => None,
        }))
    }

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

    pub fn set_aside(&self) -> Vec<u32> {
        self.events(|event| {
            if let Event::ExecutorSetAside { executor, .. } = event {
                Some(*executor)
            } else {
                None
            }
        })
    }

    pub fn successes(&self) -> Vec<(TaskInfo, TaskFigures)> {
        self.events(|event| match event {
            Event::TaskEnded {
                task,
                figures,
                error: None,
                ..
            } => Some((task.clone(), *figures)),
            _ => None,
        })
    }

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
        kill_process(
            Pid::from_raw(self.joined()[&executor].0 as i32).unwrap(),
            signal,
        )
        .unwrap();
    }

    /// An executor that holds the output of a map task.
    pub fn a_holder(&self) -> u32 {
        self.successes()
            .iter()
            .find(|(task, _)| task.kind == TaskKind::Map)
            .unwrap()
            .0
            .executor
    }

    /// A closed gate.
    pub fn gate(&self, name: &str) -> Gate {
        let gate = Gate(self.folder.path().join(name));
        fs::create_dir(&gate.0).unwrap();
        gate
    }

    /// Some task succeeded twice, and each time that one did, the earlier output was on one of
    /// `lost`.
    pub fn assert_only_lost_work_ran_again(&self, lost: &BTreeSet<u32>) {
        let mut by_task = BTreeMap::<_, Vec<u32>>::new();
        self.successes().iter().for_each(|(task, _)| {
            by_task
                .entry((task.stage, task.partition))
                .or_default()
                .push(task.executor)
        });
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

fn plainly(_: usize) -> Command {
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
        self.children
            .iter_mut()
            .for_each(|child| _ = child.kill().and_then(|()| child.wait()));
    }
}

/// A place where tasks wait, in whatever process they run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gate(PathBuf);

impl Gate {
    pub fn pass(&self, partition: usize) {
        if fs::write(self.0.join(partition.to_string()), "").is_ok() {
            wait_until(|| !self.0.exists());
        }
    }

    pub fn await_tasks(&self, count: usize) {
        wait_until(|| fs::read_dir(&self.0).unwrap().count() >= count);
    }

    pub fn open(&self) {
        fs::rename(&self.0, self.0.with_extension("open")).unwrap();
    }
}

#[track_caller]
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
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
                if *n >= Self::NUMBERS / 2 && n % (Self::NUMBERS / 12) == 0 {
                    gate.pass((n / (Self::NUMBERS / 12)) as usize);
                }
                true
            });
        let placed = numbers
            .map(|n| (n, n * 3))
            .partition_by(HashPartitioner::new(6));
        let rdd = placed.map_partitions_with(fetching.clone(), |gate, mut pairs| {
            let first = pairs.next();
            gate.pass(pairs.index());
            [first
                .into_iter()
                .chain(pairs)
                .map(|(key, value)| key + value)
                .sum()]
        });
        Self {
            rdd,
            mapping,
            fetching,
        }
    }

    /// Runs it while `meddle` does.
    pub fn check(&self, meddle: impl FnOnce()) {
        let sums = self.rdd.spawn(|rdd| rdd.collect());
        meddle();
        assert_eq!(
            sums.wait().unwrap().iter().sum::<i64>(),
            (0..Self::NUMBERS).map(|n| n * 4).sum::<i64>()
        );
    }
}

/// With so little memory, a reducer has only a few blocks in flight.
pub fn with_little_memory(builder: ContextBuilder) -> ContextBuilder {
    builder.memory(400_000)
}
