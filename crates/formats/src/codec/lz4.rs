//! LZ4 frames. The library stops after one, and takes a file that ends between two blocks for a
//! whole one.

use std::io::{self, BufRead, Read, Write};

use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};

use crate::Error;

/// A reader of the content of all the frames of a file.
pub(super) struct Frames<R: BufRead> {
    decoder: FrameDecoder<Unfinished<R>>,
    has_ended: bool,
}

/// The compressed bytes, whose end is an error. The decoder is asked only while a frame is due, so
/// an end that it meets is premature.
struct Unfinished<R>(R);

impl<R: BufRead> Frames<R> {
    pub fn new(compressed: R) -> Self {
        Self {
            decoder: FrameDecoder::new(Unfinished(compressed)),
            has_ended: false,
        }
    }
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.has_ended && !buffer.is_empty() {
            let read = self.decoder.read(buffer)?;
            if read > 0 {
                return Ok(read);
            }
            // A frame has ended, and another may follow.
            let Unfinished(compressed) = self.decoder.get_mut();
            self.has_ended = compressed.fill_buf()?.is_empty();
        }
        Ok(0)
    }
}

impl<R: Read> Read for Unfinished<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        if read == 0 && !buffer.is_empty() {
            return Err(Error::malformed("the file is truncated (a frame has no end)").into());
        }
        Ok(read)
    }
}

/// An encoder of one frame, with a checksum of its content.
pub(super) fn encoder<W: Write>(file: W) -> FrameEncoder<W> {
    FrameEncoder::with_frame_info(FrameInfo::new().content_checksum(true), file)
}
