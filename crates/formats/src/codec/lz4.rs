//! LZ4 frames. The library stops after one, and takes a file that ends between two blocks for a
//! whole one.

use std::io::{self, BufRead, Read, Write};

use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};

use crate::Error;

pub(super) struct Frames<R: BufRead> {
    decoder: FrameDecoder<Unfinished<R>>,
    has_ended: bool,
}

/// The decoder is asked only while a frame is due, so an end that it meets is premature.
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
            match self.decoder.read(buffer)? {
                0 => self.has_ended = self.decoder.get_mut().0.fill_buf()?.is_empty(),
                read => return Ok(read),
            }
        }
        Ok(0)
    }
}

impl<R: Read> Read for Unfinished<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => {
                Err(Error::malformed("the file is truncated (a frame has no end)").into())
            }
            read => Ok(read),
        }
    }
}

pub(super) fn encoder<W: Write>(file: W) -> FrameEncoder<W> {
    FrameEncoder::with_frame_info(FrameInfo::new().content_checksum(true), file)
}
