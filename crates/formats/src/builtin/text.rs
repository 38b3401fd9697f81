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

/// The input format `text`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Text {
    /// What ends a record, with \n \r \t \0 and \\. Without it: any line ending
    record_delimiter: Option<String>,
    #[serde(flatten)]
    text: TextOptions,
}

/// The output format `text`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TextOutput {
    /// What ends a record, with \n \r \t \0 and \\. Without it: \n
    record_delimiter: Option<String>,
}

/// The delimiter that the option `record_delimiter` spells with escapes, if it is set.
fn parse_delimiter(option: Option<&str>) -> Result<Option<String>> {
    let Some(text) = option else { return Ok(None) };
    let unescape = |part: &str| {
        part.replace("\\n", "\n")
            .replace("\\r", "\r")
            .replace("\\t", "\t")
            .replace("\\0", "\0")
    };
    // Split at escaped backslashes first, so that their second halves start no escape.
    let parts: Vec<String> = text.split("\\\\").map(unescape).collect();
    let delimiter = parts.join("\\");
    if delimiter.is_empty() {
        return Err(Error::refused("the option record_delimiter is empty"));
    }
    Ok(Some(delimiter))
}

/// Whether the end of one match of `delimiter` can be the start of another.
fn can_overlap(delimiter: &[u8]) -> bool {
    (1..delimiter.len()).any(|length| delimiter.ends_with(&delimiter[..length]))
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
        let schema = Schema::new(vec![Field::new("value", DataType::Utf8View, true)]);
        Ok(Description::new(Arc::new(schema)))
    }

    /// Where a delimiter such as `\n\n` can overlap itself, only the start of the file says which
    /// of its matches count.
    fn cuts(&self, file: &Source) -> Result<Cuts> {
        let delimiter = parse_delimiter(self.record_delimiter.as_deref())?;
        if delimiter.is_some_and(|delimiter| can_overlap(delimiter.as_bytes())) {
            return Ok(Cuts::Nowhere);
        }
        Ok(TextFile::open(file, &self.text)?.cuts())
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let file = TextFile::open(file, &self.text)?;
        let schema = request.schema.clone();
        let range = request.range.clone();
        match parse_delimiter(self.record_delimiter.as_deref())? {
            Some(delimiter) => {
                let mut records = DelimitedRecords::new(file, delimiter, range)?;
                let next_batch = move || records.next_batch(&schema).transpose();
                Ok(Box::new(iter::from_fn(next_batch)))
            }
            None => {
                let mut lines = Lines::new(file, range)?;
                let next_batch = move || next_batch_of_lines(&mut lines, &schema).transpose();
                Ok(Box::new(iter::from_fn(next_batch)))
            }
        }
    }
}

fn next_batch_of_lines(lines: &mut Lines, schema: &SchemaRef) -> Result<Option<RecordBatch>> {
    let Some((block, _)) = lines.next_block()? else {
        return Ok(None);
    };
    let records = lines::split(block).map(|(_, line)| line);
    batch(records, block.len(), schema).map(Some)
}

/// A batch of `records`, which have at most `bytes` bytes together. If `schema` has no column, they
/// are only counted.
fn batch<'a>(
    records: impl Iterator<Item = &'a str>,
    bytes: usize,
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let (rows, columns) = if schema.fields().is_empty() {
        (records.count(), Vec::new())
    } else {
        let mut values = StringViewBuilder::new().with_fixed_block_size(bytes.max(1) as u32);
        for record in records {
            values.append_value(record);
        }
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

/// Reads the records that start in one range, where a delimiter of the user's ends each.
struct DelimitedRecords {
    file: TextFile,
    window: Window,
    delimiter: String,
    end: u64,
    /// Whether the window starts inside a record of an earlier range.
    is_inside_record: bool,
}

impl DelimitedRecords {
    fn new(file: TextFile, delimiter: String, range: Range<u64>) -> Result<Self> {
        let start = range
            .start
            .saturating_sub(delimiter.len() as u64)
            .max(file.start());
        let is_inside_record = range.start > file.start();
        Ok(Self {
            window: file.window(start, range.end)?.unpadded(),
            file,
            delimiter,
            end: range.end,
            is_inside_record,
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
            if self.is_inside_record {
                self.is_inside_record = false;
            } else {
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
        let consumed = if self.is_inside_record {
            // Keep enough to find a delimiter that the window's end has cut.
            bytes.len().saturating_sub(self.delimiter.len())
        } else {
            start
        };
        self.window.consume(consumed);
        batch.map(Some)
    }
}

impl OutputFormat for TextOutput {
    const NAME: &str = "text";
    const EXTENSIONS: &[&str] = &["txt", "text", "log"];
    const HAS_INDEPENDENT_ROWS: bool = true;

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        let columns = schema.fields().len();
        if columns != 1 {
            return Err(Error::refused(format!(
                "text holds one column, and the result has {columns}; write CSV"
            )));
        }
        let delimiter =
            parse_delimiter(self.record_delimiter.as_deref())?.unwrap_or_else(|| "\n".into());
        Ok(Box::new(TextWriter { sink, delimiter }))
    }
}

/// Writes each value of a batch's only column, followed by the delimiter.
struct TextWriter<'a> {
    sink: Sink<'a>,
    delimiter: String,
}

impl BatchWriter for TextWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let values = ArrayFormatter::try_new(batch.column(0), &FormatOptions::new())?;
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            values.value(row).write(&mut text)?;
            text.push_str(&self.delimiter);
        }
        Ok(self.sink.write_all(text.as_bytes())?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
