//! Plain text: a row per line, in one column named `value`.

use std::{io::Write, iter, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, builder::StringViewBuilder};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use crate::{
    BatchWriter, Batches, Cuts, Depth, Description, Error, InputFormat, OptionSpec, Options, OutputFormat, ReadRequest,
    Result, Source,
    lines::{self, Lines, TextFile},
};

pub(crate) struct Text;

const EXTENSIONS: &[&str] = &["txt", "text", "log"];

impl InputFormat for Text {
    fn name(&self) -> &str {
        "text"
    }

    fn extensions(&self) -> &[&str] {
        EXTENSIONS
    }

    fn options(&self) -> &[OptionSpec] {
        &[lines::ENCODING, lines::MAX_RECORD_SIZE]
    }

    fn describe(&self, _: &[Source], _: &Options, _: Depth) -> Result<Description> {
        Ok(Description::new(Arc::new(Schema::new(vec![Field::new("value", DataType::Utf8View, false)]))))
    }

    fn cuts(&self, file: &Source, options: &Options) -> Result<Cuts> {
        Ok(TextFile::open(file, options)?.cuts())
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let mut lines = Lines::new(TextFile::open(file, &request.options)?, request.range.clone())?;
        let schema = request.schema.clone();
        Ok(Box::new(iter::from_fn(move || lines.next_block().transpose().map(|block| batch(block?.0, &schema)))))
    }
}

fn batch(block: &str, schema: &SchemaRef) -> Result<RecordBatch> {
    let (rows, columns) = if schema.fields().is_empty() {
        (lines::split(block).count(), Vec::new())
    } else {
        let mut values = StringViewBuilder::new().with_fixed_block_size(block.len() as u32);
        lines::split(block).for_each(|(_, line)| values.append_value(line));
        let values: ArrayRef = Arc::new(values.finish());
        (values.len(), vec![values; schema.fields().len()])
    };
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

impl OutputFormat for Text {
    fn name(&self) -> &str {
        "text"
    }

    fn extensions(&self) -> &[&str] {
        EXTENSIONS
    }

    fn writer<'a>(&self, schema: SchemaRef, sink: &'a mut (dyn Write + Send)) -> Result<Box<dyn BatchWriter + 'a>> {
        match schema.fields().len() {
            1 => Ok(Box::new(TextWriter(sink))),
            columns => Err(Error::refused(format!("text holds one column, and the result has {columns}; write CSV"))),
        }
    }
}

struct TextWriter<'a>(&'a mut (dyn Write + Send));

impl BatchWriter for TextWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let values = ArrayFormatter::try_new(batch.column(0), &FormatOptions::new())?;
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            values.value(row).write(&mut text)?;
            text.push('\n');
        }
        Ok(self.0.write_all(text.as_bytes())?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
