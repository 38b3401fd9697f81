//! `parse_url`, by the rules of Java's `URI`, and the escaping of text in URLs. `parse_url` gives a
//! part as it is written, with its case and its escapes.

use std::{net::Ipv4Addr, sync::LazyLock};

use regex::Regex;

use super::Invocation;
use crate::{Result, semantics::Typed, types::STRING};

/// Splits a URL into five groups: the scheme, the authority, the path, the query and the fragment.
static PARTS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:([^:/?#]*):)?(?://([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#([^#]*))?$")
        .expect("it is valid")
});

/// The parts of a URL, as they are written.
#[derive(Default)]
struct Url<'a> {
    scheme: Option<&'a str>,
    authority: Option<&'a str>,
    path: Option<&'a str>,
    query: Option<&'a str>,
    fragment: Option<&'a str>,
}

/// The parts of an authority that names a server.
struct Server<'a> {
    user: Option<&'a str>,
    host: &'a str,
}

/// `parse_url(url, part)`, and `parse_url(url, 'QUERY', key)` for one parameter of the query.
pub(super) fn parse_url(f: Invocation) -> Result<Typed> {
    if f.arguments.len() == 2 {
        return f.kernel(STRING, |call| {
            call.each(|(url, name): (&str, &str)| Url::parse(url).map(|url| url.part(name)))
        });
    }
    f.kernel(STRING, |call| {
        call.each(|(url, name, key): (&str, &str, &str)| {
            (name == "QUERY").then(|| Url::parse(url).map(|url| url.parameter(key)))
        })
    })
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        Self::split(text).ok_or_else(|| format!("'{text}' is not a valid URL"))
    }

    /// The parts of `text`, or `None` if it is no valid URL.
    fn split(text: &'a str) -> Option<Self> {
        let is_forbidden = |character: char| {
            character.is_control()
                || character.is_whitespace()
                || r#""<>\^`{|}"#.contains(character)
        };
        let is_escape =
            |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        if text.contains(is_forbidden) || !text.split('%').skip(1).all(is_escape) {
            return None;
        }

        let captures = PARTS.captures(text)?;
        let [scheme, authority, path, query, fragment] =
            [1, 2, 3, 4, 5].map(|group| captures.get(group).map(|part| part.as_str()));
        if let Some(scheme) = scheme {
            if !is_scheme(scheme) {
                return None;
            }
            // An opaque URL such as `mailto:ann@example.com` has no other parts.
            if authority.is_none() && !path?.starts_with('/') {
                if path == Some("") && query.is_none() {
                    return None;
                }
                return Some(Self {
                    scheme: Some(scheme),
                    fragment,
                    ..Self::default()
                });
            }
        }

        let ends_at_empty_authority =
            text.ends_with("//") && authority == Some("") && path == Some("");
        if path?.contains(['[', ']']) || ends_at_empty_authority {
            return None;
        }
        Some(Self {
            scheme,
            authority: authority.filter(|authority| !authority.is_empty()),
            path,
            query,
            fragment,
        })
    }

    /// The part that Spark knows by this `name`, such as `HOST`.
    fn part(&self, name: &str) -> Option<String> {
        let part = match name {
            "PROTOCOL" => self.scheme,
            "AUTHORITY" => self.authority,
            "USERINFO" => self.server()?.user,
            "HOST" => Some(self.server()?.host),
            "PATH" => self.path,
            "QUERY" => self.query,
            "REF" => self.fragment,
            "FILE" if let Some(query) = self.query => {
                return Some(format!("{}?{query}", self.path?));
            }
            "FILE" => self.path,
            _ => None,
        };
        part.map(str::to_owned)
    }

    /// The value of the query's first parameter that has this `key`.
    fn parameter(&self, key: &str) -> Option<String> {
        self.query?
            .split('&')
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
            .map(str::to_owned)
    }

    /// The server that the authority names. `None` if it names none, as when its host has an
    /// underscore.
    fn server(&self) -> Option<Server<'a>> {
        let authority = self.authority?;
        let (user, server) = match authority.split_once('@') {
            Some((user, server)) => (Some(user), server),
            None => (None, authority),
        };
        let host = match server.rsplit_once(':') {
            Some((host, port)) if port.bytes().all(|digit| digit.is_ascii_digit()) => host,
            _ => server,
        };
        let is_address =
            host.parse::<Ipv4Addr>().is_ok() || (host.starts_with('[') && host.ends_with(']'));
        (is_address || is_host_name(host)).then_some(Server { user, host })
    }
}

fn is_scheme(scheme: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "+-.".contains(character);
    scheme.starts_with(|first: char| first.is_ascii_alphabetic()) && scheme.chars().all(is_allowed)
}

/// Whether `host` is labels of letters, digits and inner hyphens, with dots between them. The last
/// of several labels must start with a letter.
fn is_host_name(host: &str) -> bool {
    let labels: Vec<&str> = host.strip_suffix('.').unwrap_or(host).split('.').collect();
    let is_label = |label: &&str| {
        !label.is_empty()
            && label.trim_matches('-') == *label
            && label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let ends_in_word = labels.len() == 1
        || labels[labels.len() - 1].starts_with(|first: char| first.is_alphabetic());
    labels.iter().all(is_label) && ends_in_word
}

/// `url_encode`: `text` as an HTML form sends it.
pub(super) fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// `url_decode`: the text that an HTML form has sent. Every `%` must have two hexadecimal digits.
pub(super) fn decode(text: &str) -> Result<String, String> {
    for escape in text.split('%').skip(1) {
        let digits = escape.as_bytes().first_chunk::<2>();
        if !digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)) {
            return Err(format!(
                "url_decode: '{text}' has a % without two hexadecimal digits"
            ));
        }
    }
    let spaced = text.replace('+', " ");
    let decoded = percent_encoding::percent_decode_str(&spaced).decode_utf8_lossy();
    Ok(decoded.into_owned())
}
