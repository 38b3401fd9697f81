//! Object stores and the web, through `object_store`. Requests run on a runtime of their own, and callers block.

#[cfg(feature = "s3")]
mod aws;
mod read;
mod stores;
mod upload;
#[cfg(feature = "http")]
mod web;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex, mpsc},
};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion, path::Path};
use tokio::{runtime::Runtime, task::AbortHandle};

use super::{Entry, FileInfo, Object, Pending, Pipe, Storage, is_web, join};
use crate::{Error, ErrorKind, Result, codec::Sink, panics::lock};

/// Starts a request. Dropping the result cancels it.
fn start<T: Send + 'static>(request: impl Future<Output = Result<T>> + Send + 'static) -> Pending<T> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 4).clamp(2, 8));
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(threads).thread_name("fatwood-http").enable_all().build().expect("a few threads start")
    });
    struct Cancel(AbortHandle);
    impl Drop for Cancel {
        fn drop(&mut self) {
            self.0.abort();
        }
    }
    // Unlike tokio's own ways to wait, a plain channel works inside a user's runtime.
    let (sender, receiver) = mpsc::channel();
    let cancel = Cancel(RUNTIME.spawn(async move { _ = sender.send(request.await) }).abort_handle());
    Box::new(move || {
        let _until_answered = cancel;
        receiver.recv().unwrap_or_else(|_| Err(Error::refused("the store's client panicked")))
    })
}

/// A bucket, or one file on the web. Cloning it is cheap.
#[derive(Clone)]
struct Bucket {
    store: Arc<dyn ObjectStore>,
    /// The start of each of its paths.
    prefix: Arc<str>,
    /// Whose they are, for a refusal. It holds no secret.
    credentials: Arc<str>,
}

/// Each is set up once in a process, from its environment.
pub(super) fn bucket(path: &str, scheme: &str, rest: &str) -> Result<Arc<dyn Storage>> {
    static KNOWN: LazyLock<Mutex<HashMap<String, Arc<Bucket>>>> = LazyLock::new(Mutex::default);
    let name = if is_web(path) { rest } else { rest.split('/').next().unwrap_or(rest) };
    let prefix = &path[..path.len() - rest.len() + name.len()];
    let mut known = lock(&KNOWN);
    if !known.contains_key(prefix) {
        let (store, credentials) = start(stores::connect(scheme.to_owned(), name.to_owned()))()?;
        known.insert(
            prefix.to_owned(),
            Arc::new(Bucket { store, prefix: prefix.into(), credentials: credentials.into() }),
        );
    }
    Ok(known[prefix].clone())
}

impl Bucket {
    fn key(&self, path: &str) -> Result<Path> {
        Path::parse(&path[self.prefix.len()..]).map_err(|cause| Error::refused(cause).in_file(path))
    }

    /// Makes one request about `path`, and waits for it.
    fn ask<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        path: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T> {
        let (bucket, request) = (self.clone(), request(self.store.clone(), self.key(path)?));
        start(async move { request.await.map_err(|error| bucket.explain(&error)) })()
            .map_err(|error| error.in_file(path))
    }

    /// The client has retried already. It gives the status of a failed listing only in its message.
    fn explain(&self, error: &object_store::Error) -> Error {
        use object_store::Error::*;
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
        let (message, innermost) = (error.to_string(), causes.last().map(ToString::to_string).unwrap_or_default());
        let message = if message.contains(&innermost) { message } else { format!("{message} ({innermost})") };
        let message = without_markup(&message).unwrap_or(message);
        let has_status =
            |statuses: &[&str]| statuses.iter().any(|status| message.contains(&format!("status code: {status}")));
        match error {
            _ if matches!(error, PermissionDenied { .. } | Unauthenticated { .. }) || has_status(&["401", "403"]) => {
                Error::refused(format!("access was refused, using {}: {message}", self.credentials))
            }
            Generic { .. } if !has_status(&["3", "400", "404", "405", "411", "416", "501"]) => {
                Error::new(ErrorKind::Transient, message)
            }
            _ => Error::refused(message),
        }
    }

    fn is_folder(&self, path: &str) -> Result<bool> {
        self.ask(path, async |store, key| {
            let mut inside = store.list(Some(&key)).try_filter(|found| std::future::ready(found.location != key));
            Ok(inside.try_next().await?.is_some() || key.is_root())
        })
    }
}

/// A message that quotes a store's answer, with only the code and the words of that XML.
fn without_markup(message: &str) -> Option<String> {
    let (start, answer) = message.split_at(message.find("<?xml").or_else(|| message.find("<Error>"))?);
    let part = |tag: &str| answer.split_once(&format!("<{tag}>"))?.1.split(['<', '\n']).next();
    Some(format!("{start}{}{}", part("Code")?, part("Message").map(|words| format!(": {words}")).unwrap_or_default()))
}

/// The time in whole seconds, which is all that a header has, and then the ETag if there is one.
///
/// A manifest stores that, so its spelling is kept for good.
fn file_info(path: String, object: &ObjectMeta) -> FileInfo {
    let version = format!("{} {}", object.last_modified.timestamp(), object.e_tag.as_deref().unwrap_or_default());
    FileInfo { path, size: object.size, version, copy: None, is_file: true }
}

fn e_tag(file: &FileInfo) -> Option<&str> {
    file.version.split_once(' ').map(|(_, tag)| tag).filter(|tag| !tag.is_empty())
}

impl Storage for Bucket {
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        #[cfg(feature = "http")]
        if is_web(path) {
            return Ok(Some(Entry::File(
                web::probe(path)?.ok_or_else(|| Error::refused(web::NO_RANGES).in_file(path))?,
            )));
        }
        let head = async |store: Arc<dyn ObjectStore>, key| match store.head(&key).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some),
        };
        let object = if path.ends_with('/') || path == &*self.prefix { None } else { self.ask(path, head)? };
        // Some tools mark a folder with an empty object.
        Ok(match object {
            _ if object.as_ref().is_none_or(|object| object.size == 0) && self.is_folder(path)? => Some(Entry::Folder),
            object => object.map(|object| Entry::File(file_info(path.to_owned(), &object))),
        })
    }

    fn children(&self, folder: &str) -> Result<Vec<(String, Option<Entry>)>> {
        let (own, listed) =
            self.ask(folder, async |store, key| Ok((key.clone(), store.list_with_delimiter(Some(&key)).await?)))?;
        let name = |key: &Path| key.filename().filter(|_| *key != own).map(str::to_owned);
        let files = listed.objects.iter().filter_map(|object| {
            let name = name(&object.location)
                .filter(|_| object.size > 0 || !listed.common_prefixes.contains(&object.location))?;
            Some((name.clone(), Some(Entry::File(file_info(join(folder, &name), object)))))
        });
        Ok(files
            .chain(listed.common_prefixes.iter().filter_map(|key| Some((name(key)?, Some(Entry::Folder)))))
            .collect())
    }

    fn open(&self, file: &FileInfo) -> Result<Arc<dyn Object>> {
        Ok(Arc::new(read::Remote { bucket: self.clone(), key: self.key(&file.path)?, file: file.clone() }))
    }

    fn create(&self, path: &str) -> Result<Box<dyn Sink>> {
        Ok(Box::new(upload::Upload::new(self.clone(), path)))
    }

    fn replace(&self, path: &str, content: Vec<u8>, expected: Option<&FileInfo>) -> Result<bool> {
        use object_store::Error::{AlreadyExists, Precondition};
        let is_new = expected.is_none();
        self.ask(path, |store, key| {
            let e_tag = expected.and_then(e_tag).map(str::to_owned);
            async move {
                // Google's condition is on a generation, which a listing does not give.
                let now = if is_new { None } else { Some(store.head(&key).await?) };
                let mode = match now {
                    Some(now) if e_tag.is_some() && now.e_tag != e_tag => return Ok(false),
                    Some(ObjectMeta { e_tag, version, .. }) => PutMode::Update(UpdateVersion { e_tag, version }),
                    None => PutMode::Create,
                };
                match store.put_opts(&key, content.into(), mode.into()).await {
                    Err(AlreadyExists { .. } | Precondition { .. }) => Ok(false),
                    put => put.map(|_| true),
                }
            }
        })
    }

    fn delete(&self, folder: &str, paths: Vec<String>) -> Result<()> {
        let keys = paths.iter().map(|path| self.key(path)).collect::<Result<Vec<_>>>()?;
        self.ask(folder, async |store, _| {
            let mut deleted = store.delete_stream(stream::iter(keys).map(Ok).boxed());
            while let Some(outcome) = deleted.next().await {
                if !matches!(outcome, Err(object_store::Error::NotFound { .. })) {
                    outcome?;
                }
            }
            Ok(())
        })
    }

    fn pipe(&self, path: &str) -> Result<Option<Pipe>> {
        #[cfg(feature = "http")]
        if is_web(path) && web::probe(path)?.is_none() {
            let path = path.to_owned();
            return Ok(Some(Box::new(move |copy| web::download(&path, copy))));
        }
        let _ = path;
        Ok(None)
    }
}
