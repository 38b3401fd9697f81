//! Shows a variant as JSON, wherever it lies in a value.

use std::fmt::Write;

use arrow_cast::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult,
};
use fatwood_core::formats::{
    arrow_array::{Array, StructArray, cast::AsArray},
    arrow_schema::{ArrowError, Field},
    internal::variants::write_variant,
    schema::variant,
};

/// Gives Arrow's formatter ours for each array of variants.
#[derive(Debug)]
pub struct VariantsAsJson;

impl ArrayFormatterFactory for VariantsAsJson {
    fn create_array_formatter<'a>(
        &self,
        array: &'a dyn Array,
        _: &FormatOptions<'a>,
        _: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        let formatter = || ArrayFormatter::new(Box::new(Variants(array.as_struct())), true);
        Ok(variant::is(array.data_type()).then(formatter))
    }
}

struct Variants<'a>(&'a StructArray);

impl DisplayIndex for Variants<'_> {
    fn write(&self, row: usize, text: &mut dyn Write) -> FormatResult {
        let mut json = Vec::new();
        write_variant(self.0, row, &mut json);
        Ok(text.write_str(&String::from_utf8_lossy(&json))?)
    }
}
