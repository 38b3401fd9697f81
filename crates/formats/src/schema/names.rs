//! Matching a file's header to known columns, though it spells `order_id` as `Order ID`.

use std::collections::HashMap;

/// For each of the `known` names, its position in `header`. A name that differs only by case is
/// matched before one that differs in how it separates words, as `Order ID` does from `order_id`.
pub fn match_names<'a>(
    header: &[String],
    known: impl Iterator<Item = &'a str> + Clone,
) -> Vec<Option<usize>> {
    let mut by_lowercase: HashMap<String, usize> = header
        .iter()
        .map(|name| name.to_lowercase())
        .zip(0..)
        .collect();
    let mut positions = Vec::new();
    for name in known.clone() {
        positions.push(by_lowercase.remove(&name.to_lowercase()));
    }

    // In reverse, so that the first of several columns with the same loose name stays in the map.
    let mut unmatched = Vec::from_iter(by_lowercase.into_values());
    unmatched.sort_unstable();
    let mut by_loose_name: HashMap<String, usize> = unmatched
        .into_iter()
        .rev()
        .map(|position| (loose_name(&header[position]), position))
        .collect();
    for (position, name) in positions.iter_mut().zip(known) {
        if position.is_none() {
            *position = by_loose_name.remove(&loose_name(name));
        }
    }
    positions
}

/// `name` in lower case, without the characters that only separate its words. The hyphen of `t-1`
/// and the underscore of `1_2` mean more, and stay.
fn loose_name(name: &str) -> String {
    let name: Vec<char> = name.to_lowercase().chars().collect();
    let separates_words = |at: usize| match name.get(at.wrapping_sub(1)..at + 2) {
        Some([before, ' ' | '_' | '-', after]) if after.is_alphabetic() => before.is_alphanumeric(),
        Some([before, ' ' | '_', after]) => before.is_alphabetic() && after.is_numeric(),
        _ => false,
    };
    (0..name.len())
        .filter(|&at| !separates_words(at))
        .map(|at| name[at])
        .collect()
}
