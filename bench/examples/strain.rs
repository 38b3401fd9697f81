//! `strain CASE`: jobs that press on one limit of the RDD engine. Each checks its own answer.

use std::{hint::black_box, time::Instant};

use fatwood_core::prelude::*;

const RECORDS: i64 = 100_000_000;

/// The best of five runs, in nanoseconds.
fn nanoseconds(action: impl Fn() -> Result<()>) -> Result<f64> {
    let mut best = f64::MAX;
    for _ in 0..5 {
        let started = Instant::now();
        action()?;
        best = best.min(started.elapsed().as_nanos() as f64);
    }
    Ok(best)
}

/// Prints the cost of a map and of a task. They run on one thread, so that these are costs and not
/// throughputs.
fn overheads() -> Result<()> {
    const MAPS: i64 = 10;
    const TASKS: usize = 100_000;
    let cx = Context::builder().threads(1).build()?;
    let with_maps = |maps: i64| {
        let mut numbers = cx.range(0..RECORDS, 4);
        for _ in 0..maps {
            numbers = numbers.map_with(black_box(3), |c, x| x + c);
        }
        let expected = RECORDS * (RECORDS - 1) / 2 + 3 * maps * RECORDS;
        nanoseconds(|| {
            assert_eq!(numbers.fold(0, |a, b| a + b)?, expected);
            Ok(())
        })
    };
    let extra = with_maps(1 + MAPS)? - with_maps(1)?;
    println!(
        "each extra map: {:.2} ns a record",
        extra / (MAPS * RECORDS) as f64
    );

    let empty = cx.range(0..0, TASKS);
    let all_tasks = nanoseconds(|| empty.count().map(drop))?;
    println!("an empty task: {:.1} µs", all_tasks / 1e3 / TASKS as f64);
    Ok(())
}

fn main() -> Result<()> {
    let cx = Context::local()?;
    let numbers = cx.range(0..RECORDS, 8);
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "overheads" => overheads()?,
        "distinct-keys" => {
            let counts = numbers.map(|n| (n, 1_u64)).reduce_by_key(|a, b| a + b);
            assert_eq!(counts.count()?, RECORDS as u64);
        }
        // The hot key is on the side that fills the table, which is the harder one.
        "hot-key" => {
            let hot = numbers.key_by(|n| if n % 10 == 0 { n / 100 } else { 7 });
            let each_once = cx.range(0..RECORDS / 100, 8);
            assert_eq!(each_once.key_by(|n| *n).join(&hot).count()?, RECORDS as u64);
        }
        "wide-shuffle" => {
            let cx = Context::builder().shuffle_to_disk(true).build()?;
            let parts = cx.range(0..4_000_000, 2000).repartition(2000).glom();
            assert_eq!(parts.filter(|part| part.len() == 2000).count()?, 2000);
        }
        _ => {
            return Err(fatwood_core::Error::Invalid(
                "give overheads, distinct-keys, hot-key or wide-shuffle".into(),
            ));
        }
    }
    Ok(())
}
