//! Whole-file compression. A reader reads every member of a file, and checks whatever checksums it
//! has.

mod ahead;
mod hadoop;
#[cfg(feature = "lz4")]
mod lz4;

use std::io::{self, BufRead, Read, Write};

pub(crate) use ahead::ReadAhead;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, paths};

/// A way to compress a whole file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Codec {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Lz4,
    /// In Hadoop's blocks, or in Snappy's own frames. It is not written.
    Snappy,
    /// Hadoop's name for zlib. It is not written.
    Deflate,
    /// A zip archive is read as a folder. It is known here only so that none is written.
    Zip,
}

/// Each codec's names, of which the last is its usual extension. The first is its Cargo feature, if it has one.
/// The codecs are in the enum's order.
const NAMES: [(Codec, &[&str]); 8] = [
    (Codec::Gzip, &["gzip", "gz"]),
    (Codec::Zstd, &["zstd", "zst"]),
    (Codec::Bzip2, &["bzip2", "bz2"]),
    (Codec::Xz, &["xz"]),
    (Codec::Lz4, &["lz4"]),
    (Codec::Snappy, &["snappy"]),
    (Codec::Deflate, &["deflate"]),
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
        let (_, by_name) = extension_and_codec(path);
        Some(match head {
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, ..] => Self::Bzip2,
            [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, 0x45, 0x38, ..] => Self::Bzip2,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Lz4,
            [0xff, 6, 0, 0, b's', b'N', b'a', b'P', b'p', b'Y', ..] => Self::Snappy,
            [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] if by_name == Some(Self::Deflate) => {
                Self::Deflate
            }
            // In `part.parquet.snappy`, the last extension says what the pages are compressed with.
            [] | [b'P', b'A', b'R', b'1', ..] | [b'O', b'R', b'C', ..] => return None,
            // Fewer bytes could be the start of one of the signatures above.
            _ if head.len() >= 6 && is_text(head) && !head.starts_with(b"BZ") => {
                return None;
            }
            _ => return by_name.filter(|&codec| codec != Self::Zip),
        })
    }

    /// A reader of the content of `compressed`.
    pub fn decoder<'a>(
        self,
        compressed: impl Read + Send + 'a,
    ) -> Result<Box<dyn Read + Send + 'a>> {
        let mut compressed = io::BufReader::with_capacity(64 << 10, compressed);
        // A block of Hadoop's starts with its length, which is far below 64 MiB.
        let is_from_hadoop = matches!(self, Self::Lz4 | Self::Snappy)
            && compressed.fill_buf()?.first().is_some_and(|&byte| byte < 4);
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
            Self::Lz4 if is_from_hadoop => {
                Box::new(hadoop::Blocks::new(compressed, |chunk, content| {
                    lz4_flex::block::decompress_into(chunk, content).ok()
                }))
            }
            #[cfg(feature = "lz4")]
            Self::Lz4 => Box::new(lz4::Frames::new(compressed)),
            #[cfg(feature = "snappy")]
            Self::Snappy if is_from_hadoop => {
                Box::new(hadoop::Blocks::new(compressed, |chunk, content| {
                    snap::raw::Decoder::new().decompress(chunk, content).ok()
                }))
            }
            #[cfg(feature = "snappy")]
            Self::Snappy => Box::new(snap::read::FrameDecoder::new(compressed)),
            #[cfg(feature = "gzip")]
            Self::Deflate => Box::new(hadoop::ZlibStreams::new(compressed)),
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
            _ if !self.is_written() => {
                return Err(Error::refused(format!(
                    "a .{} file can be read, but not written; use gzip, zstd, bzip2, xz or lz4",
                    self.extension()
                )));
            }
            _ => return Err(self.unsupported()),
        })
    }

    /// Whether files are written with this codec, and not only read.
    pub fn is_written(self) -> bool {
        !matches!(self, Self::Snappy | Self::Deflate | Self::Zip)
    }

    fn unsupported(self) -> Error {
        let feature = match self {
            Self::Zip => return Error::refused("a zip archive is no single stream of bytes"),
            Self::Deflate => "gzip",
            _ => self.names()[0],
        };
        Error::refused(format!("this build lacks the feature {feature}"))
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
