//! The currency or percent sign that a column of numbers was written with.

use std::fmt;

use arrow_schema::Field;

/// A key in the metadata of a column. Its value is the unit as it is [displayed](Unit). Parquet and
/// Arrow files store it, so its spelling is kept for good.
const KEY: &str = "fatwood.unit";

/// The signs and codes that count as units. One that contains another stands before it.
#[rustfmt::skip]
const SYMBOLS: &[&str] = &[
    "US$", "CA$", "AU$", "NZ$", "HK$", "MX$", "NT$", "R$", "A$", "C$", "S$",
    "%", "$", "€", "£", "¥", "￥", "₹", "₩", "₽", "₺", "₪", "₫", "₱", "₦", "฿", "₴", "¢", "‰",
    "zł", "kr.", "kr", "Kč",
    "AUD", "BRL", "CAD", "CHF", "CNY", "CZK", "DKK", "EUR", "GBP", "HKD", "HUF", "INR", "JPY",
    "KRW", "MXN", "NOK", "NZD", "PLN", "SEK", "SGD", "USD", "ZAR",
];

/// The unit of a column of amounts, and how it stands beside a number.
///
/// It is displayed as the way it spells zero, such as `$0.00` or `0 %`. A format notes it in a
/// column's metadata, and a query keeps it for as long as it only passes the column on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    symbol: &'static str,
    is_before: bool,
    is_spaced: bool,
    /// The least number of digits after the point.
    decimals: u8,
}

impl Unit {
    /// The unit that the metadata of `column` names, if it is a column of numbers.
    pub fn of(column: &Field) -> Option<Self> {
        let zero = column.metadata().get(KEY)?;
        let (unit, number) = Self::split(zero)?;
        let decimals = number.strip_prefix("0.").map_or(0, str::len);
        let unit = unit.with_decimals(decimals);
        column.data_type().is_numeric().then_some(unit)
    }

    /// `column` with `unit` in its metadata, or with none.
    pub fn mark(mut column: Field, unit: Option<Self>) -> Field {
        match unit {
            Some(unit) => column
                .metadata_mut()
                .insert(KEY.to_owned(), unit.to_string()),
            None => column.metadata_mut().remove(KEY),
        };
        column
    }

    /// The unit at the start or the end of `text`, and the rest of the text.
    pub fn split(text: &str) -> Option<(Self, &str)> {
        for &symbol in SYMBOLS {
            let (rest, is_before) = match text.strip_prefix(symbol) {
                // A percent sign before digits is more often an escape in a URL.
                Some(rest) if symbol != "%" => (rest, true),
                _ if let Some(rest) = text.strip_suffix(symbol) => (rest, false),
                _ => continue,
            };
            let unit = Self {
                symbol,
                is_before,
                is_spaced: rest.trim().len() < rest.len(),
                decimals: 0,
            };
            return Some((unit, rest.trim()));
        }
        None
    }

    /// The sign or code, such as `$`, `%` or `EUR`.
    pub fn symbol(self) -> &'static str {
        self.symbol
    }

    /// Whether the symbol stands before the number.
    pub fn is_before(self) -> bool {
        self.is_before
    }

    /// This unit, for numbers that have at least so many digits after the point.
    pub fn with_decimals(self, decimals: usize) -> Self {
        Self {
            decimals: decimals.min(38) as u8,
            ..self
        }
    }

    /// Spells a `number`, which has a point and no exponent, with this unit.
    pub fn spell(self, number: &str) -> String {
        let (sign, digits) = number.split_at(usize::from(number.starts_with('-')));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let width = usize::from(self.decimals);
        let fraction = format!("{:0<width$}", fraction.trim_end_matches('0'));

        let point = if fraction.is_empty() { "" } else { "." };
        let space = if self.is_spaced { " " } else { "" };
        let symbol = self.symbol;
        if self.is_before {
            format!("{sign}{symbol}{space}{whole}{point}{fraction}")
        } else {
            format!("{sign}{whole}{point}{fraction}{space}{symbol}")
        }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spell("0"))
    }
}
