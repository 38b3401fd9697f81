//! `cluster CASE`: what executor processes cost, in time and in the driver's memory.

use std::{
    collections::HashMap,
    process::Command,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use fatwood_core::{
    BoxError,
    events::Event,
    internal::{
        DriverEndpoint, ExecutorId, ExecutorInfo, Executors, LAUNCH, MapSummary, Order, Product,
        Reply, TaskDescription,
    },
    prelude::*,
};
use fatwood_shuffle::internal::BlockInfo;
use fatwood_sql::Session;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, BoxError>;

/// Runs `action`, and returns its seconds and its value.
fn timed<T>(action: impl FnOnce() -> Outcome<T>) -> Outcome<(f64, T)> {
    let started = Instant::now();
    let value = action()?;
    Ok((started.elapsed().as_secs_f64(), value))
}

/// Prints the time of an empty task. There is one slot, so that each task is a whole round trip.
fn empty_task() -> Outcome {
    const TASKS: usize = 20_000;
    let empty = Context::builder()
        .master("local-cluster[1,1]")
        .build()?
        .range(0..0, TASKS);
    let mut best = f64::MAX;
    for _ in 0..3 {
        let (seconds, _) = timed(|| Ok(empty.count()?))?;
        best = best.min(seconds);
    }
    println!("an empty remote task: {:.0} µs", best * 1e6 / TASKS as f64);
    Ok(())
}

/// Runs a query undisturbed, and again with one of two executors killed halfway. `tables` are
/// `NAME=PATH`.
fn loss(sql: &str, tables: &[String]) -> Outcome {
    let events = Arc::<Mutex<Vec<(Instant, Event)>>>::default();
    let heard = events.clone();
    let builder = Context::builder().master("local-cluster[2,1]");
    let context = builder
        .listener(move |event| heard.lock().unwrap().push((Instant::now(), event.clone())))
        .build()?;
    let session = Session::new(context);
    for (name, path) in tables.iter().filter_map(|table| table.split_once('=')) {
        session.register_files(name, path);
    }
    let run = || timed(|| Ok(format!("{:?}", session.sql(sql)?.collect()?)));

    let victim = events
        .lock()
        .unwrap()
        .iter()
        .find_map(|(_, event)| match event {
            Event::ExecutorJoined {
                executor, process, ..
            } => Some((*executor, process.to_string())),
            _ => None,
        });
    let (victim, process) = victim.ok_or("no executor has joined")?;
    let (first, _) = run()?;
    let (second, expected) = run()?;
    let whole = first.min(second);

    events.lock().unwrap().clear();
    let killer = thread::spawn(move || {
        thread::sleep(Duration::from_secs_f64(whole / 2.0));
        Command::new("kill").args(["-KILL", &process]).status()
    });
    let (disturbed, answer) = run()?;
    let was_killed = matches!(killer.join(), Ok(Ok(status)) if status.success());
    assert!(was_killed);
    assert!(answer == expected);

    let lost = lost_work(&events.lock().unwrap(), victim);
    println!(
        "undisturbed {whole:.1} s, with the loss {disturbed:.1} s: {:.1} s more, \
         for {lost:.1} s of lost work",
        disturbed - whole
    );
    Ok(())
}

/// The time that `victim` had spent on tasks that were started again.
fn lost_work(events: &[(Instant, Event)], victim: u32) -> f64 {
    let mut spent = HashMap::new();
    let mut lost = Duration::ZERO;
    for (time, event) in events {
        match event {
            Event::TaskStarted { task, .. } if task.executor == victim => {
                spent.insert((task.stage, task.partition), *time..*time);
            }
            Event::TaskEnded { task, .. } if task.executor == victim => {
                if let Some(span) = spent.get_mut(&(task.stage, task.partition)) {
                    span.end = *time;
                }
            }
            Event::TaskStarted { task, .. } => {
                if let Some(span) = spent.remove(&(task.stage, task.partition)) {
                    lost += span.end - span.start;
                }
            }
            _ => {}
        }
    }
    lost.as_secs_f64()
}

const EXECUTORS: u32 = 1000;
const MAPS: usize = 100_000;
const REDUCERS: u32 = 10_000;

/// Executors that compute nothing. Each map task claims a block for every reducer, and each reducer
/// one record.
struct Simulated(mpsc::Sender<TaskDescription>);

impl Executors for Simulated {
    fn send(&self, _: Option<ExecutorId>, order: Order) {
        if let Order::Run(assigned) = order {
            self.0.send(assigned).unwrap();
        }
    }

    fn stop(&self) {}
}

/// Lets the simulated executors join, and starts the thread that answers for all of them.
fn simulate(endpoint: DriverEndpoint) -> Arc<dyn Executors> {
    for executor in 0..EXECUTORS {
        endpoint.executor_joined(ExecutorInfo {
            executor,
            host: String::new(),
            process: 0,
            threads: 8,
            memory: 1 << 34,
        });
    }
    let (sender, attempts) = mpsc::channel();
    thread::spawn(move || {
        for TaskDescription {
            attempt,
            info,
            is_map_task,
            ..
        } in attempts
        {
            let size = |reducer| BlockInfo {
                reducer,
                records: 1,
                bytes: 1 + (reducer ^ attempt as u32) % 5000,
            };
            let product = if is_map_task {
                let summary = MapSummary {
                    sizes: (0..REDUCERS).map(size).collect(),
                    sample: Vec::new(),
                };
                Product::Kept(attempt, summary)
            } else {
                Product::Value(1_u64.to_le_bytes().into())
            };
            endpoint.attempt_ended(info.executor, Reply::new(attempt, Ok(product)));
            if attempt % 1000 == 0 {
                endpoint.tick();
            }
        }
    });
    Arc::new(Simulated(sender))
}

/// Runs a wide shuffle on the simulated executors, with the real driver and scheduler.
fn simulation() -> Outcome {
    LAUNCH.get_or_init(|| |_, _, endpoint| Ok(simulate(endpoint)));
    let cx = Context::builder().master("ray").build()?;
    assert_eq!(
        cx.range(0..0, MAPS)
            .repartition(REDUCERS as usize)
            .count()?,
        u64::from(REDUCERS)
    );
    Ok(())
}

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments == ["simulation"] {
        return simulation();
    }
    fatwood_cluster::init();
    match &arguments[..] {
        [case] if case == "empty-task" => empty_task(),
        [case, sql, tables @ ..] if case == "loss" => loss(sql, tables),
        _ => Err("give simulation, empty-task, or loss with a query and its tables".into()),
    }
}
