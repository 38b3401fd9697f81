//! Writing a sample's records, and reading them back.

use arrow_array::RecordBatch;
use arrow_schema::DataType;

use super::{
    Failure, Rule,
    sample::{Sample, read_records},
    splits::some_sizes,
};
use crate::{Options, Result, Scan, format::AnyOutput, schema::convert};

pub(super) fn check(sample: &Sample, output: &AnyOutput, rule: Rule) -> Result<(), Failure> {
    // Halves, so that there is a second batch, and one whose arrays start at an offset.
    let halves = |batch: &RecordBatch| {
        let rows = batch.num_rows();
        let half = batch.num_rows() / 2;
        [batch.slice(0, half), batch.slice(half, rows - half)]
    };
    let batches: Vec<RecordBatch> = sample.batches.iter().flat_map(halves).collect();
    let write = |batches: &[RecordBatch]| -> Result<Vec<u8>> {
        let schema = batches.first().map_or(
            sample.input.description().schema.clone(),
            RecordBatch::schema,
        );
        let mut bytes = Vec::new();
        let mut writer = output.writer(schema, &Options::default(), &mut bytes)?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        writer.finish().map(|()| bytes)
    };
    let joined = || -> Result<Vec<u8>> {
        let mut bytes = write(&[])?;
        let head = write(&[])?.len();
        for batch in batches.chunks(1) {
            bytes.extend(write(batch)?.into_iter().skip(head));
        }
        Ok(bytes)
    };
    let shared = output
        .about()
        .has_independent_rows
        .then(|| ("written by several writers", joined()));
    let with_text_as = |layout| {
        write(
            &batches
                .iter()
                .map(|batch| with_text(batch, &layout))
                .collect::<Result<Vec<_>>>()?,
        )
    };
    let plain = [
        ("written from Utf8", with_text_as(DataType::Utf8)),
        ("written from Utf8View", with_text_as(DataType::Utf8View)),
    ];
    for (detail, written) in plain.into_iter().chain(shared) {
        let input = written.and_then(|bytes| sample.variant(&bytes, ""));
        for size in some_sizes(sample) {
            let found = input
                .clone()
                .and_then(|input| read_records(&input, size, &Scan::default()));
            sample
                .trial(rule, size, detail)
                .compare(found, &sample.records)?;
        }
    }
    Ok(())
}

/// An RDD's text and SQL's differ in their layout.
fn with_text(batch: &RecordBatch, layout: &DataType) -> Result<RecordBatch> {
    let columns = batch
        .schema_ref()
        .fields()
        .iter()
        .zip(batch.columns())
        .map(|(field, column)| {
            Ok((
                field.name(),
                if field.data_type().is_string() {
                    convert(column, layout)?
                } else {
                    column.clone()
                },
                true,
            ))
        });
    Ok(RecordBatch::try_from_iter_with_nullable(
        columns.collect::<Result<Vec<_>>>()?,
    )?)
}
