//! Position delete files, whose rows each name a data file and a position in it.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use arrow::{
    array::AsArray,
    datatypes::{DataType, Field, Int64Type, Schema},
};
use fatwood_formats::{Error, Result, table::parquet};
use roaring::RoaringTreemap;

use super::{DeleteFile, cache::Cache};

/// The deleted positions, by the path of their data file.
type Positions = HashMap<String, RoaringTreemap>;

static CACHE: LazyLock<Cache<Positions>> = LazyLock::new(Cache::new);

/// All that `file` deletes. It takes about two bytes for each row at most.
pub(super) fn read(file: &DeleteFile, snapshot_id: i64) -> Result<Arc<Positions>> {
    let bytes = |positions: &Positions| {
        let each = positions.iter();
        each.map(|(path, rows)| path.len() + rows.serialized_size() + 128)
            .sum()
    };
    let key = format!("{snapshot_id} {}", file.path);
    let positions = CACHE.get(&key, || decode(file), bytes);
    positions.map_err(|error| error.in_file(&file.path))
}

fn decode(file: &DeleteFile) -> Result<Positions> {
    let schema = Schema::new(vec![
        Field::new("file_path", DataType::Utf8View, true),
        Field::new("pos", DataType::Int64, true),
    ]);
    let mut by_path = Positions::new();
    for batch in parquet::read(&file.open()?, &parquet::request(Arc::new(schema)))? {
        let batch = batch?;
        let paths = batch.column(0).as_string_view();
        let positions = batch.column(1).as_primitive::<Int64Type>();
        for (path, position) in paths.iter().zip(positions) {
            let (Some(path), Some(position @ 0..)) = (path, position) else {
                return Err(Error::malformed(
                    "a position delete lacks a valid file_path or pos",
                ));
            };
            let position = position as u64;
            if let Some(known) = by_path.get_mut(path) {
                known.insert(position);
            } else {
                by_path.insert(path.to_owned(), RoaringTreemap::from_iter([position]));
            }
        }
    }
    Ok(by_path)
}
