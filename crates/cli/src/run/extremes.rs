//! The least and the greatest value of a column.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, ArrowNumericType, AsArray, BinaryArray, BooleanArray, PrimitiveArray,
        RecordBatch, StringViewArray, downcast_primitive_array,
    },
    compute,
    datatypes::DataType,
    error::ArrowError,
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use fatwood_sql::Row;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

/// A batch of one column and two rows: the least value, and then the greatest.
#[derive(Clone)]
pub(super) struct Extremes(RecordBatch);

impl Extremes {
    /// The extremes of `values`, which are not nested, and of which at least one is not null.
    pub fn of(values: &dyn Array) -> Result<Self, ArrowError> {
        let pair: ArrayRef = downcast_primitive_array!(
            values => primitive_pair(values),
            DataType::Boolean => {
                let values = values.as_boolean();
                let pair = [compute::min_boolean(values), compute::max_boolean(values)];
                Arc::new(BooleanArray::from_iter(pair))
            }
            DataType::Utf8View => {
                let values = values.as_string_view();
                let pair = [compute::min_string_view(values), compute::max_string_view(values)];
                Arc::new(StringViewArray::from_iter(pair))
            }
            DataType::Binary => {
                let values = values.as_binary::<i32>();
                let pair = [compute::min_binary(values), compute::max_binary(values)];
                Arc::new(BinaryArray::from_iter(pair))
            }
            other => return Err(ArrowError::ComputeError(format!("{other} has no order")))
        );
        RecordBatch::try_from_iter([("extremes", pair)]).map(Self)
    }

    /// The extremes of the values behind both `self` and `other`.
    pub fn merge(&self, other: &Self) -> Result<Self, ArrowError> {
        Self::of(&compute::concat(&[self.0.column(0), other.0.column(0)])?)
    }

    /// The least value, as text.
    pub fn least(&self) -> Option<String> {
        self.text(0)
    }

    /// The greatest value, as text.
    pub fn greatest(&self) -> Option<String> {
        self.text(1)
    }

    fn text(&self, row: usize) -> Option<String> {
        let row = Row::from_batch(self.0.clone()).nth(row)?;
        row.text(0).expect("there is one column")
    }

    /// The batch as an Arrow stream, in which form it passes through a shuffle.
    fn encode(&self) -> Result<Vec<u8>, ArrowError> {
        let mut writer = StreamWriter::try_new(Vec::new(), self.0.schema_ref())?;
        writer.write(&self.0)?;
        writer.into_inner()
    }

    fn decode(bytes: &[u8]) -> Result<Self, ArrowError> {
        match StreamReader::try_new(bytes, None)?.next() {
            Some(batch) => batch.map(Self),
            None => Err(ArrowError::IpcError("the stream has no batch".into())),
        }
    }
}

/// The least and the greatest of `values`, with their scale or time zone. A NaN is the greatest.
fn primitive_pair<T: ArrowNumericType>(values: &PrimitiveArray<T>) -> ArrayRef {
    let pair = PrimitiveArray::<T>::from_iter([compute::min(values), compute::max(values)]);
    Arc::new(pair.with_data_type(values.data_type().clone()))
}

impl Serialize for Extremes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = self.encode().map_err(ser::Error::custom)?;
        bytes.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Extremes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Vec::<u8>::deserialize(deserializer)?;
        Self::decode(&bytes).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Decimal128Array, Float64Array};

    use super::*;

    #[test]
    fn extremes_merge_and_keep_their_type_when_encoded() {
        let decimals = Decimal128Array::from(vec![250, -5, 100]).with_precision_and_scale(5, 2);
        let texts = ["oak", "a name too long to be held inline", "pine"];
        let cases: [(ArrayRef, _); 3] = [
            (Arc::new(decimals.unwrap()), ["-0.05", "2.50"]),
            (
                Arc::new(Float64Array::from(vec![f64::NAN, 1.5, 2.0])),
                ["1.5", "NaN"],
            ),
            (
                Arc::new(StringViewArray::from_iter_values(texts)),
                [texts[1], "pine"],
            ),
        ];
        for (values, [least, greatest]) in cases {
            let first = Extremes::of(&values.slice(0, 1)).unwrap();
            let rest = Extremes::of(&values.slice(1, 2)).unwrap();
            let bytes = first.merge(&rest).unwrap().encode().unwrap();
            let all = Extremes::decode(&bytes).unwrap();
            assert_eq!(all.least().unwrap(), least);
            assert_eq!(all.greatest().unwrap(), greatest);
        }
    }
}
