//! Writing one part of an output: naming it, staging it, and compressing it.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};

use crate::{
    BatchWriter, Error, Options, Result,
    any_format::AnyOutput,
    codec::{Codec, FinishableSink},
    paths,
    storage::{
        self,
        names::{ATTEMPT_ID_LENGTH, random_id},
    },
};

/// Writes the parts of a [`StagedOutput`](super::StagedOutput). Each attempt at a part gets a file
/// of its own.
#[derive(Clone, Serialize, Deserialize)]
pub struct PartWriter {
    /// The output's path as the user wrote it, for messages.
    pub(super) target: String,
    /// The folder in which parts are staged.
    pub(super) folder: String,
    /// The job's random id, which is in the name of each part.
    pub(super) job: String,
    pub(super) extension: String,
    pub(super) codec: Option<Codec>,
    pub(super) options: Options,
    /// False for the files of a table, which are written under their final names.
    pub(super) is_staged: bool,
}

/// A finished part. Unless it is committed, it is removed when its job ends.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Part {
    /// The part's path inside the output, once it is committed.
    pub(super) name: String,
    /// The part's name in the job's staging folder, which no engine's pattern for data matches.
    pub(super) staged: String,
}

/// A part that is being written. Its errors name the output.
pub struct PartSink {
    sink: Box<dyn FinishableSink>,
    part: Part,
    target: String,
    options: Options,
}

impl PartWriter {
    /// Starts part `number`, in a partition's `folder` or at the top.
    pub fn open(&self, number: usize, folder: &str) -> Result<PartSink> {
        self.open_named(&format!("{number:05}"), folder)
    }

    /// Starts a part that has `number`, which may be a word, in its name.
    pub(super) fn open_named(&self, number: &str, folder: &str) -> Result<PartSink> {
        if !paths::is_remote(&self.folder) {
            let unseen =
                |error| storage::unseen("the output's folder", error).in_file(&self.target);
            std::fs::metadata(&self.folder).map_err(unseen)?;
        }

        let attempt = random_id(ATTEMPT_ID_LENGTH);
        let name = paths::join(
            folder,
            &format!("part-{number}-{}-{attempt}.{}", self.job, self.extension),
        );
        // One task may write to very many partitions, and all its parts are staged in one folder.
        let staged = format!("{number}-{attempt}{}.staged", random_id(ATTEMPT_ID_LENGTH));
        let path = paths::join(&self.folder, if self.is_staged { &staged } else { &name });
        let file = storage::for_path(&path)?.create(&path);
        self.sink(file, Part { name, staged })
    }

    /// Starts the one object that is the whole output.
    pub(super) fn open_object(&self, replaces: bool) -> Result<PartSink> {
        self.sink(create_object(&self.target, replaces), Part::default())
    }

    /// Wraps a newly created `file` in the output's codec.
    fn sink(&self, file: Result<Box<dyn FinishableSink>>, part: Part) -> Result<PartSink> {
        let sink = match self.codec {
            Some(codec) => file.and_then(|file| codec.encoder(file)),
            None => file,
        };
        let sink = sink.map_err(|error| error.in_file(&self.target))?;
        Ok(PartSink {
            sink,
            part,
            target: self.target.clone(),
            options: self.options.clone(),
        })
    }
}

/// Starts an upload to `path`. Unless it `replaces` an object, the upload fails if another job has
/// put one there by the time it ends.
pub(super) fn create_object(path: &str, replaces: bool) -> Result<Box<dyn FinishableSink>> {
    let upload = storage::for_path(path)?.create(path)?;
    if replaces {
        return Ok(upload);
    }
    Ok(Box::new(NewObject {
        upload,
        path: path.to_owned(),
    }))
}

/// An upload that refuses to finish if its object exists.
struct NewObject {
    upload: Box<dyn FinishableSink>,
    path: String,
}

impl Write for NewObject {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.upload.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.upload.flush()
    }
}

impl FinishableSink for NewObject {
    fn finish(self: Box<Self>) -> io::Result<()> {
        if storage::for_path(&self.path)?.file(&self.path)?.is_some() {
            return Err(Error::refused(super::EXISTS).into());
        }
        self.upload.finish()
    }
}

impl PartSink {
    /// A writer of rows into the part, which must be finished before the part is.
    pub fn rows(
        &mut self,
        format: &AnyOutput,
        schema: SchemaRef,
    ) -> Result<Box<dyn BatchWriter + '_>> {
        let target = self.target.clone();
        let options = self.options.clone();
        let writer = format
            .writer(schema, &options, self)
            .map_err(|error| error.in_file(&target))?;
        Ok(Box::new(NamedWriter { writer, target }))
    }

    /// Writes the whole part, with the rows that `fill` supplies.
    pub fn fill<E: From<Error>>(
        mut self,
        format: &AnyOutput,
        schema: SchemaRef,
        fill: impl FnOnce(&mut dyn BatchWriter) -> Result<(), E>,
    ) -> Result<Part, E> {
        let mut writer = self.rows(format, schema)?;
        fill(&mut *writer)?;
        writer.finish()?;
        Ok(self.finish()?)
    }

    /// Ends the part, which can then be committed.
    pub fn finish(self) -> Result<Part> {
        match self.sink.finish() {
            Ok(()) => Ok(self.part),
            Err(error) => Err(Error::from(error).in_file(self.target)),
        }
    }
}

impl Write for PartSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink
            .write(bytes)
            .map_err(|error| Error::from(error).in_file(&self.target).into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Adds the output's path to a writer's errors.
struct NamedWriter<'a> {
    writer: Box<dyn BatchWriter + 'a>,
    target: String,
}

impl BatchWriter for NamedWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer
            .write(batch)
            .map_err(|error| error.in_file(&self.target))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { writer, target } = *self;
        writer.finish().map_err(|error| error.in_file(target))
    }
}
