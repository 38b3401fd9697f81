//! Apache ORC. A stripe belongs to the range that holds its first byte.
//!
//! [`tail`] reads the footer, and [`types`] gives its columns their types. [`stripe`] fetches the streams
//! of the columns that are wanted, [`stream`] decompresses them, [`runs`] decodes their numbers, and
//! [`columns`] and [`timestamps`] make arrays of those.
//!
//! The `orc-rust` crate is not used, since it would bring a second, older copy of Arrow.

mod columns;
mod messages;
mod runs;
mod stream;
mod stripe;
mod tail;
mod timestamps;
mod types;

use std::iter;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stripe::StripeReader;
use tail::Tail;

use crate::{
    Batches, Cuts, DescribeRequest, Description, Error, InputFormat, ReadRequest, Result, Source,
    schema::stored,
};

/// The input format `orc`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Orc;

impl InputFormat for Orc {
    const NAME: &str = "orc";
    const EXTENSIONS: &[&str] = &["orc"];
    const PROJECTS: bool = true;
    const TAKES_SCHEMA: bool = true;

    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        head.starts_with(b"ORC") && !crate::lines::is_text(head)
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        let tails = request.each_file(Tail::of)?;
        let schema = stored::merge(&request.files, tails.iter().map(|tail| &tail.schema))?;
        let stripes = tails.iter().flat_map(|tail| &tail.stripes);
        let mut description = Description::new(schema);
        description.rows = Some(
            stripes
                .map(|stripe| stripe.rows)
                .fold(0, u64::saturating_add),
        );
        Ok(description)
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        let tail = Tail::of(file)?;
        Ok(Cuts::At(
            tail.stripes
                .iter()
                .skip(1)
                .map(|stripe| stripe.offset)
                .collect(),
        ))
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let tail = Tail::of(file)?;
        let arrangement = stored::Arrangement::new(&tail.schema, request)?;
        let mut stripes = tail.stripes.clone();
        stripes.retain(|stripe| request.range.contains(&stripe.offset));

        let file = file.clone();
        let mut stripes = stripes.into_iter();
        let mut reader: Option<StripeReader> = None;
        let mut next_batch = move || loop {
            if let Some(reader) = &mut reader
                && let Some(batch) = reader.next_batch()?
            {
                return arrangement.apply(&batch).map(Some);
            }
            // The last stripe's streams are freed before the next one's are fetched.
            reader = None;
            let Some(stripe) = stripes.next() else {
                return Ok(None);
            };
            reader = Some(StripeReader::new(
                &file,
                &tail,
                &stripe,
                arrangement.needed(),
            )?);
        };
        Ok(Box::new(iter::from_fn(move || next_batch().transpose())))
    }
}

/// The error for bytes that break the format's rules.
fn corrupt(why: impl std::fmt::Display) -> Error {
    Error::malformed(format!("the file is truncated, corrupt or not ORC ({why})"))
}
