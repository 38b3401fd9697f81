//! What standard error tells: where a bad value is from, the way round a feature that is lacking, and
//! what has been written.

use crate::shell::Shell;

#[test]
fn a_bad_value_is_traced_to_its_line_or_its_row() {
    let shell = Shell::new();
    // An empty line and a field of two lines put the lines out of step with the rows.
    shell.output(
        r#"(echo n,t; echo; printf '0,"1\n"\n'; seq -f '%g,1' 49998; echo 49999,oak; seq -f '%g,1' 50000 60000) > a.csv
        gzip -k a.csv
        fatwood sql "FROM read('a.csv', schema => 'n INT, t STRING')" -o a.jsonl
        fatwood sql "FROM 'a.jsonl'" -o a.parquet"#,
    );
    for (file, place) in [
        ("a.csv", "line 50003"),
        ("a.csv.gz", "row 50000"),
        ("a.jsonl", "line 50000"),
        ("a.parquet", "row 50000"),
    ] {
        for flags in ["", "--split-size 50kB", "--master 'local-cluster[2,1]'"] {
            let query = format!("SELECT sum(int(t)) FROM '{file}'");
            let error = shell.error(&format!("fatwood sql \"{query}\" {flags}"));
            let expected = format!(
                "\nin int(t) at line 1, column 12\nwhere t is 'oak', as in {file}, {place}\n    \
                 1 | {query}\n      |            ^^^^^^\n"
            );
            assert!(error.ends_with(&expected), "{flags}: {error}");
        }
    }
}

#[test]
fn the_call_that_failed_is_marked_and_not_one_like_it() {
    let shell = Shell::new();
    shell.write("a.csv", "a,b,c\n1,2,3\n4,0,0\n");
    for (query, failed) in [
        ("SELECT b / a, a / b FROM 'a.csv'", "a / b"),
        ("SELECT sum(b / a), sum(a / b) FROM 'a.csv'", "a / b"),
        ("SELECT a div b FROM 'a.csv'", "a div b"),
        ("SELECT if(b <> 0, a / b, a / c) FROM 'a.csv'", "a / c"),
        (
            "SELECT CASE b WHEN 2 THEN a / b ELSE a / c END FROM 'a.csv'",
            "a / c",
        ),
        (
            "SELECT 1 FROM (SELECT a x, b y FROM 'a.csv') WHERE y % x < x % y",
            "x % y",
        ),
        (
            "SELECT a + 1, a + 9223372036854775805 FROM 'a.csv'",
            "a + 9223372036854775805",
        ),
        (
            "SELECT a FROM 'a.csv' ORDER BY make_date(a, b, c)",
            "make_date(a, b, c)",
        ),
        (
            "SELECT l.a / r.b FROM 'a.csv' l JOIN 'a.csv' r USING (c)",
            "l.a / r.b",
        ),
    ] {
        let error = shell.error(&format!("fatwood sql \"{query}\""));
        let indent = " ".repeat(query.find(failed).unwrap());
        let mark = format!("\n      | {indent}{}\n", "^".repeat(failed.len()));
        assert!(error.ends_with(&mark), "{error}");
        assert!(error.contains("as in a.csv, line 3\n"), "{error}");
    }
}

#[test]
fn a_value_that_no_file_holds_is_blamed_on_none() {
    let shell = Shell::new();
    shell.write("a.csv", "k,n\noak,0\noak,7\nelm,1\nelm,-1\n");
    let error = shell.error("fatwood sql \"SELECT 1 / sum(n) FROM 'a.csv' GROUP BY k\"");
    assert!(error.contains("\nin 1 / sum(n) at line 1"), "{error}");
    assert!(!error.contains("as in"), "{error}");
}

#[test]
fn a_lacking_feature_is_named_with_the_way_round() {
    let shell = Shell::new();
    for (statement, name, advice) in [
        (
            "LOAD DATA INPATH 'a' INTO TABLE t",
            "LOAD DATA",
            "INSERT INTO",
        ),
        ("ADD JAR /opt/a.jar", "ADD JAR", "CREATE FUNCTION"),
        (
            "RESTORE t TO VERSION AS OF 3",
            "RESTORE",
            "INSERT OVERWRITE",
        ),
        (
            "SELECT reflect('a.B', 'c')",
            "the function reflect",
            "no JVM",
        ),
        ("BEGIN SELECT 1; END", "BEGIN", "no SQL scripting"),
        (
            "INSERT OVERWRITE DIRECTORY 'a' SELECT 1",
            "INSERT OVERWRITE DIRECTORY",
            "COPY",
        ),
        (
            "CREATE TABLE t (n INT) CLUSTER BY (n)",
            "CLUSTER BY",
            "leave it out",
        ),
    ] {
        let error = shell.error(&format!("fatwood sql \"{statement}\""));
        assert!(
            error.starts_with(&format!("error: not supported: {name} at line 1")),
            "{error}"
        );
        assert!(error.contains(advice), "{error}");
    }

    let error = shell.error("fatwood sql \"CREATE TABLE t AS SELECT 1 CLUSTER BY )\"");
    assert!(error.starts_with("error: syntax error"), "{error}");
}

#[test]
fn the_ways_round_update_delete_and_merge_work() {
    let script = "CREATE TABLE t AS SELECT * FROM VALUES (1, 'a'), (2, 'b'), (3, NULL) v(key, c); \
        CREATE TEMP VIEW changes AS VALUES (2, 'y'), (4, 'z') AS v(key, c); \
        INSERT OVERWRITE t SELECT * REPLACE (if(key = 1, 'x', c) AS c) FROM t; \
        INSERT OVERWRITE t SELECT * FROM changes UNION ALL SELECT * FROM t LEFT ANTI JOIN changes USING (key); \
        INSERT OVERWRITE t SELECT * FROM t WHERE (c = 'z') IS NOT TRUE; \
        FROM t ORDER BY key";
    assert_eq!(Shell::new().rows(script, "--warehouse house"), "1,x 2,y 3,");
}

#[test]
fn each_write_tells_its_rows_and_files() {
    let shell = Shell::new();
    for (command, told) in [
        (
            "sql 'FROM range(100000)' -o a.parquet",
            "100,000 rows in 1 file to a.parquet",
        ),
        (
            "sql 'FROM range(5)' -o b.parquet",
            "5 rows in 1 file to b.parquet",
        ),
        (
            "sql 'FROM range(0)' -o a.json",
            "0 rows in 1 file to a.json",
        ),
        (
            "run a.parquet then head -n 1 -o a.csv",
            "1 row in 1 file to a.csv",
        ),
        (
            "sql \"COPY (SELECT id, id % 3 AS k FROM range(0, 9, 1, 1)) TO 'out' (PARTITION_BY k)\"",
            "9 rows in 3 files to out/",
        ),
        (
            "sql 'CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2)' --warehouse house",
            "2 rows in 1 file to the table t",
        ),
    ] {
        let outcome = shell.run(&format!("fatwood {command}"));
        assert_eq!(outcome.stderr, format!("wrote {told}\n"));
    }
}

#[test]
fn a_map_is_printed_as_json_whatever_its_keys() {
    let shell = Shell::new();
    let query = "SELECT array(map(1, 'a', 2, NULL), NULL) AS a, map(DATE '2026-03-05', map(array('x'), 1.5)) AS m";
    assert_eq!(
        shell.output(&format!("fatwood sql \"{query}\" --format jsonl")),
        r#"{"a":[{"1":"a","2":null},null],"m":{"2026-03-05":{"[\"x\"]":1.5}}}"#.to_owned() + "\n"
    );
    assert_eq!(shell.rows("SELECT map(1, 2)", ""), r#""{""1"":2}""#);
}
