//! The built-in formats, through the public interface.

mod damaged;
mod folder;
mod listing;
mod parquet;
mod saved;
mod split_law;
