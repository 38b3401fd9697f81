//! Google's XML API, which is S3's with headers of its own and a bearer token, and Google's token
//! service.

use http_body_util::BodyExt;
use hyper::{
    HeaderMap, Method, Request, StatusCode,
    header::{AUTHORIZATION, HeaderName, IF_NONE_MATCH},
};
use s3s::{Body, HttpResponse};

use super::{Failure, Shared, empty_response, percent_decoded};

/// What `/sts` takes, and what `/subject` gives as the member `token`.
pub const SUBJECT_TOKEN: &str = "a+subject/token=";
/// What `/sts` gives, and `/impersonate` takes.
const FEDERATED_TOKEN: &str = "federated-token";
/// What `/impersonate` gives.
const ACCOUNT_TOKEN: &str = "account-token";

/// Answers a request for a token, or one for storage that bears a token.
pub(super) async fn answer(
    server: &Shared,
    mut request: Request<Body>,
) -> Result<HttpResponse, Failure> {
    let bearer = request.headers_mut().remove(AUTHORIZATION);
    let has = |token: &str| {
        bearer
            .as_ref()
            .is_some_and(|bearer| *bearer == format!("Bearer {token}"))
    };
    match request.uri().path() {
        "/subject" if request.headers().contains_key("x-asked-for") => {
            json(format!(r#"{{"token":"{SUBJECT_TOKEN}"}}"#))
        }
        "/sts" => exchange_token(request).await,
        "/impersonate" if has(FEDERATED_TOKEN) => {
            json(format!(r#"{{"accessToken":"{ACCOUNT_TOKEN}"}}"#))
        }
        _ if has(FEDERATED_TOKEN) || has(ACCOUNT_TOKEN) => serve_as_s3(server, request).await,
        _ => empty_response(StatusCode::UNAUTHORIZED),
    }
}

/// Gives the federated token in exchange for the subject token, or for a request signed for AWS.
async fn exchange_token(request: Request<Body>) -> Result<HttpResponse, Failure> {
    let form = request
        .into_body()
        .collect()
        .await
        .map_err(|error| error.to_string())?
        .to_bytes();
    let fields: Vec<String> = str::from_utf8(&form)?
        .split('&')
        .map(|field| percent_decoded(&field.replace('+', " ")))
        .collect();

    let is_exchange = fields
        .iter()
        .any(|field| field == "grant_type=urn:ietf:params:oauth:grant-type:token-exchange");
    let is_signed = |token: &str| percent_decoded(token).contains("AWS4-HMAC-SHA256 Credential=");
    let has_known_token = fields
        .iter()
        .filter_map(|field| field.strip_prefix("subject_token="))
        .any(|token| token == SUBJECT_TOKEN || is_signed(token));
    if !is_exchange || !has_known_token {
        return empty_response(StatusCode::BAD_REQUEST);
    }
    json(format!(
        r#"{{"access_token":"{FEDERATED_TOKEN}","expires_in":3600}}"#
    ))
}

fn json(text: String) -> Result<HttpResponse, Failure> {
    Ok(hyper::Response::new(Body::from(text)))
}

/// Serves a request for storage, with Google's headers turned into S3's and back.
async fn serve_as_s3(server: &Shared, mut request: Request<Body>) -> Result<HttpResponse, Failure> {
    let headers = request.headers_mut();
    // Google has its own condition, and takes no notice of this one in a write.
    headers.remove(IF_NONE_MATCH);
    if headers
        .remove("x-goog-if-generation-match")
        .is_some_and(|generation| generation == "0")
    {
        headers.insert(IF_NONE_MATCH, "*".parse()?);
    }
    if let Some(source) = headers.remove("x-goog-copy-source") {
        headers.insert(
            "x-amz-copy-source",
            source.to_str()?.replace("%2F", "/").parse()?,
        );
    }
    rename_headers(headers, "x-goog-meta-", "x-amz-meta-")?;
    // Google cannot delete many objects in one request.
    if request.method() == Method::POST && request.uri().query() == Some("delete") {
        return empty_response(StatusCode::BAD_REQUEST);
    }
    let mut response = server.serve(request).await?;
    rename_headers(response.headers_mut(), "x-amz-meta-", "x-goog-meta-")?;
    Ok(response)
}

fn rename_headers(headers: &mut HeaderMap, from: &str, to: &str) -> Result<(), Failure> {
    let names: Vec<HeaderName> = headers
        .keys()
        .filter(|name| name.as_str().starts_with(from))
        .cloned()
        .collect();
    for name in names {
        let value = headers.remove(&name).expect("it was listed");
        headers.insert(
            name.as_str().replacen(from, to, 1).parse::<HeaderName>()?,
            value,
        );
    }
    Ok(())
}
