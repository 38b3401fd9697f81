//! Reads Iceberg tables that are built here by hand, from the specification.
#![cfg(feature = "iceberg")]

mod avro;
mod columns;
mod deletes;
mod folders;
mod pruning;
mod reading;
mod refusals;
mod rest;
mod table;
mod time_travel;
