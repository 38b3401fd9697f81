//! Apache Parquet. A row group belongs to the range that holds its first byte.

mod footer;
mod prune;
mod read;
mod write;

use std::io::Write;

use arrow_schema::SchemaRef;
use parquet::errors::ParquetError;

use crate::{
    BatchWriter, Batches, Cuts, Depth, Description, Error, InputFormat, OptionSpec, Options, OutputFormat, ReadRequest,
    Result, Source,
};

pub(crate) struct Parquet;

impl InputFormat for Parquet {
    fn name(&self) -> &str {
        "parquet"
    }

    fn extensions(&self) -> &[&str] {
        &["parquet", "parq", "pq"]
    }

    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        head.starts_with(b"PAR1")
    }

    fn describe(&self, files: &[Source], _: &Options, _: Depth) -> Result<Description> {
        footer::describe(files)
    }

    fn cuts(&self, file: &Source, _: &Options) -> Result<Cuts> {
        let mut starts: Vec<u64> = footer::of(file)?.metadata().row_groups().iter().map(footer::first_byte).collect();
        starts.sort_unstable();
        Ok(Cuts::At(starts.into_iter().skip(1).collect()))
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        read::read(file, request)
    }
}

impl OutputFormat for Parquet {
    fn name(&self) -> &str {
        InputFormat::name(self)
    }

    fn extensions(&self) -> &[&str] {
        InputFormat::extensions(self)
    }

    fn options(&self) -> &[OptionSpec] {
        &[write::COMPRESSION, write::TIMESTAMPS]
    }

    fn writer<'a>(
        &self,
        schema: SchemaRef,
        options: &Options,
        sink: &'a mut (dyn Write + Send),
    ) -> Result<Box<dyn BatchWriter + 'a>> {
        Ok(Box::new(write::ParquetWriter::new(&schema, options, sink)?))
    }
}

fn from_parquet(error: ParquetError) -> Error {
    let other = match error {
        ParquetError::External(cause) => match cause.downcast::<std::io::Error>() {
            Ok(io) => return (*io).into(),
            Err(other) => other.to_string(),
        },
        ParquetError::NYI(feature) => return Error::refused(format!("not supported in Parquet: {feature}")),
        other => other.to_string(),
    };
    Error::malformed(format!("the file is truncated, corrupt or not Parquet ({other})"))
}
