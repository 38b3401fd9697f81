//! The compact codec's reader.

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use super::{LONG, Refusal};

type Result<T> = std::result::Result<T, Refusal>;

pub(super) struct Reader<'de>(pub &'de [u8]);

#[cold]
fn too_short() -> Refusal {
    Refusal::new("it reads back longer than it was written")
}

impl<'de> Reader<'de> {
    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(too_short)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline]
    fn number(&mut self) -> Result<usize> {
        Ok(match self.array()? {
            [LONG] => u64::from_le_bytes(self.array()?) as usize,
            [short] => short.into(),
        })
    }

    #[inline]
    fn bytes(&mut self) -> Result<&'de [u8]> {
        let length = self.number()?;
        self.0.split_off(..length).ok_or_else(too_short)
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident $number:ty),*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(<$number>::from_le_bytes(self.array()?))
        }
    )*};
}

/// Methods of the shape `name(arguments) => body`, where the body may use the reader and the
/// visitor.
macro_rules! methods {
    ($reader:ident, $visitor:ident; $($method:ident($($argument:tt: $kind:ty),*) => $body:expr;)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>($reader, $($argument: $kind,)* $visitor: V) -> Result<V::Value> {
            $body
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Refusal;

    numbers!(deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32);
    numbers!(deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32);
    numbers!(deserialize_i64 visit_i64 i64, deserialize_u64 visit_u64 u64, deserialize_f64 visit_f64 f64);
    numbers!(deserialize_i128 visit_i128 i128, deserialize_u128 visit_u128 u128, deserialize_f32 visit_f32 f32);

    methods! { self, visitor;
        deserialize_bool() => visitor.visit_bool(self.array()? != [0]);
        deserialize_char() => visitor.visit_char(u32::from_le_bytes(self.array()?).try_into().map_err(Refusal::new)?);
        deserialize_str() => visitor.visit_borrowed_str(str::from_utf8(self.bytes()?).map_err(Refusal::new)?);
        deserialize_string() => self.deserialize_str(visitor);
        deserialize_bytes() => visitor.visit_borrowed_bytes(self.bytes()?);
        deserialize_byte_buf() => self.deserialize_bytes(visitor);
        deserialize_option() => if self.array()? == [0] { visitor.visit_none() } else { visitor.visit_some(self) };
        deserialize_unit() => visitor.visit_unit();
        deserialize_unit_struct(_: &'static str) => visitor.visit_unit();
        deserialize_newtype_struct(_: &'static str) => visitor.visit_newtype_struct(self);
        deserialize_seq() => visitor.visit_seq(Parts { left: self.number()?, reader: self });
        deserialize_map() => visitor.visit_map(Parts { left: self.number()?, reader: self });
        deserialize_tuple(left: usize) => visitor.visit_seq(Parts { left, reader: self });
        deserialize_tuple_struct(_: &'static str, length: usize) => self.deserialize_tuple(length, visitor);
        deserialize_struct(_: &'static str, fields: Names) => self.deserialize_tuple(fields.len(), visitor);
        deserialize_enum(_: &'static str, _: Names) => visitor.visit_enum(self);
        deserialize_identifier() => self.deserialize_any(visitor);
        deserialize_ignored_any() => self.deserialize_any(visitor);
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        // These take a number of any kind, and write themselves as text.
        if matches!(
            std::any::type_name::<V::Value>(),
            "rust_decimal::decimal::Decimal" | "bigdecimal::BigDecimal"
        ) {
            return self.deserialize_str(visitor);
        }
        Err(Refusal::needs_names(
            "an untagged or internally tagged enum, or a value of any type,",
        ))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

struct Parts<'a, 'de> {
    left: usize,
    reader: &'a mut Reader<'de>,
}

impl<'de> SeqAccess<'de> for Parts<'_, 'de> {
    type Error = Refusal;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(left) = self.left.checked_sub(1) else {
            return Ok(None);
        };
        self.left = left;
        seed.deserialize(&mut *self.reader).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> MapAccess<'de> for Parts<'_, 'de> {
    type Error = Refusal;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.reader)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> EnumAccess<'de> for &mut Reader<'de> {
    type Error = Refusal;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((
            seed.deserialize(IntoDeserializer::<Refusal>::into_deserializer(
                self.number()? as u32,
            ))?,
            self,
        ))
    }
}

impl<'de> VariantAccess<'de> for &mut Reader<'de> {
    type Error = Refusal;

    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }

    methods! { self, visitor;
        tuple_variant(length: usize) => self.deserialize_tuple(length, visitor);
        struct_variant(fields: Names) => self.deserialize_tuple(fields.len(), visitor);
    }
}
