//! What can be wrong with a server that speaks S3's protocol.

use std::sync::atomic::Ordering::Relaxed;

use futures::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::{Method, Request, StatusCode, body::Frame, header::IF_NONE_MATCH};
use s3s::{Body, HttpResponse};

use super::{Failure, Shared, empty_response, percent_decoded};

/// What is wrong with a server.
#[derive(Clone, Copy, Default)]
pub struct Troubles {
    /// Whether some requests get a 503, a closed connection, or half of their answer.
    pub is_flaky: bool,
    /// What the server does about a PUT that is only to create an object.
    pub conditions: Conditions,
    /// The only prefix in a bucket, such as `team/`, whose objects may be used and listed.
    pub allowed_prefix: Option<&'static str>,
}

/// What a server does about `If-None-Match: *`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Conditions {
    /// The server refuses to replace an object.
    #[default]
    Heeded,
    /// The server refuses to replace an object, and answers every other such request with a 409.
    Contended,
    /// The server replaces the object.
    Ignored,
    /// The server answers 501.
    NotImplemented,
}

/// What goes wrong with one request to a flaky server.
#[derive(Clone, Copy, PartialEq)]
enum Flake {
    Unavailable,
    ClosedConnection,
    HalfAnswer,
}

/// Answers a request as an S3 with the server's troubles does.
pub(super) async fn answer(
    server: &Shared,
    request: Request<Body>,
) -> Result<HttpResponse, Failure> {
    let Troubles {
        is_flaky,
        conditions,
        allowed_prefix,
    } = server.troubles;
    let flake = if is_flaky { next_flake(server) } else { None };
    if flake == Some(Flake::Unavailable) {
        return empty_response(StatusCode::SERVICE_UNAVAILABLE);
    }
    if allowed_prefix.is_some_and(|prefix| !is_allowed(&request, prefix)) {
        return empty_response(StatusCode::FORBIDDEN);
    }
    if request.method() == Method::PUT && request.headers().contains_key(IF_NONE_MATCH) {
        match conditions {
            Conditions::Contended => {
                let earlier_requests = server.conditional_requests.fetch_add(1, Relaxed);
                if earlier_requests.is_multiple_of(2) {
                    return empty_response(StatusCode::CONFLICT);
                }
            }
            Conditions::NotImplemented => return empty_response(StatusCode::NOT_IMPLEMENTED),
            // The header is signed, so it cannot be taken out.
            Conditions::Ignored => {
                let _ = std::fs::remove_file(server.local_path(&request));
            }
            Conditions::Heeded => {}
        }
    }

    let is_head = request.method() == Method::HEAD;
    let response = server.serve(request).await?;
    // S3 tells only those who may list the whole bucket that an object is missing.
    if allowed_prefix.is_some() && is_head && response.status() == StatusCode::NOT_FOUND {
        return empty_response(StatusCode::FORBIDDEN);
    }
    match flake {
        // The request has had its effect, and the client cannot know.
        Some(Flake::ClosedConnection) => Err("the connection is closed".into()),
        Some(Flake::HalfAnswer) if response.status() == StatusCode::PARTIAL_CONTENT => {
            cut_short(response).await
        }
        _ => Ok(response),
    }
}

/// Counts a request, and picks three of every eleven to go wrong.
fn next_flake(server: &Shared) -> Option<Flake> {
    match server.requests.fetch_add(1, Relaxed) % 11 {
        2 => Some(Flake::Unavailable),
        5 => Some(Flake::ClosedConnection),
        8 => Some(Flake::HalfAnswer),
        _ => None,
    }
}

/// Makes a response fail after the first half of its body.
async fn cut_short(response: HttpResponse) -> Result<HttpResponse, Failure> {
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
    let body = Body::http_body(StreamBody::new(stream::iter(frames)));
    Ok(HttpResponse::from_parts(head, body))
}

/// Whether a request keeps to `prefix`. A POST to the bucket itself is always allowed.
fn is_allowed(request: &Request<Body>, prefix: &str) -> bool {
    let path = percent_decoded(request.uri().path());
    let query = request.uri().query().unwrap_or_default();
    match path[1..].split_once('/').filter(|(_, key)| !key.is_empty()) {
        Some((_, key)) => key.starts_with(prefix),
        None if request.method() == Method::POST => true,
        None => query
            .split('&')
            .any(|parameter| percent_decoded(parameter).starts_with(&format!("prefix={prefix}"))),
    }
}
