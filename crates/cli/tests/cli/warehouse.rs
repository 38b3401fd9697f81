//! Tables and views outlast a process, however it ends, and several may write at once.

use std::{thread, time::Instant};

use crate::{shell::Shell, stores::with_s3};

#[test]
fn tables_and_views_last_on_a_disk_and_in_a_store() {
    let (shell, _server) = with_s3(false);
    for place in ["house", "s3://bucket/house"] {
        let rows = |sql: &str| shell.rows(sql, &format!("--warehouse {place}"));
        rows("CREATE TABLE Trips PARTITIONED BY (city) AS SELECT city, km FROM 'samples'; CREATE TABLE gone (n INT)");
        rows(
            "CREATE VIEW long AS SELECT city FROM trips WHERE km > 20; INSERT INTO trips VALUES (30, 'Lima'); DROP TABLE gone",
        );
        rows("ANALYZE TABLE trips COMPUTE STATISTICS");
        assert_eq!(rows("SELECT * FROM long ORDER BY 1"), "Lima Nairobi");
        assert_eq!(rows("SHOW TABLES"), "long,view trips,managed table");
        assert_eq!(rows("SHOW PARTITIONS trips"), "Lima Lisbon Nairobi Oslo");
        let described = rows("DESCRIBE EXTENDED trips");
        assert!(described.starts_with("km,DOUBLE city,STRING") && described.contains("10 rows"), "{described}");
    }
    assert_eq!(shell.output("find house s3 -type f -path '*/gone-*'"), "");
    assert_eq!(
        shell.output("mv house moved; cd tmp; fatwood sql 'SELECT count(*) AS n FROM long' --warehouse ../moved"),
        "n\n2\n"
    );
}

#[test]
fn dropping_an_external_table_leaves_its_files() {
    let shell = Shell::new();
    shell.write("data/year=2024/a.csv", "code;n\n007;1\n");
    shell.rows("CREATE TABLE t USING csv LOCATION 'data'; CREATE VIEW v AS SELECT n FROM 'data'", "--warehouse house");
    let script = "INSERT INTO t VALUES ('08', 2, 2025); SELECT t.*, v.n FROM t JOIN v USING (n); DROP TABLE t";
    assert_eq!(
        shell.output(&format!("cd tmp; fatwood sql \"{script}\" --warehouse ../house")),
        "code,n,year,n_2\n007,1,2024,1\n08,2,2025,2\n"
    );
    assert_eq!(shell.rows("SELECT count(*) FROM 'data'", ""), "2");
}

#[test]
fn processes_that_write_at_once_lose_nothing() {
    let shell = Shell::new();
    shell.rows("CREATE TABLE t (n INT, k INT) PARTITIONED BY (k)", "--warehouse house");
    let script: String = (0..12).map(|step| format!("INSERT INTO t VALUES ($n, {step}); CREATE VIEW v${{n}}_{step} AS SELECT $n; CREATE TABLE IF NOT EXISTS c{step} AS SELECT $n AS n;")).collect();
    shell.output(&format!("for n in 1 2 3; do fatwood sql \"{script}\" --warehouse house & jobs+=($!); done; for job in ${{jobs[@]}}; do wait $job; done"));
    assert_eq!(
        shell.rows("SELECT count(*), sum(n), (SELECT count(*) FROM c11) FROM t", "--warehouse house"),
        "36,72,1"
    );
    assert_eq!(shell.output("fatwood sql 'SHOW VIEWS' --warehouse house | wc -l; ls house/tables | wc -l"), "37\n13\n");
}

#[test]
fn a_killed_script_leaves_each_statement_done_or_undone() {
    const POINTS: u32 = 12;
    let shell = Shell::new();
    let script = "exec fatwood sql 'CREATE OR REPLACE TABLE t AS SELECT id FROM range(5); INSERT INTO t SELECT id FROM range(2); INSERT OVERWRITE t SELECT id FROM range(3)' --warehouse house";
    let started = Instant::now();
    shell.output(script);
    let duration = started.elapsed();
    for point in 1..=POINTS {
        let mut job = shell.command(script).spawn().unwrap();
        thread::sleep(duration * point / POINTS);
        job.kill().and_then(|()| job.wait()).unwrap();
        assert!(["3", "5", "7"].contains(&&*shell.rows("SELECT count(*) FROM t", "--warehouse house")));
    }
}

/// This is version 1 of the catalog, as it is stored.
#[test]
fn a_stored_catalog_opens_and_a_newer_one_is_refused() {
    let shell = Shell::new();
    let table = r#"{"table":{"schema":"n INT","partition_by":[],"format":"csv","options":{},"location":"tables/t-1","is_managed":true,"statistics":{"rows":1,"bytes":4}}}"#;
    let view = r#"{"view":{"sql":"SELECT n, \"x\" FROM t","selected":["n","'x'"],"columns":["a","b"],"double_quotes":"text","folder":"/"}}"#;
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
    shell.write("house/_catalog/000000000066.json", r#"{"fatwood":2}"#);
    assert!(shell.error("fatwood sql 'SHOW TABLES' --warehouse house").contains("upgrade fatwood"));
}

#[test]
fn a_long_log_is_read_from_its_last_whole_entry() {
    let shell = Shell::new();
    shell.rows(&(0..70).map(|n| format!("CREATE VIEW v{n} AS SELECT {n};")).collect::<String>(), "--warehouse house");
    assert_eq!(
        shell.output("rm house/_catalog/0000000000[0-5]*; fatwood sql 'SHOW VIEWS' --warehouse house | wc -l"),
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
    assert!(shell.error("fatwood sql 'SELECT \"oak\"'").contains("single quotes"));
    assert!(shell.error("fatwood sql 'CREATE TABLE t (n INT)'").contains("--warehouse"));
    assert_eq!(shell.run("fatwood sql 'DROP TABLE t' --explain").code, Some(2));
}
