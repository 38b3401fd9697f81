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
use stores::{Connection, Service};
use tokio::{runtime::Runtime, task::AbortHandle};

use super::{Child, Creation, Entry, FileInfo, Move, Object, Pending, Pipe, Stamp, Storage};
use crate::{
    Error, ErrorKind, Result,
    codec::FinishableSink,
    error::unless_denied,
    panics::lock,
    paths::{file_name, is_web, join, parent, shown_in},
};

/// A bucket, or one file on the web. Cloning it is cheap.
#[derive(Clone)]
struct Bucket {
    store: Arc<dyn ObjectStore>,
    /// What deletes objects, which is usually `store` itself.
    deleter: Arc<dyn ObjectStore>,
    /// The start of each path in the bucket.
    prefix: Arc<str>,
    /// Words that say which credentials are in use, for a refusal. They hold no secret.
    credentials: Arc<str>,
    service: Service,
    /// Whether the store refuses to create an object that exists, once that has been tried.
    heeds_conditions: Arc<OnceLock<bool>>,
}

/// The bucket that holds `path`, whose URL has this `scheme` and `rest`. Each bucket is set up once
/// in a process, from its environment.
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
        let Connection {
            store,
            deleter,
            credentials,
            service,
        } = block_on(stores::connect(scheme.to_owned(), name.to_owned()))?;
        let deleter = deleter.unwrap_or_else(|| store.clone());
        let bucket = Bucket {
            store,
            deleter,
            prefix: prefix.into(),
            credentials: credentials.into(),
            service,
            heeds_conditions: Arc::default(),
        };
        known.insert(prefix.to_owned(), Arc::new(bucket));
    }
    Ok(known[prefix].clone())
}

impl Bucket {
    /// The key inside the bucket of the URL `path`.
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
        block_on(async move { request.await.map_err(|error| bucket.explain(&error)) })
            .map_err(|error| error.in_file(path))
    }

    /// Turns the client's error into ours, which is denied, transient or refused.
    ///
    /// The client has retried already. It gives the status of a failed listing only in its message.
    fn explain(&self, error: &object_store::Error) -> Error {
        use object_store::Error::{Generic, PermissionDenied, Unauthenticated};

        let message = message_of(error);
        let has_status = |statuses: &[&str]| {
            statuses
                .iter()
                .any(|status| message.contains(&format!("status code: {status}")))
        };
        let is_denied = matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
            || has_status(&["401", "403"]);
        if is_denied {
            return Error::denied(format!(
                "access was refused, using {}: {message}",
                self.credentials
            ));
        }

        // "3" stands for every redirection.
        let has_lasting_status = has_status(&["3", "400", "404", "405", "411", "416", "501"]);
        if matches!(error, Generic { .. }) && !has_lasting_status {
            Error::new(ErrorKind::Transient, message)
        } else {
            Error::refused(message)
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
                if siblings
                    .iter()
                    .any(|sibling| sibling.name == file_name(path))
                {
                    Err(refusal)
                } else {
                    Ok(None)
                }
            }
            Err(_) => Err(refusal),
        }
    }

    fn head(&self, path: &str) -> Result<Option<ObjectMeta>> {
        let head = self.ask(path, async |store, key| if_found(store.head(&key).await));
        self.unless_absent(path, head)
    }

    /// Whether any object lies beneath `path`. The top of the bucket is always a folder.
    fn is_folder(&self, path: &str) -> Result<bool> {
        self.ask(path, async |store, key| {
            let mut inside = store
                .list(Some(&key))
                .try_filter(|object| std::future::ready(object.location != key));
            Ok(inside.try_next().await?.is_some() || key.is_root())
        })
    }
}

/// Starts a request. Dropping the result cancels it.
fn start<T: Send + 'static>(
    request: impl Future<Output = Result<T>> + Send + 'static,
) -> Pending<T> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let threads =
            std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 4).clamp(2, 8));
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("fatwood-http")
            .enable_all()
            .build()
            .expect("a few threads start")
    });

    // Unlike tokio's own ways to wait, a plain channel works inside a user's runtime.
    let (sender, receiver) = mpsc::channel();
    let task = RUNTIME.spawn(async move {
        // The caller may have stopped waiting.
        let _ = sender.send(request.await);
    });
    let cancel = CancelOnDrop(task.abort_handle());
    Box::new(move || {
        let _until_answered = cancel;
        receiver
            .recv()
            .unwrap_or_else(|_| Err(Error::refused("the store's client panicked")))
    })
}

/// Runs a request, and waits for it.
fn block_on<T: Send + 'static>(
    request: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let pending = start(request);
    pending()
}

struct CancelOnDrop(AbortHandle);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Turns the error "not found" into `None`.
fn if_found<T>(answer: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match answer {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// The text of `error` and of its innermost cause, without XML and without credentials.
fn message_of(error: &object_store::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| {
        cause.source()
    });
    let innermost = causes.last().map(ToString::to_string).unwrap_or_default();
    let mut message = error.to_string();
    if !message.contains(&innermost) {
        message = format!("{message} ({innermost})");
    }
    shown_in(&without_markup(&message).unwrap_or(message))
}

/// A message that quotes a store's answer, with only the code and the words of that XML.
fn without_markup(message: &str) -> Option<String> {
    let xml_start = message.find("<?xml").or_else(|| message.find("<Error>"))?;
    let (start, xml) = message.split_at(xml_start);
    let element = |tag: &str| {
        let (_, rest) = xml.split_once(&format!("<{tag}>"))?;
        rest.split(['<', '\n']).next()
    };
    let code = element("Code")?;
    match element("Message") {
        Some(words) => Some(format!("{start}{code}: {words}")),
        None => Some(format!("{start}{code}")),
    }
}

/// Describes an object. Its version is the time in whole seconds, which is all that a header has,
/// and then the ETag if there is one.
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

/// The ETag in the version that [`file_info`] has given a file.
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
            let file =
                web::probe(path)?.ok_or_else(|| Error::refused(web::NO_RANGES).in_file(path))?;
            return Ok(Some(Entry::File(file)));
        }

        let object = if path.ends_with('/') || path == &*self.prefix {
            None
        } else {
            self.head(path)?
        };
        // Some tools mark a folder with an empty object.
        let may_be_folder = object.as_ref().is_none_or(|object| object.size == 0);
        if may_be_folder && self.is_folder(path)? {
            return Ok(Some(Entry::Folder));
        }
        Ok(object.map(|object| Entry::File(file_info(path.to_owned(), &object))))
    }

    fn file(&self, path: &str) -> Result<Option<FileInfo>> {
        Ok(self
            .head(path)?
            .map(|object| file_info(path.to_owned(), &object)))
    }

    fn children(&self, folder: &str) -> Result<Vec<Child>> {
        let (folder_key, listed) = self.ask(folder, async |store, key| {
            Ok((key.clone(), store.list_with_delimiter(Some(&key)).await?))
        })?;

        let mut children = Vec::new();
        for object in &listed.objects {
            let key = &object.location;
            let marks_folder = object.size == 0 && listed.common_prefixes.contains(key);
            if !marks_folder
                && *key != folder_key
                && let Some(name) = key.filename()
            {
                let file = file_info(join(folder, name), object);
                children.push(Child {
                    name: name.to_owned(),
                    entry: Some(Entry::File(file)),
                });
            }
        }
        for key in &listed.common_prefixes {
            if *key != folder_key
                && let Some(name) = key.filename()
            {
                children.push(Child {
                    name: name.to_owned(),
                    entry: Some(Entry::Folder),
                });
            }
        }
        Ok(children)
    }

    fn open(&self, file: &FileInfo) -> Result<Arc<dyn Object>> {
        Ok(Arc::new(read::RemoteObject {
            bucket: self.clone(),
            key: self.key(file.location())?,
            file: file.clone(),
        }))
    }

    fn create(&self, path: &str) -> Result<Box<dyn FinishableSink>> {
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
