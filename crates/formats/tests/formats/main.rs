//! The built-in formats, through the public interface.

mod avro;
mod codecs;
mod damaged;
mod folder;
mod listing;
mod parquet;
mod recognition;
mod round_trip;
mod saved;
mod split_law;
