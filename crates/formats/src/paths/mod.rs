//! Paths and URLs as text: taking them apart, joining them, and showing them without credentials.
//! Nothing here touches storage.

mod passwords;
mod secrets;

use std::borrow::Cow;

pub use passwords::{has_password, split_login, without_passwords};
use percent_encoding::percent_decode_str;
pub use secrets::shown;
#[cfg(feature = "remote")]
pub(crate) use secrets::shown_in;

/// The scheme of a URL, and all after its `://`.
pub(crate) fn url(path: &str) -> Option<(String, &str)> {
    let (scheme, rest) = path
        .split_once("://")
        .filter(|(scheme, _)| !scheme.contains('/'))?;
    Some((scheme.to_lowercase(), rest))
}

/// The local path that a URL such as `file:///data/a.csv`, or Hadoop's `file:/data/a.csv`, names. Any
/// other path is left as it is.
///
/// `%20` and its kin are decoded, unless they stand in the name of a partition folder, which has such
/// escapes itself.
pub fn without_file_scheme(path: &str) -> Cow<'_, str> {
    let local = ["file://localhost/", "file:///", "file:/"]
        .into_iter()
        .find(|start| {
            path.get(..start.len())
                .is_some_and(|own| own.eq_ignore_ascii_case(start))
        })
        .map(|start| &path[start.len() - 1..])
        .filter(|local| !local.starts_with("//"));
    let Some(local) = local else {
        return path.into();
    };
    let decoded = |name| match str::contains(name, '=') {
        true => Cow::from(name),
        false => percent_decode_str(name).decode_utf8_lossy(),
    };
    local
        .split('/')
        .map(decoded)
        .collect::<Vec<_>>()
        .join("/")
        .into()
}

/// Whether the last name in `path` has this extension, which is given in lower case.
pub(crate) fn has_extension(path: &str, extension: &str) -> bool {
    let last = file_name(path).rsplit_once('.');
    last.is_some_and(|(_, own)| own.eq_ignore_ascii_case(extension))
}

pub(crate) fn is_remote(path: &str) -> bool {
    url(path).is_some()
}

/// Whether `path` is an HTTP or HTTPS URL. Such a URL names one file, and is never a pattern.
pub(crate) fn is_web(path: &str) -> bool {
    url(path).is_some_and(|(scheme, _)| scheme.starts_with("http"))
}

/// The last name in `path`, without the query or the fragment of a web address.
pub(crate) fn file_name(path: &str) -> &str {
    let path = if is_web(path) {
        path.split(['?', '#']).next().unwrap_or(path)
    } else {
        path
    };
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || folder.ends_with('/') {
        format!("{folder}{name}")
    } else {
        format!("{folder}/{name}")
    }
}

/// All of `path` before its last name, which is nothing for a bare name.
pub(crate) fn parent(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit_once('/') {
        Some(("", _)) => "/",
        Some((folder, _)) => folder,
        None => "",
    }
}

/// The part of `path` beneath `folder`.
pub(crate) fn beneath<'a>(folder: &str, path: &'a str) -> &'a str {
    path.strip_prefix(folder)
        .unwrap_or_default()
        .trim_start_matches('/')
}
