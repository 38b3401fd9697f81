//! The built-in formats, through the public interface.

mod avro;
// The built-in formats are compiled here once more, where `crate::` has only what any format's author has.
#[allow(dead_code, unused_imports)]
#[path = "../../src/builtin/mod.rs"]
mod builtin;
#[allow(dead_code, unused_imports)]
#[path = "../../src/cells/mod.rs"]
mod cells;
mod codecs;
mod damaged;
mod folder;
mod kit;
mod listing;
mod parquet;
mod parquet_pages;
mod recognition;
mod round_trip;
mod saved;
mod split_law;

use fatwood_formats::*;
