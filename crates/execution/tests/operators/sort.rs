use fatwood_execution::plan::{Operator, SortKey};
use fatwood_functions::expr::Expr;

use crate::harness::*;

/// The sort of `rows` by their key and their value, and the ids in the order that it must give.
fn case(
    rows: &[Row],
    key_type: KeyType,
    first_key: SortKey,
    limit: Option<usize>,
) -> (Case, Numbers) {
    let of_null = if first_key.nulls_first {
        i64::MIN
    } else {
        i64::MAX
    };
    let sign = if first_key.is_descending { -1 } else { 1 };
    let mut sorted = rows.to_vec();
    sorted.sort_by_key(|row| (row.key.map_or(of_null, |key| sign * key), row.value));
    sorted.truncate(limit.unwrap_or(usize::MAX));

    let input = batches(rows, key_type);
    let case = Case {
        operator: Operator::Sort {
            keys: vec![first_key, SortKey::ascending(Expr::Column(VALUE))],
            limit,
        },
        schema: input[0].schema(),
        inputs: vec![input],
        shown: vec![ID],
    };
    (case, sorted.iter().map(|row| vec![Some(row.id)]).collect())
}

fn directions() -> [SortKey; 4] {
    [(false, false), (false, true), (true, false), (true, true)].map(
        |(is_descending, nulls_first)| SortKey {
            value: Expr::Column(KEY),
            is_descending,
            nulls_first,
        },
    )
}

#[test]
fn rows_that_tie_keep_their_order_through_several_merges() {
    let rows = random_rows(1, 8000, 20);
    let key_types = [
        KeyType::Integer,
        KeyType::Bytes,
        KeyType::Array,
        KeyType::Integer,
    ];
    for (first_key, key_type) in directions().into_iter().zip(key_types) {
        for limit in [None, Some(3000)] {
            let (case, expected) = case(&rows, key_type, first_key.clone(), limit);
            case.check(&expected, |_| {}, (&first_key, limit));
        }
    }
}

#[test]
fn a_small_limit_needs_no_spill() {
    // With few keys most rows tie with the last that is kept, and with many nulls that one is null.
    for keys in [3, 10_000] {
        let rows = random_rows(2, 5000, keys);
        for first_key in directions() {
            for key_type in [KeyType::Integer, KeyType::Bytes, KeyType::Array] {
                let (case, expected) = case(&rows, key_type, first_key.clone(), Some(40));
                assert_eq!(
                    case.run(1),
                    (expected, false),
                    "{first_key:?}, {key_type:?}"
                );
            }
        }
    }
}
