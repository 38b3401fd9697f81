//! Partitions are compared by value, in their column's type.

use crate::shell::Shell;

/// A command that replaces the partition of `value` in `out/` with the row `id`.
fn put(id: u32, value: &str, more: &str) -> String {
    format!(
        "fatwood sql \"SELECT {id} AS id, {value} AS k\" -o out/ --partition-by k \
         --overwrite-partitions {more}"
    )
}

/// A folder with a CSV part for each of these partitions, whose one row has the id 0.
fn with_partitions(names: &[&str]) -> Shell {
    let shell = Shell::new();
    for name in names {
        shell.write(&format!("out/{name}/part-00000.csv"), "id\n0\n");
    }
    shell
}

#[test]
fn a_partition_is_replaced_however_it_is_spelled() {
    for (names, value) in [
        (&["k=1.0", "k=1.5"][..], "1"),
        (&["k=1", "k=2"], "1.0D"),
        (&["k=1.50", "k=2.25"], "1.5"),
        (&["k=1.0E10", "k=1.5"], "1e10"),
        (&["k=1", "k=1.0", "k=2.5"], "1"),
        (
            &["k=2024-01-31T01%3A00%3A00Z", "k=2024-01-31T02%3A00%3A00Z"],
            "TIMESTAMP '2024-01-31 01:00:00'",
        ),
        (
            &[
                "k=2024-01-31T02%3A00%3A00+01%3A00",
                "k=2024-01-31 02%3A00%3A00",
            ],
            "TIMESTAMP '2024-01-31 01:00:00'",
        ),
        (
            &[
                "k=2024-01-31%2001%3A00%3A00.500000",
                "k=2024-01-31 01:00:00",
            ],
            "TIMESTAMP_NTZ '2024-01-31 01:00:00.5'",
        ),
        (&["k=S%C3%A3o%20Paulo", "k=Oslo"], "'São Paulo'"),
        (&["K=Oslo", "K=oslo"], "'Oslo'"),
        (&["k=1.10", "k=1.1"], "'1.10'"),
        (&["k=NULL", "k=1"], "CAST(NULL AS INT)"),
    ] {
        let shell = with_partitions(names);
        shell.output(&put(1, value, "--format csv"));
        assert_eq!(
            shell.rows("SELECT id FROM 'out' ORDER BY 1", ""),
            "0 1",
            "{value} in {names:?}"
        );
        assert_eq!(
            shell.rows(&format!("SELECT id FROM 'out' WHERE k <=> {value}"), ""),
            "1",
            "{value} in {names:?}"
        );
    }
}

#[test]
fn types_that_disagree_on_a_match_are_refused() {
    for (names, value) in [
        (&["k=1.0", "k=1.5"][..], "'1'"),
        (&["k=01", "k=02"], "1"),
        (&["k=1.0", "k=other"], "1"),
    ] {
        let shell = with_partitions(names);
        let before = shell.listing();
        assert!(
            shell
                .error(&put(1, value, "--format csv"))
                .contains("may or may not be the partition")
        );
        assert_eq!(shell.listing(), before);
    }
}

#[test]
fn a_time_that_spark_may_have_spelled_in_the_sessions_zone_is_refused() {
    let shell = with_partitions(&["k=2024-01-31 10%3A00%3A00"]);
    let error = shell.error(&put(
        1,
        "TIMESTAMP '2024-01-31 10:00:00'",
        "--format csv --set time_zone=Europe/Oslo",
    ));
    assert!(error.contains("may be in UTC or in Europe/Oslo"), "{error}");
}

#[test]
fn text_that_looks_like_a_number_stays_text_in_parquet() {
    let shell = Shell::new();
    shell.output(&put(1, "'1.10'", ""));
    assert_eq!(shell.rows("SELECT k FROM 'out'", ""), "1.10");
    shell.output(&format!(
        "{}; {}",
        put(2, "'1.1'", ""),
        put(3, "'1.10'", "")
    ));
    assert_eq!(
        shell.rows("SELECT * FROM 'out' ORDER BY id", ""),
        "2,1.1 3,1.10"
    );
}

#[test]
fn an_instant_has_one_partition_in_every_zone() {
    let shell = Shell::new();
    let at = |hour: u32| format!("TIMESTAMP '2024-01-31 0{hour}:00:00.5'");
    shell.output(&put(1, &at(1), ""));
    assert_eq!(
        shell.output("ls out | grep k="),
        "k=2024-01-31 01%3A00%3A00.5\n"
    );
    assert_eq!(
        shell.rows("SELECT hour(k) FROM 'out'", "--set time_zone=Europe/Oslo"),
        "2"
    );
    shell.output(
        &[
            put(2, &at(2), "--set time_zone=Europe/Oslo"),
            put(3, &at(3), "--set time_zone=Europe/Oslo"),
        ]
        .join(";"),
    );
    assert_eq!(
        shell.rows("SELECT id, hour(k) FROM 'out' ORDER BY 1", ""),
        "2,1 3,2"
    );
}

#[test]
fn a_named_partition_of_a_table_is_replaced_in_any_type() {
    for (data_type, first, second) in [
        (
            "TIMESTAMP",
            "TIMESTAMP '2024-01-31 01:00:00'",
            "'2024-01-31T02:00:00+01:00'",
        ),
        ("DOUBLE", "1e10", "10000000000"),
        ("DOUBLE", "double('-inf')", "'-Infinity'"),
        ("DECIMAL(5,2)", "1.5", "'1.50'"),
        ("DATE", "DATE '2024-01-31'", "'2024-1-31'"),
        ("STRING", "'null'", "'null'"),
        ("INT", "NULL", "NULL"),
    ] {
        let script = format!(
            "CREATE TABLE t (id INT, k {data_type}) PARTITIONED BY (k); \
             INSERT INTO t VALUES (1, {first}); \
             INSERT OVERWRITE t PARTITION (K = {second}) VALUES (2); \
             SELECT id, k <=> {first} FROM t"
        );
        assert_eq!(
            Shell::new().rows(&script, "--warehouse house"),
            "2,true",
            "{data_type}"
        );
    }
}

#[test]
fn a_dynamic_overwrite_replaces_only_the_partitions_that_get_rows() {
    let shell = Shell::new();
    let after = |script: &str| {
        let script = format!(
            "SET spark.sql.sources.partitionOverwriteMode=DYNAMIC; {script}; \
             SELECT id FROM t ORDER BY 1"
        );
        shell.rows(&script, "--warehouse house")
    };
    let create = "CREATE TABLE t PARTITIONED BY (a, b) AS SELECT id, id DIV 2 AS a, id % 2 AS b \
                  FROM range(6)";
    assert_eq!(
        after(&format!("{create}; INSERT OVERWRITE t VALUES (10, 0, 0)")),
        "1 2 3 4 5 10"
    );
    assert_eq!(
        after("INSERT OVERWRITE t PARTITION (a = 1, b) VALUES (13, 1)"),
        "1 2 4 5 10 13"
    );
    assert_eq!(
        after("INSERT OVERWRITE t SELECT * FROM t WHERE false"),
        "1 2 4 5 10 13"
    );
    assert_eq!(
        after("INSERT OVERWRITE t PARTITION (a = 2, b = 0) SELECT 1 WHERE false"),
        "1 2 5 10 13"
    );
    assert_eq!(
        after(
            "SET partition_overwrite_mode=static; \
             INSERT OVERWRITE t PARTITION (a = 1, b) VALUES (14, 0)"
        ),
        "1 5 10 14"
    );
    assert_eq!(after("TRUNCATE TABLE t"), "");

    let write = |key: &str, more: &str| {
        format!(
            "fatwood sql \"SELECT 1 AS n, '{key}' AS k\" -o out/ --partition-by k \
             --overwrite {more}"
        )
    };
    shell.output(&write("a", ""));
    shell.output(&write(
        "b",
        "--output-option partitionOverwriteMode=dynamic",
    ));
    shell.output(&write("c", "--set partition_overwrite_mode=dynamic"));
    assert_eq!(shell.rows("SELECT k FROM 'out' ORDER BY 1", ""), "a b c");
}
