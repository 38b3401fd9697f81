//! The steps of an RDD of frames that the engine's own methods do not make.

use std::sync::Arc;

use fatwood_core::{
    Partitioner, Rdd,
    internal::{Chunks, Partitions, Recipe, Site},
};
use serde::{Deserialize, Serialize};

use super::Frames;
use crate::{
    error::{Error, Result, invalid},
    python::{Call, LENGTH_BYTES, Program, Request},
};

/// A chunk of frames ends once it has this many bytes, or as many frames as it may have.
const CHUNK_BYTES: usize = 1 << 20;
const CHUNK_FRAMES: usize = 1024;

/// A frame for each of `contents`.
pub fn framed(contents: &[&[u8]]) -> Result<Frames> {
    let mut frames = Vec::new();
    for content in contents {
        let length = i32::try_from(content.len())
            .map_err(|_| invalid("a record for Python has over 2 GiB"))?;
        frames.extend(length.to_be_bytes());
        frames.extend_from_slice(content);
    }
    Ok(Frames::from(frames))
}

/// What one frame holds.
pub fn content(frame: &[u8]) -> &[u8] {
    frame.get(LENGTH_BYTES..).unwrap_or_default()
}

/// Cuts `bytes` into its frames.
pub fn split(mut bytes: &[u8]) -> Result<Vec<Frames>> {
    let mut frames = Vec::new();
    while let Some(head) = bytes.first_chunk::<LENGTH_BYTES>() {
        let length = LENGTH_BYTES + u32::from_be_bytes(*head) as usize;
        let (frame, rest) = bytes
            .split_at_checked(length)
            .ok_or_else(|| invalid("a frame is cut short"))?;
        frames.push(Frames::from(frame));
        bytes = rest;
    }
    Ok(frames)
}

/// Passes each partition of `parent` through a worker.
pub fn through_python(parent: &Rdd<Frames>, program: Program, site: Site) -> Rdd<Frames> {
    let recipe = Recipe::new(parent.context(), site, vec![parent.dependency()]).positional();
    recipe.build(
        (parent.upstream(), Arc::new(program)),
        |(parent, program), partition, task| {
            let mut input = parent.compute(partition, task)?;
            let request = Request {
                partition,
                ..Request::default()
            };
            let mut call = Call::start(&program, &request, &[], task)?;

            Ok(Chunks::from_fn(task, move || {
                let mut next_input = || {
                    let is_empty =
                        |chunk: &Result<Vec<Frames>>| chunk.as_ref().is_ok_and(Vec::is_empty);
                    input
                        .find(|chunk| !is_empty(chunk))
                        .unwrap_or(Ok(Vec::new()))
                };
                let mut chunk = Vec::new();
                let mut bytes = 0;
                while bytes < CHUNK_BYTES
                    && chunk.len() < CHUNK_FRAMES
                    && let Some(frame) = call.next_frame(&mut next_input)?
                {
                    bytes += frame.len();
                    chunk.push(Frames::from(frame));
                }
                Ok((!chunk.is_empty()).then_some(chunk))
            }))
        },
    )
}

/// The partitioner whose keys are the numbers of partitions.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct ByNumber(usize);

impl Partitioner<u64> for ByNumber {
    fn partitions(&self) -> usize {
        self.0
    }

    fn partition(&self, key: &u64) -> usize {
        *key as usize
    }
}

/// Moves every second frame of `parent` to the partition that the frame before it names.
pub fn shuffle(parent: &Rdd<Frames>, partitions: usize) -> Rdd<Frames> {
    let recipe = Recipe::new(
        parent.context(),
        Site::here("partitionBy"),
        vec![parent.dependency()],
    );
    let addressed = recipe.build(parent.upstream(), |parent, partition, task| {
        let mut address = None;
        let pair_up = move |chunk: Result<Vec<Frames>>| {
            let mut pairs = Vec::new();
            for frame in chunk? {
                match (address.take(), content(&frame).first_chunk()) {
                    (Some(number), _) => pairs.push((number, frame)),
                    (None, Some(number)) => address = Some(u64::from_be_bytes(*number)),
                    (None, None) => {
                        return Err(Error::Invalid("a frame names no partition".into()));
                    }
                }
            }
            Ok(pairs)
        };
        Ok(Chunks::new(
            task,
            parent.compute(partition, task)?.map(pair_up),
        ))
    });
    addressed.partition_by(ByNumber(partitions)).values()
}

/// The frames of all `parents`, which have `partitions` each. Those of the same number become one.
pub fn aligned_union(parents: &[Rdd<Frames>], partitions: usize) -> Rdd<Frames> {
    let dependencies = parents.iter().map(Rdd::dependency).collect();
    let recipe = Recipe::new(parents[0].context(), Site::here("union"), dependencies);
    let upstreams = Vec::from_iter(parents.iter().map(Rdd::upstream));
    recipe
        .partitions(Partitions::Fixed(partitions))
        .build(upstreams, |parents, partition, task| {
            let reader = task.clone();
            let parts = parents
                .into_iter()
                .map(move |parent| parent.compute(partition, &reader));
            Ok(Chunks::concat(task, parts))
        })
}

/// The partitions of all `parents`, one after the other. The unions form a shallow tree.
pub fn union(parents: &[Rdd<Frames>]) -> Rdd<Frames> {
    match parents {
        [only] => only.clone(),
        _ => {
            let (first, second) = parents.split_at(parents.len() / 2);
            union(first).union(&union(second))
        }
    }
}

/// The frames of both sides of each pair, as PySpark reads pairs.
pub fn joined(pairs: Rdd<(Frames, Frames)>) -> Rdd<Frames> {
    pairs.map(|(mut left, right)| {
        left.extend_from_slice(&right);
        left
    })
}
