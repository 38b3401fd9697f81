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

/// `path` as it may be shown. A web address loses its user and password, and a query that grants
/// access.
pub fn shown(path: &str) -> Cow<'_, str> {
    if !super::is_web(path) {
        return path.into();
    }
    let (address, query) = path.split_once('?').unwrap_or((path, ""));

    let mut address = address.to_owned();
    let host_start = address.find("://").map_or(0, |scheme_end| scheme_end + 3);
    let authority = address[host_start..].split('/').next().unwrap_or_default();
    if let Some(user_end) = authority.rfind('@') {
        address.replace_range(host_start..=host_start + user_end, "");
    }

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
