//! Event logs, and the page that is made from one.

use std::fmt::Write;

use serde_json::Value;

use crate::shell::Shell;

const HOSTILE: &str = "<img src=x onerror=alert(1)>";

/// The document that Chromium makes of `page`. As root it gets `--no-sandbox`, since it does not
/// start otherwise.
fn in_chromium(shell: &Shell, page: &str) -> String {
    shell.output(&format!(
        "chromium --headless --disable-gpu --disable-quic --no-first-run \
         --disable-background-networking --disable-sync --disable-component-update \
         --user-data-dir=profile $([ $(id -u) = 0 ] && echo --no-sandbox) --dump-dom {page}"
    ))
}

/// Runs a job that fails, with HTML in a file's name and in the error. Leaves `job.jsonl` and
/// `report.html`.
fn failed_job(shell: &Shell) {
    shell.write(
        &format!("{HOSTILE}.csv"),
        "wood\n</pre><script>alert(1)</script>\n",
    );
    shell.error("fatwood run *.csv then count-by 'int(wood)' --event-log job.jsonl");
    shell.output("fatwood report job.jsonl -o report.html");
}

/// Makes up the log of one stage, and leaves its report in `many.html`. Partition 7 is slow, and
/// every thousandth task fails.
fn many_tasks(shell: &Shell, tasks: usize) {
    let mut log = "{\"event\":\"log_started\",\"fatwood\":1}\n".to_owned();
    let _ = writeln!(
        log,
        r#"{{"event":"stage_started","stage":1,"name":"scan","tasks":{tasks}}}"#
    );
    for partition in 0..tasks {
        let time = partition as f64 / 1000.0;
        let seconds = if partition == 7 { 90.0 } else { 0.001 };
        let task = format!(
            r#""stage":1,"partition":{partition},"executor":{},"time":{time}"#,
            partition % 8
        );
        let outcome = if partition % 1000 == 999 {
            "failed"
        } else {
            "succeeded"
        };
        let _ = writeln!(log, r#"{{"event":"task_started",{task}}}"#);
        let _ = writeln!(
            log,
            r#"{{"event":"task_ended",{task},"outcome":"{outcome}","seconds":{seconds}}}"#
        );
    }
    shell.write("many.jsonl", log);
    shell.output("fatwood report many.jsonl -o many.html");
}

/// Runs a script with a skewed join and a sort that spills. Of the join's 200,000 rows, 120,000 have the
/// key [`HOSTILE`]. Leaves `job.jsonl` and `report.html`.
fn slow_script(shell: &Shell, master: &str) {
    shell.write(
        "nightly.sql",
        format!(
            "SET hivevar:password = hunter2;
            SET join_strategy = shuffle_hash;
            SELECT count(*) FROM (
                SELECT if(id % 5 < 3, '{HOSTILE}', string(id)) AS customer FROM range(0, 200000, 1, 4)
            ) JOIN (SELECT string(id) AS customer FROM range(50000) UNION ALL SELECT '{HOSTILE}') USING (customer);
            SET partitions = 1;
            SELECT /* </code><script> https://ann:hunter2@localhost/a?sig=hunter2 */ max(n) FROM (
                SELECT row_number() OVER (ORDER BY md5(string(id))) AS n FROM range(150000)
            );"
        ),
    );
    shell.output(&format!(
        "fatwood sql -f nightly.sql --memory 4MB --master '{master}' --event-log job.jsonl"
    ));
    shell.output("fatwood report job.jsonl -o report.html --overwrite");
}

/// The events of `job.jsonl` that have this name.
fn events(shell: &Shell, name: &str) -> Vec<Value> {
    let log = shell.output("cat job.jsonl");
    let events = log.lines().map(|line| line.parse::<Value>().unwrap());
    events.filter(|event| event["event"] == name).collect()
}

/// Checks that `page` says why [`slow_script`] was slow, and that its texts have stayed text.
fn assert_explains_slow_script(page: &str) {
    for part in [
        "Statement 3, nightly.sql:3",
        "Statement 5, nightly.sql:7",
        "% of the 200,000 rows from stage",
        " = '&lt;img src=x onerror=alert(1)&gt;'</pre>",
        "&lt;/code&gt;&lt;script&gt; https://localhost/a */",
        "One operator spilled",
        "Where the time went",
        "HashJoin: ",
        "<h2 id=\"legend\">",
    ] {
        assert!(page.contains(part), "{part}: {page}");
    }
    for part in ["<img", "<script", "hunter2"] {
        assert!(!page.contains(part), "{part}: {page}");
    }
}

#[test]
fn a_report_names_the_statement_the_hot_key_and_the_operator_that_spilled() {
    let shell = Shell::new();
    for master in ["local[2]", "local-cluster[2,1]"] {
        slow_script(&shell, master);
        assert_explains_slow_script(&shell.output("cat report.html"));

        let hot_keys = events(&shell, "hot_key_found");
        assert_eq!(hot_keys.len(), 1, "{hot_keys:?}");
        let rows = hot_keys[0]["rows"].as_u64().unwrap();
        assert!(rows.abs_diff(120_000) < 20_000, "{rows}");

        let stages = events(&shell, "stage_ended");
        let total = |operator: &str, figure: &str| -> u64 {
            let all = stages
                .iter()
                .flat_map(|stage| stage["operators"].as_array().unwrap());
            let named = all.filter(|found| found["name"].as_str().unwrap().starts_with(operator));
            named.map(|found| found[figure].as_u64().unwrap()).sum()
        };
        // The hot key matches once, as do two fifths of the first 50,000 numbers.
        assert_eq!(total("HashJoin", "rows"), 120_000 + 20_000);
        assert_eq!(total("Sort", "rows"), 150_000);
        assert!(total("Sort", "spilled_bytes") > 0);
        assert_eq!(total("Projection", "spilled_bytes"), 0);
    }
}

#[test]
fn even_keys_are_not_called_hot() {
    let shell = Shell::new();
    let query = "SELECT count(*) FROM range(200000) a JOIN range(200000) b ON a.id = b.id % 1000";
    shell.output(&format!(
        "fatwood sql '{query}' --set join_strategy=shuffle_hash --event-log job.jsonl"
    ));
    assert_eq!(events(&shell, "statement_started")[0]["text"], query);
    assert!(events(&shell, "hot_key_found").is_empty());
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_statements_keys_and_operators_as_text() {
    let shell = Shell::new();
    slow_script(&shell, "local[2]");
    assert_explains_slow_script(&in_chromium(&shell, "report.html"));
}

#[test]
fn a_report_has_the_stages_their_figures_and_the_plan() {
    let shell = Shell::new();
    shell.output("(echo n; seq 50000) > n.csv");
    for master in ["local[2]", "local-cluster[2,1]"] {
        let line = "fatwood run n.csv then count-by n then count --split-size 100kB \
                    --memory 100kB --event-log job.jsonl";
        shell.output(&format!("{line} --master '{master}'"));
        let sums = "SELECT sum(records_read), sum(bytes_read) = 288896, \
                    sum(disk_bytes_written) > 0 FROM 'job.jsonl'";
        assert_eq!(shell.rows(sums, ""), "50000,true,true");
        let page = shell.output("fatwood report job.jsonl");
        for part in [
            ">succeeded<",
            "scan csv 'n.csv'",
            "class=\"arrow\"",
            ">50,000<",
            "badge spill",
            "Optimised plan",
        ] {
            assert!(page.contains(part), "{master}: {part}");
        }
    }
}

#[test]
fn a_stored_log_opens_wherever_a_crash_has_cut_it() {
    let shell = Shell::new();
    let log = include_str!("../fixtures/event-log-1.jsonl");
    let page = |log: &str| {
        shell.write("job.jsonl", log);
        shell.run("fatwood report job.jsonl")
    };
    let whole = page(log).stdout;
    assert!(
        whole.contains("badge success") && whole.contains("<dt>Tasks</dt><dd>4</dd>"),
        "{whole}"
    );
    let first_task = log.find("{\"event\":\"task_ended").unwrap();
    for end in [first_task, first_task + 30, log.len() - 5] {
        assert!(
            page(&log[..end])
                .stdout
                .contains("The log stops in the middle of a job"),
            "{end}"
        );
    }
    assert!(
        page(&log.replace("\"fatwood\":1", "\"fatwood\":2"))
            .stderr
            .contains("has version 2; upgrade")
    );
    assert!(
        page(&log.replacen("\"job\":", "\"job\"", 1))
            .stderr
            .contains("job.jsonl: line 3 is damaged")
    );
    assert!(page("a,b\n").stderr.contains("not an event log"));
}

#[test]
fn every_event_of_version_1_is_read_and_later_additions_are_ignored() {
    let shell = Shell::new();
    let log = include_str!("../fixtures/event-log-1-every-event.jsonl");
    let page = |log: &str| {
        shell.write("job.jsonl", log);
        shell.output("fatwood report job.jsonl")
    };
    let whole = page(log);
    for part in [
        ">birch<",
        ">the plan<",
        ">the saw jammed<",
        ">the mill closed<",
        "Executor 1 kept failing",
        "Executor 2 was lost: it fell silent",
        "a line is half written",
        "12 are in bad.jsonl",
        "<rect class=\"cancelled\"",
        ">1 of 10<",
        ">123<",
        ">11 B<",
        ">456<",
        ">22 B<",
        ">99 B<",
    ] {
        assert!(whole.contains(part), "{part}: {whole}");
    }
    let more_keys = log.replace(
        r#""outcome":"#,
        r#""name":"new","why":[1],"tasks":"some","outcome":"#,
    );
    assert_eq!(
        page(&(more_keys + r#"{"event":"task_moved","stage":"new","name":"a","why":"b"}"#)),
        whole
    );

    shell.write(
        "job.jsonl",
        r#"{"event":"log_started","fatwood":2,"unix_time":"noon"}"#,
    );
    assert!(
        shell
            .error("fatwood report job.jsonl")
            .contains("has version 2; upgrade")
    );
}

#[test]
fn encoded_pieces_are_not_shown_as_rows() {
    let shell = Shell::new();
    let stats = shell
        .run("fatwood run samples then count-by city --stats --event-log job.jsonl")
        .stderr;
    let table = stats
        .lines()
        .skip_while(|line| !line.starts_with("stage  tasks"))
        .skip(1)
        .take_while(|line| !line.starts_with("total"));
    let rows_out: Vec<_> = table
        .filter_map(|row| row.split_whitespace().nth(6))
        .collect();
    assert_eq!(rows_out.last(), Some(&"-"), "{stats}");
    assert_eq!(
        shell
            .output("fatwood report job.jsonl")
            .matches(">-</td>")
            .count(),
        1
    );
}

#[test]
fn the_critical_path_of_many_tasks_is_a_part_of_their_cpu_time() {
    let shell = Shell::new();
    let query = "SELECT max(id % 7) FROM range(0, 32000000, 1, 32)";
    let stats = shell
        .run(&format!(
            "fatwood sql '{query}' --stats --event-log job.jsonl"
        ))
        .stderr;
    let seconds_after = |label: &str| -> f64 {
        let (_, rest) = stats.rsplit_once(label).unwrap();
        rest.split_whitespace().next().unwrap().parse().unwrap()
    };
    let path = seconds_after("critical path");
    assert!(0.0 < path && path < seconds_after("CPU"), "{stats}");
    let page = shell.output("fatwood report job.jsonl");
    assert!(page.contains("<dt>Critical path</dt>"));
}

#[test]
fn neither_a_log_nor_a_page_replaces_another_file() {
    let shell = Shell::new();
    assert!(
        shell
            .error("fatwood run samples --event-log samples/trips.csv")
            .contains("not an earlier event log")
    );
    failed_job(&shell);
    assert!(
        shell
            .error("fatwood report job.jsonl -o samples/trips.csv")
            .contains("--overwrite")
    );
    assert_eq!(shell.output("fatwood run samples then count"), "count\n9\n");
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_names_and_errors_as_text() {
    let shell = Shell::new();
    failed_job(&shell);
    let page = in_chromium(&shell, "report.html");
    assert!(
        page.contains("&lt;img src=x onerror=alert(1)&gt;.csv")
            && page.contains("&lt;/pre&gt;&lt;script&gt;"),
        "{page}"
    );
    assert!(
        ["<img", "<script", "<link", "url(", "://"]
            .iter()
            .all(|part| !page.contains(part)),
        "{page}"
    );
    assert!(page.contains("A query failed") && page.contains("<rect class=\"failed\""));
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_opens_100000_tasks_with_their_skew_and_failures() {
    let shell = Shell::new();
    many_tasks(&shell, 100_000);
    let page = in_chromium(&shell, "many.html");
    assert!(
        (1000..=5010).contains(&page.matches("<rect").count()) && page.len() < 1_500_000,
        "{}",
        page.len()
    );
    for part in [
        "<dd>99,900</dd>",
        "Partition 7 took 90.00 s",
        "100 attempts failed",
        "<rect class=\"failed\"",
    ] {
        assert!(page.contains(part), "{part}");
    }
}
