//! JSON records, handed straight to serde. No schema is inferred, so a record may be any JSON
//! value.

use std::{iter, marker::PhantomData};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Json, members,
    records::{Block, Record, Records, has_one_per_line},
};
use crate::{
    Batches, Cuts, DescribeRequest, Description, Error, Files, Input, InputFormat, ReadRequest,
    Result, Source,
    internal::{Piece, Stream, Unparsed, configured, typed::Reader},
    lines::{TextFile, TextOptions},
};

/// Reads serde records from JSON in any layout.
pub struct TypedJson;

impl Reader for TypedJson {
    fn open<T: DeserializeOwned + 'static>(files: &Files) -> Result<Input> {
        files.open_as(JsonOf::<T> {
            json: Json::default(),
            record: PhantomData,
        })
    }

    fn read<T: DeserializeOwned + Send + 'static>(piece: Piece) -> Stream<Vec<T>> {
        piece.read_with(|source, request, options| {
            let options = configured(&TextOptions::default(), options)?;
            let file = TextFile::open(source, &options)?;
            let is_one_per_line = has_one_per_line(&file, is_record::<T>)?;
            let mut records = Records::new(&file, request.range.clone(), is_one_per_line)?;
            let mut next_chunk = move || match records.next_block()? {
                Some(block) => deserialize_block(&file, block).map(Some),
                None => Ok(None),
            };
            Ok(Box::new(iter::from_fn(move || next_chunk().transpose())) as Stream<_>)
        })
    }
}

fn is_record<T: DeserializeOwned>(line: &[u8]) -> bool {
    serde_json::from_slice::<T>(line).is_ok()
}

/// Deserializes each record of `block`, and rejects those that do not fit `T`.
fn deserialize_block<T: DeserializeOwned>(file: &TextFile, block: Block) -> Result<Vec<T>> {
    let mut values = Vec::new();
    for Record { offset, text } in block {
        match serde_json::from_str(text) {
            Ok(value) => values.push(value),
            Err(error) => {
                let error = Error::malformed(members::cause(&error));
                file.reject(error, offset, text.as_bytes())?;
            }
        }
    }
    Ok(values)
}

/// The JSON format for records of type `T`. It infers nothing, and cuts files as that type
/// requires.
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
