//! The ways to join that a hint or a setting can ask for.

use std::fmt;

/// How the two sides of a join meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    Broadcast,
    ShuffledHash,
}

impl Strategy {
    /// The strategy that a hint of this name, in lower case, asks for.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "broadcast" | "broadcastjoin" | "mapjoin" => Self::Broadcast,
            // Spark sorts and merges so that a join can spill. Our hash join spills by itself.
            "shuffle_hash" | "merge" | "shuffle_merge" | "mergejoin" => Self::ShuffledHash,
            _ => return None,
        })
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Broadcast => "broadcast",
            Self::ShuffledHash => "shuffled hash",
        })
    }
}
