//! The verb `exec`, which passes each partition through another program.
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
    array::{RecordBatch, RecordBatchOptions},
    datatypes::{DataType, SchemaRef},
};
use fatwood_core::{
    Result,
    formats::{
        self, Files, Registry, Scan,
        internal::Options,
        schema::{convert, to_text},
    },
    internal::{Chunks, Task},
};
use fatwood_sql::{DataFrame, Schema};
use serde::{Deserialize, Serialize};

use super::{
    Rows,
    partitions::{batches, failure, per_partition},
    refuse,
};
use crate::arguments::verbs::Exec;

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

/// A program that reads rows and prints rows, as each task runs it.
#[derive(Serialize, Deserialize)]
struct Program {
    /// The program's name, and then its arguments.
    command: Vec<String>,
    input: Stream,
    output: Stream,
}

/// The form of the rows that a program reads, or of those that it prints.
#[derive(Serialize, Deserialize)]
struct Stream {
    format: String,
    schema: SchemaRef,
}

/// A child process that is killed on drop.
struct Running(Child);

/// Gives what a program prints for each partition.
pub fn exec(rows: &DataFrame, arguments: &Exec) -> Rows {
    let command = match &arguments.command[..] {
        // A single word is a whole command line, unless it is the path of a file.
        [line] if !Path::new(line).is_file() => shlex::split(line).unwrap_or_default(),
        words => words.to_vec(),
    };
    if command.is_empty() {
        return refuse("the command is empty, or leaves a quote open");
    }
    let columns: Option<Schema> = arguments.columns.as_deref().map(str::parse).transpose()?;

    let format = arguments.via.clone();
    rows.transform_batches(columns.as_ref(), move |batches, input, output| {
        let program = Program {
            command: command.clone(),
            input: Stream::new(format.as_deref(), input),
            output: Stream::new(format.as_deref(), output),
        };
        per_partition(batches, "exec", Arc::new(program), Program::partition)
    })
}

impl Stream {
    /// Rows of `schema` in `format`. By default that is `text` for the lines of a text file,
    /// `jsonl` for nested columns, and else `csv`.
    fn new(format: Option<&str>, schema: &SchemaRef) -> Self {
        let default = match &schema.fields()[..] {
            [only] if only.name() == "value" && *only.data_type() == DataType::Utf8View => "text",
            fields if fields.iter().any(|field| field.data_type().is_nested()) => "jsonl",
            _ => "csv",
        };
        Self {
            format: format.unwrap_or(default).to_owned(),
            schema: schema.clone(),
        }
    }
}

impl Program {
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
        let schema = self.output.schema.clone();
        // This closure owns the folder, so the output stays for as long as it is being read.
        let unreadable = move |cause: formats::Error| {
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
        let Stream { format, schema } = &self.input;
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
    fn read_output(&self, path: &Path) -> formats::Result<formats::Batches> {
        // The program has ended, so a last line without a newline is whole. An old time of
        // modification tells the reader so.
        File::open(path)?.set_modified(std::time::UNIX_EPOCH)?;
        if fs::metadata(path)?.len() == 0 {
            return Ok(Box::new(std::iter::empty()));
        }

        let Stream { format, schema } = &self.output;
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

/// The columns of `batch` under the names of `schema`, and in its types.
fn with_schema(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (column, field) in batch.columns().iter().zip(schema.fields()) {
        columns.push(convert(column, field.data_type())?);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options).map_err(failure)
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
