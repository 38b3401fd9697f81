//! What the driver and one executor hold while no job runs.

use std::{fmt, fs, io, path::Path, process};

use fatwood_core::Context;

use crate::{Outcome, heap};

/// One measurement: a figure for each of [`Usage::NAMES`].
pub struct Usage([u64; 10]);

impl Usage {
    pub const NAMES: [&str; 10] = [
        "driver heap kB",
        "driver MB",
        "driver files",
        "driver threads",
        "executor heap kB",
        "executor MB",
        "executor files",
        "executor threads",
        "scratch entries",
        "scratch kB",
    ];
    /// How much each figure may grow. Allocators keep pages that are partly used, and pools keep
    /// idle connections and threads.
    const SLACK: [u64; 10] = [500, 24, 2, 6, 500, 24, 2, 6, 0, 0];

    /// Measures this process, the process `executor_pid`, and the folder `scratch`.
    pub fn of(cx: &Context, executor_pid: u32, scratch: &Path) -> Outcome<Self> {
        let driver = of_process(process::id())?;
        let executor = of_process(executor_pid)?;
        let scratch = of_folder(scratch)?;
        Ok(Self([
            heap::here() / 1000,
            driver.resident_megabytes,
            driver.open_files,
            driver.threads,
            heap::of_executor(cx, executor_pid)? / 1000,
            executor.resident_megabytes,
            executor.open_files,
            executor.threads,
            scratch.entries,
            scratch.bytes.div_ceil(1000),
        ]))
    }

    /// Fails if a figure has grown. The first quarter of the history warms up. A leak raises even a
    /// figure's low values, so the lower quartiles of the second and the last quarter are compared.
    /// The minimum would hang on one moment at which the allocator has given back all that it can.
    pub fn check(history: &[Self]) -> Outcome {
        let quarter = history.len() / 4;
        if quarter == 0 {
            return Err("too few rounds to tell whether anything grows".into());
        }
        for (figure, (name, slack)) in Self::NAMES.into_iter().zip(Self::SLACK).enumerate() {
            let lower_quartile = |start: usize| {
                let rounds = history[start..][..quarter].iter();
                let mut values: Vec<u64> = rounds.map(|usage| usage.0[figure]).collect();
                values.sort_unstable();
                values[quarter / 4]
            };
            let early = lower_quartile(quarter);
            let late = lower_quartile(history.len() - quarter);
            println!("{name}: {early}, then {late}");
            if late > early + slack {
                return Err(format!("{name} grew").into());
            }
        }
        Ok(())
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|value| value.to_string()).join(", "))
    }
}

/// What one process holds.
struct ProcessUsage {
    /// Resident memory, apart from code.
    resident_megabytes: u64,
    open_files: u64,
    threads: u64,
}

fn of_process(id: u32) -> Outcome<ProcessUsage> {
    let status = fs::read_to_string(format!("/proc/{id}/status"))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .ok_or("the process has ended")?;
    let count =
        |what| fs::read_dir(format!("/proc/{id}/{what}")).map(|entries| entries.count() as u64);
    Ok(ProcessUsage {
        resident_megabytes: line.trim_end_matches("kB").trim().parse::<u64>()? / 1000,
        open_files: count("fd")?,
        threads: count("task")?,
    })
}

/// What lies beneath a folder, at any depth.
#[derive(Default)]
struct FolderUsage {
    /// The number of files and folders.
    entries: u64,
    /// The total size of the files.
    bytes: u64,
}

fn of_folder(folder: &Path) -> io::Result<FolderUsage> {
    let mut usage = FolderUsage::default();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        usage.entries += 1;
        if entry.file_type()?.is_dir() {
            let inside = of_folder(&entry.path())?;
            usage.entries += inside.entries;
            usage.bytes += inside.bytes;
        } else {
            usage.bytes += entry.metadata()?.len();
        }
    }
    Ok(usage)
}
