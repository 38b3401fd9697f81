//! The identity of this binary: the hash of its content that the linker has put into it.

use std::{error::Error, fs::File, sync::LazyLock};

use object::{Object, ReadCache};
use tonic::metadata::BinaryMetadataValue;

/// The gRPC header in which a caller sends its [`identity`].
pub const HEADER: &str = "fatwood-build-bin";

/// This binary's build ID, which is read once.
pub fn identity() -> Result<&'static BinaryMetadataValue, String> {
    static IDENTITY: LazyLock<Result<BinaryMetadataValue, String>> =
        LazyLock::new(|| read().map_err(|cause| format!("cannot identify this binary: {cause}")));
    IDENTITY.as_ref().map_err(Clone::clone)
}

fn read() -> Result<BinaryMetadataValue, Box<dyn Error>> {
    let binary = ReadCache::new(File::open("/proc/self/exe")?);
    let id = object::File::parse(&binary)?
        .build_id()?
        .ok_or("it has no build ID; link it with -C link-arg=-Wl,--build-id")?;
    Ok(BinaryMetadataValue::from_bytes(id))
}
