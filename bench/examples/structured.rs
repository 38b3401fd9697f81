//! `structured CASE FILE THREADS`: a typed filter and map, or a group-by over a file or its cache.
//!
//! It runs the query twice, as Spark's peer does, and prints the answer and the second run's
//! seconds.

use std::{env, time::Instant};

use fatwood_sql::{functions::sum, prelude::*};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Serialize, Deserialize)]
struct Flight {
    origin: String,
    destination: String,
    seats: i64,
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [case, file, threads, ..] = &arguments[..] else {
        panic!("give a case, a file and a number of threads")
    };
    let cx = Context::builder()
        .master(format!("local[{threads}]"))
        .build()?;
    let flights = Session::new(cx).read().parquet(file)?;
    let numbers = if case == "typed" {
        let abroad = flights
            .as_dataset::<Flight>()?
            .filter(|flight| flight.origin != flight.destination);
        abroad
            .map(|flight| flight.seats * flight.origin.len() as i64)
            .into_df()
    } else {
        let flights = if case == "cached" {
            flights.cache()?
        } else {
            flights
        };
        flights
            .filter(col("seats").gt(900))?
            .group_by(["origin"])
            .agg([sum("seats").alias("value")])?
    };
    let total = numbers.select([sum("value")])?;

    total.collect()?;
    let started = Instant::now();
    let rows = total.collect()?;
    let answer = rows[0].get::<i64>(0)?;
    println!("{answer}\n{}", started.elapsed().as_secs_f64());
    Ok(())
}
