//! Operators, comparisons, and plain values as literals.

use std::ops;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeZone};
use rust_decimal::Decimal;

use super::{Column, functions::call};
use crate::parser::ast::{BinaryOperator, Expr, UnaryOperator, Value};

/// Implements Rust's binary operators with a column on the left.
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

/// Implements Rust's arithmetic operators with a number on the left and a column on the right.
macro_rules! number_first_operators {
    ($($trait:ident $method:ident)*) => {$(
        number_first_operators!($trait $method: i32, i64, f64);
    )*};
    ($trait:ident $method:ident: $($number:ty),*) => {$(
        impl ops::$trait<Column> for $number {
            type Output = Column;

            fn $method(self, other: Column) -> Column {
                Column::from(self).$method(other)
            }
        }
    )*};
}

number_first_operators!(Add add Sub sub Mul mul Div div Rem rem);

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

/// Defines the methods that make a boolean column from this column and one other.
macro_rules! predicates {
    ($($(#[$attribute:meta])* $method:ident: |$this:ident, $other:ident| $body:expr;)*) => {
        impl Column {$(
            $(#[$attribute])*
            pub fn $method(self, other: impl Into<Self>) -> Self {
                let $this = self;
                let $other = other.into();
                $body
            }
        )*}
    };
}

predicates! {
    /// Whether the value equals `other`: SQL's `=`.
    eq: |a, b| a.binary(BinaryOperator::Eq, b);
    /// Whether the value differs from `other`: SQL's `<>`.
    ne: |a, b| a.binary(BinaryOperator::NotEq, b);
    /// Whether the value is less than `other`: SQL's `<`.
    lt: |a, b| a.binary(BinaryOperator::Lt, b);
    /// Whether the value is at most `other`: SQL's `<=`.
    le: |a, b| a.binary(BinaryOperator::LtEq, b);
    /// Whether the value is greater than `other`: SQL's `>`.
    gt: |a, b| a.binary(BinaryOperator::Gt, b);
    /// Whether the value is at least `other`: SQL's `>=`.
    ge: |a, b| a.binary(BinaryOperator::GtEq, b);
    /// Whether the value equals `other`, or both are null: SQL's `<=>`.
    #[doc(alias = "eqNullSafe")]
    eq_null_safe: |a, b| a.binary(BinaryOperator::Spaceship, b);
    /// Whether this condition and `other` both hold: SQL's `AND`, also written `&`.
    and: |a, b| a & b;
    /// Whether this condition or `other` holds: SQL's `OR`, also written `|`.
    or: |a, b| a | b;
    /// Whether the text matches the pattern `other`, in which `%` is any text and `_` any
    /// character.
    like: |a, b| call("like", [a, b]);
    /// Whether the regular expression `other` matches any part of the text.
    rlike: |a, b| call("rlike", [a, b]);
    /// Whether the text contains `other`.
    contains: |a, b| call("contains", [a, b]);
    /// Whether the text starts with `other`.
    starts_with: |a, b| call("startswith", [a, b]);
    /// Whether the text ends with `other`.
    ends_with: |a, b| call("endswith", [a, b]);
}

/// Implements `From` for the Rust types whose values become literals.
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

// A suffix gives a number its SQL type: Y is TINYINT, S SMALLINT, L BIGINT, F FLOAT, D DOUBLE
// and BD DECIMAL.
literals! {
    bool: |value| Self::leaf(Expr::value(Value::Boolean(value)));
    i8: |value| number(format!("{value}Y"));
    i16, u8: |value| number(format!("{value}S"));
    i32, u16: |value| number(value);
    i64, u32: |value| number(format!("{value}L"));
    u64, usize: |value| {
        let suffix = if i64::try_from(value).is_ok() { "L" } else { "" };
        number(format!("{value}{suffix}"))
    };
    f32: |value| if value.is_finite() {
        number(format!("{value:?}F"))
    } else {
        text(value).cast("FLOAT")
    };
    f64: |value| if value.is_finite() {
        number(format!("{value:?}D"))
    } else {
        text(value).cast("DOUBLE")
    };
    Decimal: |value| number(format!("{value}BD"));
    NaiveDate: |value| text(value).cast("DATE");
    NaiveTime: |value| text(value).cast("TIME");
    NaiveDateTime: |value| text(value).cast("TIMESTAMP_NTZ");
    &str, String, &String: |value| text(value);
    &[u8], Vec<u8>: |value| {
        Self::leaf(Expr::value(Value::HexStringLiteral(hex::encode(value))))
    };
}

/// The instant, whatever the session's time zone.
impl<Zone: TimeZone> From<DateTime<Zone>> for Column {
    fn from(value: DateTime<Zone>) -> Self {
        text(format!("{}Z", value.naive_utc())).cast("TIMESTAMP")
    }
}

impl<T: Into<Self>> From<Option<T>> for Column {
    fn from(value: Option<T>) -> Self {
        match value {
            Some(value) => value.into(),
            None => Self::leaf(Expr::value(Value::Null)),
        }
    }
}
