use std::collections::BTreeMap;

use arrow::datatypes::DataType::{Int64, Utf8View};
use datafusion_functions_aggregate::{
    count::count_udaf,
    first_last::{first_value_udaf, last_value_udaf},
    min_max::max_udaf,
};
use fatwood_execution::plan::{Aggregate, AggregateCall, Mode, Operator};
use fatwood_functions::{expr::Expr, semantics::checked_sum};

use crate::harness::*;

#[test]
fn groups_of_every_key_type() {
    // With so many keys, the parts of the first spill are divided again.
    for (key_type, count) in KEY_TYPES.into_iter().zip([30_000, 5000, 5000, 5000]) {
        let rows = random_rows(1, count, count / 2);
        let mut groups: BTreeMap<Option<i64>, Vec<Row>> = BTreeMap::new();
        for row in &rows {
            groups.entry(row.key).or_default().push(*row);
        }
        let mut expected = Numbers::new();
        for group in groups.values() {
            let mut values: Vec<i64> = group.iter().filter_map(|row| row.value).collect();
            let sum = values.iter().copied().reduce(|a, b| a + b);
            values.sort_unstable();
            values.dedup();
            expected.push(vec![Some(group[0].id), sum, Some(values.len() as i64)]);
        }
        expected.sort();

        let input = batches(&rows, key_type);
        let calls = vec![
            call(first_value_udaf(), ID, &input[0]),
            call(checked_sum(), VALUE, &input[0]),
            AggregateCall {
                is_distinct: true,
                ..call(count_udaf(), VALUE, &input[0])
            },
            call(max_udaf(), WIDTH - 1, &input[0]),
        ];
        let case = Case {
            operator: Operator::Aggregate(Aggregate {
                mode: Mode::Complete,
                keys: vec![Expr::Column(KEY)],
                sets: Vec::new(),
                calls,
            }),
            schema: schema([
                types_of(&input[0]).remove(KEY),
                Int64,
                Int64,
                Int64,
                Utf8View,
            ]),
            inputs: vec![input],
            shown: vec![1, 2, 3],
        };
        case.check(&expected, |rows| rows.sort(), key_type);
    }
}

#[test]
fn first_and_last_follow_the_order_of_the_rows() {
    // With so many rows to a group, the values that `last` has replaced are dropped several times.
    let rows = random_rows(3, 40_000, 500);
    let mut groups: BTreeMap<Option<i64>, Vec<Row>> = BTreeMap::new();
    for row in &rows {
        groups.entry(row.key).or_default().push(*row);
    }
    let mut expected = Numbers::new();
    for (key, group) in groups {
        let values: Vec<i64> = group.iter().filter_map(|row| row.value).collect();
        let last = group[group.len() - 1];
        expected.push(vec![
            key,
            group[0].value,
            last.value,
            values.first().copied(),
            values.last().copied(),
        ]);
    }

    let input = batches(&rows, KeyType::Integer);
    let mut calls = Vec::new();
    for ignores_nulls in [false, true] {
        for function in [first_value_udaf(), last_value_udaf()] {
            calls.push(AggregateCall {
                ignores_nulls,
                ..call(function, VALUE, &input[0])
            });
        }
    }
    let case = Case {
        operator: Operator::Aggregate(Aggregate {
            mode: Mode::Complete,
            keys: vec![Expr::Column(KEY)],
            sets: Vec::new(),
            calls,
        }),
        schema: schema(vec![Int64; 5]),
        inputs: vec![input],
        shown: (0..5).collect(),
    };
    let (mut found, _) = case.run(1 << 30);
    found.sort();
    assert_eq!(found, expected);
}

#[test]
fn a_key_may_have_more_columns_than_a_word_has_bits() {
    let rows = random_rows(2, 2000, 5);
    let mut counts: BTreeMap<_, i64> = BTreeMap::new();
    for row in &rows {
        *counts.entry((row.key, row.value)).or_default() += 1;
    }
    let expected = counts
        .into_iter()
        .map(|((key, value), count)| vec![key, value, Some(count)]);

    let input = batches(&rows, KeyType::Integer);
    let mut keys = vec![Expr::Column(KEY); 70];
    keys.push(Expr::Column(VALUE));
    let case = Case {
        operator: Operator::Aggregate(Aggregate {
            mode: Mode::Complete,
            keys,
            sets: Vec::new(),
            calls: vec![call(count_udaf(), ID, &input[0])],
        }),
        schema: schema(vec![Int64; 72]),
        inputs: vec![input],
        shown: vec![0, 70, 71],
    };
    case.check(&expected.collect(), |rows| rows.sort(), "71 keys");
}
