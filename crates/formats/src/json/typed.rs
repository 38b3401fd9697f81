//! JSON records, handed straight to serde. No schema is inferred, so a record may be any JSON value.

use std::{iter, marker::PhantomData, sync::Arc};

use serde::de::DeserializeOwned;

use super::{
    Json, members,
    records::{Records, note_first_line},
};
use crate::{
    Batches, Cuts, Depth, Description, Error, Files, Input, InputFormat, OptionSpec, Options, ReadRequest, Result,
    Scan, Source, Split,
    lines::TextFile,
    reading::{Reading, Stream},
    typed::Reader,
    unparsed::Unparsed,
};

/// Any layout of JSON.
pub struct TypedJson;

fn is_record<T: DeserializeOwned>(line: &[u8]) -> bool {
    serde_json::from_slice::<T>(line).is_ok()
}

impl Reader for TypedJson {
    fn open<T: DeserializeOwned + 'static>(files: &Files) -> Result<Input> {
        files.open_as(Arc::new(JsonOf::<T>(PhantomData)))
    }

    fn read<T: DeserializeOwned + Send + 'static>(input: &Arc<Reading>, split: &Split) -> Stream<Vec<T>> {
        input.read_with(split, &Scan::default(), |source, request| {
            let file = TextFile::open(source, &request.options)?;
            note_first_line(&file, is_record::<T>)?;
            let mut records = Records::new(&file, request.range.clone())?;
            let mut next_chunk = move || {
                let parse = |(offset, text)| {
                    serde_json::from_str(text)
                        .map_err(|error| file.locate(Error::malformed(members::cause(&error)), offset))
                };
                records.next_block()?.map(|block| block.into_iter().map(parse).collect()).transpose()
            };
            Ok(Box::new(iter::from_fn(move || next_chunk().transpose())) as Stream<_>)
        })
    }
}

/// Cuts files as their record type requires.
struct JsonOf<T>(PhantomData<fn() -> T>);

impl<T: DeserializeOwned + 'static> InputFormat for JsonOf<T> {
    fn name(&self) -> &str {
        Json::<false>.name()
    }

    fn extensions(&self) -> &[&str] {
        Json::<false>.extensions()
    }

    fn options(&self) -> &[OptionSpec] {
        Json::<false>.options()
    }

    fn describe(&self, files: &[Source], options: &Options, depth: Depth) -> Result<Description> {
        Unparsed.describe(files, options, depth)
    }

    fn cuts(&self, file: &Source, options: &Options) -> Result<Cuts> {
        note_first_line(&TextFile::open(file, options)?, is_record::<T>)?;
        Json::<false>.cuts(file, options)
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        Unparsed.read(file, request)
    }
}
