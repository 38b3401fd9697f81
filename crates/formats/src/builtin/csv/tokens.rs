//! Finding the fields in a block of CSV.
//!
//! Blocks whose quotes all open and close fields are scanned 64 bytes at a time. Any other goes to
//! the general parser.

use std::{borrow::Cow, ops::Range};

use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::cells::{
    Cell,
    lanes::{Lanes, Scanner, widest},
};

/// The characters that separate and quote a file's fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
}

/// The complete lines of a block. An empty line is a row of one empty field, and so is the `\n` of
/// a `\r\n`.
#[derive(Debug, Default)]
pub(super) struct Tokens {
    /// Field `i` is `starts[i]..starts[i + 1] - 1`, quotes included.
    starts: Vec<u32>,
    /// Row `r` is the fields `rows[r]..rows[r + 1]`.
    rows: Vec<u32>,
    /// Whether some quote stands inside a field, or some text after a closing one.
    pub is_irregular: bool,
}

impl Tokens {
    /// Finds the rows and fields of `block`, which must start at the start of a record.
    pub fn scan(&mut self, block: &[u8], dialect: Dialect) {
        let is_regular = widest(RegularScan {
            tokens: self,
            block,
            dialect,
        });
        self.is_irregular = !is_regular;
        if self.is_irregular {
            self.scan_general(block, dialect);
        }
    }

    /// The number of bytes that the complete rows cover.
    pub fn length(&self) -> usize {
        self.start(self.rows[self.rows.len() - 1] as usize)
    }

    /// The fields of each row.
    pub fn rows(&self) -> impl Iterator<Item = Range<usize>> {
        self.rows
            .windows(2)
            .map(|row| row[0] as usize..row[1] as usize)
    }

    /// The position in the block at which `field` starts.
    #[inline]
    pub fn start(&self, field: usize) -> usize {
        self.starts[field] as usize
    }

    /// The bytes of `field`, with any quotes and spaces.
    #[inline]
    pub fn raw<'a>(&self, block: &'a [u8], field: usize) -> &'a [u8] {
        &block[self.start(field)..self.start(field + 1) - 1]
    }

    /// Whether `field` has nothing but white space.
    #[inline]
    pub fn is_blank(&self, block: &[u8], field: usize) -> bool {
        self.raw(block, field).trim_ascii().is_empty()
    }

    fn reset(&mut self) {
        for list in [&mut self.starts, &mut self.rows] {
            list.clear();
            list.push(0);
        }
    }

    /// Scans with a bit mask for each 64 bytes. False if some quote neither opens nor closes a
    /// field, in which case the tokens are incomplete.
    #[inline(always)]
    fn scan_regular(&mut self, block: &[u8], dialect: Dialect, lanes: impl Lanes) -> bool {
        self.reset();
        let (chunks, rest) = block.as_chunks::<64>();
        // An unfinished line, so that a closing quote at the very end stays regular.
        let mut last = [dialect.delimiter; 64];
        last[..rest.len()].copy_from_slice(rest);

        // What the last byte of the previous chunk was: inside quotes (all bits), a separator or a
        // quote (the lowest bit), and a closing quote (the lowest bit).
        let mut was_quoted = 0_u64;
        let mut after_edge = 1_u64;
        let mut after_closing = 0_u64;
        for (index, chunk) in chunks.iter().chain([&last]).enumerate() {
            let quotes = if let Some(quote) = dialect.quote {
                lanes.equal(chunk, quote)
            } else {
                0
            };
            let mut endings = lanes.equal(chunk, b'\n') | lanes.equal(chunk, b'\r');
            let mut separators = lanes.equal(chunk, dialect.delimiter) | endings;

            let quoted = prefix_xor(quotes) ^ was_quoted;
            let edges = separators | quotes;
            let opening = quotes & quoted;
            let closing = quotes & !quoted;
            let opens_inside_field = opening & !(edges << 1 | after_edge);
            let text_after_closing = (closing << 1 | after_closing) & !edges;
            if (opens_inside_field | text_after_closing) != 0 {
                return false;
            }
            was_quoted = (quoted as i64 >> 63) as u64;
            after_edge = edges >> 63;
            after_closing = closing >> 63;

            separators &= !quoted;
            endings &= !quoted;
            while endings != 0 {
                let up_to_ending = endings ^ (endings - 1);
                let fields_in_chunk = (separators & up_to_ending).count_ones();
                self.rows
                    .push(self.starts.len() as u32 - 1 + fields_in_chunk);
                endings &= endings - 1;
            }

            // A field starts after each separator. Extending by a range of known length checks the
            // capacity once, and not for each field.
            let base = index as u32 * 64 + 1;
            self.starts.extend((0..separators.count_ones()).map(|_| {
                let position = separators.trailing_zeros();
                separators &= separators.wrapping_sub(1);
                base + position
            }));
        }
        true
    }

    /// Scans with `csv_core`, which takes any quoting.
    fn scan_general(&mut self, block: &[u8], dialect: Dialect) {
        self.reset();
        let mut parser = ReaderBuilder::new()
            .delimiter(dialect.delimiter)
            .quoting(dialect.quote.is_some())
            .quote(dialect.quote.unwrap_or(b'"'))
            .build();
        let mut unused = [0; 1024];
        // The parser would drop a byte order mark from its first input.
        parser.read_field(b"\n", &mut unused);

        let mut position = 0;
        let mut is_between_rows = true;
        while position < block.len() {
            let (result, length) = if is_between_rows && matches!(block[position], b'\n' | b'\r') {
                (ReadFieldResult::Field { record_end: true }, 1)
            } else {
                let (result, length, _) = parser.read_field(&block[position..], &mut unused);
                (result, length)
            };
            position += length;
            is_between_rows = result == ReadFieldResult::Field { record_end: true };
            if matches!(result, ReadFieldResult::Field { .. }) {
                self.starts.push(position as u32);
            }
            if is_between_rows {
                self.rows.push(self.starts.len() as u32 - 1);
            }
        }
    }
}

/// Sets each bit that has an odd number of set bits at or below it. For a mask of quotes, those are
/// the opening quotes and the bytes inside quotes.
#[inline(always)]
fn prefix_xor(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

/// A call of [`Tokens::scan_regular`], to be compiled for each set of vector instructions.
struct RegularScan<'a> {
    tokens: &'a mut Tokens,
    block: &'a [u8],
    dialect: Dialect,
}

impl Scanner for RegularScan<'_> {
    type Output = bool;

    #[inline(always)]
    fn scan(self, lanes: impl Lanes) -> bool {
        self.tokens.scan_regular(self.block, self.dialect, lanes)
    }
}

impl Dialect {
    /// Whether the delimiter and the quote are ASCII, so that neither can be part of a character.
    pub fn is_ascii(self) -> bool {
        self.delimiter.is_ascii() && self.quote.is_none_or(|quote| quote.is_ascii())
    }

    /// The text of a `raw` field, without the white space and the quotes around it. A field that is
    /// not properly quoted keeps its quotes.
    #[inline(always)]
    pub fn cell(self, raw: &[u8]) -> Cell<'_> {
        let text = raw.trim_ascii();
        if let Some(quote) = self.quote
            && let [first, inner @ .., last] = text
            && *first == quote
            && *last == quote
            && let Some(text) = unescape(inner, quote)
        {
            return Cell {
                text,
                is_quoted: true,
            };
        }
        Cell {
            text: text.into(),
            is_quoted: false,
        }
    }

    /// Whether a quote opens `raw`, runs over a separator, and closes before the end: the mark of a
    /// missing quote.
    pub fn has_runaway_quote(self, raw: &[u8]) -> bool {
        raw.first().copied() == self.quote
            && !self.cell(raw).is_quoted
            && memchr::memchr3(self.delimiter, b'\n', b'\r', raw).is_some()
    }
}

/// Halves doubled quotes. `None` if one stands alone.
fn unescape(inner: &[u8], quote: u8) -> Option<Cow<'_, [u8]>> {
    let mut text = Vec::new();
    let mut rest = inner;
    while let Some(position) = memchr::memchr(quote, rest) {
        text.extend_from_slice(&rest[..=position]);
        rest = rest[position + 1..].strip_prefix(&[quote])?;
    }
    if text.is_empty() {
        return Some(inner.into());
    }
    text.extend_from_slice(rest);
    Some(text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_scan_agrees_with_the_general_parser() {
        let dialect = Dialect {
            delimiter: b',',
            quote: Some(b'"'),
        };
        let pieces = [
            "a,",
            "bb\n",
            ",",
            "\r\n",
            "\"x,\n\",",
            "\"\"\"\"\n",
            "\"\",",
            "\r",
        ];
        let mut random = fastrand::Rng::with_seed(2);
        let mut regular = 0;
        for _ in 0..2_000 {
            let mut block: Vec<u8> = (0..random.usize(..60))
                .flat_map(|_| pieces[random.usize(..8)].bytes())
                .collect();
            if random.bool() {
                block.insert(random.usize(..=block.len()), b'"');
            }
            let mut fast = Tokens::default();
            let mut general = Tokens::default();
            fast.scan(&block, dialect);
            general.scan_general(&block, dialect);
            let fields = |tokens: &Tokens| -> Vec<Vec<&[u8]>> {
                tokens
                    .rows()
                    .map(|row| row.map(|field| tokens.raw(&block, field)).collect())
                    .collect()
            };
            assert_eq!(
                fields(&fast),
                fields(&general),
                "{:?}",
                String::from_utf8_lossy(&block)
            );
            regular += usize::from(!fast.is_irregular);
        }
        assert!(regular > 1_000);
    }
}
