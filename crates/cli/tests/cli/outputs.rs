//! Output appears whole or not at all, on a disk or in a store.

use std::{thread, time::Instant};

use crate::{shell::Shell, stores::with_s3};

/// A command whose result is `count` rows, each with this `tag`.
fn numbers(count: u32, tag: &str) -> String {
    format!("exec fatwood sql \"SELECT id AS n, id % 4 AS k, '{tag}' AS tag FROM range({count})\"")
}

/// Each tag in `folder` with its number of rows, such as `a,9 b,3`.
fn tags(shell: &Shell, folder: &str) -> String {
    shell.rows(
        &format!("SELECT tag, count(*) FROM '{folder}' GROUP BY 1 ORDER BY 1"),
        "",
    )
}

/// Creates the folder `out`, appends to it and overwrites it, and checks that the writes that fail
/// in between change no row.
pub fn check_modes(shell: &Shell, out: &str, options: &str) {
    let write =
        |count, tag, more: &str| format!("{} -o {out} {options} {more}", numbers(count, tag));
    shell.output(&write(9, "a", "--partition-by k"));
    assert!(
        shell
            .error(&write(9, "b", "--partition-by k"))
            .contains("already exists")
    );
    assert!(
        shell
            .error(&write(9, "b", "--append"))
            .contains("partitioned by k")
    );
    shell.output(&write(3, "b", "--partition-by k --append"));
    assert_eq!(tags(shell, out), "a,9 b,3");
    shell.error(&format!(
        "fatwood sql \"SELECT 1 DIV (n - 8) FROM '{out}'\" -o {out} --overwrite {options}"
    ));
    assert_eq!(tags(shell, out), "a,9 b,3");
    shell.output(&format!(
        "fatwood sql \"SELECT * FROM '{out}' WHERE k = 1\" -o {out} --overwrite {options}"
    ));
    assert_eq!(tags(shell, out), "a,2 b,1");
}

#[test]
fn each_mode_on_a_disk() {
    for options in [
        "",
        "--format csv --output-option compression=zstd",
        "--master local-cluster[2,1]",
    ] {
        let shell = Shell::new();
        check_modes(&shell, "out/", options);
        assert_eq!(
            shell.output("find out -mindepth 1 -not -name 'part-*'; ls -A"),
            "out/_SUCCESS\nout\nsamples\ntmp\n"
        );
    }
}

#[test]
fn only_the_partitions_that_get_rows_are_replaced() {
    let shell = Shell::new();
    let write = |count, tag, more| format!("{} -o out/ {more}", numbers(count, tag));
    shell.output(&write(8, "a", "--partition-by k --overwrite-partitions"));
    shell.output(&write(1, "b", "--partition-by k --overwrite-partitions"));
    assert!(
        shell
            .error(&write(1, "c", "--partition-by n --overwrite-partitions"))
            .contains("partitioned by k")
    );
    assert_eq!(tags(&shell, "out"), "a,6 b,1");
    assert_eq!(shell.output("find out -name 'part-*' | wc -l"), "4\n");
}

#[test]
fn an_append_may_widen_a_column_and_may_not_turn_it_into_text() {
    let shell = Shell::new();
    let append = |value| format!("fatwood sql \"SELECT {value} AS n\" -o out/ --append");
    shell.output(&append("1"));
    shell.output(&append("2.5D"));
    assert!(
        shell
            .error(&append("'x'"))
            .contains("column n is DOUBLE there, and STRING in these rows")
    );
    assert_eq!(shell.rows("SELECT n FROM 'out' ORDER BY n", ""), "1.0 2.5");
}

#[test]
fn any_value_comes_back_from_a_partition_and_stays_inside_the_output() {
    let shell = Shell::new();
    let values = "('../../x'), ('a/b=c'), ('%41'), (' é '), ('__HIVE_DEFAULT_PARTITION__'), \
                  (NULL), ('x.tmp')";
    let query = format!("SELECT 1 AS n, v FROM (VALUES {values}) t(v)");
    shell.output(&format!(
        "fatwood sql \"{query}\" -o deep/out/ --partition-by V"
    ));
    assert_eq!(
        shell.rows("SELECT * FROM 'deep/out' ORDER BY v", ""),
        shell.rows(&format!("{query} ORDER BY v"), "")
    );
    assert_eq!(
        shell.output("find . -name 'part-*' | cut -d/ -f2,3 | uniq -c"),
        "      7 deep/out\n"
    );
}

#[test]
fn many_partitions_are_written_with_few_open_files_and_little_memory() {
    let shell = Shell::new();
    let query = "SELECT id AS n, id % 300 AS k FROM range(200000)";
    shell.output(&format!(
        "ulimit -n 64; fatwood sql '{query}' -o out/ --partition-by k --memory 1MB --partitions 1"
    ));
    assert_eq!(
        shell.rows(
            "SELECT count(DISTINCT n), count(*), max(n % 300 <> k) FROM 'out'",
            ""
        ),
        "200000,200000,false"
    );
}

#[test]
fn no_rows_keep_their_columns() {
    let shell = Shell::new();
    shell.output(&format!("{} -o out/ --partition-by k", numbers(0, "a")));
    assert_eq!(
        shell.output("fatwood sql \"SELECT * FROM 'out'\""),
        "n,k,tag\n"
    );
}

#[test]
fn a_folder_with_anything_else_is_never_overwritten() {
    let shell = Shell::new();
    shell.output(&format!("{} -o out/", numbers(1, "a")));
    shell.write("out/notes.txt", "mine");
    let before = shell.listing();
    for folder in ["out/", "samples/", "./"] {
        assert!(
            shell
                .error(&format!("{} -o {folder} --overwrite", numbers(1, "b")))
                .contains("will not be overwritten")
        );
    }
    assert_eq!(shell.listing(), before);
}

#[test]
fn a_killed_overwrite_leaves_the_old_rows_or_the_new() {
    const POINTS: u32 = 20;
    let (shell, _server) = with_s3(false);
    for out in ["out/", "s3://bucket/out/"] {
        let write = |tag: &str| {
            format!(
                "{} -o {out} --overwrite --partition-by k",
                numbers(4000, tag)
            )
        };
        shell.output(&write("first"));
        let started = Instant::now();
        shell.output(&write("second"));
        let duration = started.elapsed();
        let mut old = "second,4000".to_owned();
        for point in 1..=POINTS {
            let mut job = shell.command(&write(&format!("t{point}"))).spawn().unwrap();
            // The kills are spread from about a third of a job's duration to its end.
            thread::sleep(duration * (POINTS / 2 + point) * 2 / (3 * POINTS));
            job.kill().unwrap();
            job.wait().unwrap();
            // A request that the server had received may still be under way.
            thread::sleep(duration / 10);
            let found = tags(&shell, out);
            assert!(
                found == old || found == format!("t{point},4000"),
                "{out} had {old}, and has {found}"
            );
            old = found;
        }
        shell.output(&write("last"));
    }
    assert_eq!(
        shell.output("find out s3/bucket -type f | wc -l; ls -A"),
        "10\nout\ns3\nsamples\ntmp\n"
    );
}

#[test]
fn one_parquet_file_keeps_the_order_of_large_and_small_tasks() {
    let parts = [
        (0, 5),
        (5, 9),
        (9, 40_000),
        (40_000, 40_001),
        (40_001, 90_000),
        (90_000, 90_002),
    ];
    let parts = parts.map(|(start, end)| {
        format!("SELECT id, array('row ' || id) AS tags FROM range({start}, {end}, 1, 1)")
    });
    for options in ["", "--master local-cluster[2,1]"] {
        let shell = Shell::new();
        shell.output(&format!(
            "fatwood sql \"{}\" -o all.parquet {options}",
            parts.join(" UNION ALL ")
        ));
        let expected: String = (0..90_002).map(|id| format!("{id},row {id}\n")).collect();
        let printed =
            shell.output("fatwood sql \"SELECT id, tags[0] FROM 'all.parquet'\" | tail -n +2");
        assert!(printed == expected);
        assert_eq!(
            shell.rows("SELECT tags[0] FROM 'all.parquet' WHERE id = 70000", ""),
            "row 70000"
        );
    }
}
