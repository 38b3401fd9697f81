//! Several hosts, each in its own network namespace, with a real Ray and a real Slurm. `.ci/hosts`
//! sets them up.

use std::{collections::BTreeSet, env, fmt::Write, fs, process::Command};

use fatwood_core::prelude::*;
use fatwood_sql::Session;
use rustix::process::Signal;

use crate::{
    harness::{Cluster, Executor, SILENCE, Sums, wait_until, with_little_memory},
    sending::Sizes,
};

fn on_ray() {
    let cx = check_launcher("ray");
    // Ray starts the killed one again.
    wait_until(|| cx.joined().len() == 3);
}

fn on_slurm() {
    let cx = check_launcher("slurm[2,3]");
    // Once all are gone, they are asked for again.
    cx.signal(1 - cx.a_holder(), Signal::KILL);
    wait_until(|| cx.joined().len() == 4);
    assert_eq!(cx.range(0..9, 3).count().unwrap(), 9);
}

fn a_task_goes_to_the_host_that_holds_its_split() {
    let cx = Cluster::with("slurm[2,3]", |builder| {
        builder
            .input_format(Sizes {
                scale: 1,
                host: None,
            })
            .split_size(1)
    });
    wait_until(|| cx.joined().len() == 2);
    for file in 0..3 {
        fs::write(cx.folder.path().join(format!("{file}.size")), "oak").unwrap();
    }
    for (executor, Executor { host, .. }) in cx.joined() {
        let files = Files::new(cx.folder.path().join("*.size")).option("host", host);
        assert_eq!(cx.read(files).count().unwrap(), 3);
        assert!(
            cx.successes()
                .iter()
                .rev()
                .take(3)
                .all(|success| success.task.executor == executor)
        );
    }
}

fn inside_a_slurm_allocation() {
    if env::var_os("SLURM_JOB_ID").is_some() {
        check_launcher("slurm");
        return;
    }
    let status = Command::new("salloc")
        .args(["--nodes=2", "--exclusive"])
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "inside_a_slurm_allocation"])
        .status()
        .unwrap();
    assert!(status.success());
}

/// Checks that `master` starts an executor on each of two nodes with three CPUs, and that a job
/// outlives the loss of one.
fn check_launcher(master: &str) -> Cluster {
    let cx = Cluster::with(master, |builder| builder.split_size(20_000));
    wait_until(|| cx.joined().len() == 2);
    let hosts = BTreeSet::from_iter(cx.joined().into_values().map(|executor| executor.host));
    assert_eq!(hosts.len(), 2);
    assert_eq!(cx.default_parallelism(), 6);

    let sums = Sums::new(&cx);
    sums.fetching.open();
    sums.check(|| {
        sums.mapping.await_tasks(6);
        wait_until(|| cx.successes().len() == 6);
        cx.signal(cx.a_holder(), Signal::KILL);
        wait_until(|| !cx.lost().is_empty());
        sums.mapping.open();
    });
    cx.assert_only_lost_work_ran_again(&[cx.a_holder()].into());
    check_join(&cx);
    cx
}

/// Checks the answer of a SQL join of two files.
fn check_join(cx: &Cluster) {
    let mut orders = "id,wood\n".to_owned();
    let mut woods = "wood,price\n".to_owned();
    for id in 0..20_000 {
        writeln!(orders, "{id},{}", id % 5000).unwrap();
    }
    for wood in 0..4000 {
        writeln!(woods, "{wood},{}", wood % 7).unwrap();
    }
    let session = Session::new(Context::clone(cx));
    for (name, text) in [("orders", orders), ("woods", woods)] {
        let path = cx.folder.path().join(name).with_extension("csv");
        fs::write(&path, text).unwrap();
        session.register_files(name, path);
    }
    let sql = "SELECT count(*) AS n, sum(price) AS paid FROM orders FULL JOIN woods USING (wood)";
    let mut text = Vec::new();
    session
        .sql(sql)
        .unwrap()
        .write()
        .stream_to(&mut text)
        .unwrap();
    let paid: i32 = (0..20_000)
        .map(|id| id % 5000)
        .filter(|wood| *wood < 4000)
        .map(|wood| wood % 7)
        .sum();
    assert_eq!(
        String::from_utf8(text).unwrap(),
        format!("n,paid\n20000,{paid}\n")
    );
}

/// Three executors, each on its own host, with a scratch folder that only it can see.
fn apart() -> Cluster {
    let on_host = |number: usize| {
        let mut command = Command::new("on-host");
        command.arg((number + 1).to_string());
        command
    };
    Cluster::start("listen://10.77.0.254:0", 3, on_host, |builder| {
        with_little_memory(builder)
            .threads(2)
            .local_dir("/run/scratch")
            .executor_timeout(SILENCE)
    })
}

/// Runs the `ip` command, which must succeed.
fn ip(arguments: &str) {
    assert!(
        Command::new("ip")
            .args(arguments.split(' '))
            .status()
            .unwrap()
            .success()
    );
}

fn a_hosts_link_is_cut_mid_job() {
    let cx = apart();
    let sums = Sums::new(&cx);
    sums.mapping.open();
    sums.check(|| {
        sums.fetching.await_tasks(6);
        ip(&format!(
            "link set to-{} down",
            cx.joined()[&cx.a_holder()].host
        ));
        sums.fetching.open();
    });
    wait_until(|| cx.lost() == [cx.a_holder()].into());
    ip(&format!(
        "link set to-{} up",
        cx.joined()[&cx.a_holder()].host
    ));
    cx.assert_only_lost_work_ran_again(&cx.lost());
    check_join(&cx);
}

fn two_hosts_lose_each_other_and_keep_the_driver() {
    let cx = apart();
    let sums = Sums::new(&cx);
    sums.mapping.open();
    sums.check(|| {
        sums.fetching.await_tasks(6);
        ip("-netns host1 route add blackhole 10.77.0.2");
        sums.fetching.open();
    });
    ip("-netns host1 route del blackhole 10.77.0.2");
    cx.assert_only_lost_work_ran_again(&cx.set_aside().into_iter().collect());
    assert_eq!(cx.set_aside().len(), 1);
    assert_eq!(cx.lost().len(), 0);
}

integration_tests::tests! {
    with_hosts: [
        on_ray,
        on_slurm,
        a_task_goes_to_the_host_that_holds_its_split,
        inside_a_slurm_allocation,
        a_hosts_link_is_cut_mid_job,
        two_hosts_lose_each_other_and_keep_the_driver,
    ],
}
