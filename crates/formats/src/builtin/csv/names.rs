//! Matching a file's header to known columns, though it spells `order_id` as `Order ID`.

use std::collections::HashMap;

/// For each of the `known` names, its position in `header`. One that differs only by case comes
/// before a looser match.
pub(super) fn positions<'a>(
    header: &[String],
    known: impl Iterator<Item = &'a str> + Clone,
) -> Vec<Option<usize>> {
    let mut free: HashMap<String, usize> = header
        .iter()
        .map(|name| name.to_lowercase())
        .zip(0..)
        .collect();
    let mut found: Vec<Option<usize>> = known
        .clone()
        .map(|name| free.remove(&name.to_lowercase()))
        .collect();
    let mut left = Vec::from_iter(free.into_values());
    left.sort_unstable();
    let mut free: HashMap<String, usize> = left
        .into_iter()
        .rev()
        .map(|at| (letters(&header[at]), at))
        .collect();
    for (position, name) in found
        .iter_mut()
        .zip(known)
        .filter(|(position, _)| position.is_none())
    {
        *position = free.remove(&letters(name));
    }
    found
}

/// Without what only parts words. The hyphen of `t-1` and the underscore of `1_2` mean more.
fn letters(name: &str) -> String {
    let name: Vec<char> = name.to_lowercase().chars().collect();
    let parts_words = |at: usize| match name.get(at.wrapping_sub(1)..at + 2) {
        Some([before, ' ' | '_' | '-', after]) if after.is_alphabetic() => before.is_alphanumeric(),
        Some([before, ' ' | '_', after]) => before.is_alphabetic() && after.is_numeric(),
        _ => false,
    };
    (0..name.len())
        .filter(|&at| !parts_words(at))
        .map(|at| name[at])
        .collect()
}
