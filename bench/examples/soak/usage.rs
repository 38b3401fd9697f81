//! What the driver and one executor hold while no job runs.

use std::{fmt, fs, io, path::Path, process};

use fatwood_core::Context;

use crate::{Outcome, heap};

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
    /// Allocators keep pages that are partly used, and pools keep idle connections and threads.
    const SLACK: [u64; 10] = [500, 24, 2, 6, 500, 24, 2, 6, 0, 0];

    pub fn of(cx: &Context, executor: u32, scratch: &Path) -> Outcome<Self> {
        let [a, b, c] = of_process(process::id())?;
        let [d, e, f] = of_process(executor)?;
        let [g, h] = of_folder(scratch)?;
        Ok(Self([
            heap::here() / 1000,
            a,
            b,
            c,
            heap::of_executor(cx, executor)? / 1000,
            d,
            e,
            f,
            g,
            h.div_ceil(1000),
        ]))
    }

    /// The first quarter warms up. A leak raises the least value, so those of the second and the
    /// last are compared.
    pub fn check(history: &[Self]) -> Outcome {
        let quarter = history.len() / 4;
        if quarter == 0 {
            return Err("too few rounds to tell whether anything grows".into());
        }
        for (figure, (name, slack)) in Self::NAMES.into_iter().zip(Self::SLACK).enumerate() {
            let [early, late] = [quarter, history.len() - quarter].map(|start| {
                history[start..][..quarter]
                    .iter()
                    .map(|usage| usage.0[figure])
                    .fold(u64::MAX, u64::min)
            });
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

/// Its resident megabytes apart from code, its open files and its threads.
fn of_process(id: u32) -> Outcome<[u64; 3]> {
    let status = fs::read_to_string(format!("/proc/{id}/status"))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .ok_or("the process has ended")?;
    let count =
        |what| fs::read_dir(format!("/proc/{id}/{what}")).map(|entries| entries.count() as u64);
    Ok([
        line.trim_end_matches("kB").trim().parse::<u64>()? / 1000,
        count("fd")?,
        count("task")?,
    ])
}

/// The entries beneath it, and the bytes of the files.
fn of_folder(folder: &Path) -> io::Result<[u64; 2]> {
    fs::read_dir(folder)?.try_fold([0, 0], |[entries, bytes], entry| {
        let entry = entry?;
        let [inside, size] = if entry.file_type()?.is_dir() {
            of_folder(&entry.path())?
        } else {
            [0, entry.metadata()?.len()]
        };
        Ok([entries + 1 + inside, bytes + size])
    })
}
