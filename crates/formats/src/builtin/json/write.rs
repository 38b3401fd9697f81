//! Writing JSON, with explicit nulls.

use std::{
    io::Write,
    sync::{Arc, LazyLock},
};

use arrow_array::{
    Array, ArrayRef, Float64Array, RecordBatch, StringViewArray, StructArray, cast::AsArray,
    types::Int64Type,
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

use super::variants::write_variant;
use crate::{BatchWriter, Result, Sink, schema::variant};

/// A writer of one array of objects, or else of an object on each line.
pub(super) fn writer<'a>(is_array: bool, sink: Sink<'a>) -> Box<dyn BatchWriter + 'a> {
    let builder = WriterBuilder::new()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(OwnEncoders));
    if is_array {
        Box::new(JsonWriter {
            writer: builder.build::<_, JsonArray>(sink),
            ending: "\n",
        })
    } else {
        Box::new(JsonWriter {
            writer: builder.build::<_, LineDelimited>(sink),
            ending: "",
        })
    }
}

/// The columns of `batch`, with the values of each nested one as JSON text.
pub(crate) fn nested_as_text(batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let options = EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(OwnEncoders));
    let mut columns = Vec::with_capacity(batch.num_columns());
    for (values, field) in batch.columns().iter().zip(batch.schema_ref().fields()) {
        if values.data_type().is_nested() {
            columns.push(as_json_text(values, field, &options)?);
        } else {
            columns.push(values.clone());
        }
    }
    Ok(columns)
}

fn as_json_text(values: &ArrayRef, field: &FieldRef, options: &EncoderOptions) -> Result<ArrayRef> {
    let mut encoder = make_encoder(field, values, options)?;
    let texts = (0..values.len()).map(|row| {
        if encoder.is_null(row) {
            return None;
        }
        let mut text = Vec::new();
        encoder.encode(row, &mut text);
        Some(String::from_utf8_lossy(&text).into_owned())
    });
    Ok(Arc::new(StringViewArray::from_iter(texts)))
}

struct JsonWriter<W: Write, F: JsonFormat> {
    writer: Writer<W, F>,
    /// What ends the file, after all that `writer` writes.
    ending: &'static str,
}

impl<W: Write + Send, F: JsonFormat + Send> BatchWriter for JsonWriter<W, F> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.writer.write(batch)?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.writer.finish()?;
        Ok(self.writer.get_mut().write_all(self.ending.as_bytes())?)
    }
}

/// Makes the encoders of floats, variants and maps whose keys are not text, and checks that dates can be written.
///
/// JSON has no NaN or infinity. Arrow would write them as null; like Spark, we write them as
/// strings.
#[derive(Debug)]
struct OwnEncoders;

impl EncoderFactory for OwnEncoders {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        static PLAIN: LazyLock<EncoderOptions> = LazyLock::new(EncoderOptions::default);

        if matches!(
            array.data_type(),
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..)
        ) {
            check_calendar(field, array)?;
        }
        if variant::is(array.data_type()) {
            let encoder = Box::new(Variants(array.as_struct()));
            return Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())));
        }
        if let Some(maps) = array.as_map_opt()
            && !maps.key_type().is_string()
        {
            let fields = maps.entries().fields();
            let encoder = Box::new(Maps {
                offsets: maps.value_offsets(),
                keys: make_encoder(&fields[0], maps.keys(), options)?,
                values: make_encoder(&fields[1], maps.values(), options)?,
            });
            return Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())));
        }
        if !array.data_type().is_floating() {
            return Ok(None);
        }

        let values = arrow_cast::cast(array, &DataType::Float64)?
            .as_primitive()
            .clone();
        let finite = make_encoder(field, array, &PLAIN)?;
        let encoder = Box::new(Floats { values, finite });
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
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
    // If the earliest and the latest have a text, so have all between them.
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

/// An encoder that writes NaN and the infinities as strings, and leaves other floats to Arrow's.
struct Floats<'a> {
    values: Float64Array,
    finite: NullableEncoder<'a>,
}

impl Encoder for Floats<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match non_finite_name(self.values.value(row)) {
            Some(name) => out.extend(["\"", name, "\""].concat().bytes()),
            None => self.finite.encode(row, out),
        }
    }
}

/// The text that stands for a number which JSON lacks.
pub(super) fn non_finite_name(value: f64) -> Option<&'static str> {
    match value {
        f64::INFINITY => Some("Infinity"),
        f64::NEG_INFINITY => Some("-Infinity"),
        _ if value.is_nan() => Some("NaN"),
        _ => None,
    }
}

/// An encoder that writes each variant as the JSON value that it is.
struct Variants<'a>(&'a StructArray);

impl Encoder for Variants<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        write_variant(self.0, row, out);
    }
}

/// An encoder that writes a map as an object, with the JSON of each key made a string.
struct Maps<'a> {
    offsets: &'a [i32],
    keys: NullableEncoder<'a>,
    values: NullableEncoder<'a>,
}

impl Encoder for Maps<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let first = self.offsets[row] as usize;
        out.push(b'{');
        for entry in first..self.offsets[row + 1] as usize {
            if entry > first {
                out.push(b',');
            }
            let mut key = Vec::new();
            self.keys.encode(entry, &mut key);
            if !key.starts_with(b"\"") {
                let text = serde_json::Value::from(String::from_utf8_lossy(&key));
                key = text.to_string().into_bytes();
            }
            out.extend(key);
            out.push(b':');
            if self.values.is_null(entry) {
                out.extend_from_slice(b"null");
            } else {
                self.values.encode(entry, out);
            }
        }
        out.push(b'}');
    }
}
