//! Plain text: a row for each line, or each record between delimiters, in one column named `value`.

use std::{io::Write, iter, ops::Range, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, builder::StringViewBuilder};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use memchr::memmem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    BatchWriter, Batches, Cuts, DescribeRequest, Description, Error, InputFormat, OutputFormat,
    ReadRequest, Result, Sink, Source,
    lines::{self, Lines, TextFile, TextOptions, Window},
};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Text {
    /// What ends a record, with \n \r \t \0 and \\. Without it: any line ending
    record_delimiter: Option<String>,
    #[serde(flatten)]
    text: TextOptions,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TextOutput {
    /// What ends a record, with \n \r \t \0 and \\. Without it: \n
    record_delimiter: Option<String>,
}

fn delimiter(option: Option<&str>) -> Result<Option<String>> {
    let Some(text) = option else { return Ok(None) };
    let unescape = |part: &str| {
        [("\\n", "\n"), ("\\r", "\r"), ("\\t", "\t"), ("\\0", "\0")]
            .iter()
            .fold(part.to_owned(), |part, (from, to)| part.replace(from, to))
    };
    let delimiter = text
        .split("\\\\")
        .map(unescape)
        .collect::<Vec<_>>()
        .join("\\");
    if delimiter.is_empty() {
        Err(Error::refused("the option record_delimiter is empty"))
    } else {
        Ok(Some(delimiter))
    }
}

impl InputFormat for Text {
    const NAME: &str = "text";
    /// The content of a `.log` decides, since it may be a web server's or JSON.
    const EXTENSIONS: &[&str] = &["txt", "text"];
    const PROJECTS: bool = true;

    fn recognises(&self, name: &str, head: &[u8]) -> bool {
        lines::is_text(head) || super::is_log(name)
    }

    fn describe(&self, _: &DescribeRequest) -> Result<Description> {
        Ok(Description::new(Arc::new(Schema::new(vec![Field::new(
            "value",
            DataType::Utf8View,
            true,
        )]))))
    }

    /// Where a delimiter such as `\n\n` can overlap itself, only the start of the file says which
    /// of its matches count.
    fn cuts(&self, file: &Source) -> Result<Cuts> {
        let overlaps = |text: String| {
            (1..text.len()).any(|length| text.as_bytes().ends_with(&text.as_bytes()[..length]))
        };
        Ok(
            if delimiter(self.record_delimiter.as_deref())?.is_some_and(overlaps) {
                Cuts::Nowhere
            } else {
                TextFile::open(file, &self.text)?.cuts()
            },
        )
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let file = TextFile::open(file, &self.text)?;
        let schema = request.schema.clone();
        let Some(delimiter) = delimiter(self.record_delimiter.as_deref())? else {
            let mut lines = Lines::new(file, request.range.clone())?;
            let batch = move |(block, _): (&str, u64)| {
                batch(
                    lines::split(block).map(|(_, line)| line),
                    block.len(),
                    &schema,
                )
            };
            return Ok(Box::new(iter::from_fn(move || {
                lines.next_block().transpose().map(|block| batch(block?))
            })));
        };
        let mut records = Delimited::new(file, delimiter, request.range.clone())?;
        Ok(Box::new(iter::from_fn(move || {
            records.next_batch(&schema).transpose()
        })))
    }
}

fn batch<'a>(
    records: impl Iterator<Item = &'a str>,
    bytes: usize,
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let (rows, columns) = if schema.fields().is_empty() {
        (records.count(), Vec::new())
    } else {
        let mut values = StringViewBuilder::new().with_fixed_block_size(bytes.max(1) as u32);
        records.for_each(|record| values.append_value(record));
        let values: ArrayRef = Arc::new(values.finish());
        (values.len(), vec![values])
    };
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}

/// The records that start in one range.
struct Delimited {
    file: TextFile,
    window: Window,
    delimiter: String,
    end: u64,
    /// Whether the window starts inside a record of an earlier range.
    is_inside: bool,
}

impl Delimited {
    fn new(file: TextFile, delimiter: String, range: Range<u64>) -> Result<Self> {
        let start = range
            .start
            .saturating_sub(delimiter.len() as u64)
            .max(file.start());
        let is_inside = range.start > file.start();
        Ok(Self {
            window: file.window(start, range.end)?.unpadded(),
            file,
            delimiter,
            end: range.end,
            is_inside,
        })
    }

    fn next_batch(&mut self, schema: &SchemaRef) -> Result<Option<RecordBatch>> {
        if self.window.offset() >= self.end || !self.window.fill()? {
            return Ok(None);
        }
        let bytes = self.window.bytes();
        let offset = self.window.offset();
        let mut start = 0;
        let mut records = Vec::new();
        let ends = memmem::find_iter(bytes, &self.delimiter)
            .chain(self.window.is_last().then_some(bytes.len()));
        for end in ends {
            let place = offset + start as u64;
            if place >= self.end || start >= bytes.len() {
                break;
            }
            if !std::mem::take(&mut self.is_inside) {
                self.file.check_size(end - start, place)?;
                match simdutf8::basic::from_utf8(&bytes[start..end]) {
                    Ok(record) => records.push(record),
                    Err(_) => self
                        .file
                        .reject(TextFile::not_text(), place, &bytes[start..end])?,
                }
            }
            start = bytes.len().min(end + self.delimiter.len());
        }
        let batch = batch(records.into_iter(), start, schema);
        self.window.consume(if self.is_inside {
            bytes.len().saturating_sub(self.delimiter.len())
        } else {
            start
        });
        batch.map(Some)
    }
}

impl OutputFormat for TextOutput {
    const NAME: &str = "text";
    const EXTENSIONS: &[&str] = &["txt", "text", "log"];
    const HAS_INDEPENDENT_ROWS: bool = true;

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        match schema.fields().len() {
            1 => Ok(Box::new(TextWriter(
                sink,
                delimiter(self.record_delimiter.as_deref())?.unwrap_or_else(|| "\n".into()),
            ))),
            columns => Err(Error::refused(format!(
                "text holds one column, and the result has {columns}; write CSV"
            ))),
        }
    }
}

/// The sink, and the delimiter.
struct TextWriter<'a>(Sink<'a>, String);

impl BatchWriter for TextWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let values = ArrayFormatter::try_new(batch.column(0), &FormatOptions::new())?;
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            values.value(row).write(&mut text)?;
            text.push_str(&self.1);
        }
        Ok(self.0.write_all(text.as_bytes())?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
