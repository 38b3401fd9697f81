//! A constant, which travels as an Arrow stream of one value.

use arrow::{
    array::RecordBatch,
    buffer::Buffer,
    ipc::{reader::StreamDecoder, writer::StreamWriter},
};
use datafusion_common::{Result as Computed, ScalarValue, internal_datafusion_err};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

/// A value of any type that can be serialized.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Literal(pub ScalarValue);

impl Literal {
    fn encode(&self) -> Computed<Vec<u8>> {
        let column = ("", self.0.to_array()?, true);
        let batch = RecordBatch::try_from_iter_with_nullable([column])?;
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&batch)?;
        Ok(writer.into_inner()?)
    }

    fn decode(bytes: Vec<u8>) -> Computed<Self> {
        let batch = StreamDecoder::new()
            .decode(&mut Buffer::from_vec(bytes))?
            .ok_or_else(|| internal_datafusion_err!("a literal has no value"))?;
        ScalarValue::try_from_array(batch.column(0), 0).map(Self)
    }
}

impl Serialize for Literal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.encode().map_err(ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::decode(serde_bytes::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
