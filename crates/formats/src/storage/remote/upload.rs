//! Writing an object: in one request if it is small, and otherwise in parts.

use std::{
    collections::VecDeque,
    io::{self, Write},
    mem,
};

use object_store::{MultipartUpload, ObjectStoreExt};

use super::{Bucket, start};
use crate::{Result, codec::Sink, storage::Pending};

const FIRST_PART_BYTES: usize = 8 << 20;
/// S3 takes 10,000 parts of up to 5 GiB. Doubling their size this often reaches its largest object.
const PARTS_OF_ONE_SIZE: usize = 1000;
const PARTS_IN_FLIGHT: usize = 2;

/// Dropping it unfinished aborts it, since a store charges for parts that nobody can see.
pub(super) struct Upload {
    bucket: Bucket,
    path: String,
    buffer: Vec<u8>,
    multipart: Option<Box<dyn MultipartUpload>>,
    parts: usize,
    in_flight: VecDeque<Pending<()>>,
}

impl Upload {
    pub fn new(bucket: Bucket, path: &str) -> Self {
        let (buffer, multipart, parts, in_flight) = Default::default();
        Self { bucket, path: path.to_owned(), buffer, multipart, parts, in_flight }
    }

    fn part_bytes(&self) -> usize {
        FIRST_PART_BYTES << (self.parts / PARTS_OF_ONE_SIZE).min(9)
    }

    /// Sends the buffer, and waits until at most `left_in_flight` parts are on their way.
    fn send(&mut self, left_in_flight: usize) -> Result<()> {
        let multipart = match &mut self.multipart {
            Some(begun) => begun,
            absent => absent.insert(self.bucket.ask(&self.path, async |store, key| store.put_multipart(&key).await)?),
        };
        if !self.buffer.is_empty() {
            let (bucket, part) = (self.bucket.clone(), multipart.put_part(mem::take(&mut self.buffer).into()));
            self.in_flight.push_back(start(async move { part.await.map_err(|error| bucket.explain(&error)) }));
            self.parts += 1;
        }
        self.in_flight.drain(..self.in_flight.len().saturating_sub(left_in_flight)).try_for_each(|part| part())
    }

    fn complete(&mut self) -> Result<()> {
        if self.multipart.is_some() {
            self.send(0)?;
        }
        let (multipart, buffer) = (self.multipart.take(), mem::take(&mut self.buffer));
        self.bucket.ask(&self.path, async |store, key| {
            let Some(mut multipart) = multipart else { return store.put(&key, buffer.into()).await.map(drop) };
            let completed = multipart.complete().await;
            if completed.is_err() {
                let _ = multipart.abort().await;
            }
            completed.map(drop)
        })
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(self.part_bytes() - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        if self.buffer.len() == self.part_bytes() {
            self.send(PARTS_IN_FLIGHT)?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        Ok(self.complete()?)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.in_flight.clear();
        if let Some(mut multipart) = self.multipart.take() {
            // The job is failing already, for a reason of its own.
            let _ = self.bucket.ask(&self.path, async move |_, _| multipart.abort().await);
        }
    }
}
