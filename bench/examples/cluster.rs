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

fn timed<T>(action: impl FnOnce() -> Outcome<T>) -> Outcome<(f64, T)> {
    let started = Instant::now();
    action().map(|outcome| (started.elapsed().as_secs_f64(), outcome))
}

/// With one slot, so that each task is a whole round trip.
fn empty_task() -> Outcome {
    const TASKS: usize = 20_000;
    let empty = Context::builder()
        .master("local-cluster[1,1]")
        .build()?
        .range(0..0, TASKS);
    let runs = (0..3)
        .map(|_| Ok(timed(|| Ok(empty.count()?))?.0))
        .collect::<Outcome<Vec<_>>>()?;
    println!(
        "an empty remote task: {:.0} µs",
        runs.into_iter().fold(f64::MAX, f64::min) * 1e6 / TASKS as f64
    );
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
    let named = tables.iter().filter_map(|table| table.split_once('='));
    let session = Session::new(context);
    named.for_each(|(name, path)| session.register_files(name, path));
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
    let (disturbed, found) = run()?;
    assert!(
        killer
            .join()
            .is_ok_and(|status| status.is_ok_and(|status| status.success()))
            && found == expected
    );
    let lost = lost_work(&events.lock().unwrap(), victim);
    println!(
        "undisturbed {whole:.1} s, with the loss {disturbed:.1} s: {:.1} s more, for {lost:.1} s of lost work",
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
                spent
                    .entry((task.stage, task.partition))
                    .and_modify(|span| span.end = *time);
            }
            Event::TaskStarted { task, .. } => {
                lost += spent
                    .remove(&(task.stage, task.partition))
                    .map_or(Duration::ZERO, |span| span.end - span.start);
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
            let product = match is_map_task {
                true => Product::Kept(
                    attempt,
                    MapSummary {
                        sizes: (0..REDUCERS).map(size).collect(),
                        sample: Vec::new(),
                    },
                ),
                false => Product::Value(1_u64.to_le_bytes().into()),
            };
            endpoint.attempt_ended(info.executor, Reply::new(attempt, Ok(product)));
            if attempt % 1000 == 0 {
                endpoint.tick();
            }
        }
    });
    Arc::new(Simulated(sender))
}

/// The real driver and scheduler run it.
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
