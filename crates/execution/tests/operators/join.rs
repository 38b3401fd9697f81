use arrow::datatypes::DataType::{Boolean, Int64};
use datafusion_expr::Operator::Gt;
use fatwood_execution::plan::{
    Join,
    JoinKind::{self, *},
    Operator, Source,
};
use fatwood_functions::expr::Expr;

use crate::harness::*;

const KINDS: [JoinKind; 10] = [
    Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark,
];

/// What a pair of rows must meet.
#[derive(Clone, Copy, Debug)]
struct Condition {
    key_type: Option<KeyType>,
    nulls_match: bool,
    /// Whether the left value must be greater than the right one.
    has_filter: bool,
}

impl Condition {
    fn holds(self, left: &Row, right: &Row) -> bool {
        let keys_match = left.key == right.key && (left.key.is_some() || self.nulls_match);
        let passes = right.value.is_some() && left.value > right.value;
        (keys_match || self.key_type.is_none()) && (passes || !self.has_filter)
    }
}

/// The ids that a join of this `kind` gives, from all `pairs` of ids that meet its condition.
fn model(kind: JoinKind, left: &[Row], right: &[Row], pairs: &[[i64; 2]]) -> Numbers {
    let mut is_matched = [vec![false; left.len()], vec![false; right.len()]];
    for &[left_id, right_id] in pairs {
        is_matched[0][left_id as usize] = true;
        is_matched[1][right_id as usize] = true;
    }
    let ids = |side: usize| (0..).map(Some).zip(is_matched[side].clone());
    let unmatched = |side| {
        ids(side)
            .filter(|(_, is_matched)| !is_matched)
            .map(|(id, _)| id)
    };

    let side = usize::from(matches!(kind, RightSemi | RightAnti | RightMark));
    let mut rows: Numbers = match kind {
        Inner | Left | Right | Full => pairs.iter().map(|pair| pair.map(Some).into()).collect(),
        LeftSemi | RightSemi => ids(side)
            .filter(|(_, is_matched)| *is_matched)
            .map(|(id, _)| vec![id])
            .collect(),
        LeftAnti | RightAnti => unmatched(side).map(|id| vec![id]).collect(),
        LeftMark | RightMark => ids(side)
            .map(|(id, mark)| vec![id, Some(mark.into())])
            .collect(),
    };
    if matches!(kind, Left | Full) {
        rows.extend(unmatched(0).map(|id| vec![id, None]));
    }
    if matches!(kind, Right | Full) {
        rows.extend(unmatched(1).map(|id| vec![None, id]));
    }
    rows.sort();
    rows
}

fn check_every_kind(left: &[Row], right: &[Row], condition: Condition) {
    let mut pairs = Vec::new();
    for a in left {
        let partners = right.iter().filter(|b| condition.holds(a, b));
        pairs.extend(partners.map(|b| [a.id, b.id]));
    }
    let keys = Vec::from_iter(condition.key_type.map(|_| Expr::Column(KEY)));
    let filter = Expr::condition(Expr::Column(VALUE), Gt, Expr::Column(WIDTH + VALUE));
    let key_type = condition.key_type.unwrap_or(KeyType::Integer);
    let inputs = vec![batches(left, key_type), batches(right, key_type)];

    for kind in KINDS {
        let columns = match kind {
            Inner | Left | Right | Full => vec![Source::Left(ID), Source::Right(ID)],
            LeftSemi | LeftAnti => vec![Source::Left(ID)],
            RightSemi | RightAnti => vec![Source::Right(ID)],
            LeftMark => vec![Source::Left(ID), Source::Mark],
            RightMark => vec![Source::Right(ID), Source::Mark],
        };
        let types = columns.iter().map(|source| {
            if *source == Source::Mark {
                Boolean
            } else {
                Int64
            }
        });
        let case = Case {
            schema: schema(types),
            shown: (0..columns.len()).collect(),
            operator: Operator::Join(Join {
                kind,
                keys: [keys.clone(), keys.clone()],
                nulls_match: condition.nulls_match,
                filter: condition.has_filter.then(|| filter.clone()),
                columns,
            }),
            inputs: inputs.clone(),
        };
        let expected = model(kind, left, right, &pairs);
        case.check(&expected, |rows| rows.sort(), (kind, condition));
    }
}

#[test]
fn keys_of_every_type() {
    for (position, key_type) in KEY_TYPES.into_iter().enumerate() {
        let condition = Condition {
            key_type: Some(key_type),
            nulls_match: position % 2 == 0,
            has_filter: position < 2,
        };
        check_every_kind(
            &random_rows(1, 2000, 500),
            &random_rows(2, 700, 700),
            condition,
        );
    }
}

#[test]
fn parts_that_are_still_too_large_are_divided_again() {
    let condition = Condition {
        key_type: Some(KeyType::Integer),
        nulls_match: false,
        has_filter: false,
    };
    check_every_kind(
        &random_rows(3, 20_000, 9000),
        &random_rows(4, 400, 12_000),
        condition,
    );
}

#[test]
fn the_rows_of_one_key_may_not_fit() {
    let condition = Condition {
        key_type: Some(KeyType::Integer),
        nulls_match: false,
        has_filter: true,
    };
    check_every_kind(
        &random_rows(5, 8000, 1),
        &random_rows(6, 400, 60),
        condition,
    );
}

#[test]
fn without_keys() {
    let condition = Condition {
        key_type: None,
        nulls_match: false,
        has_filter: true,
    };
    check_every_kind(&random_rows(7, 2000, 1), &random_rows(8, 40, 1), condition);
}
