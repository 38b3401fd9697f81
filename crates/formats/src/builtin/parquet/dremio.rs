//! Dremio's footers, which have a list of their own in the field that Parquet later gave to a Bloom
//! filter's length.
//!
//! The `parquet` crate takes a field by its number, whatever its type, so the list must get a
//! number that it skips.

/// The numbers of the fields that lead to Dremio's list: the row groups, their columns, a column's
/// metadata, and the Bloom filter's length.
const LIST_PATH: [u64; 4] = [4, 1, 3, 15];
const MAX_DEPTH: usize = 16;

// The types of Thrift's compact protocol that a footer has.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// A copy of `footer` in which Dremio's lists are renumbered. `None` if it has none, or is invalid.
pub(super) fn without_own_fields(footer: &[u8]) -> Option<Vec<u8>> {
    let mut walk = Walk {
        bytes: footer.to_vec(),
        position: 0,
        path: Vec::new(),
    };
    walk.value(STRUCT, 0)?;
    (walk.bytes != footer).then_some(walk.bytes)
}

/// A pass over a footer's Thrift, which renumbers the lists in place. Each method gives `None` at
/// invalid bytes.
struct Walk {
    bytes: Vec<u8>,
    position: usize,
    /// The numbers of the fields that enclose `position`.
    path: Vec<u64>,
}

impl Walk {
    /// Moves past one value of the type `kind`.
    fn value(&mut self, kind: u8, depth: usize) -> Option<()> {
        if depth > MAX_DEPTH {
            return None;
        }
        match kind {
            TRUE | FALSE | BYTE => self.position += 1,
            I16..=I64 => {
                self.varint()?;
            }
            DOUBLE => self.position += 8,
            BINARY => {
                let length = usize::try_from(self.varint()?).ok()?;
                self.position = self.position.checked_add(length)?;
            }
            LIST => {
                // The high half is the length, or 15 if that follows. The low is the items' type.
                let header = self.byte()?;
                let length = if header >> 4 == 15 {
                    self.varint()?
                } else {
                    (header >> 4).into()
                };
                for _ in 0..length {
                    self.value(header & 15, depth + 1)?;
                }
            }
            STRUCT => self.fields(depth)?,
            _ => return None,
        }
        (self.position <= self.bytes.len()).then_some(())
    }

    /// Moves past the fields of a struct. A field starts with a byte: the step from the last
    /// field's number, and its type.
    fn fields(&mut self, depth: usize) -> Option<()> {
        let mut number = 0_u64;
        loop {
            let header = self.byte()?;
            let step = header >> 4;
            let kind = header & 15;
            match (step, kind) {
                (0, 0) => return Some(()),
                (0, _) => number = self.varint()? >> 1,
                _ => number = number.checked_add(step.into())?,
            }
            self.path.push(number);
            if self.path == LIST_PATH && kind == LIST && step > 0 {
                // The largest step gives the list a number that the crate skips.
                self.bytes[self.position - 1] = 15 << 4 | LIST;
            }
            // A field's type holds its boolean.
            if !matches!(kind, TRUE | FALSE) {
                self.value(kind, depth + 1)?;
            }
            self.path.pop();
        }
    }

    fn byte(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.position)?;
        self.position += 1;
        Some(byte)
    }

    fn varint(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}
