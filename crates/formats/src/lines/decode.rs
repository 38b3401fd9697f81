//! Text in any encoding, as UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

/// What cannot be decoded becomes `stand_in`. A byte that is never UTF-8 there gets the error its
/// line number.
pub(super) struct Decoded<R> {
    stored: BufReader<R>,
    /// `None` after the end.
    decoder: Option<Decoder>,
    stand_in: &'static [u8],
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
