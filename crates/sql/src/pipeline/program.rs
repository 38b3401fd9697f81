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

use arrow::{
    array::RecordBatch,
    datatypes::{Schema as Columns, SchemaRef},
};
use fatwood_core::internal::{Chunks, Task};
use fatwood_formats::{Files, Registry, Scan, internal::Options, schema::to_text};
use serde::{Deserialize, Serialize};

use super::per_partition;
use crate::{DataFrame, Result, Schema, tasks::batches};
use fatwood_execution::with_schema;
use fatwood_functions::{
    error::failure,
    types::{self, STRING},
};

/// How much of the end of a failed program's standard error goes into the message.
const MAX_STDERR_BYTES: u64 = 2000;
/// Options of CSV and TSV that turn off all detection, so that output is read as it was printed.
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
    /// The program's name, and then its arguments.
    pub command: Vec<String>,
    /// `csv`, `tsv`, `jsonl` or `text`. By default it is `text` for the lines of a text file,
    /// `jsonl` for nested columns, and else `csv`.
    pub format: Option<String>,
    /// The columns that the program prints, if they differ from those that it reads.
    pub columns: Option<Schema>,
}

/// A program with its formats and columns settled, as each task runs it.
#[derive(Serialize, Deserialize)]
struct Run {
    command: Vec<String>,
    /// The format and the columns of the program's input, and then those of its output.
    ends: [(String, SchemaRef); 2],
}

/// A child process that is killed on drop.
struct Running(Child);

#[doc(hidden)]
impl DataFrame {
    /// What `program` prints for each partition.
    pub fn through(&self, program: Program) -> Result<Self> {
        self.then("exec", move |resolver, rows| {
            let zone = &resolver.environment.settings.zone;
            let output = match &program.columns {
                Some(columns) => {
                    let fields = types::columns(columns.to_arrow().fields(), zone);
                    Arc::new(Columns::new(fields))
                }
                None => rows.schema(),
            };
            let ends = [rows.schema(), output.clone()].map(|schema| {
                let format = program
                    .format
                    .as_deref()
                    .unwrap_or_else(|| default_format(&schema));
                (format.to_owned(), schema)
            });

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

/// The format in which rows of `schema` are passed if the program names none.
fn default_format(schema: &Columns) -> &'static str {
    match &schema.fields()[..] {
        [only] if only.name() == "value" && *only.data_type() == STRING => "text",
        fields if fields.iter().any(|field| field.data_type().is_nested()) => "jsonl",
        _ => "csv",
    }
}

impl Run {
    /// Passes one partition through the program, and returns the rows that it printed.
    fn partition(
        self: Arc<Self>,
        rows: Chunks<RecordBatch>,
        task: &Task,
    ) -> Result<Chunks<RecordBatch>> {
        let folder = tempfile::tempdir_in(task.resources().scratch.path()?)?;
        let [input, output, errors] =
            ["input", "output", "errors"].map(|name| folder.path().join(name));
        self.write_input(rows, &input)?;
        self.execute(&input, &output, &errors, task)?;
        fs::remove_file(input)?;

        let printed = self.read_output(&output);
        let [_, (_, schema)] = &self.ends;
        let schema = schema.clone();
        // This closure owns the folder, so the output stays for as long as it is being read.
        let unreadable = move |cause: fatwood_formats::Error| {
            let path = folder.path().join("output").display().to_string();
            let cause = cause.to_string().replace(&path, "its output");
            failure(format!(
                "{}: {cause}; --columns names the columns that it prints",
                self.command[0]
            ))
        };
        let chunks = printed.map_err(&unreadable)?.map(move |batch| {
            let batch = batch.map_err(&unreadable)?;
            Ok(vec![with_schema(batch, &schema)?])
        });
        Ok(Chunks::new(task, chunks))
    }

    /// Writes `rows` to the file that the program will read.
    fn write_input(&self, rows: Chunks<RecordBatch>, path: &Path) -> Result<()> {
        let [(format, schema), _] = &self.ends;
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

    /// Runs the program to its end, with these files as its standard streams.
    fn execute(&self, input: &Path, output: &Path, errors: &Path, task: &Task) -> Result<()> {
        let name = &self.command[0];
        let mut command = Command::new(name);
        command
            .args(&self.command[1..])
            .stdin(File::open(input)?)
            .stdout(File::create(output)?)
            .stderr(File::create(errors)?);
        let child = command
            .spawn()
            .map_err(|cause| failure(format!("cannot start {name}: {cause}")))?;
        let mut program = Running(child);

        // Polling lets a cancelled task stop the program.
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

        let message = error_message(errors)?;
        Err(failure(format!("{name} failed ({status}): {message}")))
    }

    /// Reads the rows that the program printed to the file at `path`.
    fn read_output(&self, path: &Path) -> fatwood_formats::Result<fatwood_formats::Batches> {
        // The program has ended, so a last line without a newline is whole. An old time of
        // modification tells the reader so.
        File::open(path)?.set_modified(std::time::UNIX_EPOCH)?;
        if fs::metadata(path)?.len() == 0 {
            return Ok(Box::new(std::iter::empty()));
        }

        let [_, (format, schema)] = &self.ends;
        let files = Files::new(path).format(format);
        let columns = to_text(schema.fields().iter().map(AsRef::as_ref));
        let files = match format.as_str() {
            "text" if schema.fields().len() == 1 => files,
            "csv" => without_detection(files.schema(&columns)).option("delimiter", ","),
            "tsv" => without_detection(files.schema(&columns)).option("delimiter", "tab"),
            _ => files.schema(&columns),
        };
        let input = files.open(&Registry::default())?;
        Ok(input.read(&input.splits(u64::MAX)?[0], &Scan::default()))
    }
}

fn without_detection(mut files: Files) -> Files {
    for (key, value) in AS_PRINTED {
        files = files.option(key, value);
    }
    files
}

/// The end of the standard error that a failed program left in the file at `path`.
fn error_message(path: &Path) -> Result<String> {
    let mut file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(MAX_STDERR_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    if bytes.is_empty() {
        return Ok("it gave no message".to_owned());
    }
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}

impl Drop for Running {
    fn drop(&mut self) {
        // The process has usually ended already, so errors are ignored.
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}
