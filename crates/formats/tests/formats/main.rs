//! The built-in formats, through the public interface.

mod archives;
mod avro;
// The built-in formats and their `cells` are compiled here once more, where `crate::` has only what
// the crate exports.
#[allow(dead_code, unused_imports)]
#[path = "../../src/builtin/mod.rs"]
mod builtin;
#[allow(dead_code, unused_imports)]
#[path = "../../src/cells/mod.rs"]
mod cells;
mod codecs;
mod damaged;
mod exports;
mod folder;
mod kit;
mod ledger;
mod listing;
mod orc;
mod own_inputs;
mod parquet;
mod parquet_pages;
mod parquet_types;
mod recognition;
mod rejects;
mod round_trip;
mod saved;
mod split_law;
mod workbooks;
mod xml;

use fatwood_formats::*;
