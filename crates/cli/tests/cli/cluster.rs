//! The masters, `fatwood executor`, and what is said when they cannot meet.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read},
    os::unix::fs::PermissionsExt,
    process::{Child, ChildStderr, Stdio},
    thread,
    time::Duration,
};

use fatwood_cluster::internal::{Options, serve};

use crate::shell::Shell;

const QUERY: &str = "'SELECT count(DISTINCT city) AS n FROM t' --table t=samples --split-size 50";

/// A running `fatwood sql --master listen://…`, which has said where it waits for executors.
struct Driver {
    child: Child,
    stderr: BufReader<ChildStderr>,
    address: String,
    credentials: String,
}

impl Driver {
    fn start(shell: &Shell, arguments: &str) -> Self {
        let mut command = shell.command(&format!(
            "exec fatwood sql --master listen://127.0.0.1:0 {arguments}"
        ));
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        let mut line = String::new();
        stderr.read_line(&mut line).unwrap();
        let [.., "--driver", address, "--credentials", credentials] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        Self {
            child,
            stderr,
            address: address.into(),
            credentials: credentials.into(),
        }
    }

    /// Reads the driver's streams to their ends. Returns its output and the rest of its messages.
    fn finish(&mut self) -> (String, String) {
        let mut stdout = String::new();
        let mut pipe = self.child.stdout.take().unwrap();
        pipe.read_to_string(&mut stdout).unwrap();

        let mut stderr = String::new();
        self.stderr.read_to_string(&mut stderr).unwrap();
        (stdout, stderr)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}

/// Waits for `condition` to hold, and fails the test if it does not within about a minute.
fn wait_until(condition: impl Fn() -> bool) {
    for _ in 0..6000 {
        if condition() {
            break;
        }
        thread::sleep(Duration::from_millis(10));
    }
    assert!(condition());
}

#[test]
fn every_local_master_gives_the_same_answer_and_leaves_nothing() {
    let shell = Shell::new();
    let before = shell.listing();
    for line in [
        "--master local-strict",
        "--master ' Local-Cluster[2, 1]'",
        "--master local-cluster",
    ] {
        assert_eq!(
            shell.output(&format!("fatwood sql {QUERY} {line}")),
            "n\n3\n"
        );
    }
    assert_eq!(shell.listing(), before);
    shell.output(
        "FATWOOD_MASTER=local-cluster[2,1] fatwood sql \"SELECT * FROM 'samples'\" \
         --split-size 50 -o parts/",
    );
    assert_eq!(
        shell.output("fatwood sql \"SELECT count(*) AS n FROM 'parts'\""),
        "n\n9\n"
    );
}

#[test]
fn a_master_that_cannot_start_says_why() {
    let shell = Shell::new();
    shell.write(
        "srun",
        "#!/bin/sh\necho 'srun: error: invalid partition' >&2; exit 1",
    );
    for (prefix, arguments, code, expected) in [
        (
            "",
            "--master yarn",
            2,
            "'yarn' is not a master; expected local[THREADS]",
        ),
        ("", "--master local-cluster[0,1]", 2, "is not a master"),
        ("", "--master listen://localhost", 2, "is not a master"),
        (
            "FATWOOD_MASTER=local[2,2]",
            "",
            1,
            "FATWOOD_MASTER: 'local[2,2]' is not a master",
        ),
        (
            "PATH=/nowhere",
            "--master ray",
            1,
            "needs ray, which is not on the PATH",
        ),
        (
            "PATH=/nowhere",
            "--master slurm",
            1,
            "needs srun, which is not on the PATH",
        ),
        (
            "chmod +x srun; PATH=.",
            "--master slurm",
            1,
            "invalid partition\nerror: there is no executor: srun ended early",
        ),
        (
            "",
            "--master listen://127.0.0.1:0 --executor-wait 0.2",
            1,
            "no executor has joined for 0.2 s; start one with",
        ),
        (
            "FATWOOD_CREDENTIALS=srun",
            "--master listen://127.0.0.1:0",
            1,
            "another file has that name",
        ),
    ] {
        let outcome = shell.run(&format!(
            "{prefix} {} sql 'SELECT 1' {arguments}",
            env!("CARGO_BIN_EXE_fatwood")
        ));
        assert!(
            outcome.code == Some(code) && outcome.stderr.contains(expected),
            "{arguments}: {outcome:?}"
        );
    }
    let outcome = shell.run("fatwood executor --driver 127.0.0.1:1 --executor-wait 0.2");
    assert!(
        outcome.code == Some(1) && outcome.stderr.contains("copy the driver's credentials"),
        "{outcome:?}"
    );
}

#[test]
fn only_an_executor_with_the_secret_joins() {
    let shell = Shell::new();
    let mut driver = Driver::start(&shell, QUERY);
    let other = Driver::start(&shell, QUERY);
    let permissions = fs::metadata(&driver.credentials).unwrap().permissions();
    assert_eq!(permissions.mode() & 0o777, 0o600);

    let executor = format!("fatwood executor --driver {}", driver.address);
    let outcome = shell.run(&format!("{executor} --credentials {}", other.credentials));
    assert!(
        outcome.code == Some(3) && outcome.stderr.contains("wrong secret"),
        "{outcome:?}"
    );

    assert_eq!(shell.output(&executor), "");
    let (stdout, stderr) = driver.finish();
    assert_eq!(stdout, "n\n3\n");
    assert_eq!(stderr, "");
    assert!(!fs::exists(&driver.credentials).unwrap());
}

/// The executor is this test's own binary, which runs this test again.
#[test]
fn a_different_binary_is_refused_and_both_sides_say_so() {
    if let Ok(driver) = env::var("DRIVER") {
        serve(Ok(Options {
            driver,
            ..Options::default()
        }));
    }
    let shell = Shell::new();
    let mut driver = Driver::start(&shell, "'SELECT 1' --executor-wait 5");
    let outcome = shell.run(&format!(
        "DRIVER={} {} a_different_binary",
        driver.address,
        env::current_exe().unwrap().display()
    ));
    assert!(
        outcome.code == Some(3) && outcome.stderr.contains("different binary"),
        "{outcome:?}"
    );
    let (_, stderr) = driver.finish();
    assert!(stderr.contains("one at 127.0.0.1 was refused, since it runs a different binary"));
}

#[test]
fn executors_show_no_secret_and_clean_up_after_a_killed_driver() {
    let shell = Shell::new();
    // Its shuffle soon outgrows the memory, so the executors have files to clean up.
    let endless = "SELECT count(DISTINCT id) FROM range(100000000000)";
    let mut command = shell.command(&format!(
        "exec fatwood sql '{endless}' --master local-cluster[2,1] --memory 1MB"
    ));
    let mut driver = command.stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| shell.listing().contains("fatwood-scratch"));
    let executors =
        fs::read_to_string(format!("/proc/{0}/task/{0}/children", driver.id())).unwrap();
    let proc_files = |name: &str| {
        executors
            .split_whitespace()
            .map(|id| fs::read(format!("/proc/{id}/{name}")).unwrap_or_default())
            .collect::<Vec<_>>()
    };
    assert_eq!(proc_files("cmdline").len(), 2);
    let visible = [proc_files("cmdline"), proc_files("environ")].concat();
    assert!(!String::from_utf8_lossy(&visible.concat()).contains("PRIVATE KEY"));

    driver.kill().unwrap();
    driver.wait().unwrap();
    wait_until(|| proc_files("cmdline").concat().is_empty());
    assert!(!shell.listing().contains("fatwood-scratch"));
}
