//! `parse_url`, by the rules of Java's `URI`. A part is given as it is written, with its case and
//! its escapes.

use std::{net::Ipv4Addr, sync::LazyLock};

use regex::Regex;

use super::Invocation;
use crate::{Result, semantics::Typed, types::canonical::STRING};

/// The scheme, the authority, the path, the query and the fragment.
static PARTS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:([^:/?#]*):)?(?://([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#([^#]*))?$")
        .expect("it is valid")
});

#[derive(Default)]
struct Url<'a> {
    scheme: Option<&'a str>,
    authority: Option<&'a str>,
    path: Option<&'a str>,
    query: Option<&'a str>,
    fragment: Option<&'a str>,
}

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
        Self::checked(text).ok_or_else(|| format!("'{text}' is not a valid URL"))
    }

    fn checked(text: &'a str) -> Option<Self> {
        let is_forbidden =
            |own: char| own.is_control() || own.is_whitespace() || r#""<>\^`{|}"#.contains(own);
        let is_escape =
            |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        if text.contains(is_forbidden) || !text.split('%').skip(1).all(is_escape) {
            return None;
        }
        let found = PARTS.captures(text)?;
        let [scheme, authority, path, query, fragment] =
            [1, 2, 3, 4, 5].map(|part| found.get(part).map(|own| own.as_str()));
        if let Some(scheme) = scheme {
            let is_in_scheme = |own: char| own.is_ascii_alphanumeric() || "+-.".contains(own);
            if !scheme.starts_with(|first: char| first.is_ascii_alphabetic())
                || !scheme.chars().all(is_in_scheme)
            {
                return None;
            }
            // One such as `mailto:ann@example.com` has no other parts.
            if authority.is_none() && !path?.starts_with('/') {
                let is_empty = path == Some("") && query.is_none();
                return (!is_empty).then_some(Self {
                    scheme: Some(scheme),
                    fragment,
                    ..Self::default()
                });
            }
        }
        if path?.contains(['[', ']'])
            || text.ends_with("//") && authority == Some("") && path == Some("")
        {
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

    fn part(&self, name: &str) -> Option<String> {
        let part = match name {
            "PROTOCOL" => self.scheme,
            "AUTHORITY" => self.authority,
            "USERINFO" => self.user_and_host()?.0,
            "HOST" => Some(self.user_and_host()?.1),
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

    fn parameter(&self, key: &str) -> Option<String> {
        self.query?
            .split('&')
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
            .map(str::to_owned)
    }

    /// `None` if the authority names no server, as when its host has an underscore.
    fn user_and_host(&self) -> Option<(Option<&'a str>, &'a str)> {
        let authority = self.authority?;
        let (user, server) = authority
            .split_once('@')
            .map_or((None, authority), |(user, server)| (Some(user), server));
        let host = match server.rsplit_once(':') {
            Some((host, port)) if port.bytes().all(|digit| digit.is_ascii_digit()) => host,
            _ => server,
        };
        let is_address =
            host.parse::<Ipv4Addr>().is_ok() || (host.starts_with('[') && host.ends_with(']'));
        (is_address || is_host_name(host)).then_some((user, host))
    }
}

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
