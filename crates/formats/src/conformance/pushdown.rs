//! Checks of projections, limits and predicates, against a full read.

use std::cmp::Ordering;

use super::{
    Failure, Rule,
    sample::{Cell, Record, Sample, WHOLE, records},
    splits::some_sizes,
};
use crate::{Comparison, Predicate, Result, Scan, Value};

/// Of a wide table, so many columns are tried.
const MAX_COLUMNS: usize = 24;

/// Checks the rules for projections, limits and predicates.
pub(super) fn check(sample: &Sample) -> Result<(), Failure> {
    let fields = sample.input.description().schema.fields();
    let names: Vec<&str> = fields.iter().map(|field| field.name().as_str()).collect();
    let [_, third, _] = some_sizes(sample);

    check_projections(sample, &names, [WHOLE, third])?;
    check_limits(sample)?;
    check_limit_per_split(sample, third)?;
    check_predicates(sample, &names, [WHOLE, third])
}

/// Reads each column alone, then none, and then all in reverse.
fn check_projections(sample: &Sample, names: &[&str], sizes: [u64; 2]) -> Result<(), Failure> {
    let tried = 0..names.len().min(MAX_COLUMNS);
    let mut projections: Vec<Vec<usize>> = tried.clone().map(|column| vec![column]).collect();
    projections.push(Vec::new());
    projections.push(tried.rev().collect());

    for columns in projections {
        let chosen: Vec<&str> = columns.iter().map(|&column| names[column]).collect();
        let project = |record: &Record| {
            columns
                .iter()
                .map(|&column| record[column].clone())
                .collect()
        };
        let expected: Vec<Record> = sample.records.iter().map(project).collect();
        let scan = Scan {
            columns: Some(columns),
            ..Scan::default()
        };
        for size in sizes {
            let detail = format!("for the columns {chosen:?}");
            let trial = sample.trial(Rule::Projection, size, detail);
            trial.compare(trial.read(&scan), &expected)?;
        }
    }
    Ok(())
}

/// Reads the unsplit sample with several limits. A format may give more records than it must.
fn check_limits(sample: &Sample) -> Result<(), Failure> {
    let total = sample.records.len();
    for limit in [0, 1, 2, total / 2, total, total + 1] {
        let trial = sample.trial(Rule::Limit, WHOLE, format!("with the limit {limit}"));
        let found = trial.read(&Scan {
            limit: Some(limit),
            ..Scan::default()
        });
        let count = found.as_ref().map_or(0, Vec::len).max(limit).min(total);
        trial.compare(found, &sample.records[..count])?;
    }
    Ok(())
}

/// Checks that each split starts with the same record with the limit 1 as without it.
fn check_limit_per_split(sample: &Sample, size: u64) -> Result<(), Failure> {
    let trial = sample.trial(Rule::Limit, size, "with the limit 1 for each split");
    let limited = Scan {
        limit: Some(1),
        ..Scan::default()
    };
    let splits = sample
        .input
        .splits(size)
        .map_err(|error| trial.fail(error))?;
    for split in splits {
        let first_record = |scan: &Scan| -> Result<Vec<Record>> {
            let batches: Vec<_> = sample.input.read(&split, scan).collect::<Result<_>>()?;
            Ok(records(&batches)?.into_iter().take(1).collect())
        };
        let expected = first_record(&Scan::default());
        let found = first_record(&limited);
        trial.compare(found, &expected.map_err(|error| trial.fail(error))?)?;
    }
    Ok(())
}

/// Reads with predicates on single columns, and with some pairs of those.
fn check_predicates(sample: &Sample, names: &[&str], sizes: [u64; 2]) -> Result<(), Failure> {
    let simple: Vec<Predicate> = (0..names.len().min(MAX_COLUMNS))
        .flat_map(|column| predicates(sample, column, names[column]))
        .collect();
    let mut joined = Vec::new();
    for (a, b) in simple.iter().step_by(5).zip(simple.iter().rev().step_by(3)) {
        joined.push(Predicate::And(vec![a.clone(), b.clone()]));
        joined.push(Predicate::Or(vec![a.clone(), b.clone()]));
    }

    for predicate in simple.iter().chain(&joined) {
        let passing = |mut records: Vec<Record>| {
            records.retain(|record| holds(predicate, names, record));
            records
        };
        let expected = passing(sample.records.clone());
        let scan = Scan {
            predicate: Some(predicate.clone()),
            ..Scan::default()
        };
        for size in sizes {
            let detail = format!("among the records that pass {predicate:?}");
            let trial = sample.trial(Rule::Predicate, size, detail);
            trial.compare(trial.read(&scan).map(passing), &expected)?;
        }
    }
    Ok(())
}

/// Predicates on one column, with its least, middle and greatest value, where pruning goes wrong.
fn predicates(sample: &Sample, column: usize, name: &str) -> Vec<Predicate> {
    use Comparison::*;
    let mut values: Vec<Value> = sample
        .records
        .iter()
        .filter_map(|record| record[column].value.clone())
        // NaN cannot be sorted.
        .filter(|value| value.partial_cmp(value).is_some())
        .collect();
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    values.dedup();
    let chosen: Vec<Value> = crate::format::spread(&values, values.len().min(3))
        .cloned()
        .collect();

    let mut predicates = Vec::new();
    for value in &chosen {
        for comparison in [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual] {
            predicates.push(Predicate::Compare(name.into(), comparison, value.clone()));
        }
    }
    if !chosen.is_empty() {
        predicates.push(Predicate::In(name.into(), chosen));
    }
    predicates.push(Predicate::IsNull(name.into()));
    predicates
}

/// Whether a record, whose columns have these `names`, passes the predicate.
fn holds(predicate: &Predicate, names: &[&str], record: &Record) -> bool {
    let cell = |name: &str| -> &Cell {
        &record[names.iter().position(|known| *known == name).unwrap_or(0)]
    };
    // Only NaN does not compare, and it is larger than every number.
    let order = |name: &str, value: &Value| {
        cell(name)
            .value
            .as_ref()
            .map(|actual| actual.partial_cmp(value).unwrap_or(Ordering::Greater))
    };
    match predicate {
        Predicate::Compare(name, comparison, value) => {
            order(name, value).is_some_and(|order| match comparison {
                Comparison::Equal => order.is_eq(),
                Comparison::NotEqual => order.is_ne(),
                Comparison::Less => order.is_lt(),
                Comparison::LessOrEqual => order.is_le(),
                Comparison::Greater => order.is_gt(),
                Comparison::GreaterOrEqual => order.is_ge(),
            })
        }
        Predicate::In(name, values) => values
            .iter()
            .any(|value| order(name, value) == Some(Ordering::Equal)),
        Predicate::IsNull(name) => cell(name).text.is_none(),
        Predicate::And(parts) => parts.iter().all(|part| holds(part, names, record)),
        Predicate::Or(parts) => parts.iter().any(|part| holds(part, names, record)),
    }
}
