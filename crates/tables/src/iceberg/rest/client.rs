//! Requests to a REST catalog: signing in, retries and errors.
//!
//! Secrets come only from the environment, so they are in no plan and no stored table. They are sent only
//! to the host that they are for, over TLS unless that is this machine. They never follow a redirect, and are
//! removed from what a server says.

use std::{env, thread, time::Duration};

use fatwood_formats::{Error, ErrorKind, Result};
use reqwest::{
    StatusCode,
    blocking::{RequestBuilder, Response},
    header::{CONTENT_TYPE, RETRY_AFTER},
    redirect,
};
use serde::Deserialize;
use url::{Host, Url, form_urlencoded};

use crate::iceberg::metadata::read_within_limit;

const TOKEN: &str = "FATWOOD_ICEBERG_TOKEN";
const CREDENTIAL: &str = "FATWOOD_ICEBERG_CREDENTIAL";
const HOST: &str = "FATWOOD_ICEBERG_HOST";
const OAUTH_URL: &str = "FATWOOD_ICEBERG_OAUTH_URL";
const SCOPE: &str = "FATWOOD_ICEBERG_SCOPE";
pub(super) const HOW_TO_SIGN_IN: &str = "to sign in, set FATWOOD_ICEBERG_HOST to the catalog's host, and \
    then FATWOOD_ICEBERG_TOKEN, or FATWOOD_ICEBERG_CREDENTIAL to client_id:secret";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(60);
const RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// How much of a server's message an error repeats.
const MAX_MESSAGE_CHARS: usize = 500;

/// A client that has signed in, if the environment says how.
#[derive(Default)]
pub(super) struct Client {
    token: Option<String>,
    /// All that must not be shown.
    secrets: Vec<String>,
}

impl Client {
    /// Takes the environment's token, or trades its credential for one. That is done at `token_url`, unless
    /// the environment names another server.
    pub fn sign_in(token_url: &Url) -> Result<Self> {
        let mut client = Self::default();
        if !are_secrets_for(token_url) {
            return Ok(client);
        }
        client.token = match (variable(TOKEN), variable(CREDENTIAL)) {
            (Some(token), _) => Some(token),
            (None, Some(credential)) => {
                // No token is asked for that could not be used.
                check_private(token_url)?;
                Some(client.fetch_token(&credential, token_url)?)
            }
            (None, None) => None,
        };
        client.secrets.extend(client.token.clone());
        Ok(client)
    }

    /// The body of the answer to a request for `url`.
    pub fn get(&self, url: &Url) -> Result<Vec<u8>> {
        let http = http_client(url)?;
        let Some(token) = &self.token else {
            return self.send(|| http.get(url.clone()));
        };
        check_private(url)?;
        self.send(|| http.get(url.clone()).bearer_auth(token))
    }

    /// OAuth 2's flow for client credentials.
    fn fetch_token(&mut self, credential: &str, default_url: &Url) -> Result<String> {
        #[derive(Deserialize)]
        struct Granted {
            access_token: String,
        }

        let url = match variable(OAUTH_URL) {
            Some(url) => Url::parse(&url)
                .map_err(|cause| Error::refused(format!("{OAUTH_URL} is invalid: {cause}")))?,
            None => default_url.clone(),
        };
        check_private(&url)?;

        let (id, secret) = credential.split_once(':').unwrap_or(("", credential));
        self.secrets.push(secret.to_owned());
        let as_sent = form_urlencoded::byte_serialize(secret.as_bytes());
        self.secrets.push(as_sent.collect());

        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        if !id.is_empty() {
            form.append_pair("client_id", id);
        }
        form.append_pair("client_secret", secret);
        form.append_pair("scope", variable(SCOPE).as_deref().unwrap_or("catalog"));
        let form = form.finish();

        let http = http_client(&url)?;
        let answer = self.send(|| {
            http.post(url.clone())
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form.clone())
        })?;
        Ok(parse_answer::<Granted>(&answer)?.access_token)
    }

    /// Sends a request, and again after a failure that may pass. Gives the body of the answer.
    fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Vec<u8>> {
        let mut retries = 0;
        loop {
            let response = request().send();
            let asked_pause = response.as_ref().ok().and_then(retry_after);
            let outcome = match response {
                Ok(response) => self.body_of(response),
                Err(error) => Err(self.unreachable(error)),
            };
            match outcome {
                Err(error) if error.kind() == ErrorKind::Transient && retries < RETRIES => {
                    let pause = asked_pause.unwrap_or(FIRST_PAUSE * (1 << retries));
                    thread::sleep(pause.min(MAX_PAUSE));
                    retries += 1;
                }
                outcome => return outcome,
            }
        }
    }

    /// The body of a response, or the error that it stands for.
    fn body_of(&self, response: Response) -> Result<Vec<u8>> {
        let status = response.status();
        let path = response.url().path().to_owned();
        let body = read_within_limit(response);
        if status.is_success() {
            return body;
        }

        let mut message = format!("the catalog answered {status} for {path}");
        if let Some(reason) = body.ok().and_then(|body| stated_reason(&body)) {
            let reason = self.without_secrets(reason);
            message += ": ";
            message.extend(reason.chars().take(MAX_MESSAGE_CHARS));
        }
        if status == StatusCode::UNAUTHORIZED {
            message = format!("{message}; {HOW_TO_SIGN_IN}");
        }
        let kind = match status.as_u16() {
            408 | 429 | 500 | 502..=504 => ErrorKind::Transient,
            _ => ErrorKind::Refused,
        };
        Err(Error::new(kind, message))
    }

    /// The error for a request that has had no answer.
    fn unreachable(&self, error: reqwest::Error) -> Error {
        let kind = if error.is_builder() {
            ErrorKind::Refused
        } else {
            ErrorKind::Transient
        };
        let error = error.without_url();
        let mut cause: &dyn std::error::Error = &error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        let cause = self.without_secrets(cause.to_string());
        Error::new(kind, format!("the catalog cannot be reached ({cause})"))
    }

    fn without_secrets(&self, mut text: String) -> String {
        for secret in self.secrets.iter().filter(|secret| !secret.is_empty()) {
            text = text.replace(secret, "***");
        }
        text
    }
}

/// Whether the environment's secrets are meant for the catalog at `url`. A query or a stored view may name any
/// other catalog, which must not get them.
fn are_secrets_for(url: &Url) -> bool {
    match variable(HOST) {
        Some(host) => url
            .host_str()
            .is_some_and(|own| own.eq_ignore_ascii_case(&host)),
        None => is_loopback(url),
    }
}

/// Parses a successful answer. An error quotes nothing of it, since it may hold credentials.
pub(super) fn parse_answer<'a, T: Deserialize<'a>>(answer: &'a [u8]) -> Result<T> {
    serde_json::from_slice(answer)
        .map_err(|_| Error::malformed("the answer is not that of an Iceberg REST catalog"))
}

/// The message in the body of an error, which is a catalog's or an OAuth server's.
fn stated_reason(body: &[u8]) -> Option<String> {
    let body: serde_json::Value = serde_json::from_slice(body).ok()?;
    let error = &body["error"];
    let parts = [
        &error["type"],
        &error["message"],
        error,
        &body["error_description"],
    ];
    let parts: Vec<&str> = parts.iter().filter_map(|part| part.as_str()).collect();
    (!parts.is_empty()).then(|| parts.join(": "))
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    Some(Duration::from_secs(seconds.parse().ok()?))
}

fn http_client(url: &Url) -> Result<reqwest::blocking::Client> {
    // The HTTP client takes the process's provider. If the program has chosen one, that stays.
    #[allow(deprecated, reason = "the other provider needs CMake to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let mut builder = reqwest::blocking::Client::builder()
        .user_agent("fatwood")
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(TIMEOUT)
        .redirect(redirect::Policy::none());
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    builder.build().map_err(Error::refused)
}

/// Fails if others on the network could read what is sent to `url`.
fn check_private(url: &Url) -> Result<()> {
    if url.scheme() == "https" || is_loopback(url) {
        return Ok(());
    }
    Err(Error::refused(format!(
        "a token or a credential is sent over plain http only to this machine; use https, or unset \
         {TOKEN} and {CREDENTIAL}"
    )))
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// An environment variable, unless it is unset or blank.
fn variable(name: &str) -> Option<String> {
    let value = env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_travel_only_over_tls_or_to_this_machine() {
        for (url, is_private) in [
            ("https://catalog.example/v1", true),
            ("http://localhost:8181/v1", true),
            ("http://127.0.0.1/v1", true),
            ("http://[::1]/v1", true),
            ("http://catalog.example/v1", false),
            ("http://localhost.example/v1", false),
            ("http://192.0.2.1/v1", false),
        ] {
            let outcome = check_private(&Url::parse(url).unwrap());
            assert_eq!(outcome.is_ok(), is_private, "{url}");
        }
    }
}
