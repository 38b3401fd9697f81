//! Messages of any size, as gRPC messages of a small one.

use bytes::{Buf, BufMut, Bytes};
use fatwood_shuffle::{
    Codec,
    internal::{decode_value, encode_value},
};
use futures::{Stream, StreamExt, stream};
use serde::{Serialize, de::DeserializeOwned};
use tonic::{
    Status, Streaming,
    codec::{self, DecodeBuf, EncodeBuf},
};

use super::cause;

pub(super) const CHUNK_BYTES: usize = 256 << 10;
/// A larger gRPC message is refused before it is read.
pub(super) const LARGEST_FRAME: usize = CHUNK_BYTES + size_of::<u64>();

/// A piece of a message, after the number of its bytes that are still to come.
pub(super) struct Chunk(pub u64, pub Bytes);

pub fn encode<T: Serialize>(message: &T) -> Bytes {
    encode_value(message, Codec::Compact)
        .expect("the compact codec takes every message")
        .into()
}

pub(super) fn cut(messages: impl Stream<Item = Bytes>) -> impl Stream<Item = Chunk> {
    messages.flat_map(|message| {
        stream::iter(
            (0..message.len().max(1))
                .step_by(CHUNK_BYTES)
                .map(move |start| {
                    let end = message.len().min(start + CHUNK_BYTES);
                    Chunk((message.len() - end) as u64, message.slice(start..end))
                }),
        )
    })
}

/// The messages that the other end sends.
pub struct Incoming(pub(super) Streaming<Chunk>);

impl Incoming {
    /// Fails if there is none. The error says what became of the connection.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<T, String> {
        let Chunk(mut rest, mut message) = self.chunk().await?;
        if rest > 0 {
            let mut whole = Vec::new();
            whole
                .try_reserve_exact(message.len().saturating_add(rest as usize))
                .map_err(|error| cause(&error))?;
            while rest > 0 {
                whole.extend_from_slice(&message);
                Chunk(rest, message) = self.chunk().await?;
            }
            whole.extend_from_slice(&message);
            message = whole.into();
        }
        decode_value(&message, Codec::Compact).map_err(|error| cause(&error))
    }

    /// The only message. Reading to the end spares both sides a reset of the stream.
    pub async fn only<T: DeserializeOwned>(mut self) -> Result<T, String> {
        let message = self.next().await?;
        self.chunk()
            .await
            .map_or(Ok(message), |_| Err("a message was not expected".into()))
    }

    async fn chunk(&mut self) -> Result<Chunk, String> {
        self.0
            .message()
            .await
            .map_err(|status| cause(&status))?
            .ok_or_else(|| "the connection was closed".into())
    }
}

pub(super) struct Chunks;

impl codec::Codec for Chunks {
    type Encode = Chunk;
    type Decode = Chunk;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl codec::Encoder for Chunks {
    type Item = Chunk;
    type Error = Status;

    fn encode(
        &mut self,
        Chunk(rest, bytes): Chunk,
        frame: &mut EncodeBuf<'_>,
    ) -> Result<(), Status> {
        frame.put_u64(rest);
        frame.put_slice(&bytes);
        Ok(())
    }
}

impl codec::Decoder for Chunks {
    type Item = Chunk;
    type Error = Status;

    fn decode(&mut self, frame: &mut DecodeBuf<'_>) -> Result<Option<Chunk>, Status> {
        let rest = frame
            .try_get_u64()
            .map_err(|_| Status::invalid_argument("a frame is too short"))?;
        Ok(Some(Chunk(rest, frame.copy_to_bytes(frame.remaining()))))
    }
}
