//! The help of the built-in functions, for `DESCRIBE FUNCTION` and for the [`reference()`].
//!
//! Each module of the library has a text file here, of blocks with an empty line between them:
//!
//! ```text
//! upper(text)
//! ucase(text)
//! The text in capitals.
//! > SELECT upper('oak'), ucase('elm')
//! OAK | ELM
//! ```
//!
//! A block has a line for each signature, one line of description, an example, and the example's rows
//! as `CAST(… AS STRING)` spells them. The command line's tests run every example, and with
//! `FATWOOD_RECORD=1` they write `docs/functions.md`.

mod reference;

pub use reference::reference;

const FILES: &[&str] = &[
    include_str!("aggregates.txt"),
    include_str!("arrays.txt"),
    include_str!("bitmaps.txt"),
    include_str!("bits.txt"),
    include_str!("bytes.txt"),
    include_str!("charsets.txt"),
    include_str!("ciphers.txt"),
    include_str!("clock_times.txt"),
    include_str!("conditions.txt"),
    include_str!("csv.txt"),
    include_str!("generators.txt"),
    include_str!("json.txt"),
    include_str!("lambdas.txt"),
    include_str!("maps.txt"),
    include_str!("matching.txt"),
    include_str!("number_formats.txt"),
    include_str!("numbers.txt"),
    include_str!("random.txt"),
    include_str!("regression.txt"),
    include_str!("sketches.txt"),
    include_str!("special_forms.txt"),
    include_str!("text.txt"),
    include_str!("text_checks.txt"),
    include_str!("time.txt"),
    include_str!("time_parts.txt"),
    include_str!("time_windows.txt"),
    include_str!("variants.txt"),
    include_str!("vectors.txt"),
    include_str!("xml.txt"),
];

/// The help of one function, under all its names.
pub struct Help {
    pub signatures: Vec<&'static str>,
    pub description: &'static str,
    /// A query that calls the function.
    pub example: &'static str,
    /// The example's rows, with ` | ` between their values.
    pub rows: Vec<&'static str>,
}

/// The help of every built-in function.
pub fn all() -> impl Iterator<Item = Help> {
    FILES
        .iter()
        .flat_map(|file| file.split("\n\n"))
        .filter_map(Help::parse)
}

/// The help of the built-in function `name`, which is in lower case.
pub fn find(name: &str) -> Option<Help> {
    all().find(|help| help.names().contains(&name))
}

impl Help {
    /// `None` if the block lacks a signature, a description or an example.
    fn parse(block: &'static str) -> Option<Self> {
        let (head, tail) = block.split_once("\n> ")?;
        let (signatures, description) = head.rsplit_once('\n')?;
        let mut lines = tail.lines();
        Some(Self {
            signatures: signatures.lines().collect(),
            description,
            example: lines.next()?,
            rows: lines.collect(),
        })
    }

    /// The function's names, with the usual one first.
    pub fn names(&self) -> Vec<&'static str> {
        let mut names = Vec::new();
        for &signature in &self.signatures {
            let (name, _) = signature.split_once('(').unwrap_or((signature, ""));
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }
}
