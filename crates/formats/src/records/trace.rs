//! The Arrow type of a Rust one, found by letting it read made-up values.
//!
//! A date reads itself from text, so each text is tried in several spellings, and the first that is
//! taken tells its type.

use std::{any::type_name, sync::Arc};

use arrow_schema::{DataType, Field, TimeUnit};
use serde::{
    Deserializer,
    de::{
        DeserializeOwned, DeserializeSeed, EnumAccess, Error as _, IntoDeserializer, MapAccess,
        SeqAccess, VariantAccess, Visitor, value::Error,
    },
};

const MAX_DEPTH: usize = 32;

/// The type of a Rust decimal, whose values each have a scale of their own. It is Spark's for
/// Java's `BigDecimal`.
pub(super) const ANY_DECIMAL: DataType = DataType::Decimal128(38, 18);

/// Whether `T` is a decimal. To serde that is text like any other, so only its name tells it.
fn is_decimal<T>() -> bool {
    matches!(
        type_name::<T>(),
        "rust_decimal::decimal::Decimal" | "bigdecimal::BigDecimal"
    )
}

/// What is tried for a text. The impossible dates come first, so that no check of a length passes
/// for a date.
const SPELLINGS: [(&str, Text); 11] = [
    ("", Text::Plain),
    ("1", Text::Plain),
    ("2000-13-45", Text::Plain),
    ("2000-13-45T99:00:00", Text::Plain),
    ("2000-01-01", Text::Date),
    ("2000-01-01T00:00:00", Text::LocalMoment),
    ("2000-01-01T00:00:00Z", Text::Moment),
    ("00:00:00", Text::Time),
    ("00000000-0000-0000-0000-000000000000", Text::Plain),
    ("127.0.0.1", Text::Plain),
    ("http://a/", Text::Plain),
];

/// What a text is taken for, by the spelling that its type accepts.
#[derive(Clone, Copy)]
enum Text {
    Plain,
    Date,
    LocalMoment,
    Moment,
    Time,
}

/// The Arrow field of `T`. `None` if `T` does not tell, as `serde_json::Value` does not, or if no
/// column could hold it.
pub(super) fn field<T: DeserializeOwned>() -> Option<Field> {
    let mut choices = Choices::default();
    loop {
        let mut field = Field::new("item", DataType::Null, false);
        choices.start_again();
        let outcome = T::deserialize(Tracer {
            field: &mut field,
            choices: &mut choices,
            depth: 0,
        });
        match outcome {
            Ok(_) if !choices.has_more_variants => return Some(field),
            Ok(_) => choices.variant += 1,
            Err(_) if choices.is_hopeless => return None,
            Err(_) => {
                // Try again with the next spelling for the last text that was asked for.
                let spelling = choices.spellings.get_mut(choices.texts.checked_sub(1)?)?;
                *spelling += 1;
                if *spelling >= SPELLINGS.len() {
                    return None;
                }
            }
        }
    }
}

/// The made-up values that one try gives the type, and what that try has shown.
#[derive(Default)]
struct Choices {
    /// A position in [`SPELLINGS`] for each text, in the order in which the texts are asked for.
    spellings: Vec<usize>,
    /// How many texts this try has been asked for. An error is blamed on the last.
    texts: usize,
    /// The position of the variant that each enum is given. An enum with fewer gets its last.
    variant: usize,
    /// Whether some enum has a variant after the one that this try gave it.
    has_more_variants: bool,
    /// Whether the type has shown that no other try could succeed.
    is_hopeless: bool,
}

impl Choices {
    fn start_again(&mut self) {
        self.texts = 0;
        self.has_more_variants = false;
    }

    /// The spelling for the next text that is asked for. A new text starts with the first.
    fn next_spelling(&mut self) -> (&'static str, Text) {
        let position = self.texts;
        self.texts += 1;
        if self.spellings.len() < self.texts {
            self.spellings.resize(self.texts, 0);
        }
        SPELLINGS[self.spellings[position]]
    }

    fn give_up<T>(&mut self) -> Result<T, Error> {
        self.is_hopeless = true;
        Err(Error::custom("it has no type"))
    }
}

/// A deserializer of one made-up value, which notes in `field` what it was asked for.
struct Tracer<'a> {
    field: &'a mut Field,
    choices: &'a mut Choices,
    depth: usize,
}

/// Gives one made-up value for each of some names.
struct Parts<'a> {
    fields: Vec<Field>,
    next: usize,
    choices: &'a mut Choices,
    depth: usize,
}

impl Tracer<'_> {
    /// Traces a nested value. `visit` reads a part for each of `names`, and `data_type` makes the
    /// whole's type from their fields.
    fn parts<T>(
        self,
        names: impl IntoIterator<Item: ToString>,
        visit: impl FnOnce(&mut Parts) -> Result<T, Error>,
        data_type: impl FnOnce(Vec<Field>) -> DataType,
    ) -> Result<T, Error> {
        if self.depth == MAX_DEPTH {
            return self.choices.give_up();
        }
        let fields = names
            .into_iter()
            .map(|name| Field::new(name.to_string(), DataType::Null, false))
            .collect();
        let mut parts = Parts {
            fields,
            next: 0,
            choices: self.choices,
            depth: self.depth + 1,
        };
        let value = visit(&mut parts)?;
        self.field.set_data_type(data_type(parts.fields));
        Ok(value)
    }
}

fn structs(fields: Vec<Field>) -> DataType {
    DataType::Struct(fields.into())
}

/// Defines methods that each note an Arrow type, and visit a made-up value of it.
macro_rules! leaves {
    ($($method:ident $visit:ident($value:expr) $data_type:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.field.set_data_type(DataType::$data_type);
            visitor.$visit($value)
        }
    )*};
}

impl<'de> Deserializer<'de> for Tracer<'_> {
    type Error = Error;

    leaves! {
        deserialize_i8 visit_i8(1) Int8,
        deserialize_i16 visit_i16(1) Int16,
        deserialize_i32 visit_i32(1) Int32,
        deserialize_i64 visit_i64(1) Int64,
        deserialize_u8 visit_u8(1) UInt8,
        deserialize_u16 visit_u16(1) UInt16,
        deserialize_u32 visit_u32(1) UInt32,
        deserialize_u64 visit_u64(1) UInt64,
        deserialize_f32 visit_f32(1.0) Float32,
        deserialize_f64 visit_f64(1.0) Float64,
        deserialize_bool visit_bool(false) Boolean,
        deserialize_char visit_char('a') Utf8,
        deserialize_bytes visit_bytes(&[]) Binary,
        deserialize_byte_buf visit_bytes(&[]) Binary
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if is_decimal::<V::Value>() {
            self.deserialize_str(visitor)
        } else {
            self.choices.give_up()
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if is_decimal::<V::Value>() {
            self.field.set_data_type(ANY_DECIMAL);
            return visitor.visit_borrowed_str("1");
        }
        let (text, kind) = self.choices.next_spelling();
        self.field.set_data_type(match kind {
            Text::Plain => DataType::Utf8,
            Text::Date => DataType::Date32,
            Text::LocalMoment => DataType::Timestamp(TimeUnit::Microsecond, None),
            Text::Moment => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Text::Time => DataType::Time64(TimeUnit::Nanosecond),
        });
        visitor.visit_borrowed_str(text)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.field.set_nullable(true);
        visitor.visit_some(self)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.field.set_nullable(true);
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.parts(
            ["element"],
            |parts| visitor.visit_seq(parts),
            |mut item| DataType::List(Arc::new(item.remove(0))),
        )
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.parts(0..length, |parts| visitor.visit_seq(parts), structs)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let map = |pair: Vec<Field>| {
            DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
        };
        self.parts(["key", "value"], |parts| visitor.visit_map(parts), map)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.parts(names, |parts| visitor.visit_map(Members(parts)), structs)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Some(name) = names.get(self.choices.variant).or(names.last()) else {
            return self.choices.give_up();
        };
        self.choices.has_more_variants |= self.choices.variant + 1 < names.len();
        self.field.set_data_type(DataType::Utf8);
        visitor.visit_enum(Variant {
            name,
            choices: self.choices,
        })
    }
}

impl<'de> SeqAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(field) = self.fields.get_mut(self.next) else {
            return Ok(None);
        };
        self.next += 1;
        seed.deserialize(Tracer {
            field,
            choices: self.choices,
            depth: self.depth,
        })
        .map(Some)
    }
}

impl<'de> MapAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        match self.next_element_seed(seed)? {
            Some(value) => Ok(value),
            None => self.choices.give_up(),
        }
    }
}

/// The parts of a struct, each after its name.
struct Members<'a, 'b>(&'a mut Parts<'b>);

impl<'de> MapAccess<'de> for Members<'_, '_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Self(parts) = self;
        let Some(field) = parts.fields.get(parts.next) else {
            return Ok(None);
        };
        seed.deserialize(field.name().as_str().into_deserializer())
            .map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.0.next_value_seed(seed)
    }
}

/// The variant that an enum is given. One without data is text, and no column holds any other.
struct Variant<'a> {
    name: &'a str,
    choices: &'a mut Choices,
}

impl<'de> EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        let name = IntoDeserializer::<Error>::into_deserializer(self.name);
        Ok((seed.deserialize(name)?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, _: S) -> Result<S::Value, Error> {
        self.choices.give_up()
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, Error> {
        self.choices.give_up()
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], _: V) -> Result<V::Value, Error> {
        self.choices.give_up()
    }
}
