//! Writing an RDD to files. They appear whole or not at all, with one attempt's part for each
//! partition.

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
};

use fatwood_formats::internal::{Destination, Mode, Part, PartSink, StagedOutput};

use crate::{
    Rdd, Result,
    executor::Task,
    rdd::{Chunks, State},
    step::Site,
};

/// Where to save an RDD. A path converts into it.
///
/// A path with an extension, such as `out.csv.gz`, is one file, which one task writes. Any other,
/// such as `out` or `v1.2/`, is a folder with a part for each partition.
#[derive(Clone, Debug)]
#[must_use]
pub struct Output(pub(crate) Destination);

impl Output {
    /// An output that must not exist yet.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self(Destination::new(path.as_ref()))
    }

    /// Replaces the output if it exists. A folder that holds any data but an engine's parts is
    /// never replaced.
    pub fn overwrite(self) -> Self {
        Self(Destination {
            mode: Mode::Overwrite,
            ..self.0
        })
    }

    /// Adds parts to the folder if it exists.
    pub fn append(self) -> Self {
        Self(Destination {
            mode: Mode::Append,
            ..self.0
        })
    }

    /// Sets an option of the format, or `compression`.
    pub fn option(self, key: &str, value: impl Display) -> Self {
        Self(Destination {
            options: self.0.options.with(key, value),
            ..self.0
        })
    }

    /// This output as a folder, whatever its name.
    pub(crate) fn into_folder(self) -> Self {
        Self(Destination {
            path: format!("{}/", self.path().trim_end_matches('/')),
            ..self.0
        })
    }

    pub(crate) fn path(&self) -> &str {
        &self.0.path
    }
}

impl<P: AsRef<Path>> From<P> for Output {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}

impl<T: Send + 'static> Rdd<T> {
    /// Writes each record on a line.
    #[doc(alias = "saveAsTextFile")]
    #[track_caller]
    pub fn save_as_text(&self, output: impl Into<Output>) -> Result<()>
    where
        T: Display,
    {
        self.save_lines(
            Site::here("save_as_text"),
            &output.into(),
            "txt",
            |record, line| write!(line, "{record}"),
        )
    }

    /// Writes each record as a line of JSON.
    #[cfg(feature = "json")]
    #[track_caller]
    pub fn save_as_json(&self, output: impl Into<Output>) -> Result<()>
    where
        T: serde::Serialize,
    {
        self.save_lines(
            Site::here("save_as_json"),
            &output.into(),
            "jsonl",
            |record, line| serde_json::to_writer(line, record).map_err(io::Error::other),
        )
    }

    /// Saves a line for each record. `write` appends the record's text, without the line's ending.
    fn save_lines(
        &self,
        site: Site,
        output: &Output,
        extension: &str,
        write: impl Fn(&T, &mut Vec<u8>) -> io::Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let staged = StagedOutput::create(output.0.clone(), extension, None)?;
        self.save(site, staged, (), move |(), chunks, _, mut sink| {
            let mut text = Vec::new();
            for chunk in chunks {
                text.clear();
                for record in &chunk? {
                    write(record, &mut text)?;
                    text.push(b'\n');
                }
                sink.write_all(&text)?;
            }
            Ok(sink.finish()?)
        })
    }

    /// Has `write` fill one part of `staged` in each task, and then commits the parts.
    pub(crate) fn save<S: State>(
        &self,
        site: Site,
        staged: StagedOutput,
        state: S,
        write: impl Fn(&S, Chunks<T>, &Task, PartSink) -> Result<Part> + Send + Sync + 'static,
    ) -> Result<()> {
        for warning in staged.warnings() {
            self.context().warn(warning.clone());
        }

        let records = if staged.is_folder() {
            self.clone()
        } else {
            self.coalesce(1)
        };
        let state = (state, staged.writer().clone());
        let parts = records.run(site, state, move |(state, writer), chunks, task| {
            let sink = writer.open(task.partition(), "")?;
            write(state, chunks, task, sink)
        })?;
        Ok(staged.commit(parts)?)
    }
}
