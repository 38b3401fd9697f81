//! Passing each partition through another program.
//!
//! Its input and output are files in the scratch folder, so it cannot deadlock, and the usual
//! readers parse what it prints.

use std::{
    fs::{self, File},
    io::{BufWriter, Read, Seek, SeekFrom, Write},
    path::Path,
    process::{Child, Command},
    sync::Arc,
    thread,
    time::Duration,
};

use datafusion::arrow::{
    array::RecordBatch,
    datatypes::{Schema as Columns, SchemaRef},
};
use fatwood_core::internal::{Chunks, Task};
use fatwood_formats::{Files, Registry, Scan, internal::Options, schema::to_text};
use serde::{Deserialize, Serialize};

use super::per_partition;
use crate::{
    DataFrame, Result, Schema,
    error::failure,
    run::{batches, with_schema},
    types::canonical::{self, STRING},
};

const KEPT_STDERR: u64 = 2000;
/// Nothing is detected in what a program prints.
const AS_PRINTED: [(&str, &str); 5] = [
    ("header", "false"),
    ("skip_lines", "0"),
    ("decimal", "point"),
    ("units_row", "keep"),
    ("totals_row", "keep"),
];

/// A program that reads rows and prints rows.
#[derive(Clone)]
pub struct Program {
    /// Its name, and its arguments.
    pub command: Vec<String>,
    /// `csv`, `tsv`, `jsonl` or `text`. By default it is `text` for the lines of a text file,
    /// `jsonl` for nested columns, and else `csv`.
    pub format: Option<String>,
    /// Those that it prints, if they are not those that it reads.
    pub columns: Option<Schema>,
}

#[derive(Serialize, Deserialize)]
struct Run {
    command: Vec<String>,
    /// The format and the columns of its input, and of its output.
    ends: [(String, SchemaRef); 2],
}

/// It is killed on drop.
struct Running(Child);

#[doc(hidden)]
impl DataFrame {
    /// What `program` prints for each partition.
    pub fn through(&self, program: Program) -> Result<Self> {
        self.then("exec", move |resolver, rows| {
            let zone = &resolver.environment.settings.zone;
            let given = |given: &Schema| {
                Arc::new(Columns::new(canonical::columns(
                    given.to_arrow().fields(),
                    zone,
                )))
            };
            let schemas = [
                rows.schema(),
                program
                    .columns
                    .as_ref()
                    .map_or_else(|| rows.schema(), given),
            ];
            let ends = schemas.map(|schema| {
                (
                    program
                        .format
                        .clone()
                        .unwrap_or_else(|| format_for(&schema).into()),
                    schema,
                )
            });
            let output = ends[1].1.clone();
            let run = Arc::new(Run {
                command: program.command.clone(),
                ends,
            });
            resolver.piped(
                rows,
                &output,
                Arc::new(move |rows| per_partition(rows, "exec", run.clone(), Run::partition)),
            )
        })
    }
}

fn format_for(schema: &Columns) -> &'static str {
    match &schema.fields()[..] {
        [only] if only.name() == "value" && *only.data_type() == STRING => "text",
        fields if fields.iter().any(|field| field.data_type().is_nested()) => "jsonl",
        _ => "csv",
    }
}

impl Run {
    fn partition(
        self: Arc<Self>,
        rows: Chunks<RecordBatch>,
        task: &Task,
    ) -> Result<Chunks<RecordBatch>> {
        let folder = tempfile::tempdir_in(task.resources().scratch.path()?)?;
        let [input, output, errors] =
            ["input", "output", "errors"].map(|name| folder.path().join(name));
        self.write(rows, &input)?;
        self.run([&input, &output, &errors], task)?;
        fs::remove_file(input)?;
        let read = self.read(&output);
        let schema = self.ends[1].1.clone();
        let unreadable = move |cause: fatwood_formats::Error| {
            let cause = cause.to_string().replace(
                &folder.path().join("output").display().to_string(),
                "its output",
            );
            failure(format!(
                "{}: {cause}; --columns names the columns that it prints",
                self.command[0]
            ))
        };
        let printed = read.map_err(&unreadable)?;
        Ok(Chunks::new(
            task,
            printed.map(move |batch| Ok(vec![with_schema(batch.map_err(&unreadable)?, &schema)?])),
        ))
    }

    fn write(&self, rows: Chunks<RecordBatch>, path: &Path) -> Result<()> {
        let (format, schema) = &self.ends[0];
        let mut file = BufWriter::new(File::create(path)?);
        let options = Options::default().with("header", false);
        let mut writer =
            Registry::default()
                .output(format)?
                .writer(schema.clone(), &options, &mut file)?;
        for batch in batches(rows) {
            writer.write(&with_schema(batch?, schema)?)?;
        }
        writer.finish()?;
        Ok(file.flush()?)
    }

    fn run(&self, [input, output, errors]: [&Path; 3], task: &Task) -> Result<()> {
        let name = &self.command[0];
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .stdin(File::open(input)?)
            .stdout(File::create(output)?)
            .stderr(File::create(errors)?);
        let mut program = Running(
            command
                .spawn()
                .map_err(|cause| failure(format!("cannot start {name}: {cause}")))?,
        );
        let mut pause = Duration::from_micros(500);
        let status = loop {
            task.check_cancelled()?;
            match program.0.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => break status,
                None => thread::sleep(pause),
            }
            pause = (2 * pause).min(Duration::from_millis(20));
        };
        let mut errors = File::open(errors)?;
        let mut said = Vec::new();
        errors.seek(SeekFrom::Start(
            errors.metadata()?.len().saturating_sub(KEPT_STDERR),
        ))?;
        errors.read_to_end(&mut said)?;
        let said = if said.is_empty() {
            "it gave no message".into()
        } else {
            String::from_utf8_lossy(&said)
        };
        Err(failure(format!(
            "{name} failed ({status}): {}",
            said.trim()
        )))
    }

    fn read(&self, path: &Path) -> fatwood_formats::Result<fatwood_formats::Batches> {
        // It has ended, so a last line without a newline is whole.
        File::open(path)?.set_modified(std::time::UNIX_EPOCH)?;
        let (format, schema) = &self.ends[1];
        let files = Files::new(path).format(format);
        let columns = to_text(schema.fields().iter().map(AsRef::as_ref));
        let pinned = |files| {
            AS_PRINTED
                .iter()
                .fold(files, |files: Files, (key, value)| files.option(key, value))
        };
        let files = match &**format {
            _ if fs::metadata(path)?.len() == 0 => return Ok(Box::new(std::iter::empty())),
            "text" if schema.fields().len() == 1 => files,
            "csv" => pinned(files.schema(&columns)).option("delimiter", ","),
            "tsv" => pinned(files.schema(&columns)).option("delimiter", "tab"),
            _ => files.schema(&columns),
        };
        let input = files.open(&Registry::default())?;
        Ok(input.read(&input.splits(u64::MAX)?[0], &Scan::default()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It has usually ended already.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
