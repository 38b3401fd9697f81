//! Whole-file compression, chosen by the last extension.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Codec {
    #[cfg(feature = "gzip")]
    Gzip,
}

/// Extensions that mean compression, whether or not this build can undo it.
const COMPRESSED: [&str; 9] = ["gz", "gzip", "zst", "zstd", "bz2", "xz", "lz4", "snappy", "zip"];

/// The format's extension and the codec of a path such as `a/b.CSV.gz`.
pub(crate) fn extension_and_codec(path: &str) -> Result<(Option<String>, Option<Codec>)> {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let mut extensions = name.split('.').skip(1).collect::<Vec<_>>();
    let codec = match extensions.pop_if(|last| COMPRESSED.contains(last)) {
        None => None,
        #[cfg(feature = "gzip")]
        Some("gz" | "gzip") => Some(Codec::Gzip),
        Some(other) => return Err(Error::refused(format!(".{other} compression is not supported")).in_file(path)),
    };
    Ok((extensions.pop().map(str::to_owned), codec))
}

/// A sink that must be told when the file ends.
pub(crate) trait Sink: Write + Send {
    fn finish(&mut self) -> io::Result<()> {
        self.flush()
    }
}

impl<W: Write + Send> Sink for io::BufWriter<W> {}

#[cfg(feature = "gzip")]
impl<W: Write + Send> Sink for flate2::write::GzEncoder<W> {
    fn finish(&mut self) -> io::Result<()> {
        self.try_finish()?;
        self.get_mut().flush()
    }
}

#[cfg_attr(not(feature = "gzip"), allow(unused_variables))]
impl Codec {
    pub fn decoder(self, compressed: impl Read + Send + 'static) -> Box<dyn Read + Send> {
        match self {
            #[cfg(feature = "gzip")]
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(compressed)),
        }
    }

    pub fn encoder(self, file: impl Write + Send + 'static) -> Box<dyn Sink> {
        match self {
            #[cfg(feature = "gzip")]
            Self::Gzip => Box::new(flate2::write::GzEncoder::new(file, flate2::Compression::default())),
        }
    }
}
