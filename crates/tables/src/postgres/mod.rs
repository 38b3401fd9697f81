//! PostgreSQL's tables, views and queries, for reading.
//!
//! The driver locks what is to be read, exports a snapshot, and keeps its transaction open ([`snapshot`]).
//! Each task opens a connection of its own, imports that snapshot, and copies a range of the table's pages
//! ([`scan`]) in the binary format, straight into Arrow's builders ([`copy`], [`builder`]).

mod address;
mod builder;
mod connection;
mod copy;
mod filter;
mod numeric;
mod password_file;
mod quoting;
mod relation;
mod scan;
mod server;
mod snapshot;
mod tls;
mod types;

use std::{num::NonZeroU32, sync::Arc};

use fatwood_formats::{
    Batches, Cuts, Error, ReadRequest, Result, Source,
    internal::{Options, configured, options_of},
    table::{self, Snapshot, TableSource},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::{
    address::Address, relation::Subject, scan::Scan, server::Server, snapshot::Exported,
    tls::SslMode, types::WideNumeric,
};

/// The source for `postgres://` URLs. Each option may also stand in the URL's query, where it yields to
/// one that is given here.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Postgres {
    /// The table or view to read, such as sales.orders
    table: Option<String>,
    /// A query in PostgreSQL's dialect, to read in place of a table
    query: Option<String>,
    /// As in Spark: a table, or a query in parentheses with an alias
    dbtable: Option<String>,
    /// The server's name, or the folder of its socket. Without it: PGHOST
    host: Option<String>,
    /// Without it: PGPORT, or else 5432
    port: Option<u16>,
    /// The database. Without it: PGDATABASE, or else the user's name
    dbname: Option<String>,
    /// Without it: PGUSER, or else your own name
    user: Option<String>,
    /// Without it: PGPASSWORD, or else a line of the password file
    password: Option<String>,
    /// The password file. Without it: PGPASSFILE, or else ~/.pgpass
    passfile: Option<String>,
    /// Without it: PGSSLMODE, or else prefer on this machine and verify-full for any other
    sslmode: Option<SslMode>,
    /// A file of the certificates to trust, or system
    sslrootcert: Option<String>,
    /// A file with the client's certificate
    sslcert: Option<String>,
    /// A file with the key of the client's certificate
    sslkey: Option<String>,
    /// Whether logging in is bound to the TLS connection: disable, prefer or require
    channel_binding: Option<String>,
    /// Settings for the session, such as -c search_path=sales
    options: Option<String>,
    /// The name that the server shows for the connections. Without it: fatwood
    application_name: Option<String>,
    /// How many seconds connecting may take, where 0 is for ever. Without it: 10
    connect_timeout: Option<u32>,
    /// How many seconds to wait for a lock, where 0 is for ever. Without it: 15
    lock_timeout: Option<u32>,
    /// The most tasks, and so connections, that read one table. Without it: 32
    #[serde(rename = "numPartitions")]
    max_tasks: Option<NonZeroU32>,
    /// How to read a numeric that declares no precision, or one over 38: decimal, double or text
    numeric: Option<WideNumeric>,
}

impl TableSource for Postgres {
    const NAME: &str = "postgres";
    const SCHEMES: &[&str] = &["postgres", "postgresql"];
    const PROJECTS: bool = true;

    fn open(&self, location: &str) -> Result<Arc<dyn Snapshot>> {
        let settings = self.with_url(location)?;
        let subject = settings.subject()?;
        let server = Server::new(&settings)?;
        let label = table::store::shown(location);
        Ok(Arc::new(Exported::take(
            server, &subject, &settings, label,
        )?))
    }

    fn cuts(&self, part: &Source) -> Result<Cuts> {
        Ok(table::notes::<Scan>(part.info())?.cuts())
    }

    fn read(&self, part: &Source, request: &ReadRequest) -> Result<Batches> {
        table::notes::<Scan>(part.info())?.read(request)
    }
}

impl Postgres {
    /// These options, and for each that is not set what `url` says, or else the environment.
    fn with_url(&self, url: &str) -> Result<Self> {
        let known = options_of(self);
        let is_known = |key: &str| known.iter().any(|option| option.name == key);
        let address = Address::parse(url, &is_known)?;

        let mut options = server::options_in_environment()?;
        for (key, value) in address.parameters {
            options = options.with(&key, value);
        }
        if self.table.is_some() || self.query.is_some() || self.dbtable.is_some() {
            options = without_subject(options);
        }
        let own = serde_json::to_value(self).map_err(Error::refused)?;
        for (key, value) in own.as_object().into_iter().flatten() {
            match value {
                serde_json::Value::Null => {}
                serde_json::Value::String(text) => options = options.with(key, text),
                other => options = options.with(key, other),
            }
        }
        configured(self, &options)
    }

    fn subject(&self) -> Result<Subject> {
        match (&self.table, &self.query, &self.dbtable) {
            (None, None, Some(from)) if from.trim_start().starts_with('(') => {
                Ok(Subject::Query(format!("SELECT * FROM {from}")))
            }
            (Some(name), None, None) | (None, None, Some(name)) => Ok(Subject::Table(name.clone())),
            (None, Some(query), None) => Ok(Subject::Query(query.clone())),
            (None, None, None) => Err(Error::refused(
                "say what to read: end the URL with ?table=NAME, or give the option table or query",
            )),
            _ => Err(Error::refused("give only one of table, query and dbtable")),
        }
    }
}

/// `options` without those that say what to read.
fn without_subject(options: Options) -> Options {
    let mut kept = Options::default();
    for (key, value) in options.pairs() {
        if !matches!(&*key, "table" | "query" | "dbtable") {
            kept = kept.with(&key, value);
        }
    }
    kept
}
