//! What a manifest says of each column of its files. It stays in Arrow's compact form until it is asked for.

use arrow::{
    array::{Array, ArrayRef, AsArray, Int32Array, ListArray},
    datatypes::{Int32Type, Int64Type},
};
use fatwood_formats::{Bounds, Value};

use super::records::Records;
use crate::iceberg::{literal::Literal, types::Primitive};

/// The statistics of some files, with a row for each. All are optional.
pub(super) struct Statistics {
    lower_bounds: Option<ByFieldId>,
    upper_bounds: Option<ByFieldId>,
    null_counts: Option<ByFieldId>,
}

/// A map from field ids for each file, which Avro holds as a list of pairs.
struct ByFieldId {
    lists: ListArray,
    ids: Int32Array,
    values: ArrayRef,
}

impl Statistics {
    pub fn new(files: &Records) -> Self {
        Self {
            lower_bounds: ByFieldId::new(files, "lower_bounds"),
            upper_bounds: ByFieldId::new(files, "upper_bounds"),
            null_counts: ByFieldId::new(files, "null_value_counts"),
        }
    }

    /// The bounds and the number of nulls of the field `id`, in the file at `row`. A bound of text may be
    /// a shortened value, and still holds.
    pub fn bounds(&self, row: usize, id: i32, field_type: Primitive) -> Bounds {
        let bound = |map: &Option<ByFieldId>| {
            let map = map.as_ref()?;
            let bytes = map.values.as_binary_opt::<i32>()?.value(map.find(row, id)?);
            Literal::of_bound(bytes, field_type)?.to_value(field_type)
        };
        let mut bounds = Bounds::between(bound(&self.lower_bounds), bound(&self.upper_bounds));

        // A writer that has let NaN become one bound may have got the other wrong too.
        let is_nan = |bound: &Option<Value>| matches!(bound, Some(Value::Float(n)) if n.is_nan());
        if is_nan(&bounds.min) || is_nan(&bounds.max) {
            bounds = Bounds::default();
        }

        bounds.nulls = self.null_counts.as_ref().and_then(|map| {
            let counts = map.values.as_primitive_opt::<Int64Type>()?;
            counts.value(map.find(row, id)?).try_into().ok()
        });
        bounds
    }
}

impl ByFieldId {
    fn new(files: &Records, name: &str) -> Option<Self> {
        let lists = files.column(name)?.as_list_opt::<i32>()?;
        let pairs = lists.values().as_struct_opt()?;
        let ids = pairs.column_by_name("key")?;
        Some(Self {
            lists: lists.clone(),
            ids: ids.as_primitive_opt::<Int32Type>()?.clone(),
            values: pairs.column_by_name("value")?.clone(),
        })
    }

    /// The position among the values of the one for `id`, in the file at `row`.
    fn find(&self, row: usize, id: i32) -> Option<usize> {
        let offsets = self.lists.value_offsets();
        let start = offsets[row] as usize;
        let ids = &self.ids.values()[start..offsets[row + 1] as usize];
        // Most writers sort the ids, and none has to.
        let sorted = ids.binary_search(&id).ok();
        let position = start + sorted.or_else(|| ids.iter().position(|&other| other == id))?;
        self.values.is_valid(position).then_some(position)
    }
}
