//! Brings keys of any types into columns whose values are [words](super::words).
//!
//! Most columns are such *plain* ones already. All the others are packed into one more column of
//! bytes, in Arrow's row format.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, BinaryViewArray},
    datatypes::DataType,
    row::{RowConverter, SortField},
};
use datafusion_common::Result;
use fatwood_functions::semantics::normalised;

use super::words;

/// A row has one word of null bits, of which one bit is for the packed column.
const MAX_PLAIN_COLUMNS: usize = 63;

/// Which columns of a key are plain, and which are packed.
pub(super) struct Layout {
    is_plain: Vec<bool>,
    /// Packs the columns that are not plain, if there are any.
    packer: Option<RowConverter>,
    /// The types of the columns that [`Self::flatten`] gives.
    pub flat_types: Vec<DataType>,
}

impl Layout {
    pub fn new(types: &[DataType]) -> Result<Self> {
        let mut is_plain = Vec::new();
        let mut flat_types = Vec::new();
        let mut packed = Vec::new();
        for data_type in types {
            let fits = words::width(data_type).is_some() && flat_types.len() < MAX_PLAIN_COLUMNS;
            is_plain.push(fits);
            if fits {
                flat_types.push(data_type.clone());
            } else {
                packed.push(SortField::new(data_type.clone()));
            }
        }

        let mut packer = None;
        if !packed.is_empty() {
            packer = Some(RowConverter::new(packed)?);
            flat_types.push(DataType::BinaryView);
        }
        Ok(Self {
            is_plain,
            packer,
            flat_types,
        })
    }

    /// The plain columns of `keys`, and then the packed one. Floats that are equal get the same
    /// bits.
    pub fn flatten(&self, keys: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let mut flat = Vec::new();
        let mut others = Vec::new();
        for (key, &is_plain) in keys.iter().zip(&self.is_plain) {
            if is_plain {
                flat.push(normalised(key));
            } else {
                others.push(normalised(key));
            }
        }
        if let Some(packer) = &self.packer {
            let packed = packer.convert_columns(&others)?.try_into_binary()?;
            flat.push(Arc::new(BinaryViewArray::from(&packed)));
        }
        Ok(flat)
    }

    /// Undoes [`Self::flatten`].
    pub fn restore(&self, mut flat: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
        let Some(packer) = &self.packer else {
            return Ok(flat);
        };
        let packed = flat.pop().expect("the packed column is the last");
        let parser = packer.parser();
        let rows = packed.as_binary_view().bytes_iter();
        let others = packer.convert_rows(rows.map(|row| parser.parse(row)))?;

        let mut others = others.into_iter();
        let mut plain = flat.into_iter();
        let next_column = |&is_plain| {
            if is_plain {
                plain.next()
            } else {
                others.next()
            }
        };
        Ok(self.is_plain.iter().filter_map(next_column).collect())
    }
}
