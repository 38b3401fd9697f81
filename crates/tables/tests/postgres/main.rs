//! Reading from PostgreSQL. The tests that are ignored each start a server of their own, and need Debian's
//! packages `postgresql` and `openssl`.
#![cfg(feature = "postgres")]

mod connections;
mod filters;
mod passwords;
mod reading;
mod server;
mod snapshots;
mod types;
