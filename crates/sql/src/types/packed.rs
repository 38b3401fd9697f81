//! A row apart from its batch, as it passes through a shuffle or the cache.
//!
//! Each value is in Arrow's row format. An encoded row also has its schema, since one RDD may mix rows
//! of several. Once they are read back, rows with the same schema share one [`Layout`].

use std::{cell::RefCell, slice, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::SchemaRef,
    row::{RowConverter, SortField},
};
use fatwood_core::Codec;
use fatwood_functions::error::Translate;
use fatwood_shuffle::internal::{decode_value, encode_value};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_bytes::{ByteBuf, Bytes};

use crate::Result;

/// How many layouts a thread remembers.
const RECENT_LAYOUTS: usize = 8;

thread_local! {
    /// The layouts that this thread has made last, the newest first.
    static RECENT: RefCell<Vec<Arc<Layout>>> = const { RefCell::new(Vec::new()) };
}

/// One row, which owns its values.
pub(super) struct PackedRow {
    layout: Arc<Layout>,
    /// The values of the columns, one after another.
    bytes: Vec<u8>,
    /// Where each column's value ends in `bytes`.
    ends: Vec<usize>,
}

/// What the rows of one schema share.
struct Layout {
    schema: SchemaRef,
    encoded_schema: Vec<u8>,
    /// A converter for each column, so that one can be read without the others.
    converters: Vec<RowConverter>,
}

/// A row as serde sees it: its encoded schema, its values and their ends. No column can hold an enum
/// with data, so no writer of tables takes these bytes for the row's columns.
#[derive(Serialize, Deserialize)]
enum Encoded<B, E> {
    Row(B, B, E),
}

impl PackedRow {
    /// A copy of one row of `batch`.
    pub fn new(batch: &RecordBatch, row: usize) -> Result<Self> {
        let layout = Layout::of(batch.schema_ref())?;
        let mut bytes = Vec::new();
        let mut ends = Vec::with_capacity(batch.num_columns());
        for (converter, column) in layout.converters.iter().zip(batch.columns()) {
            let value = column.slice(row, 1);
            let converted = converter
                .convert_columns(slice::from_ref(&value))
                .computed()?;
            bytes.extend_from_slice(converted.row(0).data());
            ends.push(bytes.len());
        }
        Ok(Self {
            layout,
            bytes,
            ends,
        })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.layout.schema
    }

    /// The bytes of all the values. Between rows of the same types, they are equal if the values are.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The bytes of the value of one column.
    fn bytes_of(&self, column: usize) -> &[u8] {
        let start = column.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[column]]
    }

    /// The value of one column, as an array of one.
    pub fn value(&self, column: usize) -> Result<ArrayRef> {
        let converter = &self.layout.converters[column];
        let parser = converter.parser();
        let value = parser.parse(self.bytes_of(column));
        Ok(converter.convert_rows([value]).computed()?.remove(0))
    }
}

impl Layout {
    fn of(schema: &SchemaRef) -> Result<Arc<Self>> {
        match Self::recent(|layout| layout.schema == *schema) {
            Some(layout) => Ok(layout),
            None => Self::remember(schema.clone(), encode_value(schema, Codec::Compact)?),
        }
    }

    fn decode(encoded_schema: Vec<u8>) -> Result<Arc<Self>> {
        match Self::recent(|layout| layout.encoded_schema == encoded_schema) {
            Some(layout) => Ok(layout),
            None => Self::remember(
                decode_value(&encoded_schema, Codec::Compact)?,
                encoded_schema,
            ),
        }
    }

    fn recent(is_wanted: impl Fn(&Self) -> bool) -> Option<Arc<Self>> {
        RECENT.with_borrow(|recent| recent.iter().find(|layout| is_wanted(layout)).cloned())
    }

    /// Makes a layout, and adds it to the recent ones.
    fn remember(schema: SchemaRef, encoded_schema: Vec<u8>) -> Result<Arc<Self>> {
        let mut converters = Vec::new();
        for field in schema.fields() {
            let field = SortField::new(field.data_type().clone());
            converters.push(RowConverter::new(vec![field]).computed()?);
        }
        let layout = Arc::new(Self {
            schema,
            encoded_schema,
            converters,
        });
        RECENT.with_borrow_mut(|recent| {
            recent.insert(0, layout.clone());
            recent.truncate(RECENT_LAYOUTS);
        });
        Ok(layout)
    }
}

impl Serialize for PackedRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let schema = Bytes::new(&self.layout.encoded_schema);
        Encoded::Row(schema, Bytes::new(&self.bytes), &self.ends).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for PackedRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Encoded::Row(schema, bytes, ends) =
            Encoded::<ByteBuf, Vec<usize>>::deserialize(deserializer)?;
        let layout = Layout::decode(schema.into_vec()).map_err(de::Error::custom)?;
        let is_whole = ends.len() == layout.converters.len()
            && ends.is_sorted()
            && ends.last().copied().unwrap_or(0) == bytes.len();
        if !is_whole {
            return Err(de::Error::custom("these bytes are not a row"));
        }
        Ok(Self {
            layout,
            bytes: bytes.into_vec(),
            ends,
        })
    }
}
