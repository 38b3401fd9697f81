//! Decompressing on one thread while another parses.

use std::{
    io::{self, Cursor, Read},
    mem,
    sync::mpsc::{self, Receiver},
    thread,
};

/// A reader that only looks at the head of a file gets no thread.
const ALONE: usize = 1 << 20;
const PIECE: usize = 256 << 10;
const PIECES_AHEAD: usize = 8;

pub(crate) enum ReadAhead {
    /// With the number of bytes read so far.
    Alone(Box<dyn Read + Send>, usize),
    /// An empty piece ends the file. The thread ends when the receiver is dropped.
    Fed(Receiver<io::Result<Vec<u8>>>, Cursor<Vec<u8>>),
}

impl ReadAhead {
    pub fn new(decoder: Box<dyn Read + Send>) -> Self {
        Self::Alone(decoder, 0)
    }

    fn feed(mut decoder: Box<dyn Read + Send>) -> io::Result<Self> {
        let (sender, pieces) = mpsc::sync_channel(PIECES_AHEAD);
        thread::Builder::new()
            .name("fatwood-inflate".into())
            .spawn(move || {
                loop {
                    let mut piece = Vec::with_capacity(PIECE);
                    let read = decoder.by_ref().take(PIECE as u64).read_to_end(&mut piece);
                    let is_last = !read.as_ref().is_ok_and(|read| *read > 0);
                    if sender.send(read.map(|_| piece)).is_err() || is_last {
                        return;
                    }
                }
            })?;
        Ok(Self::Fed(pieces, Cursor::default()))
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Alone(decoder, so_far) if *so_far < ALONE => {
                decoder.read(buffer).inspect(|read| *so_far += read)
            }
            Self::Alone(decoder, _) => {
                *self = Self::feed(mem::replace(decoder, Box::new(io::empty())))?;
                self.read(buffer)
            }
            Self::Fed(pieces, piece) => {
                if piece.position() == piece.get_ref().len() as u64 {
                    let next = pieces.recv().map_err(|_| {
                        io::Error::new(io::ErrorKind::InvalidData, "it cannot be decoded")
                    });
                    *piece = Cursor::new(next??);
                    if piece.get_ref().is_empty() {
                        *self = Self::new(Box::new(io::empty()));
                        return Ok(0);
                    }
                }
                piece.read(buffer)
            }
        }
    }
}
