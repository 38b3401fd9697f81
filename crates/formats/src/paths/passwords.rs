//! Finding a database's password in its URL, and in a statement or a message that holds one.
//!
//! People type a password as it is, with any `@`, `/` or `?` that it has. So the login of a URL reaches to
//! its last `@`, but for those in the query.

use std::{borrow::Cow, ops::Range};

/// The longest URL that is looked at closely. All of a longer one counts as a password.
const MAX_URL_BYTES: usize = 1 << 20;
/// How many of the `?` in a URL are tried as the start of its query.
const MAX_QUERY_STARTS: usize = 16;

const QUOTES: [char; 3] = ['\'', '"', '`'];

/// What follows the `://` of a database's URL, as its `user:password`, which may be empty, and the rest.
pub fn split_login(address: &str) -> (&str, &str) {
    let starts_query = |&mark: &usize| {
        let place = address[..mark].rsplit('@').next().unwrap_or_default();
        let login = &address[..mark - place.len()];
        // `name:123?a=b` may as well be the start of a login.
        let is_in_doubt = place.contains(':') && !place.contains('/') && !login.contains(':');
        has_valid_port(place)
            && parameter_name(&address[mark + 1..])
                .is_some_and(|name| !is_in_doubt || is_usual_parameter(name))
    };
    let marks = address.match_indices('?').map(|(mark, _)| mark);
    let query = marks.take(MAX_QUERY_STARTS).find(starts_query);
    match address[..query.unwrap_or(address.len())].rfind('@') {
        Some(at) => (&address[..at], &address[at + 1..]),
        None => ("", address),
    }
}

/// Whether `place`, which is a host and what follows it, has no port or one that is a number.
pub(super) fn has_valid_port(place: &str) -> bool {
    let authority = place.split(['/', '?']).next().unwrap_or_default();
    authority.split(',').all(|host| {
        let after_brackets = host.rsplit(']').next().unwrap_or_default();
        after_brackets
            .split_once(':')
            .is_none_or(|(_, port)| port.parse::<u16>().is_ok())
    })
}

/// The name with which `text` starts, if a `=` follows it.
fn parameter_name(text: &str) -> Option<&str> {
    let length = text.find(|next: char| !next.is_ascii_alphabetic() && next != '_')?;
    (length > 0 && text[length..].starts_with('=')).then(|| &text[..length])
}

fn is_usual_parameter(name: &str) -> bool {
    let starts = ["table", "query", "db", "user", "pass", "ssl", "options"];
    starts.iter().any(|start| name.starts_with(start))
}

/// Whether `text` holds a password for PostgreSQL, in a URL or as an option beside one.
pub fn has_password(text: &str) -> bool {
    !passwords_in(text).is_empty()
}

/// `text` with a `*` for each character of a password for PostgreSQL, so that all else keeps its line and
/// its column.
pub fn without_passwords(text: &str) -> Cow<'_, str> {
    let mut passwords = passwords_in(text);
    if passwords.is_empty() {
        return text.into();
    }
    passwords.sort_by_key(|password| password.start);

    let mut masked = String::with_capacity(text.len());
    let mut done = 0;
    for password in passwords {
        let start = password.start.max(done);
        masked += &text[done..start];
        done = password.end.max(start);
        let stars = text[start..done].chars();
        masked.extend(stars.map(|hidden| if hidden == '\n' { hidden } else { '*' }));
    }
    masked += &text[done..];
    masked.into()
}

/// Where the passwords in `text` are.
fn passwords_in(text: &str) -> Vec<Range<usize>> {
    let lower = text.to_ascii_lowercase();
    let mut passwords = Vec::new();
    let mut has_url = false;
    let mut done = 0;
    for (mark, _) in lower.match_indices("://") {
        let before = &lower[..mark];
        let before = before.strip_suffix("ql").unwrap_or(before);
        let Some(before) = before.strip_suffix("postgres").filter(|_| mark >= done) else {
            continue;
        };
        has_url = true;
        let before = before.strip_suffix("jdbc:").unwrap_or(before);
        let quote = before
            .chars()
            .next_back()
            .filter(|last| QUOTES.contains(last));
        let start = mark + "://".len();
        done = start + url_length(&lower[start..], quote);
        for password in passwords_in_url(&lower[start..done]) {
            passwords.push(start + password.start..start + password.end);
        }
    }
    if has_url {
        passwords.extend(password_options(&lower));
    }
    passwords.retain(|password| !password.is_empty());
    passwords
}

/// How much of `text`, which follows a `://`, belongs to the URL, before which stands any `quote`.
fn url_length(text: &str, quote: Option<char>) -> usize {
    let end_from = |start: usize| {
        let length = match quote {
            Some(quote) => quoted_length(&text[start..], quote),
            None => text[start..].find(char::is_whitespace),
        };
        length.map_or(text.len(), |length| start + length)
    };
    let end = end_from(0);
    if has_valid_port(split_login(&text[..end]).1) {
        return end;
    }
    // A space or a quote in the password has ended it too early.
    match text[end..].find(['@', '\n']) {
        Some(at) if text[end + at..].starts_with('@') => end_from(end + at),
        _ => end,
    }
}

/// The length of `text` before its closing `quote`. One that is escaped, doubled or within a word is none.
fn quoted_length(text: &str, quote: char) -> Option<usize> {
    let mut characters = text.char_indices().peekable();
    while let Some((position, character)) = characters.next() {
        let next = characters.peek().map(|&(_, next)| next);
        if character == '\\' || (character == quote && next == Some(quote)) {
            characters.next();
        } else if character == quote && !next.is_some_and(char::is_alphanumeric) {
            return Some(position);
        }
    }
    None
}

/// Where the passwords are in `address`, which is what follows a URL's `://`, in lower case.
fn passwords_in_url(address: &str) -> Vec<Range<usize>> {
    let mut passwords = Vec::new();
    if address.len() > MAX_URL_BYTES {
        passwords.push(0..address.len());
        return passwords;
    }
    let (login, place) = split_login(address);
    let place_start = address.len() - place.len();
    if let Some(colon) = login.find(':') {
        passwords.push(colon + 1..login.len());
    }
    // This is a login whose host is missing or cut off.
    if login.is_empty()
        && !has_valid_port(place.trim_end_matches([':', ',', ';', ')', '.']))
        && let Some(colon) = place.find(':')
    {
        passwords.push(place_start + colon + 1..address.len());
    }
    // What follows a `&` may be more of the password.
    for key in ["?password=", "&password=", "sslpassword="] {
        if let Some(start) = place.find(key) {
            passwords.push(place_start + start + key.len()..address.len());
        }
    }
    passwords
}

/// Where the values of options called `password` are in `text`, which is in lower case. SQL spells one as
/// `password => 'a'`, `password = 'a'`, `password 'a'` or `'password' 'a'`, and a plan as `"password": "a"`.
fn password_options(text: &str) -> Vec<Range<usize>> {
    let mut values = Vec::new();
    let mut done = 0;
    for (start, key) in text.match_indices("password") {
        let mut before = &text[..start];
        let mut after = &text[start + key.len()..];
        if let Some(unquoted) = before.strip_suffix(QUOTES) {
            before = unquoted;
            after = after.strip_prefix(QUOTES).unwrap_or(after);
        }
        if start < done || !before.trim_end().ends_with([',', '(', '{']) {
            continue;
        }
        let after = after
            .trim_start()
            .trim_start_matches(['=', '>', ':'])
            .trim_start();
        if let Some(quote) = after.chars().next().filter(|first| QUOTES.contains(first)) {
            let value = &after[1..];
            let start = text.len() - value.len();
            done = start + quoted_length(value, quote).unwrap_or(value.len());
            values.push(start..done);
        }
    }
    values
}
