//! Functions of maps. A map is made from its entries, and is taken apart as them.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, MapArray},
    datatypes::DataType::*,
};
use datafusion_common::{Result as Computed, exec_err};
use datafusion_expr::Operator;

use super::{
    CallContext, Entry, Invocation,
    arrays::{item_type, zip},
    int,
    lambdas::each_item,
    order::{Order, Sorted},
    pool::{Pool, item_range, take_at},
};
use crate::{
    Result,
    semantics::{Call, Kernel, Typed, children, common_type, list, normalised, render, structs},
    types::{array_of, map_of, map_parts, struct_of},
};

pub(super) const ALL: &[Entry] = &[
    ("map", "any...", make_map),
    ("map_from_arrays", "array, array", map_from_arrays),
    ("map_from_entries", "array", map_from_entries),
    ("map_entries", "map", |f| Ok(entries(f.arg(0)))),
    ("map_keys", "map", |f| entries(f.arg(0)).field("key")),
    ("map_values", "map", |f| entries(f.arg(0)).field("value")),
    ("map_concat", "map, map...", |f| {
        let pairs = f.call("concat", f.arguments.iter().cloned().map(entries))?;
        f.call("map_from_entries", [pairs])
    }),
    ("map_contains_key", "map, any", |f| {
        f.call(
            "array_contains",
            [f.call("map_keys", [f.arg(0)])?, f.arg(1)],
        )
    }),
    ("str_to_map", "string, string?, string?", str_to_map),
];

/// For each key that either of two maps has, a struct of the `key` and its `first` and `second` value.
pub(super) fn joined_entries(setting: &CallContext, maps: [Typed; 2]) -> Result<Typed> {
    let [first_keys, second_keys] = maps.clone().map(|map| setting.call("map_keys", [map]));
    let keys = setting.call("array_union", [first_keys?, second_keys?])?;
    let mut fields = vec![("key".to_owned(), keys.clone())];
    for (name, map) in ["first", "second"].into_iter().zip(maps) {
        let own_keys = entries(map.clone()).field("key")?.cast(&keys.data_type)?;
        let values = entries(map).field("value")?;
        let kernel = Kernel::new("values_of_keys", values.data_type.clone(), values_of_keys);
        fields.push((
            name.to_owned(),
            kernel.call([keys.clone(), own_keys, values]),
        ));
    }
    zip(fields)
}

/// Takes arrays of wanted keys, of a map's keys and of its values. Gives the value of each wanted key.
fn values_of_keys(call: &Call) -> Computed<ArrayRef> {
    let (pool, order) = Pool::ordered(&call.arguments[..2], 2)?;
    let values = call.lists_in(2)?;
    let mut positions = Vec::new();
    let mut lengths = Vec::new();
    for row in 0..call.rows {
        let wanted = pool.items(0, row);
        lengths.push(wanted.as_ref().map(|keys| keys.len()));
        let keys = pool.items(1, row).unwrap_or_default();
        let mut pairs = Vec::from_iter(keys.zip(item_range(&values, row).unwrap_or_default()));
        pairs.sort_unstable_by(|&(a, _), &(b, _)| order.compare(a, b));
        for key in wanted.unwrap_or_default() {
            let found = pairs.binary_search_by(|&(own, _)| order.compare(own, key));
            positions.push(found.ok().map(|pair| pairs[pair].1));
        }
    }
    let items = take_at(values.values(), positions.into_iter())?;
    Ok(Arc::new(list(&call.result, items, lengths.into_iter())))
}

/// `map(key, value, ...)`, whose arguments are keys and values in turn.
fn make_map(f: Invocation) -> Result<Typed> {
    if f.arguments.len() % 2 == 1 {
        return f.refuse("takes keys and values in turn");
    }
    let keys = f.call("array", f.arguments.iter().step_by(2).cloned())?;
    let values = f.call("array", f.arguments.iter().skip(1).step_by(2).cloned())?;
    zip_into_map(&f, keys, values)
}

/// `map_from_arrays(keys, values)`, which fails if their lengths differ.
fn map_from_arrays(f: Invocation) -> Result<Typed> {
    let key_count = f.call("size", [f.arg(0)])?;
    let value_count = f.call("size", [f.arg(1)])?;
    let counts_differ = key_count.compare(Operator::NotEq, value_count)?;
    let message = Typed::text("a map needs as many keys as values");
    let failure = f.call("raise_error", [message])?;
    let map = zip_into_map(&f, f.arg(0), f.arg(1))?;
    Typed::case([(counts_differ, failure)], map)
}

/// The map of an array of keys and an array of values.
fn zip_into_map(f: &Invocation, keys: Typed, values: Typed) -> Result<Typed> {
    let pairs = zip(vec![("key".into(), keys), ("value".into(), values)])?;
    f.call("map_from_entries", [pairs])
}

/// `map_from_entries`, which takes an array of structs that each hold a key and a value.
fn map_from_entries(f: Invocation) -> Result<Typed> {
    match item_type(&f.arg(0)) {
        Struct(pair) if pair.len() == 2 => f.kernel(
            map_of(pair[0].data_type().clone(), pair[1].data_type().clone()),
            from_entries,
        ),
        _ => f.refuse("takes an array of structs with two fields"),
    }
}

/// `str_to_map(text, pair_separator, key_separator)`. Both separators are regular expressions.
fn str_to_map(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(1, [Typed::text(","), Typed::text(":")]);
    let pair_texts = f.call("split", [f.arg(0), f.arg(1)])?;
    let pairs = each_item(pair_texts, |pair_text| {
        let sides = f.call("split", [pair_text, f.arg(2), int(2)])?;
        let key = f.call("get", [sides.clone(), int(0)])?;
        let value = f.call("get", [sides, int(1)])?;
        Ok(Typed::structure(vec![
            ("c0".into(), key),
            ("c1".into(), value),
        ]))
    })?;
    let has_key_separator = f.arg(2).null_test(false);
    let map = f.call("map_from_entries", [pairs])?;
    Typed::case([(has_key_separator, map)], Typed::null())
}

/// A map as an array of structs, whose fields are `key` and `value`.
pub(super) fn entries(map: Typed) -> Typed {
    let (key_type, value_type) = map_parts(&map.data_type).expect("it is a map");
    let entry_type = struct_of([("key", key_type.clone()), ("value", value_type.clone())]);
    let kernel = Kernel::new("map_entries", array_of(entry_type), |call| {
        let (_, offsets, pairs, nulls, _) = call.array(0)?.as_map().clone().into_parts();
        let List(field) = &call.result else {
            unreachable!("it gives lists")
        };
        let items = structs(
            field.data_type(),
            pairs.columns().to_vec(),
            None,
            pairs.len(),
        )?;
        let lists = ListArray::try_new(field.clone(), offsets, items, nulls)?;
        Ok(Arc::new(lists))
    });
    kernel.call([map])
}

/// The kernel of `map_from_entries`. An array that holds a null entry gives a null.
fn from_entries(call: &Call) -> Computed<ArrayRef> {
    let lists = call.lists_in(0)?;
    let all_pairs = lists.values();
    let entries_of = |row| {
        item_range(&lists, row)
            .filter(|entries| entries.clone().all(|entry| all_pairs.is_valid(entry)))
    };
    let positions = (0..call.rows).filter_map(entries_of).flatten().map(Some);
    let pairs = take_at(all_pairs, positions)?;

    // The keys, and then the values.
    let mut columns = children(&pairs).collect::<Result<Vec<_>, _>>()?;
    columns[0] = normalised(&columns[0]);
    let lengths = (0..call.rows).map(|row| entries_of(row).map(|entries| entries.len()));
    let (_, offsets, _, nulls) = list(lists.data_type(), pairs.clone(), lengths).into_parts();
    check_keys(&columns[0], &offsets)?;

    let Map(field, _) = &call.result else {
        unreachable!("it gives maps")
    };
    let entries = structs(field.data_type(), columns, None, pairs.len())?;
    let entries = entries.as_struct().clone();
    let maps = MapArray::try_new(field.clone(), offsets, entries, nulls, false)?;
    Ok(Arc::new(maps))
}

/// Fails if a key is null, or comes twice in one map. `offsets` says where each map's keys start
/// and end.
fn check_keys(keys: &ArrayRef, offsets: &[i32]) -> Computed<()> {
    if keys.logical_null_count() > 0 {
        return exec_err!("a map's key must not be null");
    }
    let order = Order::of(keys)?;
    let mut sorted = Sorted::default();
    for ends in offsets.windows(2) {
        order.sort(ends[0] as usize..ends[1] as usize, &mut sorted);
        if let Some(repeated) = order.runs(&sorted).find(|run| run.length > 1) {
            let key = render(keys, repeated.first).unwrap_or_default();
            return exec_err!("a map has the key {key} twice");
        }
    }
    Ok(())
}

/// `map[key]`, which is null if the map lacks the key.
pub(super) fn lookup(map: Typed, key: Typed) -> Result<Typed> {
    let keys = entries(map.clone()).field("key")?;
    let values = entries(map).field("value")?;
    let key_type = common_type(&item_type(&keys), &key.data_type)?;
    let keys = keys.cast(&array_of(key_type.clone()))?;
    let key = key.cast(&key_type)?;
    let kernel = Kernel::new("value_of", item_type(&values), value_of);
    Ok(kernel.call([keys, key, values]))
}

/// The kernel of [`lookup`]. Its arguments are a map's keys, the key to find, and the map's values.
fn value_of(call: &Call) -> Computed<ArrayRef> {
    let (pool, order) = Pool::ordered(&call.arguments[..2], 1)?;
    let values = call.lists_in(2)?;
    let find = |row| {
        let first_value = item_range(&values, row)?.start;
        let is_wanted = |item| order.are_equal(item, pool.value(1, row));
        Some(first_value + pool.items(0, row)?.position(is_wanted)?)
    };
    take_at(values.values(), (0..call.rows).map(find))
}
