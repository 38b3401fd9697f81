//! `~` at the start of a path, which no shell has replaced inside a statement.

/// `path`, with the user's home folder in the place of a `~` before its first slash.
pub fn at_home(path: &str) -> String {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => format!("{}/{rest}", home.display()),
        _ => path.to_owned(),
    }
}
