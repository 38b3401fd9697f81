//! The command line's grammar.
//!
//! clap turns the doc comments of these types, and of their fields, into the text of `--help`. So
//! notes for programmers are plain comments.

pub mod spark;
pub mod verbs;

use std::{fs::File, num::NonZero, path::PathBuf, sync::Arc, time::Duration};

use clap::{Args, Parser, Subcommand};
use fatwood_core::internal::Master;

/// Pipelines and SQL over files, on all cores or on a cluster.
#[derive(Parser)]
#[command(
    name = "fatwood",
    version,
    max_term_width = 110,
    disable_help_subcommand = true
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run queries. A path in single quotes is a table: a file, a folder, a glob, a URL, or '-' for
    /// standard input
    #[command(after_help = "Example: fatwood sql \
                      \"SELECT city, count(*) FROM 'trips/*.csv.gz' GROUP BY city\"")]
    Sql(Sql),
    /// Pass inputs through a chain of verbs. With no verb, it converts or previews them
    #[command(
        override_usage = "fatwood run [OPTIONS] <INPUT>... [then VERB [ARGUMENTS]]...",
        after_help = verbs::overview()
    )]
    Run(Run),
    /// Run a PySpark script, with the Python on the PATH and no Java
    #[command(
        after_help = "Example: fatwood submit --master 'local-cluster[2,4]' job.py 2024-05-31"
    )]
    Submit(spark::Submit),
    /// Serve Spark Connect, for notebooks and for the clients of other languages
    #[command(after_help = "It prints the URL to give to SparkSession.builder.remote.")]
    Serve(spark::Serve),
    /// Show an input's columns, their types, and the dialect that was detected
    Schema(Inspect),
    /// Show how an input is cut into the splits that tasks read
    Splits(Inspect),
    /// List the formats and their options
    Formats(Formats),
    /// Turn an event log into one HTML page, which shows where the time went
    #[command(after_help = "Example: fatwood report job.jsonl -o report.html")]
    Report(Report),
    /// Run tasks for a driver that was started with --master listen://HOST:PORT, until it ends
    Executor(Executor),
    /// Print a script that makes a shell complete fatwood's commands, verbs and options
    #[command(after_help = "Example: source <(fatwood completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_help = "Example: fatwood man | man -l -")]
    Man,
    /// Describe a command or a verb
    Help {
        /// Its name
        #[arg(value_name = "NAME")]
        topics: Vec<String>,
    },
}

#[derive(Args)]
pub struct Sql {
    /// Statements, separated by semicolons [default: those on standard input, or a shell if that is
    /// a terminal]
    #[arg(conflicts_with = "file")]
    pub query: Option<String>,
    /// Read the statements from a file
    #[arg(short, long)]
    pub file: Option<PathBuf>,
    /// Give ${NAME} a value, as spark-sql does. Inside a string it stays text, and elsewhere it is
    /// SQL
    #[arg(
        short,
        long,
        visible_alias = "hivevar",
        value_name = "NAME=VALUE",
        value_parser = pair_with_case
    )]
    pub define: Vec<(String, String)>,
    #[command(flatten)]
    pub job: Job,
}

#[derive(Args)]
pub struct Run {
    /// Files, folders, globs, URLs, tables, or - for standard input. Their columns are matched by
    /// name
    #[arg(required = true, value_name = "INPUT", value_hint = clap::ValueHint::AnyPath)]
    pub inputs: Vec<String>,
    #[command(flatten)]
    pub job: Job,
}

#[derive(Args)]
pub struct Report {
    /// A file that --event-log has written, also of a job that has crashed or still runs
    #[arg(value_name = "EVENT_LOG")]
    pub log: PathBuf,
    /// The page [default: standard output]
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<String>,
    /// Replace a page that exists
    #[arg(long, requires = "output")]
    pub overwrite: bool,
}

// The flags that `sql` and `run` share.
#[derive(Args, Clone)]
pub struct Job {
    /// Give a table a name
    #[arg(long, value_name = "NAME=PATH", value_parser = pair, help_heading = "Input")]
    pub table: Vec<(String, String)>,
    /// Give :NAME a value. It is text, which is cast as needed and never read as SQL
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    pub param: Vec<(String, String)>,
    /// The folder or URL in which tables and views are kept
    #[arg(long, value_name = "PATH")]
    pub warehouse: Option<String>,
    /// Change a setting, such as time_zone. `fatwood sql SET` lists them
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub set: Vec<(String, String)>,
    /// Follow Spark's habits: double quotes mark text, a column without an alias has Spark's name, and
    /// the time zone is the machine's
    #[arg(long)]
    pub spark: bool,
    // The file that the shell's `.output` has named.
    #[arg(skip)]
    pub redirection: Option<Arc<File>>,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub plugins: Plugins,
    #[command(flatten)]
    pub display: Display,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub engine: Engine,
    /// Reduce tasks after each shuffle [default: from the size of the data]
    #[arg(long, value_name = "N", value_parser = partitions, help_heading = "Engine")]
    pub partitions: Option<NonZero<usize>>,
    /// Show the plans and stages, and run nothing
    #[arg(long, help_heading = "Engine")]
    pub explain: bool,
    /// Show each stage's figures on standard error
    #[arg(long, help_heading = "Engine")]
    pub stats: bool,
    /// Write what happens as JSON Lines, for `fatwood report`
    #[arg(long, value_name = "FILE", help_heading = "Engine")]
    pub event_log: Option<PathBuf>,
}

// The arguments of `schema` and `splits`.
#[derive(Args)]
pub struct Inspect {
    /// A file, a folder, a glob, a URL, or - for standard input
    pub path: String,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub plugins: Plugins,
    #[command(flatten)]
    pub display: Display,
    #[command(flatten)]
    pub engine: Engine,
}

#[derive(Args)]
pub struct Formats {
    /// Only this format
    pub name: Option<String>,
    #[command(flatten)]
    pub plugins: Plugins,
    #[command(flatten)]
    pub display: Display,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Input")]
pub struct Plugins {
    /// Load this library's formats. FATWOOD_PLUGIN_PATH can list more libraries, or folders of them
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    pub plugin: Vec<PathBuf>,
}

// How inputs are read.
#[derive(Args, Clone)]
#[command(next_help_heading = "Input")]
pub struct Input {
    /// The inputs' format [default: from their extension, or else their content]
    #[arg(long, value_name = "NAME")]
    pub input_format: Option<String>,
    /// An option of every input's format, a join's too; TABLE.KEY=VALUE is for one named table.
    /// `fatwood formats` lists them
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub option: Vec<(String, String)>,
    /// The inputs' columns, such as 'id BIGINT, name STRING'; TABLE=COLUMNS is for one named table
    /// [default: inferred]
    #[arg(long, value_name = "COLUMNS")]
    pub schema: Vec<String>,
}

// The format of the rows that are printed or written.
#[derive(Args, Clone)]
#[command(next_help_heading = "Output")]
pub struct Display {
    /// table, csv, tsv, excel-csv, jsonl, json, markdown, vertical, parquet, delta, arrow or text [default:
    /// from the output's extension; else a table on a terminal, and CSV in a pipe]
    #[arg(long, value_name = "NAME")]
    pub format: Option<String>,
}

// Where rows are written, if not to standard output.
#[derive(Args, Clone)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Write one file, such as x.parquet or x.csv.gz, or a folder of parts, such as x/, which is
    /// Parquet by default
    #[arg(id = "output", short, long, value_name = "PATH")]
    pub path: Option<String>,
    /// Replace an output that exists
    #[arg(long, requires = "output")]
    pub overwrite: bool,
    /// Replace the partitions that the rows belong to, and leave the others
    #[arg(long, requires = "partition_by", conflicts_with_all = ["overwrite", "append"])]
    pub overwrite_partitions: bool,
    /// Add parts to a folder that exists
    #[arg(long, requires = "output", conflicts_with = "overwrite")]
    pub append: bool,
    /// Make a folder such as year=2024 for each value of these columns
    #[arg(
        long,
        requires = "output",
        value_name = "COLUMNS",
        value_delimiter = ','
    )]
    pub partition_by: Vec<String>,
    /// An option of the output's format. `fatwood formats` lists them
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub output_option: Vec<(String, String)>,
}

// Where tasks run, and with what resources.
#[derive(Args, Clone)]
#[command(next_help_heading = "Engine")]
pub struct Engine {
    /// Where tasks run: local[THREADS], local-cluster[PROCESSES,THREADS], ray[EXECUTORS,THREADS],
    /// slurm[EXECUTORS,THREADS] or listen://HOST:PORT [default: FATWOOD_MASTER, or local, on all
    /// cores]
    #[arg(long, value_parser = master)]
    pub master: Option<String>,
    /// The memory budget of each process, such as 512MB or 4GiB [default: FATWOOD_MEMORY, or 60% of
    /// the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,
    /// Where shuffle and spill files go [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    pub local_dir: Option<PathBuf>,
    /// The stored bytes that one task reads [default: from the size of the input]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub split_size: Option<u64>,
    /// How long an executor may be silent before it is given up [default: 20]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub executor_timeout: Option<Duration>,
    /// How long to wait while there is no executor [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub executor_wait: Option<Duration>,
}

#[derive(Args)]
pub struct Executor {
    /// Where the driver listens
    #[arg(long, value_name = "HOST:PORT")]
    pub driver: String,
    /// The file with the job's secret [default: FATWOOD_CREDENTIALS, or
    /// ~/.fatwood/driver-PORT.json]
    #[arg(long, value_name = "FILE")]
    pub credentials: Option<PathBuf>,
    /// Tasks that run at once [default: the number of cores]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZero<usize>>,
    /// The memory budget [default: the driver's --memory, or these threads' part of 60% of the
    /// machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,
    /// Where shuffle and spill files go [default: the driver's --local-dir, or the temporary
    /// folder]
    #[arg(long, value_name = "DIR")]
    pub local_dir: Option<PathBuf>,
    /// How long to wait for the driver [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub executor_wait: Option<Duration>,
}

/// Checks that `text` names a master, and keeps it as text.
fn master(text: &str) -> Result<String, String> {
    text.parse::<Master>()
        .map(|_| text.to_owned())
        .map_err(|error| error.to_string())
}

/// Parses a duration such as `20`, `0.5` or `20s`.
fn seconds(text: &str) -> Result<Duration, String> {
    let number = text.trim().trim_end_matches('s').trim();
    match number.parse() {
        Ok(seconds) if (0.001..=1e8).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a number of seconds above zero".into()),
    }
}

fn partitions(text: &str) -> Result<NonZero<usize>, String> {
    const MAX_PARTITIONS: usize = 100_000;
    match text.parse::<NonZero<usize>>() {
        Ok(count) if count.get() <= MAX_PARTITIONS => Ok(count),
        _ => Err(format!("expected a number from 1 to {MAX_PARTITIONS}")),
    }
}

/// Parses `NAME=VALUE`, and puts the name in lower case.
fn pair(text: &str) -> Result<(String, String), String> {
    pair_with_case(text).map(|(name, value)| (name.to_lowercase(), value))
}

/// Parses `NAME=VALUE`, and keeps the name's case.
fn pair_with_case(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => {
            Ok((name.trim().to_owned(), value.to_owned()))
        }
        _ => Err("expected a name, an equals sign and a value".into()),
    }
}

/// Parses a number of bytes, such as `512MB`.
fn size(text: &str) -> Result<u64, String> {
    match fatwood_core::internal::parse_size(text).map_err(|error| error.to_string())? {
        0 => Err("it must be at least one byte".into()),
        bytes => Ok(bytes),
    }
}
