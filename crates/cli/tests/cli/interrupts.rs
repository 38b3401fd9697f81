//! Ctrl-C and a full disk end a job, and leave nothing behind.

use crate::shell::Shell;

/// Each job is endless, and has started once its condition holds.
#[test]
fn an_interrupt_leaves_nothing() {
    for (job, has_started) in [
        (
            "sql 'SELECT * FROM range(9000000000) ORDER BY 1 DESC' --memory 1MB -o out.csv",
            "ls tmp/*/blocks-*",
        ),
        (
            "run samples then exec -- sleep 9999 then head -o out/",
            "ls tmp/*/.*/errors",
        ),
        // These two wait where no task can be cancelled.
        ("run - -o out.csv < stalled", "ls tmp/*/pipe-0"),
        (
            "sql 'SELECT * FROM range(9000000000, 9001000000)' > stalled",
            "grep -q pipe_write /proc/$job/wchan",
        ),
    ] {
        let shell = Shell::new();
        shell.output("mkfifo stalled");
        let before = shell.listing();
        let script = format!(
            "set -m; exec 3<> stalled; fatwood {job} & job=$!
            until {has_started} > /dev/null 2>&1; do kill -0 $job; sleep 0.02; done
            kill -INT $job; wait $job"
        );
        assert_eq!(shell.run(&script).code, Some(130), "{job}");
        assert_eq!(shell.listing(), before, "{job}");
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let shell = Shell::new();
    shell.output("(echo n; seq 100000) > n.csv");
    let before = shell.listing();
    for (line, expected) in [
        ("fatwood run n.csv > /dev/full", "No space left"),
        (
            "fatwood run n.csv --event-log /dev/full",
            "cannot write the event log",
        ),
        ("fatwood run n.csv -o out.csv", "out.csv: File too large"),
        (
            "fatwood run n.csv then sort n then tail --memory 1kB",
            "File too large",
        ),
        (
            "fatwood run n.csv then count --split-size 1kB --event-log tmp/log \
             || (rm tmp/log; false)",
            "the event log",
        ),
    ] {
        let message = shell.error(&format!("trap '' XFSZ; ulimit -f 20; {line}"));
        assert!(message.contains(expected), "{line}: {message}");
        assert_eq!(shell.listing(), before, "{line}");
    }
}
