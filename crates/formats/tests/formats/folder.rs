//! A temporary folder of input files, and their rows as text.

use std::{fs, io::Write};

use arrow_cast::display::{ArrayFormatter, FormatOptions};
use fatwood_formats::{ErrorKind, Files, Input, Registry, Result, Scan, schema::sql_name};
use tempfile::TempDir;

pub type Rows = Vec<Vec<String>>;

pub struct Folder(TempDir, Vec<(&'static str, String)>);

impl Folder {
    pub fn with<C: AsRef<[u8]>>(files: &[(&str, C)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        Self(folder, Vec::new())
    }

    pub fn option(mut self, key: &'static str, value: &str) -> Self {
        self.1.push((key, value.to_owned()));
        self
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.0.path().display())
    }

    pub fn open(&self, name: &str) -> Result<Input> {
        self.1
            .iter()
            .fold(Files::new(self.path(name)), |files, (key, value)| {
                files.option(key, value)
            })
            .open(&Registry::default())
    }

    /// The names and types, then each row, separated by `|`. It must be the same at a small and a
    /// large split size.
    pub fn table(&self, name: &str) -> Result<String> {
        let read = |input: &Input, size| -> Result<String> {
            let fields = input.description().schema.fields().iter();
            let header = fields
                .map(|field| format!("{} {}", field.name(), sql_name(field.data_type())))
                .collect();
            let rows = [header]
                .into_iter()
                .chain(rows(input, size, &Scan::default())?);
            Ok(rows.map(|row| row.join(",")).collect::<Vec<_>>().join("|"))
        };
        let input = self.open(name)?;
        let at = |size| match read(&input, size) {
            Err(error) if error.kind() == ErrorKind::SchemaConflict => {
                read(&input.infer_from_all()?, size)
            }
            outcome => outcome,
        };
        let largest = input.files().iter().map(|file| file.size).max().unwrap();
        let cut = at(largest / 9 + 1);
        let whole = at(u64::MAX);
        assert_eq!(
            cut.clone().map_err(|error| error.to_string()),
            whole.map_err(|error| error.to_string())
        );
        cut
    }
}

pub fn rows(input: &Input, split_size: u64, scan: &Scan) -> Result<Rows> {
    let options = FormatOptions::new();
    let mut rows = Rows::new();
    for batch in input
        .splits(split_size)?
        .iter()
        .flat_map(|split| input.read(split, scan))
    {
        let batch = batch?;
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|array| ArrayFormatter::try_new(array, &options).unwrap())
            .collect();
        rows.extend((0..batch.num_rows()).map(|row| {
            columns
                .iter()
                .map(|cells| cells.value(row).to_string())
                .collect()
        }));
    }
    Ok(rows)
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}
