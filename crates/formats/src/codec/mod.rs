//! Whole-file compression. A reader reads every member of a file, and checks whatever checksums it
//! has.

mod ahead;
#[cfg(feature = "lz4")]
mod lz4;

use std::io::{self, Read, Write};

pub(crate) use ahead::ReadAhead;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, paths};

/// A way to compress a whole file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Codec {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Lz4,
    /// Snappy is known only so that it can be refused by name.
    Snappy,
    /// Zip is known only so that it can be refused by name.
    Zip,
}

/// Each codec's names, of which the first is its Cargo feature and the last its usual extension.
/// The codecs are in the enum's order.
const NAMES: [(Codec, &[&str]); 7] = [
    (Codec::Gzip, &["gzip", "gz"]),
    (Codec::Zstd, &["zstd", "zst"]),
    (Codec::Bzip2, &["bzip2", "bz2"]),
    (Codec::Xz, &["xz"]),
    (Codec::Lz4, &["lz4"]),
    (Codec::Snappy, &["snappy"]),
    (Codec::Zip, &["zip"]),
];

/// The format's extension and the codec of a path such as `a/b.CSV.gz`.
pub(crate) fn extension_and_codec(path: &str) -> (Option<String>, Option<Codec>) {
    let name = paths::file_name(path).to_lowercase();
    let mut extensions = name.split('.').skip(1).collect::<Vec<_>>();
    let codec = extensions.last().copied().and_then(Codec::named);
    if codec.is_some() {
        extensions.pop();
    }
    (extensions.pop().map(str::to_owned), codec)
}

/// For a format whose blocks are compressed: the content of bytes in `gzip`, `zstd`, `bzip2`, `xz`
/// or `lz4`.
///
/// Each codec needs the Cargo feature of its name. Whole files are decompressed without this.
pub fn decompress<'a>(
    codec: &str,
    compressed: impl Read + Send + 'a,
) -> Result<Box<dyn Read + Send + 'a>> {
    Codec::named(codec)
        .ok_or_else(|| Error::refused(format!("there is no codec '{codec}'")))?
        .decoder(compressed)
}

/// Whether `head` may be the start of a text, in any encoding that extends ASCII.
pub fn is_text(head: &[u8]) -> bool {
    !head
        .iter()
        .any(|byte| *byte < b' ' && !b"\t\n\r\x0c\x1b".contains(byte))
}

/// A sink that must be told when the file ends.
pub(crate) trait FinishableSink: Write + Send {
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// An encoder as a [`FinishableSink`].
#[allow(dead_code, reason = "every codec is optional")]
struct Encoder<E> {
    encoder: E,
    /// Ends the compressed stream, and gives back the sink beneath it.
    finish: fn(E) -> io::Result<Box<dyn FinishableSink>>,
}

impl<E: Write> Write for Encoder<E> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.encoder.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<E: Write + Send> FinishableSink for Encoder<E> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        let file = (self.finish)(self.encoder)?;
        file.finish()
    }
}

#[allow(unused_variables, unreachable_code, reason = "every codec is optional")]
impl Codec {
    /// The codec that has this name or extension, in any case.
    pub fn named(name: &str) -> Option<Self> {
        NAMES
            .iter()
            .find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name)))
            .map(|&(codec, _)| codec)
    }

    pub fn extension(self) -> &'static str {
        self.names()[self.names().len() - 1]
    }

    fn names(self) -> &'static [&'static str] {
        NAMES[self as usize].1
    }

    /// The codec of a file that starts with `head`. The file's name counts only if the content is
    /// neither of a known codec nor text, since browsers decompress a download and keep its name.
    pub fn of(path: &str, head: &[u8]) -> Option<Self> {
        Some(match head {
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, ..] => Self::Bzip2,
            [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, 0x45, 0x38, ..] => Self::Bzip2,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Lz4,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            [] => return None,
            // Fewer bytes could be the start of one of the signatures above.
            _ if head.len() >= 6 && is_text(head) && !head.starts_with(b"BZ") => {
                return None;
            }
            _ => return extension_and_codec(path).1,
        })
    }

    /// A reader of the content of `compressed`.
    pub fn decoder<'a>(
        self,
        compressed: impl Read + Send + 'a,
    ) -> Result<Box<dyn Read + Send + 'a>> {
        let compressed = io::BufReader::with_capacity(64 << 10, compressed);
        let decoder: Box<dyn Read + Send + 'a> = match self {
            #[cfg(feature = "gzip")]
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(compressed)),
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(compressed)?;
                // As `zstd --long=31` writes.
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
            #[cfg(feature = "bzip2")]
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(compressed)),
            #[cfg(feature = "xz")]
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(compressed)),
            #[cfg(feature = "lz4")]
            Self::Lz4 => Box::new(lz4::Frames::new(compressed)),
            _ => return Err(self.unsupported()),
        };
        Ok(Box::new(Checked(decoder)))
    }

    /// A sink that compresses into `file`.
    pub fn encoder(self, file: Box<dyn FinishableSink>) -> Result<Box<dyn FinishableSink>> {
        Ok(match self {
            #[cfg(feature = "gzip")]
            Self::Gzip => Box::new(Encoder {
                encoder: flate2::write::GzEncoder::new(file, Default::default()),
                finish: |encoder| encoder.finish(),
            }),
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(file, 0)?;
                encoder.include_checksum(true)?;
                Box::new(Encoder {
                    encoder,
                    finish: |encoder| encoder.finish(),
                })
            }
            #[cfg(feature = "bzip2")]
            Self::Bzip2 => Box::new(Encoder {
                encoder: bzip2::write::BzEncoder::new(file, Default::default()),
                finish: |encoder| encoder.finish(),
            }),
            #[cfg(feature = "xz")]
            Self::Xz => Box::new(Encoder {
                encoder: liblzma::write::XzEncoder::new(file, 3),
                finish: |encoder| encoder.finish(),
            }),
            #[cfg(feature = "lz4")]
            Self::Lz4 => Box::new(Encoder {
                encoder: lz4::encoder(file),
                finish: |encoder| Ok(encoder.finish()?),
            }),
            _ => return Err(self.unsupported()),
        })
    }

    fn unsupported(self) -> Error {
        match self {
            Self::Zip => Error::refused(
                "a zip archive, which an Excel workbook is too, is not supported; unpack it, or \
                 save it as CSV",
            ),
            Self::Snappy => Error::refused("whole-file Snappy compression is not supported"),
            _ => Error::refused(format!("this build lacks the feature {}", self.names()[0])),
        }
    }
}

/// A decoder that reports damage as invalid data. Decoders disagree on the kind of that error.
#[allow(dead_code, reason = "every codec is optional")]
struct Checked<R>(R);

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            let is_ours = error.get_ref().is_some_and(|cause| cause.is::<Error>());
            let is_damage = error.kind() == io::ErrorKind::Other && !is_ours;
            if is_damage {
                io::Error::new(io::ErrorKind::InvalidData, error)
            } else {
                error
            }
        })
    }
}
