//! Making and taking apart structs and lists.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, StructArray, UInt32Array},
    buffer::{NullBuffer, OffsetBuffer},
    compute::{is_null, nullif, take},
    datatypes::{DataType, FieldRef},
    error::ArrowError,
};
use datafusion_common::Result as Computed;

use super::{Call, Kernel, Typed};
use crate::{
    Error, Result,
    error::suggest,
    types::{array_of, sql_name, struct_of, variant},
};

/// Cuts `items` into lists of these `lengths`. A length of `None` gives a null.
pub fn list(
    list_type: &DataType,
    items: ArrayRef,
    lengths: impl Iterator<Item = Option<usize>> + Clone,
) -> ListArray {
    let DataType::List(field) = list_type else {
        unreachable!("the type is that of a list")
    };
    let nulls = NullBuffer::from_iter(lengths.clone().map(|length| length.is_some()));
    let nulls = (nulls.null_count() > 0).then_some(nulls);
    let offsets = OffsetBuffer::from_lengths(lengths.map(Option::unwrap_or_default));
    ListArray::new(field.clone(), offsets, items, nulls)
}

/// `lists` with no other items than their own: none before the first list or after the last, and none
/// under a null.
pub fn compacted(lists: &ArrayRef) -> Result<ListArray, ArrowError> {
    let (field, offsets, items, nulls) = lists.as_list::<i32>().clone().into_parts();
    let hides_items = |(row, length): (usize, usize)| length > 0 && lists.is_null(row);
    if lists.null_count() > 0 && offsets.lengths().enumerate().any(hides_items) {
        let range_of = |row: usize| {
            let start = offsets[row] as u32;
            start..if lists.is_null(row) {
                start
            } else {
                offsets[row + 1] as u32
            }
        };
        let positions: Vec<u32> = (0..lists.len()).flat_map(range_of).collect();
        let items = take(&items, &UInt32Array::from(positions), None)?;
        let lengths = (0..lists.len()).map(|row| range_of(row).len());
        return ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), items, nulls);
    }
    let first = offsets[0] as usize;
    let items = items.slice(first, offsets[lists.len()] as usize - first);
    let offsets = if first == 0 {
        offsets
    } else {
        OffsetBuffer::from_lengths(offsets.lengths())
    };
    ListArray::try_new(field, offsets, items, nulls)
}

/// An array of `rows` structs, with one of `children` for each field.
pub fn structs(
    struct_type: &DataType,
    children: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
    rows: usize,
) -> Result<ArrayRef, ArrowError> {
    let DataType::Struct(fields) = struct_type else {
        unreachable!("the type is that of a struct")
    };
    Ok(Arc::new(StructArray::try_new_with_length(
        fields.clone(),
        children,
        nulls,
        rows,
    )?))
}

/// The fields of structs, each null wherever its struct is.
pub fn children(structs: &ArrayRef) -> impl Iterator<Item = Result<ArrayRef, ArrowError>> {
    structs.as_struct().columns().iter().map(|child| {
        if structs.null_count() == 0 || child.data_type().is_null() {
            Ok(child.clone())
        } else {
            nullif(child, &is_null(structs)?)
        }
    })
}

impl Typed {
    /// A struct of these named values.
    pub fn structure(fields: Vec<(String, Self)>) -> Self {
        let result = struct_of(
            fields
                .iter()
                .map(|(name, value)| (name, value.data_type.clone())),
        );
        let kernel = Kernel::new("struct", result, |call| {
            Ok(structs(&call.result, call.arrays()?, None, call.rows)?)
        });
        kernel.call(fields.into_iter().map(|(_, value)| value))
    }

    /// Each field of a struct, with its name.
    pub fn fields(&self) -> Result<Vec<(String, Self)>> {
        if variant::is(&self.data_type) {
            return Err(Error::Plan(
                "a VARIANT has no fields of a known type; a colon reads one, as in v:name".into(),
            ));
        }
        let DataType::Struct(fields) = &self.data_type else {
            return Err(Error::Plan(format!(
                "a {} has no fields",
                sql_name(&self.data_type)
            )));
        };
        let extract = |(position, field): (usize, &FieldRef)| {
            let name = format!("field_{position}_{}", field.name());
            let kernel = Kernel::with(&name, field.data_type().clone(), position, struct_field);
            (field.name().clone(), kernel.call([self.clone()]))
        };
        Ok(fields.iter().enumerate().map(extract).collect())
    }

    /// A field of a struct or of each struct in an array, or a map's value.
    pub fn field(self, name: &str) -> Result<Self> {
        match &self.data_type {
            DataType::Map(..) => self.item(Self::text(name)),
            DataType::List(item) if matches!(item.data_type(), DataType::Struct(_)) => {
                let fields = Self::new(Default::default(), item.data_type().clone()).fields()?;
                let position = field_position(&fields, name)?;
                let (_, field) = &fields[position];
                let result = array_of(field.data_type.clone());
                let name = format!("fields_{position}_{name}");
                Ok(Kernel::with(&name, result, position, field_of_each_item).call([self]))
            }
            _ => {
                let mut fields = self.fields()?;
                let (_, field) = fields.swap_remove(field_position(&fields, name)?);
                Ok(field)
            }
        }
    }
}

/// Finds the field with exactly this `name`, or else one whose name differs only in case.
fn field_position(fields: &[(String, Typed)], name: &str) -> Result<usize> {
    let names = || fields.iter().map(|(name, _)| name.as_str());
    names()
        .position(|known| known == name)
        .or_else(|| names().position(|known| known.to_lowercase() == name.to_lowercase()))
        .ok_or_else(|| Error::Plan(format!("unknown field '{name}'{}", suggest(name, names()))))
}

/// The kernel that takes one field of a struct.
fn struct_field(position: &usize, call: &Call) -> Computed<ArrayRef> {
    let structs = call.array(0)?;
    let field = children(&structs)
        .nth(*position)
        .expect("the struct has it")?;
    Ok(field)
}

/// The kernel that takes one field of each struct in an array.
fn field_of_each_item(position: &usize, call: &Call) -> Computed<ArrayRef> {
    let (_, offsets, items, nulls) = call.array(0)?.as_list::<i32>().clone().into_parts();
    let DataType::List(field) = call.result.clone() else {
        unreachable!("it gives lists")
    };
    let values = children(&items).nth(*position).expect("it has it")?;
    Ok(Arc::new(ListArray::try_new(field, offsets, values, nulls)?))
}
