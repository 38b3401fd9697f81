//! A value whose type only its sender knows, with the function that reads it.

use fatwood_formats::internal::Function;
use fatwood_shuffle::{
    Codec,
    internal::{decode_value, encode_value},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::Result;

/// An encoded value that opens as an `O`, which is usually a trait object.
#[derive(Serialize, Deserialize)]
#[serde(bound = "O: 'static")]
pub struct Sealed<O> {
    open: Function<Open<O>>,
    codec: Codec,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

type Open<O> = fn(&[u8], Codec) -> Result<O>;

/// A type whose values can be [`Sealed`], and then open as an `O`.
pub trait Unseal<O>: Serialize + DeserializeOwned {
    /// Turns the decoded value into what the receiver wants.
    fn unseal(self) -> Result<O>;
}

impl<O> Sealed<O> {
    /// Encodes `value`.
    pub fn new<V: Unseal<O>>(value: &V, codec: Codec) -> Result<Self> {
        let open: Open<O> = |bytes, codec| decode_value::<V>(bytes, codec)?.unseal();
        Ok(Self {
            open: Function(open),
            codec,
            bytes: encode_value(value, codec)?,
        })
    }

    /// Decodes the value.
    pub fn open(&self) -> Result<O> {
        let Function(open) = self.open;
        open(&self.bytes, self.codec)
    }
}
