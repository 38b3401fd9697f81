//! Databases, and what the catalog keeps of a table beside its columns. `databases.slt` has what Spark can
//! be asked.

use crate::shell::Shell;

const HOUSE: &str = "--warehouse house";

/// A warehouse whose catalog is a fixture of version 2.
fn version_2() -> Shell {
    let shell = Shell::new();
    let change = include_str!("../fixtures/catalog-2-databases.json");
    shell.write("house/_catalog/000000000000.json", change);
    shell.write("house/tables/trees-0000000000000001/_SUCCESS", "");
    shell
}

#[test]
fn a_catalog_of_version_2_keeps_databases_defaults_and_not_null() {
    let shell = version_2();
    let rows = |sql: &str| shell.rows(sql, HOUSE);
    assert_eq!(
        rows("INSERT INTO north.trees (id) VALUES (1); SELECT * FROM woods"),
        "fir"
    );
    assert_eq!(rows("SHOW DATABASES"), "default north");
    assert_eq!(rows("SHOW TABLES"), "woods,view");
    assert_eq!(
        rows("SHOW TABLES IN north LIKE 'x|T*e*s'"),
        "trees,managed table"
    );
    assert_eq!(rows("SHOW TABLES IN north LIKE 't*s*e'"), "");
    assert_eq!(
        rows("DESCRIBE DATABASE north"),
        "name,north comment,cold property team,a"
    );

    let error = shell
        .error("fatwood sql 'INSERT INTO north.trees (id) VALUES (2), (NULL)' --warehouse house");
    assert!(error.contains("the column id is NOT NULL"), "{error}");
    assert_eq!(rows("SELECT count(*) FROM north.trees"), "1");
    rows(
        "ALTER TABLE north.trees ALTER COLUMN id DROP NOT NULL; INSERT INTO north.trees (id) VALUES (NULL)",
    );
}

#[test]
fn show_create_table_gives_a_statement_that_makes_the_same_table() {
    let shell = version_2();
    let shown = || {
        let json = shell
            .output("fatwood sql 'SHOW CREATE TABLE north.trees' --warehouse house --format jsonl");
        let row: serde_json::Value = serde_json::from_str(&json).unwrap();
        row["createtab_stmt"].as_str().unwrap().to_owned()
    };
    let statement = shown();
    assert!(
        statement.contains("`wood` STRING DEFAULT 'fir' COMMENT 'the kind'"),
        "{statement}"
    );
    shell.write("again.sql", format!("DROP TABLE north.trees; {statement}"));
    shell.output("fatwood sql --warehouse house < again.sql");
    assert_eq!(shown(), statement);
    assert_eq!(
        shell.rows("SHOW TBLPROPERTIES north.trees", HOUSE),
        "owner.name,it's ${me}"
    );
}

#[test]
fn a_renamed_table_keeps_its_files_and_a_dropped_database_takes_them() {
    let shell = Shell::new();
    let rows = |sql: &str| shell.rows(sql, HOUSE);
    rows("CREATE DATABASE north; CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 2 AS n");
    assert_eq!(
        rows("ALTER TABLE a RENAME TO north.a; SELECT * FROM north.a"),
        "1"
    );
    let error = shell.error("fatwood sql 'ALTER TABLE b RENAME TO north.a' --warehouse house");
    assert!(error.contains("north.a already exists"), "{error}");

    let parts = || shell.output("find house/tables -name '*.parquet' | wc -l");
    assert_eq!(parts().trim(), "2");
    assert_eq!(rows("DROP DATABASE north CASCADE; SELECT * FROM b"), "2");
    assert_eq!(parts().trim(), "1");
}
