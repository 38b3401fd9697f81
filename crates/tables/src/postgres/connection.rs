//! One connection, which its caller's thread drives, and what its errors mean to the engine.
//!
//! The blocking `postgres` crate wraps the same client. But its reader of a `COPY` borrows the connection,
//! enters the runtime for each row, and when it is dropped early reads all the rest.

use std::{error::Error as _, io, panic, thread, time::Duration};

use fatwood_formats::{Error, ErrorKind, Result};
use tokio::{
    runtime::{Builder, Handle, Runtime},
    task::JoinHandle,
    time::timeout,
};
use tokio_postgres::{Client, Row, error::SqlState, types::ToSql};

use super::server::Server;

/// How long saying goodbye to the server may take.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);

/// A connection. Dropping it closes the socket at once, whatever the server is sending.
pub(super) struct Connection {
    client: Client,
    /// The task that talks to the socket, whenever the runtime is entered.
    socket: JoinHandle<Result<(), tokio_postgres::Error>>,
    runtime: OwnRuntime,
}

/// A runtime without threads, which may be used and dropped inside a program's own runtime too.
struct OwnRuntime(Option<Runtime>);

impl Connection {
    pub fn open(server: &Server) -> Result<Self> {
        let mut config = server.config()?;
        let connector = server.tls.connector()?;
        let (first, second) = server.tls.attempts();
        let connect = async {
            let outcome = config.ssl_mode(first).connect(connector.clone()).await;
            match (outcome, second) {
                (Err(error), Some(second)) if may_be_due_to_tls(&error) => {
                    let outcome = config.ssl_mode(second).connect(connector).await;
                    outcome.map_err(|_| error)
                }
                (outcome, _) => outcome,
            }
        };

        let runtime = OwnRuntime::new()?;
        let (client, socket) = runtime.block_on(async {
            let limit = server.connect_timeout.unwrap_or(Duration::MAX);
            let Ok(outcome) = timeout(limit, connect).await else {
                let why = format!("the server has not answered within {limit:?} (connect_timeout)");
                return Err(Error::new(ErrorKind::Transient, why));
            };
            let (client, socket) = outcome.map_err(failure)?;
            Ok((client, tokio::spawn(socket)))
        })?;
        Ok(Self {
            client,
            socket,
            runtime,
        })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Waits for `work`, which uses the [client](Self::client).
    pub fn wait<T: Send>(&self, work: impl Future<Output = T> + Send) -> T {
        self.runtime.block_on(work)
    }

    /// Runs statements that give no rows.
    pub fn execute(&self, statements: &str) -> Result<()> {
        self.wait(self.client.batch_execute(statements))
            .map_err(failure)
    }

    pub fn query(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        self.wait(self.client.query(sql, parameters))
            .map_err(failure)
    }

    /// The one row that `sql` gives.
    pub fn query_one(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Row> {
        self.wait(self.client.query_one(sql, parameters))
            .map_err(failure)
    }

    /// Ends the session in good order, so that the server's log has no complaint.
    pub fn close(self) {
        drop(self.client);
        let socket = self.socket;
        let _ = self
            .runtime
            .block_on(async { timeout(CLOSE_TIMEOUT, socket).await });
    }
}

impl OwnRuntime {
    fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self(Some(runtime)))
    }

    fn block_on<T: Send>(&self, work: impl Future<Output = T> + Send) -> T {
        let runtime = self.0.as_ref().expect("only dropping takes the runtime");
        if Handle::try_current().is_err() {
            return runtime.block_on(work);
        }
        // A thread that is inside one runtime may not enter another.
        thread::scope(|scope| scope.spawn(|| runtime.block_on(work)).join())
            .unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// Whether a server that has refused a connection might take one with TLS turned the other way.
fn may_be_due_to_tls(error: &tokio_postgres::Error) -> bool {
    is_of_tls(error) || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

fn is_of_tls(error: &tokio_postgres::Error) -> bool {
    // The client does not expose the kinds of its errors.
    error.to_string().contains("TLS handshake")
}

/// The client's `error` as ours. It is transient if another connection may fare better.
pub(super) fn failure(error: tokio_postgres::Error) -> Error {
    if let Some(report) = error.as_db_error() {
        let mut message = format!("PostgreSQL says: {}", report.message());
        for addition in [report.detail(), report.hint()].into_iter().flatten() {
            message += &format!(" ({addition})");
        }
        if *report.code() == SqlState::LOCK_NOT_AVAILABLE {
            message += "; another session holds or awaits an exclusive lock, as ALTER TABLE and \
                        TRUNCATE do, so run the query again when that has ended";
        }
        // A lost connection, a server that stops, starts or is full, and a conflict on a standby.
        let code = report.code().code();
        let may_pass = (code.starts_with("08") && code != "08P01")
            || matches!(
                code,
                "57P01" | "57P02" | "57P03" | "53300" | "40001" | "40P01"
            );
        return Error::new(kind(may_pass), message);
    }

    let cause = error.source();
    let mut message = match cause {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    };
    let is_lost = cause
        .and_then(|cause| cause.downcast_ref::<io::Error>())
        .is_some_and(|cause| {
            use io::ErrorKind::{InvalidData, InvalidInput, PermissionDenied};
            !matches!(cause.kind(), InvalidData | InvalidInput | PermissionDenied)
        });
    if message.ends_with("password missing") {
        message =
            "the server asks for a password; set PGPASSWORD, or add a line to ~/.pgpass, which \
                   only you may be able to read"
                .to_owned();
    } else if is_of_tls(&error) && !is_lost {
        message += "; sslrootcert=FILE names the certificates to trust, sslmode=require encrypts \
                    without checking the server, and sslmode=disable does without TLS";
    }
    Error::new(kind(is_lost || error.is_closed()), message)
}

fn kind(may_pass: bool) -> ErrorKind {
    if may_pass {
        ErrorKind::Transient
    } else {
        ErrorKind::Refused
    }
}
