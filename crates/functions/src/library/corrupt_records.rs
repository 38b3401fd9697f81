//! The field in which `from_json`, `from_csv` and `from_xml` keep the text of a record that is malformed.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, StringViewArray},
    datatypes::DataType,
};
use datafusion_common::Result as Computed;

use super::options::Options;
use crate::{Error, Result, semantics::structs, types::STRING};

/// The field's name, unless the option [`OPTION`] gives another.
pub(super) const DEFAULT_NAME: &str = "_corrupt_record";
pub(super) const OPTION: &str = "columnNameOfCorruptRecord";

/// The position of the field, if `declared` is a struct that has one.
pub(super) fn position_in(declared: &DataType, options: &Options) -> Result<Option<usize>> {
    let name = options.get(OPTION).unwrap_or(DEFAULT_NAME);
    let DataType::Struct(fields) = declared else {
        return Ok(None);
    };
    match fields.find(name) {
        Some((_, field)) if *field.data_type() != STRING => Err(Error::Plan(format!(
            "the field {name} gets the text of malformed records, so it must be a STRING"
        ))),
        found => Ok(found.map(|(position, _)| position)),
    }
}

/// The structs in `values`, in which the field at `position` has the text of each malformed record.
pub(super) fn fill(
    values: &ArrayRef,
    position: usize,
    texts: &StringViewArray,
    is_malformed: impl Fn(usize, &str) -> bool,
) -> Computed<ArrayRef> {
    let malformed = texts
        .iter()
        .enumerate()
        .map(|(row, text)| text.filter(|text| is_malformed(row, text)));
    let mut fields = values.as_struct().columns().to_vec();
    fields[position] = Arc::new(StringViewArray::from_iter(malformed));
    let nulls = values.logical_nulls();
    Ok(structs(values.data_type(), fields, nulls, values.len())?)
}
