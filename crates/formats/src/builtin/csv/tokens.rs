//! Finding the fields in a block of CSV.
//!
//! Blocks whose quotes all open and close fields are scanned 64 bytes at a time. Any other goes to
//! the general parser.

use std::ops::Range;

use super::dialect::{Dialect, Escaping, State};
use crate::cells::lanes::{Lanes, Scanner, widest};

/// The complete lines of a block. An empty line is a row of one empty field, and so is the `\n` of
/// a `\r\n`.
#[derive(Debug, Default)]
pub(super) struct Tokens {
    /// Field `i` is `starts[i]..starts[i + 1] - 1`, quotes included.
    starts: Vec<u32>,
    /// Row `r` is the fields `rows[r]..rows[r + 1]`.
    rows: Vec<u32>,
    /// Whether some quote stands inside a field, or some text after a closing one.
    pub has_stray_quotes: bool,
}

impl Tokens {
    /// Finds the rows and fields of `block`, which must start at the start of a record.
    pub fn scan(&mut self, block: &[u8], dialect: Dialect) {
        self.has_stray_quotes = false;
        let has_escapes =
            dialect.escaping != Escaping::Quote && memchr::memchr(b'\\', block).is_some();
        let is_scanned = !has_escapes
            && widest(RegularScan {
                tokens: self,
                block,
                dialect,
            });
        if !is_scanned {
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

    /// Scans a byte at a time, which takes any quoting.
    fn scan_general(&mut self, block: &[u8], dialect: Dialect) {
        self.reset();
        let mut state = State::FieldStart;
        for (position, &byte) in block.iter().enumerate() {
            let next = dialect.step(state, byte);
            if next == State::FieldStart && dialect.ends_field(byte) {
                self.starts.push(position as u32 + 1);
                if byte != dialect.delimiter {
                    self.rows.push(self.starts.len() as u32 - 1);
                }
            } else if next == State::Unquoted {
                self.has_stray_quotes |= match state {
                    State::Closing => !(dialect.skips_spaces && byte == b' '),
                    State::Unquoted => Some(byte) == dialect.quote,
                    _ => false,
                };
            }
            state = next;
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The fields of each complete row that is not empty, as the `csv_core` crate finds them.
    fn reference_fields(block: &[u8]) -> Vec<Vec<&[u8]>> {
        let mut parser = csv_core::Reader::new();
        let mut unused = [0; 1024];
        let mut rows = Vec::new();
        let mut row = Vec::new();
        let mut rest = block;
        loop {
            while row.is_empty() && matches!(rest.first(), Some(b'\n' | b'\r')) {
                rest = &rest[1..];
            }
            if rest.is_empty() {
                return rows;
            }
            let (result, length, _) = parser.read_field(rest, &mut unused);
            if let csv_core::ReadFieldResult::Field { record_end } = result {
                row.push(&rest[..length - 1]);
                if record_end {
                    rows.push(std::mem::take(&mut row));
                }
            }
            rest = &rest[length..];
        }
    }

    #[test]
    fn both_scans_agree_with_another_parser() {
        let dialect = Dialect::plain(b',', Some(b'"'));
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
                    .filter(|row: &Vec<&[u8]>| *row != [b""])
                    .collect()
            };
            let shown = String::from_utf8_lossy(&block);
            assert_eq!(fields(&fast), reference_fields(&block), "{shown:?}");
            assert_eq!(fields(&general), reference_fields(&block), "{shown:?}");
            regular += usize::from(!fast.has_stray_quotes);
        }
        assert!(regular > 1_000);
    }
}
