//! Avro container files. A block belongs to the range that holds the sync marker before it.
//!
//! The blocks are framed here, since the library's own reader takes a truncated file for a whole
//! one.

mod types;

use std::{
    io::{BufReader, Read},
    iter,
    sync::Arc,
};

use arrow_array::RecordBatch;
use arrow_avro::{
    compression::CompressionCodec,
    reader::{Decoder, DecoderMode, HeaderInfo, ReaderBuilder, read_header_info},
    schema::SchemaStore,
};
use arrow_schema::SchemaRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::legacy_calendar::{LegacyCalendar, SPARK_KEYS};
use crate::{
    Batches, Cuts, DescribeRequest, Description, Error, InputFormat, ReadRequest, Result, Source,
    decompress,
    lines::RecordSize,
    schema::stored::{self, Arrangement},
    splitters::MarkedBlocks,
};

const SYNC_MARKER_BYTES: usize = 16;
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;
/// The limit on a file's header, in which only the schema can be long.
const MAX_HEADER_BYTES: u64 = 16 << 20;

/// The input format `avro`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Avro {
    /// Refuse a larger block. At most 1GiB
    max_record_size: RecordSize,
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    Error::malformed(format!(
        "the file is truncated, corrupt or not Avro ({cause})"
    ))
}

fn header(file: &Source) -> Result<Arc<HeaderInfo>> {
    file.memo(|| {
        read_header_info(BufReader::new(file.stream(0)?.take(MAX_HEADER_BYTES))).map_err(corrupt)
    })
}

/// A decoder of the file's records, for these `columns` or for all.
fn decoder(header: &HeaderInfo, columns: Option<Vec<usize>>) -> Result<Decoder> {
    let mut schemas = SchemaStore::new();
    schemas
        .register(header.writer_schema().map_err(corrupt)?)
        .map_err(corrupt)?;

    let mut builder = ReaderBuilder::new()
        .with_writer_schema_store(schemas)
        .with_decoder_mode(DecoderMode::UnframedDatum)
        .with_batch_size(BATCH_ROWS);
    if let Some(columns) = columns {
        builder = builder.with_projection(columns);
    }
    builder
        .build_decoder()
        .map_err(|cause| Error::refused(format!("its Avro schema is not supported: {cause}")))
}

fn schema_of(file: &Source) -> Result<SchemaRef> {
    let decoded = decoder(&*header(file)?, None)?.schema();
    Ok(types::with_sql_types(&RecordBatch::new_empty(decoded))?.schema())
}

/// The legacy calendar that Spark wrote `file` in. `None` for the usual calendar.
fn calendar_of(file: &Source) -> Result<Arc<Option<LegacyCalendar>>> {
    file.memo(|| {
        let reader = ReaderBuilder::new()
            .build(BufReader::new(file.stream(0)?.take(MAX_HEADER_BYTES)))
            .map_err(corrupt)?;
        let note = |key: &str| {
            let value = reader.avro_header().get(format!("{SPARK_KEYS}{key}"))?;
            Some(String::from_utf8_lossy(value).into_owned())
        };
        Ok(LegacyCalendar::of(note, false))
    })
}

impl InputFormat for Avro {
    const NAME: &str = "avro";
    const EXTENSIONS: &[&str] = &["avro"];
    const PROJECTS: bool = true;
    const TAKES_SCHEMA: bool = true;

    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        head.starts_with(b"Obj\x01")
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        let schemas = request.each_file(schema_of)?;
        Ok(Description::new(stored::merge(&request.files, &schemas)?))
    }

    fn cuts(&self, _: &Source) -> Result<Cuts> {
        Ok(Cuts::Anywhere)
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let header = header(file)?;
        let arrangement = Arrangement::new(&*schema_of(file)?, request)?;
        let columns = match arrangement.needed() {
            // With no column, the library would not count the rows.
            [] => vec![0],
            needed => needed.to_vec(),
        };
        let decoder = decoder(&header, Some(columns))?;

        let first_marker = header.header_len() - SYNC_MARKER_BYTES as u64;
        let stream = MarkedBlocks::new(file, &header.sync(), first_marker, request.range.clone())?;
        let blocks = Blocks {
            header,
            stream,
            limit: self.max_record_size.bytes(),
        };
        let mut records = Records {
            blocks,
            decoder,
            block: Vec::new(),
            bytes_read: 0,
            records_left: 0,
        };

        let calendar = calendar_of(file)?;
        let arrange = move |batch: RecordBatch| {
            let batch = types::with_sql_types(&batch)?;
            match &*calendar {
                Some(calendar) => arrangement.apply(&calendar.rebase_batch(&batch)?),
                None => arrangement.apply(&batch),
            }
        };
        let batches = iter::from_fn(move || records.next_batch().transpose());
        Ok(Box::new(batches.map(move |batch| arrange(batch?))))
    }
}

/// Reads and decompresses the blocks of one range.
struct Blocks {
    header: Arc<HeaderInfo>,
    stream: MarkedBlocks,
    /// The greatest size of a block that the user allows.
    limit: usize,
}

/// A block of records, decompressed.
struct Block {
    bytes: Vec<u8>,
    records: u64,
}

impl Blocks {
    fn next(&mut self) -> Result<Option<Block>> {
        if !self.stream.next_block()? {
            return Ok(None);
        }
        let start = self.stream.position();
        let records = self.read_count()?;
        let length = self.read_count()?;
        self.check_size(length as usize)?;

        let mut stored = Vec::with_capacity((length as usize).min(1 << 20));
        self.stream.by_ref().take(length).read_to_end(&mut stored)?;
        if self.stream.is_at_end()? {
            return Err(corrupt(format!(
                "the block at byte {start} does not end in its marker"
            )));
        }

        let bytes = self.decompress(stored)?;
        // The limit on bytes serves for the count too: only records of nothing but nulls take no
        // bytes.
        self.check_size(records as usize)?;
        Ok(Some(Block { bytes, records }))
    }

    fn decompress(&self, stored: Vec<u8>) -> Result<Vec<u8>> {
        let decoder: Box<dyn Read + Send> = match self.header.compression().map_err(corrupt)? {
            None => return Ok(stored),
            Some(CompressionCodec::Snappy) => return self.decompress_snappy(&stored),
            Some(CompressionCodec::Deflate) => {
                Box::new(flate2::bufread::DeflateDecoder::new(&stored[..]))
            }
            Some(CompressionCodec::ZStandard) => decompress("zstd", &stored[..])?,
            Some(CompressionCodec::Bzip2) => decompress("bzip2", &stored[..])?,
            Some(CompressionCodec::Xz) => decompress("xz", &stored[..])?,
        };
        let mut block = Vec::new();
        decoder
            .take(self.limit as u64 + 1)
            .read_to_end(&mut block)?;
        self.check_size(block.len())?;
        Ok(block)
    }

    /// Decompresses a Snappy block, which ends in the CRC-32 of its content.
    fn decompress_snappy(&self, stored: &[u8]) -> Result<Vec<u8>> {
        let (compressed, checksum) = stored
            .split_last_chunk()
            .ok_or_else(|| corrupt("a block is too short"))?;
        self.check_size(snap::raw::decompress_len(compressed).map_err(corrupt)?)?;
        let block = snap::raw::Decoder::new()
            .decompress_vec(compressed)
            .map_err(corrupt)?;
        if crc32fast::hash(&block) != u32::from_be_bytes(*checksum) {
            return Err(corrupt("a checksum is wrong"));
        }
        Ok(block)
    }

    /// Fails if `size` is over the limit.
    fn check_size(&self, size: usize) -> Result<()> {
        if size > self.limit {
            return Err(Error::malformed(format!(
                "a block is corrupt, or larger than {} bytes; raise the option max_record_size",
                self.limit
            )));
        }
        Ok(())
    }

    /// Reads a zigzag number that must not be negative.
    fn read_count(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let mut byte = [0];
            self.stream.read_exact(&mut byte)?;
            number |= u64::from(byte[0] & 0x7f) << shift;
            if byte[0] < 0x80 && number % 2 == 0 {
                return Ok(number / 2);
            }
        }
        Err(corrupt(format!(
            "a block's size at byte {} is invalid",
            self.stream.position()
        )))
    }
}

/// Decodes the records of successive blocks into batches.
struct Records {
    blocks: Blocks,
    decoder: Decoder,
    block: Vec<u8>,
    /// How many of the block's bytes have been decoded.
    bytes_read: usize,
    /// How many of the block's records have not been decoded yet.
    records_left: u64,
}

impl Records {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut bytes = 0;
        while !self.decoder.batch_is_full() && bytes < BATCH_BYTES {
            if self.records_left > 0 {
                let length = self
                    .decoder
                    .decode(&self.block[self.bytes_read..])
                    .map_err(corrupt)?;
                self.bytes_read += length;
                self.records_left -= 1;
                bytes += length;
            } else if self.bytes_read < self.block.len() {
                return Err(corrupt("a block holds more than its records"));
            } else if let Some(block) = self.blocks.next()? {
                self.block = block.bytes;
                self.bytes_read = 0;
                self.records_left = block.records;
            } else {
                break;
            }
        }
        self.decoder.flush().map_err(corrupt)
    }
}
