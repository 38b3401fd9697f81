//! Random pipelines of all the operators equal the same pipelines on plain iterators, however they
//! are run.
//!
//! `FATWOOD_TEST_SEEDS` sets how many are tried in each way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::Mutex,
};

use fastrand::Rng;
use fatwood_core::{Codec, internal::Fault, prelude::*};
use serde::{Deserialize, Serialize};

use crate::harness::{Attempt, Watched, block_files, corrupt, sorted};

type Pair = (u32, u64);

/// An RDD, and the records that it must have.
#[derive(Clone)]
struct Case {
    rdd: Rdd<Pair>,
    rows: Vec<Pair>,
    /// Whether `rows` are in the order that it must give.
    is_ordered: bool,
}

/// Places a key by its remainder, among so many partitions.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Modulo(usize);

impl Partitioner<u32> for Modulo {
    fn partitions(&self) -> usize {
        self.0
    }

    fn partition(&self, key: &u32) -> usize {
        *key as usize % self.0
    }
}

/// Combines two values into a small one that depends on both, and on their order.
fn mix(a: u64, b: u64) -> u64 {
    (a * 31 + b * 17 + 5) % 1009
}

fn groups(rows: &[Pair]) -> BTreeMap<u32, Vec<u64>> {
    let mut groups = BTreeMap::<u32, Vec<u64>>::new();
    for (key, value) in rows {
        groups.entry(*key).or_default().push(*value);
    }
    groups
}

/// A summary of a group that does not depend on its order.
fn digest(values: &[u64]) -> u64 {
    values.iter().map(|value| mix(*value, 1)).sum::<u64>() % 1009
}

/// Mixes the two sides of a joined row, either of which may be missing.
fn either(left: Option<u64>, right: Option<u64>) -> u64 {
    mix(left.unwrap_or(2000), right.unwrap_or(3000))
}

/// The rows that a join must give. The flags say which sides keep their rows that have no match.
fn joined(left: &[Pair], right: &[Pair], keeps_left: bool, keeps_right: bool) -> Vec<Pair> {
    let lefts = groups(left);
    let rights = groups(right);
    let mut rows = Vec::new();
    for &(key, value) in left {
        match rights.get(&key) {
            Some(others) => {
                for &other in others {
                    rows.push((key, either(Some(value), Some(other))));
                }
            }
            None if keeps_left => rows.push((key, either(Some(value), None))),
            None => {}
        }
    }
    for &(key, value) in right {
        if keeps_right && !lefts.contains_key(&key) {
            rows.push((key, either(None, Some(value))));
        }
    }
    rows
}

/// How many steps [`apply`] knows.
const STEPS: usize = 36;
/// The number of the step that persists an RDD.
const PERSIST: usize = 34;

/// Random pairs with which a pipeline starts.
fn random_source(random: &mut Rng, cx: &Watched) -> Case {
    let length = *random.choice(&[0, 5, 2500, 2500, 2500]).unwrap();
    let keys = *random.choice(&[3, 900, 5000]).unwrap();
    let rows: Vec<Pair> = (0..length)
        .map(|_| (random.u32(..keys), random.u64(..1000)))
        .collect();
    Case {
        rdd: cx.parallelize(rows.clone(), random.usize(1..5)),
        rows,
        is_ordered: true,
    }
}

/// Applies step number `step` to `a`, and to `b` if it takes two. `None` if it does not suit them.
fn apply(step: usize, a: &Case, b: &Case, random: &mut Rng, cx: &Watched) -> Option<Case> {
    let rdd = &a.rdd;
    let rows = || a.rows.iter().copied();
    let n = random.usize(1..6);
    let seed = random.u64(..);
    let narrow = |rdd, rows| Case {
        rdd,
        rows,
        is_ordered: a.is_ordered,
    };
    let wide = |rdd, rows| Case {
        rdd,
        rows,
        is_ordered: false,
    };
    let by_key = |f: fn(&[u64]) -> u64| {
        groups(&a.rows)
            .iter()
            .map(|(key, values)| (*key, f(values)))
            .collect()
    };
    let set = |case: &Case| case.rows.iter().copied().collect::<BTreeSet<_>>();
    let rights = groups(&b.rows);
    let is_joinable = rows()
        .map(|(key, _)| rights.get(&key).map_or(1, Vec::len))
        .sum::<usize>()
        < 20_000;
    Some(match step {
        0 => narrow(
            rdd.map(|(k, v)| (v as u32, mix(k.into(), v))),
            rows().map(|(k, v)| (v as u32, mix(k.into(), v))).collect(),
        ),
        1 => narrow(
            rdd.filter_with(n as u64, |n, (_, v)| v % 7 != *n),
            rows().filter(|(_, v)| v % 7 != n as u64).collect(),
        ),
        2 => {
            let f = |(k, v): Pair| (0..v % 3).map(move |i| (k + i as u32, v));
            narrow(rdd.flat_map(f), rows().flat_map(f).collect())
        }
        3 => {
            let f = |(k, v): Pair| (k % 5 > 0).then_some((k / 2, v));
            narrow(rdd.filter_map(f), rows().filter_map(f).collect())
        }
        4 => narrow(
            rdd.map_values(|v| v / 3),
            rows().map(|(k, v)| (k, v / 3)).collect(),
        ),
        5 => narrow(
            rdd.flat_map_values(|v| v..v + v % 3),
            rows()
                .flat_map(|(k, v)| (v..v + v % 3).map(move |v| (k, v)))
                .collect(),
        ),
        6 => narrow(
            rdd.values().key_by(|v| (v % 90) as u32),
            rows().map(|(_, v)| ((v % 90) as u32, v)).collect(),
        ),
        7 => narrow(
            rdd.map_partitions(|pairs| pairs.map(|(k, v)| (k + 1, v))),
            rows().map(|(k, v)| (k + 1, v)).collect(),
        ),
        8 => narrow(
            rdd.glom().try_flat_map(Ok::<_, String>).coalesce(n),
            a.rows.clone(),
        ),
        9 => Case {
            rdd: rdd.union(&b.rdd),
            rows: [&a.rows[..], &b.rows].concat(),
            is_ordered: a.is_ordered && b.is_ordered,
        },
        10 if a.is_ordered => narrow(
            rdd.keys().zip(&rdd.values().map(|v| v + 1)),
            rows().map(|(k, v)| (k, v + 1)).collect(),
        ),
        11 if a.is_ordered => narrow(
            rdd.keys().zip_with_index(),
            rows().map(|(k, _)| k).zip(0..).collect(),
        ),
        12 => {
            let [first, second] = rdd.random_split([1.0, 2.0], seed);
            wide(first.union(&second.sample(1.0, seed)), a.rows.clone())
        }
        13 => {
            let pairs = rdd
                .cartesian(&cx.range(0..2, n.min(2)))
                .map(|((k, v), i)| (k, v + i as u64));
            wide(
                pairs,
                rows().flat_map(|(k, v)| [(k, v), (k, v + 1)]).collect(),
            )
        }
        14 => {
            let parse = |line: String| {
                line.parse::<u64>()
                    .map(|number| ((number >> 32) as u32, number as u32 as u64))
            };
            let piped = rdd
                .map(|(k, v)| u64::from(k) << 32 | v)
                .coalesce(2)
                .pipe(["cat"])
                .try_map(parse);
            narrow(piped, a.rows.clone())
        }
        15 => wide(
            rdd.reduce_by_key(|x, y| x + y),
            by_key(|values| values.iter().sum()),
        ),
        16 => wide(
            rdd.fold_by_key(0, u64::max).set_parallelism(n),
            by_key(|values| *values.iter().max().unwrap()),
        ),
        17 => wide(
            rdd.aggregate_by_key(0, |count, _| count + 1, |x, y| x + y),
            by_key(|values| values.len() as u64),
        ),
        18 => {
            let lists = rdd.combine_by_key(
                |v| vec![v],
                |list, v| [list, vec![v]].concat(),
                |x, y| [x, y].concat(),
            );
            wide(lists.map_values(|values| digest(&values)), by_key(digest))
        }
        19 => wide(
            rdd.group_by_key().map_values(|values| digest(&values)),
            by_key(digest),
        ),
        20 => wide(
            rdd.group_by(|(k, _)| k % 9)
                .set_parallelism(n)
                .flat_map(|(_, pairs)| pairs),
            a.rows.clone(),
        ),
        21 => {
            let lefts = groups(&a.rows);
            let both = rdd.cogroup(&b.rdd);
            let of = |side: &BTreeMap<u32, Vec<u64>>, key| {
                side.get(key).map_or(0, |values| digest(values))
            };
            let keys: BTreeSet<&u32> = lefts.keys().chain(rights.keys()).collect();
            let rows = keys
                .into_iter()
                .map(|key| (*key, mix(of(&lefts, key), of(&rights, key))))
                .collect();
            wide(both.map_values(|(x, y)| mix(digest(&x), digest(&y))), rows)
        }
        22 if is_joinable => wide(
            rdd.join(&b.rdd).map_values(|(x, y)| mix(x, y)),
            joined(&a.rows, &b.rows, false, false),
        ),
        23 if is_joinable => {
            let rdd = rdd
                .left_outer_join(&b.rdd)
                .set_parallelism(n)
                .map_values(|(x, y)| either(Some(x), y));
            wide(rdd, joined(&a.rows, &b.rows, true, false))
        }
        24 if is_joinable => wide(
            rdd.right_outer_join(&b.rdd)
                .map_values(|(x, y)| either(x, Some(y))),
            joined(&a.rows, &b.rows, false, true),
        ),
        25 if is_joinable => wide(
            rdd.full_outer_join(&b.rdd)
                .map_values(|(x, y)| either(x, y)),
            joined(&a.rows, &b.rows, true, true),
        ),
        26 => wide(rdd.distinct(), set(a).into_iter().collect()),
        27 => wide(
            rdd.intersection(&b.rdd),
            set(a).intersection(&set(b)).copied().collect(),
        ),
        28 => {
            let others = set(b);
            let odd = b.rdd.filter(|(_, v)| v % 2 == 1);
            wide(
                rdd.subtract(&odd),
                rows()
                    .filter(|pair| pair.1 % 2 == 0 || !others.contains(pair))
                    .collect(),
            )
        }
        29 => Case {
            rdd: rdd.sort_by_descending(|pair| *pair),
            rows: sorted(a.rows.clone()).into_iter().rev().collect(),
            is_ordered: true,
        },
        30 => {
            let mut rows = a.rows.clone();
            rows.sort_by_key(|(key, _)| *key);
            narrow(rdd.sort_by_key().set_parallelism(n), rows)
        }
        31 if seed.is_multiple_of(2) => wide(rdd.partition_by(Modulo(n)), a.rows.clone()),
        31 => wide(rdd.partition_by(HashPartitioner::new(n)), a.rows.clone()),
        32 => wide(rdd.repartition(n), a.rows.clone()),
        33 => {
            let mut rows = a.rows.clone();
            rows.sort_by_key(|(key, _)| (*key as usize % n, *key));
            narrow(rdd.repartition_and_sort_within_partitions(Modulo(n)), rows)
        }
        PERSIST => narrow(
            rdd.persist([Storage::Memory, Storage::MemoryAndDisk, Storage::Disk][n % 3]),
            a.rows.clone(),
        ),
        35 => narrow(
            rdd.checkpoint(cx.folder.path().join(seed.to_string()))
                .unwrap(),
            a.rows.clone(),
        ),
        _ => return None,
    })
}

/// Checks a random pipeline for each seed, in the context that `context` makes of that seed. Gives
/// the attempts that ran.
fn check(context: impl Fn(u64) -> Watched) -> Vec<Attempt> {
    let seeds = std::env::var("FATWOOD_TEST_SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    let mut attempts = Vec::new();
    let mut used = BTreeSet::new();
    for seed in 0..seeds {
        let cx = context(seed);
        let mut random = Rng::with_seed(seed);
        let mut cases = vec![
            random_source(&mut random, &cx),
            random_source(&mut random, &cx),
        ];
        let mut steps = Vec::new();
        while steps.len() < 6 {
            // The first step goes by the seed, so that every one is tried.
            let step = if used.contains(&(seed as usize % STEPS)) || random.u8(..50) == 0 {
                random.usize(..STEPS)
            } else {
                seed as usize % STEPS
            };
            let a = &cases[cases.len() - 1];
            let b = &cases[random.usize(..cases.len())];
            if let Some(case) = apply(step, a, b, &mut random, &cx)
                && case.rows.len() < 25_000
            {
                cases.push(case);
                steps.push(step);
                used.insert(step);
            }
        }
        // The last comes twice, since a second action reuses shuffles and the cache.
        for case in [&cases[7], &cases[4], &cases[7]] {
            let arranged = |rows| if case.is_ordered { rows } else { sorted(rows) };
            let found = case
                .rdd
                .collect()
                .unwrap_or_else(|error| panic!("seed {seed}, steps {steps:?}: {error}"));
            assert!(
                arranged(found) == arranged(case.rows.clone()),
                "seed {seed}, steps {steps:?}"
            );
        }
        let mut seed_attempts = cx.attempts();
        if steps.contains(&PERSIST) {
            // What it was asked to keep on disk is no spill.
            for attempt in &mut seed_attempts {
                attempt.figures.disk_bytes_written = 0;
            }
        }
        attempts.extend(seed_attempts);
    }
    assert_eq!(used.len(), STEPS);
    attempts
}

fn in_memory() {
    let codec = |seed| {
        if seed % 4 == 0 {
            Codec::SelfDescribing
        } else {
            Codec::Compact
        }
    };
    let attempts = check(|seed| Watched::with(|builder, _| builder.codec(codec(seed))));
    assert!(
        attempts
            .iter()
            .all(|attempt| attempt.figures.disk_bytes_written == 0 && !attempt.has_failed)
    );
    assert_eq!(
        attempts
            .iter()
            .any(|attempt| attempt.figures.remote_bytes_read > 0),
        integration_tests::is_on_cluster()
    );
}

fn in_strict_mode() {
    let attempts = check(|_| Watched::with(|builder, _| builder.master("local-strict")));
    assert!(attempts.iter().all(|attempt| !attempt.has_failed));
}

fn with_a_tiny_budget() {
    let attempts = check(|_| Watched::with(|builder, _| builder.memory(40_000)));
    assert!(
        attempts
            .iter()
            .any(|attempt| attempt.figures.disk_bytes_written > 0)
    );
    assert!(attempts.iter().all(|attempt| !attempt.has_failed));
}

/// Fails attempts and damages files of blocks, at random.
struct Saboteur {
    random: Rng,
    /// How many more times a file may be deleted or corrupted.
    damage_left: u32,
}

impl Saboteur {
    /// Runs before each attempt. One in five is set to fail, one in ten deletes a file of blocks
    /// under `folder`, and one in ten corrupts one.
    fn strike(&mut self, folder: &Path) -> Option<Fault> {
        let roll = self.random.u8(..10);
        let file = self.random.choice(block_files(folder));
        match (roll, file) {
            (0, _) => return Some(Fault::AtStart),
            (1, _) => return Some(Fault::AtEnd),
            (2, Some(file)) if self.damage_left > 0 => {
                let _ = fs::remove_file(file);
            }
            (3, Some(file)) if self.damage_left > 0 => corrupt(&file, self.random.f64()),
            _ => return None,
        }
        self.damage_left -= 1;
        None
    }
}

/// The budget is small enough that where a table spills differs between attempts.
fn with_failed_tasks_and_damaged_blocks() {
    let attempts = check(|seed| {
        Watched::with(|builder, folder| {
            let folder = folder.to_owned();
            let saboteur = Mutex::new(Saboteur {
                random: Rng::with_seed(seed),
                damage_left: 12,
            });
            builder
                .memory(150_000)
                .shuffle_to_disk(true)
                .attempts(30)
                .faults(move |_| saboteur.lock().unwrap().strike(&folder))
        })
    });
    assert!(attempts.iter().any(|attempt| attempt.has_failed));
}

fn with_killed_executors() {
    let attempts = check(|seed| {
        Watched::on(
            integration_tests::with_kills(3 + seed as usize % 7, 3),
            |builder, _| builder,
        )
    });
    assert!(attempts.iter().any(|attempt| attempt.has_failed));
}

integration_tests::tests! {
    everywhere: [
        in_memory,
        with_a_tiny_budget,
        with_failed_tasks_and_damaged_blocks,
    ],
    once: [
        in_strict_mode,
        with_killed_executors,
    ],
}
