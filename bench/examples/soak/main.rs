//! `soak MINUTES`: mixed jobs at once on one local cluster with a small budget, while executors are
//! killed and jobs are cancelled. It fails at a wrong answer, at a hang, or if what the processes
//! hold between rounds grows.

mod heap;
mod jobs;
mod usage;

use std::{
    collections::BTreeMap,
    iter,
    path::Path,
    process::{self, Command},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use fatwood_core::{BoxError, events::Event, prelude::*};
use usage::Usage;

type Outcome<T = ()> = Result<T, BoxError>;
/// The process of each executor that is there.
type Executors = Arc<Mutex<BTreeMap<u32, u32>>>;

const EXECUTORS: usize = 3;
const JOBS_AT_ONCE: usize = 3;
const BUDGET: u64 = 16 << 20;
/// Jobs start for this long in each round.
const ROUND: Duration = Duration::from_secs(15);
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
        let processes = all_of(&executors);
        jobs += round(&cx, output.path(), &processes, &mut random)?;
        let kept = all_of(&executors)[0];
        // Executors free what the driver has dropped a moment later.
        thread::sleep(Duration::from_secs(2));
        assert_eq!(
            kept, processes[0],
            "an executor that was not killed has been lost"
        );
        history.push(Usage::of(&cx, kept, scratch.path())?);
        println!(
            "{:.1}, {jobs}, {}",
            started.elapsed().as_secs_f64() / 60.0,
            history[history.len() - 1]
        );
        progress.send(())?;
    }
    Usage::check(&history)?;
    println!(
        "{jobs} jobs were right or cancelled, {} executors were killed, and nothing grew",
        history.len()
    );
    Ok(())
}

fn start(scratch: &Path, executors: Executors) -> Result<Context> {
    let builder = Context::builder()
        .master(format!("local-cluster[{EXECUTORS},2]"))
        .memory(BUDGET)
        .local_dir(scratch);
    let listener = move |event: &Event| match event {
        Event::ExecutorJoined {
            executor, process, ..
        } => _ = executors.lock().unwrap().insert(*executor, *process),
        Event::ExecutorLost { executor, .. } => _ = executors.lock().unwrap().remove(executor),
        _ => {}
    };
    builder.listener(listener).build()
}

/// Ends the process unless it hears of progress.
fn watchdog() -> mpsc::Sender<()> {
    let (progress, news) = mpsc::channel();
    thread::spawn(move || {
        if iter::repeat_with(|| news.recv_timeout(HANG)).find_map(Result::err)
            == Some(mpsc::RecvTimeoutError::Timeout)
        {
            eprintln!("a round has hung");
            process::exit(1);
        }
    });
    progress
}

/// Their processes, the oldest first, once none is missing.
fn all_of(executors: &Executors) -> Vec<u32> {
    loop {
        let processes = Vec::from_iter(executors.lock().unwrap().values().copied());
        if processes.len() == EXECUTORS {
            return processes;
        }
        thread::sleep(Duration::from_millis(50));
    }
}

/// Kills one executor amid the jobs, and says how many ran. The oldest is spared, so that its leaks
/// add up.
fn round(
    cx: &Context,
    output: &Path,
    executors: &[u32],
    random: &mut fastrand::Rng,
) -> Outcome<usize> {
    let end = Instant::now() + ROUND;
    thread::scope(|scope| {
        let users = Vec::from_iter((0..JOBS_AT_ONCE).map(|user| {
            let mut random = random.fork();
            let folder = output.join(user.to_string());
            scope.spawn(move || {
                let times = (0..).take_while(|_| Instant::now() < end);
                times
                    .map(|_| jobs::run_one(cx, &folder, &mut random).map(|()| 1))
                    .sum::<Outcome<usize>>()
            })
        }));
        thread::sleep(ROUND.mul_f64(0.9 * random.f64()));
        let victim = executors[random.usize(1..EXECUTORS)];
        assert!(
            Command::new("kill")
                .args(["-KILL", &victim.to_string()])
                .status()?
                .success()
        );
        users
            .into_iter()
            .map(|user| user.join().map_err(|_| "a wrong answer")?)
            .sum()
    })
}
