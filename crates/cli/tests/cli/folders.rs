//! What is in an output folder is its data, and a write deletes only what belongs to the output.

use std::{thread, time::Duration};

use crate::{shell::Shell, stores::with_s3};

/// A command that writes the ids 0 and 1 to the partition `k=a`, and 2 and 3 to `k=b`.
const FOUR_ROWS: &str =
    "fatwood sql \"SELECT id, if(id < 2, 'a', 'b') AS k FROM range(4)\" --partition-by k";

/// A command that writes the row `id` to the partition `k=key`, with `more` arguments.
fn one_row(id: u32, key: &str, more: &str) -> String {
    format!("fatwood sql \"SELECT {id}L AS id, '{key}' AS k\" --partition-by k {more}")
}

/// The rows of `folder` in order, each as its id and its key, such as `0a 1a 2b`.
fn rows(shell: &Shell, folder: &str) -> String {
    shell.rows(&format!("SELECT id || k FROM '{folder}' ORDER BY 1"), "")
}

/// Each file that is no part, with its size.
fn bookkeeping(shell: &Shell, folder: &str) -> String {
    shell.output(&format!(
        "find {folder} -type f -not -name 'part-*' -printf '%P %s\\n' | sort"
    ))
}

/// Starts a job that writes the row 7 to the partition `k=key` of `out/`. It stalls until the test
/// creates the file `go`, and its messages go to `slow.txt`.
fn start_slow_job(shell: &Shell, key: &str, more: &str) -> std::process::Child {
    shell.write("key.csv", format!("id,k\n7,{key}\n"));
    let line = format!(
        "exec fatwood run key.csv \
         then exec -- sh -c 'touch started; while [ ! -e go ]; do sleep 0.05; done; cat' \
         then select id,k -o out/ --partition-by k {more} 2> slow.txt"
    );
    let job = shell.command(&line).spawn().unwrap();
    while !shell.path().join("started").exists() {
        thread::sleep(Duration::from_millis(20));
    }
    job
}

#[test]
fn parts_may_be_renamed_copied_compressed_and_restored() {
    let shell = Shell::new();
    shell.output(&format!(
        "{FOUR_ROWS} -o out/ --format csv --master local[1]"
    ));
    assert_eq!(bookkeeping(&shell, "out"), "_SUCCESS 0\n");
    shell.output("cp -r out/k=a saved; cp -r out/k=a out/k=c; mv out/k=a out/k=z; gzip out/k=b/*");
    shell.output(&one_row(
        9,
        "z",
        "-o out/ --format csv --overwrite-partitions",
    ));
    shell.output("mv saved out/k=a");
    shell.output(&one_row(8, "a", "-o out/ --format csv --append"));
    assert_eq!(rows(&shell, "out"), "0a 0c 1a 1c 2b 3b 8a 9z");
    assert_eq!(bookkeeping(&shell, "out"), "_SUCCESS 0\n");
}

#[test]
fn an_overwrite_names_a_file_that_is_no_part_and_leaves_hidden_ones() {
    let shell = Shell::new();
    shell.output(&format!(
        "{FOUR_ROWS} -o out/; touch out/.gitkeep out/k=a/.part-0.crc out/k=a/part-numbers.xlsx"
    ));
    for mode in ["--overwrite", "--overwrite-partitions"] {
        let error = shell.error(&one_row(5, "a", &format!("-o out/ {mode}")));
        assert!(error.contains("out/k=a/part-numbers.xlsx"), "{error}");
    }
    shell.output(&one_row(5, "b", "-o out/ --overwrite-partitions"));
    shell.output("rm out/k=a/part-numbers.xlsx");
    assert_eq!(rows(&shell, "out"), "0a 1a 5b");
    shell.output(&one_row(6, "c", "-o out/ --overwrite"));
    assert_eq!(
        shell.output("ls -A out | LC_ALL=C sort"),
        ".gitkeep\n_SUCCESS\nk=c\n"
    );
}

#[test]
fn another_engines_parts_are_overwritten_unless_a_table_owns_them() {
    let part = "part-00000-5a1f0c52-3d0e-4a0b-9d7e-0f6f4f1f2a11-c000.snappy.parquet";
    for log in [
        "_delta_log/0.json",
        ".hoodie/hoodie.properties",
        "metadata/v1.metadata.json",
        "_spark_metadata/0",
    ] {
        let shell = Shell::new();
        for name in [
            &format!("k=a/{part}"),
            "k=a_$folder$",
            "k=b/data_0.parquet",
            "_temporary/0/part-00000",
        ] {
            shell.write(&format!("lake/data/{name}"), "");
        }
        shell.write(&format!("lake/{log}"), "{}");
        for out in ["lake/", "lake/data/", "lake/data/k=a/"] {
            let error = shell.error(&format!("fatwood sql 'SELECT 1' -o {out} --overwrite"));
            assert!(error.contains("with a log of its own"), "{error}");
        }
        shell.output(&format!("rm -r lake/{}", log.split('/').next().unwrap()));
        shell.output(&one_row(1, "c", "-o lake/data/ --overwrite"));
        assert_eq!(
            shell.output("ls -A lake/data | LC_ALL=C sort"),
            "_SUCCESS\nk=c\n"
        );
    }
}

#[test]
fn nothing_is_deleted_through_a_link() {
    let shell = Shell::new();
    shell.output(&format!(
        "{FOUR_ROWS} -o old/; {}; ln -s ../old/k=a out/k=a",
        one_row(5, "c", "-o out/")
    ));
    for mode in ["--overwrite", "--overwrite-partitions"] {
        assert!(
            shell
                .error(&one_row(6, "a", &format!("-o out/ {mode}")))
                .contains("out/k=a is a link")
        );
    }
    assert!(
        shell
            .error("fatwood sql 'SELECT 1' -o out/k=a/ --overwrite")
            .contains("is a link")
    );
    shell.output(&one_row(6, "c", "-o out/ --overwrite-partitions"));
    assert_eq!(rows(&shell, "out"), "0a 1a 6c");
    shell.output("rm out/k=a; ln -s \"$PWD\"/old/k=b/part-* out/k=c/");
    shell.output(&one_row(7, "c", "-o out/ --overwrite"));

    shell.rows(
        "CREATE TABLE t (id BIGINT, k STRING) PARTITIONED BY (k)",
        "--warehouse house",
    );
    shell.output("ln -s \"$PWD/old/k=a\" house/tables/t-*/");
    assert!(
        shell
            .error("fatwood sql 'TRUNCATE TABLE t' --warehouse house")
            .contains("is a link")
    );
    shell.rows("DROP TABLE t", "--warehouse house");
    assert_eq!(shell.output("ls -A house/tables"), "");
    assert_eq!(rows(&shell, "old"), "0a 1a 2b 3b");
}

#[test]
fn a_replaced_output_keeps_its_permissions() {
    let shell = Shell::new();
    shell.output(&format!(
        "umask 022; fatwood sql 'SELECT 1' -o a.csv; {FOUR_ROWS} -o out/"
    ));
    shell.output("chmod 600 a.csv; chmod 640 out/*/*; chmod 750 out out/k=a");
    shell.output(&format!(
        "umask 022; fatwood sql 'SELECT 2' -o a.csv --overwrite; {}",
        one_row(5, "a", "-o out/ --overwrite")
    ));
    assert_eq!(
        shell.output("stat -c %a a.csv out out/k=a out/k=a/* | xargs"),
        "600 750 750 640\n"
    );

    let replace = "fatwood sql 'CREATE OR REPLACE TABLE t AS SELECT 1' --warehouse house";
    assert_eq!(
        shell.output(&format!(
            "{replace}; chmod 700 house/tables/*; {replace}; stat -c %a house/tables/*"
        )),
        "700\n"
    );
}

#[test]
fn a_part_that_keeps_the_schema_never_lies_beside_partitions() {
    let shell = Shell::new();
    let no_rows = "fatwood sql \"SELECT id, 'a' AS k FROM range(0)\" --partition-by k -o out/";
    shell.output(&format!("{no_rows}; {no_rows} --append"));
    assert_eq!(shell.output("ls out | grep -c part-"), "1\n");
    shell.output(&format!(
        "{FOUR_ROWS} -o out/ --append; {no_rows} --append; {no_rows} --overwrite-partitions"
    ));
    assert_eq!(
        shell.output("ls out | LC_ALL=C sort"),
        "_SUCCESS\nk=a\nk=b\n"
    );
}

#[test]
fn two_jobs_that_make_one_folder_both_take_effect_or_one_fails() {
    for (key, mode, outcome) in [
        ("b", "--overwrite-partitions", Ok("1a 7b")),
        ("a", "--append", Ok("1a 7a")),
        (
            "a",
            "--overwrite-partitions",
            Err("another job has written"),
        ),
        ("b", "--overwrite", Err("another job has written")),
        ("b", "", Err("already exists")),
    ] {
        let shell = Shell::new();
        let mut slow = start_slow_job(&shell, key, mode);
        shell.output(&format!("{}; touch go", one_row(1, "a", "-o out/")));
        assert_eq!(slow.wait().unwrap().success(), outcome.is_ok());
        let messages = shell.output("cat slow.txt");
        match outcome {
            Ok(expected) => assert_eq!(rows(&shell, "out"), expected),
            Err(expected) => {
                assert!(messages.contains(expected), "{messages}");
                assert_eq!(rows(&shell, "out"), "1a");
            }
        }
        assert_eq!(shell.output("find . -name '*fatwood*'"), "");
    }
}

#[test]
fn a_write_spares_a_job_that_runs_and_sweeps_one_that_was_killed() {
    for is_killed in [false, true] {
        let shell = Shell::new();
        shell.output(&one_row(1, "a", "-o out/"));
        let mut slow = start_slow_job(&shell, "b", "--append");
        if is_killed {
            slow.kill().unwrap();
            slow.wait().unwrap();
        }
        shell.output(&format!(
            "{}; touch go",
            one_row(2, "a", "-o out/ --append")
        ));
        assert_eq!(slow.wait().unwrap().success(), !is_killed);
        assert_eq!(
            rows(&shell, "out"),
            if is_killed { "1a 2a" } else { "1a 2a 7b" }
        );
        assert_eq!(bookkeeping(&shell, "out"), "_SUCCESS 0\n");
    }
}

#[test]
fn a_job_on_another_machine_is_swept_only_once_its_lease_is_silent() {
    let shell = Shell::new();
    shell.output(&one_row(1, "a", "-o out/"));
    for job in ["deaddeaddead-0", "livelivelive-0"] {
        shell.write(&format!("out/_fatwood/{job}/alive"), "0");
        shell.write(&format!("out/_fatwood/{job}/00000-a.staged"), "");
    }
    shell.write("out/_fatwood/deaddeaddead-0.0.claim", "");
    let beat =
        "while [ ! -e done ]; do date +%N > out/_fatwood/livelivelive-0/alive; sleep 0.5; done &";
    shell.output(&format!(
        "{beat} trap 'touch done' EXIT; {}",
        one_row(2, "a", "-o out/ --append")
    ));
    assert_eq!(
        shell.output("ls out/_fatwood out/_fatwood/*/*.staged | xargs"),
        "out/_fatwood/livelivelive-0/00000-a.staged out/_fatwood: livelivelive-0\n"
    );
}

#[test]
fn a_partition_that_is_written_as_an_output_is_still_a_part_of_the_whole() {
    let shell = Shell::new();
    shell.output(&format!(
        "{FOUR_ROWS} -o out/; fatwood sql 'SELECT 5L AS id' -o out/k=a/ --overwrite"
    ));
    assert_eq!(rows(&shell, "out"), "2b 3b 5a");
    shell.output(
        "fatwood sql 'SELECT 6L AS id' -o out/k=c/; mkdir \"out/k=c/.fatwood-killed@$(uname -n)\"",
    );
    assert_eq!(rows(&shell, "out"), "2b 3b 5a 6c");
    shell.output(&one_row(6, "b", "-o out/ --overwrite"));
    assert_eq!(shell.output("ls out | LC_ALL=C sort"), "_SUCCESS\nk=b\n");
}

#[test]
fn a_partition_whose_path_is_too_long_is_refused_before_the_commit() {
    let (shell, _server) = with_s3(false);
    for out in ["out/", "s3://bucket/out/"] {
        shell.output(&one_row(1, "a", &format!("-o {out}")));
        let too_long = one_row(2, &"b".repeat(1100), &format!("-o {out} --append"));
        assert!(shell.error(&too_long).contains("longer than"));
        shell.output(&one_row(3, "a", &format!("-o {out} --append")));
        assert_eq!(rows(&shell, out), "1a 3a");
    }
}

/// A copy of a fixture, which holds a folder as some version stores it. It must open for ever, so
/// it never changes.
fn with_fixture(name: &str) -> Shell {
    let shell = Shell::new();
    shell.output(&format!(
        "cp -R '{}/tests/fixtures/{name}' out",
        env!("CARGO_MANIFEST_DIR")
    ));
    shell
}

#[test]
fn a_folder_of_version_1_with_a_killed_append_opens_whole_and_takes_more_rows() {
    let shell = with_fixture("output-1");
    assert_eq!(rows(&shell, "out"), "0a 1a 2b 3b 4a");
    let outcome = shell.run(&one_row(5, "c", "-o out/ --format csv --append"));
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    assert_eq!(outcome.stderr, "wrote 1 row in 1 file to out/\n");
    assert_eq!(rows(&shell, "out"), "0a 1a 2b 3b 4a 5c");
    assert_eq!(bookkeeping(&shell, "out"), "_SUCCESS 0\n");
    assert_eq!(
        shell.output("find out -name 'part-*' -exec tail -qn+2 {} + | sort | xargs"),
        "0 1 2 3 4 5\n"
    );
}

#[test]
fn a_listed_part_of_version_1_is_data_wherever_it_lies_and_a_doubtful_one_is_set_aside() {
    let shell = with_fixture("output-1");
    shell.output(
        "mv out/k=b out/k=z; cd out/k=z; \
         for part in *; do cp $part \"${part%.csv} (copy).csv\"; gzip $part; done",
    );
    assert_eq!(rows(&shell, "out"), "0a 1a 2z 3z 4a");
    let outcome = shell.run(&one_row(5, "c", "-o out/ --format csv --append"));
    assert!(
        outcome.stderr.contains("(copy).csv") && outcome.stderr.contains("_set-aside/out/k=z/"),
        "{outcome:?}"
    );
    assert_eq!(rows(&shell, "out"), "0a 1a 2z 3z 4a 5c");
    assert_eq!(shell.output("cat _set-aside/out/k=z/*.aside"), "id\n2\n3\n");
}

#[test]
fn an_overwrite_of_version_2_that_was_killed_after_its_commit_is_read_and_finished() {
    let shell = with_fixture("output-2");
    assert_eq!(rows(&shell, "out"), "2b 5a 6c");
    assert_eq!(shell.rows("SELECT id FROM 'out/k=a'", ""), "5");
    shell.output(&one_row(7, "b", "-o out/ --format csv --append"));
    assert_eq!(
        shell.output("find out -name 'part-*' -exec tail -qn+2 {} + | sort | xargs"),
        "2 5 6 7\n"
    );
    assert_eq!(bookkeeping(&shell, "out"), "_SUCCESS 0\n");
}

#[test]
fn a_commit_that_has_lost_a_part_or_is_of_a_newer_version_deletes_nothing() {
    for (damage, message) in [
        ("rm out/_fatwood/*/*.staged", "has lost its part"),
        (
            "sed -i 's/\"fatwood\":2/\"fatwood\":3/' out/_fatwood/*.outcome",
            "version 3; upgrade fatwood",
        ),
        (
            "sed -i 's/\"remove\":{/&\"..\\/x\":null,/' out/_fatwood/*.outcome",
            "not inside the folder",
        ),
    ] {
        let shell = with_fixture("output-2");
        shell.output(damage);
        let before = shell.listing();
        for command in [
            "fatwood run out".to_owned(),
            one_row(7, "b", "-o out/ --format csv --overwrite"),
        ] {
            let error = shell.error(&command);
            assert!(error.contains(message), "{error}");
        }
        assert_eq!(shell.listing(), before);
    }
}
