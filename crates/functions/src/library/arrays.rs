//! Functions of arrays.
//!
//! Most of their kernels work on items of any type, by choosing positions in a [`Pool`].

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Int32Array, ListArray, new_empty_array},
    datatypes::DataType::{self, *},
};
use datafusion_common::{DataFusionError, Result as Computed, ScalarValue};

use super::{
    Entry, Invocation, array_comparisons as comparing,
    pool::{Pool, integers, item_range, take_at},
    sequence::sequence,
};
use crate::{
    Error, Result,
    semantics::{
        Allowance, Call, Kernel, Typed, array_size, common_type, compacted, list, structs, unify,
    },
    types::{STRING, array_of, items, sql_name, struct_of},
};

pub(super) const ALL: &[Entry] = &[
    ("array", "any...", make_array),
    ("size cardinality array_size", "any", size),
    ("get", "array, int", get),
    ("element_at try_element_at", "any, any", element_at),
    ("array_contains", "array, any", comparing::array_contains),
    ("array_position", "array, any", comparing::array_position),
    ("arrays_overlap", "array, array", comparing::arrays_overlap),
    ("array_distinct", "array", comparing::distinct),
    ("array_union", "array, array", |f| {
        f.call("array_distinct", [f.call("concat", f.arguments.clone())?])
    }),
    (
        "array_intersect array_except",
        "array, array",
        comparing::distinct,
    ),
    ("array_remove", "array, any", comparing::array_remove),
    ("array_compact", "array", array_compact),
    ("array_append", "array, any", |f| {
        f.call("concat", [f.arg(0), f.call("array", [f.arg(1)])?])
    }),
    ("array_prepend", "array, any", |f| {
        f.call("concat", [f.call("array", [f.arg(1)])?, f.arg(0)])
    }),
    ("array_insert", "array, int, any", array_insert),
    ("array_repeat", "any, int", array_repeat),
    ("reverse", "any", reverse),
    ("slice", "array, int, int", slice),
    ("sort_array", "array, boolean?", comparing::sort_array),
    ("array_sort", "array", comparing::array_sort),
    ("array_min array_max", "array", comparing::array_min_or_max),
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
        let pool = Pool::new(&call.arguments, 0)?;
        pool.lists(call, |row, picked| {
            picked.extend((0..call.arguments.len()).map(|argument| pool.value(argument, row)))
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
        let lists = call.lists_in(0)?;
        let lengths: Vec<i32> = lists
            .offsets()
            .lengths()
            .map(|length| length as i32)
            .collect();
        Ok(Arc::new(Int32Array::new(
            lengths.into(),
            lists.nulls().cloned(),
        )))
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
    let is_try = f.is_try();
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

/// `array_compact`: the array without its nulls.
fn array_compact(f: Invocation) -> Result<Typed> {
    rearrange(f, |call| {
        let pool = Pool::new(&call.arguments, 1)?;
        pool.lists(call, |row, picked| {
            picked.extend(pool.items(0, row)?.filter_map(|item| pool.valid(item)));
            Some(())
        })
    })
}

/// `array_insert(array, position, value)`, after which the value is at that position, from 1 or back
/// from -1. Nulls fill any gap.
fn array_insert(f: Invocation) -> Result<Typed> {
    let shared = common_type(&item_type(&f.arg(0)), &f.type_of(2))?;
    let result = array_of(shared.clone());
    let arguments = [
        f.arg(0).cast(&result)?,
        f.arg(2).cast(&shared)?,
        Typed::null().cast(&shared)?,
        f.arg(1),
    ];
    f.with_arguments(arguments).kernel(result, |call| {
        let position_in = integers(&call.arguments[3]);
        let pool = Pool::new(&call.arguments[..3], 1)?;
        let mut allowance = Allowance::of("array_insert");
        pool.lists(call, |row, picked| {
            let (Some(items), Some(position)) = (pool.items(0, row), position_in(row)) else {
                return Ok(None);
            };
            // How many items stand between the value and the end that the position counts from.
            let passed = (position.unsigned_abs() as usize)
                .checked_sub(1)
                .ok_or("array_insert counts from 1, or back from -1")?;
            let gap = passed.saturating_sub(items.len());
            allowance.spend(gap, size_of::<usize>())?;

            let nulls = std::iter::repeat_n(pool.value(2, row), gap);
            let value = [pool.value(1, row)];
            if position > 0 {
                let middle = items.start + passed - gap;
                picked.extend((items.start..middle).chain(nulls).chain(value));
                picked.extend(middle..items.end);
            } else {
                let middle = items.end - (passed - gap);
                picked.extend((items.start..middle).chain(value).chain(nulls));
                picked.extend(middle..items.end);
            }
            Ok::<_, String>(Some(()))
        })
    })
}

/// `array_repeat(value, count)`, which is empty for a negative count.
fn array_repeat(f: Invocation) -> Result<Typed> {
    let result = array_of(f.type_of(0));
    f.kernel(result, |call| {
        let count_in = integers(&call.arguments[1]);
        let pool = Pool::new(&call.arguments[..1], 0)?;
        let values = &call.arguments[0];
        // While an item is being picked, its position takes 8 bytes.
        let item_bytes = (array_size(values) / values.len().max(1)).max(8);
        let mut allowance = Allowance::of("array_repeat");
        pool.lists(call, |row, picked| {
            let count = count_in(row)?.max(0) as usize;
            let repeat = |()| picked.resize(picked.len() + count, pool.value(0, row));
            Some(allowance.spend(count, item_bytes).map(repeat))
        })
    })
}

/// `reverse`, of an array's items, of bytes, or of the characters of any other value as text.
fn reverse(f: Invocation) -> Result<Typed> {
    match f.type_of(0) {
        List(_) => rearrange(f, |call| {
            let pool = Pool::new(&call.arguments, 1)?;
            pool.lists(call, |row, picked| {
                pool.items(0, row).map(|items| picked.extend(items.rev()))
            })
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
        let start_in = integers(&call.arguments[1]);
        let length_in = integers(&call.arguments[2]);
        let pool = Pool::new(&call.arguments[..1], 1)?;
        pool.lists(call, |row, picked| {
            let (Some(items), Some(start), Some(length)) =
                (pool.items(0, row), start_in(row), length_in(row))
            else {
                return Ok(None);
            };
            let length =
                usize::try_from(length).or(Err("the length of a slice must not be negative"))?;
            let skipped = from_one(start, items.len())?.unwrap_or(usize::MAX);
            picked.extend(items.skip(skipped).take(length));
            Ok::<_, String>(Some(()))
        })
    })
}

/// `flatten`: the items of an array's arrays, one after another. Null if any of those is null.
fn flatten(f: Invocation) -> Result<Typed> {
    let result = as_array(item_placeholder(&f.arg(0)))?.data_type;
    let nested = f.arg(0).cast(&array_of(result.clone()))?;
    f.with_arguments([nested]).kernel(result, |call| {
        let outer = compacted(&call.array(0)?)?;
        let pool = Pool::new(std::slice::from_ref(outer.values()), 1)?;
        pool.lists(call, |row, picked| {
            for inner_row in item_range(&outer, row)? {
                picked.extend(pool.items(0, inner_row)?);
            }
            Some(())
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
        let lists = call.lists_in(0)?;
        let items = lists.values().as_string_view();
        let separator_in = call.texts(1);
        let replacement_in = (call.arguments.len() > 2).then(|| call.texts(2));
        call.text_rows(|row, joined| {
            let replacement = match &replacement_in {
                Some(read) => Some(read(row)?),
                None => None,
            };
            let text_of = |item| {
                if items.is_valid(item) {
                    Some(items.value(item))
                } else {
                    replacement
                }
            };
            push_joined(
                joined,
                item_range(&lists, row)?.filter_map(text_of),
                separator_in(row)?,
            );
            Some(())
        })
    })
}

/// Appends `parts` to `text`, with `separator` between them.
pub(super) fn push_joined<'a>(
    text: &mut String,
    parts: impl Iterator<Item = &'a str>,
    separator: &str,
) {
    for (position, part) in parts.enumerate() {
        if position > 0 {
            text.push_str(separator);
        }
        text.push_str(part);
    }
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
        let lists = call.lists_in(0)?;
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
    let arrays = (0..call.arguments.len()).map(|position| call.lists_in(position));
    let arrays: Vec<ListArray> = arrays.collect::<Computed<_>>()?;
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
        fields.push(take_at(lists.values(), positions)?);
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
pub(super) fn rearrange(f: Invocation, run: fn(&Call) -> Computed<ArrayRef>) -> Result<Typed> {
    let result = f.type_of(0);
    f.kernel(result, run)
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
    let lists = call.lists_in(0)?;
    let index_in = integers(&call.arguments[1]);
    let position = |row| match item_range(&lists, row).zip(index_in(row)) {
        Some((items, index)) => {
            Ok(find(index, items.len())?.map(|position| items.start + position))
        }
        None => Ok(None),
    };
    let positions = (0..call.rows)
        .map(position)
        .collect::<Result<Vec<_>, String>>()
        .map_err(DataFusionError::Execution)?;
    take_at(lists.values(), positions.into_iter())
}
