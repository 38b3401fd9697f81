//! JSON: an object on each line, or objects spread over lines, bare or in one array. With the
//! feature `csv`, [`arrays`] of values are a table too.

#[cfg(feature = "csv")]
mod arrays;
mod decode;
mod infer;
mod members;
mod records;
mod relaxed;
mod typed;
pub mod variants;
mod walk;
mod write;

use arrow_schema::SchemaRef;
use records::FirstValue;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use typed::TypedJson;
pub(crate) use write::nested_as_text;

#[cfg(feature = "csv")]
use super::csv::{TableOptions, grid};
use crate::{
    BatchWriter, Batches, Cuts, DescribeRequest, Description, InputFormat, OutputFormat,
    ReadRequest, Result, Sink, Source,
    lines::{TextFile, TextOptions},
};

/// The input format `jsonl`, or `json` if `IS_ARRAY`. The two differ only in their names: either
/// reads every layout.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Json<const IS_ARRAY: bool> {
    #[serde(flatten)]
    text: TextOptions,
    /// Refuse records with more keys
    max_columns: usize,
    /// Refuse deeper values. At most 250
    max_nesting: usize,
    /// For an array of arrays: true or false. Without it, a header is detected
    header: Option<bool>,
}

/// The output format `jsonl`, which has an object on each line, or `json` if `IS_ARRAY`, which has
/// one array.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct JsonOutput<const IS_ARRAY: bool>;

impl<const IS_ARRAY: bool> Default for Json<IS_ARRAY> {
    fn default() -> Self {
        Self {
            text: TextOptions::default(),
            max_columns: 10_000,
            max_nesting: 64,
            header: None,
        }
    }
}

impl<const IS_ARRAY: bool> InputFormat for Json<IS_ARRAY> {
    const NAME: &str = Self::EXTENSIONS[0];
    const EXTENSIONS: &[&str] = if IS_ARRAY {
        &["json"]
    } else {
        &["jsonl", "ndjson"]
    };
    const PROJECTS: bool = true;
    const TAKES_SCHEMA: bool = true;

    /// The file must start with an object, alone or in an array, or with an array of arrays. Only the end
    /// of `head` may cut that short.
    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        let head = head.trim_ascii_start();
        #[cfg(feature = "csv")]
        if !IS_ARRAY && head.starts_with(b"[[") && arrays::starts_table(head) {
            return matches!(
                FirstValue::of(head),
                FirstValue::Complete | FirstValue::Truncated
            );
        }
        let first = head.strip_prefix(b"[").unwrap_or(head).trim_ascii_start();
        !IS_ARRAY
            && first.starts_with(b"{")
            && matches!(
                FirstValue::of(first),
                FirstValue::Complete | FirstValue::Truncated
            )
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        #[cfg(feature = "csv")]
        if let first = &request.files[0]
            && TextFile::open_to_describe(first, &self.text)
                .and_then(|file| arrays::is_table(&file))
                .map_err(|error| error.in_file(&first.info().path))?
        {
            let spell = |file: &Source| arrays::spell(&TextFile::open(file, &self.text)?);
            return grid::describe(request, &TableOptions::of_bare_table(self.header), spell);
        }
        infer::describe(
            request,
            &self.text,
            self.max_columns,
            self.max_nesting.min(250),
        )
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        records::cuts(&TextFile::open(file, &self.text)?)
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let text = TextFile::open(file, &self.text)?;
        #[cfg(feature = "csv")]
        if arrays::is_table(&text)? {
            let options = TableOptions::of_bare_table(self.header);
            return grid::read(file, arrays::spell(&text)?, &options, request);
        }
        decode::read(text, request)
    }
}

impl<const IS_ARRAY: bool> OutputFormat for JsonOutput<IS_ARRAY> {
    const NAME: &str = Json::<IS_ARRAY>::NAME;
    const EXTENSIONS: &[&str] = Json::<IS_ARRAY>::EXTENSIONS;
    const HAS_INDEPENDENT_ROWS: bool = !IS_ARRAY;

    fn writer<'a>(&self, _: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        Ok(write::writer(IS_ARRAY, sink))
    }
}
