//! The messages of Spark Connect that fatwood uses, with those of their fields that it uses.
//! `python/tests/test_protocol.py` compares them with the descriptors in `pyspark`.
//!
//! A relation or an expression inside another message stays [`Encoded`] until it is needed. So decoding
//! never recurses far, however deep a plan is, and whoever walks a plan counts its depth.

#[macro_use]
mod declare;

pub(crate) mod catalog;
pub(crate) mod commands;
pub(crate) mod expressions;
pub(crate) mod relations;
pub(crate) mod service;
pub(crate) mod types;

use crate::error::{Result, invalid};

/// The bytes of a message that has not been decoded yet.
pub(crate) type Encoded = bytes::Bytes;

messages! {
    /// A message of which only its presence matters.
    Empty {}
}

/// Decodes a message, but for the relations and expressions in it.
pub(crate) fn decode<M: prost::Message + Default>(bytes: &Encoded) -> Result<M> {
    M::decode(bytes.clone()).map_err(|cause| invalid(format!("the request is malformed: {cause}")))
}

/// The value of a field that a message must have.
pub(crate) fn required<T>(field: Option<T>, what: &str) -> Result<T> {
    field.ok_or_else(|| {
        invalid(format!(
            "the request lacks {what}, or has one of an unknown kind"
        ))
    })
}
