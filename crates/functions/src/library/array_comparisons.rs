//! The functions of arrays that compare items: searching, sorting, and arrays as sets.

use std::cmp::Ordering;

use arrow::{array::ArrayRef, datatypes::DataType::*};
use datafusion_common::Result as Computed;

use super::{
    Invocation,
    arrays::{item_type, rearrange},
    order::Sorted,
    pool::Pool,
};
use crate::{
    Result,
    semantics::{Call, Kernel, Typed, common_type},
    types::array_of,
};

/// `array_contains`, which is null if the value is not found and the array holds a null.
pub(super) fn array_contains(f: Invocation) -> Result<Typed> {
    with_common_item_type(f, 1)?.kernel(Boolean, |call| {
        let (pool, order) = Pool::ordered(&call.arguments, 1)?;
        call.rows(|row| {
            let wanted = pool.valid(pool.value(1, row))?;
            let mut items = pool.items(0, row)?;
            if items.clone().any(|item| order.are_equal(item, wanted)) {
                return Some(true);
            }
            let has_null = items.any(|item| pool.valid(item).is_none());
            if has_null { None } else { Some(false) }
        })
    })
}

/// `array_position`: where a value first is in an array, from 1, or 0 if it is not there.
pub(super) fn array_position(f: Invocation) -> Result<Typed> {
    with_common_item_type(f, 1)?.kernel(Int64, |call| {
        let (pool, order) = Pool::ordered(&call.arguments, 1)?;
        call.rows(|row| {
            let wanted = pool.valid(pool.value(1, row))?;
            let position = pool
                .items(0, row)?
                .position(|item| order.are_equal(item, wanted));
            Some(position.map_or(0, |position| position as i64 + 1))
        })
    })
}

/// `arrays_overlap`, which is null if the arrays share no value, neither is empty, and one holds a
/// null.
pub(super) fn arrays_overlap(f: Invocation) -> Result<Typed> {
    with_common_item_type(f, 2)?.kernel(Boolean, |call| {
        let (pool, order) = Pool::ordered(&call.arguments, 2)?;
        let mut sorted = Sorted::default();
        call.rows(|row| {
            let a = pool.items(0, row)?;
            let b = pool.items(1, row)?;
            order.sort(b.clone(), &mut sorted);
            let is_shared = a
                .clone()
                .filter_map(|item| pool.valid(item))
                .any(|item| order.contains(&sorted, item));
            if is_shared || a.is_empty() || b.is_empty() {
                return Some(is_shared);
            }
            let has_null = a.chain(b).any(|item| pool.valid(item).is_none());
            if has_null { None } else { Some(false) }
        })
    })
}

/// `array_remove`: the array without the items that equal a value. Null if the value is null.
pub(super) fn array_remove(f: Invocation) -> Result<Typed> {
    rearrange(with_common_item_type(f, 1)?, |call| {
        let (pool, order) = Pool::ordered(&call.arguments, 1)?;
        pool.lists(call, |row, picked| {
            let unwanted = pool.valid(pool.value(1, row))?;
            picked.extend(
                pool.items(0, row)?
                    .filter(|&item| !order.are_equal(item, unwanted)),
            );
            Some(())
        })
    })
}

/// `array_distinct`, `array_intersect` and `array_except`: items of the first array, each once and in
/// the order in which they first come.
pub(super) fn distinct(f: Invocation) -> Result<Typed> {
    let arrays = f.arguments.len();
    let f = with_common_item_type(f, arrays)?;
    // Whether the items that are kept are those in the second array, if there is one.
    let keeps_shared = (arrays == 2).then_some(f.name == "array_intersect");
    let kernel = Kernel::with(
        &f.name,
        f.type_of(0),
        keeps_shared,
        |&keeps_shared, call| {
            let (pool, order) = Pool::ordered(&call.arguments, call.arguments.len())?;
            let mut first = Sorted::default();
            let mut second = Sorted::default();
            pool.lists(call, |row, picked| {
                order.sort(pool.items(0, row)?, &mut first);
                if keeps_shared.is_some() {
                    order.sort(pool.items(1, row)?, &mut second);
                }
                let is_kept = |&item: &usize| {
                    keeps_shared.is_none_or(|is_shared| order.contains(&second, item) == is_shared)
                };
                let start = picked.len();
                picked.extend(order.runs(&first).map(|run| run.first).filter(is_kept));
                picked[start..].sort_unstable();
                Some(())
            })
        },
    );
    Ok(kernel.call(f.arguments))
}

/// `sort_array(array, is_ascending)`, in which a null is less than any value.
pub(super) fn sort_array(f: Invocation) -> Result<Typed> {
    let array_alone = f.clone().with_arguments([f.arg(0)]);
    let ascending = rearrange(array_alone, |call| sorted(call, Nulls::First))?;
    let Some(is_ascending) = f.arguments.get(1).cloned() else {
        return Ok(ascending);
    };
    let is_descending = is_ascending.clone().negated_if(true)?;
    let descending = f.call("reverse", [ascending.clone()])?;
    Typed::case(
        [(is_ascending, ascending), (is_descending, descending)],
        Typed::null(),
    )
}

/// `array_sort`, which puts nulls last.
pub(super) fn array_sort(f: Invocation) -> Result<Typed> {
    rearrange(f, |call| sorted(call, Nulls::Last))
}

/// `array_min` and `array_max`, which skip nulls. Of equal items they give the first.
pub(super) fn array_min_or_max(f: Invocation) -> Result<Typed> {
    let is_max = f.name == "array_max";
    let kernel = Kernel::with(&f.name, item_type(&f.arg(0)), is_max, |&is_max, call| {
        let (pool, order) = Pool::ordered(&call.arguments, 1)?;
        let better = if is_max {
            Ordering::Greater
        } else {
            Ordering::Less
        };
        pool.pick(call, |row| {
            let items = pool.items(0, row)?.filter_map(|item| pool.valid(item));
            items.reduce(|best, item| {
                if order.compare(item, best) == better {
                    item
                } else {
                    best
                }
            })
        })
    });
    Ok(kernel.call(f.arguments))
}

/// Where [`sorted`] puts an array's nulls.
#[derive(Clone, Copy, PartialEq)]
enum Nulls {
    First,
    Last,
}

/// Each array in ascending order.
fn sorted(call: &Call, nulls: Nulls) -> Computed<ArrayRef> {
    let (pool, order) = Pool::ordered(&call.arguments, 1)?;
    let mut sorted = Sorted::default();
    pool.lists(call, |row, picked| {
        order.sort(pool.items(0, row)?, &mut sorted);
        let start = picked.len();
        picked.extend(sorted.positions());
        if nulls == Nulls::Last {
            let null_count = sorted
                .positions()
                .take_while(|&item| pool.valid(item).is_none())
                .count();
            picked[start..].rotate_left(null_count);
        }
        Some(())
    })
}

/// Casts the arguments so that the items of the first `arrays` of them, which are arrays, and the
/// values of the others all have one type.
fn with_common_item_type(f: Invocation, arrays: usize) -> Result<Invocation> {
    let (lists, values) = f.arguments.split_at(arrays);
    let mut shared = Null;
    for array in lists {
        shared = common_type(&shared, &item_type(array))?;
    }
    for value in values {
        shared = common_type(&shared, &value.data_type)?;
    }

    let mut arguments = Vec::new();
    for array in lists {
        arguments.push(array.clone().cast(&array_of(shared.clone()))?);
    }
    for value in values {
        arguments.push(value.clone().cast(&shared)?);
    }
    Ok(f.with_arguments(arguments))
}
