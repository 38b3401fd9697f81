//! Text in any encoding, as UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

/// A reader that turns text in some encoding into UTF-8.
pub(super) struct Decoded<R> {
    stored: BufReader<R>,
    /// The decoder, until the end of the text.
    decoder: Option<Decoder>,
    /// What takes the place of bytes that cannot be decoded. If this is a byte that is never UTF-8,
    /// the text fails later, where the error gets its line number.
    stand_in: &'static [u8],
    /// Decoded text that has not all been read yet.
    ready: Cursor<Vec<u8>>,
}

impl<R: Read> Decoded<R> {
    pub fn new(stored: R, encoding: &'static Encoding, stand_in: &'static [u8]) -> Self {
        let stored = BufReader::with_capacity(32 << 10, stored);
        let decoder = Some(encoding.new_decoder_with_bom_removal());
        Self {
            stored,
            decoder,
            stand_in,
            ready: Cursor::default(),
        }
    }
}

impl<R: Read> Read for Decoded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.position() == self.ready.get_ref().len() as u64
            && let Some(decoder) = &mut self.decoder
        {
            let stored = self.stored.fill_buf()?;
            let mut text = vec![0; 4 << 10];
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(stored, &mut text, stored.is_empty());
            text.truncate(written);
            match result {
                DecoderResult::Malformed(..) => text.extend_from_slice(self.stand_in),
                DecoderResult::InputEmpty if stored.is_empty() => self.decoder = None,
                _ => {}
            }
            self.stored.consume(read);
            self.ready = Cursor::new(text);
        }
        self.ready.read(buffer)
    }
}
