//! Keeping the credentials in a URL out of messages, plans and rows.

use std::borrow::Cow;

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
    let authority_end = if super::is_web(path) {
        rest.find(['/', '?'])
    } else {
        // People type a database's password as it is, with any `/` or `?` that it has.
        rest.find('@')
            .filter(|&at| has_password(&rest[..at]))
            .map(|at| {
                rest[at..]
                    .find(['/', '?'])
                    .map_or(rest.len(), |end| at + end)
            })
            .or_else(|| rest.find(['/', '?']))
    };
    let authority = &rest[..authority_end.unwrap_or(rest.len())];
    let rest = &rest[authority.rfind('@').map_or(0, |at| at + 1)..];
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

/// Whether `text`, which stands before a URL's first `@`, is a user and a password, and no host with its
/// port and path.
fn has_password(text: &str) -> bool {
    text.split_once(':').is_some_and(|(user, after)| {
        let port = after.split(['/', '?']).next().unwrap_or_default();
        let is_port = port.len() < after.len() && port.parse::<u16>().is_ok();
        !user.contains(['/', '?']) && !is_port
    })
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
