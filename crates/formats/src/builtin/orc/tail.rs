//! The end of a file, which says what it holds and where.

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use prost::Message;

use super::{
    corrupt,
    messages::{Footer, PostScript, Stripe},
    stream::{Compression, Stream},
    types::{self, Column},
};
use crate::{Error, Result, Source};

/// So much of a file's end is fetched at once, in the hope that it holds the footer.
const TAIL_BYTES: u64 = 64 << 10;

pub(super) struct Tail {
    pub compression: Compression,
    pub stripes: Vec<Stripe>,
    pub columns: Vec<Column>,
    pub schema: SchemaRef,
    /// Whether dates before 15 October 1582 are Julian.
    pub has_legacy_calendar: bool,
}

impl Tail {
    /// The tail of `file`, which is remembered for its other splits.
    pub fn of(file: &Source) -> Result<Arc<Self>> {
        file.memo(|| Self::read(file))
    }

    fn read(file: &Source) -> Result<Self> {
        if file.is_compressed()? {
            return Err(Error::refused(
                "ORC cannot be read from inside a compressed file; decompress it first",
            ));
        }
        let size = file.info().size;
        let offset = size.saturating_sub(TAIL_BYTES);
        let bytes = file.fetch(offset..size)()?;
        // Hive leaves an empty file for a bucket without rows.
        let Some((&script_length, rest)) = bytes.split_last() else {
            return Self::new(Compression::default(), Footer::default());
        };

        let no_footer = || corrupt("its footer cannot be found");
        let script_start = rest
            .len()
            .checked_sub(script_length.into())
            .ok_or_else(no_footer)?;
        // The oldest files have the magic only at their start.
        if !rest.ends_with(b"ORC") && (size < 3 || file.read_range(0..3)? != b"ORC") {
            return Err(no_footer());
        }
        let script = PostScript::decode(&rest[script_start..]).map_err(|_| no_footer())?;
        if let [major @ (1..), minor] = script.version[..] {
            return Err(Error::refused(format!(
                "version {major}.{minor} of ORC is not supported"
            )));
        }
        let compression = Compression::of(&script)?;

        let end = offset + script_start as u64;
        let start = end
            .checked_sub(script.footer_length)
            .ok_or_else(no_footer)?;
        let stored = match start.checked_sub(offset) {
            Some(position) => bytes.slice(position as usize..script_start),
            None => file.fetch(start..end)()?,
        };
        let footer: Footer = Stream::new(stored, compression).into_message()?;
        if footer.types.is_empty() {
            return Err(no_footer());
        }
        Self::new(compression, footer)
    }

    fn new(compression: Compression, footer: Footer) -> Result<Self> {
        if footer
            .encryption
            .as_ref()
            .is_some_and(|details| !details.is_empty())
        {
            // Reading it would give masked values in place of the real ones.
            return Err(Error::refused(
                "ORC with encrypted columns is not supported",
            ));
        }
        if !footer.stripes.is_sorted_by(|a, b| a.offset < b.offset) {
            return Err(corrupt("its stripes are not in order"));
        }
        let columns = types::columns(&footer)?;
        let fields: Vec<_> = columns.iter().map(|column| column.field.clone()).collect();
        Ok(Self {
            compression,
            schema: Arc::new(Schema::new(fields)),
            columns,
            has_legacy_calendar: footer.calendar == 1
                || (footer.calendar == 0 && footer.writer == 0),
            stripes: footer.stripes,
        })
    }
}
