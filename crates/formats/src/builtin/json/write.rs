//! Writing JSON, with explicit nulls.

use std::{io::Write, sync::Arc};

use arrow_array::{
    Array, ArrayRef, Float64Array, RecordBatch, StringViewArray, cast::AsArray, types::Int64Type,
};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_json::{
    WriterBuilder,
    writer::{
        Encoder, EncoderFactory, EncoderOptions, JsonArray, JsonFormat, LineDelimited,
        NullableEncoder, Writer, make_encoder,
    },
};
use arrow_schema::{ArrowError, DataType, FieldRef};

use crate::{BatchWriter, Result, Sink};

pub(super) fn writer<'a>(is_array: bool, sink: Sink<'a>) -> Box<dyn BatchWriter + 'a> {
    let builder = WriterBuilder::new()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(NonFinite));
    match is_array {
        false => Box::new(JsonWriter(builder.build::<_, LineDelimited>(sink), "")),
        true => Box::new(JsonWriter(builder.build::<_, JsonArray>(sink), "\n")),
    }
}

/// Each column, with the values of a nested one as JSON text.
pub(crate) fn nested_as_text(batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let options = EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(NonFinite));
    let spell = |(values, field): (&ArrayRef, &FieldRef)| {
        if !values.data_type().is_nested() {
            return Ok(values.clone());
        }
        let mut encoder = make_encoder(field, values, &options)?;
        let texts = (0..values.len()).map(|row| {
            let mut text = Vec::new();
            (!encoder.is_null(row)).then(|| encoder.encode(row, &mut text))?;
            Some(String::from_utf8_lossy(&text).into_owned())
        });
        Ok(Arc::new(StringViewArray::from_iter(texts)) as ArrayRef)
    };
    batch
        .columns()
        .iter()
        .zip(batch.schema_ref().fields())
        .map(spell)
        .collect()
}

/// The writer, and what ends the file after it.
struct JsonWriter<W: Write, F: JsonFormat>(Writer<W, F>, &'static str);

impl<W: Write + Send, F: JsonFormat + Send> BatchWriter for JsonWriter<W, F> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.0.write(batch)?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.0.finish()?;
        Ok(self.0.get_mut().write_all(self.1.as_bytes())?)
    }
}

/// JSON has no NaN or infinity. Arrow would write them as null; like Spark, we write them as
/// strings.
#[derive(Debug)]
struct NonFinite;

impl EncoderFactory for NonFinite {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        static PLAIN: std::sync::LazyLock<EncoderOptions> =
            std::sync::LazyLock::new(EncoderOptions::default);
        if matches!(
            array.data_type(),
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..)
        ) {
            check_calendar(field, array)?;
        }
        if !array.data_type().is_floating() {
            return Ok(None);
        }
        let values = arrow_cast::cast(array, &DataType::Float64)?
            .as_primitive()
            .clone();
        let finite = make_encoder(field, array, &PLAIN)?;
        Ok(Some(NullableEncoder::new(
            Box::new(Floats { values, finite }),
            array.nulls().cloned(),
        )))
    }
}

/// Fails on a date or a timestamp that has no text. Arrow would write its error message as the
/// value.
fn check_calendar(field: &FieldRef, times: &dyn Array) -> Result<(), ArrowError> {
    let counts = arrow_cast::cast(times, &DataType::Int64)?;
    let rows = || {
        counts
            .as_primitive::<Int64Type>()
            .iter()
            .zip(0..)
            .filter(|(count, _)| count.is_some())
    };
    let formatter = ArrayFormatter::try_new(times, &FormatOptions::new())?;
    for (_, row) in rows().min().into_iter().chain(rows().max()) {
        if formatter.value(row).try_to_string().is_err() {
            let why = format!(
                "{} has a date beyond the years -262,143 to 262,142; cast it to STRING",
                field.name()
            );
            return Err(ArrowError::JsonError(why));
        }
    }
    Ok(())
}

struct Floats<'a> {
    values: Float64Array,
    finite: NullableEncoder<'a>,
}

impl Encoder for Floats<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match self.values.value(row) {
            f64::INFINITY => out.extend_from_slice(b"\"Infinity\""),
            f64::NEG_INFINITY => out.extend_from_slice(b"\"-Infinity\""),
            value if value.is_nan() => out.extend_from_slice(b"\"NaN\""),
            _ => self.finite.encode(row, out),
        }
    }
}
