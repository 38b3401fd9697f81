//! The gRPC server. A call is authenticated before any of its body is read.
//!
//! Only the transport runs on `tokio`. Whatever plans or computes has a thread of its own.

mod calls;
mod codec;
mod failures;
mod operation;
mod state;

use std::{
    convert::Infallible,
    error::Error as _,
    io::ErrorKind,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use codec::RawCodec;
use fatwood_core::{Context, events::Event};
use state::State;
use subtle::ConstantTimeEq;
use tokio::runtime::Runtime;
use tonic::{
    Status,
    body::Body,
    server::Grpc,
    transport::{Identity, ServerTlsConfig, server::TcpIncoming},
};
use tower::service_fn;

use crate::error::{Error, Result};

/// The largest message that is read, which is Spark's limit too.
const MAX_MESSAGE_BYTES: usize = 128 << 20;
/// How often sessions and operations are checked for having been left.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

/// What must hear the events of the engine that a server starts.
pub type Listener = Box<dyn Fn(&Event) + Send + Sync>;

/// Starts the engine. It is given the master that the program has asked for, if any.
pub type Start = Box<dyn Fn(Option<&str>, Listener) -> Result<Context> + Send + Sync>;

/// How a server is set up.
pub struct Options {
    /// The host and the port to listen on. Any but loopback needs `tls`.
    pub address: String,
    /// What every call must present. Without it, anyone who reaches the address is served.
    pub token: Option<String>,
    /// The server's certificate.
    pub tls: Option<Tls>,
    /// How long a session lasts after its last call.
    pub session_timeout: Duration,
    /// The settings that each session starts with.
    pub settings: Vec<(String, String)>,
    /// Whether the server works for one program alone. It then serves that program's RDDs too, and starts
    /// the engine only when the program has named its master.
    pub is_private: bool,
}

/// A certificate chain and its private key, both in PEM.
pub struct Tls {
    /// The chain, which starts with the server's own certificate.
    pub certificate: Vec<u8>,
    /// The key.
    pub key: Vec<u8>,
}

/// A running server. Dropping it cancels its work, and ends its sessions.
pub struct Server {
    /// Where it listens.
    pub address: SocketAddr,
    state: Arc<State>,
    runtime: Option<Runtime>,
}

impl Server {
    /// Listens and serves in the background.
    pub fn start(options: Options, start: Start) -> Result<Self> {
        let listener = TcpListener::bind(&options.address).map_err(|cause| {
            Error::Invalid(format!("cannot listen on {}: {cause}", options.address))
        })?;
        let address = listener.local_addr()?;
        if !address.ip().is_loopback() && (options.tls.is_none() || options.token.is_none()) {
            return Err(Error::Invalid(format!(
                "other machines can reach {address}, so it needs a token, and TLS with --tls-cert and --tls-key"
            )));
        }

        let mut server = tonic::transport::Server::builder();
        if let Some(Tls { certificate, key }) = &options.tls {
            let tls = ServerTlsConfig::new().identity(Identity::from_pem(certificate, key));
            server = server.tls_config(tls).map_err(|error| {
                let cause = error
                    .source()
                    .map_or_else(|| error.to_string(), ToString::to_string);
                Error::Invalid(format!(
                    "the certificate or its key cannot be used: {cause}"
                ))
            })?;
        }
        let state = Arc::new(State::new(options, start)?);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()?;

        let _inside = runtime.enter();
        let mut connections = Vec::new();
        for listener in [listener].into_iter().chain(other_localhost(address)?) {
            listener.set_nonblocking(true)?;
            let listener = tokio::net::TcpListener::from_std(listener)?;
            connections.push(TcpIncoming::from(listener).with_nodelay(Some(true)));
        }
        let incoming = futures::stream::select_all(connections);
        let service = service_fn({
            let state = state.clone();
            move |request| serve(state.clone(), request)
        });
        runtime.spawn(
            server
                .http2_adaptive_window(Some(true))
                .serve_with_incoming(service, incoming),
        );
        runtime.spawn(sweep(state.clone()));
        Ok(Self {
            address,
            state,
            runtime: Some(runtime),
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
        self.state.close();
    }
}

/// A listener on the same port of the other address that `localhost` stands for, if the machine has that.
/// Clients try both, so another user who listened there would be sent the token.
fn other_localhost(address: SocketAddr) -> Result<Option<TcpListener>> {
    let other: IpAddr = match address.ip() {
        IpAddr::V4(Ipv4Addr::LOCALHOST) => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::LOCALHOST) => Ipv4Addr::LOCALHOST.into(),
        _ => return Ok(None),
    };
    let other = SocketAddr::new(other, address.port());
    match TcpListener::bind(other) {
        Err(cause) if cause.kind() == ErrorKind::AddrInUse => {
            Err(Error::Invalid(format!("cannot listen on {other}: {cause}")))
        }
        outcome => Ok(outcome.ok()),
    }
}

/// Answers one call, if it has the token.
async fn serve(
    state: Arc<State>,
    request: http::Request<Body>,
) -> Result<http::Response<Body>, Infallible> {
    if let Some(token) = &state.options.token {
        let given = request
            .headers()
            .get(http::header::AUTHORIZATION)
            .map(|header| header.as_bytes());
        let given = given
            .and_then(|header| header.strip_prefix(b"Bearer "))
            .unwrap_or_default();
        if !bool::from(given.ct_eq(token.as_bytes())) {
            let refusal = Status::unauthenticated(
                "the server needs its token, as in sc://localhost:PORT/;token=TOKEN",
            );
            return Ok(refusal.into_http());
        }
    }
    let method = request.uri().path().to_owned();
    let answer = service_fn(move |request| calls::answer(state.clone(), method.clone(), request));
    let mut grpc = Grpc::new(RawCodec).max_decoding_message_size(MAX_MESSAGE_BYTES);
    Ok(grpc.streaming(answer, request).await)
}

async fn sweep(state: Arc<State>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let state = state.clone();
        let _ = tokio::task::spawn_blocking(move || state.sweep()).await;
    }
}
