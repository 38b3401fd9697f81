//! A short notation for messages, from which `prost` derives their encoding.
//!
//! ```text
//! Limit { input: encoded Relation = 1, limit: int32 = 2, }
//! ```
//!
//! A field's kind is one of Protocol Buffers' scalar types, `message NAME` or `encoded NAME`, perhaps
//! after `optional` or `repeated`, or else `map` for one from text to text. A last line
//! `one of FIELD: ENUM { Variant(kind) = tag, … }` declares fields of which at most one is set.

/// The Rust type of a scalar field.
macro_rules! scalar {
    (bool) => { bool };
    (double) => { f64 };
    (float) => { f32 };
    (int32) => { i32 };
    (int64) => { i64 };
    (string) => { String };
    (bytes) => { Vec<u8> };
}

/// Declares a struct for each message.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($fields:tt)* })*) => {
        $(fields! { [$(#[$doc])* $name] [] $($fields)* })*
    };
}

/// Moves a message's fields one by one into the second list, and declares the struct after the last.
macro_rules! fields {
    ([$(#[$doc:meta])* $name:ident] [$($done:tt)*]) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name { $($done)* }
    };
    ($head:tt [$($done:tt)*] one of $field:ident: $kinds:ident {
        $($variant:ident($($kind:ident)+) = $tag:tt,)*
    }) => {
        variants! { $kinds [] $($variant($($kind)+) = $tag,)* }
        fields! { $head [$($done)* #[prost(oneof($kinds), tags($($tag),*))] pub $field: Option<$kinds>,] }
    };
    ($head:tt [$($done:tt)*] $field:ident: encoded $of:ident = $tag:tt, $($rest:tt)*) => {
        fields! { $head [$($done)* #[prost(bytes = "bytes", tag = $tag)] pub $field: bytes::Bytes,] $($rest)* }
    };
    ($head:tt [$($done:tt)*] $field:ident: repeated encoded $of:ident = $tag:tt, $($rest:tt)*) => {
        fields! { $head [$($done)* #[prost(bytes = "bytes", repeated, tag = $tag)] pub $field: Vec<bytes::Bytes>,] $($rest)* }
    };
    ($head:tt [$($done:tt)*] $field:ident: message $of:ident = $tag:tt, $($rest:tt)*) => {
        fields! { $head [$($done)* #[prost(message, optional, boxed, tag = $tag)] pub $field: Option<Box<$of>>,] $($rest)* }
    };
    ($head:tt [$($done:tt)*] $field:ident: repeated message $of:ident = $tag:tt, $($rest:tt)*) => {
        fields! { $head [$($done)* #[prost(message, repeated, tag = $tag)] pub $field: Vec<$of>,] $($rest)* }
    };
    ($head:tt [$($done:tt)*] $field:ident: map = $tag:tt, $($rest:tt)*) => {
        fields! { $head [$($done)* #[prost(btree_map = "string, string", tag = $tag)] pub $field: std::collections::BTreeMap<String, String>,] $($rest)* }
    };
    ($head:tt [$($done:tt)*] $field:ident: optional $kind:tt = $tag:tt, $($rest:tt)*) => {
        fields! { $head [$($done)* #[prost($kind, optional, tag = $tag)] pub $field: Option<scalar!($kind)>,] $($rest)* }
    };
    ($head:tt [$($done:tt)*] $field:ident: repeated $kind:tt = $tag:tt, $($rest:tt)*) => {
        fields! { $head [$($done)* #[prost($kind, repeated, tag = $tag)] pub $field: Vec<scalar!($kind)>,] $($rest)* }
    };
    ($head:tt [$($done:tt)*] $field:ident: $kind:tt = $tag:tt, $($rest:tt)*) => {
        fields! { $head [$($done)* #[prost($kind, tag = $tag)] pub $field: scalar!($kind),] $($rest)* }
    };
}

/// Does the same for the variants of a `one of`.
macro_rules! variants {
    ($name:ident [$($done:tt)*]) => {
        #[derive(Clone, PartialEq, prost::Oneof)]
        #[allow(clippy::enum_variant_names, reason = "they are the protocol's")]
        pub enum $name { $($done)* }
    };
    ($name:ident [$($done:tt)*] $variant:ident(encoded $of:ident) = $tag:tt, $($rest:tt)*) => {
        variants! { $name [$($done)* #[prost(bytes, tag = $tag)] $variant(bytes::Bytes),] $($rest)* }
    };
    ($name:ident [$($done:tt)*] $variant:ident(message $of:ident) = $tag:tt, $($rest:tt)*) => {
        variants! { $name [$($done)* #[prost(message, tag = $tag)] $variant($of),] $($rest)* }
    };
    ($name:ident [$($done:tt)*] $variant:ident($kind:tt) = $tag:tt, $($rest:tt)*) => {
        variants! { $name [$($done)* #[prost($kind, tag = $tag)] $variant(scalar!($kind)),] $($rest)* }
    };
}
