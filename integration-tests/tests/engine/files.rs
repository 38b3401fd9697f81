//! Queries whose files contradict their sample, and queries that write.

use std::{fmt::Write, fs, path::Path};

use fatwood_core::internal::Fault;
use fatwood_sql::Session;

use crate::harness::{csv, error};

/// Writes a file with more rows than inference samples, and then `last`. Gives its path, quoted for
/// SQL.
fn long_file(
    folder: &Path,
    name: &str,
    header: &str,
    row: impl Fn(usize) -> String,
    last: &str,
) -> String {
    let mut text = header.to_owned();
    for number in 0..100_000 {
        writeln!(text, "{}", row(number)).unwrap();
    }
    fs::write(folder.join(name), text + last).unwrap();
    format!("'{}'", folder.join(name).display())
}

fn a_late_value_widens_the_schema_and_the_query_is_planned_again() {
    let folder = tempfile::tempdir().unwrap();
    let session = Session::new(integration_tests::builder().build().unwrap());
    let prices = long_file(
        folder.path(),
        "a.csv",
        "Id,Price\n",
        |id| format!("{id},2"),
        "100000,0.25\n",
    );
    assert_eq!(
        csv(
            &session,
            &format!("SELECT sum(price) AS total FROM {prices}")
        ),
        "total|200000.25"
    );
    assert_eq!(
        csv(
            &session,
            &format!("SELECT * FROM {prices} WHERE id > 99998")
        ),
        "Id,Price|99999,2.0|100000,0.25"
    );

    let events = long_file(
        folder.path(),
        "b.jsonl",
        "",
        |id| format!("{{\"id\":{id}}}"),
        "{\"late\":\"yes\"}\n",
    );
    assert_eq!(
        csv(&session, &format!("SELECT max(late) AS late FROM {events}")),
        "late|yes"
    );
    assert!(
        error(&session, &format!("SELECT never FROM {events}")).contains("unknown column 'never'")
    );
}

fn saved_rows_read_back_once_each_despite_retries() {
    let folder = tempfile::tempdir().unwrap();
    let builder = integration_tests::builder()
        .split_size(200_000)
        .faults(|task| (task.attempt == 0).then_some(Fault::AtEnd));
    let session = Session::new(builder.build().unwrap());
    let input = long_file(
        folder.path(),
        "in.csv",
        "id,name\n",
        |id| format!("{id},\"a,\n{id}\""),
        "",
    );
    let summary = |table: &str| {
        csv(
            &session,
            &format!("SELECT count(*), sum(id), max(name) FROM {table}"),
        )
    };
    for name in ["out.parquet", "out.csv.gz", "out.jsonl", "parts/"] {
        let path = format!("{}/{name}", folder.path().display());
        let rows = session.sql(&format!("SELECT * FROM {input}")).unwrap();
        rows.write().save(&path).unwrap();
        assert!(
            rows.write()
                .save(&path)
                .unwrap_err()
                .to_string()
                .contains("already exists")
        );
        rows.write()
            .mode(fatwood_sql::SaveMode::Overwrite)
            .save(&path)
            .unwrap();
        assert_eq!(summary(&format!("'{path}'")), summary(&input), "{name}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 5);
}

integration_tests::tests! {
    everywhere: [
        a_late_value_widens_the_schema_and_the_query_is_planned_again,
        saved_rows_read_back_once_each_despite_retries,
    ],
}
