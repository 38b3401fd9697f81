//! The calling end.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use futures::Stream;
use http::uri::PathAndQuery;
use serde::de::DeserializeOwned;
use tonic::{
    Request, Status,
    client::Grpc,
    transport::{Channel, ClientTlsConfig, Endpoint, Error},
};

use super::{
    CONNECTION_WINDOW, Credentials, HEARTBEATS, Incoming, STREAM_WINDOW, build, cause,
    chunks::{CHUNK_BYTES, Chunk, Chunks, LARGEST_FRAME, cut},
    just,
};

/// One connection, made when it is first needed and again after it breaks. Cloning it is cheap.
#[derive(Clone)]
pub struct Client(Grpc<Channel>);

impl Client {
    /// A call fails once the server has been silent for about `timeout`. It must be made inside a
    /// runtime.
    pub fn new(
        address: SocketAddr,
        credentials: &Credentials,
        timeout: Duration,
    ) -> Result<Self, Error> {
        Self::with_tls(address, credentials.for_client(timeout), timeout)
    }

    pub(super) fn with_tls(
        address: SocketAddr,
        tls: ClientTlsConfig,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let endpoint = Endpoint::from_shared(format!("https://{address}"))?
            .tls_config(tls)?
            .connect_timeout(timeout)
            .http2_keep_alive_interval(timeout / HEARTBEATS)
            .keep_alive_timeout(timeout)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(CHUNK_BYTES as u32);
        Ok(Self(
            Grpc::new(endpoint.connect_lazy()).max_decoding_message_size(LARGEST_FRAME),
        ))
    }

    pub async fn open(
        self,
        method: &'static str,
        messages: impl Stream<Item = Bytes> + Send + 'static,
    ) -> Result<Incoming, Status> {
        let mut request = Request::new(cut(messages));
        request.metadata_mut().insert_bin(
            build::HEADER,
            build::identity()
                .map_err(Status::failed_precondition)?
                .clone(),
        );
        self.send(method, request).await
    }

    /// One message, for one.
    pub async fn call<T: DeserializeOwned>(
        self,
        method: &'static str,
        message: Bytes,
    ) -> Result<T, String> {
        self.open(method, just(message))
            .await
            .map_err(|status| cause(&status))?
            .only()
            .await
    }

    pub(super) async fn send(
        mut self,
        method: &'static str,
        request: Request<impl Stream<Item = Chunk> + Send + 'static>,
    ) -> Result<Incoming, Status> {
        self.0
            .ready()
            .await
            .map_err(|error| Status::from_error(error.into()))?;
        Ok(Incoming(
            self.0
                .streaming(request, PathAndQuery::from_static(method), Chunks)
                .await?
                .into_inner(),
        ))
    }
}
