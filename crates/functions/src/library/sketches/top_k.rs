//! `approx_top_k` and its parts, which estimate the most frequent values and their counts.
//!
//! The *state* that those parts pass each other is a struct: the sketch, how many items it tracks, a null
//! of the items' type, and that type as text.

use std::{ops::RangeInclusive, sync::Arc};

use arrow::{
    array::{
        Array, ArrayData, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray,
        Decimal128Array, Int64Array, make_array,
    },
    buffer::Buffer,
    compute::cast,
    datatypes::{
        DataType::{self, *},
        Decimal128Type,
    },
};
use datafusion_common::{DataFusionError, Result as Computed, exec_err};
use serde::{Deserialize, Serialize};

use super::frequent_items::{FrequentItems, Layout, signed};
use crate::{
    Result,
    library::{
        Invocation,
        fold::{Checked, Fold},
        hashes::shortest_bytes,
        int,
        pool::integers,
    },
    semantics::{Call, Kernel, Typed, list, structs},
    types::{STRING, array_of, items, sql_name, struct_of},
};

const TRACKED: RangeInclusive<i64> = 1..=1_000_000;
const DEFAULT_TRACKED: i32 = 10_000;
const DEFAULT_K: i64 = 5;

/// How Spark stores the items of a type, if it counts such.
fn layout_of(item_type: &DataType) -> Option<Layout> {
    let tagged = |tag, width| Layout::Tagged { tag, width };
    Some(match *item_type {
        Boolean => Layout::Boolean,
        Int8 => tagged(2, 1),
        Int16 => tagged(3, 2),
        Float32 => tagged(6, 4),
        Int32 | Date32 | Decimal128(..=9, _) => tagged(9, 4),
        Int64 | Float64 | Timestamp(..) | Decimal128(..=18, _) => Layout::Word,
        STRING | Decimal128(..) => Layout::Counted,
        _ => return None,
    })
}

/// `approx_top_k(value, k, tracked)`.
pub(super) fn of_values(f: Invocation) -> Result<Typed> {
    let k = f.integer_within(1, TRACKED)?.unwrap_or(DEFAULT_K);
    let tracked = f.integer_within(2, TRACKED)?.unwrap_or(DEFAULT_TRACKED);
    let (sketch, item_type) = sketch_of_values(&f, tracked)?;
    Ok(top_items(sketch, int(tracked.into()), k, item_type))
}

/// `approx_top_k_accumulate(value, tracked)`.
pub(super) fn accumulate(f: Invocation) -> Result<Typed> {
    let tracked = f.integer_within(1, TRACKED)?.unwrap_or(DEFAULT_TRACKED);
    let (sketch, item_type) = sketch_of_values(&f, tracked)?;
    state(sketch, Typed::literal(tracked), &item_type)
}

/// `approx_top_k_combine(state, tracked)`. Without the second argument, all states must track equally many.
pub(super) fn combine(f: Invocation) -> Result<Typed> {
    let parts = StateParts::of(&f)?;
    let tracked: Option<i32> = f.integer_within(1, TRACKED)?;
    let fold = TopOfSketches {
        layout: parts.layout,
        tracked: tracked.map(|tracked| tracked as usize),
    };
    let sketch = f.fold(fold, [parts.sketch]);
    if let Some(tracked) = tracked {
        return state(sketch, Typed::literal(tracked), &parts.item_type);
    }

    let shared = Kernel::new("shared_size", Int32, |call| {
        call.each(|(least, most): (i32, i32)| {
            if least == most {
                return Ok(least);
            }
            Err(format!(
                "approx_top_k_combine: the sketches track {least} and {most} items; \
                 give the number that the result is to track"
            ))
        })
    });
    let shared = shared.call([
        f.call_aggregate("min", [parts.tracked.clone()])?,
        f.call_aggregate("max", [parts.tracked])?,
    ]);
    let tracked = Typed::coalesce(vec![shared, Typed::literal(DEFAULT_TRACKED)])?;
    state(sketch, tracked, &parts.item_type)
}

/// `approx_top_k_estimate(state, k)`.
pub(super) fn estimate(f: Invocation) -> Result<Typed> {
    let parts = StateParts::of(&f)?;
    let k = f.integer_within(1, TRACKED)?.unwrap_or(DEFAULT_K);
    let tracked = parts.tracked.cast(&Int64)?;
    Ok(top_items(parts.sketch, tracked, k, parts.item_type))
}

fn state(sketch: Typed, tracked: Typed, item_type: &DataType) -> Result<Typed> {
    let declaration = match *item_type {
        STRING => "item string not null".to_owned(),
        _ => format!("item {} NOT NULL", sql_name(item_type)),
    };
    Ok(Typed::structure(vec![
        ("sketch".into(), sketch),
        ("maxItemsTracked".into(), tracked),
        ("itemDataType".into(), Typed::null().cast(item_type)?),
        ("itemDataTypeDDL".into(), Typed::text(declaration)),
    ]))
}

/// What the state in a call's first argument holds.
struct StateParts {
    sketch: Typed,
    tracked: Typed,
    item_type: DataType,
    layout: Layout,
}

impl StateParts {
    fn of(f: &Invocation) -> Result<Self> {
        if let Ok([(_, sketch), (_, tracked), (_, item), _]) = f.arg(0).fields().as_deref()
            && sketch.data_type == Binary
            && tracked.data_type == Int32
            && let Some(layout) = layout_of(&item.data_type)
        {
            return Ok(Self {
                sketch: sketch.clone(),
                tracked: tracked.clone(),
                item_type: item.data_type.clone(),
                layout,
            });
        }
        f.refuse("takes a result of approx_top_k_accumulate or approx_top_k_combine")
    }
}

/// The sketch of the first argument of `f`, and the type of its items.
fn sketch_of_values(f: &Invocation, tracked: i32) -> Result<(Typed, DataType)> {
    let values = f.arg(0).in_micros()?;
    let item_type = values.data_type.clone();
    let Some(layout) = layout_of(&item_type) else {
        return f.refuse("takes booleans, numbers, dates, timestamps or text");
    };
    let marked = Kernel::with("marked_items", Binary, layout, marked_items).call([values]);
    let tracked = tracked as usize;
    Ok((f.fold(TopOfValues { layout, tracked }, [marked]), item_type))
}

/// Each value as a byte that marks it and then its item. A null has no bytes, and so it reaches the fold.
fn marked_items(layout: &Layout, call: &Call) -> Computed<ArrayRef> {
    let values = call.array(0)?;
    let data = values.to_data();
    let mut marked = BinaryBuilder::new();
    let mut item = Vec::new();
    for row in 0..call.rows {
        item.clear();
        if values.is_valid(row) {
            item.push(1);
            match values.data_type() {
                Boolean => item.push(values.as_boolean().value(row).into()),
                &STRING => item.extend(values.as_string_view().value(row).as_bytes()),
                Decimal128(..) => {
                    let digits = values.as_primitive::<Decimal128Type>().value(row);
                    match *layout {
                        Layout::Tagged { .. } => item.extend((digits as i32).to_le_bytes()),
                        Layout::Word => item.extend((digits as i64).to_le_bytes()),
                        _ => item.extend(shortest_bytes(digits)),
                    }
                }
                other => {
                    let width = other.primitive_width().unwrap_or(0);
                    item.extend(&data.buffers()[0][(data.offset() + row) * width..][..width]);
                }
            }
        }
        marked.append_value(&item);
    }
    Ok(Arc::new(marked.finish()))
}

/// The array of the `k` most frequent items of `sketch`, each in a struct with its count.
fn top_items(sketch: Typed, tracked: Typed, k: i64, item_type: DataType) -> Typed {
    let result = array_of(struct_of([("item", item_type.clone()), ("count", Int64)]));
    let kernel = Kernel::with("top_items", result, item_type, |item_type, call| {
        let layout = layout_of(item_type).expect("the type has been checked");
        let [tracked, k] = [1, 2].map(|position| integers(&call.arguments[position]));
        let mut found: Vec<Option<Vec<u8>>> = Vec::new();
        let mut counts = Vec::new();
        let mut lengths = Vec::new();
        for (row, bytes) in call.array(0)?.as_binary::<i32>().iter().enumerate() {
            let (Some(bytes), Some(tracked), Some(k)) = (bytes, tracked(row), k(row)) else {
                lengths.push(None);
                continue;
            };
            if k > tracked {
                return exec_err!("a sketch that tracks {tracked} items cannot give the top {k}");
            }
            let sketch =
                FrequentItems::decode(bytes, layout).map_err(DataFusionError::Execution)?;
            let top = sketch.top(k as usize);
            lengths.push(Some(top.len()));
            for (item, count) in top {
                found.push(item.map(<[u8]>::to_vec));
                counts.push(count as i64);
            }
        }
        let fields = vec![
            column_of(&found, item_type, layout)?,
            Arc::new(Int64Array::from(counts)),
        ];
        let pair_type = items(&call.result).expect("it gives arrays");
        let pairs = structs(pair_type, fields, None, found.len())?;
        Ok(Arc::new(list(&call.result, pairs, lengths.into_iter())))
    });
    kernel.call([sketch, tracked, int(k)])
}

/// The values that the `found` items stand for.
fn column_of(
    found: &[Option<Vec<u8>>],
    item_type: &DataType,
    layout: Layout,
) -> Computed<ArrayRef> {
    let each = || found.iter().map(Option::as_deref);
    match *item_type {
        Boolean => {
            let flags = each().map(|item| Some(item? == [1]));
            Ok(Arc::new(BooleanArray::from_iter(flags)))
        }
        STRING => Ok(cast(&BinaryArray::from_iter(each()), &STRING)?),
        Decimal128(..) => {
            let digits_of = |item: &[u8]| {
                if layout != Layout::Counted {
                    return signed(item).into();
                }
                let sign = item.first().map_or(0, |&byte| i128::from(byte as i8 >> 7));
                let shift_in = |digits: i128, &byte: &u8| digits << 8 | i128::from(byte);
                item.iter().fold(sign, shift_in)
            };
            let digits = Decimal128Array::from_iter(each().map(|item| item.map(digits_of)));
            Ok(Arc::new(digits.with_data_type(item_type.clone())))
        }
        _ => {
            let zeros = vec![0; item_type.primitive_width().unwrap_or(0)];
            let bytes: Vec<u8> = each()
                .flat_map(|item| item.unwrap_or(&zeros))
                .copied()
                .collect();
            let data = ArrayData::builder(item_type.clone())
                .len(found.len())
                .add_buffer(Buffer::from_slice_ref(bytes))
                .nulls(Some(each().map(|item| item.is_some()).collect()));
            Ok(make_array(data.build()?))
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct TopOfValues {
    layout: Layout,
    tracked: usize,
}

impl Fold for TopOfValues {
    type State = FrequentItems;

    fn start(&self) -> FrequentItems {
        FrequentItems::new(self.layout, self.tracked)
    }

    fn add(&self, state: &mut FrequentItems, arguments: &[&[u8]]) -> Checked {
        match arguments[0] {
            [] => state.nulls += 1,
            [_, item @ ..] => state.add(item, 1),
        }
        Ok(())
    }

    fn merge(&self, state: &mut FrequentItems, other: &[u8]) -> Checked {
        state.merge(&FrequentItems::decode(other, self.layout)?)
    }

    fn encode(&self, state: &mut FrequentItems) -> Checked<Vec<u8>> {
        Ok(state.encode())
    }

    fn size(state: &FrequentItems) -> usize {
        state.size()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct TopOfSketches {
    layout: Layout,
    /// Without this, the result tracks as many items as the first sketch.
    tracked: Option<usize>,
}

impl Fold for TopOfSketches {
    /// There is no sketch until its size is known. That state is encoded as no bytes.
    type State = Option<FrequentItems>;

    fn start(&self) -> Self::State {
        Some(FrequentItems::new(self.layout, self.tracked?))
    }

    fn add(&self, state: &mut Self::State, arguments: &[&[u8]]) -> Checked {
        let sketch = FrequentItems::decode(arguments[0], self.layout)?;
        match state {
            Some(all) => all.merge(&sketch)?,
            None => *state = Some(sketch),
        }
        Ok(())
    }

    fn merge(&self, state: &mut Self::State, other: &[u8]) -> Checked {
        if other.is_empty() {
            return Ok(());
        }
        self.add(state, &[other])
    }

    fn encode(&self, state: &mut Self::State) -> Checked<Vec<u8>> {
        Ok(state.as_ref().map_or(Vec::new(), FrequentItems::encode))
    }

    fn finish(&self, state: &mut Self::State) -> Checked<Vec<u8>> {
        let empty = FrequentItems::new(self.layout, DEFAULT_TRACKED as usize);
        Ok(state.as_ref().unwrap_or(&empty).encode())
    }

    fn size(state: &Self::State) -> usize {
        state.as_ref().map_or(0, FrequentItems::size)
    }
}
