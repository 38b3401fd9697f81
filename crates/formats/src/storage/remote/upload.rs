//! Writing an object: in one request if it is small, and otherwise in parts.

use std::{
    collections::VecDeque,
    io::{self, Write},
    mem,
};

use bytesize::ByteSize;
use object_store::{MultipartUpload, ObjectStoreExt};

use super::{
    Bucket, start,
    stores::{Service, variable},
};
use crate::{
    Error, Result,
    codec::FinishableSink,
    storage::{Pending, step},
};

/// S3 and Google take up to this many parts, of 5 MiB to 5 GiB each.
const MAX_PARTS: usize = 10_000;
const PART_SIZE_VARIABLE: &str = "FATWOOD_UPLOAD_PART_SIZE";
const PARTS_IN_FLIGHT: usize = 2;

/// The sizes of an upload's parts, of which the last may be smaller.
#[derive(Clone, Copy)]
enum PartSizes {
    /// The parts start small, and double often enough to reach S3's largest object.
    Growing,
    /// Every part has this size. R2 refuses any other upload.
    Equal(usize),
}

impl PartSizes {
    fn for_service(service: Service) -> Result<Self> {
        let Some(text) = variable(PART_SIZE_VARIABLE) else {
            return Ok(if service == Service::LikeS3 {
                Self::Equal(16 << 20)
            } else {
                Self::Growing
            });
        };
        match text.parse::<ByteSize>() {
            Ok(size) if (ByteSize::mib(5)..=ByteSize::gib(5)).contains(&size) => {
                Ok(Self::Equal(size.0 as usize))
            }
            _ => Err(Error::refused(format!(
                "{PART_SIZE_VARIABLE}={text} is invalid: give 5MiB to 5GiB"
            ))),
        }
    }

    /// The size in bytes of the part that follows this many `parts`.
    fn after(self, parts: usize) -> usize {
        match self {
            Self::Growing => (8 << 20) << (parts / 1000).min(9),
            Self::Equal(bytes) => bytes,
        }
    }
}

/// An object that is being written. Dropping it unfinished aborts the upload, since a store charges
/// for parts that nobody can see.
pub(super) struct Upload {
    bucket: Bucket,
    path: String,
    buffer: Vec<u8>,
    /// The upload in parts, once the first part has been filled.
    multipart: Option<Box<dyn MultipartUpload>>,
    sizes: PartSizes,
    /// How many parts have been sent, or are on their way.
    parts: usize,
    in_flight: VecDeque<Pending<()>>,
}

impl Upload {
    pub fn new(bucket: Bucket, path: &str) -> Result<Self> {
        let sizes = PartSizes::for_service(bucket.service)?;
        Ok(Self {
            bucket,
            path: path.to_owned(),
            buffer: Vec::new(),
            multipart: None,
            sizes,
            parts: 0,
            in_flight: VecDeque::new(),
        })
    }

    fn part_bytes(&self) -> usize {
        self.sizes.after(self.parts)
    }

    /// Sends the buffer, and waits until at most `left_in_flight` parts are on their way.
    fn send(&mut self, left_in_flight: usize) -> Result<()> {
        let multipart = match &mut self.multipart {
            Some(begun) => begun,
            absent => {
                let begun = self.bucket.ask(&self.path, async |store, key| {
                    store.put_multipart(&key).await
                })?;
                absent.insert(begun)
            }
        };

        if !self.buffer.is_empty() {
            if self.parts == MAX_PARTS {
                let why = format!(
                    "the object needs over {MAX_PARTS} parts; write a folder, or raise \
                     {PART_SIZE_VARIABLE}"
                );
                return Err(Error::refused(why));
            }
            let bucket = self.bucket.clone();
            let part = multipart.put_part(mem::take(&mut self.buffer).into());
            self.in_flight.push_back(start(async move {
                part.await.map_err(|error| bucket.explain(&error))
            }));
            self.parts += 1;
        }

        let excess = self.in_flight.len().saturating_sub(left_in_flight);
        for wait_for_part in self.in_flight.drain(..excess) {
            wait_for_part()?;
        }
        Ok(())
    }

    /// Sends the rest, and makes the object appear.
    fn complete(&mut self) -> Result<()> {
        if self.multipart.is_some() {
            self.send(0)?;
        }
        let multipart = self.multipart.take();
        let buffer = mem::take(&mut self.buffer);
        self.bucket.ask(&self.path, async |store, key| {
            let Some(mut multipart) = multipart else {
                return store.put(&key, buffer.into()).await.map(drop);
            };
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

impl FinishableSink for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        Ok(step(&self.path.clone(), || self.complete())?)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.in_flight.clear();
        if let Some(mut multipart) = self.multipart.take() {
            // The job is failing already, for a reason of its own.
            let _ = self
                .bucket
                .ask(&self.path, async move |_, _| multipart.abort().await);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_service_gets_parts_of_different_sizes() {
        let sizes = |service| {
            let sizes = PartSizes::for_service(service).unwrap();
            (0..MAX_PARTS).map(move |parts| sizes.after(parts))
        };
        assert_eq!(sizes(Service::LikeS3).min(), sizes(Service::LikeS3).max());
        assert!(sizes(Service::S3).sum::<usize>() > 5 << 40);
        assert!(sizes(Service::S3).all(|bytes| bytes <= 5 << 30));
    }
}
