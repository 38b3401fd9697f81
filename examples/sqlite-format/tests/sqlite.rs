//! The SQLite plugin chooses a table, infers its types, splits it and filters it.

use fatwood_formats::{
    Comparison, ErrorKind, Files, Input, Predicate, Registry, Result, Scan, Value, conformance,
};
use sqlite_format::Sqlite;
use tempfile::NamedTempFile;

const TABLES: &str = r#"
    PRAGMA page_size = 512;
    CREATE TABLE woods (
        id INTEGER PRIMARY KEY, "it's ""name""" TEXT COLLATE NOCASE, density REAL, mixed, photo BLOB
    );
    INSERT INTO woods VALUES
        (-9223372036854775808, 'Oak', 0.75, 1, x'00ff'),
        (-1, 'elm', NULL, 'two', NULL),
        (7, 'oak', 1, 2.5, x''),
        (9223372036854775807, NULL, -0.5, NULL, x'01');
    CREATE TABLE keyed (name TEXT PRIMARY KEY, rowid NUMERIC) WITHOUT ROWID;
    INSERT INTO keyed VALUES ('b', '2026-01-01'), ('a', '5x');
    CREATE TABLE numbers (n INTEGER);
    WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 1200)
        INSERT INTO numbers SELECT n FROM up;
    CREATE VIEW few AS SELECT * FROM numbers WHERE n % 100 = 0;
"#;

/// A database with [`TABLES`], on which `more_sql` has then been run.
fn database(more_sql: &str) -> NamedTempFile {
    let file = NamedTempFile::with_suffix(".db").unwrap();
    rusqlite::Connection::open(&file)
        .unwrap()
        .execute_batch(&format!("{TABLES}{more_sql}"))
        .unwrap();
    file
}

fn open(files: Files) -> Result<Input> {
    files.open(Registry::empty().add_input(Sqlite::default()))
}

/// Cuts the input into about four splits, and counts the rows of each that has any.
fn rows_per_split(input: &Input, predicate: Option<Predicate>) -> Result<Vec<usize>> {
    let mut scan = Scan::default();
    scan.predicate = predicate;
    let split_size = input.files()[0].size.div_ceil(4);

    let mut counts = Vec::new();
    for split in &input.splits(split_size)? {
        let mut rows = 0;
        for batch in input.read(split, &scan) {
            rows += batch?.num_rows();
        }
        if rows > 0 {
            counts.push(rows);
        }
    }
    Ok(counts)
}

#[test]
fn it_conforms() -> Result<(), conformance::Failure> {
    let file = database("");
    let samples =
        ["woods", "keyed", "numbers", "few"].map(|table| Files::new(&file).option("table", table));
    conformance::check(&Sqlite::default(), samples)
}

#[test]
fn tasks_share_a_table_and_sqlite_filters_it() -> Result<()> {
    let file = database("");
    let input = open(Files::new(&file).option("table", "Numbers"))?;
    assert_eq!(rows_per_split(&input, None)?, [300; 4]);

    let is_below_six = Predicate::Compare("n".into(), Comparison::Less, Value::Integer(6));
    assert_eq!(rows_per_split(&input, Some(is_below_six))?, [5]);
    Ok(())
}

#[test]
fn a_late_value_of_another_type_is_not_filtered_away() -> Result<()> {
    let file = database("INSERT INTO numbers VALUES (4.5)");
    let input = open(Files::new(&file).option("table", "numbers"))?;
    let is_five = Predicate::Compare("n".into(), Comparison::Equal, Value::Integer(5));
    assert_eq!(
        rows_per_split(&input, Some(is_five)).unwrap_err().kind(),
        ErrorKind::SchemaConflict
    );
    assert_eq!(input.infer_from_all()?.schema_text(), "n DOUBLE");
    Ok(())
}

#[test]
fn one_of_several_tables_must_be_named() {
    let error = open(Files::new(database("").path()))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("set the option table to one of few, keyed, numbers, woods"),
        "{error}"
    );
}

#[test]
fn a_column_has_the_type_of_its_first_values_however_late_they_come() -> Result<()> {
    let file = database(
        "ALTER TABLE numbers ADD price DECIMAL; UPDATE numbers SET price = n WHERE n > 1100",
    );
    assert_eq!(
        open(Files::new(&file).option("table", "numbers"))?.schema_text(),
        "n BIGINT, price BIGINT"
    );
    Ok(())
}
