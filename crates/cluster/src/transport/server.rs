//! The serving end of a connection.

use std::{
    convert::Infallible,
    net::{IpAddr, SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tonic::{
    Request, Response, Status, Streaming, body::Body, server::Grpc, transport::server::TcpIncoming,
};
use tower::service_fn;

use super::{
    CONNECTION_WINDOW, Credentials, Incoming, PINGS_PER_TIMEOUT, STREAM_WINDOW, build, cause,
    chunks::{CHUNK_BYTES, Chunk, ChunkCodec, MAX_FRAME_BYTES, cut},
};

/// The encoded messages that one end of a call sends.
pub type Messages = BoxStream<'static, Bytes>;

/// A stream of only `message`.
pub fn just(message: Bytes) -> Messages {
    stream::iter([message]).boxed()
}

/// A call from this very binary, by a process that has the job's secret.
pub struct Call {
    pub method: String,
    pub from: IpAddr,
    /// Whether the caller is on this machine.
    pub is_local: bool,
    pub messages: Incoming,
}

/// What a [`Server`] passes its calls to.
pub trait Handler: Send + Sync + 'static {
    /// Answers a call with a stream of messages, or says why it cannot.
    fn handle(self: Arc<Self>, call: Call)
    -> impl Future<Output = Result<Messages, String>> + Send;

    /// Called when a process that has the secret has been turned away.
    fn refused(&self, _why: String) {}
}

/// A port that is bound, and not yet served.
pub struct Server {
    listener: TcpListener,
    pub address: SocketAddr,
}

impl Server {
    /// Binds `address`. It fails early if this binary has no identity to compare its callers with.
    pub fn bind(address: &str) -> Result<Self, String> {
        let bind = || {
            let listener = TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            Ok(Self {
                address: listener.local_addr()?,
                listener,
            })
        };
        build::identity()?;
        bind().map_err(|cause: std::io::Error| format!("cannot listen on {address}: {cause}"))
    }

    /// Serves until the current runtime ends. It closes a connection that has been silent for about
    /// `timeout`.
    pub fn serve(
        self,
        credentials: &Credentials,
        timeout: Duration,
        handler: Arc<impl Handler>,
    ) -> Result<(), String> {
        let listener =
            tokio::net::TcpListener::from_std(self.listener).map_err(|error| cause(&error))?;
        let server = tonic::transport::Server::builder()
            .tls_config(credentials.for_server(timeout))
            .map_err(|error| cause(&error))?
            .http2_keepalive_interval(Some(timeout / PINGS_PER_TIMEOUT))
            .http2_keepalive_timeout(Some(timeout))
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(CHUNK_BYTES as u32);
        let service = service_fn(move |request: http::Request<Body>| {
            let handler = handler.clone();
            let method = request.uri().path().to_owned();
            let admit = service_fn(move |request| admit(handler.clone(), method.clone(), request));
            async move {
                let mut grpc = Grpc::new(ChunkCodec).max_decoding_message_size(MAX_FRAME_BYTES);
                Ok::<_, Infallible>(grpc.streaming(admit, request).await)
            }
        });
        tokio::spawn(server.serve_with_incoming(
            service,
            TcpIncoming::from(listener).with_nodelay(Some(true)),
        ));
        Ok(())
    }
}

/// Passes a call to `handler`, if the caller runs the same binary.
async fn admit(
    handler: Arc<impl Handler>,
    method: String,
    request: Request<Streaming<Chunk>>,
) -> Result<Response<BoxStream<'static, Result<Chunk, Status>>>, Status> {
    let addresses = request.remote_addr().zip(request.local_addr());
    let (from, to) = addresses.ok_or_else(|| Status::internal("the connection has no address"))?;
    let from = from.ip().to_canonical();
    let to = to.ip().to_canonical();

    let identity = build::identity().map_err(Status::internal)?;
    if request.metadata().get_bin(build::HEADER) != Some(identity) {
        handler.refused(format!(
            "one at {from} was refused, since it runs a different binary"
        ));
        return Err(Status::failed_precondition(
            "it runs a different binary; an executor must be a copy of its driver",
        ));
    }

    let call = Call {
        method,
        from,
        is_local: from == to || from.is_loopback(),
        messages: Incoming(request.into_inner()),
    };
    let messages = handler
        .handle(call)
        .await
        .map_err(Status::invalid_argument)?;
    Ok(Response::new(cut(messages).map(Ok).boxed()))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::{
        super::{Client, encode},
        *,
    };

    const TIMEOUT: Duration = Duration::from_secs(30);

    /// A handler that sends each message back, and counts those that reach it.
    #[derive(Default)]
    struct Echo(AtomicUsize);

    impl Handler for Echo {
        async fn handle(self: Arc<Self>, call: Call) -> Result<Messages, String> {
            let text: String = call.messages.only().await?;
            self.0.fetch_add(1, SeqCst);
            Ok(just(encode(&text)))
        }
    }

    fn start(credentials: &Credentials) -> (SocketAddr, Arc<Echo>) {
        let server = Server::bind("127.0.0.1:0").unwrap();
        let echo = Arc::<Echo>::default();
        let address = server.address;
        server.serve(credentials, TIMEOUT, echo.clone()).unwrap();
        (address, echo)
    }

    async fn echo(client: &Client, text: &str) -> Result<String, String> {
        client.clone().call("/test/Echo", encode(&text)).await
    }

    #[tokio::test]
    async fn a_message_of_any_size_comes_back_whole() {
        let credentials = Credentials::generate().unwrap();
        let client = Client::new(start(&credentials).0, &credentials, TIMEOUT).unwrap();
        for length in [
            0,
            CHUNK_BYTES - 10,
            CHUNK_BYTES - 9,
            CHUNK_BYTES - 8,
            9 << 20,
        ] {
            let text = "oak elm".repeat(length / 7 + 1)[..length].to_owned();
            assert!(echo(&client, &text).await.unwrap() == text, "{length}");
        }
    }

    #[tokio::test]
    async fn nothing_is_read_from_a_caller_without_the_secret_or_sent_to_a_server_without_it() {
        let ours = Credentials::generate().unwrap();
        let theirs = Credentials::generate().unwrap();
        let (address, heard) = start(&ours);
        let strangers = [
            ours.trusting(TIMEOUT),
            ours.trusting(TIMEOUT).identity(theirs.identity()),
            theirs.for_client(TIMEOUT),
        ];
        for tls in strangers {
            let stranger = Client::with_tls(address, tls, TIMEOUT).unwrap();
            assert!(echo(&stranger, "oak").await.is_err());
        }
        assert_eq!(heard.0.load(SeqCst), 0);

        let client = Client::new(address, &ours, TIMEOUT).unwrap();
        assert_eq!(echo(&client, "oak").await.unwrap(), "oak");
    }

    #[tokio::test]
    async fn another_build_or_an_oversized_frame_fails_only_its_own_call() {
        let credentials = Credentials::generate().unwrap();
        let (address, heard) = start(&credentials);
        let client = Client::new(address, &credentials, TIMEOUT).unwrap();

        let unidentified = Request::new(cut(just(encode(&"oak"))));
        let outcome = client.clone().send("/test/Echo", unidentified).await;
        let refusal = outcome.err().unwrap();
        assert!(refusal.message().contains("different binary"));

        let chunk = Chunk {
            remaining: 0,
            bytes: encode(&"oak".repeat(CHUNK_BYTES)),
        };
        let mut oversized = Request::new(stream::iter([chunk]));
        oversized
            .metadata_mut()
            .insert_bin(build::HEADER, build::identity().unwrap().clone());
        let outcome = client.clone().send("/test/Echo", oversized).await;
        let refusal = outcome.err().unwrap();
        assert!(refusal.message().contains("too large"));

        assert_eq!(heard.0.load(SeqCst), 0);
        assert_eq!(echo(&client, "elm").await.unwrap(), "elm");
    }
}
