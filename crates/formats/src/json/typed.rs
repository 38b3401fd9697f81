//! JSON records, handed straight to serde. No schema is inferred, so a record may be any JSON value.

use std::{iter, marker::PhantomData, sync::Arc};

use serde::de::DeserializeOwned;

use super::{
    Json, members,
    records::{Records, has_one_per_line},
};
use crate::{
    Batches, Cuts, Depth, Description, Error, Files, Input, InputFormat, OptionSpec, Options, ReadRequest, Result,
    Source,
    lines::TextFile,
    reading::{Piece, Stream},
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

    fn read<T: DeserializeOwned + Send + 'static>(piece: Piece) -> Stream<Vec<T>> {
        piece.read_with(|source, request| {
            let file = TextFile::open(source, &request.options)?;
            let mut records = Records::new(&file, request.range.clone(), has_one_per_line(&file, is_record::<T>)?)?;
            let mut next_chunk = move || {
                let parse = |(offset, text): (u64, &str)| match serde_json::from_str(text) {
                    Ok(record) => Some(Ok(record)),
                    Err(error) => {
                        file.reject(Error::malformed(members::cause(&error)), offset, text.as_bytes()).err().map(Err)
                    }
                };
                records.next_block()?.map(|block| block.into_iter().filter_map(parse).collect()).transpose()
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
        InputFormat::options(&Json::<false>)
    }

    fn describe(&self, files: &[Source], options: &Options, depth: Depth) -> Result<Description> {
        Unparsed.describe(files, options, depth)
    }

    fn cuts(&self, file: &Source, options: &Options) -> Result<Cuts> {
        let file = TextFile::open(file, options)?;
        Ok(if has_one_per_line(&file, is_record::<T>)? { file.cuts() } else { Cuts::Nowhere })
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        Unparsed.read(file, request)
    }
}
