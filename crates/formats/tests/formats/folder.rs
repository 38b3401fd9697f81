//! A temporary folder of input files, and their rows as text.

use std::{fs, io::Write};

use arrow_array::RecordBatch;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use fatwood_formats::{ErrorKind, Files, Input, Registry, Result, Scan, schema::sql_name};
use tempfile::TempDir;

/// Rows with each cell as text.
pub type Rows = Vec<Vec<String>>;

/// A temporary folder of files, and the options with which they are opened.
pub struct Folder {
    root: TempDir,
    options: Vec<(&'static str, String)>,
}

impl Folder {
    /// A folder with these files, each given by its relative path and its content.
    pub fn with<C: AsRef<[u8]>>(files: &[(&str, C)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        Self {
            root,
            options: Vec::new(),
        }
    }

    pub fn option(mut self, key: &'static str, value: &str) -> Self {
        self.options.push((key, value.to_owned()));
        self
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root.path().display())
    }

    pub fn open(&self, name: &str) -> Result<Input> {
        let mut files = Files::new(self.path(name));
        for (key, value) in &self.options {
            files = files.option(key, value);
        }
        files.open(&Registry::default())
    }

    /// The input `name` as text: the names and types, then each row, separated by `|`. Asserts that
    /// a small and a large split size give the same text, or the same error.
    pub fn table(&self, name: &str) -> Result<String> {
        let input = self.open(name)?;
        let read = |split_size| match table_text(&input, split_size) {
            Err(error) if error.kind() == ErrorKind::SchemaConflict => {
                table_text(&input.infer_from_all()?, split_size)
            }
            outcome => outcome,
        };
        let largest = input.files().iter().map(|file| file.size).max().unwrap();
        let cut = read(largest / 9 + 1);
        let whole = read(u64::MAX);
        assert_eq!(
            cut.clone().map_err(|error| error.to_string()),
            whole.map_err(|error| error.to_string())
        );
        cut
    }
}

/// The names and types of `input`, then each row, separated by `|`.
fn table_text(input: &Input, split_size: u64) -> Result<String> {
    let fields = input.description().schema.fields().iter();
    let header: Vec<_> = fields
        .map(|field| format!("{} {}", field.name(), sql_name(field.data_type())))
        .collect();
    let mut lines = vec![header.join(",")];
    for row in rows(input, split_size, &Scan::default())? {
        lines.push(row.join(","));
    }
    Ok(lines.join("|"))
}

/// The rows of all the splits of `input`, in order.
pub fn rows(input: &Input, split_size: u64, scan: &Scan) -> Result<Rows> {
    let mut rows = Rows::new();
    for split in &input.splits(split_size)? {
        for batch in input.read(split, scan) {
            rows.extend(batch_rows(&batch?));
        }
    }
    Ok(rows)
}

/// The rows of `batch`, as Arrow prints their cells.
pub fn batch_rows(batch: &RecordBatch) -> Rows {
    let options = FormatOptions::new();
    let columns: Vec<_> = batch
        .columns()
        .iter()
        .map(|array| ArrayFormatter::try_new(array, &options).unwrap())
        .collect();
    let cells_of = |row| {
        columns
            .iter()
            .map(move |column| column.value(row).to_string())
    };
    (0..batch.num_rows())
        .map(|row| cells_of(row).collect())
        .collect()
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// A zip archive of these files, which are deflated.
pub fn zip<C: AsRef<[u8]>>(files: &[(&str, C)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_level(Some(1));
    for (name, content) in files {
        archive.start_file(*name, options).unwrap();
        archive.write_all(content.as_ref()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// The table in one file with this name and content.
pub fn table(name: &str, content: impl AsRef<[u8]>) -> String {
    Folder::with(&[(name, content)]).table(name).unwrap()
}

/// Asserts that a file is refused with a message that has each of `parts`. Then follows its `advice`,
/// which is an option and is in the message too, and gives the table.
pub fn table_after_advice(
    name: &str,
    content: impl AsRef<[u8]>,
    parts: &[&str],
    advice: &'static str,
) -> String {
    let folder = Folder::with(&[(name, content)]);
    let message = folder.table(name).unwrap_err().to_string();
    let (key, value) = advice.split_once('=').unwrap();
    for part in parts.iter().chain([&key, &value]) {
        assert!(message.contains(part), "{part} is not in: {message}");
    }
    folder.option(key, value).table(name).unwrap()
}
