//! Messages of any size, cut into chunks that each travel as one small gRPC message.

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
/// The size of a full chunk with its header. A larger gRPC message is refused before it is read.
pub(super) const MAX_FRAME_BYTES: usize = CHUNK_BYTES + size_of::<u64>();

/// A piece of a message.
pub(super) struct Chunk {
    /// How many bytes of the message are still to come after this piece.
    pub remaining: u64,
    pub bytes: Bytes,
}

/// Serialises a message, for [`Incoming`] to read at the other end.
pub fn encode<T: Serialize>(message: &T) -> Bytes {
    encode_value(message, Codec::Compact)
        .expect("the compact codec takes every message")
        .into()
}

/// Cuts each message into chunks. An empty message is one empty chunk.
pub(super) fn cut(messages: impl Stream<Item = Bytes>) -> impl Stream<Item = Chunk> {
    messages.flat_map(|message| {
        let starts = (0..message.len().max(1)).step_by(CHUNK_BYTES);
        stream::iter(starts.map(move |start| {
            let end = message.len().min(start + CHUNK_BYTES);
            Chunk {
                remaining: (message.len() - end) as u64,
                bytes: message.slice(start..end),
            }
        }))
    })
}

/// The messages that the other end sends.
pub struct Incoming(pub(super) Streaming<Chunk>);

impl Incoming {
    /// Reads the next message. If there is none, the error says what became of the connection.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<T, String> {
        let message = self.next_bytes().await?;
        decode_value(&message, Codec::Compact).map_err(|error| cause(&error))
    }

    /// Reads the only message. Reading to the end spares both sides a reset of the stream.
    pub async fn only<T: DeserializeOwned>(mut self) -> Result<T, String> {
        let message = self.next().await?;
        if self.next_chunk().await.is_ok() {
            return Err("a message was not expected".into());
        }
        Ok(message)
    }

    /// Joins the chunks of the next message. A message of one chunk is not copied.
    async fn next_bytes(&mut self) -> Result<Bytes, String> {
        let mut chunk = self.next_chunk().await?;
        if chunk.remaining == 0 {
            return Ok(chunk.bytes);
        }

        let length = chunk.bytes.len().saturating_add(chunk.remaining as usize);
        let mut message = Vec::new();
        message
            .try_reserve_exact(length)
            .map_err(|error| cause(&error))?;
        message.extend_from_slice(&chunk.bytes);
        while chunk.remaining > 0 {
            chunk = self.next_chunk().await?;
            message.extend_from_slice(&chunk.bytes);
        }
        Ok(message.into())
    }

    async fn next_chunk(&mut self) -> Result<Chunk, String> {
        match self.0.message().await {
            Ok(Some(chunk)) => Ok(chunk),
            Ok(None) => Err("the connection was closed".into()),
            Err(status) => Err(cause(&status)),
        }
    }
}

/// The gRPC codec of a [`Chunk`]: the count of the remaining bytes, and then the chunk's own.
pub(super) struct ChunkCodec;

impl codec::Codec for ChunkCodec {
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

impl codec::Encoder for ChunkCodec {
    type Item = Chunk;
    type Error = Status;

    fn encode(&mut self, chunk: Chunk, frame: &mut EncodeBuf<'_>) -> Result<(), Status> {
        frame.put_u64(chunk.remaining);
        frame.put_slice(&chunk.bytes);
        Ok(())
    }
}

impl codec::Decoder for ChunkCodec {
    type Item = Chunk;
    type Error = Status;

    fn decode(&mut self, frame: &mut DecodeBuf<'_>) -> Result<Option<Chunk>, Status> {
        let remaining = frame
            .try_get_u64()
            .map_err(|_| Status::invalid_argument("a frame is too short"))?;
        let bytes = frame.copy_to_bytes(frame.remaining());
        Ok(Some(Chunk { remaining, bytes }))
    }
}
