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
pub(crate) struct Sealed<O> {
    open: Function<Open<O>>,
    codec: Codec,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

type Open<O> = fn(&[u8], Codec) -> Result<O>;

/// What a [`Sealed`] value becomes once it is decoded.
pub(crate) trait Unseal<O>: Serialize + DeserializeOwned {
    fn unseal(self) -> Result<O>;
}

impl<O> Sealed<O> {
    pub fn new<V: Unseal<O>>(value: &V, codec: Codec) -> Result<Self> {
        let open: Open<O> = |bytes, codec| decode_value::<V>(bytes, codec)?.unseal();
        Ok(Self { open: Function(open), codec, bytes: encode_value(value, codec)? })
    }

    pub fn open(&self) -> Result<O> {
        self.open.0(&self.bytes, self.codec)
    }
}
