//! Object stores and the web, through `object_store`. Requests run on a runtime of their own, and
//! callers block.

#[cfg(feature = "s3")]
mod aws;
#[cfg(feature = "azure")]
mod azure;
mod changes;
#[cfg(feature = "gcs")]
mod federation;
#[cfg(feature = "gcs")]
mod google;
mod read;
mod stores;
mod upload;
#[cfg(feature = "http")]
mod web;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, LazyLock, Mutex, OnceLock, mpsc},
};

use futures::TryStreamExt;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, path::Path};
use stores::{Connected, Service};
use tokio::{runtime::Runtime, task::AbortHandle};

use super::{
    Creation, Entry, FileInfo, Move, Object, Pending, Pipe, Stamp, Storage, file_name, is_web,
    join, parent, secrets::shown_in,
};
use crate::{Error, ErrorKind, Result, codec::Sink, error::unless_denied, panics::lock};

/// Starts a request. Dropping the result cancels it.
fn start<T: Send + 'static>(
    request: impl Future<Output = Result<T>> + Send + 'static,
) -> Pending<T> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let threads =
            std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 4).clamp(2, 8));
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder
            .worker_threads(threads)
            .thread_name("fatwood-http")
            .enable_all()
            .build()
            .expect("a few threads start")
    });
    struct Cancel(AbortHandle);
    impl Drop for Cancel {
        fn drop(&mut self) {
            self.0.abort();
        }
    }
    // Unlike tokio's own ways to wait, a plain channel works inside a user's runtime.
    let (sender, receiver) = mpsc::channel();
    let cancel = Cancel(
        RUNTIME
            .spawn(async move { _ = sender.send(request.await) })
            .abort_handle(),
    );
    Box::new(move || {
        let _until_answered = cancel;
        receiver
            .recv()
            .unwrap_or_else(|_| Err(Error::refused("the store's client panicked")))
    })
}

/// A bucket, or one file on the web. Cloning it is cheap.
#[derive(Clone)]
struct Bucket {
    store: Arc<dyn ObjectStore>,
    deleter: Arc<dyn ObjectStore>,
    /// The start of each of its paths.
    prefix: Arc<str>,
    /// Whose they are, for a refusal. It holds no secret.
    credentials: Arc<str>,
    service: Service,
    /// Whether it refuses to create an object that exists, once that has been tried.
    heeds_conditions: Arc<OnceLock<bool>>,
}

/// Each is set up once in a process, from its environment.
pub(super) fn bucket(path: &str, scheme: &str, rest: &str) -> Result<Arc<dyn Storage>> {
    static KNOWN: LazyLock<Mutex<HashMap<String, Arc<Bucket>>>> = LazyLock::new(Mutex::default);
    let name = if is_web(path) {
        rest
    } else {
        rest.split('/').next().unwrap_or(rest)
    };
    let prefix = &path[..path.len() - rest.len() + name.len()];
    let mut known = lock(&KNOWN);
    if !known.contains_key(prefix) {
        let Connected {
            store,
            deleter,
            credentials,
            service,
        } = start(stores::connect(scheme.to_owned(), name.to_owned()))()?;
        let credentials = credentials.into();
        let heeds_conditions = Arc::default();
        let deleter = deleter.unwrap_or_else(|| store.clone());
        let bucket = Bucket {
            store,
            deleter,
            prefix: prefix.into(),
            credentials,
            service,
            heeds_conditions,
        };
        known.insert(prefix.to_owned(), Arc::new(bucket));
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
        let bucket = self.clone();
        let request = request(self.store.clone(), self.key(path)?);
        start(async move { request.await.map_err(|error| bucket.explain(&error)) })()
            .map_err(|error| error.in_file(path))
    }

    /// The client has retried already. It gives the status of a failed listing only in its message.
    fn explain(&self, error: &object_store::Error) -> Error {
        use object_store::Error::*;
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| {
            cause.source()
        });
        let message = error.to_string();
        let innermost = causes.last().map(ToString::to_string).unwrap_or_default();
        let message = if message.contains(&innermost) {
            message
        } else {
            format!("{message} ({innermost})")
        };
        let message = shown_in(&without_markup(&message).unwrap_or(message));
        let has_status = |statuses: &[&str]| {
            statuses
                .iter()
                .any(|status| message.contains(&format!("status code: {status}")))
        };
        match error {
            _ if matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
                || has_status(&["401", "403"]) =>
            {
                Error::denied(format!(
                    "access was refused, using {}: {message}",
                    self.credentials
                ))
            }
            Generic { .. } if !has_status(&["3", "400", "404", "405", "411", "416", "501"]) => {
                Error::new(ErrorKind::Transient, message)
            }
            _ => Error::refused(message),
        }
    }

    /// The outcome of a HEAD request for `path`.
    ///
    /// To credentials that may list only some prefixes, S3 says "forbidden" where it would say "not
    /// found", and also for the name of such a prefix itself. Listings then tell whether there is
    /// an object.
    fn unless_absent<T>(&self, path: &str, head: Result<Option<T>>) -> Result<Option<T>> {
        let refusal = match head {
            Err(error) if error.is_denied() => error,
            other => return other,
        };
        match self.is_folder(path) {
            Ok(true) => Ok(None),
            Ok(false) => {
                let siblings = unless_denied(self.children(parent(path)))?;
                if siblings.iter().any(|(name, _)| name == file_name(path)) {
                    Err(refusal)
                } else {
                    Ok(None)
                }
            }
            Err(_) => Err(refusal),
        }
    }

    fn head(&self, path: &str) -> Result<Option<ObjectMeta>> {
        self.unless_absent(
            path,
            self.ask(path, async |store, key| found(store.head(&key).await)),
        )
    }

    fn is_folder(&self, path: &str) -> Result<bool> {
        self.ask(path, async |store, key| {
            let mut inside = store
                .list(Some(&key))
                .try_filter(|found| std::future::ready(found.location != key));
            Ok(inside.try_next().await?.is_some() || key.is_root())
        })
    }
}

fn found<T>(answer: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match answer {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// A message that quotes a store's answer, with only the code and the words of that XML.
fn without_markup(message: &str) -> Option<String> {
    let (start, answer) =
        message.split_at(message.find("<?xml").or_else(|| message.find("<Error>"))?);
    let part = |tag: &str| {
        answer
            .split_once(&format!("<{tag}>"))?
            .1
            .split(['<', '\n'])
            .next()
    };
    Some(format!(
        "{start}{}{}",
        part("Code")?,
        part("Message")
            .map(|words| format!(": {words}"))
            .unwrap_or_default()
    ))
}

/// The time in whole seconds, which is all that a header has, and then the ETag if there is one.
///
/// Commit records store that, so its spelling is kept for good.
fn file_info(path: String, object: &ObjectMeta) -> FileInfo {
    let version = format!(
        "{} {}",
        object.last_modified.timestamp(),
        object.e_tag.as_deref().unwrap_or_default()
    );
    FileInfo::new(path, object.size, version)
}

fn e_tag(file: &FileInfo) -> Option<&str> {
    file.version
        .split_once(' ')
        .map(|(_, tag)| tag)
        .filter(|tag| !tag.is_empty())
}

impl Storage for Bucket {
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        #[cfg(feature = "http")]
        if is_web(path) {
            return Ok(Some(Entry::File(
                web::probe(path)?.ok_or_else(|| Error::refused(web::NO_RANGES).in_file(path))?,
            )));
        }
        let object = if path.ends_with('/') || path == &*self.prefix {
            None
        } else {
            self.head(path)?
        };
        // Some tools mark a folder with an empty object.
        Ok(match object {
            _ if object.as_ref().is_none_or(|object| object.size == 0)
                && self.is_folder(path)? =>
            {
                Some(Entry::Folder)
            }
            object => object.map(|object| Entry::File(file_info(path.to_owned(), &object))),
        })
    }

    fn file(&self, path: &str) -> Result<Option<FileInfo>> {
        Ok(self
            .head(path)?
            .map(|object| file_info(path.to_owned(), &object)))
    }

    fn children(&self, folder: &str) -> Result<Vec<(String, Option<Entry>)>> {
        let (own, listed) = self.ask(folder, async |store, key| {
            Ok((key.clone(), store.list_with_delimiter(Some(&key)).await?))
        })?;
        let name = |key: &Path| key.filename().filter(|_| *key != own).map(str::to_owned);
        let files = listed.objects.iter().filter_map(|object| {
            let name = name(&object.location).filter(|_| {
                object.size > 0 || !listed.common_prefixes.contains(&object.location)
            })?;
            Some((
                name.clone(),
                Some(Entry::File(file_info(join(folder, &name), object))),
            ))
        });
        Ok(files
            .chain(
                listed
                    .common_prefixes
                    .iter()
                    .filter_map(|key| Some((name(key)?, Some(Entry::Folder)))),
            )
            .collect())
    }

    fn open(&self, file: &FileInfo) -> Result<Arc<dyn Object>> {
        Ok(Arc::new(read::Remote {
            bucket: self.clone(),
            key: self.key(file.location())?,
            file: file.clone(),
        }))
    }

    fn create(&self, path: &str) -> Result<Box<dyn Sink>> {
        Ok(Box::new(upload::Upload::new(self.clone(), path)?))
    }

    fn create_new(&self, path: &str, content: Vec<u8>) -> Result<Creation> {
        changes::create_new(self, path, content.into())
    }

    fn heeds_conditions(&self, scratch: &str) -> Result<bool> {
        changes::heeds_conditions(self, scratch)
    }

    fn touch(&self, path: &str, content: Vec<u8>) -> Result<()> {
        changes::put(self, path, content.into())
    }

    fn stamp(&self, path: &str) -> Result<()> {
        changes::stamp(self, path)
    }

    fn stamp_of(&self, path: &str) -> Result<Option<Stamp>> {
        changes::stamp_of(self, path)
    }

    fn rename(&self, moves: &[Move]) -> Result<()> {
        changes::rename(self, moves)
    }

    fn delete(&self, folder: &str, paths: Vec<String>) -> Result<()> {
        changes::delete(self, folder, &paths)
    }

    fn sync(&self, _: &BTreeSet<String>) -> Result<()> {
        Ok(())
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
