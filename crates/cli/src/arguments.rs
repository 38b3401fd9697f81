//! The command line's grammar.

use std::{num::NonZero, path::PathBuf};

use clap::{Args, Parser, Subcommand};

/// SQL over files, on all cores.
#[derive(Parser)]
#[command(name = "fatwood", version, max_term_width = 110)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run queries. A path in single quotes is a table: a file, a folder or a glob
    #[command(after_help = "Example: fatwood sql \"SELECT city, count(*) FROM 'trips/*.csv.gz' GROUP BY city\"")]
    Sql(Sql),
    /// Show an input's columns, their types, and the dialect that was detected
    Schema(Inspect),
    /// Show how an input is cut into the splits that tasks read
    Splits(Inspect),
    /// List the formats and their options
    Formats(Display),
}

#[derive(Args)]
pub struct Sql {
    /// Queries, separated by semicolons
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    pub query: Option<String>,
    /// Read the queries from a file
    #[arg(short, long)]
    pub file: Option<PathBuf>,
    /// Give a table a name
    #[arg(long, value_name = "NAME=PATH", value_parser = pair, help_heading = "Input")]
    pub table: Vec<(String, String)>,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub display: Display,
    /// Write one file, such as x.parquet or x.csv.gz, or a folder of parts, such as x/
    #[arg(short, long, value_name = "PATH", help_heading = "Output")]
    pub output: Option<String>,
    /// Replace an output that exists
    #[arg(long, requires = "output", help_heading = "Output")]
    pub overwrite: bool,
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
}

#[derive(Args)]
pub struct Inspect {
    /// A file, a folder or a glob
    pub path: String,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub display: Display,
    #[command(flatten)]
    pub engine: Engine,
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct Input {
    /// The inputs' format [default: from their extension]
    #[arg(long, value_name = "NAME")]
    pub input_format: Option<String>,
    /// An option of the inputs' format; TABLE.KEY=VALUE is for one named table. `fatwood formats` lists them
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub option: Vec<(String, String)>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Display {
    /// table, csv, tsv, jsonl, json, markdown, parquet or text [default: from the output's extension; else a table on a
    /// terminal, and CSV in a pipe]
    #[arg(long, value_name = "NAME")]
    pub format: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Engine")]
pub struct Engine {
    /// local[N] runs N tasks at a time [default: local, on all cores]
    #[arg(long, value_parser = master)]
    pub master: Option<Master>,
    /// The memory budget, such as 512MB or 4GiB [default: FATWOOD_MEMORY, or 60% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,
    /// Where shuffle and spill files go [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    pub local_dir: Option<PathBuf>,
    /// The stored bytes that one task reads [default: from the size of the input]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub split_size: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Master {
    pub threads: Option<NonZero<usize>>,
}

fn master(text: &str) -> Result<Master, String> {
    let threads = match text.trim().to_lowercase().strip_prefix("local") {
        Some("" | "[*]") => Some(None),
        rest => rest.and_then(|rest| rest.strip_prefix('[')?.strip_suffix(']')?.trim().parse().ok()).map(Some),
    };
    threads.map(|threads| Master { threads }).ok_or_else(|| "expected local, or local[N] with N from 1 up".into())
}

fn partitions(text: &str) -> Result<NonZero<usize>, String> {
    const MOST: usize = 100_000;
    let count = text.parse().ok().filter(|count: &NonZero<usize>| count.get() <= MOST);
    count.ok_or_else(|| format!("expected a number from 1 to {MOST}"))
}

fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_lowercase(), value.to_owned())),
        _ => Err("expected a name, an equals sign and a value".into()),
    }
}

fn size(text: &str) -> Result<u64, String> {
    match fatwood_core::parse_size(text).map_err(|error| error.to_string())? {
        0 => Err("it must be at least one byte".into()),
        bytes => Ok(bytes),
    }
}
