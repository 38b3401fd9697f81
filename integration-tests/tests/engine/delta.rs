//! Delta tables from a program: the writer's options, and what another writer may do during a statement.

use std::sync::Once;

use fatwood_sql::prelude::*;
use tempfile::TempDir;

/// A session whose warehouse has the table `t`, with the ids 1 and 2 on day 1, and 3 on day 2.
fn session_with_table() -> Result<(Session, TempDir)> {
    let folder = tempfile::tempdir().unwrap();
    let session = session_in(&folder)?;
    let rows = session.sql("SELECT * FROM VALUES (1, 1), (2, 1), (3, 2) AS v(id, day)")?;
    let writer = rows.coalesce(1)?.write().format("delta");
    writer.partition_by(["day"]).save_as_table("t")?;
    Ok((session, folder))
}

fn session_in(warehouse: &TempDir) -> Result<Session> {
    let session = Session::new(integration_tests::builder().build()?);
    session.set("warehouse", warehouse.path().display())?;
    Ok(session)
}

fn ids(session: &Session) -> Result<Vec<i32>> {
    session
        .sql("SELECT id FROM t ORDER BY id")?
        .as_dataset()?
        .collect()
}

fn a_writer_appends_and_replaces_by_name() -> Result<()> {
    let (session, _folder) = session_with_table()?;
    let row = |id: i32, day: i32| session.sql(&format!("SELECT {day} AS day, {id} AS id"));
    let old = session.table("t")?;

    row(4, 2)?
        .write()
        .mode(SaveMode::Append)
        .save_as_table("t")?;
    row(9, 9)?
        .write()
        .mode(SaveMode::Ignore)
        .save_as_table("t")?;
    assert_eq!(ids(&session)?, [1, 2, 3, 4]);
    row(5, 1)?
        .write()
        .mode(SaveMode::OverwritePartitions)
        .save_as_table("t")?;
    assert_eq!(ids(&session)?, [3, 4, 5]);
    let writer = row(6, 2)?.write().mode(SaveMode::Overwrite);
    writer.option("replaceWhere", "id > 3").save_as_table("t")?;
    assert_eq!(ids(&session)?, [3, 6]);

    // A DataFrame keeps the version that it was made with, so an overwrite with it would lose rows.
    let error = old
        .write()
        .mode(SaveMode::Overwrite)
        .insert_into("t")
        .unwrap_err();
    assert!(error.to_string().contains("another writer"), "{error}");
    old.write().mode(SaveMode::Append).insert_into("t")?;
    assert_eq!(ids(&session)?, [1, 2, 3, 3, 6]);
    Ok(())
}

/// Runs `statement`, whose function `interrupted` has another session run `other` before the commit. Gives the
/// ids afterwards, and the statement's error.
fn interrupted(statement: &str, other: &'static str) -> Result<(Vec<i32>, Option<String>)> {
    let (session, folder) = session_with_table()?;
    let other_session = session_in(&folder)?;
    let once = Once::new();
    session.register_function("interrupted", move |id: i32| {
        let run_other = || drop(other_session.sql(other).unwrap());
        once.call_once(|| std::thread::scope(|scope| drop(scope.spawn(run_other))));
        id
    })?;
    let error = session.sql(statement).err().map(|error| error.to_string());
    Ok((ids(&session)?, error))
}

fn a_statement_fails_only_if_another_writer_has_changed_what_it_depends_on() -> Result<()> {
    let update = "UPDATE t SET id = interrupted(id) * 10 WHERE day = 1";
    let append = "INSERT INTO t SELECT interrupted(CAST(id AS INT)), 1 FROM range(7, 8)";
    let upsert = "MERGE INTO t USING (SELECT interrupted(CAST(id AS INT)) AS id, 1 AS day FROM range(7, 8)) s \
                  ON t.id = s.id WHEN NOT MATCHED THEN INSERT *";
    let overwrite = "INSERT OVERWRITE t SELECT interrupted(CAST(id AS INT)), 1 FROM range(7, 8)";
    for (statement, other, expected, conflict) in [
        (
            update,
            "INSERT INTO t VALUES (4, 2)",
            &[3, 4, 10, 20][..],
            None,
        ),
        (update, "DELETE FROM t WHERE day = 2", &[10, 20], None),
        (
            update,
            "INSERT INTO t VALUES (4, 1)",
            &[1, 2, 3, 4],
            Some("added rows"),
        ),
        (
            update,
            "DELETE FROM t WHERE day = 1",
            &[3],
            Some("the same file"),
        ),
        (
            update,
            "ALTER TABLE t ADD COLUMN x INT",
            &[1, 2, 3],
            Some("definition"),
        ),
        (append, "DELETE FROM t", &[7], None),
        (
            upsert,
            "INSERT INTO t VALUES (7, 2)",
            &[1, 2, 3, 7],
            Some("added rows"),
        ),
        (
            upsert,
            "DELETE FROM t WHERE day = 2",
            &[1, 2],
            Some("has read"),
        ),
        (
            overwrite,
            "INSERT INTO t VALUES (4, 3)",
            &[1, 2, 3, 4],
            Some("added rows"),
        ),
    ] {
        let (ids, error) = interrupted(statement, other)?;
        assert_eq!(ids, expected, "{statement}, beside {other}: {error:?}");
        match (error, conflict) {
            (Some(error), Some(words)) => assert!(error.contains(words), "{error}"),
            (error, conflict) => assert_eq!(error.as_deref(), conflict),
        }
    }
    Ok(())
}

integration_tests::tests! {
    everywhere: [a_writer_appends_and_replaces_by_name],
    once: [a_statement_fails_only_if_another_writer_has_changed_what_it_depends_on],
}
