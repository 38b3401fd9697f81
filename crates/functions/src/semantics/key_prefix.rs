//! The start of a key in Arrow's row format, in which keys compare as bytes.

/// The first eight bytes of a key, with zeros for any that are missing. They settle most
/// comparisons.
#[inline]
pub fn key_prefix(key: &[u8]) -> u64 {
    if let Some(eight) = key.first_chunk() {
        return u64::from_be_bytes(*eight);
    }
    let shifts = (0..64).step_by(8).rev();
    key.iter().zip(shifts).fold(0, |prefix, (&byte, shift)| {
        prefix | u64::from(byte) << shift
    })
}
