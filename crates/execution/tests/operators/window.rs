use std::ops::Range;

use arrow::datatypes::DataType::{Int64, UInt64};
use datafusion_common::ScalarValue;
use datafusion_functions_aggregate::{
    bit_and_or_xor::bit_xor_udaf, count::count_udaf, min_max::max_udaf,
};
use fatwood_execution::plan::{Bound, Frame, Operator, Pick, Ranking, SortKey, Window, WindowCall};
use fatwood_functions::{
    expr::{Expr, Literal},
    semantics::checked_sum,
};

use crate::harness::*;

/// Two partitions that do not fit in memory and some small ones, each in the order of its values.
fn sorted_rows() -> Vec<Row> {
    let mut rows = random_rows(1, 3600, 2);
    rows.extend(random_rows(2, 100, 40));
    rows.sort_by_key(|row| (row.key, row.value));
    rows
}

/// A window that is partitioned by the key and ordered by the value.
fn case(rows: &[Row], key_type: KeyType, calls: Vec<WindowCall>) -> Case {
    let input = batches(rows, key_type);
    let mut types = types_of(&input[0]);
    for call in &calls {
        types.push(if matches!(call, WindowCall::Ranking(_)) {
            UInt64
        } else {
            Int64
        });
    }
    Case {
        shown: (WIDTH..types.len()).collect(),
        schema: schema(types),
        operator: Operator::Window(Window {
            partition_by: vec![Expr::Column(KEY)],
            order_by: vec![SortKey::ascending(Expr::Column(VALUE))],
            calls,
        }),
        inputs: vec![input],
    }
}

/// For each row, what `results` gives for its partition and its position in that.
fn model(rows: &[Row], results: impl Fn(&[Row], usize) -> Vec<Option<i64>>) -> Numbers {
    let mut expected = Numbers::new();
    for partition in rows.chunk_by(|a, b| a.key == b.key) {
        expected.extend((0..partition.len()).map(|row| results(partition, row)));
    }
    expected
}

/// How many different values come before each row of `partition`.
fn groups(partition: &[Row]) -> Vec<i64> {
    let peers = partition.chunk_by(|a, b| a.value == b.value);
    peers
        .zip(0..)
        .flat_map(|(peers, group)| vec![group; peers.len()])
        .collect()
}

/// The rows of the frame of the row at `own`.
fn frame_of(frame: &Frame, partition: &[Row], own: usize) -> Range<usize> {
    let uses_groups = [&frame.start, &frame.end]
        .iter()
        .any(|end| matches!(end, Bound::Groups(_)));
    let groups = if uses_groups {
        groups(partition)
    } else {
        Vec::new()
    };
    // How `row` stands to a bound.
    let compare = |row: usize, bound: &Bound| match bound {
        Bound::Unbounded => std::cmp::Ordering::Equal,
        Bound::Rows(offset) => (row as i64).cmp(&(own as i64 + offset)),
        Bound::Groups(offset) => groups[row].cmp(&(groups[own] + offset)),
        Bound::Value {
            distance,
            is_following,
        } => {
            let distance = i64::try_from(distance.0.clone()).unwrap();
            let step = if *is_following { distance } else { -distance };
            partition[row]
                .value
                .cmp(&partition[own].value.map(|value| value + step))
        }
    };
    let all = Vec::from_iter(0..partition.len());
    let start = all.partition_point(|&row| compare(row, &frame.start).is_lt());
    let end = all.partition_point(|&row| compare(row, &frame.end).is_le());
    start..end.max(start)
}

fn value_call(pick: Pick, ignores_nulls: bool, column: usize) -> WindowCall {
    WindowCall::Value {
        value: Expr::Column(column),
        pick,
        filter: None,
        ignores_nulls,
        default: Literal(ScalarValue::Int64(None)),
    }
}

#[test]
fn frames_of_every_kind() {
    let within = |distance: i64, is_following| Bound::Value {
        distance: Literal(distance.into()),
        is_following,
    };
    let rows = sorted_rows();
    let sample = &batches(&rows[..1], KeyType::Integer)[0];
    for (start, end) in [
        (Bound::Unbounded, Bound::Unbounded),
        (Bound::Rows(-400), Bound::Rows(2)),
        (Bound::Rows(3), Bound::Rows(5)),
        (Bound::Rows(-1), Bound::Rows(-2)),
        (Bound::Groups(-2), Bound::Groups(1)),
        (within(3, false), within(1, true)),
        (within(2, true), Bound::Unbounded),
    ] {
        let frame = Frame { start, end };
        let expected = model(&rows, |partition, own| {
            let framed = &partition[frame_of(&frame, partition, own)];
            let values = || framed.iter().filter_map(|row| row.value);
            let ids = || framed.iter().map(|row| row.id);
            vec![
                values().reduce(|a, b| a + b),
                Some(values().count() as i64),
                ids().max(),
                ids().reduce(|a, b| a ^ b),
                values().nth(1),
                ids().next_back(),
            ]
        });

        let aggregate =
            |function, column| WindowCall::Aggregate(call(function, column, sample), frame.clone());
        let calls = vec![
            aggregate(checked_sum(), VALUE),
            aggregate(count_udaf(), VALUE),
            aggregate(max_udaf(), ID),
            aggregate(bit_xor_udaf(), ID),
            value_call(Pick::Nth(1, frame.clone()), true, VALUE),
            value_call(Pick::Last(frame.clone()), false, ID),
        ];
        case(&rows, KeyType::Integer, calls).check(&expected, |_| {}, &frame);
    }
}

#[test]
fn offsets_and_buckets_reach_across_batches() {
    let rows = sorted_rows();
    let expected = model(&rows, |partition, own| {
        let mut earlier_values = partition[..own].iter().rev().filter_map(|row| row.value);
        // The first buckets take the rows that are left over.
        let sizes = (0..7).map(|bucket| (partition.len() + 6 - bucket) / 7);
        let mut buckets = sizes
            .zip(1..)
            .flat_map(|(size, bucket)| std::iter::repeat_n(bucket, size));
        vec![
            partition.get(own + 700).map(|row| row.id),
            earlier_values.nth(2),
            buckets.nth(own),
        ]
    });
    for key_type in [KeyType::Bytes, KeyType::Array] {
        let calls = vec![
            value_call(Pick::Offset(700), false, ID),
            value_call(Pick::Offset(-3), true, VALUE),
            WindowCall::Ranking(Ranking::Ntile(7)),
        ];
        case(&rows, key_type, calls).check(&expected, |_| {}, key_type);
    }
}

#[test]
fn ranks_and_running_totals_stream_without_spilling() {
    let rows = sorted_rows();
    let frame = Frame {
        start: Bound::Unbounded,
        end: Bound::Groups(0),
    };
    let expected = model(&rows, |partition, own| {
        let first_peer = partition.partition_point(|row| row.value < partition[own].value);
        let ids = partition[frame_of(&frame, partition, own)]
            .iter()
            .map(|row| row.id);
        let results = [
            own as i64 + 1,
            first_peer as i64 + 1,
            groups(partition)[own] + 1,
            ids.sum(),
        ];
        results.map(Some).into()
    });

    let sample = &batches(&rows[..1], KeyType::Integer)[0];
    let calls = vec![
        WindowCall::Ranking(Ranking::RowNumber),
        WindowCall::Ranking(Ranking::Rank),
        WindowCall::Ranking(Ranking::DenseRank),
        WindowCall::Aggregate(call(checked_sum(), ID, sample), frame),
    ];
    assert!(case(&rows, KeyType::Integer, calls).run(1) == (expected, false));
}
