//! Variants in files and on the screen. `variants.slt` has their functions.

use crate::shell::Shell;

const QUERY: &str = r#"SELECT v, array(v) AS several
    FROM (SELECT parse_json(t) AS v FROM VALUES ('{"b": [1, 1e999], "a": "x"}'), ('"oak"'), (NULL) texts(t))"#;

const LINES: &str = r#"{"v":{"a":"x","b":[1,"Infinity"]},"several":[{"a":"x","b":[1,"Infinity"]}]}
{"v":"oak","several":["oak"]}
{"v":null,"several":[null]}
"#;

#[test]
fn a_variant_is_written_as_json_and_is_kept_by_the_formats_that_have_types() {
    let shell = Shell::new();
    shell.write("query.sql", QUERY);
    assert_eq!(
        shell.output("fatwood sql --format jsonl < query.sql"),
        LINES
    );
    let table = shell.output("fatwood sql --format markdown < query.sql");
    assert!(table.contains(r#"{"a":"x","b":"#), "{table}");

    for file in ["kept.parquet", "kept.arrow", "kept.jsonl"] {
        shell.output(&format!("fatwood sql -o {file} < query.sql"));
        let schema = "--schema 'v VARIANT, several ARRAY<VARIANT>'";
        let read = |columns: &str| {
            shell.output(&format!(
                "fatwood sql \"SELECT {columns} FROM '{file}'\" {schema} --format jsonl"
            ))
        };
        assert_eq!(read("*"), LINES, "{file}");
        assert!(
            read("v:b[0]::INT AS n").starts_with("{\"n\":1}\n"),
            "{file}"
        );
    }
}

#[test]
fn a_variant_that_nests_too_deeply_is_refused() {
    let shell = Shell::new();
    let nested = |depth: usize| format!("parse_json(repeat('[', {depth}) || repeat(']', {depth}))");
    assert_eq!(
        shell.rows(&format!("SELECT length({})", nested(128)), ""),
        "256"
    );
    for value in [
        nested(129),
        format!("CAST(array({}) AS VARIANT)", nested(128)),
    ] {
        let error = shell.error(&format!("fatwood sql \"SELECT {value}\""));
        assert!(error.contains("nests at most 128"), "{error}");
    }
}
