//! Checkpoints: a folder with a file for each partition.
//!
//! A file is `fatwood checkpoint\n`, the version in four bytes, and then frames. A frame is its
//! length and its CRC-32 in four bytes each, and an LZ4 block; numbers are little-endian. The first
//! frame holds the number of partitions. The second holds the first record as MessagePack, which
//! shows up a reader of another type. Blocks of records follow, and an empty frame ends the file.

use std::{
    io::{BufReader, Read, Write},
    iter,
    path::Path,
};

use fatwood_formats::{
    Error, Files, Source,
    internal::{Mode, StagedOutput, Stream, Unparsed},
};
use fatwood_shuffle::{
    Codec,
    internal::{Block, Fetched, RecordBlock, decode_records, read_frame, write_frame},
};

use super::{Chunks, DriverList, Output, Rdd, Recipe};
use crate::{Context, Record, Result, lineage::Partitions, step::Site};

const MAGIC: &[u8; 19] = b"fatwood checkpoint\n";
const VERSION: u32 = 1;

impl<T: Record> Rdd<T> {
    /// Runs this RDD, saves it in a folder, and gives an RDD that reads the folder and has no other
    /// lineage.
    ///
    /// In a loop, that frees the shuffles of earlier rounds and bounds what a failure costs. The
    /// result has the same partitions and partitioner. The folder stays until it is deleted;
    /// [`Context::checkpoint_file`] opens it again.
    #[track_caller]
    pub fn checkpoint(&self, folder: impl Into<Output>) -> Result<Self> {
        let site = Site::here("checkpoint");
        let folder = folder.into().into_folder();
        if folder.0.mode == Mode::Append {
            return Err(crate::Error::Invalid(format!(
                "{site}: a checkpoint cannot be appended to"
            )));
        }
        let staged = StagedOutput::create(folder.0.clone(), "rdd", None)?;
        let partitions = self.num_partitions()?;
        self.save(
            site.clone(),
            staged,
            partitions,
            |partitions, chunks, task, mut sink| {
                write_part(&mut sink, *partitions, chunks, task.resources().codec)?;
                Ok(sink.finish()?)
            },
        )?;
        let recipe = Recipe::new(self.context(), site, Vec::new()).placed_like(self.node());
        open(recipe, folder.path())
    }
}

impl Context {
    /// Opens the folder that [`Rdd::checkpoint`] wrote, in this program or an earlier one. `T` must
    /// be the type it had.
    #[doc(alias = "checkpointFile", alias = "objectFile")]
    #[track_caller]
    pub fn checkpoint_file<T: Record>(&self, folder: impl AsRef<Path>) -> Result<Rdd<T>> {
        let recipe = Recipe::new(self, Site::here("checkpoint_file"), Vec::new());
        open(recipe, &folder.as_ref().to_string_lossy())
    }
}

/// Writes the file of one partition, out of so many `partitions`.
fn write_part<T: Record>(
    sink: &mut dyn Write,
    partitions: usize,
    chunks: Chunks<T>,
    codec: Codec,
) -> Result<()> {
    let mut chunks = chunks.filter(|chunk| !chunk.as_ref().is_ok_and(Vec::is_empty));
    let first_chunk = chunks.next().transpose()?.unwrap_or_default();

    sink.write_all(MAGIC)?;
    sink.write_all(&VERSION.to_le_bytes())?;
    write_frame(sink, &(partitions as u64).to_le_bytes())?;
    let first_record = first_chunk.get(..1).unwrap_or_default();
    let sample = RecordBlock::new(first_record, Codec::SelfDescribing)?;
    write_frame(sink, &sample.encode()?)?;

    for chunk in iter::once(Ok(first_chunk)).chain(chunks) {
        let block = RecordBlock::new(&chunk?, codec)?;
        write_frame(sink, &block.encode()?)?;
    }
    write_frame(sink, &[])?;
    Ok(())
}

/// The RDD with a partition for each file of the checkpoint in `folder`.
fn open<T: Record>(recipe: Recipe, folder: &str) -> Result<Rdd<T>> {
    let input = Files::new(folder).open_as(Unparsed::default())?;
    let files = input.files().to_vec();
    let count = files.len();
    let state = (input.reading().clone(), count, DriverList::new(files));

    let recipe = recipe.partitions(Partitions::Fixed(count));
    Ok(
        recipe.build(state, |(input, count, files), partition, task| {
            let file = files.item(partition, task)?;
            let blocks = match read_part(&input.source(&file), count) {
                Ok(blocks) => blocks,
                Err(error) => Box::new(iter::once(Err(error))),
            };
            let chunks =
                blocks.map(move |block| Ok(block.map_err(|error| error.in_file(&file.path))?));
            Ok(Chunks::new(task, chunks))
        }),
    )
}

/// The blocks of records in one file of a checkpoint that has so many `files`.
fn read_part<T: Record>(file: &Source, files: usize) -> fatwood_formats::Result<Stream<Vec<T>>> {
    let mut stream = BufReader::with_capacity(64 << 10, file.stream(0)?);
    check_version(&mut stream)?;
    if read_frame(&mut stream)? != (files as u64).to_le_bytes() {
        return Err(Error::malformed(format!(
            "the checkpoint was not written with {files} parts; some are missing or added"
        )));
    }
    // The sample names its fields, and so fails to decode as a record of another type.
    decode_block::<T>(read_frame(&mut stream)?)?;

    let mut next_block = move || {
        let frame = read_frame(&mut stream)?;
        if frame.is_empty() {
            return Ok(None);
        }
        decode_block(frame).map(Some)
    };
    Ok(Box::new(iter::from_fn(move || next_block().transpose())))
}

/// Reads the start of a file, and fails unless that is the start of a checkpoint of this version.
fn check_version(stream: &mut impl Read) -> fatwood_formats::Result<()> {
    let mut head = Vec::new();
    let length = MAGIC.len() + size_of::<u32>();
    stream.take(length as u64).read_to_end(&mut head)?;
    let Some(Ok(version)) = head.strip_prefix(MAGIC).map(<[u8; 4]>::try_from) else {
        return Err(Error::malformed("this is not a part of a checkpoint"));
    };
    match u32::from_le_bytes(version) {
        VERSION => Ok(()),
        other => Err(Error::refused(format!(
            "this checkpoint has version {other}; upgrade fatwood"
        ))),
    }
}

fn decode_block<T: Record>(frame: Vec<u8>) -> fatwood_formats::Result<Vec<T>> {
    decode_records(&Fetched::Encoded(frame)).map_err(|cause| {
        let wanted = std::any::type_name::<T>();
        Error::refused(format!("its records are not {wanted}: {cause}"))
    })
}
