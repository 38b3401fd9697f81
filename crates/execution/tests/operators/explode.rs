use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Int64Array, ListArray, RecordBatch},
    datatypes::{DataType::Int64, Int64Type},
};
use fatwood_execution::plan::Operator;

use crate::harness::*;

#[test]
fn an_array_may_be_longer_than_a_batch() {
    let lengths = [Some(2), None, Some(20_000), Some(0), Some(1)];
    let arrays = lengths.map(|length| length.map(|length| (0..length).map(Some)));
    let columns: [(&str, ArrayRef); 2] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..5))),
        (
            "items",
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(arrays)),
        ),
    ];
    let input = RecordBatch::try_from_iter(columns).unwrap();

    for is_outer in [false, true] {
        let mut expected = Numbers::new();
        for (id, length) in (0..).zip(lengths) {
            let length = length.unwrap_or(0);
            expected.extend((0..length).map(|item| vec![Some(id), Some(item)]));
            if is_outer && length == 0 {
                expected.push(vec![Some(id), None]);
            }
        }
        let case = Case {
            operator: Operator::Explode {
                column: 1,
                is_outer,
            },
            inputs: vec![vec![input.clone()]],
            schema: schema([Int64, Int64]),
            shown: vec![0, 1],
        };
        assert!(case.run(1 << 30).0 == expected, "outer: {is_outer}");
    }
}
