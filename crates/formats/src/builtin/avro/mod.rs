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

const SYNC: usize = 16;
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;
/// Its schema is the only thing in it that can be long.
const MAX_HEADER: u64 = 16 << 20;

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
        read_header_info(BufReader::new(file.stream(0)?.take(MAX_HEADER))).map_err(corrupt)
    })
}

fn decoder(header: &HeaderInfo, columns: Option<Vec<usize>>) -> Result<Decoder> {
    let mut schemas = SchemaStore::new();
    schemas
        .register(header.writer_schema().map_err(corrupt)?)
        .map_err(corrupt)?;
    let builder = ReaderBuilder::new()
        .with_writer_schema_store(schemas)
        .with_decoder_mode(DecoderMode::UnframedDatum);
    let builder = columns.into_iter().fold(
        builder.with_batch_size(BATCH_ROWS),
        ReaderBuilder::with_projection,
    );
    builder
        .build_decoder()
        .map_err(|cause| Error::refused(format!("its Avro schema is not supported: {cause}")))
}

fn schema_of(file: &Source) -> Result<SchemaRef> {
    let decoded = decoder(&*header(file)?, None)?.schema();
    Ok(types::with_sql_types(&RecordBatch::new_empty(decoded))?.schema())
}

fn calendar_of(file: &Source) -> Result<Arc<Option<LegacyCalendar>>> {
    file.memo(|| {
        let reader = ReaderBuilder::new()
            .build(BufReader::new(file.stream(0)?.take(MAX_HEADER)))
            .map_err(corrupt)?;
        let note = |key: &str| reader.avro_header().get(format!("{SPARK_KEYS}{key}"));
        Ok(LegacyCalendar::of(
            |key| Some(String::from_utf8_lossy(note(key)?).into_owned()),
            false,
        ))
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
        // With no column, the library would not count the rows.
        let decoder = decoder(
            &header,
            Some(if arrangement.needed().is_empty() {
                vec![0]
            } else {
                arrangement.needed().to_vec()
            }),
        )?;
        let stream = MarkedBlocks::new(
            file,
            &header.sync(),
            header.header_len() - SYNC as u64,
            request.range.clone(),
        )?;
        let blocks = Blocks {
            header,
            stream,
            limit: self.max_record_size.bytes(),
        };
        let mut records = Records {
            blocks,
            decoder,
            block: Vec::new(),
            read: 0,
            left: 0,
        };
        let calendar = calendar_of(file)?;
        let arrange = move |batch: RecordBatch| {
            let batch = types::with_sql_types(&batch)?;
            match &*calendar {
                Some(calendar) => arrangement.apply(&calendar.rebase_batch(&batch)?),
                None => arrangement.apply(&batch),
            }
        };
        Ok(Box::new(
            iter::from_fn(move || records.next_batch().transpose())
                .map(move |batch| arrange(batch?)),
        ))
    }
}

struct Blocks {
    header: Arc<HeaderInfo>,
    stream: MarkedBlocks,
    limit: usize,
}

impl Blocks {
    /// The next block's bytes, and the number of its records.
    fn next(&mut self) -> Result<Option<(Vec<u8>, u64)>> {
        if !self.stream.next_block()? {
            return Ok(None);
        }
        let start = self.stream.position();
        let records = self.number()?;
        let length = self.number()?;
        let mut stored = self
            .bounded(length as usize)
            .map(|length| Vec::with_capacity(length.min(1 << 20)))?;
        self.stream.by_ref().take(length).read_to_end(&mut stored)?;
        if self.stream.is_at_end()? {
            return Err(corrupt(format!(
                "the block at byte {start} does not end in its marker"
            )));
        }
        let block = self.decompress(stored)?;
        // Only records of nothing but nulls take no bytes.
        self.bounded(records as usize)
            .map(|_| Some((block, records)))
    }

    fn decompress(&self, stored: Vec<u8>) -> Result<Vec<u8>> {
        let decoder: Box<dyn Read + Send> = match self.header.compression().map_err(corrupt)? {
            None => return Ok(stored),
            Some(CompressionCodec::Snappy) => {
                let (compressed, checksum) = stored
                    .split_last_chunk()
                    .ok_or_else(|| corrupt("a block is too short"))?;
                self.bounded(snap::raw::decompress_len(compressed).map_err(corrupt)?)?;
                let block = snap::raw::Decoder::new()
                    .decompress_vec(compressed)
                    .map_err(corrupt)?;
                return if crc32fast::hash(&block) == u32::from_be_bytes(*checksum) {
                    Ok(block)
                } else {
                    Err(corrupt("a checksum is wrong"))
                };
            }
            Some(CompressionCodec::Deflate) => {
                Box::new(flate2::bufread::DeflateDecoder::new(&stored[..]))
            }
            Some(CompressionCodec::ZStandard) => decompress("zstd", &stored[..])?,
            Some(CompressionCodec::Bzip2) => decompress("bzip2", &stored[..])?,
            Some(CompressionCodec::Xz) => decompress("xz", &stored[..])?,
        };
        let mut block = Vec::new();
        self.bounded(
            decoder
                .take(self.limit as u64 + 1)
                .read_to_end(&mut block)?,
        )
        .map(|_| block)
    }

    fn bounded(&self, size: usize) -> Result<usize> {
        let why = || {
            format!(
                "a block is corrupt, or larger than {} bytes; raise the option max_record_size",
                self.limit
            )
        };
        if size <= self.limit {
            Ok(size)
        } else {
            Err(Error::malformed(why()))
        }
    }

    /// A zigzag number that must not be negative.
    fn number(&mut self) -> Result<u64> {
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

struct Records {
    blocks: Blocks,
    decoder: Decoder,
    block: Vec<u8>,
    /// How many of the block's bytes have been read, and how many of its records have not.
    read: usize,
    left: u64,
}

impl Records {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut bytes = 0;
        while !self.decoder.batch_is_full() && bytes < BATCH_BYTES {
            if self.left > 0 {
                let length = self
                    .decoder
                    .decode(&self.block[self.read..])
                    .map_err(corrupt)?;
                (self.read, self.left, bytes) = (self.read + length, self.left - 1, bytes + length);
            } else if self.read < self.block.len() {
                return Err(corrupt("a block holds more than its records"));
            } else if let Some((block, records)) = self.blocks.next()? {
                (self.block, self.read, self.left) = (block, 0, records);
            } else {
                break;
            }
        }
        self.decoder.flush().map_err(corrupt)
    }
}
