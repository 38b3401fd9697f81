//! Functions of arrays.
//!
//! Most of their kernels work on items of any type, by choosing positions in a [`Pool`].

use std::{collections::HashSet, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, Int32Array, new_empty_array},
    datatypes::DataType::{self, *},
};
use datafusion_common::{DataFusionError, Result as Computed, ScalarValue};

use super::{
    Entry, Invocation, int,
    pool::{Pool, integer_at, item_range, take_at},
    sequence::sequence,
};
use crate::{
    Error, Result,
    semantics::{Call, Kernel, Typed, common_type, list, structs, unify},
    types::{STRING, array_of, items, sql_name, struct_of},
};

/// The limit on the items in one batch, for a function that makes many from little, as `sequence`
/// does.
pub(super) const MAX_ITEMS: usize = 100_000_000;
pub(super) const TOO_MANY_ITEMS: &str = "the arrays of one batch would have over 100,000,000 items";

pub(super) const ALL: &[Entry] = &[
    ("array", "any...", make_array),
    ("size cardinality array_size", "any", size),
    ("get", "array, int", get),
    ("element_at try_element_at", "any, any", element_at),
    ("array_contains", "array, any", array_contains),
    ("array_position", "array, any", array_position),
    ("arrays_overlap", "array, array", arrays_overlap),
    ("array_distinct", "array", |f| {
        rearrange(f, |call| distinct(call, 1, Keep::All))
    }),
    ("array_union", "array, array", |f| {
        f.call("array_distinct", [f.call("concat", f.arguments.clone())?])
    }),
    ("array_intersect", "array, array", |f| {
        rearrange(with_common_item_type(f, 2)?, |call| {
            distinct(call, 2, Keep::InSecond)
        })
    }),
    ("array_except", "array, array", |f| {
        rearrange(with_common_item_type(f, 2)?, |call| {
            distinct(call, 2, Keep::NotInSecond)
        })
    }),
    ("array_remove", "array, any", array_remove),
    ("array_compact", "array", array_compact),
    ("array_append", "array, any", |f| {
        f.call("concat", [f.arg(0), f.call("array", [f.arg(1)])?])
    }),
    ("array_prepend", "array, any", |f| {
        f.call("concat", [f.call("array", [f.arg(1)])?, f.arg(0)])
    }),
    ("array_repeat", "any, int", array_repeat),
    ("reverse", "any", reverse),
    ("slice", "array, int, int", slice),
    ("sort_array", "array, boolean?", sort_array),
    ("array_sort", "array", |f| {
        rearrange(f, |call| sorted(call, Nulls::Last))
    }),
    ("array_min", "array", |f| {
        f.call("get", [f.call("array_sort", [f.arg(0)])?, int(0)])
    }),
    ("array_max", "array", |f| {
        let sorted = f.call("sort_array", [f.arg(0)])?;
        f.call("try_element_at", [sorted, int(-1)])
    }),
    ("flatten", "array", flatten),
    ("arrays_zip", "array, array...", arrays_zip),
    ("array_join", "array, string, string?", array_join),
    ("sequence", "any, any, any?", sequence),
];

/// `array(value, ...)`, in the type that the values share.
fn make_array(f: Invocation) -> Result<Typed> {
    let (values, shared) = unify(f.arguments.clone())?;
    if values.is_empty() {
        let empty = list(
            &array_of(Null),
            new_empty_array(&Null),
            [Some(0)].into_iter(),
        );
        return Ok(Typed::literal(ScalarValue::List(Arc::new(empty))));
    }
    f.with_arguments(values).kernel(array_of(shared), |call| {
        Pool::new(call, 0)?.lists(|pool, row| {
            let items = (0..call.arguments.len()).map(|argument| pool.value(argument, row));
            Ok(Some(items.collect()))
        })
    })
}

/// `size`: the number of an array's items, or of a map's entries.
fn size(f: Invocation) -> Result<Typed> {
    if let Map(..) = f.type_of(0) {
        return f.call("size", [f.call("map_entries", [f.arg(0)])?]);
    }
    let array = as_array(f.arg(0))?;
    f.with_arguments([array]).kernel(Int32, |call| {
        let lists = call.array(0)?;
        call.rows(|row| {
            lists
                .is_valid(row)
                .then(|| lists.as_list::<i32>().value_length(row))
        })
    })
}

/// `get(array, index)`: the item at an index from 0, or a null if there is none.
fn get(f: Invocation) -> Result<Typed> {
    let result = item_type(&f.arg(0));
    f.kernel(result, |call| {
        item_at(call, |index, length| Ok(from_zero(index, length)))
    })
}

/// `element_at` and `try_element_at`: a map's value, or an array's item at an index from 1.
fn element_at(f: Invocation) -> Result<Typed> {
    if let Map(..) = f.type_of(0) {
        return f.arg(0).item(f.arg(1));
    }
    let array = as_array(f.arg(0))?;
    let index = f.arg(1).cast(&Int64)?;

    // The index 0 is an error in both, and a kernel that is named `try_...` would hide it.
    let is_try = f.name.starts_with("try_");
    let name = if is_try {
        "element_or_null"
    } else {
        "element_at"
    };
    let kernel = Kernel::with(name, item_type(&array), is_try, |&is_try, call| {
        item_at(call, |index, length| {
            let position = from_one(index, length)?.filter(|&position| position < length);
            if position.is_none() && !is_try {
                return Err(format!(
                    "there is no element {index} in an array of {length}; \
                     try_element_at gives a null instead"
                ));
            }
            Ok(position)
        })
    });
    Ok(kernel.call([array, index]))
}

/// `array_contains`, which is null if the value is not found and the array holds a null.
fn array_contains(f: Invocation) -> Result<Typed> {
    with_common_item_type(f, 1)?.kernel(Boolean, |call| {
        let (pool, keys) = Pool::keyed(call, 1)?;
        call.rows(|row| {
            let wanted = pool.valid(pool.value(1, row))?;
            let mut items = pool.items(0, row)?;
            if items.clone().any(|item| keys.row(item) == keys.row(wanted)) {
                return Some(true);
            }
            let has_null = items.any(|item| pool.valid(item).is_none());
            if has_null { None } else { Some(false) }
        })
    })
}

/// `array_position`: where a value first is in an array, from 1, or 0 if it is not there.
fn array_position(f: Invocation) -> Result<Typed> {
    with_common_item_type(f, 1)?.kernel(Int64, |call| {
        let (pool, keys) = Pool::keyed(call, 1)?;
        call.rows(|row| {
            let wanted = pool.valid(pool.value(1, row))?;
            let mut items = pool.items(0, row)?;
            let position = items.position(|item| keys.row(item) == keys.row(wanted));
            Some(position.map_or(0, |position| position as i64 + 1))
        })
    })
}

/// `arrays_overlap`, which is null if the arrays share no value, neither is empty, and one holds a
/// null.
fn arrays_overlap(f: Invocation) -> Result<Typed> {
    with_common_item_type(f, 2)?.kernel(Boolean, |call| {
        let (pool, keys) = Pool::keyed(call, 2)?;
        call.rows(|row| {
            let a = pool.items(0, row)?;
            let b = pool.items(1, row)?;
            let keys_of_a: HashSet<_> = a
                .clone()
                .filter_map(|item| pool.valid(item))
                .map(|item| keys.row(item))
                .collect();
            let is_shared = b.clone().any(|item| keys_of_a.contains(&keys.row(item)));
            if is_shared || a.is_empty() || b.is_empty() {
                return Some(is_shared);
            }
            let has_null = a.chain(b).any(|item| pool.valid(item).is_none());
            if has_null { None } else { Some(false) }
        })
    })
}

/// `array_remove`: the array without the items that equal a value. Null if the value is null.
fn array_remove(f: Invocation) -> Result<Typed> {
    rearrange(with_common_item_type(f, 1)?, |call| {
        let (pool, keys) = Pool::keyed(call, 1)?;
        pool.lists(|pool, row| {
            let unwanted = pool.valid(pool.value(1, row));
            let (Some(items), Some(unwanted)) = (pool.items(0, row), unwanted) else {
                return Ok(None);
            };
            let kept = items.filter(|&item| keys.row(item) != keys.row(unwanted));
            Ok(Some(kept.collect()))
        })
    })
}

/// `array_compact`: the array without its nulls.
fn array_compact(f: Invocation) -> Result<Typed> {
    rearrange(f, |call| {
        Pool::new(call, 1)?.lists(|pool, row| {
            let items = pool.items(0, row);
            Ok(items.map(|items| items.filter_map(|item| pool.valid(item)).collect()))
        })
    })
}

/// `array_repeat(value, count)`, which is empty for a negative count.
fn array_repeat(f: Invocation) -> Result<Typed> {
    let result = array_of(f.type_of(0));
    f.kernel(result, |call| {
        let counts = call.array(1)?;
        let mut total = 0;
        Pool::new(call, 0)?.lists(|pool, row| {
            let count = integer_at(&counts, row).map(|count| count.max(0) as usize);
            total += count.unwrap_or(0).min(MAX_ITEMS + 1);
            if total > MAX_ITEMS {
                Err(TOO_MANY_ITEMS.into())
            } else {
                Ok(count.map(|count| vec![pool.value(0, row); count]))
            }
        })
    })
}

/// `reverse`, of an array's items, of bytes, or of the characters of any other value as text.
fn reverse(f: Invocation) -> Result<Typed> {
    match f.type_of(0) {
        List(_) => rearrange(f, |call| {
            Pool::new(call, 1)?
                .lists(|pool, row| Ok(pool.items(0, row).map(|items| items.rev().collect())))
        }),
        Binary => f.kernel(Binary, |call| {
            call.each(|bytes: &[u8]| Vec::from_iter(bytes.iter().rev().copied()))
        }),
        _ => Typed::native(
            datafusion_functions::unicode::reverse(),
            [f.arg(0).cast(&STRING)?],
            STRING,
        ),
    }
}

/// `slice(array, start, length)`, whose start counts from 1, or back from -1.
fn slice(f: Invocation) -> Result<Typed> {
    rearrange(f, |call| {
        let starts = call.array(1)?;
        let lengths = call.array(2)?;
        let lists = Call {
            arguments: vec![call.array(0)?],
            result: call.result.clone(),
            ..*call
        };
        Pool::new(&lists, 1)?.lists(|pool, row| {
            let (Some(items), Some(start), Some(length)) = (
                pool.items(0, row),
                integer_at(&starts, row),
                integer_at(&lengths, row),
            ) else {
                return Ok(None);
            };
            let length =
                usize::try_from(length).or(Err("the length of a slice must not be negative"))?;
            let skipped = from_one(start, items.len())?.unwrap_or(usize::MAX);
            Ok(Some(items.skip(skipped).take(length).collect()))
        })
    })
}

/// `sort_array(array, is_ascending)`, in which a null is less than any value.
fn sort_array(f: Invocation) -> Result<Typed> {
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

/// `flatten`: the items of an array's arrays, one after another. Null if any of those is null.
fn flatten(f: Invocation) -> Result<Typed> {
    let result = as_array(item_placeholder(&f.arg(0)))?.data_type;
    let nested = f.arg(0).cast(&array_of(result.clone()))?;
    f.with_arguments([nested]).kernel(result, |call| {
        let outer = call.array(0)?;
        let inner_lists = outer.as_list::<i32>().values();
        let inner = Call {
            arguments: vec![inner_lists.clone()],
            rows: inner_lists.len(),
            result: call.result.clone(),
            ..*call
        };
        let pool = Pool::new(&inner, 1)?.for_rows(call.rows);
        pool.lists(|pool, row| {
            let Some(inner_rows) = item_range(&outer, row) else {
                return Ok(None);
            };
            let parts: Option<Vec<_>> = inner_rows
                .map(|inner_row| pool.items(0, inner_row))
                .collect();
            Ok(parts.map(|parts| parts.into_iter().flatten().collect()))
        })
    })
}

/// `arrays_zip`, with fields that are named by their positions.
fn arrays_zip(f: Invocation) -> Result<Typed> {
    let names = (0..f.arguments.len()).map(|position| position.to_string());
    zip(names.zip(f.arguments).collect())
}

/// `array_join(array, separator, null_replacement)`. Without a replacement, nulls are left out.
fn array_join(mut f: Invocation) -> Result<Typed> {
    f.arguments[0] = f.arg(0).cast(&array_of(STRING))?;
    f.kernel(STRING, |call| {
        let replacements = if call.arguments.len() > 2 {
            Some(call.array(2)?)
        } else {
            None
        };
        let lists = call.array(0)?;
        let separators = call.array(1)?;
        let texts = lists.as_list::<i32>().values().as_string_view();
        call.rows(|row| {
            let replacement = match &replacements {
                Some(column) if !column.is_valid(row) => return None,
                Some(column) => Some(column.as_string_view().value(row)),
                None => None,
            };
            let items = item_range(&lists, row)?;
            if !separators.is_valid(row) {
                return None;
            }
            let text_of = |item| {
                if texts.is_valid(item) {
                    Some(texts.value(item))
                } else {
                    replacement
                }
            };
            let parts: Vec<&str> = items.filter_map(text_of).collect();
            Some(parts.join(separators.as_string_view().value(row)))
        })
    })
}

/// `arrays_zip`, with these names for its fields.
pub fn zip_by_names(fields: Vec<(String, Typed)>) -> Result<Typed> {
    let as_array = |(name, value): (String, Typed)| match value.data_type {
        List(_) => Ok((name, value)),
        Null => Ok((name, value.cast(&array_of(Null))?)),
        _ => Err(Error::Plan(format!(
            "arrays_zip takes arrays, and no {}",
            sql_name(&value.data_type)
        ))),
    };
    zip(fields.into_iter().map(as_array).collect::<Result<_>>()?)
}

/// The type of an array's items, or the null type if the value is no array.
pub(super) fn item_type(array: &Typed) -> DataType {
    items(&array.data_type).cloned().unwrap_or(Null)
}

/// A value that has the type of an array's items, for checking that type. Its expression means
/// nothing.
pub(super) fn item_placeholder(array: &Typed) -> Typed {
    Typed::new(Default::default(), item_type(array))
}

/// Checks that `value` is an array. A null without a type becomes a null array.
pub(super) fn as_array(value: Typed) -> Result<Typed> {
    match value.data_type {
        List(_) => Ok(value),
        Null => value.cast(&array_of(Null)),
        _ => Err(Error::Plan(format!(
            "an array is needed, and this is a {}",
            sql_name(&value.data_type)
        ))),
    }
}

/// An array that has the position, from 0, of each item of `array`.
pub(super) fn positions(array: Typed) -> Typed {
    let kernel = Kernel::new("positions", array_of(Int32), |call| {
        let lists = call.array(0)?;
        let lengths = (0..call.rows).map(|row| item_range(&lists, row).map(|items| items.len()));
        let numbers = lengths
            .clone()
            .flatten()
            .flat_map(|length| 0..length as i32);
        let numbers = Int32Array::from_iter_values(numbers);
        Ok(Arc::new(list(&call.result, Arc::new(numbers), lengths)))
    });
    kernel.call([array])
}

/// An array of structs, made from an array for each field. It is as long as the longest of those,
/// and nulls pad the others.
pub(super) fn zip(fields: Vec<(String, Typed)>) -> Result<Typed> {
    let field_types = fields.iter().map(|(name, array)| (name, item_type(array)));
    let kernel = Kernel::new("zip", array_of(struct_of(field_types)), zip_batch);
    Ok(kernel.call(fields.into_iter().map(|(_, array)| array)))
}

/// The kernel of [`zip`]. A row is null if any of its arrays is.
fn zip_batch(call: &Call) -> Computed<ArrayRef> {
    let arrays = call.arrays()?;
    let longest = |row| {
        arrays.iter().try_fold(0, |longest, lists| {
            Some(item_range(lists, row)?.len().max(longest))
        })
    };
    let lengths: Vec<Option<usize>> = (0..call.rows).map(longest).collect();

    let mut fields = Vec::with_capacity(arrays.len());
    for lists in &arrays {
        let padded = |row: usize| {
            item_range(lists, row)
                .unwrap_or_default()
                .map(Some)
                .chain(std::iter::repeat(None))
                .take(lengths[row].unwrap_or(0))
        };
        let positions = (0..call.rows).flat_map(padded);
        fields.push(take_at(lists.as_list::<i32>().values(), positions)?);
    }

    let struct_type = items(&call.result).expect("it gives lists");
    let zipped = structs(struct_type, fields, None, lengths.iter().flatten().sum())?;
    Ok(Arc::new(list(
        &call.result,
        zipped,
        lengths.iter().copied(),
    )))
}

impl Typed {
    /// `self[index]`: an array's item from 0, a map's value, or a struct's field.
    pub fn item(self, index: Self) -> Result<Self> {
        match (&self.data_type, index.as_text()) {
            (Map(..), _) => super::maps::lookup(self, index),
            (Struct(_), Some(name)) => self.field(name),
            (List(items), Some(name))
                if items.data_type().is_nested() && name.parse::<i64>().is_err() =>
            {
                self.field(name)
            }
            _ => {
                let kernel = Kernel::new("item", item_type(&self), subscript);
                Ok(kernel.call([as_array(self)?, index.cast(&Int64)?]))
            }
        }
    }
}

/// The kernel of `array[index]`, which fails if there is no such item.
fn subscript(call: &Call) -> Computed<ArrayRef> {
    item_at(call, |index, length| match from_zero(index, length) {
        Some(position) => Ok(Some(position)),
        None => Err(format!(
            "there is no index {index} in an array of {length}, which starts at 0; \
             get gives a null instead"
        )),
    })
}

/// Lowers a call to a kernel whose result has the type of the first argument.
fn rearrange(f: Invocation, run: fn(&Call) -> Computed<ArrayRef>) -> Result<Typed> {
    let result = f.type_of(0);
    f.kernel(result, run)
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

/// The position of an index that counts from 0, if an array of this `length` has it.
fn from_zero(index: i64, length: usize) -> Option<usize> {
    usize::try_from(index).ok().filter(|&index| index < length)
}

/// The position of an index that counts from 1, or back from -1.
fn from_one(index: i64, length: usize) -> Result<Option<usize>, String> {
    match index {
        0 => Err("element_at and slice count from 1, or back from -1".into()),
        1.. => Ok(Some(index as usize - 1)),
        _ => Ok(length.checked_sub(index.unsigned_abs() as usize)),
    }
}

/// One item of each row's array, for a call whose arguments are an array and an index. `find` is
/// given the index and the array's length, and gives the item's position, or `None` for a null.
fn item_at(
    call: &Call,
    find: impl Fn(i64, usize) -> Result<Option<usize>, String>,
) -> Computed<ArrayRef> {
    let lists = call.array(0)?;
    let indexes = call.array(1)?;
    let position = |row| match item_range(&lists, row).zip(integer_at(&indexes, row)) {
        Some((items, index)) => {
            Ok(find(index, items.len())?.map(|position| items.start + position))
        }
        None => Ok(None),
    };
    let positions = (0..call.rows)
        .map(position)
        .collect::<Result<Vec<_>, String>>()
        .map_err(DataFusionError::Execution)?;
    take_at(lists.as_list::<i32>().values(), positions.into_iter())
}

/// Which items of the first array [`distinct`] keeps.
#[derive(Clone, Copy)]
enum Keep {
    All,
    InSecond,
    NotInSecond,
}

/// The items of the first array that `keep` allows, each once. The call has one or two `arrays`.
fn distinct(call: &Call, arrays: usize, keep: Keep) -> Computed<ArrayRef> {
    let (pool, keys) = Pool::keyed(call, arrays)?;
    pool.lists(|pool, row| {
        let (Some(first), Some(second)) = (pool.items(0, row), pool.items(arrays - 1, row)) else {
            return Ok(None);
        };
        let second: HashSet<_> = second.map(|item| keys.row(item)).collect();
        let mut seen = HashSet::new();
        let mut kept = Vec::new();
        for item in first {
            let key = keys.row(item);
            let is_allowed = match keep {
                Keep::All => true,
                Keep::InSecond => second.contains(&key),
                Keep::NotInSecond => !second.contains(&key),
            };
            if is_allowed && seen.insert(key) {
                kept.push(item);
            }
        }
        Ok(Some(kept))
    })
}

/// Where [`sorted`] puts an array's nulls.
#[derive(Clone, Copy, PartialEq)]
enum Nulls {
    First,
    Last,
}

/// Each array in ascending order. Items are sorted as integers, by the first bytes of their keys,
/// and by whole keys only where those tie.
fn sorted(call: &Call, nulls: Nulls) -> Computed<ArrayRef> {
    let (pool, keys) = Pool::keyed(call, 1)?;
    pool.lists(|pool, row| {
        let Some(items) = pool.items(0, row) else {
            return Ok(None);
        };
        // An entry has the start of an item's key in its high half, and its position in the low.
        let entry_of = |item: usize| {
            let prefix = if nulls == Nulls::Last && pool.valid(item).is_none() {
                u64::MAX
            } else {
                crate::semantics::key_prefix(keys.row(item).data())
            };
            (u128::from(prefix) << 64) | item as u128
        };
        let mut entries: Vec<u128> = items.map(entry_of).collect();
        entries.sort_unstable();
        for tied in entries.chunk_by_mut(|a, b| a >> 64 == b >> 64) {
            tied.sort_by_key(|&entry| keys.row(entry as usize));
        }
        Ok(Some(entries.iter().map(|&entry| entry as usize).collect()))
    })
}
