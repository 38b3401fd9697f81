//! Files that are only listed and packed into splits, for a caller that reads them itself.

use std::sync::Arc;

use arrow_schema::Schema;

use crate::{Batches, Depth, Description, Error, InputFormat, OptionSpec, Options, ReadRequest, Result, Source, lines};

/// A format without columns, whose files are never cut.
pub struct Unparsed;

impl InputFormat for Unparsed {
    fn name(&self) -> &str {
        "files"
    }

    fn extensions(&self) -> &[&str] {
        &[]
    }

    fn options(&self) -> &[OptionSpec] {
        &[lines::ENCODING, lines::INVALID_BYTES, lines::MAX_RECORD_SIZE]
    }

    fn describe(&self, _: &[Source], _: &Options, _: Depth) -> Result<Description> {
        Ok(Description::new(Arc::new(Schema::empty())))
    }

    fn read(&self, _: &Source, _: &ReadRequest) -> Result<Batches> {
        Err(Error::refused("these files have no columns"))
    }
}
