//! JSON: an object on each line, or objects spread over lines, bare or in one array.

mod decode;
mod infer;
mod members;
mod records;
mod typed;
mod write;

use std::io::Write;

use arrow_schema::SchemaRef;
pub use typed::TypedJson;
pub(crate) use write::nested_as_text;

use crate::{
    BatchWriter, Batches, Cuts, Depth, Description, InputFormat, OptionSpec, Options, OutputFormat, ReadRequest,
    Result, Source,
    lines::{self, TextFile},
};

/// The two differ only in what they write. Either reads every layout.
pub(crate) struct Json<const IS_ARRAY: bool>;

impl<const IS_ARRAY: bool> InputFormat for Json<IS_ARRAY> {
    fn name(&self) -> &str {
        InputFormat::extensions(self)[0]
    }

    fn extensions(&self) -> &[&str] {
        if IS_ARRAY { &["json"] } else { &["jsonl", "ndjson"] }
    }

    fn options(&self) -> &[OptionSpec] {
        use {infer::*, lines::*};
        &[ENCODING, INVALID_BYTES, REJECTS, MAX_COLUMNS, MAX_NESTING, MAX_RECORD_SIZE]
    }

    /// It must start with an object, alone or in an array. Only the end of `head` may cut that short.
    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        let head = head.trim_ascii_start();
        let first = head.strip_prefix(b"[").unwrap_or(head).trim_ascii_start();
        let object = serde_json::Deserializer::from_slice(first).into_iter::<serde::de::IgnoredAny>().next();
        !IS_ARRAY
            && first.starts_with(b"{")
            && object.is_some_and(|object| object.err().is_none_or(|error| error.is_eof()))
    }

    fn describe(&self, files: &[Source], options: &Options, depth: Depth) -> Result<Description> {
        infer::describe(files, options, depth)
    }

    fn cuts(&self, file: &Source, options: &Options) -> Result<Cuts> {
        let file = TextFile::open(file, options)?;
        Ok(if records::is_one_per_line(&file)? { file.cuts() } else { Cuts::Nowhere })
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        decode::read(TextFile::open(file, &request.options)?, request)
    }
}

impl<const IS_ARRAY: bool> OutputFormat for Json<IS_ARRAY> {
    fn name(&self) -> &str {
        InputFormat::name(self)
    }

    fn extensions(&self) -> &[&str] {
        InputFormat::extensions(self)
    }

    fn has_independent_rows(&self) -> bool {
        !IS_ARRAY
    }

    fn writer<'a>(
        &self,
        _: SchemaRef,
        _: &Options,
        sink: &'a mut (dyn Write + Send),
    ) -> Result<Box<dyn BatchWriter + 'a>> {
        Ok(write::writer(IS_ARRAY, sink))
    }
}
