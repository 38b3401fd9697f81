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

use crate::{
    Context, Output, Rdd, Record, Result,
    lineage::{Partitions, Site},
    rdd::{Chunks, Recipe},
    remote::Supply,
};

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
        self.save(
            site.clone(),
            staged,
            self.num_partitions()?,
            |partitions, chunks, task, mut sink| {
                write(&mut sink, *partitions, chunks, task.resources().codec)?;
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
        open(
            Recipe::new(self, Site::here("checkpoint_file"), Vec::new()),
            &folder.as_ref().to_string_lossy(),
        )
    }
}

fn write<T: Record>(
    sink: &mut dyn Write,
    partitions: usize,
    chunks: Chunks<T>,
    codec: Codec,
) -> Result<()> {
    let mut chunks = chunks.filter(|chunk| !chunk.as_ref().is_ok_and(Vec::is_empty));
    let first = chunks.next().transpose()?.unwrap_or_default();
    sink.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
    write_frame(sink, &(partitions as u64).to_le_bytes())?;
    write_frame(
        sink,
        &RecordBlock::new(&first[..first.len().min(1)], Codec::SelfDescribing)?.encode()?,
    )?;
    for chunk in iter::once(Ok(first)).chain(chunks) {
        write_frame(sink, &RecordBlock::new(&chunk?, codec)?.encode()?)?;
    }
    Ok(write_frame(sink, &[])?)
}

fn open<T: Record>(recipe: Recipe, folder: &str) -> Result<Rdd<T>> {
    let input = Files::new(folder).open_as(Unparsed::default())?;
    let files = input.files().to_vec();
    let count = files.len();
    let state = (input.reading().clone(), files.len(), Supply::new(files));
    Ok(recipe.partitions(Partitions::Fixed(count)).build(
        state,
        |(input, count, files), partition, task| {
            let file = files.item(partition, task)?;
            let blocks = read(&input.source(&file), count)
                .unwrap_or_else(|error| Box::new(iter::once(Err(error))));
            Ok(Chunks::new(
                task,
                blocks.map(move |block| Ok(block.map_err(|error| error.in_file(&file.path))?)),
            ))
        },
    ))
}

fn read<T: Record>(file: &Source, files: usize) -> fatwood_formats::Result<Stream<Vec<T>>> {
    let mut stream = BufReader::with_capacity(64 << 10, file.stream(0)?);
    let mut head = Vec::new();
    stream
        .by_ref()
        .take(MAGIC.len() as u64 + 4)
        .read_to_end(&mut head)?;
    match head
        .strip_prefix(MAGIC)
        .and_then(|version| version.try_into().ok())
        .map(u32::from_le_bytes)
    {
        Some(VERSION) => {}
        Some(other) => {
            return Err(Error::refused(format!(
                "this checkpoint has version {other}; upgrade fatwood"
            )));
        }
        None => return Err(Error::malformed("this is not a part of a checkpoint")),
    }
    if read_frame(&mut stream)? != (files as u64).to_le_bytes() {
        return Err(Error::malformed(format!(
            "the checkpoint was not written with {files} parts; some are missing or added"
        )));
    }
    let decode = |block| {
        let other_type = |cause| {
            Error::refused(format!(
                "its records are not {}: {cause}",
                std::any::type_name::<T>()
            ))
        };
        decode_records::<T>(&Fetched::Encoded(block)).map_err(other_type)
    };
    decode(read_frame(&mut stream)?)?;
    let mut next_block = move || {
        Some(read_frame(&mut stream)?)
            .filter(|block| !block.is_empty())
            .map(decode)
            .transpose()
    };
    Ok(Box::new(iter::from_fn(move || next_block().transpose())))
}
