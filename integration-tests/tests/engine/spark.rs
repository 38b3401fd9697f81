//! The statements in `sql/*.slt` give what Spark gave for them. `sql/regenerate.py` has the format.

use std::{fs, path::Path};

use fatwood_sql::{Error, functions::call, prelude::*};
use integration_tests::Trial;

use crate::{harness::with_faults, settings::Variant};

/// The name and the text of each `.slt` file.
fn files() -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("sql");
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "slt") {
            let name = path.file_stem().unwrap().to_string_lossy().into_owned();
            files.push((name, fs::read_to_string(path).unwrap()));
        }
    }
    files
}

/// A result as a record shows it: a line of types, and then a line for each row.
fn lines(rows: &DataFrame, is_sorted: bool) -> Result<Vec<String>> {
    let width = rows.columns()?.len();
    let names: Vec<String> = (0..width).map(|position| format!("c{position}")).collect();
    let rows = rows.to_df(&names)?;

    let as_text = rows.select(names.iter().map(|name| col(name).cast("STRING")))?;
    let mut lines: Vec<String> = as_text
        .collect()?
        .iter()
        .map(|row| line(row, width))
        .collect();
    if is_sorted {
        lines.sort();
    }

    let schema = rows.schema()?;
    let types = schema
        .fields()
        .iter()
        .map(|field| call("typeof", [lit(None::<i32>).cast(field.data_type())]));
    let type_names = rows.session().range(1).select(types)?.collect()?;
    lines.insert(0, line(&type_names[0], width));
    Ok(lines)
}

/// A row of `width` strings, escaped and separated by tabs.
fn line(row: &Row, width: usize) -> String {
    let cell = |position: usize| match row.get::<Option<String>>(position).unwrap() {
        None => "NULL".to_owned(),
        Some(text) if text.is_empty() => "(empty)".to_owned(),
        Some(text) => text
            .replace('\\', r"\\")
            .replace('\t', r"\t")
            .replace('\n', r"\n")
            .replace('\r', r"\r"),
    };
    (0..width).map(cell).collect::<Vec<_>>().join("\t")
}

/// Whether a result's lines are the expected ones. Doubles may differ in their last digits.
fn is_same(found: &[String], expected: &[&str]) -> bool {
    let types: Vec<&str> = expected[0].split('\t').collect();
    let is_same_line = |found: &str, expected: &str| {
        let cells = found.split('\t').zip(expected.split('\t'));
        found.split('\t').count() == types.len()
            && cells
                .zip(&types)
                .all(|((a, b), kind)| a == b || (*kind == "double" && are_close(a, b)))
    };
    found.len() == expected.len()
        && found
            .iter()
            .zip(expected)
            .all(|(found, expected)| is_same_line(found, expected))
}

/// Whether two texts are doubles that differ, but only in their last digits.
fn are_close(found: &str, expected: &str) -> bool {
    match (found.parse::<f64>(), expected.parse::<f64>()) {
        (Ok(a), Ok(b)) => a != b && (a - b).abs() <= 1e-13 * b.abs(),
        _ => false,
    }
}

/// Runs one record of a file, and gives a report if the outcome is not Spark's.
fn check(session: &Session, record: &str) -> Option<String> {
    let (header, rest) = record.split_once('\n')?;
    if header.starts_with('#') {
        return None;
    }
    let (sql, expected) = rest.split_once("\n----\n").unwrap_or((rest, ""));
    let is_query = header.starts_with("query");
    let found = session.sql(sql).and_then(|rows| {
        if is_query {
            lines(&rows, header.ends_with("rowsort"))
        } else {
            Ok(Vec::new())
        }
    });
    let is_right = match (&found, header.split_once(" error ")) {
        (Err(error), _) if error.to_string().contains("panicked") => false,
        (Err(error), Some((_, cause))) => {
            let is_syntax_right =
                !matches!(error, Error::Syntax(_)) || cause == "PARSE_SYNTAX_ERROR";
            is_syntax_right && !expected.is_empty() && error.to_string().contains(expected)
        }
        (Ok(found), None) if is_query => {
            !expected.is_empty() && is_same(found, &Vec::from_iter(expected.lines()))
        }
        (Ok(_), None) => true,
        _ => false,
    };
    if is_right {
        return None;
    }
    let outcome = match found {
        Ok(lines) => lines.join("\n"),
        Err(error) => error.to_string(),
    };
    Some(format!(
        "{sql}\n-- Spark: {header}\n{expected}\n-- fatwood:\n{outcome}"
    ))
}

fn a_record_that_expects_nothing_or_another_error_fails() {
    let session = Session::local().unwrap();
    for record in [
        "query I\nSELECT 1",
        "query error DIVIDE_BY_ZERO\nSELECT 1 / 0",
        "query error DIVIDE_BY_ZERO\nSELECT nothing\n----\ndivision by zero",
    ] {
        assert!(check(&session, record).is_some(), "{record}");
    }
    assert_eq!(
        check(
            &session,
            "query error DIVIDE_BY_ZERO\nSELECT 1 / 0\n----\ndivision by zero"
        ),
        None
    );
}

/// Checks every record of a file's text, in order.
fn run(text: &str, session: Session) {
    let warehouse = tempfile::tempdir().unwrap();
    session
        .set("warehouse", warehouse.path().display())
        .unwrap();
    let wrong: Vec<String> = text
        .trim_end()
        .split("\n\n")
        .filter_map(|record| check(&session, record))
        .collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n\n"));
}

fn every_function_is_tested() {
    let tested = files()
        .into_iter()
        .map(|(_, text)| text.to_lowercase())
        .collect::<String>();
    // Spark lacks `unnest`.
    let names = Session::local()
        .unwrap()
        .sql("SHOW FUNCTIONS")
        .unwrap()
        .filter(col("function").ne("unnest"))
        .unwrap();
    let is_called = |name: &str| {
        tested
            .match_indices(&format!("{name}("))
            .any(|(at, _)| tested[..at].ends_with([' ', '(']))
    };
    let mut names = names.as_dataset::<String>().unwrap().collect().unwrap();
    assert!(names.len() > 150);
    names.retain(|name| !is_called(name));
    assert_eq!(names, [""; 0]);
}

pub fn trials() -> Vec<Trial> {
    let mut trials = integration_tests::once(
        "spark::every_function_is_tested".into(),
        every_function_is_tested,
    );
    trials.extend(integration_tests::once(
        "spark::a_record_that_expects_nothing_or_another_error_fails".into(),
        a_record_that_expects_nothing_or_another_error_fails,
    ));
    for (name, text) in files() {
        for (suffix, master) in [("", "local"), ("::on_a_cluster", "local-cluster[3,2]")] {
            let text = text.clone();
            trials.push(Trial::test(format!("spark::{name}{suffix}"), move || {
                let context = Context::builder().master(master).build().unwrap();
                run(&text, Session::new(context));
                Ok(())
            }));
        }
    }
    for (name, text) in files() {
        trials.push(Trial::test(
            format!("spark::{name}::with_other_settings"),
            move || {
                for variant in Variant::for_testing(&name) {
                    println!("{variant:?}");
                    let mut builder = Context::builder().threads(variant.threads);
                    if variant.has_faults {
                        builder = with_faults(builder);
                    }
                    run(&text, variant.set(Session::new(builder.build().unwrap())));
                }
                Ok(())
            },
        ));
    }
    trials
}
