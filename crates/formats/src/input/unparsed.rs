//! Files that are only listed and packed into splits, for a caller that reads them itself.

use std::sync::Arc;

use arrow_schema::Schema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Batches, DescribeRequest, Description, Error, InputFormat, ReadRequest, Result, Source,
    lines::TextOptions,
};

/// A format without columns, whose files are never cut.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[doc(hidden)]
pub struct Unparsed {
    #[serde(flatten)]
    text: TextOptions,
}

impl InputFormat for Unparsed {
    const NAME: &str = "files";

    fn describe(&self, _: &DescribeRequest) -> Result<Description> {
        Ok(Description::new(Arc::new(Schema::empty())))
    }

    fn read(&self, _: &Source, _: &ReadRequest) -> Result<Batches> {
        Err(Error::refused("these files have no columns"))
    }
}
