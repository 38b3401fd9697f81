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

/// The first byte of `data` chooses one of `ways`, and the second a split size. The rest is a file.
///
/// A way is a format's name and an option.
pub fn check(ways: &[(&str, Option<(&str, &str)>)], data: &[u8]) {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let [way, size, content @ ..] = data else {
        return;
    };
    let (format, option) = ways[usize::from(*way) % ways.len()];
    let path = FOLDER.path().join("input");
    abort_only_on_our_panics();
    let mut file = File::create(&path).unwrap();
    // A fresh file might be a log that is still growing.
    file.write_all(content)
        .and_then(|()| file.set_modified(SystemTime::UNIX_EPOCH))
        .unwrap();
    let files = option
        .into_iter()
        .fold(Files::new(path).format(format), |files, (key, value)| {
            files.option(key, value)
        });
    let read = |size| {
        let input = files.open(&Registry::default())?;
        match rows(&input, size) {
            Err(error) if error.kind() == ErrorKind::SchemaConflict => {
                rows(&input.infer_from_all()?, size)
            }
            outcome => outcome,
        }
    };
    let whole = read(u64::MAX);
    let cut = read(u64::from(*size).max(content.len() as u64 / 16) + 1);
    if whole.as_ref().ok() != cut.as_ref().ok() {
        eprintln!("the split law is broken\nwhole: {whole:?}\ncut: {cut:?}");
        std::process::abort();
    }
}

/// A library's panic on corrupt bytes is caught, and reported as a fault in the file.
fn abort_only_on_our_panics() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let abort = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if panic
                .location()
                .is_some_and(|place| place.file().contains("crates/formats"))
            {
                abort(panic);
            }
        }));
    });
}

fn rows(input: &Input, split_size: u64) -> Result<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in input
        .splits(split_size)?
        .iter()
        .flat_map(|split| input.read(split, &Scan::default()))
    {
        let batch = batch?;
        let columns = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let row = |row| {
            columns
                .iter()
                .map(|column| format!("{:?}", column.value(row).try_to_string().ok()))
                .collect()
        };
        rows.extend((0..batch.num_rows().min(100_000)).map(row));
    }
    Ok(rows)
}
