//! Arrow IPC, which is also called Feather. A file is cut between its batches, and a stream is not
//! cut.

use std::{
    io::{self, BufRead, BufReader, Read},
    ops::Range,
    sync::Arc,
};

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::{
    Block, MetadataVersion,
    reader::{FileDecoder, StreamReader, read_footer_length},
    writer::FileWriter,
};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    BatchWriter, Batches, Cuts, DescribeRequest, Description, Error, InputFormat, OutputFormat,
    ReadRequest, Result, Sink, Source,
    schema::{Unit, convert, declared, stored},
};

const MAGIC: &[u8] = b"ARROW1";
/// The marker that starts a stream. With a length of zero after it, it also ends the stream.
const CONTINUATION: [u8; 4] = [0xff; 4];
/// The length of what follows a footer: the footer's length, and the magic.
const TRAILER_BYTES: u64 = 10;

/// The input and output format `arrow`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Ipc;

/// The index at the end of an IPC file.
struct Footer {
    schema: SchemaRef,
    version: MetadataVersion,
    dictionaries: Vec<Block>,
    batches: Vec<Block>,
}

/// The footer of `file`, which is remembered for its other splits. `None` for a stream.
fn footer(file: &Source) -> Result<Arc<Option<Footer>>> {
    file.memo(|| read_footer(file))
}

fn read_footer(file: &Source) -> Result<Option<Footer>> {
    let size = file.info().size;
    if file.read_range(0..size.min(MAGIC.len() as u64))? != MAGIC {
        return Ok(None);
    }

    let damaged =
        || Error::malformed("the file is truncated or corrupt: its footer cannot be read");
    let end = size.checked_sub(TRAILER_BYTES).ok_or_else(damaged)?;
    let trailer = file
        .read_range(end..size)?
        .try_into()
        .map_err(|_| damaged())?;
    let length = read_footer_length(trailer).map_err(|_| damaged())?;
    let start = end.checked_sub(length as u64).ok_or_else(damaged)?;

    let bytes = file.read_range(start..end)?;
    let footer = arrow_ipc::root_as_footer(&bytes).map_err(|_| damaged())?;
    let schema = footer.schema().ok_or_else(damaged)?;
    check_endianness(schema)?;
    let schema = arrow_ipc::convert::try_fb_to_schema(schema)?;
    Ok(Some(Footer {
        schema: Arc::new(schema),
        version: footer.version(),
        dictionaries: footer
            .dictionaries()
            .into_iter()
            .flatten()
            .copied()
            .collect(),
        batches: footer
            .recordBatches()
            .into_iter()
            .flatten()
            .copied()
            .collect(),
    }))
}

/// Fails for a file from a machine that orders the bytes of a number the other way. Arrow's reader
/// would take them as they are.
fn check_endianness(schema: arrow_ipc::Schema) -> Result<()> {
    if schema.endianness().equals_to_target_endianness() {
        return Ok(());
    }
    Err(Error::refused(
        "a big-endian Arrow file is not supported; write it again with pyarrow, which swaps its bytes",
    ))
}

/// A reader for which running out of bytes is an error. A whole stream ends in a marker, after
/// which Arrow asks for no more.
struct FailAtEof(Box<dyn Read + Send>);

impl Read for FailAtEof {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other(
                "the stream is truncated: it lacks the marker of its end",
            )),
            length => Ok(length),
        }
    }
}

/// Opens `file` as a stream of batches with these `columns`, or with all.
fn stream(file: &Source, columns: Option<Vec<usize>>) -> Result<StreamReader<FailAtEof>> {
    let mut content = BufReader::new(file.stream(0)?);
    // A file that is compressed has no footer within reach, but it holds a stream after its magic
    // and some zeros.
    if content.fill_buf()?.starts_with(MAGIC) {
        let padding = content.buffer()[MAGIC.len()..]
            .iter()
            .take_while(|byte| **byte == 0)
            .count();
        content.consume(MAGIC.len() + padding);
    }

    // The first message is the schema. Its length follows a marker, unless the stream is very old.
    let mut start = Vec::new();
    content.by_ref().take(4).read_to_end(&mut start)?;
    if start == CONTINUATION {
        content.by_ref().take(4).read_to_end(&mut start)?;
    }
    let message_start = start.len();
    let length = start
        .last_chunk()
        .map_or(0, |length| u32::from_le_bytes(*length));
    content
        .by_ref()
        .take(length.into())
        .read_to_end(&mut start)?;
    let message = arrow_ipc::root_as_message(&start[message_start..]).ok();
    if let Some(schema) = message.and_then(|message| message.header_as_schema()) {
        check_endianness(schema)?;
    }

    let content = Box::new(io::Cursor::new(start).chain(content));
    Ok(StreamReader::try_new(FailAtEof(content), columns)?)
}

fn schema_of(file: &Source) -> Result<SchemaRef> {
    match &*footer(file)? {
        Some(footer) => Ok(footer.schema.clone()),
        None => Ok(stream(file, None)?.schema()),
    }
}

/// The bytes of the file that `block` covers.
fn extent(block: &Block) -> Range<u64> {
    let length = (block.metaDataLength() as u64).saturating_add(block.bodyLength() as u64);
    block.offset() as u64..(block.offset() as u64).saturating_add(length)
}

impl InputFormat for Ipc {
    const NAME: &str = "arrow";
    const EXTENSIONS: &[&str] = &["arrow", "feather", "ipc", "arrows"];
    const PROJECTS: bool = true;
    const TAKES_SCHEMA: bool = true;

    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        head.starts_with(MAGIC) || head.starts_with(&CONTINUATION)
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        let schemas = request.each_file(schema_of)?;
        Ok(Description::new(stored::merge(&request.files, &schemas)?))
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        let Some(footer) = &*footer(file)? else {
            return Ok(Cuts::Nowhere);
        };
        let starts: Vec<u64> = footer
            .batches
            .iter()
            .map(|block| extent(block).start)
            .collect();
        Ok(if starts.is_sorted() {
            Cuts::At(starts.into_iter().skip(1).collect())
        } else {
            Cuts::Nowhere
        })
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let arrangement = stored::Arrangement::new(&*schema_of(file)?, request)?;
        let Some(footer) = &*footer(file)? else {
            let batches = stream(file, Some(arrangement.needed().to_vec()))?;
            return Ok(Box::new(
                batches.map(move |batch| arrangement.apply(&batch?)),
            ));
        };

        let file = file.clone();
        let fetch = move |block: &Block| file.fetch(extent(block))().map(Buffer::from);
        let mut decoder = FileDecoder::new(footer.schema.clone(), footer.version)
            .with_projection(arrangement.needed().to_vec());
        for block in &footer.dictionaries {
            decoder.read_dictionary(block, &fetch(block)?)?;
        }

        let blocks: Vec<Block> = footer
            .batches
            .iter()
            .filter(|block| request.range.contains(&extent(block).start))
            .copied()
            .collect();
        Ok(Box::new(blocks.into_iter().map(move |block| {
            let batch = decoder
                .read_record_batch(&block, &fetch(&block)?)?
                .ok_or_else(|| Error::malformed("the file is corrupt: a batch is missing"))?;
            arrangement.apply(&batch)
        })))
    }
}

impl OutputFormat for Ipc {
    const NAME: &str = "arrow";
    const EXTENSIONS: &[&str] = &["arrow", "feather", "ipc"];

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        // A view would bring every buffer that it points into, and a file can hold only one
        // dictionary for a column.
        let plain = |field: &Arc<Field>| {
            let data_type = match stored::table_type(field.data_type()) {
                DataType::Utf8View => DataType::Utf8,
                DataType::BinaryView => DataType::Binary,
                other => other,
            };
            let marked = declared::with_markers_of(&declared::type_of(field), &data_type);
            Unit::mark(declared::column(field.name(), &marked), Unit::of(field))
        };
        let schema = Schema::new(schema.fields().iter().map(plain).collect::<Vec<_>>());
        Ok(Box::new(IpcWriter(FileWriter::try_new(sink, &schema)?)))
    }
}

/// Converts batches to the file's types, and writes them.
struct IpcWriter<'a>(FileWriter<Sink<'a>>);

impl BatchWriter for IpcWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let schema = self.0.schema().clone();
        let columns = batch
            .columns()
            .iter()
            .zip(schema.fields())
            .map(|(column, field)| convert(column, field.data_type()))
            .collect::<Result<_>>()?;
        let converted = RecordBatch::try_new(schema, columns)?;
        Ok(self.0.write(&converted)?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.0.finish()?)
    }
}
