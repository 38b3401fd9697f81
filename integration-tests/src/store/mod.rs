//! An object store on loopback, over a local folder. It speaks S3's protocol or Google's, and can
//! have troubles.

mod google;
mod troubles;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

pub use google::SUBJECT_TOKEN;
use hyper::{
    Method, Request, StatusCode, body::Incoming, header::CONTENT_LENGTH, server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use s3s::{
    Body, HttpResponse,
    auth::SimpleAuth,
    service::{S3Service, S3ServiceBuilder},
};
use tokio::{net::TcpListener, runtime::Runtime, sync::RwLock};
pub use troubles::{Conditions, Troubles};

type Failure = Box<dyn std::error::Error + Send + Sync>;

const ACCESS_KEY_ID: &str = "tester";
const SECRET_ACCESS_KEY: &str = "not-a-secret";

/// A running server, which stops when it is dropped.
pub struct Store {
    port: u16,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

/// The state that all of a server's requests share.
struct Shared {
    service: S3Service,
    root: PathBuf,
    is_google: bool,
    troubles: Troubles,
    /// Makes each change atomic: `s3s-fs` changes its files in several steps, and a real store
    /// in one.
    changing: RwLock<()>,
    requests: AtomicU64,
    conditional_requests: AtomicU64,
    bytes_sent: AtomicU64,
}

impl Store {
    /// Starts a server that speaks S3's protocol. Each folder in `root` is a bucket.
    pub fn s3(root: &Path, troubles: Troubles) -> Self {
        Self::start(root, troubles, false)
    }

    /// Starts a server that speaks Google's protocol. It also hands out the tokens that it accepts,
    /// as Google's token service does.
    pub fn google(root: &Path) -> Self {
        Self::start(root, Troubles::default(), true)
    }

    fn start(root: &Path, troubles: Troubles, is_google: bool) -> Self {
        let mut service = S3ServiceBuilder::new(s3s_fs::FileSystem::new(root).unwrap());
        if !is_google {
            service.set_auth(SimpleAuth::from_single(ACCESS_KEY_ID, SECRET_ACCESS_KEY));
        }
        let shared = Arc::new(Shared {
            service: service.build(),
            root: root.into(),
            is_google,
            troubles,
            changing: RwLock::default(),
            requests: 0.into(),
            conditional_requests: 0.into(),
            bytes_sent: 0.into(),
        });
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let served = shared.clone();
        let port = listener.local_addr().unwrap().port();
        runtime.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                connection.set_nodelay(true).unwrap();
                let served = served.clone();
                // A request goes on if its client is killed.
                let service = service_fn(move |request| {
                    let answer = tokio::spawn(served.clone().answer(request));
                    async { answer.await? }
                });
                tokio::spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(connection), service),
                );
            }
        });
        Self {
            port,
            shared,
            _runtime: runtime,
        }
    }

    /// The address at which the server answers.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// What a client of S3 needs in its environment.
    pub fn variables(&self) -> [(&'static str, String); 3] {
        [
            ("AWS_ENDPOINT_URL", self.url()),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY_ID.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_ACCESS_KEY.into()),
        ]
    }

    /// The bytes of the server's answers to GET requests since the last call.
    pub fn take_bytes_sent(&self) -> u64 {
        self.shared.bytes_sent.swap(0, Relaxed)
    }
}

impl Shared {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<HttpResponse, Failure> {
        let request = request.map(Body::from);
        if self.is_google {
            google::answer(&self, request).await
        } else {
            troubles::answer(&self, request).await
        }
    }

    /// The file or folder that a request names.
    fn local_path(&self, request: &Request<Body>) -> PathBuf {
        self.root.join(&percent_decoded(request.uri().path())[1..])
    }

    /// Answers as a sound S3 does.
    async fn serve(&self, request: Request<Body>) -> Result<HttpResponse, Failure> {
        let method = request.method().clone();
        let is_read = method == Method::GET || method == Method::HEAD;
        let _read_guard;
        let _write_guard;
        if is_read {
            _read_guard = self.changing.read().await;
        } else {
            _write_guard = self.changing.write().await;
        }

        // S3 has no object there, where `s3s-fs` would fail.
        if method == Method::HEAD && self.local_path(&request).is_dir() {
            return empty_response(StatusCode::NOT_FOUND);
        }
        let response = self
            .service
            .call(request)
            .await
            .map_err(|error| format!("{error:?}"))?;
        if method == Method::GET {
            let length = response
                .headers()
                .get(CONTENT_LENGTH)
                .and_then(|length| length.to_str().ok()?.parse().ok());
            self.bytes_sent.fetch_add(length.unwrap_or(0), Relaxed);
        } else if method == Method::POST || method == Method::DELETE {
            // S3 has no folders but those of its objects.
            for bucket in folders_in(&self.root) {
                for folder in folders_in(&bucket) {
                    remove_empty_folders(&folder);
                }
            }
        }
        Ok(response)
    }
}

fn empty_response(status: StatusCode) -> Result<HttpResponse, Failure> {
    Ok(hyper::Response::builder()
        .status(status)
        .body(Body::empty())?)
}

fn percent_decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

fn remove_empty_folders(folder: &Path) {
    for inner in folders_in(folder) {
        remove_empty_folders(&inner);
    }
    let _ = fs::remove_dir(folder);
}
