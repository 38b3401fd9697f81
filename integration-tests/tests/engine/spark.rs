//! The statements in `sql/*.slt` give what Spark gave for them. `sql/regenerate.py` has the format.

use std::{fs, path::Path};

use fatwood_sql::{Error, functions::call, prelude::*};
use integration_tests::Trial;

use crate::{harness::with_faults, settings::Variant};

fn files() -> Vec<(String, String)> {
    let paths = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("sql"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "slt"));
    paths
        .map(|path| {
            (
                path.file_stem().unwrap().to_string_lossy().into(),
                fs::read_to_string(path).unwrap(),
            )
        })
        .collect()
}

/// A line of types, and then the rows.
fn lines(rows: &DataFrame, is_sorted: bool) -> Result<Vec<String>> {
    let names: Vec<String> = (0..rows.columns()?.len())
        .map(|position| format!("c{position}"))
        .collect();
    let rows = rows.to_df(&names)?;
    let line = |row: &Row| {
        let escaped = |text: String| {
            text.replace('\\', r"\\")
                .replace('\t', r"\t")
                .replace('\n', r"\n")
                .replace('\r', r"\r")
        };
        let cells = (0..names.len()).map(|position| {
            row.get::<Option<String>>(position)
                .unwrap()
                .map_or("NULL".into(), escaped)
        });
        cells
            .map(|cell| {
                if cell.is_empty() {
                    "(empty)".into()
                } else {
                    cell
                }
            })
            .collect::<Vec<_>>()
            .join("\t")
    };
    let mut lines: Vec<String> = rows
        .select(names.iter().map(|name| col(name).cast("STRING")))?
        .collect()?
        .iter()
        .map(line)
        .collect();
    is_sorted.then(|| lines.sort());
    let schema = rows.schema()?;
    let types = schema
        .fields()
        .iter()
        .map(|field| call("typeof", [lit(None::<i32>).cast(field.data_type())]));
    lines.insert(
        0,
        line(&rows.session().range(1).select(types)?.collect()?[0]),
    );
    Ok(lines)
}

/// Doubles may differ in their last digits.
fn is_same(found: &[String], expected: &[&str]) -> bool {
    let types: Vec<&str> = expected[0].split('\t').collect();
    let is_close = |((a, b), kind): ((&str, &str), &&str)| {
        a == b
            || (*kind == "double"
                && a.parse::<f64>()
                    .ok()
                    .zip(b.parse::<f64>().ok())
                    .is_some_and(|(a, b)| a != b && (a - b).abs() <= 1e-13 * b.abs()))
    };
    found.len() == expected.len()
        && found.iter().zip(expected).all(|(a, b)| {
            a.split('\t').count() == types.len()
                && a.split('\t').zip(b.split('\t')).zip(&types).all(is_close)
        })
}

fn check(session: &Session, record: &str) -> Option<String> {
    let (header, rest) = record
        .split_once('\n')
        .filter(|(header, _)| !header.starts_with('#'))?;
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
    (!is_right).then(|| {
        format!(
            "{sql}\n-- Spark: {header}\n{expected}\n-- fatwood:\n{}",
            found.map_or_else(|error| error.to_string(), |lines| lines.join("\n"))
        )
    })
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

fn every_function_is_tested_and_listed() {
    let tested = files()
        .into_iter()
        .map(|(_, text)| text.to_lowercase())
        .collect::<String>();
    let listed = include_str!("../../../docs/sql.md");
    // Spark lacks it.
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
    names.retain(|name| !is_called(name) || !listed.contains(&format!("`{name}`")));
    assert_eq!(names, [""; 0]);
}

pub fn trials() -> Vec<Trial> {
    let mut trials = integration_tests::once(
        "spark::every_function_is_tested_and_listed".into(),
        every_function_is_tested_and_listed,
    );
    trials.extend(integration_tests::once(
        "spark::a_record_that_expects_nothing_or_another_error_fails".into(),
        a_record_that_expects_nothing_or_another_error_fails,
    ));
    for ((name, text), (suffix, master)) in files().into_iter().flat_map(|file| {
        [("", "local"), ("::on_a_cluster", "local-cluster[3,2]")].map(|way| (file.clone(), way))
    }) {
        trials.push(Trial::test(format!("spark::{name}{suffix}"), move || {
            run(
                &text,
                Session::new(Context::builder().master(master).build().unwrap()),
            );
            Ok(())
        }));
    }
    for (name, text) in files() {
        trials.push(Trial::test(
            format!("spark::{name}::with_other_settings"),
            move || {
                for variant in Variant::for_testing(&name) {
                    println!("{variant:?}");
                    let builder = Context::builder().threads(variant.threads);
                    let builder = if variant.has_faults {
                        with_faults(builder)
                    } else {
                        builder
                    };
                    run(&text, variant.set(Session::new(builder.build().unwrap())));
                }
                Ok(())
            },
        ));
    }
    trials
}
