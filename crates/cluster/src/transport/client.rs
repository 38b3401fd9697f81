//! The calling end of a connection.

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
    CONNECTION_WINDOW, Credentials, Incoming, PINGS_PER_TIMEOUT, STREAM_WINDOW, build, cause,
    chunks::{CHUNK_BYTES, Chunk, ChunkCodec, MAX_FRAME_BYTES, cut},
    just,
};

/// One connection, made when it is first needed and again after it breaks. Cloning it is cheap.
#[derive(Clone)]
pub struct Client(Grpc<Channel>);

impl Client {
    /// A client whose calls fail once the server has been silent for about `timeout`. It must be
    /// made inside a runtime.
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
            .http2_keep_alive_interval(timeout / PINGS_PER_TIMEOUT)
            .keep_alive_timeout(timeout)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(CHUNK_BYTES as u32);
        let grpc = Grpc::new(endpoint.connect_lazy()).max_decoding_message_size(MAX_FRAME_BYTES);
        Ok(Self(grpc))
    }

    /// Starts a call that sends `messages`, and returns the messages that come back.
    pub async fn open(
        self,
        method: &'static str,
        messages: impl Stream<Item = Bytes> + Send + 'static,
    ) -> Result<Incoming, Status> {
        let mut request = Request::new(cut(messages));
        let identity = build::identity().map_err(Status::failed_precondition)?;
        request
            .metadata_mut()
            .insert_bin(build::HEADER, identity.clone());
        self.send(method, request).await
    }

    /// Sends one message, and returns the one that answers it.
    pub async fn call<T: DeserializeOwned>(
        self,
        method: &'static str,
        message: Bytes,
    ) -> Result<T, String> {
        let answers = self
            .open(method, just(message))
            .await
            .map_err(|status| cause(&status))?;
        answers.only().await
    }

    /// Starts a call with `request` as it is, without adding the build's identity.
    pub(super) async fn send(
        mut self,
        method: &'static str,
        request: Request<impl Stream<Item = Chunk> + Send + 'static>,
    ) -> Result<Incoming, Status> {
        self.0
            .ready()
            .await
            .map_err(|error| Status::from_error(error.into()))?;
        let path = PathAndQuery::from_static(method);
        let response = self.0.streaming(request, path, ChunkCodec).await?;
        Ok(Incoming(response.into_inner()))
    }
}
