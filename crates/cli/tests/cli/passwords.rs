//! A database's password is in no message, log, report or catalog.

use std::fs;

use crate::shell::Shell;

/// Its host is a folder that does not exist, so connecting fails at once.
const URL: &str = "postgres://ann:hunter2/@hunter2?@%2Fnowhere/db?table=t";

#[test]
fn no_failure_shows_a_password() {
    let shell = Shell::new();
    for script in [
        "SELECT * FROM 'URL'",
        "SELECT 1;\nSELECT * FROM 'URL'",
        "SELECT 1;\nSELECT * FROM read('postgres://%2Fnowhere', table => 't', password => 'hunter2')",
        "SELECT * FROM 'URL' WHERE AND AND",
        "SELECT * FROM t a b 'URL'",
        "SELECT * FROM 'URL",
        "SELECT * FROM `URL`",
        "SET url = 'URL';\nSELECT * FROM read(${url}, 1)",
        "SELECT * FROM 'URL' VERSION AS OF 1",
        "INSERT INTO 'URL' VALUES (1)",
    ] {
        shell.write("script.sql", script.replace("URL", URL));
        let error = shell.error("fatwood sql -f script.sql");
        assert!(!error.contains("hunter2"), "{script}: {error}");
    }

    for arguments in [
        "schema 'URL'",
        "run 'URL' then count",
        "formats 'URL' 'URL'",
        "'URL'",
    ] {
        let outcome = shell.run(&format!("fatwood {}", arguments.replace("URL", URL)));
        assert_ne!(outcome.code, Some(0));
        assert!(!outcome.stderr.contains("hunter2"), "{outcome:?}");
    }
}

#[test]
fn the_event_log_and_the_report_have_no_password() {
    let shell = Shell::new();
    let script = format!("SELECT count(*) FROM 'samples/trips.csv';\nSELECT * FROM '{URL}'");
    shell.write("script.sql", script);
    shell.error("fatwood sql -f script.sql --event-log job.jsonl");
    let log = fs::read_to_string(shell.path().join("job.jsonl")).unwrap();
    assert!(
        log.contains("postgres://ann:***") && !log.contains("hunter2"),
        "{log}"
    );

    let report = shell.output("fatwood report job.jsonl -o job.html; cat job.html");
    assert!(report.contains("postgres://ann:***") && !report.contains("hunter2"));
}

#[test]
fn a_variable_is_listed_without_its_password() {
    let listed = Shell::new().rows(&format!("SET hivevar:url = '{URL}'; SET hivevar:url"), "");
    assert!(
        listed.contains("postgres://ann:***") && !listed.contains("hunter2"),
        "{listed}"
    );
}

#[test]
fn the_catalog_refuses_a_password() {
    let shell = Shell::new();
    for script in [
        "CREATE VIEW v AS SELECT 'URL' AS url",
        "CREATE FUNCTION f() RETURNS STRING RETURN 'URL'",
        "CREATE TABLE t (id INT) TBLPROPERTIES ('origin' = 'URL')",
    ] {
        shell.write("script.sql", script.replace("URL", URL));
        let error = shell.error("fatwood sql -f script.sql --warehouse house");
        assert!(
            error.contains("set PGPASSWORD") && !error.contains("hunter2"),
            "{error}"
        );
    }
    assert_eq!(shell.run("grep -r hunter2 house").stdout, "");

    let harmless = "CREATE VIEW v AS SELECT 'postgres://ann@host:5432/db'; SELECT count(*) FROM v";
    assert_eq!(shell.rows(harmless, "--warehouse house"), "1");
}
