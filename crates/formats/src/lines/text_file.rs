//! A file seen as UTF-8 text, whatever it is stored as.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Window;
use crate::{Cuts, Error, OptionSpec, Options, Result, Source};

/// The option that names a file's encoding.
pub const ENCODING: OptionSpec =
    OptionSpec::new("encoding", "such as windows-1252; default: what a byte order mark says, else UTF-8");

/// The option that bounds the memory that one record can take.
pub const MAX_RECORD_SIZE: OptionSpec =
    OptionSpec::new("max_record_size", "refuse a record longer than this many bytes; default: 134217728");

/// A [`Source`] as UTF-8. Offsets count the bytes of that UTF-8.
#[derive(Clone, Debug)]
pub struct TextFile {
    source: Source,
    encoding: &'static Encoding,
    start: u64,
    max_record_size: usize,
}

struct ByteOrderMark(Option<(&'static Encoding, usize)>);

impl TextFile {
    /// Settles the encoding. A format that calls this lists [`ENCODING`] and [`MAX_RECORD_SIZE`] among its options.
    pub fn open(source: &Source, options: &Options) -> Result<Self> {
        let named = match options.get::<String>(&ENCODING)? {
            Some(label) => Encoding::for_label_no_replacement(label.as_bytes())
                .ok_or_else(|| Error::refused(format!("'{label}' is not a known encoding")))?,
            None => UTF_8,
        };
        let mark = source.memo(|| {
            let mut head = Vec::new();
            source.stream(0)?.take(3).read_to_end(&mut head)?;
            Ok(ByteOrderMark(Encoding::for_bom(&head)))
        })?;
        let (encoding, mark_length) = mark.0.unwrap_or((named, 0));
        Ok(Self {
            source: source.clone(),
            encoding,
            start: if encoding == UTF_8 { mark_length as u64 } else { 0 },
            // Positions inside a block of records are 32 bits wide.
            max_record_size: options.get(&MAX_RECORD_SIZE)?.unwrap_or(128 << 20).min(1 << 30),
        })
    }

    /// The file beneath.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The offset of the first character, after any byte order mark.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// Anywhere, unless offsets in the text differ from those in the stored file.
    pub fn cuts(&self) -> Cuts {
        if self.encoding == UTF_8 && !self.source.is_compressed() { Cuts::Anywhere } else { Cuts::Nowhere }
    }

    /// A window that starts at `offset`. It can pass `expected_end`, but reads little ahead of it.
    pub fn window(&self, offset: u64, expected_end: u64) -> Result<Window> {
        let expected_end = match self.cuts() {
            Cuts::Anywhere => expected_end.min(self.source.info().size),
            _ => expected_end,
        };
        Ok(Window::new(self.clone(), self.stream(offset)?, offset, expected_end))
    }

    /// All of the text, as one record.
    pub fn read_all(&self) -> Result<String> {
        let (mut bytes, limit) = (Vec::new(), self.max_record_size);
        if self.stream(self.start)?.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
            return Err(Error::refused(format!(
                "the text is longer than {limit} bytes; raise the option max_record_size"
            )));
        }
        self.text(&bytes, self.start).map(str::to_owned)
    }

    /// Checks that `bytes`, found at `offset`, are text.
    pub fn text<'a>(&self, bytes: &'a [u8], offset: u64) -> Result<&'a str> {
        simdutf8::compat::from_utf8(bytes).map_err(|invalid| {
            let why = "the text is not valid UTF-8; name its encoding, as in --option encoding=windows-1252";
            self.locate(Error::malformed(why), offset + invalid.valid_up_to() as u64)
        })
    }

    /// Gives `error` the path, and the line that holds `offset`. It reads the file up to there.
    pub fn locate(&self, error: Error, offset: u64) -> Error {
        let error = error.in_file(&self.source.info().path);
        match self.line_of(offset) {
            Ok(line) => error.at_line(line),
            Err(_) => error,
        }
    }

    pub(super) fn max_record_size(&self) -> usize {
        self.max_record_size
    }

    fn stream(&self, offset: u64) -> Result<Box<dyn Read + Send>> {
        if self.encoding == UTF_8 {
            return self.source.stream(offset);
        }
        let mut text =
            DecodeReaderBytesBuilder::new().encoding(Some(self.encoding)).strip_bom(true).build(self.source.stream(0)?);
        std::io::copy(&mut text.by_ref().take(offset), &mut std::io::sink())?;
        Ok(Box::new(text))
    }

    fn line_of(&self, offset: u64) -> Result<u64> {
        let mut before = self.stream(0)?.take(offset);
        let (mut line, mut previous, mut buffer) = (1, 0, vec![0; 256 << 10]);
        loop {
            let read = before.read(&mut buffer)?;
            let Some(&last) = buffer[..read].last() else { return Ok(line) };
            let ends_pair =
                |at: usize| buffer[at] == b'\n' && at.checked_sub(1).map_or(previous, |at| buffer[at]) == b'\r';
            line += memchr::memchr2_iter(b'\n', b'\r', &buffer[..read]).filter(|&at| !ends_pair(at)).count() as u64;
            previous = last;
        }
    }
}
