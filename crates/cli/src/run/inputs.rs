//! Opening inputs, and the verbs that bring in others.

use std::path::Path;

use fatwood_core::Files;
use fatwood_sql::{DataFrame, Join as How, Session, functions::expr};

use super::{
    Rows,
    lists::{self, is_same, named, unquoted},
    refuse,
    rows::{MARK, PLACE},
    verbs::{Join, Kind},
};

/// One after another. Neighbouring files with one extension are one input, as a glob's are.
pub fn open_all(session: &Session, inputs: &[String]) -> Rows {
    let formats = session.context().formats();
    let tables = session.table_names()?;
    // As in SQL, a table hides a file of its name, which `./NAME` still reaches.
    let is_table = |name: &str| tables.iter().any(|known| is_same(known, name));
    let kind = |path: &str| {
        (!is_table(path) && Path::new(path).is_file()).then(|| {
            formats
                .input_for(path)
                .map(|format| format.about().name.clone())
        })
    };
    let mut groups = inputs
        .chunk_by(|a, b| kind(a).is_some() && kind(a) == kind(b))
        .map(|group| match group {
            [name] if is_table(name) => session.table(name),
            _ => session.load_one(
                group[1..]
                    .iter()
                    .fold(Files::new(&group[0]), |files, path| files.and(path)),
            ),
        });
    let first = groups.next().expect("there is an input")?;
    groups.try_fold(first, |rows, more| rows.followed_by(&more?))
}

/// In the order of our rows, and then of theirs. Their columns whose names we have get `_2`.
pub fn join(
    rows: &DataFrame,
    Join {
        input,
        keys,
        on,
        kind,
    }: &Join,
) -> Rows {
    let other = open_all(rows.session(), std::slice::from_ref(input))?;
    let ours = rows.columns()?;
    let theirs = other.columns()?;
    let is_shared = |name: &String| {
        [&ours, &theirs]
            .iter()
            .all(|side| side.iter().any(|own| is_same(own, name)))
    };
    let (keys, on) = match on {
        Some(names) if lists::names(&[names]).iter().all(is_shared) => {
            (lists::items(&[names]), None)
        }
        _ => (lists::items(keys), on.as_ref()),
    };
    if *kind == Kind::Cross && (on.is_some() || !keys.is_empty()) {
        return refuse("a cross join takes no keys");
    } else if *kind != Kind::Cross && on.is_none() && keys.is_empty() {
        let shared: Vec<&str> = ours
            .iter()
            .filter(|name| is_shared(name))
            .map(String::as_str)
            .collect();
        let advice = if shared.is_empty() {
            "as OURS=THEIRS".into()
        } else {
            format!("such as {}", shared.join(","))
        };
        return refuse(format!(
            "after the input, name the columns that must be equal, {advice}"
        ));
    }
    let how = [
        How::Inner,
        How::Left,
        How::Right,
        How::Full,
        How::Semi,
        How::Anti,
        How::Inner,
    ][*kind as usize];
    let is_filter = matches!(how, How::Semi | How::Anti);
    let places: &[&str] = if is_filter { &[PLACE] } else { &[PLACE, MARK] };
    let left = rows.numbered(PLACE)?.alias("l")?;
    let right = other.numbered(MARK)?.alias("r")?;
    let joined = match on {
        _ if *kind == Kind::Cross => left.cross_join(&right)?,
        Some(condition) => left.join_on(&right, expr(condition), how)?,
        None if !is_filter && keys.iter().all(|key| lists::pair(key).is_none()) => {
            left.join(&right, lists::names(&keys), how)?
        }
        None => {
            let equal = |key: &String| {
                let (ours, theirs, _) = lists::pair(key).unwrap_or((key, key, false));
                left.col(&unquoted(ours)).eq(right.col(&unquoted(theirs)))
            };
            left.join_on(
                &right,
                keys.iter()
                    .map(equal)
                    .reduce(|a, b| a & b)
                    .expect("there is a key"),
                how,
            )?
        }
    };
    joined
        .sort(places.iter().map(|place| named(place).nulls_last()))?
        .drop(places)
}

pub fn query(rows: &DataFrame, text: &str) -> Rows {
    rows.create_or_replace_temp_view("input")?;
    match &rows.session().script(text)?[..] {
        [only] if only.has_rows() => only.run(),
        _ => refuse("it takes one query, such as SELECT * FROM input"),
    }
}
