//! JSON: an object on each line, or objects spread over lines, bare or in one array.

mod decode;
mod infer;
mod members;
mod records;
mod typed;
mod walk;
mod write;

use arrow_schema::SchemaRef;
use records::FirstValue;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use typed::TypedJson;
pub(crate) use write::nested_as_text;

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

    /// The file must start with an object, alone or in an array. Only the end of `head` may cut
    /// that object short.
    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        let head = head.trim_ascii_start();
        let first = head.strip_prefix(b"[").unwrap_or(head).trim_ascii_start();
        !IS_ARRAY
            && first.starts_with(b"{")
            && matches!(
                FirstValue::of(first),
                FirstValue::Complete | FirstValue::Truncated
            )
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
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
        decode::read(TextFile::open(file, &self.text)?, request)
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
