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
        (
            "--format markdown",
            "| t | n | z | d |\n| --- | ---: | --- | --- |\n| a\\|b | 1.50 | NULL | 2026-01-02 |\n",
        ),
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
        "\u{feff}-- two answers\r\n\
         SELECT max(_c1) AS w FROM Codes;\r\n\
         SELECT count(*) AS n FROM t;",
    );
    let tables = "--table codes=codes.dat --table t=samples/trips.csv --input-format csv \
                  --option codes.delimiter=:";
    assert_eq!(
        shell.output(&format!("fatwood sql {tables} -f report.sql")),
        "w\noak\nn\n9\n"
    );
}

#[test]
fn engine_options_reach_the_stages() {
    let shell = Shell::new();
    let line = "fatwood sql \"SELECT city, count(*) FROM 'samples/*.csv' GROUP BY city\" \
                --master 'local[3]' --split-size 50 --partitions 4";
    let stats = shell.run(&format!("{line} --stats")).stderr;
    let table = stats
        .lines()
        .skip_while(|line| !line.starts_with("stage  tasks"));
    let tasks: Vec<_> = table
        .skip(1)
        .take(2)
        .map(|row| row.split_whitespace().nth(1).unwrap())
        .collect();
    assert_eq!(tasks, ["5", "4"], "{stats}");

    // The folder is made by the first spill, and nothing is left in it.
    shell.output(
        "fatwood sql 'SELECT count(DISTINCT id) FROM range(200000)' \
         --memory 1MB --local-dir scratch",
    );
    assert_eq!(shell.output("ls -A scratch"), "");
    assert!(
        shell
            .output(&format!("{line} --explain"))
            .contains("result stage: 4 tasks")
    );
}

#[test]
fn schema_splits_and_formats() {
    let shell = Shell::new();
    assert!(
        shell
            .output("fatwood schema samples")
            .starts_with("kind,name,value\ncolumn,day,DATE\ncolumn,city,STRING\n")
    );
    assert_eq!(
        shell
            .output("fatwood splits samples/trips.csv --split-size 100")
            .lines()
            .count(),
        4
    );
    assert!(
        shell
            .output("fatwood formats")
            .contains("csv,read,delimiter,")
    );
}

#[test]
fn rows_stream_in_order_and_a_closed_pipe_is_no_failure() {
    let shell = Shell::new();
    shell.output("(echo n; seq 300000) > n.csv");
    shell.output("fatwood sql \"SELECT * FROM 'n.csv'\" --split-size 100kB | cmp - n.csv");
    let endless =
        shell.run("fatwood sql \"SELECT a.n FROM 'n.csv' a\" --split-size 100kB | head -2");
    assert_eq!(endless.code, Some(0), "{endless:?}");
    assert_eq!(endless.stdout, "n\n1\n");
    assert_eq!(endless.stderr, "");
}

#[test]
fn a_table_has_types_aligned_numbers_and_no_control_characters() {
    let shell = Shell::new();
    shell.write(
        "a.jsonl",
        "{\"name\":\"日本\\u001b[2J\",\"kg\":1200.5}\n{\"name\":null,\"kg\":0.25}\n",
    );
    let expected = r"┌───────────────┬─────────┐
│ name          │      kg │
│ string        │  double │
├───────────────┼─────────┤
│ 日本\u{1b}[2J │ 1200.5  │
│ NULL          │    0.25 │
└───────────────┴─────────┘
2 rows
";
    assert_eq!(shell.output("fatwood run a.jsonl --format table"), expected);
}

#[test]
fn csv_for_spreadsheets_runs_no_formula_and_loses_no_digit() {
    let shell = Shell::new();
    let query = "fatwood sql \"SELECT '=1+1' AS \\`@a\\`, ' -x' AS b, -1.5 AS c, '007' AS d, \
                 1234567890123456789 AS e, 'é;\\\"' AS f, NULL AS g, \
                 TIMESTAMP '2026-01-02 03:04:05' AS h\" --format excel-csv";
    let header = "\u{feff}\"'@a\",\"b\",\"c\",\"d\",\"e\",\"f\",\"g\",\"h\"\r\n";
    let row = r#""'=1+1","' -x",-1.5,"'007","'1234567890123456789","é;""",,"2026-01-02 03:04:05""#;
    assert_eq!(shell.output(query), format!("{header}{row}\r\n"));
    assert!(
        shell
            .output(&format!("{query} --output-option 'delimiter=;'"))
            .contains(";-1,5;")
    );
}

#[test]
fn nested_values_are_json_in_csv() {
    let query = "SELECT array('a', NULL) AS l, named_struct('x', 1) AS s";
    assert_eq!(
        Shell::new().rows(query, ""),
        r#""[""a"",null]","{""x"":1}""#
    );
}

#[test]
fn repeated_operands_do_not_make_planning_exponential() {
    let shell = Shell::new();
    let steps = "then with 'km = if(km > 0, km, -km)' ".repeat(25);
    assert_eq!(
        shell.output(&format!(
            "fatwood run samples {steps} then filter 'km > 20' then count"
        )),
        "count\n1\n"
    );
    for call in ["coalesce", "nullif"] {
        let nested = (0..40).fold("tip".to_owned(), |inner, _| format!("{call}({inner}, km)"));
        assert_eq!(
            shell.rows(&format!("SELECT {nested} FROM 'samples' LIMIT 1"), ""),
            "2.5"
        );
    }
    let doubled = (0..40)
        .map(|n| format!(", a{n} + a{n} AS a{}", n + 1))
        .collect::<String>();
    assert!(
        shell
            .error(&format!(
                "fatwood sql \"SELECT km AS a0 {doubled} FROM 'samples'\""
            ))
            .contains("over 50000 parts")
    );
}

#[test]
fn statements_come_from_a_pipe() {
    assert_eq!(
        Shell::new().output("echo 'SELECT 1 AS a; SELECT :b AS b' | fatwood sql --param b=2"),
        "a\n1\nb\n2\n"
    );
}

#[test]
fn completions_and_the_man_page_know_the_verbs() {
    let shell = Shell::new();
    let complete =
        "source <(fatwood completions bash); COMP_WORDS=(fatwood run a.csv then cou); COMP_CWORD=4
        _fatwood fatwood cou then; echo ${COMPREPLY[@]}";
    assert_eq!(shell.output(complete), "count count-by\n");
    for command in ["completions zsh", "completions fish", "man"] {
        let text = shell
            .output(&format!("fatwood {command}"))
            .replace('\\', "");
        assert!(
            text.contains("count-by") && text.contains("event-log"),
            "{command}"
        );
    }
}
