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
#[serde(bound = "")]
pub struct Sealed<O> {
    open: Function<Open<O>>,
    codec: Codec,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

type Open<O> = fn(&[u8], Codec) -> Result<O>;

/// What a [`Sealed`] value becomes once it is decoded.
pub trait Unseal<O>: Serialize + DeserializeOwned {
    /// What it opens as.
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

    /// Decodes it.
    pub fn open(&self) -> Result<O> {
        self.open.0(&self.bytes, self.codec)
    }
}
