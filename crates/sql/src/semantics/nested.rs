//! Making and taking apart structs and lists.

use std::sync::Arc;

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, StructArray},
    buffer::{NullBuffer, OffsetBuffer},
    compute::{is_null, nullif},
    datatypes::DataType,
    error::ArrowError,
};

use super::{Kernel, Typed};
use crate::{
    Error, Result,
    error::suggest,
    types::canonical::{array_of, sql_name, struct_of},
};

/// Lists of these `lengths`, one after another in `items`. No length is a null.
pub(crate) fn list(
    lists: &DataType,
    items: ArrayRef,
    lengths: impl Iterator<Item = Option<usize>> + Clone,
) -> ListArray {
    let DataType::List(field) = lists else {
        unreachable!("the type is that of a list")
    };
    let nulls = Some(NullBuffer::from_iter(
        lengths.clone().map(|length| length.is_some()),
    ))
    .filter(|nulls| nulls.null_count() > 0);
    ListArray::new(
        field.clone(),
        OffsetBuffer::from_lengths(lengths.map(Option::unwrap_or_default)),
        items,
        nulls,
    )
}

pub(crate) fn structs(
    of: &DataType,
    children: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
    rows: usize,
) -> Result<ArrayRef, ArrowError> {
    let DataType::Struct(fields) = of else {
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
pub(crate) fn children(structs: &ArrayRef) -> impl Iterator<Item = Result<ArrayRef, ArrowError>> {
    structs.as_struct().columns().iter().map(|child| {
        if structs.null_count() == 0 || child.data_type().is_null() {
            Ok(child.clone())
        } else {
            nullif(child, &is_null(structs)?)
        }
    })
}

impl Typed {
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
        let DataType::Struct(fields) = &self.data_type else {
            return Err(Error::Plan(format!(
                "a {} has no fields",
                sql_name(&self.data_type)
            )));
        };
        let field = |(position, field): (usize, &Arc<datafusion::arrow::datatypes::Field>)| {
            let kernel = Kernel::with(
                &format!("field_{position}_{}", field.name()),
                field.data_type().clone(),
                position,
                |position, call| {
                    Ok(children(&call.array(0)?)
                        .nth(*position)
                        .expect("the struct has it")?)
                },
            );
            (field.name().clone(), kernel.call([self.clone()]))
        };
        Ok(fields.iter().enumerate().map(field).collect())
    }

    /// A field of a struct or of each struct in an array, or a map's value.
    pub fn field(self, name: &str) -> Result<Self> {
        let find = |fields: &[(String, Self)]| {
            let names = || fields.iter().map(|(name, _)| name.as_str());
            let found = names()
                .position(|known| known == name)
                .or_else(|| names().position(|known| known.to_lowercase() == name.to_lowercase()));
            found.ok_or_else(|| {
                Error::Plan(format!("unknown field '{name}'{}", suggest(name, names())))
            })
        };
        match &self.data_type {
            DataType::Map(..) => self.item(Self::text(name)),
            DataType::List(item) if matches!(item.data_type(), DataType::Struct(_)) => {
                let fields = Self::new(Default::default(), item.data_type().clone()).fields()?;
                let position = find(&fields)?;
                let result = array_of(fields[position].1.data_type.clone());
                let kernel = Kernel::with(
                    &format!("fields_{position}_{name}"),
                    result,
                    position,
                    |position, call| {
                        let (_, offsets, items, nulls) =
                            call.array(0)?.as_list::<i32>().clone().into_parts();
                        let DataType::List(field) = call.result.clone() else {
                            unreachable!("it gives lists")
                        };
                        Ok(Arc::new(ListArray::try_new(
                            field,
                            offsets,
                            children(&items).nth(*position).expect("it has it")?,
                            nulls,
                        )?))
                    },
                );
                Ok(kernel.call([self]))
            }
            _ => {
                let mut fields = self.fields()?;
                Ok(fields.swap_remove(find(&fields)?).1)
            }
        }
    }
}
