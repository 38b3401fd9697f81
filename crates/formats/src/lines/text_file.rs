//! A file seen as UTF-8 text, whatever it is stored as.

use std::{
    io::{BufRead, BufReader, Read},
    sync::Arc,
};

use encoding_rs::{Encoding, UTF_8};

use super::{TextOptions, Window, decode::Decoded, options::InvalidBytes};
use crate::{Cuts, Error, ErrorKind, Result, Source, notes::Note, source::Fact};

/// A [`Source`] as UTF-8. Offsets count the bytes of that UTF-8.
#[derive(Clone, Debug)]
pub struct TextFile {
    source: Source,
    encoding: &'static Encoding,
    replaces_invalid_bytes: bool,
    /// Whether the file is read only to infer a schema, so that what is left out need not be
    /// reported.
    is_describing: bool,
    /// Whether offsets in the text are those in the stored file.
    has_stored_offsets: bool,
    options: Arc<TextOptions>,
    /// The offset of the first character, after any byte order mark.
    start: u64,
    max_record_size: usize,
}

/// The encoding that a file's byte order mark names, and the mark's length, if it has one.
struct ByteOrderMark(Option<(&'static Encoding, usize)>);

impl TextFile {
    /// Opens `source` as text, and settles its encoding.
    pub fn open(source: &Source, options: &TextOptions) -> Result<Self> {
        let named = match &options.encoding {
            Some(label) => Encoding::for_label_no_replacement(label.as_bytes())
                .ok_or_else(|| Error::refused(format!("'{label}' is not a known encoding")))?,
            None => UTF_8,
        };
        let mark = source.memo(|| {
            let mut head = Vec::new();
            source.stream_until(0, 4)?.take(4).read_to_end(&mut head)?;
            if head == b"PK\x03\x04" {
                return Err(Error::refused(
                    "this is a zip archive or a workbook, and not text; give it the extension .zip \
                     or .xlsx",
                ));
            }
            Ok(ByteOrderMark(Encoding::for_bom(&head)))
        })?;
        let (encoding, mark_length) = mark.0.unwrap_or((named, 0));

        let replaces_invalid_bytes = options.invalid_bytes == InvalidBytes::Replace;
        let is_utf_8 = encoding == UTF_8 && !replaces_invalid_bytes;
        Ok(Self {
            replaces_invalid_bytes,
            is_describing: false,
            has_stored_offsets: is_utf_8 && !source.is_compressed()?,
            options: Arc::new(options.clone()),
            source: source.clone(),
            encoding,
            start: if is_utf_8 { mark_length as u64 } else { 0 },
            max_record_size: options.max_record_size.bytes(),
        })
    }

    /// Opens `source` as text, for inferring a schema. What is [rejected](Self::reject) then is
    /// reported when the file is read.
    pub fn open_to_describe(source: &Source, options: &TextOptions) -> Result<Self> {
        Ok(Self {
            is_describing: true,
            ..Self::open(source, options)?
        })
    }

    /// This file without the option `rejects`, so that no record is skipped.
    pub(super) fn strict(&self) -> Self {
        Self {
            options: Arc::new(TextOptions {
                rejects: None,
                ..(*self.options).clone()
            }),
            ..self.clone()
        }
    }

    /// The file beneath.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The offset of the first character, after any byte order mark.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// Where the file can be cut: anywhere, unless offsets in the text differ from those in the
    /// stored file.
    pub fn cuts(&self) -> Cuts {
        if self.has_stored_offsets {
            Cuts::Anywhere
        } else {
            Cuts::Nowhere
        }
    }

    /// A window that starts at `offset`. It can pass `expected_end`, but reads little ahead of it.
    pub fn window(&self, offset: u64, expected_end: u64) -> Result<Window> {
        let expected_end = match self.cuts() {
            Cuts::Anywhere => expected_end.min(self.source.info().size),
            _ => expected_end,
        };
        Ok(Window::new(
            self.clone(),
            self.stream(offset, expected_end)?,
            offset,
            expected_end,
        ))
    }

    /// All of the text, as one record.
    pub fn read_all(&self) -> Result<String> {
        let mut bytes = Vec::new();
        let limit = self.max_record_size;
        self.stream(self.start, u64::MAX)?
            .take(limit as u64 + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() > limit {
            return Err(Error::refused(format!(
                "the text is longer than {limit} bytes; raise the option max_record_size"
            )));
        }
        self.text(&bytes, self.start).map(str::to_owned)
    }

    /// Checks that `bytes`, found at `offset`, are text.
    pub fn text<'a>(&self, bytes: &'a [u8], offset: u64) -> Result<&'a str> {
        simdutf8::compat::from_utf8(bytes)
            .map_err(|invalid| self.locate(Self::not_text(), offset + invalid.valid_up_to() as u64))
    }

    /// The error for bytes that are not text, which names the options that help.
    pub fn not_text() -> Error {
        Error::malformed(
            "the text is not valid UTF-8, or not in the encoding that was named; set an option \
             such as encoding=windows-1252, or invalid_bytes=replace",
        )
    }

    /// Gives `error` the path, and the line that holds `offset`. It reads the file up to there.
    pub fn locate(&self, error: Error, offset: u64) -> Error {
        let error = error.in_file(&self.source.info().path);
        match self.lines_of([offset]) {
            Ok(lines) => error.at_line(lines[0]),
            Err(_) => error,
        }
    }

    /// Whether [`reject`](Self::reject) would let the reader go on after `error`.
    pub fn skips(&self, error: &Error) -> bool {
        self.options.rejects.is_some() && error.kind() == ErrorKind::Malformed
    }

    /// Reports the `record` at `offset`. If the user has named a rejects file, the reader goes on
    /// without it.
    pub fn reject(&self, error: Error, offset: u64, record: &[u8]) -> Result<()> {
        let rejects = match &self.options.rejects {
            Some(rejects) if self.skips(&error) => rejects,
            _ => return Err(self.locate(error.skippable(), offset)),
        };
        let is_noted = self.source.note(Note::Reject {
            rejects: rejects.clone(),
            offset,
            why: error.to_string(),
            decoding: self.options.decoding(),
            record: record.to_vec(),
        })?;
        if is_noted || self.is_describing {
            Ok(())
        } else {
            Err(self.locate(error, offset))
        }
    }

    /// If `fact` shows that the file is still being written, reports that its last line is left
    /// out. Returns whether the line may be left out.
    pub(super) fn leaves_last_line(&self, fact: Fact) -> bool {
        if !self.source.is(fact).unwrap_or(false) {
            return false;
        }
        if self.is_describing {
            return true;
        }
        let path = &self.source.info().path;
        let warning = format!("{path}: its last line was still being written, and is left out");
        self.source.note(Note::Warning(warning)).unwrap_or(false)
    }

    /// Fails if the record at `offset` is longer than the user allows.
    #[inline]
    pub fn check_size(&self, length: usize, offset: u64) -> Result<()> {
        if length <= self.max_record_size {
            Ok(())
        } else {
            Err(self.too_long(offset))
        }
    }

    #[cold]
    fn too_long(&self, offset: u64) -> Error {
        let limit = self.max_record_size;
        let why = format!(
            "the record is longer than {limit} bytes; if its end is not missing, as after an \
             unclosed quote, raise the option max_record_size"
        );
        self.locate(Error::malformed(why), offset)
    }

    pub(super) fn max_record_size(&self) -> usize {
        self.max_record_size
    }

    /// The text as UTF-8, from `offset` on.
    fn stream(&self, offset: u64, expected_end: u64) -> Result<Box<dyn Read + Send>> {
        if self.encoding == UTF_8 && !self.replaces_invalid_bytes {
            return self.source.stream_until(offset, expected_end);
        }
        let stand_in = if self.replaces_invalid_bytes {
            "\u{fffd}".as_bytes()
        } else {
            b"\xff"
        };
        let mut text = Decoded::new(self.source.stream(0)?, self.encoding, stand_in);
        std::io::copy(&mut text.by_ref().take(offset), &mut std::io::sink())?;
        Ok(Box::new(text))
    }

    /// The number of the line that holds each of some ascending offsets.
    pub(crate) fn lines_of(&self, offsets: impl IntoIterator<Item = u64>) -> Result<Vec<u64>> {
        let mut text = BufReader::with_capacity(256 << 10, self.stream(0, u64::MAX)?);
        let mut line = 1;
        let mut position = 0;
        let mut previous_byte = 0;
        let mut lines = Vec::new();
        for offset in offsets {
            while position < offset {
                let buffered = text.fill_buf()?;
                let length = (offset - position).min(buffered.len() as u64) as usize;
                let bytes = &buffered[..length];
                let Some(&last_byte) = bytes.last() else {
                    break;
                };

                // A `\r\n` is one ending, even if it lies across two reads.
                let byte_before = |at: usize| {
                    if at == 0 {
                        previous_byte
                    } else {
                        bytes[at - 1]
                    }
                };
                let ends_pair = |at: usize| bytes[at] == b'\n' && byte_before(at) == b'\r';
                let endings =
                    memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|&at| !ends_pair(at));
                line += endings.count() as u64;

                position += length as u64;
                previous_byte = last_byte;
                text.consume(length);
            }
            lines.push(line);
        }
        Ok(lines)
    }
}
