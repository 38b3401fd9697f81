//! Executors that die, freeze, fail or straggle.

use std::{fs, io::Write, net::TcpStream, time::Duration};

use fatwood_core::{Error, events::Event, prelude::*};
use rustix::process::Signal;

use crate::harness::{Cluster, SILENCE, Sums, wait_until, with_little_memory};

const MASTER: &str = "local-cluster[3,2]";

fn a_kill_during_a_map_stage() {
    let cx = Cluster::on(MASTER);
    let sums = Sums::new(&cx);
    sums.fetching.open();
    sums.check(|| {
        sums.mapping.await_tasks(6);
        wait_until(|| cx.successes().len() == 6);
        cx.signal(cx.a_holder(), Signal::KILL);
        wait_until(|| cx.joined().len() == 4);
        sums.mapping.open();
    });
    cx.assert_only_lost_work_ran_again(&cx.lost());
    assert_eq!(cx.lost().len(), 1);
}

fn a_kill_between_stages() {
    let cx = Cluster::on(MASTER);
    let sums = Sums::new(&cx);
    sums.mapping.open();
    sums.fetching.open();
    sums.rdd.first().unwrap();
    cx.signal(cx.a_holder(), Signal::KILL);
    sums.check(|| {});
    cx.assert_only_lost_work_ran_again(&cx.lost());
}

fn a_kill_during_a_fetch() {
    let cx = Cluster::with(MASTER, with_little_memory);
    let sums = Sums::new(&cx);
    sums.mapping.open();
    sums.check(|| {
        sums.fetching.await_tasks(6);
        cx.signal(cx.a_holder(), Signal::KILL);
        sums.fetching.open();
    });
    cx.assert_only_lost_work_ran_again(&cx.lost());
    let lost_blocks = cx.events(|event| match event {
        Event::TaskEnded {
            error: Some(Error::Shuffle(_)),
            ..
        } => Some(()),
        _ => None,
    });
    assert!(!lost_blocks.is_empty());
}

fn a_frozen_executor_is_given_up_and_replaced() {
    let cx = Cluster::with(MASTER, |builder| {
        with_little_memory(builder).executor_timeout(SILENCE)
    });
    let sums = Sums::new(&cx);
    sums.mapping.open();
    sums.check(|| {
        sums.fetching.await_tasks(6);
        cx.signal(cx.a_holder(), Signal::STOP);
        sums.fetching.open();
    });
    wait_until(|| cx.joined().len() == 4);
    cx.assert_only_lost_work_ran_again(&[cx.a_holder()].into());
    assert_eq!(cx.lost(), [cx.a_holder()].into());
}

fn one_executor_finishes_what_three_began() {
    let cx = Cluster::listening(3, with_little_memory);
    let sums = Sums::new(&cx);
    sums.mapping.open();
    sums.check(|| {
        sums.fetching.await_tasks(6);
        for executor in [0, 2] {
            cx.signal(executor, Signal::KILL);
        }
        sums.fetching.open();
    });
    cx.assert_only_lost_work_ran_again(&[0, 2].into());
    assert_eq!(cx.lost(), [0, 2].into());
    assert_eq!(cx.default_parallelism(), 2);
}

fn with_no_executor_left_a_job_fails_and_a_new_one_revives_the_context() {
    let cx = Cluster::listening(1, |builder| builder.executor_wait(Duration::from_secs(3)));
    cx.signal(0, Signal::KILL);
    let message = cx.range(0..9, 3).count().unwrap_err().to_string();
    assert!(
        message.contains("no executor has joined for 3 s"),
        "{message}"
    );
    cx.add_executor(&[]);
    assert_eq!(cx.range(0..9, 3).count().unwrap(), 9);
}

/// Each attempt deals its records differently, so a reducer that has finished must not keep its
/// share.
fn a_lost_round_robin_loses_and_repeats_nothing() -> Result<()> {
    let cx = Cluster::on(MASTER);
    let gate = cx.gate("reducing");
    let total = cx.accumulator(0);
    let dealt = cx.range(0..6000, 6).distinct().map_partitions(|numbers| {
        let mut numbers: Vec<i64> = numbers.collect();
        fastrand::shuffle(&mut numbers);
        numbers
    });
    let counted = dealt.repartition(9).cache().map_partitions_with(
        (gate.clone(), total.clone()),
        |(gate, total), numbers| {
            if numbers.index() >= 3 {
                gate.pass(numbers.index());
            }
            let mut passed = Vec::new();
            for n in numbers {
                total.add(n);
                passed.push(n);
            }
            passed
        },
    );
    let numbers = counted.spawn(|rdd| rdd.collect());
    gate.await_tasks(6);
    let shuffler = cx
        .successes()
        .into_iter()
        .find(|success| &*success.task.stage_name == "map_partitions")
        .unwrap();
    cx.signal(shuffler.task.executor, Signal::KILL);
    wait_until(|| !cx.lost().is_empty());
    gate.open();
    let mut numbers = numbers.wait()?;
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..6000));
    assert_eq!(total.value(), (0..6000).sum::<i64>());
    Ok(())
}

fn a_cached_partition_is_computed_again_only_if_its_holder_is_lost() -> Result<()> {
    let cx = Cluster::on(MASTER);
    let computed = cx.accumulator(0);
    let numbers = cx
        .range(0..12, 12)
        .map_with(computed.clone(), |computed, n| {
            computed.add(1);
            n
        });
    numbers.cache().count()?;
    let held = cx
        .successes()
        .iter()
        .filter(|success| success.task.executor == cx.a_holder())
        .count();
    cx.signal(cx.a_holder(), Signal::KILL);
    wait_until(|| !cx.lost().is_empty());
    assert!(numbers.collect()?.into_iter().eq(0..12));
    assert_eq!(computed.value(), 12 + held);
    Ok(())
}

fn a_task_that_kills_its_executors_fails_its_job_and_not_the_context() {
    let cx = Cluster::on("local-cluster[2,1]");
    let message = cx
        .range(0..1, 1)
        .for_each(|_| std::process::exit(9))
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("was lost") && message.contains("attempt 4"),
        "{message}"
    );
    assert_eq!(cx.range(0..9, 3).count().unwrap(), 9);
}

fn an_executor_that_keeps_failing_is_set_aside() -> Result<()> {
    let cx = Cluster::listening(1, |builder| builder.shuffle_to_disk(true));
    let broken = cx.add_executor(&["--local-dir", "/dev/full/scratch"]);
    let paced = cx.range(0..200, 200).filter(|_| {
        std::thread::sleep(Duration::from_millis(5));
        true
    });
    assert_eq!(paced.repartition(2).count()?, 200);
    assert_eq!(cx.set_aside(), [broken]);
    assert!(
        cx.started()
            .iter()
            .filter(|task| task.executor == broken)
            .count()
            <= 4
    );
    Ok(())
}

fn a_straggler_gets_a_second_attempt_and_only_that_counts() -> Result<()> {
    let cx = Cluster::on(MASTER);
    let gate = cx.gate("straggling");
    let total = cx.accumulator(0);
    let state = (gate.clone(), cx.folder.path().join("tried"), total.clone());
    let numbers = cx
        .range(0..6, 6)
        .map_with(state, |(gate, tried, total), n| {
            total.add(n);
            if n == 4 && fs::create_dir(tried).is_ok() {
                gate.pass(4);
            }
            n
        });
    assert!(numbers.collect()?.into_iter().eq(0..6));
    let attempts: Vec<u32> = cx
        .started()
        .iter()
        .filter(|task| task.partition == 4)
        .map(|task| task.executor)
        .collect();
    assert_eq!(attempts.len(), 2);
    assert_ne!(attempts[0], attempts[1]);
    gate.open();
    assert_eq!(cx.range(0..9, 9).count()?, 9);
    assert_eq!(total.value(), 15);
    Ok(())
}

/// The TCP ports that a process listens on, each with its address as `/proc` writes it.
fn ports(process: u32) -> Vec<(String, u16)> {
    let files = fs::read_dir(format!("/proc/{process}/fd"))
        .unwrap()
        .flatten()
        .flat_map(|file| fs::read_link(file.path()));
    let files: Vec<String> = files.map(|file| file.display().to_string()).collect();
    let listening_port = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let (address, port) = fields[1].split_once(':')?;
        // The state `0A` is LISTEN, and the tenth field is the socket's inode.
        if fields[3] != "0A" || !files.contains(&format!("socket:[{}]", fields[9])) {
            return None;
        }
        Some((address.to_owned(), u16::from_str_radix(port, 16).unwrap()))
    };
    fs::read_to_string("/proc/net/tcp")
        .unwrap()
        .lines()
        .filter_map(listening_port)
        .collect()
}

fn the_ports_are_on_loopback_and_garbage_there_harms_no_job() {
    let cx = Cluster::with(MASTER, with_little_memory);
    let sums = Sums::new(&cx);
    let mut left_open = Vec::new();
    sums.mapping.open();
    sums.check(|| {
        sums.fetching.await_tasks(6);
        let mut ours: Vec<_> = cx
            .joined()
            .into_values()
            .flat_map(|executor| ports(executor.process))
            .collect();
        let arguments =
            fs::read_to_string(format!("/proc/{}/cmdline", cx.joined()[&0].process)).unwrap();
        // An executor's last argument ends with the driver's port.
        let driver: u16 = arguments
            .trim_end_matches('\0')
            .rsplit(':')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        ours.extend(
            ports(std::process::id())
                .into_iter()
                .filter(|(_, port)| *port == driver),
        );
        assert!(
            ours.len() == 4 && ours.iter().all(|(address, _)| address == "0100007F"),
            "{ours:?}"
        );
        for (_, port) in ours {
            for garbage in [
                &b""[..],
                b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
                &[0x16, 3, 1, 255, 255],
                &[7; 1 << 20],
            ] {
                let mut connection = TcpStream::connect(("127.0.0.1", port)).unwrap();
                let _ = connection.write_all(garbage);
                left_open.push(connection);
            }
        }
        sums.fetching.open();
    });
    assert!(cx.lost().is_empty());
    assert_eq!(cx.successes().len(), 12 + 6);
}

fn cancelling_frees_the_executors() -> Result<()> {
    let cx = Cluster::on("local-cluster[2,1]");
    let endless = cx.range(0..i64::MAX, 2).spawn(|rdd| rdd.count());
    wait_until(|| cx.started().len() == 2);
    endless.cancel();
    assert!(matches!(endless.wait(), Err(Error::Cancelled)));
    assert_eq!(cx.range(0..9, 3).count()?, 9);
    Ok(())
}

fn dropping_the_context_ends_the_executors_and_leaves_no_files() -> Result<()> {
    let cx = Cluster::with(MASTER, |builder| builder.shuffle_to_disk(true));
    let dealt = cx.range(0..1000, 6).repartition(3);
    dealt.count()?;
    cx.signal(0, Signal::KILL);
    let scratch = cx.folder.path().join("scratch");
    let joined = cx.joined();
    assert!(fs::read_dir(&scratch)?.count() >= 2);
    drop(dealt);
    let _folder = cx.end();
    for executor in joined.values() {
        assert!(!fs::exists(format!("/proc/{}", executor.process)).unwrap());
    }
    assert_eq!(fs::read_dir(&scratch)?.count(), 0);
    Ok(())
}

integration_tests::tests! {
    once: [
        a_kill_during_a_map_stage,
        a_kill_between_stages,
        a_kill_during_a_fetch,
        a_frozen_executor_is_given_up_and_replaced,
        one_executor_finishes_what_three_began,
        with_no_executor_left_a_job_fails_and_a_new_one_revives_the_context,
        a_lost_round_robin_loses_and_repeats_nothing,
        a_cached_partition_is_computed_again_only_if_its_holder_is_lost,
        a_task_that_kills_its_executors_fails_its_job_and_not_the_context,
        an_executor_that_keeps_failing_is_set_aside,
        a_straggler_gets_a_second_attempt_and_only_that_counts,
        the_ports_are_on_loopback_and_garbage_there_harms_no_job,
        cancelling_frees_the_executors,
        dropping_the_context_ends_the_executors_and_leaves_no_files,
    ],
}
