//! Projections, limits and predicates, against a full read.

use std::cmp::Ordering;

use super::{
    Failure, Rule,
    sample::{Cell, Record, Sample, WHOLE, records},
    splits::some_sizes,
};
use crate::{Comparison, Predicate, Result, Scan, Value};

/// Of a wide table, so many columns are tried.
const COLUMNS: usize = 24;

pub(super) fn check(sample: &Sample) -> Result<(), Failure> {
    let names: Vec<&str> = sample
        .input
        .description()
        .schema
        .fields()
        .iter()
        .map(|field| &**field.name())
        .collect();
    let tried = 0..names.len().min(COLUMNS);
    let [_, third, _] = some_sizes(sample);
    let choices = tried
        .clone()
        .map(|column| vec![column])
        .chain([Vec::new(), tried.clone().rev().collect()]);
    for (columns, size) in choices.flat_map(|columns| [(columns.clone(), WHOLE), (columns, third)])
    {
        let chosen: Vec<&str> = columns.iter().map(|&column| names[column]).collect();
        let trial = sample.trial(
            Rule::Projection,
            size,
            format!("for the columns {chosen:?}"),
        );
        let project = |record: &Record| {
            columns
                .iter()
                .map(|&column| record[column].clone())
                .collect()
        };
        let expected: Vec<Record> = sample.records.iter().map(project).collect();
        trial.compare(
            trial.read(&Scan {
                columns: Some(columns),
                ..Scan::default()
            }),
            &expected,
        )?;
    }
    for limit in [
        0,
        1,
        2,
        sample.records.len() / 2,
        sample.records.len(),
        sample.records.len() + 1,
    ] {
        let trial = sample.trial(Rule::Limit, WHOLE, format!("with the limit {limit}"));
        let found = trial.read(&Scan {
            limit: Some(limit),
            ..Scan::default()
        });
        let count = found
            .as_ref()
            .map_or(0, Vec::len)
            .max(limit)
            .min(sample.records.len());
        trial.compare(found, &sample.records[..count])?;
    }
    let trial = sample.trial(Rule::Limit, third, "with the limit 1 for each split");
    let limit = Scan {
        limit: Some(1),
        ..Scan::default()
    };
    for split in sample
        .input
        .splits(third)
        .map_err(|error| trial.fail(error))?
    {
        let first = |scan: &Scan| {
            Ok(records(
                &sample
                    .input
                    .read(&split, scan)
                    .collect::<Result<Vec<_>>>()?,
            )?
            .into_iter()
            .take(1)
            .collect())
        };
        let expected: Result<Vec<Record>> = first(&Scan::default());
        trial.compare(first(&limit), &expected.map_err(|error| trial.fail(error))?)?;
    }
    let simple: Vec<Predicate> = tried
        .flat_map(|column| predicates(sample, column, names[column]))
        .collect();
    let pairs = simple
        .iter()
        .step_by(5)
        .zip(simple.iter().rev().step_by(3))
        .map(|(a, b)| vec![a.clone(), b.clone()]);
    let joined: Vec<Predicate> = pairs
        .flat_map(|pair| [Predicate::And(pair.clone()), Predicate::Or(pair)])
        .collect();
    for (predicate, size) in simple
        .iter()
        .chain(&joined)
        .flat_map(|predicate| [(predicate, WHOLE), (predicate, third)])
    {
        let trial = sample.trial(
            Rule::Predicate,
            size,
            format!("among the records that pass {predicate:?}"),
        );
        let passing = |all: Vec<Record>| {
            all.into_iter()
                .filter(|record| holds(predicate, &names, record))
                .collect::<Vec<_>>()
        };
        let found = trial.read(&Scan {
            predicate: Some(predicate.clone()),
            ..Scan::default()
        });
        trial.compare(found.map(passing), &passing(sample.records.clone()))?;
    }
    Ok(())
}

/// With the column's least, middle and greatest value, where pruning goes wrong.
fn predicates(sample: &Sample, column: usize, name: &str) -> Vec<Predicate> {
    use Comparison::*;
    let values = sample
        .records
        .iter()
        .filter_map(|record| record[column].value.clone());
    let mut values: Vec<Value> = values
        .filter(|value| value.partial_cmp(value).is_some())
        .collect();
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    values.dedup();
    let chosen: Vec<Value> = crate::format::spread(&values, values.len().min(3))
        .cloned()
        .collect();
    let compare = |value: &Value| {
        [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual]
            .map(|how| Predicate::Compare(name.into(), how, value.clone()))
    };
    let among = (!chosen.is_empty()).then(|| Predicate::In(name.into(), chosen.clone()));
    chosen
        .iter()
        .flat_map(compare)
        .chain(among)
        .chain([Predicate::IsNull(name.into())])
        .collect()
}

fn holds(predicate: &Predicate, names: &[&str], record: &Record) -> bool {
    let cell = |name: &str| -> &Cell {
        &record[names.iter().position(|known| *known == name).unwrap_or(0)]
    };
    // Only NaN does not compare, and it is larger than every number.
    let order = |name: &str, value: &Value| {
        cell(name)
            .value
            .as_ref()
            .map(|own| own.partial_cmp(value).unwrap_or(Ordering::Greater))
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
