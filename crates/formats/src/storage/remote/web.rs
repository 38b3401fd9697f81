//! A file on the web. It is read in ranges if its server allows that, and is otherwise copied like
//! a pipe.

use std::{io::Write, sync::Arc};

use object_store::{ClientOptions, http::HttpBuilder};
use reqwest::{Response, StatusCode, header};

use super::{
    block_on,
    stores::{Connection, Service, TIMEOUT, retries},
};
use crate::{
    Error, FileInfo, Result,
    paths::{shown, shown_in},
    storage::Content,
};

/// The message for a file that has to be copied before it can be read.
pub(super) const NO_RANGES: &str =
    "the server sends no byte ranges, so only a context can read this";

pub(super) fn connect(url: &str) -> Result<Connection> {
    let options = ClientOptions::new()
        .with_allow_http(true)
        .with_timeout(TIMEOUT);
    let store = HttpBuilder::new()
        .with_url(url)
        .with_retry(retries())
        .with_client_options(options)
        .build();
    let store = store.map_err(|error| Error::refused(shown_in(&error.to_string())))?;
    Ok(Connection {
        store: Arc::new(store),
        deleter: None,
        credentials: "no credentials".into(),
        service: Service::Web,
    })
}

/// Describes the file at `url`. `None` unless ranges of one known version can be had. This asks for
/// a byte, since a signed URL may refuse a HEAD.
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

    let has_version = time.is_some() || e_tag.is_some();
    if response.status() != StatusCode::PARTIAL_CONTENT || !has_version {
        return Ok(None);
    }
    let Some(size) = size else {
        return Ok(None);
    };
    let file = FileInfo::new(shown(url).into_owned(), size, version);
    Ok(Some(FileInfo {
        content: Content::Elsewhere(url.to_owned()),
        ..file
    }))
}

/// Writes all of the file at `url` to `copy`.
pub(super) fn download(url: &str, copy: &mut dyn Write) -> Result<()> {
    let mut response = get(url, None)?;
    loop {
        // The response moves to the runtime for each piece, and comes back with it.
        let (piece, rest) = block_on(async move {
            let piece = response.chunk().await.map_err(failed)?;
            Ok((piece, response))
        })?;
        response = rest;
        let Some(piece) = piece else { return Ok(()) };
        copy.write_all(&piece)?;
    }
}

/// Sends a GET request, with `range` as its `Range` header, and waits for the start of the answer.
fn get(url: &str, range: Option<&'static str>) -> Result<Response> {
    block_on(get_with_retries(url.to_owned(), range)).map_err(|error| error.in_file(url))
}

async fn get_with_retries(url: String, range: Option<&'static str>) -> Result<Response> {
    let client = reqwest::Client::builder()
        .read_timeout(TIMEOUT)
        .user_agent("fatwood")
        .build()
        .map_err(failed)?;
    let retries = retries();
    let mut pause = retries.backoff.init_backoff;
    let mut retries_left = retries.max_retries / 2;
    loop {
        let mut request = client.get(&url);
        if let Some(range) = range {
            request = request.header(header::RANGE, range);
        }
        let response = request.send().await;
        if retries_left == 0 || !is_worth_retrying(&response) {
            let response = response.map_err(failed)?;
            // That is how an empty file answers.
            if response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
                return Ok(response);
            }
            return response.error_for_status().map_err(failed);
        }
        retries_left -= 1;
        tokio::time::sleep(pause).await;
        pause *= 2;
    }
}

/// Whether the server is busy or failing, or the request has failed other than by a timeout.
fn is_worth_retrying(response: &reqwest::Result<Response>) -> bool {
    match response {
        Ok(response) => {
            let status = response.status();
            status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
        }
        Err(error) => !error.is_timeout(),
    }
}

/// The error for a failed request, with its innermost cause and without the URL.
fn failed(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |&cause| {
        cause.source()
    });
    let innermost = causes.last().unwrap_or(&error);
    Error::refused(format!("the download failed: {innermost}"))
}
