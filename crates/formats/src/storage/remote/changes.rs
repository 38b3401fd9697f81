//! The small requests by which a commit changes a store.

use std::{io, thread};

use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::{Attribute, GetOptions, ObjectStoreExt, PutMode, PutOptions, PutPayload};

use super::{
    Bucket, file_info, if_found,
    stores::{Service, TIMEOUT, retries},
};
use crate::{
    Error, ErrorKind, FileInfo, Result,
    paths::parent,
    storage::{Creation, Move, Stamp, Storage, in_parallel, names::random_id, step},
};

/// The largest object that the store is asked to copy. S3 copies up to 5 GiB in one request, but
/// may take longer over that than a request is given.
const MAX_COPY_BYTES: u64 = 2 << 30;

/// The piece of metadata that holds a [`Stamp`]'s id. An empty object's ETag never changes, and its
/// time is in whole seconds, so neither tells two writes apart.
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

/// Writes an object unless there is one, and tries again after a collision with another request.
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

/// Makes one conditional write.
fn try_to_create(bucket: &Bucket, path: &str, content: Bytes) -> Result<Creation> {
    let is_unsupported =
        |message: &str| message.contains("status code: 501") || message.contains("NotImplemented");
    bucket.ask(path, async move |store, key| {
        let answer = store
            .put_opts(&key, content.into(), PutMode::Create.into())
            .await;
        match answer {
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

/// Whether the store refuses to create an object that exists. The first call finds out by writing
/// `scratch` twice.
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
        let options = GetOptions::new().with_head(true);
        let answer = if_found(store.get_opts(&key, options).await)?;
        Ok(answer.map(|answer| (answer.meta, answer.attributes)))
    });
    let Some((object, attributes)) = bucket.unless_absent(path, head)? else {
        return Ok(None);
    };
    Ok(Some(Stamp {
        file: file_info(path.to_owned(), &object),
        id: attributes.get(&stamp_id()).map(|id| id.to_string()),
    }))
}

/// Copies all the objects, and only then deletes the sources.
pub(super) fn rename(bucket: &Bucket, moves: &[Move]) -> Result<()> {
    in_parallel(moves, true, |Move { from, to }| {
        step(to, || copy(bucket, from, to))
    })?;
    let sources: Vec<String> = moves.iter().map(|moved| moved.from.clone()).collect();
    delete_objects(bucket, &sources)
}

/// Copies an object inside the bucket. Does nothing if the source is gone.
fn copy(bucket: &Bucket, from: &str, to: &str) -> Result<()> {
    let Some(source) = bucket.file(from)? else {
        return Ok(());
    };
    let size = source.size;
    let copied = if size > MAX_COPY_BYTES {
        upload_again(bucket, &source, from, to)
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

/// Copies `source`, which is at `from`, by reading it and uploading it to `to`.
fn upload_again(bucket: &Bucket, source: &FileInfo, from: &str, to: &str) -> Result<()> {
    let mut content = bucket.open(source)?.stream(0..source.size, u64::MAX);
    let mut sink = bucket.create(to)?;
    io::copy(&mut content, &mut sink)?;
    // Unlike the store's own copy, the end of an upload does not need the source.
    if bucket.file(from)?.is_some() {
        sink.finish()?;
    }
    Ok(())
}

/// Waits until `target` has its full `size`, or is gone. Azure may answer before it has copied.
/// Until then the target is empty, and the source must stay.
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
                if_found(outcome)?;
            }
            Ok(())
        })
    })
}

/// Tries to delete the folders between `paths` and `folder`, from the bottom up.
///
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
