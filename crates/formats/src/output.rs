//! All-or-nothing output: parts are written beside the target, and take its name in one step.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use arrow_schema::SchemaRef;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::{
    BatchWriter, Error, OutputFormat, Result,
    codec::{self, Codec, Sink},
    storage,
};

const SUCCESS: &str = "_SUCCESS";

/// An output that nobody can see yet. Dropping it removes all that was written.
pub struct StagedOutput {
    target: PathBuf,
    staging: TempDir,
    /// That of the parts of a folder.
    extension: String,
    is_folder: bool,
    overwrite: bool,
    writer: PartWriter,
}

/// Writes the parts of a [`StagedOutput`]. Each attempt at a part gets a file of its own.
#[derive(Clone, Serialize, Deserialize)]
pub struct PartWriter {
    target: String,
    staging: PathBuf,
    codec: Option<Codec>,
}

/// A finished part. Unless it is committed, it goes with the staging folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part(PathBuf);

impl StagedOutput {
    /// Starts one file, or a folder of parts if `path` ends in `/`.
    pub fn create(path: &str, extension: &str, overwrite: bool) -> Result<Self> {
        storage::for_path(path)?;
        let create = || {
            let is_folder = path.ends_with('/');
            // Writing through a link changes what it points to, and leaves the link.
            let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path.trim_end_matches('/')))?;
            check_target(&target, is_folder, overwrite)?;
            // Missing folders are made at the commit, so that a failed job leaves none.
            let parent = target.ancestors().skip(1).find(|folder| folder.exists());
            let parent = parent.ok_or_else(|| Error::refused("this is not a place for output"))?;
            let staging = tempfile::Builder::new().prefix(".fatwood-").tempdir_in(parent)?;
            let codec = codec::extension_and_codec(path)?.1;
            let writer = PartWriter { target: path.to_owned(), staging: staging.path().to_owned(), codec };
            Ok(Self { target, staging, extension: extension.to_owned(), is_folder, overwrite, writer })
        };
        create().map_err(|error: Error| error.in_file(path))
    }

    /// Whether it takes many parts.
    pub fn is_folder(&self) -> bool {
        self.is_folder
    }

    /// What tasks write their parts with.
    pub fn writer(&self) -> &PartWriter {
        &self.writer
    }

    /// Publishes `parts`, in order. A file has exactly one.
    pub fn commit(self, parts: Vec<Part>) -> Result<()> {
        self.publish(parts).map_err(|error| error.in_file(&self.writer.target))
    }

    fn publish(&self, parts: Vec<Part>) -> Result<()> {
        let staged = self.staging.path().join("output");
        if self.is_folder {
            fs::create_dir(&staged)?;
        }
        let extension = &self.extension;
        let job = self.staging.path().to_string_lossy();
        let job = job.rsplit('-').next().unwrap_or_default();
        for (number, Part(file)) in parts.into_iter().enumerate() {
            let name = staged.join(format!("part-{number:05}-{job}.{extension}"));
            fs::rename(file, if self.is_folder { &name } else { &staged })?;
        }
        if self.is_folder {
            File::create(staged.join(SUCCESS))?;
            File::open(&staged)?.sync_all()?;
        }
        check_target(&self.target, self.is_folder, self.overwrite)?;
        if self.is_folder && self.target.join(SUCCESS).exists() {
            // The old folder lands in the staging folder, and goes with it.
            renameat_with(CWD, &staged, CWD, &self.target, RenameFlags::EXCHANGE).map_err(std::io::Error::from)?;
        } else {
            self.target.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::rename(&staged, &self.target)?;
        }
        Ok(())
    }
}

fn check_target(target: &Path, is_folder: bool, overwrite: bool) -> Result<()> {
    let Ok(found) = fs::metadata(target) else { return Ok(()) };
    let refuse = |why| Err(Error::refused(why));
    match (found.is_dir(), is_folder) {
        (true, false) => return refuse("this is a folder; end the path with / to write parts into it"),
        (false, true) => return refuse("this is a file, not a folder"),
        (false, false) if !found.is_file() => return refuse("this is not a regular file"),
        _ => {}
    }
    let names = match is_folder {
        true => fs::read_dir(target)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?,
        false => Vec::new(),
    };
    let is_ours = |name: &str| name == SUCCESS || name.starts_with("part-") || name.ends_with(".crc");
    if is_folder && names.is_empty() {
        Ok(())
    } else if !overwrite {
        refuse("the output already exists; replace it with --overwrite")
    } else if is_folder
        && !(target.join(SUCCESS).exists() && names.iter().all(|name| name.to_str().is_some_and(is_ours)))
    {
        refuse("the folder holds more than the output of an earlier job, so it will not be overwritten")
    } else {
        Ok(())
    }
}

impl PartWriter {
    /// Writes one part with the rows that `fill` supplies.
    pub fn write_batches<E: From<Error>>(
        &self,
        format: &dyn OutputFormat,
        schema: SchemaRef,
        fill: impl FnOnce(&mut dyn BatchWriter) -> Result<(), E>,
    ) -> Result<Part, E> {
        self.write(|sink| {
            let writer = format.writer(schema, sink).map_err(|error| error.in_file(&self.target))?;
            let mut writer = Named(writer, &self.target);
            fill(&mut writer)?;
            Ok(Box::new(writer).finish()?)
        })
    }

    /// Writes one part with the bytes that `fill` supplies.
    pub fn write<E: From<Error>>(
        &self,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<(), E>,
    ) -> Result<Part, E> {
        use std::os::unix::fs::PermissionsExt;
        let failed = |error: std::io::Error| Error::from(error).in_file(&self.target);
        let mut builder = tempfile::Builder::new();
        builder.permissions(fs::Permissions::from_mode(0o666));
        let unseen = |error| storage::unseen("the output's folder", error).in_file(&self.target);
        let (file, path) = builder.tempfile_in(&self.staging).map_err(unseen)?.into_parts();
        let buffered = BufWriter::with_capacity(256 << 10, file.try_clone().map_err(failed)?);
        let mut sink: Box<dyn Sink> = match self.codec {
            Some(codec) => codec.encoder(buffered),
            None => Box::new(buffered),
        };
        fill(&mut Named(&mut sink, &self.target))?;
        sink.finish().and_then(|()| file.sync_all()).map_err(failed)?;
        Ok(Part(path.keep().map_err(|kept| failed(kept.error))?))
    }
}

/// Adds the output's path to a writer's errors.
struct Named<'a, W>(W, &'a str);

impl<W: Write> Write for Named<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes).map_err(|error| Error::from(error).in_file(self.1).into())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush().map_err(|error| Error::from(error).in_file(self.1).into())
    }
}

impl BatchWriter for Named<'_, Box<dyn BatchWriter + '_>> {
    fn write(&mut self, batch: &arrow_array::RecordBatch) -> Result<()> {
        self.0.write(batch).map_err(|error| error.in_file(self.1))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.0.finish().map_err(|error| error.in_file(self.1))
    }
}
