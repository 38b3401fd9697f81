//! Formats that are loaded at run time. The ignored tests need those of `examples/`, which
//! `.ci/run` builds.

use std::path::Path;

use crate::{shell::Shell, stores::with_s3};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const CLUSTER: &str = "--master local-cluster[2,1]";

/// Compiles `squares.c` into `library`. It takes the frozen header of version 1, unless `flags`
/// name the folder of another.
fn build_squares(shell: &Shell, library: &str, flags: &str) {
    let folder = format!("{ROOT}/crates/cli/tests/plugins");
    let source = format!("-I '{folder}/v1' '{folder}/squares.c'");
    shell.output(&format!(
        "cc -shared -fPIC -Wall -Wextra -Werror {flags} {source} -o {library}"
    ));
}

/// A shell with the file `a.words` and the plugin `unruly.so`, which `cargo test` has built as an
/// example.
fn with_unruly() -> Shell {
    let shell = Shell::new();
    let built = Path::new(env!("CARGO_BIN_EXE_fatwood")).with_file_name("examples");
    shell.output(&format!(
        "ln -s '{}/libunruly.so' unruly.so; printf 'oak\\nelm\\nash\\n' > a.words",
        built.display()
    ));
    shell
}

#[test]
fn a_plugin_in_c_is_loaded_only_when_it_is_asked_for() {
    let mut shell = Shell::new();
    let sum = "SELECT sum(n) FROM 'squares://'";
    build_squares(&shell, "squares.so", "");
    shell.export([("FATWOOD_PLUGIN_PATH", ":".into())]);
    assert!(
        shell
            .error(&format!("fatwood sql \"{sum}\""))
            .contains("squares:// is not supported")
    );
    assert_eq!(
        shell.rows(sum, "--plugin squares.so --plugin ./squares.so"),
        "14"
    );
    assert_eq!(
        shell.output("fatwood run squares:// then filter 'n > 4' --plugin squares.so"),
        "n\n9\n"
    );
    shell.output("mkdir lib; mv squares.so lib; touch lib/notes.txt");
    shell.export([("FATWOOD_PLUGIN_PATH", "lib".into())]);
    assert_eq!(shell.rows(sum, CLUSTER), "14");
    assert!(
        shell
            .output("fatwood formats")
            .contains("squares,read,-,-,squares://")
    );
}

#[test]
fn the_header_of_today_builds_a_plugin() {
    let shell = Shell::new();
    build_squares(
        &shell,
        "squares.so",
        &format!("-I '{ROOT}/crates/formats/include'"),
    );
    assert_eq!(
        shell.rows("SELECT sum(n) FROM 'squares://'", "--plugin squares.so"),
        "14"
    );
}

#[test]
fn a_plugin_of_version_1_keeps_a_name_that_is_now_built_in() {
    let shell = Shell::new();
    for name in ["orc", "xlsx", "xml"] {
        build_squares(&shell, "a.so", &format!("-DNAME='\"{name}\"'"));
        let rows = shell.output("fatwood run squares:// --plugin a.so");
        assert_eq!(rows, "n\n1\n4\n9\n");
    }
}

#[test]
fn what_is_no_fitting_plugin_is_refused() {
    let shell = Shell::new();
    for (library, flags) in [
        ("a.so", ""),
        ("new.so", "-DVERSION=2"),
        ("csv.so", "-DNAME='\"csv\"'"),
        ("b.so", "-DNAME='\"b\"'"),
    ] {
        build_squares(&shell, library, flags);
    }
    shell.output("head -c 5000 a.so > cut.so; echo 'int x;' | cc -shared -x c - -o other.so");
    for (libraries, expected) in [
        ("none.so", "none.so: cannot open the plugin: No such file"),
        (
            "samples/trips.csv",
            "trips.csv: this is not a fatwood plugin (it is no shared library)",
        ),
        (
            "cut.so",
            "cut.so: this is not a fatwood plugin (it is truncated)",
        ),
        (
            "other.so",
            "other.so: this is not a fatwood plugin (it exports no format",
        ),
        (
            "new.so",
            "version 2 of the interface, and this fatwood has version 1; upgrade fatwood",
        ),
        (
            "csv.so",
            "'csv' claims its name, which belongs to the format 'csv' of this program",
        ),
        (
            "a.so --plugin b.so",
            "b.so: the plugin's format 'b' claims the scheme squares, \
             which belongs to the format 'squares' of a.so",
        ),
    ] {
        let message = shell.error(&format!("fatwood formats --plugin {libraries}"));
        assert!(message.contains(expected), "{message}");
    }
    build_squares(&shell, "lying.so", "-DSTREAMED='\"u\"'");
    let message = shell.error("fatwood run squares:// --plugin lying.so");
    assert!(
        message.contains("the columns (n: Utf8), and must have (n: Int64) (plugin squares, split"),
        "{message}"
    );
}

#[test]
fn a_plugins_faults_fail_the_job_and_not_its_host() {
    let shell = with_unruly();
    for (options, expected) in [
        (
            "--option fault=describe",
            "a.words: the format panicked: boom (plugin unruly)",
        ),
        (
            "--option fault=open",
            "a.words: the format panicked: boom (plugin unruly, split of bytes 0..12)",
        ),
        (
            "--option fault=next",
            "a.words: the format panicked: boom (plugin unruly, split of bytes 0..12)",
        ),
        (
            &format!("--option fault=next {CLUSTER}"),
            "the format panicked: boom (plugin unruly, split of bytes 0..12)",
        ),
        (
            "--option fault=drop",
            "the format panicked: boom (plugin unruly, split",
        ),
        (
            "--option fault=schema",
            "the columns (word: Int8), and must have (word: Utf8View) (plugin unruly, split",
        ),
        (
            "--option fault=x",
            "option fault=x is invalid: give one of nowhere, describe,",
        ),
        (
            "--output-option fault=write -o b.words",
            "the format panicked: boom (plugin unruly)",
        ),
    ] {
        let message = shell.error(&format!("fatwood run a.words --plugin unruly.so {options}"));
        assert!(
            message.contains(expected) && message.lines().count() == 1,
            "{message}"
        );
    }
    assert!(!shell.listing().contains("b.words"));
}

#[test]
fn the_host_lends_a_plugin_its_codecs_rejects_tables_and_executors() {
    let shell = with_unruly();
    let plugin = "--plugin unruly.so";
    assert!(
        shell
            .output(&format!("fatwood formats {plugin}"))
            .contains("unruly,read,fault,nowhere,\"Where to fail (nowhere, describe, ")
    );
    shell.output(&format!(
        "echo two words >> a.words; gzip -k a.words; \
         fatwood run a.words.gz {plugin} --option rejects=bad.jsonl"
    ));
    assert!(
        shell
            .output("cat bad.jsonl")
            .contains(r#""line":4,"error":"two words","record":"two words""#)
    );
    assert!(
        shell
            .error(&format!("fatwood run a.words {plugin} --split-size 5"))
            .contains("a.words, line 4: two words")
    );
    shell.write("wide.words", b"\xff\xfeo\0\n\0\n\0a\0 \0b\0\n\0");
    shell.write("latin.words", b"\xe9\xe9\xe9\xe9\xe9\n\xe9 b\nc\nd\n");
    for (input, expected) in [
        ("wide.words", r#""line":3,"#),
        ("latin.words --option encoding=latin1", r#""line":2,"#),
    ] {
        let listed = shell.output(&format!(
            "fatwood run {input} {plugin} --option rejects=bad.jsonl; cat bad.jsonl"
        ));
        assert!(listed.contains(expected), "{listed}");
    }
    let script =
        "CREATE TABLE t USING unruly AS SELECT * FROM 'a.words'; SELECT max(word), count(*) FROM t";
    assert_eq!(
        shell.rows(
            script,
            &format!("{plugin} {CLUSTER} --warehouse w --option rejects=bad.jsonl --split-size 5")
        ),
        "oak,3"
    );
}

/// The option that loads the plugin `name` of `examples/`.
fn example(name: &str) -> String {
    format!(
        "--plugin {}/lib{name}_format.so",
        std::env::var("FATWOOD_TEST_PLUGINS").unwrap()
    )
}

#[test]
#[ignore]
fn fastq_from_disk_from_s3_and_on_a_cluster() {
    let (shell, _server) = with_s3(false);
    shell.output(&format!(
        "for n in $(seq 500); do cat '{ROOT}/examples/fastq-format/tests/reads.fastq'; \
         done > reads.fastq"
    ));
    shell.output("gzip -k reads.fastq; cp reads.* s3/bucket");
    for path in [
        "reads.fastq",
        "reads.fastq.gz",
        "s3://bucket/reads.fastq",
        "s3://bucket/reads.fastq.gz",
    ] {
        for master in ["", CLUSTER] {
            let query =
                format!("SELECT count(*), count(description), sum(length(sequence)) FROM '{path}'");
            assert_eq!(
                shell.rows(
                    &query,
                    &format!("{} {master} --split-size 7kB", example("fastq"))
                ),
                "3000,1500,9500"
            );
        }
    }
    let first = format!(
        "cat reads.fastq.gz | fatwood run - then head 1 --format fastq {}",
        example("fastq")
    );
    assert_eq!(shell.output(&first), "@r1 lane 1\nGATTACA\n+\n@@@IIII\n");
}

#[test]
#[ignore]
fn fastq_as_the_manual_loads_it() {
    let shell = Shell::new();
    let page = std::fs::read_to_string(format!("{ROOT}/docs/plugins.md")).unwrap();
    let built = std::env::var("FATWOOD_TEST_PLUGINS").unwrap();
    shell.output(&format!(
        "mkdir -p examples/target; ln -s '{built}' examples/target/debug; \
         ln -s '{ROOT}/examples/fastq-format' examples"
    ));
    let command = page
        .lines()
        .find(|line| line.starts_with("fatwood run --plugin"))
        .unwrap();
    assert_eq!(shell.output(command), "count\n6\n");
}

#[test]
#[ignore]
fn sqlite_from_disk_and_from_s3() {
    let (shell, _server) = with_s3(false);
    let make = "CREATE TABLE t (id INTEGER PRIMARY KEY, kg); \
                WITH up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up LIMIT 5000) \
                INSERT INTO t SELECT n, n % 10 FROM up; \
                INSERT INTO t VALUES (5001, 8.5)";
    shell.output(&format!(
        "python3 -c \"import sqlite3; sqlite3.connect('a.db').executescript('{make}')\"; \
         cp a.db s3/bucket"
    ));
    for (path, master) in [
        ("a.db", ""),
        ("s3://bucket/a.db", ""),
        ("s3://bucket/a.db", CLUSTER),
    ] {
        let query = format!("SELECT count(*), sum(kg) FROM '{path}' WHERE kg > 8 AND id > 4000");
        assert_eq!(
            shell.rows(
                &query,
                &format!("{} {master} --split-size 9kB", example("sqlite"))
            ),
            "101,908.5"
        );
    }
    let options = format!("{} --schema 'kg STRING'", example("sqlite"));
    assert_eq!(shell.rows("SELECT count(kg) FROM 'a.db'", &options), "5001");
    assert!(!shell.listing().contains("fatwood-copy"));
}

#[test]
#[ignore]
fn the_guide_shows_its_plugin_as_it_is() {
    let shell = Shell::new();
    let folder = format!("{ROOT}/examples/fixed-width-format");
    let guide = std::fs::read_to_string(format!("{ROOT}/docs/plugins.md")).unwrap();
    for file in ["src/lib.rs", "tests/conformance.rs", "tests/sample.wx"] {
        assert!(
            guide.contains(&std::fs::read_to_string(format!("{folder}/{file}")).unwrap()),
            "{file}"
        );
    }
    let linked = std::fs::read_to_string(format!("{ROOT}/bench/examples/linked.rs")).unwrap();
    assert!(guide.contains(&linked[linked.find("fn main").unwrap()..]));

    let (_, example_onwards) = guide
        .split_once("\n$ fatwood sql --plugin target/debug/libfixed_width_format.so")
        .unwrap();
    let (command, shown) = example_onwards.split_once('\n').unwrap();
    let printed = shell.output(&format!(
        "cd '{folder}'; fatwood sql {} {command}",
        example("fixed_width")
    ));
    assert!(shown.starts_with(&format!("{printed}```")), "{printed}");
}
