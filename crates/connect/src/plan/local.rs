//! Rows that the client has sent, rows that the server has kept, and ranges.

use std::sync::Arc;

use arrow::{
    array::RecordBatch,
    datatypes::{Field, Schema, SchemaRef},
};
use fatwood_functions::types::{UTC, columns};
use fatwood_sql::{DataFrame, DataType};

use super::{Translator, rows::count};
use crate::{
    data::{
        batches::{decode as decode_stream, decode_as, received_type},
        json_types::parse_columns,
        types::{engine_schema, wire_field},
    },
    error::{Result, invalid},
    protocol::{
        decode,
        relations::{ChunkedLocal, LocalRelation, Range},
        required,
        types::StructField,
    },
};

/// The most rows in a batch of local data.
const BATCH_ROWS: usize = 8192;
/// A range of up to so many numbers has a partition for each thread, as in Spark. A longer one has more.
const SHORT_RANGE: u64 = 1 << 24;

impl Translator<'_> {
    /// The rows of some Arrow `streams`. They have the columns of `schema`, or else their own.
    pub fn local(&mut self, streams: &[Vec<u8>], schema: Option<&str>) -> Result<DataFrame> {
        let fields = schema.map(parse_columns).transpose()?;
        let schema: SchemaRef = match &fields {
            Some(fields) => Arc::new(engine_schema(fields)?.to_arrow()),
            None => {
                let (sent, _) = decode_stream(required(streams.first(), "data or a schema")?)?;
                let received = |field: &Arc<Field>| {
                    Field::new(field.name(), received_type(field.data_type()), true)
                };
                Arc::new(Schema::new(columns(
                    &sent.fields().iter().map(received).collect(),
                    &UTC.into(),
                )))
            }
        };
        let mut batches = Vec::new();
        for stream in streams {
            batches.extend(decode_as(stream, &schema)?);
        }
        let parts = sliced(&batches, self.session.context().default_parallelism());
        let rows = self.session.create_data_frame_from_batches(parts, schema)?;
        if let Some(fields) = fields {
            self.declare(&rows, fields)?;
        }
        Ok(rows)
    }

    /// Local data that has been uploaded as one relation.
    pub fn uploaded(&mut self, hash: &str) -> Result<DataFrame> {
        let local: LocalRelation = decode(&self.client.artifacts.read(hash)?.into())?;
        self.local(local.data.as_slice(), local.schema.as_deref())
    }

    pub fn uploaded_in_chunks(&mut self, local: ChunkedLocal) -> Result<DataFrame> {
        let read = |hash: &String| self.client.artifacts.read(hash);
        let streams = local
            .data_hashes
            .iter()
            .map(read)
            .collect::<Result<Vec<_>>>()?;
        let schema = local.schema_hash.as_ref().map(read).transpose()?;
        self.local(
            &streams,
            schema.as_deref().map(String::from_utf8_lossy).as_deref(),
        )
    }

    /// What the server has kept under `id`.
    pub fn remote(&mut self, id: &str) -> Result<DataFrame> {
        let frames = self.client.frames.lock();
        if let Some(rows) = frames.remote.get(id) {
            return Ok(rows.clone());
        }
        let query = frames.queries.get(id).cloned();
        drop(frames);
        let query = query.ok_or_else(|| invalid("the DataFrame belongs to another session"))?;
        query.open(&self.session)
    }

    pub fn range(&mut self, range: Range) -> Result<DataFrame> {
        let start = range.start.unwrap_or(0);
        let is_short = range.end.abs_diff(start) / range.step.unsigned_abs().max(1) <= SHORT_RANGE;
        let threads = self.session.context().default_parallelism();
        let partitions = range
            .num_partitions
            .map(count)
            .transpose()?
            .or(is_short.then_some(threads));
        let rows = self
            .session
            .range_in(start, range.end, range.step, partitions)?;
        let id = StructField {
            nullable: false,
            ..wire_field("id", &DataType::Long)
        };
        self.declare(&rows, vec![id])?;
        Ok(rows)
    }
}

/// The rows of `batches` in small batches, and in at least `parts` of them if there are so many rows.
fn sliced(batches: &[RecordBatch], parts: usize) -> Vec<RecordBatch> {
    let mut slices = Vec::new();
    for batch in batches {
        let rows = batch.num_rows();
        let count = parts.min(rows).max(rows.div_ceil(BATCH_ROWS));
        for part in 0..count {
            let [start, end] = [part, part + 1].map(|part| part * rows / count);
            slices.push(batch.slice(start, end - start));
        }
    }
    slices
}
