//! A connection URL, in libpq's form: `postgres://user:password@host:port/database?name=value&…`.

use fatwood_formats::{Error, Result, internal::split_login};
use percent_encoding::percent_decode_str;

/// What a URL says, as the options that say the same.
pub(super) struct Address {
    /// The keys and values, of which a later one overrides an earlier one.
    pub parameters: Vec<(String, String)>,
}

impl Address {
    /// Takes `url` apart. An error quotes nothing that could be a piece of a mistyped password.
    pub fn parse(url: &str, is_known: &dyn Fn(&str) -> bool) -> Result<Self> {
        let Some((_, rest)) = url.split_once("://") else {
            return Err(Error::refused(
                "give a URL such as postgres://user@host/database?table=orders",
            ));
        };
        let (login, rest) = split_login(rest);
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (host, port) = split_port(authority)?;

        let mut parameters = Vec::new();
        for (key, value) in [
            ("user", user),
            ("password", password),
            ("host", host),
            ("port", port),
            ("dbname", database),
        ] {
            if !value.is_empty() {
                parameters.push((key.to_owned(), decoded(value, key)?));
            }
        }

        let has_password = query.to_lowercase().contains("password=");
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (key, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let key = key.to_lowercase();
            if is_known(&key) {
                let value = decoded(value, &key)?;
                parameters.push((key, value));
            } else if has_password {
                return Err(Error::refused(
                    "the URL has an unknown parameter; in a value, write & as %26",
                ));
            } else {
                return Err(Error::refused(format!(
                    "the URL has the unknown parameter '{key}'; in a value, write & as %26"
                )));
            }
        }
        Ok(Self { parameters })
    }
}

/// The host and the port in `authority`, either of which may be empty.
fn split_port(authority: &str) -> Result<(&str, &str)> {
    if authority.contains(',') {
        return Err(Error::refused(
            "name one host, since all tasks must reach the same server",
        ));
    }
    let (host, port) = match authority
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(']'))
    {
        Some((host, rest)) => (host, rest.strip_prefix(':').unwrap_or(rest)),
        None => authority.split_once(':').unwrap_or((authority, "")),
    };
    if !port.is_empty() && port.parse::<u16>().is_err() {
        return Err(Error::refused("the URL's port is no number up to 65535"));
    }
    Ok((host, port))
}

fn decoded(value: &str, key: &str) -> Result<String> {
    match percent_decode_str(value).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err(Error::refused(format!(
            "the URL's {key} is not UTF-8 once it is decoded; write % as %25"
        ))),
    }
}
