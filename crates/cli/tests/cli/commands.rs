//! Each command and option.

use crate::shell::Shell;

#[test]
fn each_output_format() {
    let shell = Shell::new();
    let query = "fatwood sql \"SELECT 'a|b' AS t, 1.50 AS n, NULL AS z, DATE '2026-01-02' AS d\"";
    let json = r#"{"t":"a|b","n":1.50,"z":null,"d":"2026-01-02"}"#;
    for (format, expected) in [
        ("", "t,n,z,d\na|b,1.50,,2026-01-02\n"),
        ("--format tsv", "t\tn\tz\td\na|b\t1.50\t\t2026-01-02\n"),
        ("--format jsonl", &format!("{json}\n")),
        ("--format json", &format!("[{json}]\n")),
        ("--format markdown", "| t | n | z | d |\n| --- | ---: | --- | --- |\n| a\\|b | 1.50 | NULL | 2026-01-02 |\n"),
    ] {
        assert_eq!(shell.output(&format!("{query} {format}")), expected);
    }
}

#[test]
fn named_tables_options_and_scripts() {
    let shell = Shell::new();
    shell.write("codes.dat", "1:oak\n2:elm\n");
    shell.write(
        "report.sql",
        "\u{feff}-- two answers\r\nSELECT max(_c1) AS w FROM Codes;\r\nSELECT count(*) AS n FROM t;",
    );
    let tables = "--table codes=codes.dat --table t=samples/trips.csv --input-format csv --option codes.delimiter=:";
    assert_eq!(shell.output(&format!("fatwood sql {tables} -f report.sql")), "w\noak\nn\n9\n");
}

#[test]
fn engine_options_reach_the_stages() {
    let shell = Shell::new();
    let line = "fatwood sql \"SELECT city, count(*) FROM 'samples/*.csv' GROUP BY city\" \
                --master 'local[3]' --memory 64MB --local-dir scratch --split-size 50 --partitions 4";
    let stats = shell.run(&format!("{line} --stats")).stderr;
    let tasks: Vec<_> = stats.lines().skip(1).take(2).map(|row| row.split_whitespace().nth(1).unwrap()).collect();
    assert_eq!(tasks, ["5", "4"], "{stats}");
    assert_eq!(shell.output("ls -A scratch"), "");
    assert!(shell.output(&format!("{line} --explain")).contains("result stage: 4 tasks"));
}

#[test]
fn schema_splits_and_formats() {
    let shell = Shell::new();
    assert!(
        shell.output("fatwood schema samples").starts_with("kind,name,value\ncolumn,day,DATE\ncolumn,city,STRING\n")
    );
    assert_eq!(shell.output("fatwood splits samples/trips.csv --split-size 100").lines().count(), 4);
    assert!(shell.output("fatwood formats").contains("csv,read,delimiter,"));
}

#[test]
fn rows_stream_in_order_and_a_closed_pipe_is_no_failure() {
    let shell = Shell::new();
    shell.output("(echo n; seq 300000) > n.csv");
    shell.output("fatwood sql \"SELECT * FROM 'n.csv'\" --split-size 100kB | cmp - n.csv");
    let endless = shell.run("fatwood sql \"SELECT a.n FROM 'n.csv' a\" --split-size 100kB | head -2");
    assert_eq!((endless.code, &*endless.stdout, &*endless.stderr), (Some(0), "n\n1\n", ""));
}

#[test]
fn an_interrupt_leaves_nothing() {
    let shell = Shell::new();
    let before = shell.listing();
    let script = "set -m
        fatwood sql 'SELECT * FROM range(9000000000) ORDER BY 1 DESC' --memory 1MB -o out.csv & job=$!
        until ls tmp/*/blocks-* > /dev/null 2>&1; do kill -0 $job; sleep 0.02; done
        kill -INT $job; wait $job";
    assert_eq!(shell.run(script).code, Some(130));
    assert_eq!(shell.listing(), before);
}
