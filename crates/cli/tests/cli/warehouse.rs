//! Tables and views outlast a process, however it ends, and several may write at once.

use std::{fs, thread, time::Instant};

use crate::{shell::Shell, stores::with_s3};

#[test]
fn tables_and_views_last_on_a_disk_and_in_a_store() {
    let (shell, _server) = with_s3(false);
    for place in ["house", "s3://bucket/house"] {
        let rows = |sql: &str| shell.rows(sql, &format!("--warehouse {place}"));
        rows(
            "CREATE TABLE Trips PARTITIONED BY (city) AS SELECT city, km FROM 'samples'; \
             CREATE TABLE gone (n INT)",
        );
        rows(
            "CREATE VIEW long AS SELECT city FROM trips WHERE km > 20; \
             INSERT INTO trips VALUES (30, 'Lima'); DROP TABLE gone",
        );
        rows("ANALYZE TABLE trips COMPUTE STATISTICS");
        assert_eq!(rows("SELECT * FROM long ORDER BY 1"), "Lima Nairobi");
        assert_eq!(rows("SHOW TABLES"), "long,view trips,managed table");
        assert_eq!(rows("SHOW PARTITIONS trips"), "Lima Lisbon Nairobi Oslo");
        let described = rows("DESCRIBE EXTENDED trips");
        assert!(
            described.starts_with("km,DOUBLE city,STRING") && described.contains("10 rows"),
            "{described}"
        );
    }
    assert_eq!(shell.output("find house s3 -type f -path '*/gone-*'"), "");
    assert_eq!(
        shell.output(
            "mv house moved; cd tmp; fatwood sql 'SELECT count(*) AS n FROM long' \
             --warehouse ../moved"
        ),
        "n\n2\n"
    );
}

#[test]
fn an_insertion_by_name_matches_the_fields_of_structs_by_name_too() {
    let script = "CREATE TABLE t (a STRUCT<x: INT, y: INT>); \
                  INSERT INTO t BY NAME SELECT named_struct('y', 1, 'x', 2) AS a; SELECT a.x, a.y FROM t";
    assert_eq!(Shell::new().rows(script, "--warehouse house"), "2,1");
}

#[test]
fn dropping_an_external_table_leaves_its_files() {
    let shell = Shell::new();
    shell.write("data/year=2024/a.csv", "code;n\n007;1\n");
    shell.rows(
        "CREATE TABLE t USING csv LOCATION 'data'; CREATE VIEW v AS SELECT n FROM 'data'",
        "--warehouse house",
    );
    let script = "INSERT INTO t VALUES ('08', 2, 2025); SELECT t.*, v.n FROM t JOIN v USING (n); \
                  DROP TABLE t";
    assert_eq!(
        shell.output(&format!(
            "cd tmp; fatwood sql \"{script}\" --warehouse ../house"
        )),
        "code,n,year,n_2\n007,1,2024,1\n08,2,2025,2\n"
    );
    assert_eq!(shell.rows("SELECT count(*) FROM 'data'", ""), "2");
}

#[test]
fn no_statement_deletes_the_files_that_an_external_table_names() {
    let shell = Shell::new();
    let run = |script: &str| shell.rows(script, "--warehouse house");
    shell.output("fatwood sql 'SELECT * FROM range(4)' -o data/");
    run("CREATE TABLE e LOCATION 'data'");
    assert!(
        shell
            .error("fatwood sql 'TRUNCATE TABLE e' --warehouse house")
            .contains("external")
    );
    let error = shell.error(
        "fatwood sql \"CREATE OR REPLACE TABLE e LOCATION 'data' AS SELECT 1\" --warehouse house",
    );
    assert!(error.contains("already exists"), "{error}");
    assert_eq!(
        run("CREATE OR REPLACE TABLE e AS SELECT 1; DROP TABLE e; SELECT count(*) FROM 'data'"),
        "4"
    );

    run(
        "CREATE TABLE near LOCATION 's*/*.csv'; CREATE TABLE t AS SELECT 1; DROP TABLE t; \
         DROP TABLE near",
    );
    assert_eq!(shell.output("ls -A house/tables"), "");

    for (name, spelling) in [
        ("own", "FOLDER"),
        ("glob", "./tmp/../FOLDER/*.parquet"),
        ("linked", "link"),
    ] {
        run(&format!("CREATE TABLE {name} AS SELECT * FROM range(3)"));
        let folder = shell.output(&format!(
            "ln -sfn house/tables/{name}-* link; readlink -n link"
        ));
        let replace = format!(
            "CREATE OR REPLACE TABLE {name} LOCATION '{}'",
            spelling.replace("FOLDER", &folder)
        );
        assert_eq!(run(&format!("{replace}; SELECT count(*) FROM {name}")), "3");
        assert_eq!(
            run(&format!(
                "DROP TABLE {name}; CREATE TABLE {name} (n INT); SELECT count(*) FROM '{folder}'"
            )),
            "3"
        );
    }
}

/// The statement opens its own table, and then waits on a pipe while another job inserts.
#[test]
fn a_statement_that_rewrites_its_own_table_loses_no_row_that_has_come_since() {
    for start in ["CREATE OR REPLACE TABLE t AS", "INSERT OVERWRITE t"] {
        let shell = Shell::new();
        shell.rows("CREATE TABLE t AS SELECT 1L AS n", "--warehouse house");
        let rewrite = format!(
            "fatwood sql \"{start} SELECT n FROM t UNION ALL SELECT n FROM 'pipe'\" \
             --warehouse house"
        );
        let insert = "fatwood sql 'INSERT INTO t VALUES (2)' --warehouse house";
        let error = shell.error(&format!(
            "mkfifo pipe; ({insert}; printf 'n\\n3\\n') > pipe & {rewrite} --input-format csv"
        ));
        assert!(error.contains("another job has written"), "{error}");
        assert_eq!(
            shell.rows("SELECT n FROM t ORDER BY 1", "--warehouse house"),
            "1 2"
        );
    }
}

#[test]
fn a_persons_file_in_a_managed_table_is_never_deleted() {
    let shell = Shell::new();
    shell.rows("CREATE TABLE t AS SELECT 1", "--warehouse house");
    shell.output("cd house/tables/t-*; touch part-numbers.xlsx");
    for statement in [
        "CREATE OR REPLACE TABLE t AS SELECT 2",
        "TRUNCATE TABLE t",
        "DROP TABLE t",
    ] {
        let outcome = shell.run(&format!("fatwood sql '{statement}' --warehouse house"));
        assert_eq!(outcome.code == Some(0), statement.starts_with("DROP"));
        assert!(outcome.stderr.contains("part-numbers.xlsx"), "{outcome:?}");
    }
    assert_eq!(
        shell.output("ls -A house/tables/t-*"),
        "part-numbers.xlsx\n"
    );
}

#[test]
fn a_parquet_table_holds_intervals() {
    let values = "INTERVAL '1-2' YEAR TO MONTH AS a, INTERVAL '-3' DAY AS b, \
                  array(INTERVAL '1 01:30:00' DAY TO SECOND) AS c";
    let shell = Shell::new();
    shell.rows(
        &format!("CREATE TABLE t AS SELECT {values}; INSERT INTO t SELECT * FROM t"),
        "--warehouse house",
    );
    let as_text = |rows: &str| {
        shell.rows(
            &format!("SELECT string(struct(*)) FROM {rows}"),
            "--warehouse house",
        )
    };
    let expected = as_text(&format!("(SELECT {values} FROM range(2))"));
    assert_eq!(as_text("t"), expected);
    assert_eq!(as_text("'house/tables'"), expected);
}

#[test]
fn processes_that_write_at_once_lose_nothing() {
    let shell = Shell::new();
    shell.rows(
        "CREATE TABLE t (n INT, k INT) PARTITIONED BY (k)",
        "--warehouse house",
    );
    let script: String = (0..12)
        .map(|step| {
            format!(
                "INSERT INTO t VALUES ($n, {step}); CREATE VIEW v${{n}}_{step} AS SELECT $n; \
                 CREATE TABLE IF NOT EXISTS c{step} AS SELECT $n AS n;"
            )
        })
        .collect();
    shell.output(&format!(
        "for n in 1 2 3; do fatwood sql \"{script}\" --warehouse house & jobs+=($!); done; \
         for job in ${{jobs[@]}}; do wait $job; done"
    ));
    assert_eq!(
        shell.rows(
            "SELECT count(*), sum(n), (SELECT count(*) FROM c11) FROM t",
            "--warehouse house"
        ),
        "36,72,1"
    );
    assert_eq!(
        shell.output("fatwood sql 'SHOW VIEWS' --warehouse house | wc -l; ls house/tables | wc -l"),
        "37\n13\n"
    );
}

#[test]
fn a_killed_script_leaves_each_statement_done_or_undone() {
    const POINTS: u32 = 12;
    let shell = Shell::new();
    let script = "exec fatwood sql 'CREATE OR REPLACE TABLE t AS SELECT id FROM range(5); \
                  INSERT INTO t SELECT id FROM range(2); \
                  INSERT OVERWRITE t SELECT id FROM range(3)' --warehouse house";
    let started = Instant::now();
    shell.output(script);
    let duration = started.elapsed();
    for point in 1..=POINTS {
        let mut job = shell.command(script).spawn().unwrap();
        thread::sleep(duration * point / POINTS);
        job.kill().unwrap();
        job.wait().unwrap();
        let count = shell.rows("SELECT count(*) FROM t", "--warehouse house");
        assert!(["3", "5", "7"].contains(&count.as_str()), "{count}");
    }
}

/// A copy of the warehouse that the first release wrote, in `house`. It must open for ever, so the
/// fixture never changes.
fn version_1() -> Shell {
    let shell = Shell::new();
    shell.output(concat!(
        "cp -R '",
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/warehouse-1/.' ."
    ));
    for change in fs::read_dir(shell.path().join("house/_catalog")).unwrap() {
        let path = change.unwrap().path();
        let json = fs::read_to_string(&path)
            .unwrap()
            .replace("@FOLDER@", shell.path().to_str().unwrap());
        fs::write(path, json).unwrap();
    }
    shell
}

#[test]
fn a_warehouse_of_version_1_is_read_and_written() {
    let shell = version_1();
    let lines = |sql: &str| {
        shell.output(&format!(
            "cd tmp; fatwood sql \"{sql}\" --warehouse ../house"
        ))
    };
    assert_eq!(
        lines("SHOW TABLES"),
        "name,kind\ncalendar,managed table\nevery,managed table\nnamed,view\nspelled,view\n\
         trees,external table\n"
    );
    let types = "struct<flag:boolean,tiny:tinyint,small:smallint,whole:int,big:bigint,\
                 single:float,wide:double,exact:decimal(9,2),Odd `name:string,bytes:binary,\
                 day:date,clock:time(6),instant:timestamp,local:timestamp_ntz,\
                 months:interval year to month,days:interval day,span:interval day to second,\
                 nothing:void,list:array<int>,pairs:map<string,double>,\
                 parts:struct<n:int,a b:array<string>>,city:string,year:int>";
    assert_eq!(
        lines("SELECT typeof(struct(*)) AS t FROM every LIMIT 1"),
        format!("t\n\"{types}\"\n")
    );
    let values = "{true, -1, 2, 3, 4000000000, 0.5, 1.0E-9, 1234567.89, å, 2024-02-29, \
                  12:34:56.789, 2024-02-29 12:00:00.000001, 2024-02-29 13:00:00, \
                  INTERVAL '1-2' YEAR TO MONTH, INTERVAL '3' DAY, \
                  INTERVAL '0 01:30:00' DAY TO SECOND, \
                  null, [1, null], {k -> 1.5}, {1, [x]}, a/b, 2024}";
    assert_eq!(
        lines(
            "SELECT string(struct(*)) AS v \
             FROM (SELECT * EXCEPT (bytes) FROM every WHERE city = 'a/b')"
        ),
        format!("v\n\"{values}\"\n")
    );
    assert_eq!(
        lines("SELECT whole, hex(bytes) AS b, year FROM every ORDER BY 1"),
        "whole,b,year\n3,00FF,2024\n4,,\n"
    );
    assert_eq!(
        lines("SELECT typeof(span) AS t FROM calendar"),
        "t\ninterval\n"
    );
    assert!(
        lines("DESCRIBE EXTENDED every")
            .ends_with("\"city, year\"\n\"# statistics\",\"2 rows, 15651 bytes\"\n")
    );
    assert_eq!(
        lines("SELECT * FROM trees"),
        "code,wood,height\n007,oak,\n08,elm,2.5\n"
    );
    assert_eq!(lines("SELECT * FROM named"), "wood,twice\noak,\nelm,5.0\n");
    assert_eq!(
        lines("SELECT * FROM spelled LIMIT 1"),
        "wood,'x',7 DIV 2,CAST(1 + 1 AS string),\"SUBSTR(wood, 1, 1)\",\
         \"if(wood = 'oak', 1, 0)\"\n\
         oak,x,3,2,o,1\n"
    );
    lines("INSERT INTO every (whole, city, year) VALUES (5, 'Oslo', 2025); DROP VIEW named");
    assert_eq!(
        lines("SELECT sum(whole) AS n FROM every; SHOW VIEWS"),
        "n\n12\nname,kind\nspelled,view\n"
    );
}

#[test]
fn the_functions_of_a_catalog_of_version_2_are_called_and_are_no_tables() {
    let shell = Shell::new();
    let change = include_str!("../fixtures/catalog-2.json");
    shell.write("house/_catalog/000000000000.json", change);
    let lines = |sql: &str| shell.output(&format!("fatwood sql '{sql}' --warehouse house"));
    assert_eq!(
        lines("SELECT gross(max(n)) AS v FROM up_to(3); SHOW TABLES"),
        "v\n8 kr\nname,kind\n"
    );

    // Only a change that version 1 cannot hold needs version 2.
    lines("CREATE VIEW v AS SELECT 1; CREATE FUNCTION one() RETURN 1");
    assert_eq!(
        shell.output("grep -h fatwood.: house/_catalog/*[12].json"),
        "  \"fatwood\": 1,\n  \"fatwood\": 2,\n"
    );
}

#[test]
fn a_newer_warehouse_is_neither_read_nor_changed() {
    let shell = version_1();
    shell.write(
        "house/_catalog/000000000008.json",
        r#"{"fatwood":3,"entries":["anything"]}"#,
    );
    let before = shell.output("find house | sort");
    for sql in [
        "SELECT * FROM every",
        "CREATE TABLE t (n INT)",
        "INSERT INTO calendar VALUES (NULL)",
        "DROP TABLE every",
    ] {
        let error = shell.error(&format!("fatwood sql '{sql}' --warehouse house"));
        assert!(
            error.contains("000000000008.json") && error.contains("version 3; upgrade fatwood"),
            "{error}"
        );
    }
    assert_eq!(shell.output("find house | sort"), before);
}

#[test]
fn a_stored_view_keeps_its_names_however_its_items_are_printed() {
    let shell = Shell::new();
    let view = concat!(
        r#"{"sql":"SELECT id + 1, *, id - 1 FROM range(1)","selected":["id+1","id","id-1"],"#,
        r#""columns":[],"double_quotes":"names","folder":"/"}"#
    );
    shell.write(
        "house/_catalog/000000000000.json",
        format!(r#"{{"fatwood":1,"id":1,"entries":{{"v":{{"view":{view}}}}}}}"#),
    );
    assert_eq!(
        shell.output("fatwood sql 'SELECT * FROM v' --warehouse house"),
        "id+1,id,id-1\n1,0,-1\n"
    );
}

/// This is version 1 of the catalog, as it is stored.
#[test]
fn a_stored_catalog_opens_and_a_newer_one_is_refused() {
    let shell = Shell::new();
    let table = concat!(
        r#"{"table":{"schema":"n INT","partition_by":[],"format":"csv","options":{},"#,
        r#""location":"tables/t-1","is_managed":true,"statistics":{"rows":1,"bytes":4}}}"#
    );
    let view = concat!(
        r#"{"view":{"sql":"SELECT n, \"x\" FROM t","selected":["n","'x'"],"#,
        r#""columns":["a","b"],"double_quotes":"text","folder":"/"}}"#
    );
    shell.write("house/tables/t-1/part-0.csv", "n\n7\n");
    shell.write(
        "house/_catalog/000000000064.json",
        format!(r#"{{"fatwood":1,"id":1,"entries":{{"t":{table},"old":{view}}}}}"#),
    );
    shell.write(
        "house/_catalog/000000000065.json",
        format!(r#"{{"fatwood":1,"id":2,"entries":{{"old":null,"v":{view}}}}}"#),
    );
    assert_eq!(
        shell.output("fatwood sql 'SELECT * FROM v; SHOW VIEWS' --warehouse house"),
        "a,b\n7,x\nname,kind\nv,view\n"
    );
    shell.write("house/_catalog/000000000066.json", r#"{"fatwood":3}"#);
    assert!(
        shell
            .error("fatwood sql 'SHOW TABLES' --warehouse house")
            .contains("upgrade fatwood")
    );
}

#[test]
fn a_long_log_is_read_from_its_last_whole_entry() {
    let shell = Shell::new();
    let script: String = (0..70)
        .map(|n| format!("CREATE VIEW v{n} AS SELECT {n};"))
        .collect();
    shell.rows(&script, "--warehouse house");
    assert_eq!(
        shell.output(
            "rm house/_catalog/0000000000[0-5]*; fatwood sql 'SHOW VIEWS' --warehouse house | wc -l"
        ),
        "71\n"
    );
}

#[test]
fn parameters_settings_and_a_missing_warehouse() {
    let shell = Shell::new();
    assert_eq!(
        shell.rows(
            "SELECT :name, count(*) FROM 'samples' WHERE km > :km LIMIT :km",
            "--param km=20 --param \"name=o'k\""
        ),
        "o'k,1"
    );
    assert_eq!(
        shell.rows(
            "SELECT hour(timestamp_seconds(0)), \\\"a\\\"",
            "--set time_zone=Asia/Tokyo --set double_quotes=text"
        ),
        "9,a"
    );
    assert!(
        shell
            .error("fatwood sql 'SELECT \"oak\"'")
            .contains("single quotes")
    );
    assert!(
        shell
            .error("fatwood sql 'CREATE TABLE t (n INT)'")
            .contains("--warehouse")
    );
    assert_eq!(
        shell.run("fatwood sql 'DROP TABLE t' --explain").code,
        Some(2)
    );
}
