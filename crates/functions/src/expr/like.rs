//! `LIKE` with several `%`, as a search for one piece of text after another. Arrow's kernel would
//! compile a regular expression for each batch.

use arrow::{array::ArrayRef, datatypes::DataType};
use datafusion_common::Result;
use memchr::memmem::Finder;

use crate::semantics::{Call, Kernel};

/// The kernel that tells whether a text matches `pattern`. `None` unless that has a `%`, and no other
/// character with a meaning.
pub(super) fn kernel(pattern: &str, is_negated: bool) -> Option<Kernel> {
    let is_plain = pattern.contains('%') && !pattern.contains(['_', '\\']);
    is_plain.then(|| {
        Kernel::with(
            "like",
            DataType::Boolean,
            (pattern.to_owned(), is_negated),
            run,
        )
    })
}

fn run((pattern, is_negated): &(String, bool), call: &Call) -> Result<ArrayRef> {
    let pieces: Vec<&str> = pattern.split('%').collect();
    let [first, middle @ .., last] = &pieces[..] else {
        unreachable!("the pattern has a %")
    };
    let middle: Vec<Finder> = middle.iter().map(Finder::new).collect();
    let matches = |text: &str| {
        let mut rest = text.as_bytes();
        // Most patterns start or end with a `%`, and comparing nothing would still cost a call.
        if !first.is_empty() {
            rest = rest.strip_prefix(first.as_bytes())?;
        }
        if !last.is_empty() {
            rest = rest.strip_suffix(last.as_bytes())?;
        }
        for piece in &middle {
            rest = &rest[piece.find(rest)? + piece.needle().len()..];
        }
        Some(())
    };
    call.each(|text: &str| matches(text).is_some() != *is_negated)
}
