//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

/// The password on the first line of the file at `path` that matches the host, port, database and user
/// that are `wanted`. As in libpq, a file that others may use is ignored.
pub(super) fn find(path: &Path, wanted: [&str; 4]) -> Option<String> {
    let metadata = fs::metadata(path).ok()?;
    if !metadata.is_file() || metadata.permissions().mode() & 0o077 != 0 {
        return None;
    }
    let content = fs::read(path).ok()?;
    String::from_utf8_lossy(&content)
        .lines()
        .filter(|line| !line.starts_with('#'))
        .find_map(|line| password_on(line, wanted))
}

fn password_on(mut line: &str, wanted: [&str; 4]) -> Option<String> {
    for value in wanted {
        if let Some(rest) = line.strip_prefix("*:") {
            line = rest;
            continue;
        }
        let (field, rest) = first_field(line);
        if field != value {
            return None;
        }
        line = rest?;
    }
    Some(first_field(line).0)
}

/// The first field of `line` without its backslashes, and what follows its colon if it has one.
fn first_field(line: &str) -> (String, Option<&str>) {
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    (field, None)
}
