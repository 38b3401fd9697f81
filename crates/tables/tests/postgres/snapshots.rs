//! All tasks and attempts see the same rows, whatever kind of relation they read and whatever befalls it.

use std::{thread, time::Duration};

use fatwood_formats::{ErrorKind, Files, Scan};

use crate::{
    reading::*,
    server::{PASSWORD, Server},
};

const NUMBERS: &str =
    "CREATE TABLE t AS SELECT n AS id, md5(n::text) AS hash FROM generate_series(1, 1000) n;";
const OURS: &str = "application_name = 'fatwood'";

#[test]
#[ignore = "needs PostgreSQL"]
fn every_kind_of_relation_keeps_its_rows() {
    let server = Server::with(&format!(
        "{NUMBERS}
        CREATE VIEW plain_view AS SELECT * FROM t;
        CREATE MATERIALIZED VIEW stored_view AS SELECT * FROM t;
        CREATE TABLE empty (LIKE t);
        CREATE TABLE parted (LIKE t) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (300);
        CREATE TABLE high PARTITION OF parted FOR VALUES FROM (300) TO (2000);
        INSERT INTO parted SELECT * FROM t;
        CREATE TABLE late AS SELECT 2500 AS id, 'late' AS hash;
        CREATE TABLE parent AS SELECT * FROM t;
        CREATE TABLE child (more int) INHERITS (parent);
        INSERT INTO child SELECT * FROM t;
        CREATE TABLE guarded AS SELECT * FROM t;
        ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
        CREATE POLICY even ON guarded USING (id % 2 = 0);
        CREATE EXTENSION file_fdw;
        CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE outside (version text) SERVER files OPTIONS (filename 'PG_VERSION');
        CREATE ROLE bob LOGIN PASSWORD '{PASSWORD}';
        GRANT SELECT (id) ON t TO bob;"
    ));
    let query = "(SELECT id + 1 FROM t WHERE id < 9) AS few";
    // The server computes a view, a foreign table and a query again for each attempt.
    let unrepeatable = ["plain_view", "outside", query];
    let cases = [
        ("t", true),
        ("plain_view", false),
        ("stored_view", true),
        ("empty", false),
        ("parted", true),
        ("parent", true),
        ("guarded", true),
        ("outside", false),
        (query, false),
    ];
    let opened = cases.map(|(name, _)| {
        let input = open(&Files::new(server.url()).option("dbtable", name));
        (
            input,
            server.sql(&format!("SET ROLE ann; SELECT * FROM {name}")),
        )
    });
    server.sql(
        "DELETE FROM t WHERE id > 5; INSERT INTO empty VALUES (1); UPDATE parted SET id = id + 100;
        ALTER TABLE parted ATTACH PARTITION late FOR VALUES FROM (2000) TO (3000);
        DELETE FROM parent; UPDATE guarded SET id = id + 1; VACUUM",
    );
    for ((name, is_divided), (input, expected)) in cases.into_iter().zip(opened) {
        assert_eq!(input.splits(PAGE).unwrap().len() > 1, is_divided, "{name}");
        assert!(sorted(rows(&input, PAGE)) == sorted(expected), "{name}");
        let is_repeatable = input.snapshot().unwrap().is_repeatable();
        assert_eq!(is_repeatable, !unrepeatable.contains(&name), "{name}");
    }
    let few_tasks = open(&server.table("parted").option("numPartitions", 2));
    assert_eq!(few_tasks.splits(1).unwrap().len(), 2);

    let of_bob = server.table("t").option("user", "bob");
    let mut ids = Scan::default();
    ids.columns = Some(vec![0]);
    assert_eq!(try_scan(&open(&of_bob), &ids, PAGE).unwrap().len(), 5);
    fails(&of_bob, "permission denied");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_query_is_one_statement_that_changes_nothing() {
    let server = Server::with(&format!(
        "{NUMBERS} CREATE SEQUENCE s; GRANT ALL ON s, t TO ann"
    ));
    let last = "SELECT id FROM t ORDER BY id DESC LIMIT 2";
    for ending in [";\n", " -- the last"] {
        let query = server.query(&format!("{last}{ending}"));
        assert_eq!(all(&query), ["1000", "999"]);
    }
    fails(&server.query("SELECT nextval('s')"), "read-only");
    fails(
        &server.query("SELECT 1; DELETE FROM t"),
        "multiple commands",
    );
    fails(&server.query("SELECT 1) a, (SELECT 2"), "syntax error");
    fails(&server.query("SELECT 1 a, 2 a"), "two columns called a");
    fails(
        &server.query("SELECT 1 / (id - 900) FROM t"),
        "division by zero",
    );
    fails(
        &server.query("SELECT 1").option("table", "t"),
        "only one of",
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_driver_holds_off_what_would_hide_the_rows() {
    let server = Server::with(&format!(
        "{NUMBERS} ALTER ROLE ann SET idle_in_transaction_session_timeout = '1s'"
    ));
    let input = open(&server.table("t").option("lock_timeout", 1));
    for change in ["TRUNCATE t", "VACUUM FULL t", "ALTER TABLE t DROP hash"] {
        let outcome = server.try_sql(&format!("SET lock_timeout = 50; {change}"));
        assert!(outcome.unwrap_err().contains("lock timeout"));
    }
    thread::sleep(Duration::from_millis(1200));
    assert_eq!(rows(&input, PAGE).len(), 1000);

    // A task queues behind a change that waits for the driver, which waits for the task.
    let mut truncation = server.start("TRUNCATE t");
    server.wait_for_sessions("wait_event_type = 'Lock'", 1);
    let error = try_scan(&input, &Scan::default(), PAGE).unwrap_err();
    assert!(error.to_string().contains("exclusive lock"), "{error}");
    drop(input);
    assert!(truncation.wait().unwrap().success());

    // The snapshot is younger than a change that the driver has waited for.
    let mut reload =
        server.start("BEGIN; TRUNCATE t; INSERT INTO t VALUES (7, 'new'); SELECT pg_sleep(1); END");
    server.wait_for_sessions("wait_event = 'PgSleep'", 1);
    assert_eq!(all(&server.table("t")), ["7|new"]);
    assert!(reload.wait().unwrap().success());
    server.wait_for_sessions(OURS, 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_task_may_lose_its_connection_and_the_driver_may_not() {
    let server = Server::with(
        "CREATE TABLE t AS SELECT n AS id, repeat('x', 500) AS filler FROM generate_series(1, 60000) n",
    );
    let input = open(&server.table("t"));
    let split = input.splits(u64::MAX).unwrap().remove(0);
    let end_sessions = |state: &str| {
        server.sql(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {OURS} AND state = '{state}'"
        ));
    };

    // A reader that stops early leaves nothing behind.
    let first = input
        .read(&split, &Scan::default())
        .next()
        .unwrap()
        .unwrap();
    server.wait_for_sessions(OURS, 1);

    // The table is large enough for the server to start a scan where another one is.
    let mut batches = input.read(&split, &Scan::default());
    assert!(batches.next().unwrap().unwrap() == first);
    end_sessions("active");
    let error = batches.find_map(Result::err).unwrap();
    assert_eq!(error.kind(), ErrorKind::Transient, "{error}");
    assert_eq!(rows(&input, u64::MAX).len(), 60_000);

    end_sessions("idle in transaction");
    server.wait_for_sessions(OURS, 0);
    let error = try_scan(&input, &Scan::default(), u64::MAX).unwrap_err();
    assert!(
        error.to_string().contains("no longer has the snapshot"),
        "{error}"
    );
    assert_eq!(error.kind(), ErrorKind::Refused);
}
