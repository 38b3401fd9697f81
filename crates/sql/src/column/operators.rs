//! Operators, comparisons, and plain values as literals.

use std::ops;

use super::{Column, functions::call};
use crate::syntax::ast::{BinaryOperator, Expr, UnaryOperator, Value};

macro_rules! operators {
    ($($trait:ident $method:ident $operator:ident;)*) => {$(
        impl<T: Into<Self>> ops::$trait<T> for Column {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryOperator::$operator, other)
            }
        }
    )*};
}

operators! {
    Add add Plus;
    Sub sub Minus;
    Mul mul Multiply;
    Div div Divide;
    Rem rem Modulo;
    BitAnd bitand And;
    BitOr bitor Or;
}

macro_rules! with_number_first {
    ($($trait:ident $method:ident)*) => {$(with_number_first!($trait $method: i32, i64, f64);)*};
    ($trait:ident $method:ident: $($number:ty),*) => {$(
        impl ops::$trait<Column> for $number {
            type Output = Column;

            fn $method(self, other: Column) -> Column {
                Column::from(self).$method(other)
            }
        }
    )*};
}

with_number_first!(Add add Sub sub Mul mul Div div Rem rem);

impl ops::Not for Column {
    type Output = Self;

    fn not(self) -> Self {
        self.map(|expr| Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr,
        })
    }
}

impl ops::Neg for Column {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(|expr| Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        })
    }
}

macro_rules! tests {
    ($($(#[$attribute:meta])* $method:ident: |$own:ident, $other:ident| $test:expr;)*) => {
        impl Column {$(
            $(#[$attribute])*
            pub fn $method(self, other: impl Into<Self>) -> Self {
                let $own = self;
                let $other = other.into();
                $test
            }
        )*}
    };
}

tests! {
    /// `=`
    eq: |a, b| a.binary(BinaryOperator::Eq, b);
    /// `<>`
    ne: |a, b| a.binary(BinaryOperator::NotEq, b);
    /// `<`
    lt: |a, b| a.binary(BinaryOperator::Lt, b);
    /// `<=`
    le: |a, b| a.binary(BinaryOperator::LtEq, b);
    /// `>`
    gt: |a, b| a.binary(BinaryOperator::Gt, b);
    /// `>=`
    ge: |a, b| a.binary(BinaryOperator::GtEq, b);
    /// `<=>`: equal, or both null.
    #[doc(alias = "eqNullSafe")]
    eq_null_safe: |a, b| a.binary(BinaryOperator::Spaceship, b);
    /// `AND`, as `&` is.
    and: |a, b| a & b;
    /// `OR`, as `|` is.
    or: |a, b| a | b;
    /// Whether it matches a pattern in which `%` is any text, and `_` any character.
    like: |a, b| call("like", [a, b]);
    /// Whether a regular expression matches any part of it.
    rlike: |a, b| call("rlike", [a, b]);
    /// Whether it holds this text.
    contains: |a, b| call("contains", [a, b]);
    /// Whether it starts with it.
    starts_with: |a, b| call("startswith", [a, b]);
    /// Whether it ends with it.
    ends_with: |a, b| call("endswith", [a, b]);
}

macro_rules! literals {
    ($($($type:ty),+: |$value:ident| $literal:expr;)*) => {$($(
        impl From<$type> for Column {
            fn from($value: $type) -> Self {
                $literal
            }
        }
    )+)*};
}

fn number(digits: impl ToString) -> Column {
    Column::leaf(Expr::value(Value::Number(digits.to_string(), false)))
}

fn text(text: impl ToString) -> Column {
    Column::leaf(Expr::value(Value::SingleQuotedString(text.to_string())))
}

literals! {
    bool: |value| Self::leaf(Expr::value(Value::Boolean(value)));
    i8: |value| number(format!("{value}Y"));
    i16, u8: |value| number(format!("{value}S"));
    i32, u16: |value| number(value);
    i64, u32: |value| number(format!("{value}L"));
    u64, usize: |value| number(format!("{value}{}", if i64::try_from(value).is_ok() { "L" } else { "" }));
    f32: |value| if value.is_finite() { number(format!("{value:?}F")) } else { text(value).cast("FLOAT") };
    f64: |value| if value.is_finite() { number(format!("{value:?}D")) } else { text(value).cast("DOUBLE") };
    &str, String, &String: |value| text(value);
    &[u8], Vec<u8>: |value| Self::leaf(Expr::value(Value::HexStringLiteral(hex::encode(value))));
}

impl<T: Into<Self>> From<Option<T>> for Column {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| Self::leaf(Expr::value(Value::Null)), Into::into)
    }
}
