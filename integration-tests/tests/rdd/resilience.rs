//! Failed tasks and lost blocks.

use std::{
    collections::BTreeSet,
    fs,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
};

use fatwood_core::{Error, internal::Fault, prelude::*};
use integration_tests::with_line;

use crate::harness::{Watched, block_files, corrupt, sorted};

fn on_disk() -> Watched {
    Watched::with(|builder, _| builder.shuffle_to_disk(true).threads(1))
}

fn a_task_is_tried_four_times_and_its_error_names_its_step() -> Result<()> {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let cx = Watched::new();
    let flaky = cx.range(0..1, 1).try_map(|n| {
        if CALLS.fetch_add(1, SeqCst) < 3 {
            Err("not yet")
        } else {
            Ok(n)
        }
    });
    assert_eq!(flaky.collect()?, vec![0]);
    assert_eq!(cx.attempts().len(), 4);

    let fail_at_seven = |n| if n == 7 { panic!("boom at {n}") } else { n };
    let (line, broken) = with_line!(cx.range(0..9, 3).map(fail_at_seven));
    let error = broken
        .map(|n| n + 1)
        .coalesce(1)
        .repartition(2)
        .count()
        .unwrap_err();
    assert!(matches!(error, Error::Task { attempts: 4, .. }));
    assert!(
        error.to_string().starts_with(&format!(
            "map at {}:{line}, partition 2: panicked: boom at 7",
            file!()
        )),
        "{error}"
    );
    assert_eq!(cx.range(0..9, 3).count()?, 9);
    Ok(())
}

fn a_closure_never_takes_part_of_a_partition_for_all_of_it() {
    static COMMITS: AtomicU32 = AtomicU32::new(0);
    let broken = Watched::new()
        .range(0..5000, 1)
        .try_filter(|n| if *n < 4000 { Ok(true) } else { Err("bad") });
    let error = broken
        .for_each_partition(|records| {
            COMMITS.fetch_add(records.count() as u32, SeqCst);
        })
        .unwrap_err();
    assert!(
        error.to_string().starts_with("try_filter at") && COMMITS.load(SeqCst) == 0,
        "{error}"
    );
}

fn only_the_lost_map_output_is_computed_again() -> Result<()> {
    let damages: [fn(&std::path::Path); 2] = [
        |file| fs::remove_file(file).unwrap(),
        |file| corrupt(file, 0.5),
    ];
    for damage in damages {
        let cx = on_disk();
        let sums = cx
            .range(0..1000, 4)
            .key_by(|n| n % 100)
            .reduce_by_key(|a, b| a + b)
            .set_parallelism(2);
        let expected = sorted(sums.collect()?);
        assert_eq!(cx.attempts_by_stage(), [4, 2]);
        sums.count()?;
        assert_eq!(cx.attempts_by_stage(), [2]);

        damage(&cx.block_files()[0]);
        assert_eq!(sorted(sums.collect()?), expected);
        assert_eq!(cx.attempts_by_stage(), [1, 3]);
    }
    Ok(())
}

/// The input comes in another order each time, as a hash table's may. The first reducer has
/// finished, and is cached, when the second finds that a map output is gone.
fn round_robin_under_retry_loses_and_repeats_nothing() -> Result<()> {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    let cx = Watched::with(|builder, folder| {
        let folder = folder.to_owned();
        let has_struck = AtomicU32::new(0);
        builder
            .shuffle_to_disk(true)
            .threads(1)
            .faults(move |task| {
                if &*task.stage_name == "map"
                    && task.partition == 1
                    && has_struck.fetch_add(1, SeqCst) == 0
                {
                    for file in block_files(&folder) {
                        fs::remove_file(file).unwrap();
                    }
                }
                None
            })
    });
    let rotated = cx.range(0..1000, 2).distinct().map_partitions(|numbers| {
        let mut numbers = sorted(numbers.collect());
        numbers.rotate_left(RUNS.fetch_add(1, SeqCst) as usize % 3);
        numbers
    });
    let total = cx.accumulator(0);
    let dealt = rotated
        .repartition(3)
        .cache()
        .map_with(total.clone(), |total, n| {
            total.add(n);
            n
        });
    assert!(sorted(dealt.collect()?).into_iter().eq(0..1000));
    assert!(RUNS.load(SeqCst) > 2);
    assert_eq!(total.value(), (0..1000).sum::<i64>());
    Ok(())
}

fn an_accumulator_counts_each_task_once() -> Result<()> {
    let cx = Watched::with(|builder, _| {
        builder
            .shuffle_to_disk(true)
            .faults(|task| (task.attempt == 0).then_some(Fault::AtEnd))
    });
    let seen = cx.accumulator(1000_u64);
    let counted = cx.range(0..100, 4).map_with(seen.clone(), |seen, n| {
        seen.add(1);
        n
    });
    let dealt = counted.repartition(2);
    assert_eq!(dealt.count()?, 100);
    assert_eq!(seen.value(), 1100);
    for file in cx.block_files() {
        fs::remove_file(file).unwrap();
    }
    assert_eq!(dealt.count()?, 100);
    assert_eq!(seen.value(), 1100);

    // A failed attempt must not leave its partition in the cache, or its retry would count nothing.
    let cached = counted.cache();
    assert_eq!(cached.count()?, 100);
    assert_eq!(cached.count()?, 100);
    assert_eq!(seen.value(), 1200);
    Ok(())
}

fn dropping_the_last_handle_frees_files_and_memory() -> Result<()> {
    let cx = on_disk();
    let cached = cx.range(0..1000, 3).repartition(2).persist(Storage::Memory);
    let later = cached.map(|n| n + 1);
    later.count()?;
    drop(cached);
    assert_eq!(cx.block_files().len(), 3);
    assert!(cx.resources().budget.used() > 0);
    drop(later);
    assert!(cx.block_files().is_empty());
    assert_eq!(cx.resources().budget.used(), 0);
    Ok(())
}

fn a_scratch_folder_that_cannot_be_written_is_a_clear_error() {
    let cx =
        Watched::with(|builder, _| builder.shuffle_to_disk(true).local_dir("/dev/full/scratch"));
    let message = cx
        .range(0..9, 2)
        .repartition(2)
        .count()
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("cannot write shuffle and spill files in /dev/full/scratch"),
        "{message}"
    );
}

fn a_piped_program_may_stop_reading_and_may_fail() -> Result<()> {
    let numbers = Watched::new().range(0..200_000, 2);
    assert_eq!(
        numbers.pipe(["head", "-n", "1"]).collect()?,
        ["0", "100000"]
    );
    assert_eq!(numbers.pipe(["cat"]).count()?, 200_000);
    let messages = [
        vec!["sh", "-c", "echo no licence >&2; exit 3"],
        vec!["no-such-program"],
    ]
    .map(|command| numbers.pipe(command).count().unwrap_err().to_string());
    assert!(
        messages[0].contains("exit status: 3: no licence") && messages[1].contains("cannot start"),
        "{messages:?}"
    );
    assert_eq!(
        BTreeSet::from_iter(numbers.pipe(["echo", "$HOME;"]).collect()?),
        ["$HOME;".to_owned()].into()
    );
    Ok(())
}

integration_tests::tests! {
    everywhere: [
        an_accumulator_counts_each_task_once,
        a_scratch_folder_that_cannot_be_written_is_a_clear_error,
        a_piped_program_may_stop_reading_and_may_fail,
    ],
    once: [
        a_task_is_tried_four_times_and_its_error_names_its_step,
        a_closure_never_takes_part_of_a_partition_for_all_of_it,
        only_the_lost_map_output_is_computed_again,
        round_robin_under_retry_loses_and_repeats_nothing,
        dropping_the_last_handle_frees_files_and_memory,
    ],
}
