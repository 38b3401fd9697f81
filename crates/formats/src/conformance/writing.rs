//! Writing a sample's records, and reading them back.

use arrow_array::RecordBatch;
use arrow_schema::DataType;

use super::{
    Failure, Rule,
    sample::{Sample, read_records},
    splits::some_sizes,
};
use crate::{Options, Result, Scan, any_format::AnyOutput, schema::convert};

/// Checks that what `output` writes of the sample is read back. A failure is blamed on `rule`.
pub(super) fn check(sample: &Sample, output: &AnyOutput, rule: Rule) -> Result<(), Failure> {
    // Halves, so that there is a second batch, and one whose arrays start at an offset.
    let batches: Vec<RecordBatch> = sample.batches.iter().flat_map(halves).collect();
    let write_with_text_as = |layout: DataType| {
        let converted: Vec<RecordBatch> = batches
            .iter()
            .map(|batch| with_text(batch, &layout))
            .collect::<Result<_>>()?;
        write(sample, output, &converted)
    };

    let joined = output
        .about()
        .has_independent_rows
        .then(|| write_with_several_writers(sample, output, &batches));
    let mut files = vec![
        ("written from Utf8", write_with_text_as(DataType::Utf8)),
        (
            "written from Utf8View",
            write_with_text_as(DataType::Utf8View),
        ),
    ];
    if let Some(joined) = joined {
        files.push(("written by several writers", joined));
    }

    for (detail, written) in files {
        let input = written.and_then(|bytes| sample.variant(&bytes, ""));
        for size in some_sizes(sample) {
            let found = input
                .clone()
                .and_then(|input| read_records(&input, size, &Scan::default()));
            let trial = sample.trial(rule, size, detail);
            trial.compare(found, &sample.records)?;
        }
    }
    Ok(())
}

fn halves(batch: &RecordBatch) -> [RecordBatch; 2] {
    let rows = batch.num_rows();
    let half = rows / 2;
    [batch.slice(0, half), batch.slice(half, rows - half)]
}

/// The bytes of one file of `batches`. With none, it has the sample's schema.
fn write(sample: &Sample, output: &AnyOutput, batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let schema = match batches.first() {
        Some(batch) => batch.schema(),
        None => sample.input.description().schema.clone(),
    };
    let mut bytes = Vec::new();
    let mut writer = output.writer(schema, &Options::default(), &mut bytes)?;
    for batch in batches {
        writer.write(batch)?;
    }
    writer.finish()?;
    Ok(bytes)
}

/// The bytes of a file without rows, followed by the rows that a new writer makes of each batch.
fn write_with_several_writers(
    sample: &Sample,
    output: &AnyOutput,
    batches: &[RecordBatch],
) -> Result<Vec<u8>> {
    let mut bytes = write(sample, output, &[])?;
    let header_length = write(sample, output, &[])?.len();
    for batch in batches.chunks(1) {
        let file = write(sample, output, batch)?;
        bytes.extend(file.into_iter().skip(header_length));
    }
    Ok(bytes)
}

/// `batch` with its text in this layout. An RDD's text and SQL's differ in that.
fn with_text(batch: &RecordBatch, layout: &DataType) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let column = if field.data_type().is_string() {
            convert(column, layout)?
        } else {
            column.clone()
        };
        columns.push((field.name(), column, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
