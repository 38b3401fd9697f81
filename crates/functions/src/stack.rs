//! Recursion as deep as a query nests.

/// Runs `work` on a large stack, since parsers and optimisers recurse as deep as the query nests.
/// Untouched pages of the stack cost nothing.
pub fn with_deep_stack<R>(work: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(128 << 20, 256 << 20, work)
}

/// Runs one level of a recursion, on a new piece of stack if this one is nearly used up.
#[inline]
pub fn with_room<R>(work: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(512 << 10, 8 << 20, work)
}

/// For `#[serde(with)]` on the children of a tree that may be deep.
pub mod children {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::with_room;

    pub fn serialize<T: Serialize, S: Serializer>(
        children: &T,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        with_room(|| children.serialize(serializer))
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        with_room(|| T::deserialize(deserializer))
    }
}
