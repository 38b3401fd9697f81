//! A file on the web. It is read in ranges if its server allows that, and is otherwise copied like
//! a pipe.

use std::{io::Write, sync::Arc};

use object_store::{ClientOptions, http::HttpBuilder};
use reqwest::{Response, StatusCode, header};

use super::{
    start,
    stores::{Connected, Service, TIMEOUT, retries},
};
use crate::{
    Error, FileInfo, Result,
    storage::{Content, secrets::shown_in, shown},
};

pub(super) const NO_RANGES: &str =
    "the server sends no byte ranges, so only a context can read this";

pub(super) fn connect(url: &str) -> Result<Connected> {
    let options = ClientOptions::new()
        .with_allow_http(true)
        .with_timeout(TIMEOUT);
    let store = HttpBuilder::new()
        .with_url(url)
        .with_retry(retries())
        .with_client_options(options)
        .build();
    let store = store.map_err(|error| Error::refused(shown_in(&error.to_string())))?;
    Ok(Connected {
        store: Arc::new(store),
        deleter: None,
        credentials: "no credentials".into(),
        service: Service::Web,
    })
}

/// `None` unless ranges of one known version can be had. It asks for a byte, since a signed URL may
/// refuse a HEAD.
pub(super) fn probe(url: &str) -> Result<Option<FileInfo>> {
    let response = get(url, Some("bytes=0-0"))?;
    let header = |name| response.headers().get(name)?.to_str().ok();
    let size =
        header(header::CONTENT_RANGE).and_then(|range| range.rsplit('/').next()?.parse().ok());
    let time = header(header::LAST_MODIFIED)
        .and_then(|time| chrono::DateTime::parse_from_rfc2822(time).ok());
    let time = time.map(|time| time.timestamp());
    let e_tag = header(header::ETAG);
    let version = format!("{} {}", time.unwrap_or(0), e_tag.unwrap_or_default());
    let has_ranges =
        response.status() == StatusCode::PARTIAL_CONTENT && (time.is_some() || e_tag.is_some());
    let Some(size) = size.filter(|_| has_ranges) else {
        return Ok(None);
    };
    let file = FileInfo::new(shown(url).into_owned(), size, version);
    Ok(Some(FileInfo {
        content: Content::Elsewhere(url.to_owned()),
        ..file
    }))
}

pub(super) fn download(url: &str, copy: &mut dyn Write) -> Result<()> {
    let mut response = get(url, None)?;
    loop {
        let piece;
        (piece, response) =
            start(async move { Ok((response.chunk().await.map_err(failed)?, response)) })()?;
        let Some(piece) = piece else { return Ok(()) };
        copy.write_all(&piece)?;
    }
}

fn get(url: &str, range: Option<&'static str>) -> Result<Response> {
    let target = url.to_owned();
    let retries = retries();
    let get = async move {
        let client = reqwest::Client::builder()
            .read_timeout(TIMEOUT)
            .user_agent("fatwood")
            .build()
            .map_err(failed)?;
        let mut pause = retries.backoff.init_backoff;
        let mut tries = 0..retries.max_retries / 2;
        loop {
            let request = range
                .into_iter()
                .fold(client.get(&target), |request, range| {
                    request.header(header::RANGE, range)
                });
            let response = request.send().await;
            let is_busy = |status: StatusCode| {
                status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
            };
            match response {
                // That is how an empty file answers.
                Ok(response) if response.status() == StatusCode::RANGE_NOT_SATISFIABLE => {
                    return Ok(response);
                }
                _ if response
                    .as_ref()
                    .map_or_else(|error| !error.is_timeout(), |got| is_busy(got.status()))
                    && tries.next().is_some() => {}
                _ => {
                    return response
                        .and_then(Response::error_for_status)
                        .map_err(failed);
                }
            }
            tokio::time::sleep(pause).await;
            pause *= 2;
        }
    };
    start(get)().map_err(|error| error.in_file(url))
}

fn failed(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let innermost = std::iter::successors(Some(&error as &dyn std::error::Error), |&cause| {
        cause.source()
    })
    .last();
    Error::refused(format!(
        "the download failed: {}",
        innermost.unwrap_or(&error)
    ))
}
