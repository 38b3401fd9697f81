//! Keeping the credentials in a URL out of messages, plans and rows.

use std::borrow::Cow;

use super::passwords::{has_valid_port, split_login};

/// A query with a parameter whose name holds one of these is taken to grant access.
const SECRET_WORDS: [&str; 10] = [
    "sig",
    "token",
    "key",
    "secret",
    "credential",
    "auth",
    "password",
    "hmac",
    "policy",
    "jwt",
];

const STORE_SCHEMES: [&str; 8] = ["s3", "s3a", "gs", "gcs", "az", "azure", "abfs", "abfss"];

/// `path` as it may be shown. The address of a web server or a database loses its user and password, and
/// a query that grants access.
pub fn shown(path: &str) -> Cow<'_, str> {
    let Some((scheme, rest)) = super::url(path) else {
        return path.into();
    };
    // In a store's URL, an `@` follows the name of a container, and a `?` is a pattern.
    if STORE_SCHEMES.contains(&scheme.as_str()) {
        return path.into();
    }
    let start = &path[..path.len() - rest.len()];
    let has_login = split_login(rest)
        .0
        .split(['/', '?'])
        .next()
        .is_some_and(|start| start.contains(':'));
    let rest = if !super::is_web(path) && (has_login || scheme.contains("postgres")) {
        match split_login(rest) {
            // This is a login whose host is missing.
            ("", place) if !has_valid_port(place) => place.split(':').next().unwrap_or_default(),
            (_, place) => place,
        }
    } else {
        let authority = rest.split(['/', '?']).next().unwrap_or_default();
        &rest[authority.rfind('@').map_or(0, |at| at + 1)..]
    };
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut address = format!("{start}{address}");

    let is_secret = |parameter: &str| {
        let name = parameter
            .split('=')
            .next()
            .unwrap_or_default()
            .to_lowercase();
        SECRET_WORDS.iter().any(|word| name.contains(word))
    };
    if !query.is_empty() && !query.split('&').any(is_secret) {
        address = format!("{address}?{query}");
    }
    address.into()
}

/// A library's `message`, with each web address in it as it may be [`shown`].
#[cfg(feature = "remote")]
pub(crate) fn shown_in(message: &str) -> String {
    let shown_word = |word: &str| match word.find("http://").or_else(|| word.find("https://")) {
        Some(start) => format!("{}{}", &word[..start], shown(&word[start..])),
        None => word.to_owned(),
    };
    message
        .split(' ')
        .map(shown_word)
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_grants_access_is_hidden() {
        for (path, expected) in [
            (
                "https://b.s3.amazonaws.com/a.csv?X-Amz-Date=1&X-Amz-Signature=abc",
                "https://b.s3.amazonaws.com/a.csv",
            ),
            (
                "https://a.blob.core.windows.net/c/a.csv?sv=2024&sig=abc",
                "https://a.blob.core.windows.net/c/a.csv",
            ),
            (
                "http://ann:p@ss@host/a@b.csv?id=1",
                "http://host/a@b.csv?id=1",
            ),
            (
                "abfss://box@account.dfs.core.windows.net/a",
                "abfss://box@account.dfs.core.windows.net/a",
            ),
            ("data/a?sig=1.csv", "data/a?sig=1.csv"),
        ] {
            assert_eq!(shown(path), expected);
        }
    }
}
