//! The ways to join that a hint or a setting can ask for.

use std::fmt;

/// How the two sides of a join meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    Broadcast,
    ShuffledHash,
    SortMerge,
}

impl Strategy {
    /// The strategy that a hint of this name, in lower case, asks for.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "broadcast" | "broadcastjoin" | "mapjoin" => Self::Broadcast,
            "shuffle_hash" => Self::ShuffledHash,
            "merge" | "shuffle_merge" | "mergejoin" => Self::SortMerge,
            _ => return None,
        })
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Broadcast => "broadcast",
            Self::ShuffledHash => "shuffled hash",
            Self::SortMerge => "sort-merge",
        })
    }
}
