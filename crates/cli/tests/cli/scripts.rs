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
