//! Bad input ends in one message that names the cause and its place, and leaves no file.

use crate::shell::Shell;

#[test]
fn a_failed_job_exits_with_1() {
    let shell = Shell::new();
    shell.output("(echo a,b; seq -f '%g,x' 99999; echo 1,2,3) > ragged.csv");
    shell.output("head -n 100000 ragged.csv | gzip > cut.csv.gz; truncate -s -9 cut.csv.gz");
    shell.output(
        "fatwood sql \"SELECT * FROM 'samples'\" -o cut.parquet; truncate -s -9 cut.parquet",
    );
    let before = shell.listing();
    for (query, expected) in [
        ("SELECT * FROM 'nowhere.csv'", "nowhere.csv: no such file"),
        (
            "SELECT * FROM 'samples/*.tsv'",
            "samples/*.tsv: no file matches",
        ),
        (
            "SELECT city FROM 'samples' WHERE km >> > 1",
            "line 1, column 40",
        ),
        (
            "SELECT cty FROM 'samples'",
            "unknown column 'cty' at line 1, column 8; the known names are city",
        ),
        (
            "SELECT sum(day) FROM 'samples'",
            "the types in sum(DATE) do not fit that function",
        ),
        (
            "SELECT * FROM 'ragged.csv' ORDER BY b",
            "ragged.csv, line 100001: expected 2 fields",
        ),
        (
            "SELECT count(*) FROM 'cut.csv.gz'",
            "cut.csv.gz: the file is truncated",
        ),
        (
            "SELECT * FROM 'cut.parquet'",
            "cut.parquet: the file is truncated",
        ),
    ] {
        for output in ["", "-o out.parquet", "-o out/", "-o new/deep/out.csv"] {
            let outcome = shell.run(&format!(
                "fatwood sql \"{query}\" --memory 1kB --split-size 200kB {output}"
            ));
            assert_eq!(outcome.code, Some(1), "{outcome:?}");
            assert_eq!(outcome.stdout, "", "{outcome:?}");
            let is_excerpt = |line: &&str| line.get(5..8) == Some(" | ");
            let lines = outcome.stderr.lines().filter(|line| !is_excerpt(line));
            assert_eq!(lines.count(), 1, "{outcome:?}");
            assert!(outcome.stderr.contains(expected), "{outcome:?}");
            assert_eq!(shell.listing(), before, "{query} {output}");
        }
    }
}

#[test]
fn bad_usage_exits_with_2() {
    let shell = Shell::new();
    for options in [
        "--master yarn",
        "--memory lots",
        "--split-size 0",
        "--partitions 0",
        "--format xls",
        "--table x",
    ] {
        assert_eq!(
            shell.run(&format!("fatwood sql 'SELECT 1' {options}")).code,
            Some(2),
            "{options}"
        );
    }
}

#[test]
fn an_unknown_option_lists_the_known_ones() {
    let outcome = Shell::new().run("fatwood sql \"SELECT * FROM 'samples'\" --option seperator=,");
    assert!(
        outcome.code == Some(1) && outcome.stderr.contains("delimiter"),
        "{outcome:?}"
    );
}

#[test]
fn a_file_in_place_of_a_query_and_an_unknown_format_get_advice() {
    let shell = Shell::new();
    shell.write("daily.sql", "SELECT 1");
    assert!(
        shell
            .run("fatwood sql daily.sql")
            .stderr
            .contains("run its statements with -f")
    );
    assert!(
        shell
            .run("fatwood formats parqet")
            .stderr
            .contains("did you mean parquet?")
    );
    assert_eq!(
        shell.output("fatwood formats CSV | cut -d, -f1 | uniq"),
        "format\ncsv\nany\n"
    );
}

#[test]
fn ragged_csv_on_standard_input_is_not_taken_for_text() {
    let error =
        Shell::new().error("printf 'a,b\\n1,2\\n3,4,5\\n6\\n' | fatwood sql \"SELECT * FROM '-'\"");
    assert!(error.contains("line 3: expected 2 fields"), "{error}");
}

#[test]
fn a_timestamp_that_json_cannot_hold_is_an_error() {
    let error = Shell::new()
        .error("fatwood sql 'SELECT timestamp_micros(9223372036854775807) AS t' -o far.jsonl");
    assert!(error.contains("t has a date beyond the years"), "{error}");
}
