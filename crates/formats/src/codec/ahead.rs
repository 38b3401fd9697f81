//! Decompressing on one thread while another parses.

use std::{
    io::{self, Cursor, Read},
    mem,
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
};

/// So many bytes are decompressed on the caller's thread, so that a reader that only looks at the
/// head of a file gets no thread.
const INLINE_BYTES: usize = 1 << 20;
const PIECE_BYTES: usize = 256 << 10;
const PIECES_AHEAD: usize = 8;

/// The content of a compressed file. After its head, a thread decompresses ahead of the reader.
pub(crate) enum ReadAhead {
    /// The caller's thread decompresses.
    Inline {
        decoder: Box<dyn Read + Send>,
        bytes_read: usize,
    },
    /// Another thread decompresses. It ends when the receiver is dropped.
    Threaded {
        /// An empty piece ends the file.
        pieces: Receiver<io::Result<Vec<u8>>>,
        current: Cursor<Vec<u8>>,
    },
}

impl ReadAhead {
    pub fn new(decoder: Box<dyn Read + Send>) -> Self {
        Self::Inline {
            decoder,
            bytes_read: 0,
        }
    }

    /// Hands the decoder to a new thread.
    fn spawn(decoder: Box<dyn Read + Send>) -> io::Result<Self> {
        let (sender, pieces) = mpsc::sync_channel(PIECES_AHEAD);
        thread::Builder::new()
            .name("fatwood-inflate".into())
            .spawn(move || send_pieces(decoder, sender))?;
        Ok(Self::Threaded {
            pieces,
            current: Cursor::default(),
        })
    }
}

/// Sends what `decoder` gives, until it ends or fails, or the receiver is dropped.
fn send_pieces(mut decoder: Box<dyn Read + Send>, sender: SyncSender<io::Result<Vec<u8>>>) {
    loop {
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        let read = decoder
            .by_ref()
            .take(PIECE_BYTES as u64)
            .read_to_end(&mut piece);
        let is_last = matches!(read, Ok(0) | Err(_));
        if sender.send(read.map(|_| piece)).is_err() || is_last {
            return;
        }
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Inline {
                decoder,
                bytes_read,
            } if *bytes_read < INLINE_BYTES => {
                let read = decoder.read(buffer)?;
                *bytes_read += read;
                Ok(read)
            }
            Self::Inline { decoder, .. } => {
                *self = Self::spawn(mem::replace(decoder, Box::new(io::empty())))?;
                self.read(buffer)
            }
            Self::Threaded { pieces, current } => {
                if current.position() == current.get_ref().len() as u64 {
                    let Ok(next) = pieces.recv() else {
                        return Err(io::Error::new(
                            io::ErrorKind::InvalidData,
                            "it cannot be decoded",
                        ));
                    };
                    *current = Cursor::new(next?);
                    if current.get_ref().is_empty() {
                        // The thread has ended, so later reads must not wait for it.
                        *self = Self::new(Box::new(io::empty()));
                        return Ok(0);
                    }
                }
                current.read(buffer)
            }
        }
    }
}
