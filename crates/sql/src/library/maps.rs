//! Functions of maps. A map is made from its entries, and is taken apart as them.

use std::{collections::HashSet, sync::Arc};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, ListArray, MapArray},
        datatypes::DataType::*,
        row::{RowConverter, SortField},
    },
    common::{Result as Computed, exec_err},
    logical_expr::Operator,
};

use super::{
    Entry,
    arrays::{item_type, zip},
    pool::{Pool, picked_from, range},
};
use crate::{
    Result,
    semantics::{Call, Kernel, Typed, children, common_type, list, normalised, render, structs},
    types::canonical::{array_of, items, map_of, map_parts, struct_of},
};

pub(super) const ALL: &[Entry] = &[
    ("map", "any...", |f| {
        if f.arguments.len() % 2 == 1 {
            return f.refuse("takes keys and values in turn");
        }
        let every_other =
            |first| f.call("array", f.arguments.iter().skip(first).step_by(2).cloned());
        f.call(
            "map_from_entries",
            [zip(vec![
                ("key".into(), every_other(0)?),
                ("value".into(), every_other(1)?),
            ])?],
        )
    }),
    ("map_from_arrays", "array, array", |f| {
        let differ = f
            .call("size", [f.at(0)])?
            .compare(Operator::NotEq, f.call("size", [f.at(1)])?)?;
        let failure = f.call(
            "raise_error",
            [Typed::text("a map needs as many keys as values")],
        )?;
        Typed::case(
            [(differ, failure)],
            f.call(
                "map_from_entries",
                [zip(vec![
                    ("key".into(), f.at(0)),
                    ("value".into(), f.at(1)),
                ])?],
            )?,
        )
    }),
    ("map_from_entries", "array", |f| match item_type(&f.at(0)) {
        Struct(pair) if pair.len() == 2 => f.kernel(
            map_of(pair[0].data_type().clone(), pair[1].data_type().clone()),
            from_entries,
        ),
        _ => f.refuse("takes an array of structs with two fields"),
    }),
    ("map_entries", "map", |f| Ok(entries(f.at(0)))),
    ("map_keys", "map", |f| entries(f.at(0)).field("key")),
    ("map_values", "map", |f| entries(f.at(0)).field("value")),
    ("map_concat", "map, map...", |f| {
        f.call(
            "map_from_entries",
            [f.call("concat", f.arguments.iter().cloned().map(entries))?],
        )
    }),
    ("map_contains_key", "map, any", |f| {
        f.call("array_contains", [f.call("map_keys", [f.at(0)])?, f.at(1)])
    }),
    ("str_to_map", "string, string?, string?", |f| {
        let f = f.or(1, [Typed::text(","), Typed::text(":")]);
        let pairs = f.call("split", [f.at(0), f.at(1)])?;
        let pairs = super::lambdas::each_item(pairs, |pair| {
            let sides = f.call("split", [pair, f.at(2), super::int(2)])?;
            let side = |position| {
                Ok((
                    format!("c{position}"),
                    f.call("get", [sides.clone(), super::int(position)])?,
                ))
            };
            Ok(Typed::structure(
                [0, 1].into_iter().map(side).collect::<Result<_>>()?,
            ))
        })?;
        Typed::case(
            [(
                f.at(2).null_test(false),
                f.call("map_from_entries", [pairs])?,
            )],
            Typed::null(),
        )
    }),
];

pub(super) fn entries(map: Typed) -> Typed {
    let (keys, values) = map_parts(&map.data_type).expect("it is a map");
    let kernel = Kernel::new(
        "map_entries",
        array_of(struct_of([
            ("key", keys.clone()),
            ("value", values.clone()),
        ])),
        |call| {
            let (_, offsets, pairs, nulls, _) = call.array(0)?.as_map().clone().into_parts();
            let List(field) = &call.result else {
                unreachable!("it gives lists")
            };
            Ok(Arc::new(ListArray::try_new(
                field.clone(),
                offsets,
                structs(
                    field.data_type(),
                    pairs.columns().to_vec(),
                    None,
                    pairs.len(),
                )?,
                nulls,
            )?))
        },
    );
    kernel.call([map])
}

fn from_entries(call: &Call) -> Computed<ArrayRef> {
    let lists = call.array(0)?;
    let pairs = lists.as_list::<i32>().values();
    let own = |row| {
        range(&lists, row).filter(|entries| entries.clone().all(|entry| pairs.is_valid(entry)))
    };
    let pairs = picked_from(pairs, (0..call.rows).filter_map(own).flatten().map(Some))?;
    let mut sides = children(&pairs).collect::<Result<Vec<_>, _>>()?;
    sides[0] = normalised(&sides[0]);
    let (_, offsets, _, nulls) = list(
        lists.data_type(),
        pairs.clone(),
        (0..call.rows).map(|row| own(row).map(|entries| entries.len())),
    )
    .into_parts();
    if sides[0].logical_null_count() > 0 {
        return exec_err!("a map's key must not be null");
    }
    let keys = RowConverter::new(vec![SortField::new(sides[0].data_type().clone())])?
        .convert_columns(&sides[..1])?;
    for ends in offsets.windows(2) {
        let mut seen = HashSet::new();
        if let Some(repeat) =
            (ends[0] as usize..ends[1] as usize).find(|&entry| !seen.insert(keys.row(entry)))
        {
            return exec_err!(
                "a map has the key {} twice",
                render(&sides[0], repeat).unwrap_or_default()
            );
        }
    }
    let Map(field, _) = &call.result else {
        unreachable!("it gives maps")
    };
    Ok(Arc::new(MapArray::try_new(
        field.clone(),
        offsets,
        structs(field.data_type(), sides, None, pairs.len())?
            .as_struct()
            .clone(),
        nulls,
        false,
    )?))
}

/// A key that the map lacks gives a null.
pub(super) fn lookup(map: Typed, key: Typed) -> Result<Typed> {
    let keys = entries(map.clone()).field("key")?;
    let values = entries(map).field("value")?;
    let shared = common_type(&item_type(&keys), &key.data_type)?;
    let kernel = Kernel::new(
        "value_of",
        items(&values.data_type).cloned().unwrap_or(Null),
        |call| {
            let (pool, keys) = Pool::keyed(
                &Call {
                    arguments: call.arguments[..2].to_vec(),
                    result: Null,
                    ..*call
                },
                1,
            )?;
            let values = call.array(2)?;
            let find = |row| {
                Some(
                    range(&values, row)?.start
                        + pool
                            .items(0, row)?
                            .position(|item| keys.row(item) == keys.row(pool.value(1, row)))?,
                )
            };
            picked_from(values.as_list::<i32>().values(), (0..call.rows).map(find))
        },
    );
    Ok(kernel.call([
        keys.cast(&array_of(shared.clone()))?,
        key.cast(&shared)?,
        values,
    ]))
}
