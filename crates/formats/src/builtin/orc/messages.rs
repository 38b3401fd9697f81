//! The parts of ORC's protocol buffers that the reader uses. The tags are those of its specification.

use prost::Message;

/// The last message of a file, which alone is never compressed.
#[derive(Clone, Message)]
pub(super) struct PostScript {
    #[prost(uint64, tag = "1")]
    pub footer_length: u64,
    #[prost(int32, tag = "2")]
    pub compression: i32,
    #[prost(uint64, tag = "3")]
    pub block_size: u64,
    /// The version of the format, such as 0.12.
    #[prost(uint32, repeated, tag = "4")]
    pub version: Vec<u32>,
}

/// What holds for the whole file.
#[derive(Clone, Message)]
pub(super) struct Footer {
    #[prost(message, repeated, tag = "3")]
    pub stripes: Vec<Stripe>,
    /// The tree of types, with each before its children. A column's number is its position here.
    #[prost(message, repeated, tag = "4")]
    pub types: Vec<Type>,
    #[prost(message, repeated, tag = "5")]
    pub metadata: Vec<Pair>,
    #[prost(message, repeated, tag = "7")]
    pub statistics: Vec<Statistics>,
    /// The library that wrote the file. Java's is 0.
    #[prost(uint32, tag = "9")]
    pub writer: u32,
    #[prost(bytes, optional, tag = "10")]
    pub encryption: Option<Vec<u8>>,
    /// 0 if it is not stated, 1 for the legacy calendar, and 2 for the Gregorian one throughout.
    #[prost(int32, tag = "11")]
    pub calendar: i32,
}

/// Where a stripe lies: its indexes, then its data, and then its footer.
#[derive(Clone, Message)]
pub(super) struct Stripe {
    #[prost(uint64, tag = "1")]
    pub offset: u64,
    #[prost(uint64, tag = "2")]
    pub index_length: u64,
    #[prost(uint64, tag = "3")]
    pub data_length: u64,
    #[prost(uint64, tag = "4")]
    pub footer_length: u64,
    #[prost(uint64, tag = "5")]
    pub rows: u64,
}

/// One node of the tree of types.
#[derive(Clone, Message)]
pub(super) struct Type {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, repeated, tag = "2")]
    pub children: Vec<u32>,
    #[prost(string, repeated, tag = "3")]
    pub field_names: Vec<String>,
    #[prost(uint32, tag = "5")]
    pub precision: u32,
    #[prost(uint32, tag = "6")]
    pub scale: u32,
    #[prost(message, repeated, tag = "7")]
    pub attributes: Vec<Pair>,
}

/// A key and its value.
#[derive(Clone, Message)]
pub(super) struct Pair {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(bytes, tag = "2")]
    pub value: Vec<u8>,
}

/// What is known of one column's values.
#[derive(Clone, Message)]
pub(super) struct Statistics {
    #[prost(message, optional, tag = "9")]
    pub timestamps: Option<Extremes>,
}

/// The least and the greatest timestamp, in milliseconds from 1970.
#[derive(Clone, Message)]
pub(super) struct Extremes {
    #[prost(sint64, optional, tag = "3")]
    pub min: Option<i64>,
    #[prost(sint64, optional, tag = "4")]
    pub max: Option<i64>,
}

/// What one stripe holds.
#[derive(Clone, Message)]
pub(super) struct StripeFooter {
    /// The streams, in the order in which they lie.
    #[prost(message, repeated, tag = "1")]
    pub streams: Vec<StreamEntry>,
    #[prost(message, repeated, tag = "2")]
    pub encodings: Vec<Encoding>,
    /// The time zone of the writer.
    #[prost(string, tag = "3")]
    pub zone: String,
}

/// One stream of a stripe.
#[derive(Clone, Message)]
pub(super) struct StreamEntry {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, tag = "2")]
    pub column: u32,
    #[prost(uint64, tag = "3")]
    pub length: u64,
}

/// How one column of a stripe is encoded.
#[derive(Clone, Message)]
pub(super) struct Encoding {
    /// `DIRECT`, `DICTIONARY`, `DIRECT_V2` or `DICTIONARY_V2`, numbered from 0.
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, tag = "2")]
    pub dictionary_size: u32,
}

impl Encoding {
    pub fn has_dictionary(&self) -> bool {
        self.kind & 1 != 0
    }

    /// Whether integers have version 2 of the run-length encoding.
    pub fn has_second_form(&self) -> bool {
        self.kind & 2 != 0
    }
}
