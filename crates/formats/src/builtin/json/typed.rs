//! JSON records, handed straight to serde. No schema is inferred, so a record may be any JSON
//! value.

use std::{iter, marker::PhantomData};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Json, members,
    records::{Records, has_one_per_line},
};
use crate::{
    Batches, Cuts, DescribeRequest, Description, Error, Files, Input, InputFormat, ReadRequest,
    Result, Source,
    internal::{Piece, Stream, Unparsed, configured, typed::Reader},
    lines::{TextFile, TextOptions},
};

/// Any layout of JSON.
pub struct TypedJson;

fn is_record<T: DeserializeOwned>(line: &[u8]) -> bool {
    serde_json::from_slice::<T>(line).is_ok()
}

impl Reader for TypedJson {
    fn open<T: DeserializeOwned + 'static>(files: &Files) -> Result<Input> {
        files.open_as(JsonOf::<T> {
            json: Json::default(),
            record: PhantomData,
        })
    }

    fn read<T: DeserializeOwned + Send + 'static>(piece: Piece) -> Stream<Vec<T>> {
        piece.read_with(|source, request, options| {
            let file = TextFile::open(source, &configured(&TextOptions::default(), options)?)?;
            let mut records = Records::new(
                &file,
                request.range.clone(),
                has_one_per_line(&file, is_record::<T>)?,
            )?;
            let mut next_chunk = move || {
                let parse = |(offset, text): (u64, &str)| match serde_json::from_str(text) {
                    Ok(record) => Some(Ok(record)),
                    Err(error) => file
                        .reject(
                            Error::malformed(members::cause(&error)),
                            offset,
                            text.as_bytes(),
                        )
                        .err()
                        .map(Err),
                };
                records
                    .next_block()?
                    .map(|block| block.into_iter().filter_map(parse).collect())
                    .transpose()
            };
            Ok(Box::new(iter::from_fn(move || next_chunk().transpose())) as Stream<_>)
        })
    }
}

/// Cuts files as their record type requires.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
#[schemars(bound = "", rename = "JsonOf")]
struct JsonOf<T> {
    #[serde(flatten)]
    json: Json<false>,
    #[serde(skip)]
    record: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned + 'static> InputFormat for JsonOf<T> {
    const NAME: &'static str = Json::<false>::NAME;

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        Unparsed::default().describe(request)
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        let file = TextFile::open(file, &self.json.text)?;
        Ok(if has_one_per_line(&file, is_record::<T>)? {
            file.cuts()
        } else {
            Cuts::Nowhere
        })
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        Unparsed::default().read(file, request)
    }
}
