//! The engine's own Parquet scan, for the parts of a table.

use std::ops::Range;

use arrow_schema::SchemaRef;

use crate::{
    Batches, Bounds, Cuts, InputFormat, ReadRequest, Result, Source,
    builtin::parquet::{self, Parquet},
};

/// The key under which a field's metadata has its Parquet field id.
pub const FIELD_ID: &str = "PARQUET:field_id";

/// The columns that a file stores. A field that has an id has it under [`FIELD_ID`].
pub fn schema(file: &Source) -> Result<SchemaRef> {
    parquet::schema(file)
}

/// A file's number of rows, and the name and the bounds of each column that is not nested. A bound is
/// given only if it holds for the whole file.
pub fn statistics(file: &Source) -> Result<(u64, Vec<(String, Bounds)>)> {
    parquet::statistics(file)
}

/// Where a file may be cut.
pub fn cuts(file: &Source) -> Result<Cuts> {
    Parquet.cuts(file)
}

/// A request for these columns of a whole file.
pub fn request(schema: SchemaRef) -> ReadRequest {
    ReadRequest {
        range: 0..u64::MAX,
        schema: schema.clone(),
        full_schema: schema,
        is_schema_given: true,
        predicate: None,
        filters: Vec::new(),
        usage: Vec::new(),
        limit: None,
    }
}

/// Reads a range. Columns and their fields are found by name, and converted to the request's types. One
/// that the file lacks is null.
pub fn read(file: &Source, request: &ReadRequest) -> Result<Batches> {
    let request = ReadRequest {
        is_schema_given: true,
        ..request.clone()
    };
    Parquet.read(file, &request)
}

/// [Reads](read) a range, and tells the positions in the file of the rows that the batches have, in order.
/// Only the request's predicate leaves rows out.
pub fn read_with_positions(
    file: &Source,
    request: &ReadRequest,
) -> Result<(Vec<Range<u64>>, Batches)> {
    let request = ReadRequest {
        is_schema_given: true,
        filters: Vec::new(),
        usage: Vec::new(),
        limit: None,
        ..request.clone()
    };
    parquet::read_with_positions(file, &request)
}
