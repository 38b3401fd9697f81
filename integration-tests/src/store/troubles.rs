//! What can be wrong with a server that speaks S3's protocol.

use std::sync::atomic::Ordering::Relaxed;

use futures::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::{Method, Request, StatusCode, body::Frame, header::IF_NONE_MATCH};
use s3s::{Body, HttpResponse};

use super::{Failure, Shared, decoded, only};

/// What is wrong with a server.
#[derive(Clone, Copy, Default)]
pub struct Troubles {
    /// Whether some requests get a 503, a closed connection, or half of their answer.
    pub is_flaky: bool,
    /// What it does about a PUT that is only to create an object.
    pub conditions: Conditions,
    /// The only prefix in a bucket, such as `team/`, whose objects may be used and listed.
    pub allowed_prefix: Option<&'static str>,
}

/// What a server does about `If-None-Match: *`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Conditions {
    /// It refuses to replace an object.
    #[default]
    Heeded,
    /// It does, and answers every other such request with a 409.
    Contended,
    /// It replaces the object.
    Ignored,
    /// It answers 501.
    NotImplemented,
}

pub(super) async fn answer(
    server: &Shared,
    request: Request<Body>,
) -> Result<HttpResponse, Failure> {
    let Troubles {
        is_flaky,
        conditions,
        allowed_prefix,
    } = server.troubles;
    let trouble = if is_flaky {
        server.requests.fetch_add(1, Relaxed) % 11
    } else {
        0
    };
    if trouble == 2 {
        return only(StatusCode::SERVICE_UNAVAILABLE);
    }
    if allowed_prefix.is_some_and(|prefix| !is_allowed(&request, prefix)) {
        return only(StatusCode::FORBIDDEN);
    }
    if request.method() == Method::PUT && request.headers().contains_key(IF_NONE_MATCH) {
        match conditions {
            Conditions::Contended
                if server
                    .conditional_requests
                    .fetch_add(1, Relaxed)
                    .is_multiple_of(2) =>
            {
                return only(StatusCode::CONFLICT);
            }
            Conditions::NotImplemented => return only(StatusCode::NOT_IMPLEMENTED),
            // The header is signed, so it cannot be taken out.
            Conditions::Ignored => {
                _ = std::fs::remove_file(server.root.join(&decoded(request.uri().path())[1..]))
            }
            _ => {}
        }
    }
    let is_head = request.method() == Method::HEAD;
    let response = server.serve(request).await?;
    match trouble {
        // S3 tells only those who may list the whole bucket that an object is missing.
        _ if allowed_prefix.is_some() && is_head && response.status() == StatusCode::NOT_FOUND => {
            only(StatusCode::FORBIDDEN)
        }
        // The request has had its effect, and the client cannot know.
        5 => Err("the connection is closed".into()),
        8 if response.status() == StatusCode::PARTIAL_CONTENT => {
            let (head, body) = response.into_parts();
            let whole = body
                .collect()
                .await
                .map_err(|error| error.to_string())?
                .to_bytes();
            let frames = [
                Ok(Frame::data(whole.slice(..whole.len() / 2))),
                Err(std::io::Error::other("cut short")),
            ];
            Ok(HttpResponse::from_parts(
                head,
                Body::http_body(StreamBody::new(stream::iter(frames))),
            ))
        }
        _ => Ok(response),
    }
}

fn is_allowed(request: &Request<Body>, prefix: &str) -> bool {
    let path = decoded(request.uri().path());
    let query = request.uri().query().unwrap_or_default();
    match path[1..].split_once('/').filter(|(_, key)| !key.is_empty()) {
        Some((_, key)) => key.starts_with(prefix),
        None if request.method() == Method::POST => true,
        None => query
            .split('&')
            .any(|parameter| decoded(parameter).starts_with(&format!("prefix={prefix}"))),
    }
}
