//! Functions of arrays.

use std::{collections::HashSet, sync::Arc};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, Int32Array, new_empty_array},
        datatypes::DataType::{self, *},
    },
    common::{DataFusionError, Result as Computed, ScalarValue},
};

use super::{
    Entry, Invocation, int,
    pool::{Pool, number, picked_from, range},
    sequence::sequence,
};
use crate::{
    Error, Result,
    semantics::{Call, Kernel, Typed, common_type, list, structs, unify},
    types::canonical::{STRING, array_of, items, sql_name, struct_of},
};

/// For what a function makes from little, as `sequence` does.
pub(super) const MOST_ITEMS: usize = 100_000_000;
pub(super) const TOO_MANY: &str = "the arrays of one batch would have over 100,000,000 items";

pub(super) const ALL: &[Entry] = &[
    ("array", "any...", |f| {
        let (values, shared) = unify(f.arguments.clone())?;
        if values.is_empty() {
            let empty = list(
                &array_of(Null),
                new_empty_array(&Null),
                [Some(0)].into_iter(),
            );
            return Ok(Typed::literal(ScalarValue::List(Arc::new(empty))));
        }
        f.with(values).kernel(array_of(shared), |call| {
            Pool::new(call, 0)?.lists(|pool, row| {
                Ok(Some(
                    (0..call.arguments.len())
                        .map(|which| pool.value(which, row))
                        .collect(),
                ))
            })
        })
    }),
    ("size cardinality array_size", "any", |f| {
        match f.type_of(0) {
            Map(..) => f.call("size", [f.call("map_entries", [f.at(0)])?]),
            _ => f.clone().with([as_array(f.at(0))?]).kernel(Int32, |call| {
                let lists = call.array(0)?;
                call.rows(|row| {
                    lists
                        .is_valid(row)
                        .then(|| lists.as_list::<i32>().value_length(row))
                })
            }),
        }
    }),
    ("get", "array, int", |f| {
        item(f, |call| {
            nth(call, |index, length| {
                Ok(usize::try_from(index).ok().filter(|&index| index < length))
            })
        })
    }),
    ("element_at try_element_at", "any, any", |f| {
        match f.type_of(0) {
            Map(..) => f.at(0).item(f.at(1)),
            _ => {
                let arguments = [as_array(f.at(0))?, f.at(1).cast(&Int64)?];
                // The index 0 is an error in both.
                let is_try = f.name.starts_with("try_");
                let name = if is_try {
                    "element_or_null"
                } else {
                    "element_at"
                };
                let kernel = Kernel::with(
                    name,
                    item_type(&arguments[0]),
                    is_try,
                    |&is_try, call| {
                        nth(call, |index, length| {
                            match from_one(index, length)?.filter(|&position| position < length) {
                                None if !is_try => Err(format!(
                                    "there is no element {index} in an array of {length}; try_element_at gives a null instead"
                                )),
                                position => Ok(position),
                            }
                        })
                    },
                );
                Ok(kernel.call(arguments))
            }
        }
    }),
    ("array_contains", "array, any", |f| {
        alike(f, 1)?.kernel(Boolean, |call| {
            let (pool, keys) = Pool::keyed(call, 1)?;
            call.rows(|row| {
                let wanted = pool.valid(pool.value(1, row))?;
                let mut items = pool.items(0, row)?;
                let is_found = items.clone().any(|item| keys.row(item) == keys.row(wanted));
                (is_found || items.all(|item| pool.valid(item).is_some())).then_some(is_found)
            })
        })
    }),
    ("array_position", "array, any", |f| {
        alike(f, 1)?.kernel(Int64, |call| {
            let (pool, keys) = Pool::keyed(call, 1)?;
            call.rows(|row| {
                let wanted = pool.valid(pool.value(1, row))?;
                Some(
                    pool.items(0, row)?
                        .position(|item| keys.row(item) == keys.row(wanted))
                        .map_or(0, |position| position as i64 + 1),
                )
            })
        })
    }),
    ("arrays_overlap", "array, array", |f| {
        alike(f, 2)?.kernel(Boolean, |call| {
            let (pool, keys) = Pool::keyed(call, 2)?;
            call.rows(|row| {
                let a = pool.items(0, row)?;
                let b = pool.items(1, row)?;
                let known: HashSet<_> = a
                    .clone()
                    .filter_map(|item| pool.valid(item))
                    .map(|item| keys.row(item))
                    .collect();
                let is_shared = b.clone().any(|item| known.contains(&keys.row(item)));
                (is_shared
                    || a.is_empty()
                    || b.is_empty()
                    || a.chain(b).all(|item| pool.valid(item).is_some()))
                .then_some(is_shared)
            })
        })
    }),
    ("array_distinct", "array", |f| {
        rearrange(f, |call| distinct(call, 1, None))
    }),
    ("array_union", "array, array", |f| {
        f.call("array_distinct", [f.call("concat", f.arguments.clone())?])
    }),
    ("array_intersect", "array, array", |f| {
        rearrange(alike(f, 2)?, |call| distinct(call, 2, Some(true)))
    }),
    ("array_except", "array, array", |f| {
        rearrange(alike(f, 2)?, |call| distinct(call, 2, Some(false)))
    }),
    ("array_remove", "array, any", |f| {
        rearrange(alike(f, 1)?, |call| {
            let (pool, keys) = Pool::keyed(call, 1)?;
            pool.lists(|pool, row| {
                Ok(pool
                    .valid(pool.value(1, row))
                    .zip(pool.items(0, row))
                    .map(|(gone, items)| {
                        items
                            .filter(|&item| keys.row(item) != keys.row(gone))
                            .collect()
                    }))
            })
        })
    }),
    ("array_compact", "array", |f| {
        rearrange(f, |call| {
            Pool::new(call, 1)?.lists(|pool, row| {
                Ok(pool
                    .items(0, row)
                    .map(|items| items.filter_map(|item| pool.valid(item)).collect()))
            })
        })
    }),
    ("array_append", "array, any", |f| {
        f.call("concat", [f.at(0), f.call("array", [f.at(1)])?])
    }),
    ("array_prepend", "array, any", |f| {
        f.call("concat", [f.call("array", [f.at(1)])?, f.at(0)])
    }),
    ("array_repeat", "any, int", |f| {
        f.clone().kernel(array_of(f.type_of(0)), |call| {
            let counts = call.array(1)?;
            let mut total = 0;
            Pool::new(call, 0)?.lists(|pool, row| {
                let count = number(&counts, row).map(|count| count.max(0) as usize);
                total += count.unwrap_or(0).min(MOST_ITEMS + 1);
                if total > MOST_ITEMS {
                    Err(TOO_MANY.into())
                } else {
                    Ok(count.map(|count| vec![pool.value(0, row); count]))
                }
            })
        })
    }),
    ("reverse", "any", |f| match f.type_of(0) {
        List(_) => rearrange(f, |call| {
            Pool::new(call, 1)?
                .lists(|pool, row| Ok(pool.items(0, row).map(|items| items.rev().collect())))
        }),
        Binary => f.kernel(Binary, |call| {
            call.each(|bytes: &[u8]| Vec::from_iter(bytes.iter().rev().copied()))
        }),
        _ => Typed::native(
            datafusion::functions::unicode::reverse(),
            [f.at(0).cast(&STRING)?],
            STRING,
        ),
    }),
    ("slice", "array, int, int", |f| {
        let ends = [f.at(1), f.at(2)];
        Ok(Kernel::new("slice", f.type_of(0), |call| {
            let starts = call.array(1)?;
            let lengths = call.array(2)?;
            let lists = Call {
                arguments: vec![call.array(0)?],
                result: call.result.clone(),
                ..*call
            };
            Pool::new(&lists, 1)?.lists(|pool, row| {
                let Some(((items, start), length)) = pool
                    .items(0, row)
                    .zip(number(&starts, row))
                    .zip(number(&lengths, row))
                else {
                    return Ok(None);
                };
                let length = usize::try_from(length)
                    .or(Err("the length of a slice must not be negative"))?;
                Ok(Some(
                    items
                        .clone()
                        .skip(from_one(start, items.len())?.unwrap_or(usize::MAX))
                        .take(length)
                        .collect(),
                ))
            })
        })
        .call([f.at(0)].into_iter().chain(ends)))
    }),
    ("sort_array", "array, boolean?", |f| {
        let ascending = rearrange(f.clone().with([f.at(0)]), |call| sorted(call, true))?;
        match f.arguments.get(1) {
            Some(is_ascending) => {
                let descending = (
                    is_ascending.clone().negated_if(true)?,
                    f.call("reverse", [ascending.clone()])?,
                );
                Typed::case(
                    [(is_ascending.clone(), ascending), descending],
                    Typed::null(),
                )
            }
            None => Ok(ascending),
        }
    }),
    ("array_sort", "array", |f| {
        rearrange(f, |call| sorted(call, false))
    }),
    ("array_min", "array", |f| {
        f.call("get", [f.call("array_sort", [f.at(0)])?, int(0)])
    }),
    ("array_max", "array", |f| {
        f.call(
            "try_element_at",
            [f.call("sort_array", [f.at(0)])?, int(-1)],
        )
    }),
    ("flatten", "array", |f| {
        let inner = as_array(Typed::new(Default::default(), item_type(&f.at(0))))?.data_type;
        f.clone()
            .with([f.at(0).cast(&array_of(inner.clone()))?])
            .kernel(inner, |call| {
                let outer = call.array(0)?;
                let inner = Call {
                    arguments: vec![outer.as_list::<i32>().values().clone()],
                    rows: outer.as_list::<i32>().values().len(),
                    result: call.result.clone(),
                    ..*call
                };
                Pool::new(&inner, 1)?
                    .for_rows(call.rows)
                    .lists(|pool, row| {
                        let parts = range(&outer, row).and_then(|parts| {
                            parts
                                .map(|part| pool.items(0, part))
                                .collect::<Option<Vec<_>>>()
                        });
                        Ok(parts.map(|parts| parts.into_iter().flatten().collect()))
                    })
            })
    }),
    ("arrays_zip", "array, array...", |f| {
        zip(f
            .arguments
            .iter()
            .enumerate()
            .map(|(position, array)| (position.to_string(), array.clone()))
            .collect())
    }),
    ("array_join", "array, string, string?", |mut f| {
        f.arguments[0] = f.at(0).cast(&array_of(STRING))?;
        f.kernel(STRING, |call| {
            let stand_ins = (call.arguments.len() > 2)
                .then(|| call.array(2))
                .transpose()?;
            let lists = call.array(0)?;
            let separators = call.array(1)?;
            let texts = lists.as_list::<i32>().values().as_string_view();
            call.rows(|row| {
                let stand_in = stand_ins.as_ref().map(|texts| {
                    texts
                        .is_valid(row)
                        .then(|| texts.as_string_view().value(row))
                });
                let parts = range(&lists, row)
                    .filter(|_| separators.is_valid(row) && stand_in != Some(None))?;
                let parts = parts.filter_map(|item| {
                    texts
                        .is_valid(item)
                        .then(|| texts.value(item))
                        .or(stand_in.flatten())
                });
                Some(
                    parts
                        .collect::<Vec<_>>()
                        .join(separators.as_string_view().value(row)),
                )
            })
        })
    }),
    ("sequence", "any, any, any?", sequence),
];

/// `arrays_zip`, with these names for its fields.
pub(crate) fn zip_by_names(fields: Vec<(String, Typed)>) -> Result<Typed> {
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

pub(super) fn item_type(array: &Typed) -> DataType {
    items(&array.data_type).cloned().unwrap_or(Null)
}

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

/// For each item, its position from 0.
pub(super) fn positions(array: Typed) -> Typed {
    let kernel = Kernel::new("positions", array_of(Int32), |call| {
        let lists = call.array(0)?;
        let lengths = (0..call.rows).map(|row| range(&lists, row).map(|items| items.len()));
        let numbers = Int32Array::from_iter_values(
            lengths
                .clone()
                .flatten()
                .flat_map(|length| 0..length as i32),
        );
        Ok(Arc::new(list(&call.result, Arc::new(numbers), lengths)))
    });
    kernel.call([array])
}

/// An array of structs, as long as the longest of `fields`.
pub(super) fn zip(fields: Vec<(String, Typed)>) -> Result<Typed> {
    let result = array_of(struct_of(
        fields.iter().map(|(name, array)| (name, item_type(array))),
    ));
    let kernel = Kernel::new("zip", result, |call| {
        let arrays = call.arrays()?;
        let length = |row| {
            arrays.iter().try_fold(0, |longest, lists| {
                Some(range(lists, row)?.len().max(longest))
            })
        };
        let lengths: Vec<Option<usize>> = (0..call.rows).map(length).collect();
        let field = |lists: &ArrayRef| {
            let padded = |row: usize| {
                range(lists, row)
                    .unwrap_or_default()
                    .map(Some)
                    .chain(std::iter::repeat(None))
                    .take(lengths[row].unwrap_or(0))
            };
            picked_from(
                lists.as_list::<i32>().values(),
                (0..call.rows).flat_map(padded),
            )
        };
        let rows = items(&call.result).expect("it gives lists");
        let rows = structs(
            rows,
            arrays.iter().map(field).collect::<Computed<_>>()?,
            None,
            lengths.iter().flatten().sum(),
        )?;
        Ok(Arc::new(list(&call.result, rows, lengths.iter().copied())))
    });
    Ok(kernel.call(fields.into_iter().map(|(_, array)| array)))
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
                let kernel = Kernel::new("item", item_type(&self), |call| {
                    nth(call, |index, length| {
                        let missing = || {
                            format!(
                                "there is no index {index} in an array of {length}, which starts at 0; get gives a null instead"
                            )
                        };
                        usize::try_from(index)
                            .ok()
                            .filter(|&index| index < length)
                            .map(Some)
                            .ok_or_else(missing)
                    })
                });
                Ok(kernel.call([as_array(self)?, index.cast(&Int64)?]))
            }
        }
    }
}

type Run = fn(&Call) -> Computed<ArrayRef>;

fn item(f: Invocation, run: Run) -> Result<Typed> {
    f.clone().kernel(item_type(&f.at(0)), run)
}

fn rearrange(f: Invocation, run: Run) -> Result<Typed> {
    f.clone().kernel(f.type_of(0), run)
}

/// With one type for the items of its first arguments, which are `arrays`, and for the others.
fn alike(f: Invocation, arrays: usize) -> Result<Invocation> {
    let own = |position: usize| {
        if position < arrays {
            item_type(&f.arguments[position])
        } else {
            f.type_of(position)
        }
    };
    let shared = (0..f.arguments.len()).try_fold(Null, |shared, position| {
        common_type(&shared, &own(position))
    })?;
    let cast = |position: usize| {
        f.at(position).cast(&if position < arrays {
            array_of(shared.clone())
        } else {
            shared.clone()
        })
    };
    let arguments = (0..f.arguments.len())
        .map(cast)
        .collect::<Result<Vec<_>>>()?;
    Ok(f.with(arguments))
}

/// The position of an index that counts from 1, or back from -1.
fn from_one(index: i64, length: usize) -> Result<Option<usize>, String> {
    match index {
        0 => Err("element_at and slice count from 1, or back from -1".into()),
        1.. => Ok(Some(index as usize - 1)),
        _ => Ok(length.checked_sub(index.unsigned_abs() as usize)),
    }
}

/// `find` is given an index and the array's length.
fn nth(
    call: &Call,
    find: impl Fn(i64, usize) -> Result<Option<usize>, String>,
) -> Computed<ArrayRef> {
    let lists = call.array(0)?;
    let indexes = call.array(1)?;
    let position = |row| match range(&lists, row).zip(number(&indexes, row)) {
        Some((items, index)) => {
            Ok(find(index, items.len())?.map(|position| items.start + position))
        }
        None => Ok(None),
    };
    let positions = (0..call.rows)
        .map(position)
        .collect::<Result<Vec<_>, String>>()
        .map_err(DataFusionError::Execution)?;
    picked_from(lists.as_list::<i32>().values(), positions.into_iter())
}

/// Each item of the first array once, if it `is_in_second` as that says.
fn distinct(call: &Call, arrays: usize, is_in_second: Option<bool>) -> Computed<ArrayRef> {
    let (pool, keys) = Pool::keyed(call, arrays)?;
    pool.lists(|pool, row| {
        Ok(pool
            .items(0, row)
            .zip(pool.items(arrays - 1, row))
            .map(|(first, second)| {
                let second: HashSet<_> = second.map(|item| keys.row(item)).collect();
                let mut seen = HashSet::new();
                first
                    .filter(|&item| {
                        is_in_second.is_none_or(|is_in| second.contains(&keys.row(item)) == is_in)
                            && seen.insert(keys.row(item))
                    })
                    .collect()
            }))
    })
}

/// Items are sorted as integers, by the first bytes of their keys, and by whole keys only where
/// those tie.
fn sorted(call: &Call, are_nulls_first: bool) -> Computed<ArrayRef> {
    let (pool, keys) = Pool::keyed(call, 1)?;
    pool.lists(|pool, row| {
        let mut items: Option<Vec<usize>> = pool.items(0, row).map(Iterator::collect);
        items.iter_mut().for_each(|items| {
            let start = |item: usize| {
                let is_last = !are_nulls_first && pool.valid(item).is_none();
                u128::from(if is_last {
                    u64::MAX
                } else {
                    crate::run::head(keys.row(item).data())
                }) << 64
                    | item as u128
            };
            let mut entries: Vec<u128> = items.drain(..).map(start).collect();
            entries.sort_unstable();
            for tied in entries.chunk_by_mut(|a, b| a >> 64 == b >> 64) {
                tied.sort_by_key(|&entry| keys.row(entry as usize));
            }
            items.extend(entries.into_iter().map(|entry| entry as usize));
        });
        Ok(items)
    })
}
