//! What the fuzz targets check: no panic in our code, and the split law. `fuzz/run` runs them.

use std::{
    fs::File,
    io::Write,
    panic,
    sync::{LazyLock, Once},
    time::SystemTime,
};

use arrow_cast::display::{ArrayFormatter, FormatOptions};
use fatwood_formats::{ErrorKind, Files, Input, Registry, Result, Scan};
use tempfile::TempDir;

/// Rows of a batch beyond this many are not compared.
const MAX_ROWS_PER_BATCH: usize = 100_000;

/// One way to read a file: a format, with at most one option.
pub struct Reader {
    format: &'static str,
    /// The option's name and value.
    option: Option<(&'static str, &'static str)>,
}

impl Reader {
    /// The format of this name, with its defaults.
    pub fn new(format: &'static str) -> Self {
        Self {
            format,
            option: None,
        }
    }

    /// The format of this name, with one option set.
    pub fn with_option(format: &'static str, key: &'static str, value: &'static str) -> Self {
        Self {
            format,
            option: Some((key, value)),
        }
    }
}

/// Reads a file whole and in splits, and aborts if the two differ.
///
/// The first byte of `data` chooses one of `readers`, and the second a split size. The rest is the
/// file.
pub fn check(readers: &[Reader], data: &[u8]) {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let [reader_byte, size_byte, content @ ..] = data else {
        return;
    };
    let reader = &readers[usize::from(*reader_byte) % readers.len()];
    let path = FOLDER.path().join("input");
    abort_only_on_our_panics();

    let mut file = File::create(&path).unwrap();
    file.write_all(content).unwrap();
    // A fresh file might be a log that is still growing.
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();

    let mut files = Files::new(path).format(reader.format);
    if let Some((key, value)) = reader.option {
        files = files.option(key, value);
    }

    // However small the byte, the file has at most about 16 splits.
    let split_size = u64::from(*size_byte).max(content.len() as u64 / 16) + 1;
    let whole = read(&files, u64::MAX);
    let cut = read(&files, split_size);
    if whole.as_ref().ok() != cut.as_ref().ok() {
        eprintln!("the split law is broken\nwhole: {whole:?}\ncut: {cut:?}");
        std::process::abort();
    }
}

/// Lets only a panic in `crates/formats` abort the fuzzer. A library's panic on corrupt bytes is
/// caught, and reported as a fault in the file.
fn abort_only_on_our_panics() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let abort = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let location = panic.location();
            if location.is_some_and(|location| location.file().contains("crates/formats")) {
                abort(panic);
            }
        }));
    });
}

/// Reads the rows as a query would: after a schema conflict, again with types from all the data.
fn read(files: &Files, split_size: u64) -> Result<Vec<String>> {
    let input = files.open(&Registry::default())?;
    match rows_as_text(&input, split_size) {
        Err(error) if error.kind() == ErrorKind::SchemaConflict => {
            rows_as_text(&input.infer_from_all()?, split_size)
        }
        outcome => outcome,
    }
}

/// Reads every split in order, and spells each row as one string.
fn rows_as_text(input: &Input, split_size: u64) -> Result<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for split in &input.splits(split_size)? {
        for batch in input.read(split, &Scan::default()) {
            let batch = batch?;
            let mut formatters = Vec::new();
            for column in batch.columns() {
                formatters.push(ArrayFormatter::try_new(column, &options)?);
            }
            for row in 0..batch.num_rows().min(MAX_ROWS_PER_BATCH) {
                let cells = formatters
                    .iter()
                    .map(|formatter| format!("{:?}", formatter.value(row).try_to_string().ok()));
                rows.push(cells.collect::<String>());
            }
        }
    }
    Ok(rows)
}
