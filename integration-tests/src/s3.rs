//! An S3 server on loopback, over a local folder, that can be unreliable.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use futures::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    Method, Request, StatusCode,
    body::{Frame, Incoming},
    header::CONTENT_LENGTH,
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use s3s::{
    Body, HttpResponse,
    auth::SimpleAuth,
    service::{S3Service, S3ServiceBuilder},
};
use tokio::{net::TcpListener, runtime::Runtime};

type Failure = Box<dyn std::error::Error + Send + Sync>;

const KEY: (&str, &str) = ("tester", "not-a-secret");

/// It stops when it is dropped.
pub struct S3 {
    port: u16,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

/// What is wrong with a server.
#[derive(Clone, Copy, Default)]
pub struct Troubles {
    /// Whether some requests get a 503, a closed connection, or half of their answer.
    pub is_flaky: bool,
}

struct Shared {
    service: S3Service,
    root: PathBuf,
    troubles: Troubles,
    requests: AtomicU64,
    bytes_sent: AtomicU64,
}

impl S3 {
    /// Each folder in `root` is a bucket.
    pub fn start(root: &Path, troubles: Troubles) -> Self {
        let mut service = S3ServiceBuilder::new(s3s_fs::FileSystem::new(root).unwrap());
        service.set_auth(SimpleAuth::from_single(KEY.0, KEY.1));
        let shared = Arc::new(Shared {
            service: service.build(),
            root: root.into(),
            troubles,
            requests: 0.into(),
            bytes_sent: 0.into(),
        });
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let (listener, served) = (runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap(), shared.clone());
        let port = listener.local_addr().unwrap().port();
        runtime.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                connection.set_nodelay(true).unwrap();
                let served = served.clone();
                let service = service_fn(move |request| served.clone().answer(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(connection), service));
            }
        });
        Self { port, shared, _runtime: runtime }
    }

    /// What a client needs in its environment.
    pub fn variables(&self) -> [(&'static str, String); 3] {
        let endpoint = format!("http://127.0.0.1:{}", self.port);
        [("AWS_ENDPOINT_URL", endpoint), ("AWS_ACCESS_KEY_ID", KEY.0.into()), ("AWS_SECRET_ACCESS_KEY", KEY.1.into())]
    }

    /// The bytes of its answers to GET requests since this was last asked.
    pub fn take_bytes_sent(&self) -> u64 {
        self.shared.bytes_sent.swap(0, Relaxed)
    }
}

impl Shared {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<HttpResponse, Failure> {
        let (number, is_get) = (self.requests.fetch_add(1, Relaxed), request.method() == Method::GET);
        let trouble = if self.troubles.is_flaky { number % 11 } else { 0 };
        let only = |status| Ok(hyper::Response::builder().status(status).body(Body::empty())?);
        if trouble == 2 {
            return only(StatusCode::SERVICE_UNAVAILABLE);
        }
        // S3 has no object there, where `s3s-fs` would fail.
        if request.method() == Method::HEAD && self.root.join(&request.uri().path()[1..]).is_dir() {
            return only(StatusCode::NOT_FOUND);
        }
        let response = self.service.call(request.map(Body::from)).await.map_err(|error| format!("{error:?}"))?;
        if is_get {
            let length = response.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
            self.bytes_sent.fetch_add(length.unwrap_or(0), Relaxed);
        }
        match trouble {
            // The request has had its effect, and the client cannot know.
            5 => Err("the connection is closed".into()),
            8 if response.status() == StatusCode::PARTIAL_CONTENT => {
                let (head, body) = response.into_parts();
                let whole = body.collect().await.map_err(|error| error.to_string())?.to_bytes();
                let frames = [Ok(Frame::data(whole.slice(..whole.len() / 2))), Err(std::io::Error::other("cut short"))];
                Ok(HttpResponse::from_parts(head, Body::http_body(StreamBody::new(stream::iter(frames)))))
            }
            _ => Ok(response),
        }
    }
}
