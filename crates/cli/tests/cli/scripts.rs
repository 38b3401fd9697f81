//! Scripts from `spark-sql`: their variables, and a reader that closes the pipe.

use crate::shell::Shell;

#[test]
fn variables_come_from_flags_from_set_and_from_the_environment() {
    let shell = Shell::new();
    shell.write(
        "job.sql",
        "SET least = ${n} + 1;\nSELECT '${Day}' AS a, ${least} AS b, '${env:WOOD}' AS c, :p AS d",
    );
    let printed = shell.output(
        "WOOD=oak fatwood sql -f job.sql --define \"Day=o'clock\" --hivevar n=1 --param 'p=${n}'",
    );
    assert_eq!(printed, "a,b,c,d\no'clock,2,oak,${n}\n");
}

#[test]
fn an_unset_variable_stops_the_script_before_it_writes() {
    let shell = Shell::new();
    shell.rows("CREATE TABLE t AS SELECT 'a' AS day", "--warehouse house");
    shell.write(
        "job.sql",
        "INSERT OVERWRITE t\nSELECT * FROM t WHERE day = '${day}'",
    );
    let error = shell.error("fatwood sql -f job.sql --warehouse house --param day=a -d days=a");
    assert!(
        error.contains("job.sql: line 2: the variable day is not set") && error.contains("days"),
        "{error}"
    );
    assert_eq!(shell.rows("SELECT * FROM t", "--warehouse house"), "a");
}

#[test]
fn data_and_stored_views_are_never_substituted() {
    let shell = Shell::new();
    shell.write("a.csv", "text\n${v}\n");
    shell.write(
        "view.sql",
        r"CREATE VIEW w AS SELECT '\${v}' AS kept, '${v}' AS made, text FROM 'a.csv'",
    );
    shell.output("fatwood sql -f view.sql --warehouse house -d 'v=${u}'");
    assert_eq!(
        shell.rows("SELECT * FROM w", "--warehouse house -d v=1 -d u=2"),
        "${v},${u},${v}"
    );
}

#[test]
fn a_closed_pipe_ends_the_printing_and_not_the_script() {
    let shell = Shell::new();
    let script = |rest: &str| {
        format!("fatwood sql \"SELECT * FROM range(1000000); {rest}\" --warehouse house | head -1")
    };
    shell.output(&script(
        "SELECT 1; EXPLAIN SELECT 1; CREATE TABLE t AS SELECT 1 AS n",
    ));
    assert!(
        shell
            .error(&script("SELECT assert_true(n = 2) FROM t; DROP TABLE t"))
            .contains("error")
    );
    assert_eq!(shell.rows("SELECT * FROM t", "--warehouse house"), "1");
}

#[test]
fn a_failure_shows_its_statement_and_its_line() {
    let shell = Shell::new();
    let first = "-- Nightly.\nCREATE TEMP VIEW v AS SELECT 0 AS n;\n\n";
    for (second, expected) in [
        (
            "SELECT n,\n  1 + nn FROM v",
            "in statement 2 of job.sql, which starts at line 4:\n    5 |   1 + nn FROM v\n      |       ^^\n",
        ),
        (
            "/* Late. */ SELECT 1 / n\nFROM v",
            "in statement 2 of job.sql, which starts at line 4:\n    4 | /* Late. */ SELECT 1 / n\n      |                    ^^^^^\n",
        ),
        (
            "SELECT (1 FROM v",
            "\n    4 | SELECT (1 FROM v\n      |           ^^^^\n",
        ),
    ] {
        shell.write("job.sql", format!("{first}{second}"));
        let error = shell.error("fatwood sql -f job.sql");
        assert!(error.ends_with(expected), "{error}");
    }
}

#[test]
fn one_flag_gives_sparks_habits() {
    let shell = Shell::new();
    shell.write(
        "job.sql",
        r#"SELECT "oak", count(*), round(sum(id + 1) / 2), current_timezone() FROM range(2)"#,
    );
    assert!(shell.error("fatwood sql -f job.sql").contains("--spark"));
    assert_eq!(
        shell.output("TZ=Asia/Tokyo fatwood sql -f job.sql --spark"),
        "oak,count(1),\"round((sum((id + 1)) / 2), 0)\",current_timezone()\noak,2,2.0,Asia/Tokyo\n"
    );
}

#[test]
fn settings_that_tune_spark_get_one_notice_and_those_that_change_answers_an_error() {
    let shell = Shell::new();
    let script = "SET spark.executor.memory=4g; SET spark.sql.adaptive.enabled=true; \
                  SET spark.sql.ansi.enabled=true; SELECT 1 AS n";
    assert_eq!(
        shell.output(&format!("fatwood sql '{script}' 2>&1")),
        "warning: the settings that only tune Spark or its JVM have no effect here\nn\n1\n"
    );
    let error = shell.error("fatwood sql 'SET spark.sql.ansi.enabled=false'");
    assert!(
        error.contains("always follows spark.sql.ansi.enabled=true"),
        "{error}"
    );
}

#[test]
fn a_table_of_a_random_function_is_computed_once() {
    let script = "CREATE TEMPORARY FUNCTION draw() RETURN rand(); \
                  WITH w AS (SELECT draw() AS v) SELECT a.v = b.v FROM w a, w b";
    assert_eq!(Shell::new().rows(script, ""), "true");
}
