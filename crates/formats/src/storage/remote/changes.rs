//! The small requests by which a commit changes a store.

use std::{io, thread};

use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::{Attribute, GetOptions, ObjectStoreExt, PutMode, PutOptions, PutPayload};

use super::{
    Bucket, file_info, found,
    stores::{Service, TIMEOUT, retries},
};
use crate::{
    Error, ErrorKind, Result, Source,
    storage::{Creation, Move, Stamp, Storage, in_parallel, names::random_id, parent, step},
};

/// S3 copies up to 5 GiB in one request, but may take longer over that than a request is given.
const LARGEST_COPY: u64 = 2 << 30;

/// An empty object's ETag never changes, and its time is in whole seconds. So its id is in this
/// piece of metadata.
fn stamp_id() -> Attribute {
    Attribute::Metadata("fatwood".into())
}

pub(super) fn put(bucket: &Bucket, path: &str, content: Bytes) -> Result<()> {
    step(path, || {
        bucket.ask(path, async |store, key| {
            store.put(&key, content.into()).await.map(drop)
        })
    })
}

pub(super) fn create_new(bucket: &Bucket, path: &str, content: Bytes) -> Result<Creation> {
    if bucket.heeds_conditions.get() == Some(&false) {
        return Ok(Creation::Unsupported);
    }
    let retries = retries();
    let mut pause = retries.backoff.init_backoff;
    for _ in 0..=retries.max_retries {
        let creation = step(path, || try_to_create(bucket, path, content.clone()))?;
        if creation == Creation::Unsupported {
            let _ = bucket.heeds_conditions.set(false);
        }
        // S3 answers 409 to a write that collides with another request, even if no object comes of
        // either. The client reports that as it does an object that exists.
        if creation != Creation::AlreadyThere || bucket.head(path)?.is_some() {
            return Ok(creation);
        }
        thread::sleep(pause);
        pause = (pause * 2).min(retries.backoff.max_backoff);
    }
    Err(Error::new(
        ErrorKind::Transient,
        "the store keeps reporting a conflict with another request",
    )
    .in_file(path))
}

fn try_to_create(bucket: &Bucket, path: &str, content: Bytes) -> Result<Creation> {
    let is_unsupported =
        |message: &str| message.contains("status code: 501") || message.contains("NotImplemented");
    bucket.ask(path, async move |store, key| {
        match store
            .put_opts(&key, content.into(), PutMode::Create.into())
            .await
        {
            Ok(_) => Ok(Creation::Created),
            Err(
                object_store::Error::AlreadyExists { .. }
                | object_store::Error::Precondition { .. },
            ) => Ok(Creation::AlreadyThere),
            Err(object_store::Error::NotImplemented { .. }) => Ok(Creation::Unsupported),
            Err(error) if is_unsupported(&error.to_string()) => Ok(Creation::Unsupported),
            Err(error) => Err(error),
        }
    })
}

pub(super) fn heeds_conditions(bucket: &Bucket, scratch: &str) -> Result<bool> {
    if let Some(known) = bucket.heeds_conditions.get() {
        return Ok(*known);
    }
    put(bucket, scratch, Bytes::new())?;
    let second = create_new(bucket, scratch, Bytes::new());
    delete(bucket, parent(scratch), &[scratch.to_owned()])?;
    let heeds = second? == Creation::AlreadyThere;
    Ok(*bucket.heeds_conditions.get_or_init(|| heeds))
}

pub(super) fn stamp(bucket: &Bucket, path: &str) -> Result<()> {
    let options = PutOptions {
        attributes: [(stamp_id(), random_id(16))].into_iter().collect(),
        ..Default::default()
    };
    step(path, || {
        bucket.ask(path, async |store, key| {
            store
                .put_opts(&key, PutPayload::new(), options)
                .await
                .map(drop)
        })
    })
}

pub(super) fn stamp_of(bucket: &Bucket, path: &str) -> Result<Option<Stamp>> {
    let head = bucket.ask(path, async |store, key| {
        let answer = found(
            store
                .get_opts(&key, GetOptions::new().with_head(true))
                .await,
        )?;
        Ok(answer.map(|answer| (answer.meta, answer.attributes)))
    });
    Ok(bucket
        .unless_absent(path, head)?
        .map(|(object, attributes)| Stamp {
            file: file_info(path.to_owned(), &object),
            id: attributes.get(&stamp_id()).map(|id| id.to_string()),
        }))
}

pub(super) fn rename(bucket: &Bucket, moves: &[Move]) -> Result<()> {
    in_parallel(moves, true, |Move { from, to }| {
        step(to, || copy(bucket, from, to))
    })?;
    let sources: Vec<String> = moves.iter().map(|moved| moved.from.clone()).collect();
    delete_objects(bucket, &sources)
}

/// It does nothing if the source is gone.
fn copy(bucket: &Bucket, from: &str, to: &str) -> Result<()> {
    let Some(source) = bucket.file(from)? else {
        return Ok(());
    };
    let size = source.size;
    let copied = if size > LARGEST_COPY {
        Source::new(source)
            .stored(0, u64::MAX)
            .and_then(|mut content| {
                let mut sink = bucket.create(to)?;
                io::copy(&mut content, &mut sink)?;
                // Unlike the store's own copy, the end of an upload does not need the source.
                bucket.file(from)?.map_or(Ok(()), |_| Ok(sink.finish()?))
            })
    } else {
        let target = bucket.key(to)?;
        bucket.ask(from, async move |store, key| {
            store.copy(&key, &target).await
        })
    };
    match copied {
        // Another job has moved it in the meantime.
        Err(_) if bucket.file(from)?.is_none() => Ok(()),
        Ok(()) if bucket.service == Service::Azure => wait_for_copy(bucket, to, size),
        copied => copied,
    }
}

/// Azure may answer before it has copied. Until then the target is empty, and the source must stay.
fn wait_for_copy(bucket: &Bucket, target: &str, size: u64) -> Result<()> {
    let pause = retries().backoff.init_backoff * 5;
    for _ in 0..TIMEOUT.as_millis() / pause.as_millis() {
        if bucket.file(target)?.is_none_or(|copy| copy.size == size) {
            return Ok(());
        }
        thread::sleep(pause);
    }
    Err(Error::new(
        ErrorKind::Transient,
        "the store has not finished a copy",
    ))
}

pub(super) fn delete(bucket: &Bucket, folder: &str, paths: &[String]) -> Result<()> {
    delete_objects(bucket, paths)?;
    if bucket.service == Service::Azure {
        delete_empty_folders(bucket, folder, paths);
    }
    Ok(())
}

fn delete_objects(bucket: &Bucket, paths: &[String]) -> Result<()> {
    let Some(first) = paths.first() else {
        return Ok(());
    };
    let keys = paths
        .iter()
        .map(|path| bucket.key(path))
        .collect::<Result<Vec<_>>>()?;
    let deleter = bucket.deleter.clone();
    step(first, || {
        bucket.ask(first, async move |_, _| {
            let mut deleted = deleter.delete_stream(stream::iter(keys).map(Ok).boxed());
            while let Some(outcome) = deleted.next().await {
                found(outcome)?;
            }
            Ok(())
        })
    })
}

/// An Azure account with a hierarchical namespace has real folders, which outlast their files. It
/// refuses to delete one that is not empty, and an account without one finds nothing to delete.
fn delete_empty_folders(bucket: &Bucket, folder: &str, paths: &[String]) {
    let mut level = paths.to_vec();
    while !level.is_empty() {
        level = level.iter().map(|path| parent(path).to_owned()).collect();
        level.retain(|above| above.len() > folder.trim_end_matches('/').len());
        level.sort_unstable();
        level.dedup();
        let _ = delete_objects(bucket, &level);
    }
}
