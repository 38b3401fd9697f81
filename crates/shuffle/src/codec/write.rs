//! The compact codec's writer: little-endian numbers, and a length before each string, sequence and
//! map.

use serde::{Serialize, Serializer, ser};

use super::{LONG_MARKER, Refusal};

type Result<T = ()> = std::result::Result<T, Refusal>;

/// A serializer that puts its bytes into a [`Sink`].
pub(super) struct Writer<S>(pub S);

/// Where a [`Writer`]'s bytes go: into a buffer, or only into a count.
pub(super) trait Sink {
    /// Whether the bytes are only counted, so that it does not matter whether they could be read.
    const IS_COUNTER: bool;

    fn put(&mut self, bytes: &[u8]);
}

impl Sink for &mut Vec<u8> {
    const IS_COUNTER: bool = false;

    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// A sink that keeps only the number of bytes, to estimate the memory that a value owns.
pub(super) struct ByteCounter(pub usize);

impl Sink for ByteCounter {
    const IS_COUNTER: bool = true;

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }
}

impl<S: Sink> Writer<S> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) -> Result {
        self.0.put(bytes);
        Ok(())
    }

    /// Writes a length or a variant's index: one byte, or [`LONG_MARKER`] and eight more.
    #[inline]
    fn number(&mut self, number: usize) -> &mut Self {
        if number < LONG_MARKER.into() {
            self.0.put(&[number as u8]);
        } else {
            self.0.put(&[LONG_MARKER]);
            self.0.put(&(number as u64).to_le_bytes());
        }
        self
    }

    /// Writes the length of a string or a collection. A counter counts an allocation in its place.
    #[inline]
    fn length(&mut self, length: Option<usize>) -> Result<&mut Self> {
        /// A collection's own fields, and the allocator's overhead.
        const ALLOCATION: &[u8] = &[0; 40];

        if S::IS_COUNTER {
            self.0.put(ALLOCATION);
            return Ok(self);
        }
        match length {
            Some(length) => Ok(self.number(length)),
            None => Err(Refusal::needs_self_describing(
                "#[serde(flatten)], or a collection of unknown length,",
            )),
        }
    }
}

/// Defines the methods that write fixed-width, little-endian numbers.
macro_rules! numbers {
    ($($method:ident $number:ty),*) => {$(
        #[inline]
        fn $method(self, number: $number) -> Result {
            self.put(&number.to_le_bytes())
        }
    )*};
}

impl<S: Sink> Serializer for &mut Writer<S> {
    type Ok = ();
    type Error = Refusal;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers! {
        serialize_i8 i8,
        serialize_i16 i16,
        serialize_i32 i32,
        serialize_i64 i64,
        serialize_i128 i128,
        serialize_u8 u8,
        serialize_u16 u16,
        serialize_u32 u32,
        serialize_u64 u64,
        serialize_u128 u128,
        serialize_f32 f32,
        serialize_f64 f64
    }

    fn serialize_bool(self, value: bool) -> Result {
        self.serialize_u8(value.into())
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_u32(value.into())
    }

    fn serialize_str(self, text: &str) -> Result {
        self.serialize_bytes(text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result {
        self.length(Some(bytes.len()))?.put(bytes)
    }

    fn serialize_none(self) -> Result {
        self.put(&[0])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self.number(1))
    }

    fn serialize_unit(self) -> Result {
        Ok(())
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        Ok(())
    }

    fn serialize_unit_variant(self, _: &'static str, index: u32, _: &'static str) -> Result {
        self.number(index as usize).serialize_unit()
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        index: u32,
        _: &str,
        value: &T,
    ) -> Result {
        value.serialize(self.number(index as usize))
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<Self> {
        self.length(length)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self> {
        Ok(self)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        index: u32,
        _: &'static str,
        _: usize,
    ) -> Result<Self> {
        Ok(self.number(index as usize))
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Self> {
        self.length(length)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self> {
        Ok(self)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        index: u32,
        _: &'static str,
        _: usize,
    ) -> Result<Self> {
        Ok(self.number(index as usize))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// Implements one of serde's traits for compound values, whose parts simply follow one another.
///
/// Each `$method` writes one part, and ignores the field's name if it is given one. `$skip` refuses
/// a skipped field, since the reader could not tell that it is missing.
macro_rules! compound {
    ($name:ident: $($method:ident($($key:ty)?)),+ $(; $skip:ident)?) => {
        impl<S: Sink> ser::$name for &mut Writer<S> {
            type Ok = ();
            type Error = Refusal;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $key,)? value: &T) -> Result {
                value.serialize(&mut **self)
            })+

            $(fn $skip(&mut self, name: &'static str) -> Result {
                if S::IS_COUNTER {
                    return Ok(());
                }
                Err(Refusal::needs_self_describing(&format!("skipping the field {name}")))
            })?

            fn end(self) -> Result {
                Ok(())
            }
        }
    };
}

compound!(SerializeSeq: serialize_element());
compound!(SerializeTuple: serialize_element());
compound!(SerializeTupleStruct: serialize_field());
compound!(SerializeTupleVariant: serialize_field());
compound!(SerializeMap: serialize_key(), serialize_value());
compound!(SerializeStruct: serialize_field(&'static str); skip_field);
compound!(SerializeStructVariant: serialize_field(&'static str); skip_field);
