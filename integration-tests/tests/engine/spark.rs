//! The statements in `sql/*.slt` give what Spark gave for them. `sql/regenerate.py` has the format.

use std::{fs, path::Path};

use fatwood_sql::{Error, functions::call, prelude::*};
use integration_tests::Trial;

use crate::{harness::with_faults, settings::Variant};

/// What our message must say where Spark names this cause.
const CAUSES: [(&str, &str); 12] = [
    ("AMBIGUOUS_REFERENCE", "ambiguous"),
    ("ARITHMETIC_OVERFLOW", "overflow"),
    ("CAST_INVALID_INPUT", "cannot be cast"),
    ("CAST_OVERFLOW", "overflow"),
    ("DIVIDE_BY_ZERO", "division by zero"),
    ("DUPLICATED_MAP_KEY", "twice"),
    ("INVALID_ARRAY_INDEX", "there is no"),
    ("MISSING_AGGREGATION", "neither grouped"),
    ("REMAINDER_BY_ZERO", "division by zero"),
    ("TABLE_OR_VIEW_NOT_FOUND", "unknown table"),
    ("UNRESOLVED_COLUMN", "unknown"),
    ("UNRESOLVED_ROUTINE", "unknown function"),
];

fn files() -> Vec<(String, String)> {
    let paths =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("sql")).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "slt"));
    paths.map(|path| (path.file_stem().unwrap().to_string_lossy().into(), fs::read_to_string(path).unwrap())).collect()
}

/// A line of types, and then the rows.
fn lines(rows: &DataFrame, is_sorted: bool) -> Result<Vec<String>> {
    let names: Vec<String> = (0..rows.columns()?.len()).map(|position| format!("c{position}")).collect();
    let rows = rows.to_df(&names)?;
    let line = |row: &Row| {
        let escaped =
            |text: String| text.replace('\\', r"\\").replace('\t', r"\t").replace('\n', r"\n").replace('\r', r"\r");
        let cells = (0..names.len())
            .map(|position| row.get::<Option<String>>(position).unwrap().map_or("NULL".into(), escaped));
        cells.map(|cell| if cell.is_empty() { "(empty)".into() } else { cell }).collect::<Vec<_>>().join("\t")
    };
    let mut lines: Vec<String> =
        rows.select(names.iter().map(|name| col(name).cast("STRING")))?.collect()?.iter().map(line).collect();
    is_sorted.then(|| lines.sort());
    let schema = rows.schema()?;
    let types = schema.fields().iter().map(|field| call("typeof", [lit(None::<i32>).cast(field.data_type())]));
    lines.insert(0, line(&rows.session().range(1).select(types)?.collect()?[0]));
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
            a.split('\t').count() == types.len() && a.split('\t').zip(b.split('\t')).zip(&types).all(is_close)
        })
}

fn check(session: &Session, record: &str) -> Option<String> {
    let (header, rest) = record.split_once('\n').filter(|(header, _)| !header.starts_with('#'))?;
    let (sql, expected) = rest.split_once("\n----\n").unwrap_or((rest, ""));
    let found = session.sql(sql).and_then(|rows| {
        if header.starts_with("query") { lines(&rows, header.ends_with("rowsort")) } else { Ok(Vec::new()) }
    });
    let is_right = match (&found, header.split_once(" error ")) {
        (Err(error), Some((_, cause))) => {
            let says = CAUSES.iter().find(|(known, _)| cause.starts_with(known)).map_or("", |(_, says)| says);
            error.to_string().contains(says) && (!matches!(error, Error::Syntax(_)) || cause == "PARSE_SYNTAX_ERROR")
        }
        (Ok(found), None) => expected.is_empty() || is_same(found, &expected.lines().collect::<Vec<_>>()),
        _ => false,
    };
    (!is_right).then(|| {
        format!(
            "{sql}\n-- Spark: {header}\n{expected}\n-- fatwood:\n{}",
            found.map_or_else(|error| error.to_string(), |lines| lines.join("\n"))
        )
    })
}

fn run(text: &str, session: Session) {
    let warehouse = tempfile::tempdir().unwrap();
    session.set("warehouse", warehouse.path().display()).unwrap();
    let wrong: Vec<String> = text.trim_end().split("\n\n").filter_map(|record| check(&session, record)).collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n\n"));
}

fn every_function_is_tested_and_listed() {
    let tested = files().into_iter().map(|(_, text)| text.to_lowercase()).collect::<String>();
    let listed = include_str!("../../../docs/sql.md");
    // Spark lacks it.
    let names = Session::local().unwrap().sql("SHOW FUNCTIONS").unwrap().filter(col("function").ne("unnest")).unwrap();
    let is_called =
        |name: &str| tested.match_indices(&format!("{name}(")).any(|(at, _)| tested[..at].ends_with([' ', '(']));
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
    for ((name, text), (suffix, master)) in files()
        .into_iter()
        .flat_map(|file| [("", "local"), ("::on_a_cluster", "local-cluster[3,2]")].map(|way| (file.clone(), way)))
    {
        trials.push(Trial::test(format!("spark::{name}{suffix}"), move || {
            run(&text, Session::new(Context::builder().master(master).build().unwrap()));
            Ok(())
        }));
    }
    for (name, text) in files() {
        trials.push(Trial::test(format!("spark::{name}::with_other_settings"), move || {
            for variant in Variant::for_testing(&name) {
                println!("{variant:?}");
                let builder = if variant.has_faults { with_faults(Context::builder()) } else { Context::builder() };
                run(&text, variant.set(Session::new(builder.build().unwrap())));
            }
            Ok(())
        }));
    }
    trials
}
