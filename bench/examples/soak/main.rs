//! `soak MINUTES`: mixed jobs at once on one local cluster with a small budget, while executors are
//! killed and jobs are cancelled. It fails at a wrong answer, at a hang, or if what the processes
//! hold between rounds grows.

mod heap;
mod jobs;
mod usage;

use std::{
    collections::BTreeMap,
    path::Path,
    process::{self, Command},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use fatwood_core::{BoxError, events::Event, prelude::*};
use usage::Usage;

type Outcome<T = ()> = Result<T, BoxError>;
/// The process id of each live executor, by the executor's number.
type Executors = Arc<Mutex<BTreeMap<u32, u32>>>;

const EXECUTORS: usize = 3;
const JOBS_AT_ONCE: usize = 3;
const BUDGET: u64 = 16 << 20;
/// Jobs start for this long in each round.
const ROUND: Duration = Duration::from_secs(15);
/// A round that takes longer than this counts as hung.
const HANG: Duration = Duration::from_secs(300);

fn main() -> Outcome {
    fatwood_cluster::init();
    let minutes: f64 = std::env::args()
        .nth(1)
        .ok_or("give the number of minutes")?
        .parse()?;
    let scratch = tempfile::tempdir()?;
    let output = tempfile::tempdir()?;
    let executors = Executors::default();
    let cx = start(scratch.path(), executors.clone())?;
    let progress = watchdog();
    let started = Instant::now();
    let mut random = fastrand::Rng::with_seed(1);
    let mut history = Vec::new();
    let mut jobs = 0;

    println!("minute, jobs so far, {}", Usage::NAMES.join(", "));
    while started.elapsed().as_secs_f64() < 60.0 * minutes {
        let processes = wait_for_all(&executors);
        jobs += round(&cx, output.path(), &processes, &mut random)?;
        let oldest = wait_for_all(&executors)[0];
        // Executors free what the driver has dropped a moment later.
        thread::sleep(Duration::from_secs(2));
        assert_eq!(
            oldest, processes[0],
            "an executor that was not killed has been lost"
        );

        let usage = Usage::of(&cx, oldest, scratch.path())?;
        let minute = started.elapsed().as_secs_f64() / 60.0;
        println!("{minute:.1}, {jobs}, {usage}");
        history.push(usage);
        progress.send(())?;
    }
    check_tiny_jobs(&cx, output.path(), wait_for_all(&executors)[0], &progress)?;
    Usage::check(&history)?;
    println!(
        "{jobs} jobs were right or cancelled, {} executors were killed, and nothing grew",
        history.len()
    );
    Ok(())
}

/// Fails if very many tiny jobs leave anything behind. The rounds run too few jobs, and what the processes
/// hold between them varies too much, to show a leak of a few bytes a job.
fn check_tiny_jobs(
    cx: &Context,
    folder: &Path,
    executor: u32,
    progress: &mpsc::Sender<()>,
) -> Outcome {
    const STRETCHES: usize = 20;
    const JOBS_IN_STRETCH: usize = 1_000;
    const MAX_BYTES_A_JOB: f64 = 4.0;

    let mut driver_bytes = Vec::new();
    let mut executor_bytes = Vec::new();
    for _ in 0..STRETCHES {
        for number in 0..JOBS_IN_STRETCH {
            jobs::run_tiny(cx, folder, number)?;
        }
        thread::sleep(Duration::from_secs(1));
        driver_bytes.push(heap::here());
        executor_bytes.push(heap::of_executor(cx, executor)?);
        progress.send(())?;
    }

    // The first fifth warms up. A leak raises the minimum from the second fifth to the last.
    let fifth = STRETCHES / 5;
    for (process, bytes) in [("driver", driver_bytes), ("executor", executor_bytes)] {
        let least = |start: usize| {
            bytes[start..][..fifth]
                .iter()
                .min()
                .map_or(0.0, |&n| n as f64)
        };
        let growth = (least(4 * fifth) - least(fifth)) / (3 * fifth * JOBS_IN_STRETCH) as f64;
        println!("the {process} grew by {growth:.1} bytes for each tiny job: {bytes:?}");
        if growth > MAX_BYTES_A_JOB {
            return Err(format!("the {process} leaks").into());
        }
    }
    Ok(())
}

/// Starts the cluster, with a listener that keeps `executors` up to date.
fn start(scratch: &Path, executors: Executors) -> Result<Context> {
    let builder = Context::builder()
        .master(format!("local-cluster[{EXECUTORS},2]"))
        .memory(BUDGET)
        .local_dir(scratch);
    let listener = move |event: &Event| match event {
        Event::ExecutorJoined {
            executor, process, ..
        } => {
            executors.lock().unwrap().insert(*executor, *process);
        }
        Event::ExecutorLost { executor, .. } => {
            executors.lock().unwrap().remove(executor);
        }
        _ => {}
    };
    builder.listener(listener).build()
}

/// Starts a thread that ends the process if the returned sender is silent for [`HANG`].
fn watchdog() -> mpsc::Sender<()> {
    let (progress, news) = mpsc::channel();
    thread::spawn(move || {
        loop {
            match news.recv_timeout(HANG) {
                Ok(()) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    eprintln!("a round has hung");
                    process::exit(1);
                }
            }
        }
    });
    progress
}

/// Waits until no executor is missing, and returns their process ids, the oldest first.
fn wait_for_all(executors: &Executors) -> Vec<u32> {
    loop {
        let processes = Vec::from_iter(executors.lock().unwrap().values().copied());
        if processes.len() == EXECUTORS {
            return processes;
        }
        thread::sleep(Duration::from_millis(50));
    }
}

/// Runs jobs for one round, kills one executor amid them, and returns how many jobs ran. The oldest
/// executor is spared, so that its leaks add up.
fn round(
    cx: &Context,
    output: &Path,
    executors: &[u32],
    random: &mut fastrand::Rng,
) -> Outcome<usize> {
    let end = Instant::now() + ROUND;
    thread::scope(|scope| {
        let mut users = Vec::new();
        for user in 0..JOBS_AT_ONCE {
            let mut random = random.fork();
            let folder = output.join(user.to_string());
            users.push(scope.spawn(move || -> Outcome<usize> {
                let mut count = 0;
                while Instant::now() < end {
                    jobs::run_one(cx, &folder, &mut random)?;
                    count += 1;
                }
                Ok(count)
            }));
        }

        thread::sleep(ROUND.mul_f64(0.9 * random.f64()));
        let victim = executors[random.usize(1..EXECUTORS)];
        let status = Command::new("kill")
            .args(["-KILL", &victim.to_string()])
            .status()?;
        assert!(status.success());

        let mut total = 0;
        for user in users {
            total += user.join().map_err(|_| "a wrong answer")??;
        }
        Ok(total)
    })
}
