//! Pipes, schemas that turn out wrong, malformed records, and partition folders.

use crate::shell::Shell;

const MASTERS: [&str; 2] = ["--master local", "--master local-cluster[2,1]"];

#[test]
fn a_pipe_is_read_again_when_its_sample_was_wrong() {
    let shell = Shell::new();
    for master in MASTERS {
        let line = format!(
            "(echo n,m; seq -f %g,1 90000; echo 0.5,1) | gzip \
             | fatwood sql \"SELECT min(n) FROM '-'\" {master}"
        );
        assert_eq!(shell.output(&line), "min(n)\n0.5\n");
    }
    assert_eq!(shell.output("ls -A tmp"), "");
}

#[test]
fn a_key_that_the_sample_lacks_is_found() {
    let shell = Shell::new();
    shell.output(r#"(seq -f '{"id":%g}' 50000; echo '{"id":0,"late":"x"}') > a.jsonl"#);
    assert_eq!(shell.rows("SELECT count(late) FROM 'a.jsonl'", ""), "1");
    assert_eq!(
        shell.rows("SELECT * FROM 'a.jsonl' ORDER BY id LIMIT 1", ""),
        "0,x"
    );
}

#[test]
fn a_conflict_after_the_held_rows_gives_the_schema_to_use() {
    let shell = Shell::new();
    shell.output("(echo n,m; seq -f %g,1 300000; echo 007,1) > a.csv");
    for options in [
        "--split-size 100kB",
        "--split-size 1MB --master local[8]",
        MASTERS[1],
    ] {
        let message = shell.error(&format!("fatwood sql \"SELECT * FROM 'a.csv'\" {options}"));
        assert!(
            message.contains("line 300002") && message.contains("--schema 'n STRING, m BIGINT'"),
            "{message}"
        );
    }
    let line =
        "fatwood sql 'SELECT * FROM t' --table t=a.csv --schema 't=n STRING, m BIGINT' | tail -1";
    assert_eq!(shell.output(line), "007,1\n");
}

#[test]
fn skipped_records_are_counted_once_and_kept_with_their_lines() {
    let shell = Shell::new();
    shell.write("a.csv", "id,wood\n1,oak\n2,elm,extra\n3,ash\n4\n");
    shell.write(
        "a.jsonl",
        "{\"id\":1}\n\n{\"id\":2,\n{\"id\":3}\nnot json\n",
    );
    let query = "SELECT sum(a.id) AS n FROM t a JOIN t b USING (id)";
    for file in ["a.csv", "a.jsonl"] {
        for master in MASTERS {
            let outcome = shell.run(&format!(
                "fatwood sql '{query}' --table t={file} --option rejects=bad.jsonl \
                 --split-size 7 {master}"
            ));
            assert_eq!(outcome.stdout, "n\n4\n", "{outcome:?}");
            assert_eq!(
                outcome.stderr,
                "warning: skipped 2 malformed records; see bad.jsonl\n"
            );
            assert_eq!(
                shell.rows("SELECT file, line FROM 'bad.jsonl'", ""),
                format!("{file},3 {file},5")
            );
        }
    }
}

#[test]
fn the_half_written_line_of_a_growing_log_is_reported() {
    let shell = Shell::new();
    shell.write(
        "access.log",
        "::1 - - [05/Mar/2026:10:00:00 +0100] \"GET / HTTP/1.1\" 200 5\n::1 - - [05/Ma",
    );
    let outcome = shell.run("fatwood sql \"SELECT bytes FROM 'access.log'\"");
    assert!(
        outcome.stdout == "bytes\n5\n" && outcome.stderr.starts_with("warning: access.log"),
        "{outcome:?}"
    );
}

#[test]
fn a_filter_prunes_folders_before_they_are_listed() {
    let shell = Shell::new();
    for day in 1..=5 {
        shell.write(&format!("t/day={day}/a.csv"), format!("n\n{day}0\n"));
    }
    shell.output("ln -s nowhere t/day=3/broken.csv");
    assert_eq!(
        shell.rows("SELECT *, _file FROM 't' WHERE day IN (2, 4)", ""),
        "20,2,t/day=2/a.csv 40,4,t/day=4/a.csv"
    );
    assert!(
        shell
            .error("fatwood sql \"SELECT * FROM 't'\"")
            .contains("t/day=3/broken.csv")
    );
}

#[test]
fn what_only_an_unlisted_folder_has_is_found() {
    let shell = Shell::new();
    for day in 1..=5 {
        let content = if day == 3 {
            "n,more\n0.5,x\n"
        } else {
            "n\n1\n"
        };
        shell.write(&format!("t/day={day}/a.csv"), content);
    }
    assert_eq!(
        shell.rows("SELECT * FROM 't' WHERE day BETWEEN 2 AND 3", ""),
        "1.0,,2 0.5,x,3"
    );
    assert_eq!(shell.rows("SELECT max(more) FROM 't'", ""), "x");
}

#[test]
fn a_limit_ends_when_it_has_its_rows_though_the_pipe_stays_open() {
    let shell = Shell::new();
    for command in [
        "run - then filter 'n > 1' then head 2",
        "sql \"SELECT n FROM '-' WHERE n > 1 LIMIT 2\"",
    ] {
        // The writer ends only when it is told that the command has.
        let line = format!(
            "rm -f done; (echo n; seq 2; sleep 0.3; seq 3 5; until [ -e done ]; do sleep 0.1; done) \
             | (timeout 60 fatwood {command}; touch done)"
        );
        assert_eq!(shell.output(&line), "n\n2\n3\n");
    }
    let slow = "(echo n; seq 2; sleep 0.3; printf 3)";
    for (command, expected) in [
        ("run - then head 5", "n\n1\n2\n3\n"),
        ("run - then sort n --reverse then head 1", "n\n3\n"),
        ("sql \"SELECT max(n) AS n FROM '-' LIMIT 1\"", "n\n3\n"),
        (
            "sql \"SELECT count(*) OVER () AS n FROM '-' LIMIT 1\"",
            "n\n3\n",
        ),
    ] {
        assert_eq!(
            shell.output(&format!("{slow} | fatwood {command}")),
            expected
        );
    }
}

#[test]
fn a_unit_stays_with_a_column_that_is_only_passed_on() {
    let shell = Shell::new();
    shell.write("a.csv", "item,price\nsaw,$9.50\nlathe,\"$1,200.00\"\n");
    shell.write("b.csv", "item,price\naxe,€3.00\n");
    assert!(
        shell
            .output("fatwood schema a.csv")
            .contains("\nunit,price,$\n")
    );
    for master in MASTERS {
        let query = "SELECT price AS cost, price + 0 FROM 'a.csv' ORDER BY price DESC LIMIT 1";
        assert_eq!(shell.rows(query, master), "$1200.00,1200.0");
    }
    for copy in ["c.parquet", "parts/", "c.csv", "c.arrow"] {
        shell.output(&format!(
            "fatwood run a.csv then filter 'price < 10' -o {copy}"
        ));
        assert_eq!(
            shell.rows(&format!("SELECT price FROM '{copy}'"), ""),
            "$9.50"
        );
    }
    let with = |other: &str| {
        let query = format!(
            "(SELECT price FROM 'a.csv' UNION ALL SELECT price FROM '{other}') ORDER BY 1 LIMIT 1"
        );
        shell.rows(&query, "")
    };
    assert_eq!([with("c.parquet"), with("b.csv")], ["$9.50", "3.0"]);
}

#[test]
fn an_array_in_an_envelope_gets_advice_that_works() {
    let shell = Shell::new();
    shell.write(
        "a.json",
        r#"{"count":2,"page":{"data":[{"id":1},{"id":2}]}}"#,
    );
    let advice = "SELECT inline(page.data)";
    assert!(
        shell
            .error("fatwood sql \"SELECT id FROM 'a.json'\"")
            .contains(advice)
    );
    assert!(
        shell
            .output("fatwood run a.json then count 2>&1")
            .contains(advice)
    );
    let unwrapped = shell.output(&format!("fatwood sql \"{advice} FROM 'a.json'\" 2>&1"));
    assert_eq!(unwrapped, "id\n1\n2\n");
}

#[test]
fn workbooks_and_file_urls_are_read_and_written_on_a_cluster_too() {
    let shell = Shell::new();
    let here = format!("file://{}", shell.path().display());
    for master in MASTERS {
        let query = "SELECT id, date_add(DATE '2024-01-31', int(id)) AS day FROM range(3)";
        for path in ["a.xlsx", "parts/"] {
            shell.output(&format!(
                "fatwood sql \"{query}\" -o {here}/{path} --overwrite {master}"
            ));
            let last_day = format!("SELECT max(day) FROM '{here}/{path}'");
            assert_eq!(shell.rows(&last_day, master), "2024-02-02");
        }
    }
}

#[test]
fn exports_of_two_formats_in_any_case_become_one_table() {
    let shell = Shell::new();
    shell.output("mkdir in");
    shell.write("in/a.csv", "order_id\n1\n");
    shell.write("in/B.CSV", "order_id\n2\n");
    shell.write("in/c.jsonl", "{\"Order ID\": 3}\n");
    assert_eq!(
        shell.output("fatwood run 'in/*.csv' 'in/*.jsonl' then sort order_id"),
        "order_id\n1\n2\n3\n"
    );
}
