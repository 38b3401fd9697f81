//! `parse_url`, by the rules of Java's `URI`, and the escaping of text in URLs. `parse_url` gives a
//! part as it is written, with its case and its escapes.

use std::net::Ipv4Addr;

use super::Invocation;
use crate::{Result, semantics::Typed, types::STRING};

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
            call.each_text(|(url, name): (&str, &str), text| {
                Url::parse(url).map(|url| url.write_part(name, text))
            })
        });
    }
    f.kernel(STRING, |call| {
        call.each_text(|(url, name, key): (&str, &str, &str), text| {
            (name == "QUERY").then(|| Url::parse(url).map(|url| url.write_parameter(key, text)))
        })
    })
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        Self::split(text).ok_or_else(|| format!("'{text}' is not a valid URL"))
    }

    /// The parts of `text`, or `None` if it is no valid URL.
    fn split(text: &'a str) -> Option<Self> {
        if !has_valid_characters(text) {
            return None;
        }

        let (rest, fragment) = cut(text, b'#');
        if fragment.is_some_and(|fragment| fragment.contains('#')) {
            return None;
        }
        let (rest, query) = cut(rest, b'?');
        let (scheme, rest) = match rest.bytes().position(|byte| byte == b':' || byte == b'/') {
            Some(end) if rest[end..].starts_with(':') => (Some(&rest[..end]), &rest[end + 1..]),
            _ => (None, rest),
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                (Some(authority), path)
            }
            None => (None, rest),
        };
        if let Some(scheme) = scheme {
            if !is_scheme(scheme) {
                return None;
            }
            // An opaque URL such as `mailto:ann@example.com` has no other parts.
            if authority.is_none() && !path.starts_with('/') {
                if path.is_empty() && query.is_none() {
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
            text.ends_with("//") && authority == Some("") && path.is_empty();
        if path.contains('[') || path.contains(']') || ends_at_empty_authority {
            return None;
        }
        Some(Self {
            scheme,
            authority: authority.filter(|authority| !authority.is_empty()),
            path: Some(path),
            query,
            fragment,
        })
    }

    /// Appends the part that Spark knows by this `name`, such as `HOST`. `None` if there is none.
    fn write_part(&self, name: &str, text: &mut String) -> Option<()> {
        let part = match name {
            "PROTOCOL" => self.scheme,
            "AUTHORITY" => self.authority,
            "USERINFO" => self.server()?.user,
            "HOST" => Some(self.server()?.host),
            "PATH" => self.path,
            "QUERY" => self.query,
            "REF" => self.fragment,
            "FILE" if let Some(query) = self.query => {
                text.extend([self.path?, "?"]);
                Some(query)
            }
            "FILE" => self.path,
            _ => None,
        };
        text.push_str(part?);
        Some(())
    }

    /// Appends the value of the query's first parameter that has this `key`. `None` if there is none.
    fn write_parameter(&self, key: &str, text: &mut String) -> Option<()> {
        let mut pairs = self.query?.split('&');
        text.push_str(pairs.find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))?);
        Some(())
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

/// Whether a URL may have each character of `text`, and two hexadecimal digits follow each `%`.
fn has_valid_characters(text: &str) -> bool {
    let is_forbidden = |byte: u8| {
        byte <= b' '
            || matches!(
                byte,
                b'"' | b'<' | b'>' | b'\\' | b'^' | b'`' | b'{'..=b'}' | 0x7f
            )
    };
    let is_invisible = |character: char| character.is_control() || character.is_whitespace();
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    // Looking at every byte lets the compiler use vector instructions.
    let has_forbidden = text
        .bytes()
        .fold(false, |found, byte| found | is_forbidden(byte));
    !has_forbidden
        && (text.is_ascii() || !text.contains(is_invisible))
        && text.split('%').skip(1).all(is_escape)
}

/// What is before the first `separator`, which is ASCII, and what is after it if there is one.
fn cut(text: &str, separator: u8) -> (&str, Option<&str>) {
    match memchr::memchr(separator, text.as_bytes()) {
        Some(position) => (&text[..position], Some(&text[position + 1..])),
        None => (text, None),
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
    let host = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &[u8]| {
        let is_allowed = |&byte: &u8| byte.is_ascii_alphanumeric() || byte == b'-';
        !label.is_empty()
            && !label.starts_with(b"-")
            && !label.ends_with(b"-")
            && label.iter().all(is_allowed)
    };
    let ends_in_word = host
        .rsplit_once('.')
        .is_none_or(|(_, last)| last.starts_with(|first: char| first.is_ascii_alphabetic()));
    host.as_bytes().split(|&byte| byte == b'.').all(is_label) && ends_in_word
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
